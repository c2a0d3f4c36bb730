"""Scores of predictions on the response scale, each with the influence of every row on it.

A row's influence is the score's derivative by the logarithm of that row's weight. Influences sum to zero, and the sum
of their squares estimates the score's variance between samples of rows (the infinitesimal jackknife; for ROC AUC this
is DeLong's variance). So every score, and every difference of scores, has an interval without a bootstrap.
scikit-learn's metrics give no influences, and take several times as long on each of thousands of shuffles.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whybox.core.decisions import likeliest_class
from whybox.core.errors import InputError, suggest
from whybox.core.kinds import Task

Measured = tuple[float, np.ndarray]
# From y, the response and weights that sum to one, to the score and its derivative by each weight.
Formula = Callable[[np.ndarray, Any, np.ndarray], Measured]


class _Decisions(NamedTuple):
    classes: np.ndarray  # a position per row
    outputs: int  # of the model


@dataclass(frozen=True)
class Metric:
    """A score of `(y, response, weights)`: y holds class positions or numbers, and response is (rows, outputs).

    A binary model has one output, the probability of class 1. A score that the rows do not define, such as ROC AUC on
    one class, is NaN.

    A metric that `uses_decisions` scores the model's `decisions`, which are class positions. One past the last stands
    for a class that y cannot hold. Without decisions, as for a constant prediction, the likeliest class is taken.
    """

    name: str
    label: str
    greater_is_better: bool
    tasks: tuple[Task, ...]
    formula: Formula
    bounds: tuple[float, float] = (0.0, 1.0)
    # A loss of y and the weights alone. With one, the score is the share of it that the formula's loss saves.
    relative_to: Callable[[np.ndarray, np.ndarray], Measured] | None = None
    uses_decisions: bool = False  # its formula then gets them in place of the response
    needs_probabilities: bool = False  # and not just scores that rank the rows

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1

    def at_threshold(self, threshold: float) -> Metric:
        """For a binary model that is yet to be given this threshold."""
        formula = partial(_decided_at, threshold, self.formula)
        return replace(self, formula=formula, uses_decisions=False) if self.uses_decisions else self

    def score(
        self,
        y: np.ndarray,
        response: np.ndarray,
        weights: np.ndarray | None = None,
        decisions: np.ndarray | None = None,
    ) -> float:
        return self.measure(y, response, weights, decisions)[0]

    def measure(
        self,
        y: np.ndarray,
        response: np.ndarray,
        weights: np.ndarray | None = None,
        decisions: np.ndarray | None = None,
    ) -> Measured:
        """The score, and each row's influence on it."""
        return self.against(y, weights)(response, decisions)

    def against(
        self, y: np.ndarray, weights: np.ndarray | None = None
    ) -> Callable[[np.ndarray, np.ndarray | None], Measured]:
        """`measure` for many responses and decisions on the same rows."""
        y = np.asarray(y, dtype=float if "regression" in self.tasks else np.intp)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=float)
        total = weights.sum()
        shares = weights / total if total > 0 else None
        reference = self.relative_to(y, shares) if self.relative_to and shares is not None and y.ndim == 1 else None

        def measure(response: np.ndarray, decisions: np.ndarray | None) -> Measured:
            response = np.asarray(response, dtype=float)
            if y.ndim != 1 or response.ndim != 2 or len(response) != len(y):
                raise InputError(f"Predictions of shape {response.shape} do not fit a target of shape {y.shape}.")
            if shares is not None and np.isfinite(response).all():
                predicted: Any = response
                if self.uses_decisions:
                    classes = likeliest_class(response) if decisions is None else decisions
                    predicted = _Decisions(classes, response.shape[1])
                with np.errstate(divide="ignore", invalid="ignore"):
                    score, derivative = self.formula(y, predicted, shares)
                    if reference:
                        score, derivative = _saved(score, derivative, *reference)
                if np.isfinite(score):
                    return float(score), shares * derivative
            return np.nan, np.full(len(y), np.nan)

        return measure


