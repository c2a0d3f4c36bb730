"""From a classifier's probabilities to its decisions: calibration and a threshold, both from out-of-fold rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.models.calibration import best_method, curves_of
from whybox.models.settings import DecisionSettings, Method
from whybox.models.wrappers import DecidingClassifier, Knots

THRESHOLD_DIGITS = 3


@stored("decision")
@dataclass(frozen=True, kw_only=True)
class Decision:
    """What is put around a fitted classifier. Plain data, so that a version can store it."""

    threshold: float | None = None  # the positive class is predicted from here up. None: the likeliest class
    costs: tuple[float, float] | None = None  # of a false positive and a false negative, if they set the threshold
    calibration: Method | None = None
    curves: tuple[Knots, ...] = ()  # one for each output, if it is calibrated
    rows: int = 0  # the out-of-fold rows that it was fitted to

    def around(self, model: Pipeline) -> Pipeline:
        name, estimator = model.steps[-1]
        return Pipeline([*model.steps[:-1], (name, DecidingClassifier(estimator, self.curves, self.threshold))])


def decision_in(model: Any) -> DecidingClassifier | None:
    last = model[-1] if isinstance(model, Pipeline) else None
    return last if isinstance(last, DecidingClassifier) else None


def fit_decision(
    settings: DecisionSettings | None, calibrate: bool | Method, refits: Sequence[tuple[Pipeline, Rows]]
) -> tuple[Decision, list[Decision]]:
    """From each fold's model with its out-of-fold rows: the decision, and one for each fold's own model.

    That of a fold is fitted to the other folds, so that its rows can still score it.
    """
    costs = settings.cost_pair if settings else None
    given = settings.nominal_threshold if settings else None
    if not calibrate and not costs:
        return Decision(threshold=given), [Decision(threshold=given)] * len(refits)
    response = np.concatenate([model.predict_proba(rows.X) for model, rows in refits], dtype=float).clip(0, 1)
    response = response[:, 1:] if response.shape[1] == 2 else response
    y = np.concatenate([rows.y for _, rows in refits])
    weights = np.concatenate([np.ones(len(rows)) if rows.weights is None else rows.weights for _, rows in refits])
    method = best_method(response, y, weights) if isinstance(calibrate, bool) else calibrate

    def fitted(rows: np.ndarray) -> Decision:
        curves = curves_of(method, response[rows], y[rows], weights[rows])
        return Decision(
            threshold=_reaching(given, curves[0]) if given and not calibrate else given,
            costs=costs,
            calibration=method if calibrate else None,
            curves=curves if calibrate else (),
            rows=int(rows.sum()),
        )

    fold = np.repeat(np.arange(len(refits)), [len(rows) for _, rows in refits])
    return fitted(fold >= 0), [fitted(fold != at) for at in range(len(refits))]


def _reaching(break_even: float, curve: Knots) -> float:
    """The probability at which the observed rate makes both decisions cost the same. `curve` gives that rate.

    The threshold with the lowest cost on the rows themselves lies there too, but a few rows can move it far.
    """
    threshold = float(np.interp(break_even, curve[1], curve[0]))
    nearest_end = max(min(threshold, 1 - threshold), 1e-9)
    return round(threshold, THRESHOLD_DIGITS - 1 - int(np.floor(np.log10(nearest_end))))
