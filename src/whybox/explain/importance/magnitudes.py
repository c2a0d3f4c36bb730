"""Importance as the mean absolute SHAP value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.core.weighting import effective_rows
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import Sample
from whybox.explain.collinearity.association import Correlations, correlations
from whybox.explain.importance.uncertainty import Estimate
from whybox.explain.shapley import ShapValues, shap


@stored("shap_importance")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapImportance(Result):
    """`values` is (features, outputs). `linkage` is the features' clustering, as in `Correlations`."""

    values: np.ndarray
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    linkage: np.ndarray
    table: pd.DataFrame

    def frame(self) -> pd.DataFrame:
        """Summed over the outputs, largest first: feature, importance, low, high, rank, rank_low, rank_high, ..."""
        return self.table.copy()


def shap_importance(adapter: ModelAdapter, X: Any, *, weights: Any = None, seed: int = 0) -> ShapImportance:
    """How far each feature moves a prediction on average, whether or not that helps: the mean of |SHAP|."""
    sample = Sample.of(adapter.table(X), None, weights)
    related = correlations(sample.X, weights=sample.weights, seed=seed)
    return magnitudes(shap(adapter, sample.X, seed=seed), sample.weights, related)


def magnitudes(values: ShapValues, weights: np.ndarray | None, related: Correlations) -> ShapImportance:
    means = values.mean_abs(weights)
    shares = np.full(values.rows, 1 / values.rows) if weights is None else weights / weights.sum()
    influence = (np.abs(values.values).sum(axis=2) - means.sum(axis=1)) * shares[:, None]
    of_rows = influence.T @ influence
    rows = effective_rows(values.rows, weights)
    table = Estimate(means.sum(axis=1), of_rows, 0 * of_rows, rows, 0).table(values.feature_names)
    return ShapImportance(
        method=f"mean absolute value of {values.method}",
        scale=values.scale,
        rows=values.rows,
        seed=values.seed,
        notes=(*values.notes, "SHAP intervals reflect the sampling of rows alone."),
        values=means,
        feature_names=values.feature_names,
        output_names=values.output_names,
        linkage=related.linkage,
        # A model leans on noise too, so |SHAP| above zero is no evidence of anything.
        table=table.drop(columns=["above_noise", "se_refit"]).assign(low=table["low"].clip(lower=0)),
    )
