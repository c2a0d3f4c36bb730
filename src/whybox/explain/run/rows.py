"""The single rows that a run explains."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.metrics import all_classes
from whybox.core.result import Result
from whybox.core.rows import Rows
from whybox.data.dataset import Dataset
from whybox.explain import shapley
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import has_distance, label_of, typical_value
from whybox.explain.counterfactuals.answers import Counterfactuals, counterfactuals
from whybox.explain.counterfactuals.goal import Goal
from whybox.explain.counterfactuals.space import Limits
from whybox.explain.evaluator import Evaluator
from whybox.explain.grids import choose_grid
from whybox.explain.local.contributions import RowExplanation, explain_row, stacked_force
from whybox.explain.local.lime import lime
from whybox.explain.local.what_if import what_if
from whybox.explain.run.context import ExplainContext
from whybox.explain.shapley import ShapValues

_COUNTING = "Rows are numbered as in the data or its test file: from 1, without the header."
_STACKED_ROWS = 300
_CHANGED_FEATURES = 6
_FREE_FEATURES, _MAX_CHANGES = 15, 3  # of a counterfactual


def compute_rows(context: ExplainContext, shap: ShapValues) -> dict[str, Result]:
    """Results by key. `shap` covers the first held-out rows.

    Keys: "row/<name>", "what_if/<name>" and "lime/<name>" for the names "typical", "borderline" (classifiers only),
    "worst" and the positions in the settings; "counterfactuals/borderline"; and "stacked_force".
    """
    held_out, adapter = context.held_out, context.adapter
    evaluator = Evaluator.of(adapter, held_out.X, held_out.weights, "raw")
    X, weights = evaluator.X, evaluator.weights
    chosen = _choose(adapter, held_out, adapter.engine.response(X), weights)
    for row in context.settings.rows:
        if not 0 <= row < len(X):
            raise InputError(f"explain.rows names row {row}, but the held-out rows go from 0 to {len(X) - 1:,}.")
        chosen[str(row)] = row, "Named in the config"
    # A surrogate needs some neighbours per feature, whatever they cost.
    samples = max(4 * X.shape[1] + 100, min(2000, adapter.affordable_rows("replace", 0.3)))

    known_as = np.arange(len(X)) if context.row_numbers is None else context.row_numbers
    counting = (_COUNTING,) * isinstance(held_out, Dataset)
    results: dict[str, Result] = {}
    for name, (row, why) in chosen.items():
        source, at = (shap, row) if row < shap.rows else (shapley.shap(adapter, X.iloc[[row]], seed=shap.seed or 0), 0)
        explanation = explain_row(adapter, source, at, int(known_as[row]))
        actual = adapter.class_names[held_out.y[row]] if adapter.class_names else label_of(held_out.y[row])
        results[f"row/{name}"] = replace(
            explanation, caption=f"{why}. Actual: {actual}.", notes=(*counting, *explanation.notes)
        )
        if scenarios := _scenarios(explanation, X, weights):
            results[f"what_if/{name}"] = what_if(Evaluator.of(adapter, X.iloc[[row]]), scenarios, known_as[[row]])
        if adapter.background is not None or len(X) > 1:
            surrogate = lime(evaluator, row, samples, explanation.output, context.seed)
            results[f"lime/{name}"] = replace(surrogate, row=explanation.row)

    if "borderline" in chosen and (found := _counterfactuals(context, shap, X, chosen["borderline"][0])):
        number = int(known_as[chosen["borderline"][0]])
        changed, table = found.rows.set_axis([number] * len(found.rows)), found.table.assign(row=number)
        results["counterfactuals/borderline"] = replace(found, rows=changed, table=table)

    rows = min(shap.rows, _STACKED_ROWS)
    note = (f"{rows:,} of the {len(X):,} held-out rows are used.",) * (rows < len(X))
    first = replace(shap, values=shap.values[:rows], rows=rows, data=None, notes=shap.notes + note)
    stacked = stacked_force(first)
    return results | {"stacked_force": replace(stacked, order=known_as[stacked.order])}


def _counterfactuals(context: ExplainContext, shap: ShapValues, X: pd.DataFrame, row: int) -> Counterfactuals | None:
    """With values from the held-out rows. None if every feature is fixed."""
    derived = context.limits.derived or {}
    fixed = set(X.columns.get_indexer([*context.limits.fixed, *derived]))
    ranked = [X.columns[at] for at in np.argsort(-shap.mean_abs().sum(axis=1), kind="stable") if at not in fixed]
    if not ranked:
        return None
    limits = Limits(fixed=X.columns.difference([*ranked[:_FREE_FEATURES], *derived]), derived=derived)
    found = counterfactuals(Goal(context.adapter), X.iloc[[row]], X, limits, 3, _MAX_CHANGES)
    notes = (f"Only the {_FREE_FEATURES} main features could change.",) * (len(ranked) > _FREE_FEATURES)
    return replace(found, notes=found.notes + notes)


def _choose(
    adapter: ModelAdapter, held_out: Rows, response: np.ndarray, weights: np.ndarray
) -> dict[str, tuple[int, str]]:
    def lowest(cost: np.ndarray) -> int:
        return int(np.where(weights > 0, cost, np.inf).argmin())

    regression = adapter.engine.task == "regression"
    level = response.max(axis=1)
    middle = typical_value(pd.Series(level), weights)
    what = "prediction" if response.shape[1] == 1 else "confidence"
    chosen = {"typical": (lowest(np.abs(level - middle)), f"The row with the median {what}")}
    if regression:
        return chosen | {"worst": (lowest(-np.abs(level - held_out.y)), "The row with the largest error")}
    probabilities = all_classes(response)
    decided = adapter.decisions(held_out.X, response)[:, None] == np.arange(probabilities.shape[1])
    lead = probabilities[decided] - np.where(decided, -np.inf, probabilities).max(axis=1)
    # Under a threshold, the row nearest to it is the one whose decided class leads least, or trails most.
    return chosen | {
        "borderline": (lowest(lead), "The closest call"),
        "worst": (
            lowest(probabilities[np.arange(len(probabilities)), held_out.y]),
            "The row whose class was thought least likely",
        ),
    }


def _scenarios(explanation: RowExplanation, X: pd.DataFrame, weights: np.ndarray) -> list[dict[str, Any]]:
    """For each of the row's main features: a low and a high value, or two common other levels."""
    scenarios, main = [], int(np.clip(np.count_nonzero(explanation.values), 1, _CHANGED_FEATURES))
    for name, own in list(zip(explanation.features, explanation.labels, strict=True))[:main]:
        column = X[name]
        values = choose_grid(column, weights, 5, levels=3).values.dropna()
        if has_distance(column):
            values = values.iloc[[0, -1]].drop_duplicates() if len(values) else values
        scenarios += [{name: value} for value in values if label_of(value) != own][:2]
    return scenarios