def _decided_at(threshold: float, formula: Formula, y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    return formula(y, _Decisions((p[:, 0] >= threshold).astype(np.intp), 1), w)


def all_classes(response: np.ndarray) -> np.ndarray:
    """A probability per class, also for a binary model."""
    return np.hstack([1 - response, response]) if response.shape[1] == 1 else response


def are_probabilities(response: np.ndarray) -> bool:
    """Whether no value lies outside 0 to 1 by more than rounding."""
    return not ((response < -1e-6) | (response > 1 + 1e-6)).any()


def _tally(
    is_positive: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's place among the distinct scores, highest first, and the positives' and negatives' weight there."""
    order = np.argsort(-score)
    ordered = score[order]
    place = np.zeros(len(score), dtype=np.intp)
    place[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
    both = np.bincount(2 * place + is_positive, weights, minlength=2 * place[order[-1]] + 2)
    return place, both[1::2], both[::2]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def _mean(values: np.ndarray, w: np.ndarray) -> Measured:
    mean = w @ values
    return mean, values - mean


def _auc(is_positive: np.ndarray, score: np.ndarray, w: np.ndarray) -> Measured:
    place, positives, negatives = _tally(is_positive, score, w)
    true_positives, false_positives = np.cumsum(positives), np.cumsum(negatives)
    all_positives, all_negatives = true_positives[-1], false_positives[-1]
    negatives_below = 1 - (false_positives - negatives / 2) / all_negatives
    positives_above = (true_positives - positives / 2) / all_positives
    auc = positives @ negatives_below / all_positives
    derivatives = np.column_stack([(positives_above - auc) / all_negatives, (negatives_below - auc) / all_positives])
    return auc, derivatives.ravel()[2 * place + is_positive]


def _average_precision(is_positive: np.ndarray, score: np.ndarray, w: np.ndarray) -> Measured:
    place, positives, negatives = _tally(is_positive, score, w)
    predicted = np.cumsum(positives + negatives)
    precision = _ratio(np.cumsum(positives), predicted)
    average = positives @ precision / positives.sum()
    # A row also moves the precision at every threshold that it passes.
    pull = _ratio(positives, predicted)
    as_negative = -np.cumsum((pull * precision)[::-1])[::-1]
    as_positive = as_negative + np.cumsum(pull[::-1])[::-1] + precision - average
    return average, np.where(is_positive, as_positive[place], as_negative[place]) / positives.sum()


def _each_against_the_rest(formula: Formula, y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    if p.shape[1] == 1:
        return formula(y == 1, p[:, 0], w)
    scores, derivatives = zip(*(formula(y == k, p[:, k], w) for k in range(p.shape[1])), strict=True)
    return sum(scores) / len(scores), np.mean(derivatives, axis=0)


def _log_loss(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    of_truth = np.where(y == 1, p[:, 0], 1 - p[:, 0]) if p.shape[1] == 1 else p[np.arange(len(y)), y]
    tiny = np.finfo(float).eps
    return _mean(-np.log(np.clip(of_truth, tiny, 1 - tiny)), w)


def _brier(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    truth = y[:, None] == (1 if p.shape[1] == 1 else np.arange(p.shape[1]))
    return _mean(((p - truth) ** 2).sum(axis=1), w)


def _accuracy(y: np.ndarray, decided: _Decisions, w: np.ndarray) -> Measured:
    right = decided.classes == y
    accuracy = w[right].sum() / w.sum()
    return accuracy, right - accuracy


def _cost(y: np.ndarray, decided: _Decisions, w: np.ndarray, *, costs: tuple[float, float]) -> Measured:
    return _mean(np.where(decided.classes == y, 0.0, np.take(costs, y)), w)


def _share_right(
    y: np.ndarray, decided: _Decisions, w: np.ndarray, *, of_actual: float, macro: bool = False
) -> Measured:
    """A class's true positives over a blend of its actual and predicted rows: recall (1), precision (0) or F1 (0.5).

    It is that of class 1 for a binary model, and otherwise the mean over the classes for which it is defined.
    """
    predicted, classes = decided.classes, max(2, decided.outputs)
    right = predicted == y
    size = of_actual * np.bincount(y, w, classes) + (1 - of_actual) * np.bincount(predicted, w, classes)[:classes]
    counted = size > 0
    if decided.outputs == 1 and not macro:
        counted[0] = False
    share = _ratio(np.bincount(y, w * right, classes), size) * counted
    gain, loss = _ratio(counted, size), np.append(_ratio(share, size), 0)
    derivative = right * gain[y] - of_actual * loss[y] - (1 - of_actual) * loss[predicted]
    return share.sum() / counted.sum(), derivative / counted.sum()


def _mse(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    return _mean((y - p[:, 0]) ** 2, w)


def _rmse(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    mse, derivative = _mse(y, p, w)
    return np.sqrt(mse), derivative / (2 * np.sqrt(mse) or 1)


def _mae(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    return _mean(np.abs(y - p[:, 0]), w)


def _mape(y: np.ndarray, p: np.ndarray, w: np.ndarray) -> Measured:
    return _mean(np.where(w > 0, np.abs((y - p[:, 0]) / y), 0), w)


def _variance(y: np.ndarray, w: np.ndarray) -> Measured:
    shifted = y - y[w.argmax()]  # so that a constant target has a variance of exactly zero
    return _mean((shifted - w @ shifted) ** 2, w)


def _saved(loss: float, of_loss: np.ndarray, reference: float, of_reference: np.ndarray) -> Measured:
    return 1 - loss / reference, loss / reference**2 * of_reference - 1 / reference * of_loss


_BINARY: tuple[Task, ...] = ("binary",)
_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_NUMBERS: tuple[Task, ...] = ("regression",)
_LOSS = (0.0, np.inf)
_of_decisions = partial(Metric, uses_decisions=True)

METRICS = {
    metric.name: metric
    for metric in (
        Metric("roc_auc", "ROC AUC", True, _CLASSES, partial(_each_against_the_rest, _auc)),
        Metric(
            "average_precision",
            "average precision",
            True,
            _CLASSES,
            partial(_each_against_the_rest, _average_precision),
        ),
        Metric("log_loss", "log loss", False, _CLASSES, _log_loss, _LOSS, needs_probabilities=True),
        Metric("brier", "Brier score", False, _CLASSES, _brier, (0.0, 2.0), needs_probabilities=True),
        _of_decisions("accuracy", "accuracy", True, _CLASSES, _accuracy),
        _of_decisions(
            "balanced_accuracy", "balanced accuracy", True, _CLASSES, partial(_share_right, of_actual=1, macro=True)
        ),
        _of_decisions("f1", "F1", True, _CLASSES, partial(_share_right, of_actual=0.5)),
        _of_decisions("f1_macro", "macro F1", True, _CLASSES, partial(_share_right, of_actual=0.5, macro=True)),
        _of_decisions("precision", "precision", True, _BINARY, partial(_share_right, of_actual=0)),
        _of_decisions("recall", "recall", True, _BINARY, partial(_share_right, of_actual=1)),
        Metric("rmse", "RMSE", False, _NUMBERS, _rmse, _LOSS),
        Metric("mse", "MSE", False, _NUMBERS, _mse, _LOSS),
        Metric("mae", "MAE", False, _NUMBERS, _mae, _LOSS),
        Metric("mape", "MAPE", False, _NUMBERS, _mape, _LOSS),
        Metric("r2", "R²", True, _NUMBERS, _mse, (-np.inf, 1.0), relative_to=_variance),
    )
}
DEFAULT_METRIC: dict[Task, str] = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}

# scikit-learn's names for the same scores. Its "neg_" only turns a loss round, which `sign` does here.
_SPELLINGS = {
    "roc_auc_ovr": "roc_auc",
    "recall_macro": "balanced_accuracy",
    "brier_score": "brier",
    "root_mean_squared_error": "rmse",
    "mean_squared_error": "mse",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
}


def cost_metric(false_positive: float, false_negative: float) -> Metric:
    """What a binary model's wrong decisions cost, per row."""
    formula = partial(_cost, costs=(false_positive, false_negative))
    return _of_decisions("cost", "cost per row", False, _BINARY, formula, _LOSS)


def plain_name(name: str) -> str:
    plain = name.removeprefix("neg_")
    return _SPELLINGS.get(plain, plain)


def metric_for(task: Task, name: str | None = None) -> Metric:
    """The named metric, or the task's default. scikit-learn's scorer names, such as "neg_log_loss", work too."""
    usable = {metric.name: metric for metric in METRICS.values() if task in metric.tasks}
    if name is not None and not isinstance(name, str):
        raise InputError(f"A metric is given by its name, not as a {type(name).__name__}. {suggest('', usable)}")
    plain = plain_name(name or DEFAULT_METRIC[task])
    if plain not in usable:
        raise InputError(f"{name!r} is not a metric for a {task} task. {suggest(plain, usable)}")
    return usable[plain]
