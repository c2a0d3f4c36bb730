"""The single rows that a run explains."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.metrics import all_classes
from whybox.core.result import Result
from whybox.explain.case import Case, Trial
from whybox.explain.column_values import has_distance, label_of, typical_value
from whybox.explain.effects.grids import choose_grid
from whybox.explain.effects.probe import weight_shares
from whybox.explain.local.rows import RowExplanation, account_of
from whybox.explain.shapley import ShapValues

_STACKED_ROWS = 300
_CHANGED_FEATURES = 6


def survey_rows(case: Case, shap: ShapValues) -> dict[str, Result]:
    """Results by key. `shap` covers the first held-out rows.

    Keys: "row/<name>", "what_if/<name>" and "lime/<name>" for the names "typical", "borderline" (classifiers only),
    "worst" and the positions in the settings; and "stacked_force".
    """
    trial, explainer = case.held_out, case.held_out.explainer
    X = explainer.table(trial.X)
    weights, response = weight_shares(trial.weights, len(X)), explainer.engine.response(X)
    chosen = _choose(trial, response, weights)
    for row in case.settings.rows:
        if not 0 <= row < len(X):
            raise InputError(f"explain.rows names row {row}, but the held-out rows go from 0 to {len(X) - 1:,}.")
        chosen[str(row)] = row, "Named in the config"
    # A surrogate needs some neighbours per feature, whatever they cost.
    samples = max(4 * X.shape[1] + 100, min(2000, explainer.affordable_rows("replace", 0.3)))

    results: dict[str, Result] = {}
    for name, (row, why) in chosen.items():
        source, at = (shap, row) if row < shap.rows else (explainer.shap(X.iloc[[row]], seed=shap.seed or 0), 0)
        account = account_of(explainer, source, at, row)
        actual = explainer.class_names[trial.y[row]] if explainer.class_names else label_of(trial.y[row])
        results[f"row/{name}"] = replace(account, caption=f"{why}. Actual: {actual}.")
        if scenarios := _scenarios(account, X, weights):
            what_if = explainer.what_if(X.iloc[[row]], scenarios)
            results[f"what_if/{name}"] = replace(what_if, positions=np.array([row]))
        if explainer.background is not None or len(X) > 1:
            results[f"lime/{name}"] = explainer.lime(X, row, samples=samples, output=account.output, seed=case.seed)

    rows = min(shap.rows, _STACKED_ROWS)
    note = (f"{rows:,} of the {len(X):,} held-out rows are used.",) * (rows < len(X))
    first = replace(shap, values=shap.values[:rows], rows=rows, data=None, notes=shap.notes + note)
    return results | {"stacked_force": explainer.stacked_force(first)}


def _choose(trial: Trial, response: np.ndarray, weights: np.ndarray) -> dict[str, tuple[int, str]]:
    def least(cost: np.ndarray) -> int:
        return int(np.where(weights > 0, cost, np.inf).argmin())

    regression = trial.explainer.engine.task == "regression"
    level = response.max(axis=1)
    middle = typical_value(pd.Series(level), weights)
    what = "prediction" if response.shape[1] == 1 else "confidence"
    chosen = {"typical": (least(np.abs(level - middle)), f"The row with the median {what}")}
    if regression:
        return chosen | {"worst": (least(-np.abs(level - trial.y)), "The row with the largest error")}
    chances = all_classes(response)
    decided = trial.explainer.decisions(trial.X, response)[:, None] == np.arange(chances.shape[1])
    lead = chances[decided] - np.where(decided, -np.inf, chances).max(axis=1)
    # Under a threshold, the row nearest to it is the one whose decided class leads least, or trails most.
    return chosen | {
        "borderline": (least(lead), "The closest call"),
        "worst": (least(chances[np.arange(len(chances)), trial.y]), "The row whose class was thought least likely"),
    }


def _scenarios(account: RowExplanation, X: pd.DataFrame, weights: np.ndarray) -> list[dict[str, Any]]:
    """For each of the row's main features: a low and a high value, or two common other levels."""
    scenarios, main = [], int(np.clip(np.count_nonzero(account.values), 1, _CHANGED_FEATURES))
    for name, own in list(zip(account.features, account.labels, strict=True))[:main]:
        column = X[name]
        values = choose_grid(column, weights, 5, levels=3).values.dropna()
        if has_distance(column):
            values = values.iloc[[0, -1]].drop_duplicates() if len(values) else values
        scenarios += [{name: value} for value in values if label_of(value) != own][:2]
    return scenarios
