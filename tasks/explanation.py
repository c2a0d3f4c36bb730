"""Every method that applies to a model, and what later audits need of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.audit.reference import Reference, make_reference
from whybox.config import Config
from whybox.core.findings import Finding
from whybox.core.metrics import Metric
from whybox.core.result import Result
from whybox.core.weighting import effective_rows
from whybox.data.dataset import Dataset, Schema
from whybox.data.profile import profile
from whybox.data.splitting import Split
from whybox.explain.case import Case
from whybox.explain.cases import Portable, effective_held_out, make_case, trial
from whybox.explain.effects.run_effects import survey_effects
from whybox.explain.importance.run_importance import survey_collinearity, survey_importance, survey_performance
from whybox.explain.local.run_rows import survey_rows
from whybox.explain.shapley import ShapValues
from whybox.tasks.stage import log, stage
from whybox.tasks.training import Comparison
from whybox.tasks.workers import Shared, Workers
from whybox.tracking.reasons import Block, reasons_of

BLOCK_ROWS = 5000
SHAP_SECONDS = 20  # of one core, by the engine's estimate
MIN_SHAP_ROWS = 30
MIN_EFFECTIVE_ROWS = 50


@dataclass(frozen=True)
class Explained:
    model: Any
    case: Case
    results: dict[str, Result]
    findings: list[Finding]
    reference: Reference


@stage
def shap_block(adapter: Shared[Portable], X: pd.DataFrame, seed: int) -> ShapValues:
    return adapter.value.explainer.shap(X, seed=seed)


@stage
def reasons_block(adapter: Shared[Portable], block: Block, top: int) -> pd.DataFrame:
    return reasons_of(adapter.value, block, top)


def reasons_by_block(pool: Workers, adapter: Portable, blocks: Iterable[Block], top: int) -> Iterator[pd.DataFrame]:
    shared = pool.share(adapter)
    return pool.map(reasons_block, ({"adapter": shared, "block": block, "top": top} for block in blocks), ahead=2)


collinearity = stage(survey_collinearity).with_options(name="collinearity")
importance = stage(survey_importance).with_options(name="importance")
performance = stage(survey_performance).with_options(name="performance")
effects = stage(survey_effects).with_options(name="effects")
single_rows = stage(survey_rows).with_options(name="single rows")
remember = stage(make_reference).with_options(name="retraining noise")


def explain(
    config: Config, model: Any, split: Split, metric: Metric, pool: Workers, comparison: Comparison | None = None
) -> Explained:
    """Without a comparison, the model was trained elsewhere."""
    train = split.train
    refits = (
        [(refit, comparison.folds.sides(at)[1]) for at, refit in enumerate(comparison.fold_models)]
        if comparison
        else []
    )
    case = make_case(model, split, refits, metric, config.explain, config.seed)
    explainer = case.held_out.explainer
    # Scores are cheap, so they use every held-out row.
    scores = performance.submit(replace(case, held_out=trial(explainer, split.held_out)))

    log.info("Checking correlation and VIF")
    related, findings = collinearity(train.X, _labelled_target(train), train.weights, config.seed)
    clusters = related["correlations"].clusters
    winner = comparison.choice.winner if comparison else None
    reference = remember.submit(
        model,
        winner,
        split,
        background=explainer.background,
        clusters=clusters,
        metric=case.metric.name,
        seed=config.seed,
    )

    shap = _shap_values(case, train.schema, pool)
    local = single_rows.submit(case, shap)
    ranked, ranking_findings = importance(case, shap, clusters)
    log.info("Working out effects and interactions")
    curves = effects(case, shap, list(ranked["importance"].frame()["feature"]), clusters)

    results = {
        **scores.result(),
        **ranked,
        "shap": shap,
        **related,
        **curves,
        **local.result(),
        "profile": profile(train),
    }
    findings += ranking_findings + _case_findings(case, shap, split)
    return Explained(model, case, results, findings, reference.result())


def _shap_values(case: Case, schema: Schema, pool: Workers) -> ShapValues:
    explainer = case.held_out.explainer
    X = case.held_out.X.iloc[: max(MIN_SHAP_ROWS, explainer.affordable_rows("shap", SHAP_SECONDS))]
    log.info("Explaining %s held-out rows (%s path)", f"{len(X):,}", explainer.engine.path)
    adapter = Portable(explainer.model, explainer.background, schema)
    if pool.cluster is None:
        adapter.explainer = explainer  # its background is prepared only once
    shared = pool.share(adapter)
    blocks = (X.iloc[start : start + BLOCK_ROWS] for start in range(0, len(X), BLOCK_ROWS))
    parts: Sequence[ShapValues] = list(
        pool.map(shap_block, ({"adapter": shared, "X": block, "seed": case.seed} for block in blocks))
    )
    return replace(
        parts[0], values=np.concatenate([part.values for part in parts]), data=X.reset_index(drop=True), rows=len(X)
    )


def _labelled_target(rows: Dataset) -> pd.Series:
    names = rows.schema.class_names
    return pd.Series(pd.Categorical.from_codes(rows.y, list(names)) if names else rows.y, name=rows.schema.target)


def _case_findings(case: Case, shap: ShapValues, split: Split) -> list[Finding]:
    rows = split.held_out
    findings, held_out, effective = [], len(rows), effective_held_out(split)
    counted = f", which by their weights count as {effective:,.0f}," if effective < held_out - 0.5 else ""
    if case.out_of_fold:
        message = (
            f"The {held_out:,} held-out rows{counted} are too few, in all or of one class, so scores and importances "
            "come from out-of-fold rows. Those also chose the winner, so the score is slightly optimistic."
        )
        findings.append(Finding("out_of_fold", "note", message))
    scored = [fold.weights for fold in case.folds] if case.out_of_fold else [rows.weights]
    if rows.weights is not None:
        weights = np.concatenate([np.asarray(part) for part in scored])
        if (worth := effective_rows(len(weights), weights)) < min(MIN_EFFECTIVE_ROWS, len(weights) / 2):
            message = (
                f"A few rows hold most of the weight, so the {len(weights):,} scored rows count as {worth:.0f}, and "
                "scores and importances say little. Check the weights, or cap them."
            )
            findings.append(Finding("few_effective_rows", "warning", message, value=worth, limit=MIN_EFFECTIVE_ROWS))
    if shap.rows < held_out:
        message = f"SHAP values cover a random {shap.rows:,} of the {held_out:,} held-out rows."
        findings.append(Finding("explanation_sampled", "note", message))
    if reason := case.held_out.explainer.engine.reason:
        message = f"The model is explained through its predictions, which is slower, because {reason}."
        findings.append(Finding("general_path", "note", message))
    return findings
