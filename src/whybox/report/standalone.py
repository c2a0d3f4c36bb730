"""The report of a model in memory: a run's methods and budgets, without its data reading, tracking and audit."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.findings import worst_first
from whybox.core.metrics import Metric
from whybox.core.rows import Rows
from whybox.data.dataset import Column, Schema
from whybox.explain import shapley
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import kind_of
from whybox.explain.correlation import Correlations
from whybox.explain.description import outline
from whybox.explain.run.context import TRAINING_ROWS_UNKNOWN, ExplainContext
from whybox.explain.run.effects import compute_effects
from whybox.explain.run.fairness import compute_fairness
from whybox.explain.run.importance import compute_collinearity, compute_importance, compute_performance
from whybox.explain.run.rows import compute_rows
from whybox.explain.scores import beats_constant
from whybox.explain.settings import ExplainSettings
from whybox.report.page import report_html
from whybox.storage.record import Record
from whybox.system.versions import library_versions


def record_of(
    adapter: ModelAdapter,
    rows: Rows,
    positions: np.ndarray,
    metric: Metric,
    target: object,
    name: str | None,
    seed: int,
) -> Record:
    """`positions` gives each row's place in the caller's table."""
    settings, features = ExplainSettings(), adapter.engine.features
    labels = pd.Categorical.from_codes(rows.y, list(adapter.class_names)) if adapter.class_names else rows.y
    y = pd.Series(labels, name="the target" if target is None or str(target) in ("", *features) else str(target))
    # The methods cut their work by taking the first rows, so those must be a fair sample.
    order = np.random.default_rng(seed).permutation(len(rows))[: settings.max_rows]
    context = ExplainContext(
        adapter, rows.take(order), None, (), False, metric, settings, seed, row_numbers=positions[order]
    )

    shap = shapley.shap(adapter, context.shap_rows(), seed=seed)
    related, findings = compute_collinearity(rows.X, y, rows.weights, seed)
    clusters = cast(Correlations, related["correlations"]).clusters
    ranked, ranking_findings = compute_importance(context, shap, clusters)
    results = {
        **compute_performance(replace(context, held_out=rows)),
        **compute_fairness(replace(context, held_out=rows), None),
        **ranked,
        "shap": shap,
        **related,
        **compute_effects(context, shap, list(ranked["importance"].frame()["feature"]), clusters),
        **compute_rows(context, shap),
    }
    findings += [*ranking_findings, *context.path_findings(shap.rows, len(rows))]
    scores = results["scores"].frame().set_index("metric")
    background = "none" if adapter.background is None else f"{len(adapter.background):,} rows"
    return Record(
        name=name or outline(adapter.model),
        schema=_schema(adapter, rows.X, y),
        rows=len(rows),
        findings=tuple(worst_first([*findings, TRAINING_ROWS_UNKNOWN])),
        results=results,
        provenance={"background": background, "seed": str(seed), **library_versions()},
        config="",
        metric=metric.name,
        winner=outline(adapter.model),
        holdout={str(key): float(value) for key, value in scores["value"].dropna().items()},
        baseline=float(scores.at[metric.name, "constant"]),
        beats_baseline=beats_constant(scores.loc[metric.name]),
    )


def write_report(record: Record, path: Path) -> Path:
    page = report_html(record)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"The report cannot be written to {path}: {error.strerror}.") from error
    return path


def _schema(adapter: ModelAdapter, X: pd.DataFrame, y: pd.Series) -> Schema:
    columns = {
        str(name): Column(kind=kind_of(cells), missing=int(cells.isna().sum()))
        for name, cells in [*X.items(), (y.name, y)]
    }
    return Schema(
        target=str(y.name),
        task=adapter.engine.task,
        classes=adapter.class_names,
        class_names=adapter.class_names,
        features=adapter.engine.features,
        columns=columns,
    )
