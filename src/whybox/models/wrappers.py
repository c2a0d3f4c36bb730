"""Estimators that whybox puts around a candidate's own.

This file is copied into every registered model, so it imports none of whybox. The pickle of a user's estimator
names these classes and their attributes: rename none of them.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV


class RescaledRegressor(RegressorMixin, BaseEstimator):
    """A regressor that was fitted to (target - offset) / scale, predicting in the target's own unit."""

    def __init__(self, estimator: Any, offset: float, scale: float) -> None:
        self.estimator, self.offset, self.scale = estimator, offset, scale

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: np.ndarray, y: np.ndarray, **options: Any) -> "RescaledRegressor":
        self.estimator.fit(X, (y - self.offset) / self.scale, **options)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.offset + self.scale * np.asarray(self.estimator.predict(X), float)


def without_rescaling(estimator: Any) -> tuple[Any, float, float]:
    """The estimator that was fitted, and the offset and scale that take its predictions to the target's unit."""
    if isinstance(estimator, RescaledRegressor):
        return estimator.estimator, estimator.offset, estimator.scale
    return estimator, 0.0, 1.0


class CalibratedClassifier(CalibratedClassifierCV):
    """Adds probabilities to a classifier that has none, and leaves the decisions to it. Needs `ensemble=False`."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.calibrated_classifiers_[0].estimator.predict(X))
