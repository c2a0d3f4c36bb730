"""Scores of predictions on the response scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import metrics as sk

from whybox.errors import InputError, suggest
from whybox.kinds import Task


@dataclass(frozen=True)
class Metric:
    """`score(y, response, weights)`: y holds class positions or numbers, and response is (rows, outputs).

    A binary model has one output, the probability of class 1.
    """

    name: str
    label: str
    greater_is_better: bool
    tasks: tuple[Task, ...]
    score: Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1


def _all_classes(response: np.ndarray) -> np.ndarray:
    return np.hstack([1 - response, response]) if response.shape[1] == 1 else response


METRICS = {
    metric.name: metric
    for metric in (
        Metric("roc_auc", "ROC AUC", True, ("binary",), lambda y, p, w: sk.roc_auc_score(y, p[:, 0], sample_weight=w)),
        Metric(
            "log_loss",
            "log loss",
            False,
            ("binary", "multiclass"),
            lambda y, p, w: sk.log_loss(y, _all_classes(p), sample_weight=w, labels=range(max(2, p.shape[1]))),
        ),
        Metric(
            "accuracy",
            "accuracy",
            True,
            ("binary", "multiclass"),
            lambda y, p, w: sk.accuracy_score(y, _all_classes(p).argmax(axis=1), sample_weight=w),
        ),
        Metric(
            "rmse",
            "RMSE",
            False,
            ("regression",),
            lambda y, p, w: sk.root_mean_squared_error(y, p[:, 0], sample_weight=w),
        ),
        Metric("r2", "R²", True, ("regression",), lambda y, p, w: sk.r2_score(y, p[:, 0], sample_weight=w)),
    )
}
DEFAULT_METRIC: dict[Task, str] = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


def metric_for(task: Task, name: str | None = None) -> Metric:
    """The named metric, or the task's default."""
    usable = {metric.name: metric for metric in METRICS.values() if task in metric.tasks}
    name = name or DEFAULT_METRIC[task]
    if name not in usable:
        raise InputError(f"{name!r} is not a metric for a {task} task. {suggest(name, usable)}")
    return usable[name]
