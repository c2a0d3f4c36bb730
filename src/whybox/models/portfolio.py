"""The settings that a booster races with, unless the config gives it `params` or a `search`.

They become the candidate's `params`, so a stored version keeps its recipe when they change. They were chosen on the
tuning tables of benchmarks/model_quality.py, and differ on purpose: the best depth depends on the table.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whybox.models.candidates import MIN_EARLY_STOPPING_ROWS, MIN_ROWS_TO_FIND_ROUNDS, Candidate

LARGE_ROWS = 15_000  # from here, shallow trees and small steps cost more rounds than they are worth

_SHALLOW_LIGHTGBM = {
    "num_leaves": 4,
    "learning_rate": 0.08,
    "min_child_samples": 5,
    "reg_lambda": 5,
    "colsample_bytree": 1.0,
    "feature_fraction_bynode": 0.3,
    "subsample": 0.6,
    "subsample_freq": 1,
}
_DEEP_LIGHTGBM = {"num_leaves": 24, "min_child_samples": 4, "reg_lambda": 3, "colsample_bytree": 0.5}
_XGBOOST = {"max_depth": 5, "min_child_weight": 0.3, "colsample_bytree": 0.5}
# One step per leaf, on all rows and some of the columns, halves the time of a round.
_CATBOOST = {
    "rsm": 0.4,
    "bootstrap_type": "No",
    "leaf_estimation_iterations": 1,
    "l2_leaf_reg": 1,
    "random_strength": 2,
}


def settings_for(rows: int) -> dict[str, list[dict[str, Any]]]:
    if rows < MIN_ROWS_TO_FIND_ROUNDS:
        return {}
    if rows >= LARGE_ROWS:
        return {
            "lightgbm": [_DEEP_LIGHTGBM],
            "xgboost": [_XGBOOST | {"learning_rate": 0.12}],
            "catboost": [_CATBOOST | {"depth": 6, "learning_rate": 0.15}],
        }
    rate = 0.07 if rows < MIN_EARLY_STOPPING_ROWS else 0.1
    return {
        "lightgbm": [_SHALLOW_LIGHTGBM, _DEEP_LIGHTGBM | {"learning_rate": rate}],
        "xgboost": [_XGBOOST | {"learning_rate": rate}],
        "catboost": [_CATBOOST | {"depth": 5, "learning_rate": rate, "border_count": 64}],
    }


def with_portfolio(candidates: Sequence[Candidate], rows: int) -> list[Candidate]:
    """A booster without parameters gives way to one candidate for each of its settings for so many training rows."""
    settings = settings_for(rows)
    return [
        replace(candidate, params=dict(params))
        for candidate in candidates
        for params in ([candidate.params] if candidate.params else settings.get(candidate.name, [{}]))
    ]
