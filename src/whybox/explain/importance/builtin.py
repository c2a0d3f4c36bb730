"""The importance that a tree model reports of itself, summed over each of the user's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.models.wrappers import without_rescaling
from whybox.trees.libraries import library_of
from whybox.trees.read_xgboost import used_booster

BIAS = (
    "It is measured on the training rows, so it rewards overfitting, and it favours columns with many distinct values."
)


@stored("model_importance")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelImportance(TableResult):
    """Largest first: feature, importance. The importances sum to one.

    `encoded` has the same numbers for the estimator's own columns: column, feature, importance.
    """

    encoded: pd.DataFrame


class NoOwnImportance(InputError):
    """The model reports none, or it cannot be traced to the user's columns."""


def model_importance(adapter: ModelAdapter) -> ModelImportance:
    encoding, features = adapter.encoding, adapter.engine.features
    if encoding is None:
        raise NoOwnImportance(
            "Not all of the model's columns come from one known feature each, so its own importance is not that of a "
            "feature."
        )
    measure, values = _reported(without_rescaling(encoding.estimator)[0], len(encoding.owners))
    values = values / (values.sum() or 1)
    table = pd.DataFrame({"feature": features, "importance": np.bincount(encoding.owners, values, len(features))})
    encoded = {"column": encoding.names, "feature": np.array(features)[encoding.owners], "importance": values}
    return ModelImportance(
        method=f"the model's own importance ({measure})",
        scale=f"share of {measure}",
        rows=0,
        notes=(BIAS,),
        table=table.sort_values("importance", ascending=False, kind="stable", ignore_index=True),
        encoded=pd.DataFrame(encoded),
    )


def _reported(estimator: Any, width: int) -> tuple[str, np.ndarray]:
    """Total gain for LightGBM and XGBoost, whose defaults are the number of splits and the gain per split."""
    library = library_of(estimator)
    if library == "lightgbm":
        return "gain", getattr(estimator, "booster_", estimator).feature_importance("gain")
    if library == "xgboost" and getattr(estimator, "booster", None) != "gblinear":
        booster = used_booster(estimator)
        gains = booster.get_score(importance_type="total_gain")
        names = booster.feature_names or [f"f{position}" for position in range(width)]
        return "gain", np.array([gains.get(name, 0.0) for name in names])
    if library == "catboost":
        return "prediction change", estimator.get_feature_importance(type="PredictionValuesChange")
    if library != "xgboost" and hasattr(estimator, "feature_importances_"):
        return "impurity decrease", np.asarray(estimator.feature_importances_, dtype=float)
    raise NoOwnImportance(f"{type(estimator).__name__} has no importance of its own. Use permutation_importance.")
