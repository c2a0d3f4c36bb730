"""Fitting the curve from a model's probabilities to the rates that are observed.

A curve is a list of knots with straight lines between them, which is plain data. It rises strictly, so it changes no
ranking of rows, and it never reaches 0 or 1.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from whybox.core.metrics import METRICS
from whybox.core.weighting import effective_rows
from whybox.models.settings import Method
from whybox.models.wrappers import Knots, calibrated

Fitter = Callable[[np.ndarray, np.ndarray, np.ndarray], Knots]

SIGMOID_KNOTS = 201
MIN_SLOPE = 0.01
MAX_BINS, MIN_BIN_ROWS = 50, 50
PARTS = 5
SIGMAS = 2.0


def curves_of(method: Method, response: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Knots, ...]:
    """A curve for each output: the positive class, or each class against the rest."""
    fit, outputs = _FITTERS[method], response.shape[1]
    # The pull towards one half below counts in rows, so the weights' unit must not matter.
    weights = weights * effective_rows(len(y), weights) / weights.sum()
    return tuple(fit(response[:, at], y == at + (outputs == 1), weights) for at in range(outputs))


def best_method(response: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Method:
    """Sigmoid, which is the steadier, unless isotonic has a clearly lower log loss in cross-validation."""
    if len(y) < 2 * PARTS * MIN_BIN_ROWS:
        return "sigmoid"
    part, measured = np.arange(len(y)) % PARTS, []
    for method in _FITTERS:
        predicted = np.empty_like(response)
        for left_out in (part == at for at in range(PARTS)):
            curves = curves_of(method, response[~left_out], y[~left_out], weights[~left_out])
            predicted[left_out] = calibrated(curves, response[left_out])
        measured.append(METRICS["log_loss"].measure(y, predicted, weights))
    (sigmoid, of_sigmoid), (isotonic, of_isotonic) = measured
    return "isotonic" if sigmoid - isotonic > SIGMAS * np.linalg.norm(of_sigmoid - of_isotonic) else "sigmoid"


def _sigmoid(predicted: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> Knots:
    """A logistic regression on the log-odds, with Platt's (1999) softened labels."""
    limit = -logit(1 / (len(predicted) + 2))  # so few rows cannot tell a smaller probability from 0
    score = logit(predicted.clip(expit(-limit), expit(limit)))
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    soft = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    # Rows of nearly the same score are fitted as one, so that the work does not grow with them.
    scores, alike = np.unique(score.round(2), return_inverse=True)
    fitted = LogisticRegression(alpha=1e-4, tol=1e-8, max_iter=1000).fit(
        np.tile(scores, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.concatenate([np.bincount(alike, weights * share) for share in (soft, 1 - soft)]),
    )
    slope, intercept = fitted.coef_.item(), fitted.intercept_.item()
    if slope < MIN_SLOPE:  # a model that knows nothing keeps its order, around the mean rate
        slope = MIN_SLOPE
        intercept = logit(np.average(soft, weights=weights)) - slope * np.average(score, weights=weights)
    grid = np.linspace(-limit, limit, SIGMOID_KNOTS)
    return _completed(expit(grid), expit(slope * grid + intercept).clip(1e-12, 1 - 1e-12))


def _isotonic(predicted: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> Knots:
    """An isotonic regression on bins of rows, through the centre of each of its steps.

    The steps themselves would tie many rows, and begin at single rows' predictions.
    """
    count = int(np.clip(len(predicted) // MIN_BIN_ROWS, 1, MAX_BINS))
    edges = np.quantile(predicted, np.arange(1, count) / count, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    mass = np.bincount(bins, weights)
    # Half a row of each class keeps a bin that holds only one from certainty.
    centres, rates = np.bincount(bins, weights * predicted) / mass, (np.bincount(bins, weights * is_positive) + 0.5)
    levels = IsotonicRegression().fit_transform(np.arange(len(mass)), rates / (mass + 1), sample_weight=mass)
    levels, step = np.unique(levels.round(12), return_inverse=True)
    return _completed(np.bincount(step, mass * centres) / np.bincount(step, mass), levels)


def _completed(inputs: np.ndarray, outputs: np.ndarray) -> Knots:
    """From 0 to 1. Beyond the outer knots, the curve goes half of the way to certainty."""
    if inputs[0] > 0:
        inputs, outputs = np.append(0, inputs), np.append(outputs[0] / 2, outputs)
    if inputs[-1] < 1:
        inputs, outputs = np.append(inputs, 1), np.append(outputs, (1 + outputs[-1]) / 2)
    return tuple(inputs.tolist()), tuple(outputs.tolist())


_FITTERS: dict[Method, Fitter] = {"sigmoid": _sigmoid, "isotonic": _isotonic}
