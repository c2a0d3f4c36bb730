"""A model's score on rows without labels, estimated from labelled rows that it was not trained on.

Each row is given the outcomes that it may have, with their chances, and the metric is taken of those. What that gets
wrong on the labelled rows, weighted to resemble the batch, is then corrected. So the estimate holds if either the model
of the outcomes or that of the weights does.
"""

from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from whybox.core.metrics import Measured, Metric, all_classes
from whybox.core.weighting import Z95, effective_rows

MIN_LABELLED_ROWS = 30
FOLDS = 3
COMPARED_ROWS = 5000  # of the batch, to tell it from the labelled rows by
MIN_EFFECTIVE_SHARE = 0.3  # of the labelled rows, below which their weights are evened out
_TREES = {"num_leaves": 8, "learning_rate": 0.15, "verbose": -1, "num_threads": 1, "max_bin": 63}
_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class Predicted:
    """Rows with what the model says of them."""

    X: pd.DataFrame
    response: np.ndarray
    decisions: np.ndarray | None  # None where the metric takes none


@dataclass(frozen=True)
class Estimate:
    """A score, with a 95% interval."""

    value: float
    low: float
    high: float


def estimate(
    metric: Metric,
    known: Predicted,
    y: np.ndarray,
    batch: Predicted,
    rows: int,
    ageing: float = 1.0,
    design_effect: float = 1.0,
) -> Estimate | None:
    """`batch` is a sample of so many `rows`. The distance from a perfect score is multiplied by `ageing`.

    The `design_effect` is the factor by which rows that come in groups raise the sampling variance.
    None where the labelled rows are too few, or do not define the score.
    """
    if len(y) < MIN_LABELLED_ROWS:
        return None
    inputs = _matrix(known, known), _matrix(batch, known)
    weights = _likeness(inputs[0], inputs[1][:COMPARED_ROWS])
    if "regression" in metric.tasks:
        outcomes = _amounts(metric, inputs, y, known.response, batch.response)
    else:
        outcomes = _classes(y, known.response, batch.response)
    real, of_real = metric.measure(y, known.response, weights, known.decisions)
    modelled, of_modelled = _expected(metric, known, *outcomes[0], weights)
    expected, _ = _expected(metric, batch, *outcomes[1], np.ones(len(batch.X)))
    if not np.isfinite([real, modelled, expected]).all():
        return None

    # As distances from a perfect score, whose errors are in proportion to them. One more miss is always possible.
    perfect, floor = metric.bounds[metric.greater_is_better], 1 / len(y) if np.isfinite(metric.bounds).all() else 0
    real, modelled, expected = (max(abs(perfect - score), floor, 1e-300) for score in (real, modelled, expected))
    variance = np.sum((of_real / real - of_modelled / modelled) ** 2) + (floor / real) ** 2
    variance *= 1 + effective_rows(len(y), weights) / rows  # the batch's own labels are a matter of chance too
    reach = Z95 * np.sqrt(design_effect * variance + _doubt(expected / modelled, ageing))
    distances = expected * real / modelled * ageing * np.exp([0, -reach, reach])
    value, *ends = np.clip(perfect - metric.sign * distances, *metric.bounds).tolist()
    return Estimate(value, min(ends), max(ends))


def _doubt(extrapolated: float, ageing: float) -> float:
    """The variance, on the scale of logarithms, of the two factors that no label of the batch's kind confirms."""
    return float((np.log(extrapolated) / 2) ** 2 + (np.log(ageing) / 1.5) ** 2)


Outcomes = tuple[np.ndarray, np.ndarray]  # each (rows, outcomes): their values, and their chances


def _expected(
    metric: Metric, rows: Predicted, values: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> Measured:
    count = values.shape[1]
    decisions = None if rows.decisions is None else rows.decisions.repeat(count)
    score, influence = metric.measure(
        values.ravel(), rows.response.repeat(count, axis=0), (chances * weights[:, None]).ravel(), decisions
    )
    return score, influence.reshape(-1, count).sum(axis=1)


def _classes(y: np.ndarray, *responses: np.ndarray) -> list[Outcomes]:
    """Each class against the rest, by beta calibration (Kull, Silva Filho and Flach 2017) on the first rows."""
    raw = [all_classes(response).clip(1e-4, 1 - 1e-4) for response in responses]
    chances, classes = [each.copy() for each in raw], raw[0].shape[1]
    for k in range(classes == 2, classes):
        if 0 < (y == k).sum() < len(y):
            logs = [np.log(np.column_stack([each[:, k], 1 - each[:, k]])) for each in raw]
            calibrator = LogisticRegression(alpha=0.1, max_iter=1000).fit(logs[0], y == k)
            for each, own in zip(chances, logs, strict=True):
                each[:, k] = calibrator.predict_proba(own)[:, 1]
    chances = [all_classes(each[:, 1:]) if classes == 2 else each / each.sum(axis=1, keepdims=True) for each in chances]
    return [(np.broadcast_to(np.arange(classes), each.shape), each) for each in chances]


def _amounts(
    metric: Metric, inputs: tuple[np.ndarray, np.ndarray], y: np.ndarray, *responses: np.ndarray
) -> list[Outcomes]:
    """The prediction plus or minus the error that a model of the loss expects. Its square is far less steady."""
    errors, relative = np.abs(y - responses[0][:, 0]), metric.name == "mape"
    errors = np.divide(errors, np.abs(y), out=np.zeros(len(y)), where=y != 0) if relative else errors
    typical = errors.mean() or 1.0
    sizes = _cross_fitted("poisson", inputs[0], errors / typical + 1e-6, inputs[1])
    spreads = [np.outer(typical * size, [-1, 1]) for size in sizes]
    values = [p / (1 + spread) if relative else p + spread for p, spread in zip(responses, spreads, strict=True)]
    return [(each, np.full(each.shape, 0.5)) for each in values]


def _likeness(known: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """How many times as common each labelled row's kind is in the batch."""
    is_new = np.arange(len(known) + len(batch)) >= len(known)
    chance = _cross_fitted("binary", np.vstack([known, batch]), is_new, batch[:0])[0][~is_new].clip(1e-6, 1 - 1e-6)
    tempered = ((chance / (1 - chance)) ** power for power in np.linspace(1, 0, 11))
    return next(each for each in tempered if effective_rows(len(known), each) >= MIN_EFFECTIVE_SHARE * len(known))


def _cross_fitted(objective: str, X: np.ndarray, y: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Small boosted trees: their predictions for rows of X that they were not fitted to, and for other rows."""
    own, others = np.empty(len(X)), np.empty(len(other))
    for fold in range(FOLDS):
        left_out = np.arange(len(X)) % FOLDS == fold
        trees = lightgbm.train(_TREES | {"objective": objective}, lightgbm.Dataset(X[~left_out], y[~left_out]), _ROUNDS)
        own[left_out] = trees.predict(X[left_out], num_threads=1)
        if len(part := other[fold::FOLDS]):
            others[fold::FOLDS] = trees.predict(part, num_threads=1)
    return own, others


def _matrix(rows: Predicted, known: Predicted) -> np.ndarray:
    """The features and the response as numbers. A level stands for the mean response of its labelled rows."""
    columns = [rows.response]
    for name, values in rows.X.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            means = pd.Series(known.response[:, -1]).groupby(known.X[name].to_numpy()).mean()
            columns.append(np.append(means.reindex(values.cat.categories), np.nan)[values.cat.codes])
        else:
            columns.append((values - pd.Timestamp(0)).dt.days if values.dtype.kind == "M" else values)
    return np.column_stack(columns).astype(float)
