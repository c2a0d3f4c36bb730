"""Fitting and scoring one candidate on one fold."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.metrics import Metric
from whybox.models.candidates import Candidate
from whybox.models.fitting import fit_model, respond, rounds_of

KEPT_PER_CLASS = 100


@dataclass(frozen=True)
class Folds:
    """The rows that candidates are compared on, and the (fit, score) positions of each fold among them."""

    rows: Dataset
    positions: tuple[tuple[np.ndarray, np.ndarray], ...]
    training_rows: int  # before sampling
    training_score_rows: int = 5000  # enough to show overfitting

    @property
    def sampled(self) -> bool:
        return len(self.rows) < self.training_rows

    def sides(self, fold: int) -> tuple[Dataset, Dataset]:
        fit, score = self.positions[fold]
        return self.rows.take(fit), self.rows.take(score)


@dataclass(frozen=True)
class FoldScore:
    score: float = np.nan
    training_score: float = np.nan
    seconds: float = 0.0
    rounds: int | None = None  # where boosting stopped early
    converged: bool = True
    failure: str | None = None


def folds_of(split: Split, most_rows: int) -> Folds:
    """The split's folds, on about `most_rows` of its training rows at the most."""
    train = split.train
    if len(train) <= most_rows:
        return Folds(train, tuple(split.folds), len(train))
    kept = np.arange(len(train)) < most_rows  # the rows' order is random, so a prefix is a fair sample
    for label in range(len(train.schema.classes)):
        for fit, _ in split.folds:
            kept[fit[train.y[fit] == label][:KEPT_PER_CLASS]] = True  # a rare class must not drop out
    moved = np.cumsum(kept) - 1
    positions = tuple((moved[fit[kept[fit]]], moved[score[kept[score]]]) for fit, score in split.folds)
    return Folds(train.take(np.flatnonzero(kept)), positions, len(train))


def fit_fold(
    candidate: Candidate, folds: Folds, fold: int, metric: Metric, fit: Callable[[Candidate, Dataset], Any] = fit_model
) -> tuple[FoldScore, Pipeline | None]:
    """The candidate's score on one fold, and the model behind it. A failure is reported, not raised."""
    fit_rows, score_rows = folds.sides(fold)
    seen_rows = fit_rows.take(np.arange(min(len(fit_rows), folds.training_score_rows)))
    start = time.perf_counter()
    try:
        model = fit(candidate, fit_rows)
        seconds = time.perf_counter() - start
        score, training_score = (score_of(model, rows, metric) for rows in (score_rows, seen_rows))
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001  (any estimator may raise anything; it becomes a finding)
        first_line = next(iter(str(error).strip().splitlines()), "")
        return FoldScore(failure=f"{type(error).__name__}: {first_line}"), None
    rounds = rounds_of(candidate, model) if candidate.stops_early(len(fit_rows)) else None
    return FoldScore(score, training_score, seconds, rounds, _converged(candidate, model)), model


def score_of(model: Pipeline, rows: Dataset, metric: Metric) -> float:
    response = respond(model, rows.X)
    if not np.isfinite(response).all():
        raise ValueError("some of its predictions are not numbers")
    return float(metric.score(rows.y, response, rows.weights))


def _converged(candidate: Candidate, model: Pipeline) -> bool:
    if not candidate.built_in or candidate.name != "linear" or getattr(model[-1], "n_iter_", None) is None:
        return True
    return model[-1].max_iter is None or bool(np.max(model[-1].n_iter_) < model[-1].max_iter)
