"""Estimators that whybox puts around a candidate's own.

This file is copied into every registered model, so it imports none of whybox. The pickle of a user's estimator
names these classes and their attributes: rename none of them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV

Knots = tuple[tuple[float, ...], tuple[float, ...]]  # some probabilities, and what calibration makes of them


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


class DecidingClassifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier with calibration curves, a threshold, or both. Its classes are positions."""

    def __init__(self, estimator: Any, curves: Sequence[Knots], threshold: float | None) -> None:
        self.estimator, self.curves, self.threshold = estimator, curves, threshold

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: np.ndarray, y: np.ndarray, **options: Any) -> "DecidingClassifier":
        self.estimator.fit(X, y, **options)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.estimator.classes_)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        given = np.asarray(self.estimator.predict_proba(X), float)
        if len(self.curves) == 1:
            positive = calibrated(self.curves, given[:, -1:])
            return np.hstack([1 - positive, positive])
        return calibrated(self.curves, given) if self.curves else given

    def predict(self, X: np.ndarray) -> np.ndarray:
        chances = self.predict_proba(X)
        return chances.argmax(axis=1) if self.threshold is None else (chances[:, -1] >= self.threshold).astype(np.intp)


def calibrated(curves: Sequence[Knots], response: np.ndarray) -> np.ndarray:
    """Each output, along the last axis, through its curve. Several are then scaled to sum to 1."""
    each = np.stack([np.interp(response[..., at], *curve) for at, curve in enumerate(curves)], axis=-1)
    return each if len(curves) == 1 else each / each.sum(axis=-1, keepdims=True)


def without_decision(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, DecidingClassifier) else estimator
