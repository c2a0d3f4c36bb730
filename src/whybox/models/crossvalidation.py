"""Fitting and scoring one candidate on one fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.pipeline import Pipeline

from whybox.core.decisions import decisions_in
from whybox.core.metrics import Metric, all_classes, are_probabilities
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer
from whybox.core.weighting import weighted_sample
from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.models.candidates import MIN_ROWS_TO_FIND_ROUNDS, Candidate
from whybox.models.fitting import fit_model, rounds_of

KEPT_PER_CLASS = 100
CLEAR_SIGMAS = 2.5


@dataclass(frozen=True)
class Folds[AnyRows: Rows]:
    """The rows that candidates are compared on, and the (fit, score) positions of each fold among them."""

    rows: AnyRows
    positions: tuple[tuple[np.ndarray, np.ndarray], ...]
    training_rows: int  # before sampling
    training_score_rows: int = 5000  # enough to show overfitting

    @property
    def sampled(self) -> bool:
        return len(self.rows) < self.training_rows

    def sides(self, fold: int) -> tuple[AnyRows, AnyRows]:
        fit, score = self.positions[fold]
        return self.rows.take(fit), self.rows.take(score)


@dataclass(frozen=True)
class FoldScore:
    score: float = np.nan
    training_score: float = np.nan
    seconds: float = 0.0
    rounds: int | None = None  # of a booster, if they were found by early stopping
    converged: bool = True
    failure: str | None = None
    influence: np.ndarray | None = field(default=None, compare=False, repr=False)  # of each scored row on `score`


def folds_of(split: Split, max_rows: int) -> Folds[Dataset]:
    """The split's folds, on at most about `max_rows` of its training rows."""
    train = split.train
    if len(train) <= max_rows:
        return Folds(train, tuple(split.folds), len(train))
    kept = np.arange(len(train)) < max_rows  # the rows' order is random, so a prefix is a fair sample
    if train.weights is not None:
        drawn, drawn_weights = weighted_sample(train.weights, max_rows, 0)
        weights = train.weights.copy()
        weights[drawn] = drawn_weights
        kept, train = np.isin(np.arange(len(train)), drawn), replace(train, weights=weights)
    for label in range(len(train.schema.classes)):
        for fit, _ in split.folds:
            kept[fit[train.y[fit] == label][:KEPT_PER_CLASS]] = True  # a rare class must not drop out
    moved = np.cumsum(kept) - 1
    positions = tuple((moved[fit[kept[fit]]], moved[score[kept[score]]]) for fit, score in split.folds)
    return Folds(train.take(np.flatnonzero(kept)), positions, len(train))


def fit_fold(
    candidate: Candidate,
    folds: Folds,
    fold: int,
    metric: Metric | Scorer,
    fit: Callable[[Candidate, Any], Any] = fit_model,
) -> tuple[FoldScore, Pipeline | None]:
    """The candidate's score on one fold, and the model behind it. A failure is reported, not raised.

    A booster with open rounds stops where it does best on the scored rows.
    """
    fit_rows, score_rows = folds.sides(fold)
    seen_rows = fit_rows.take(np.arange(min(len(fit_rows), folds.training_score_rows)))
    classes = 0 if isinstance(metric, Scorer) or "regression" in metric.tasks else int(folds.rows.y.max()) + 1
    finds_rounds = candidate.has_open_rounds and len(folds.rows) >= MIN_ROWS_TO_FIND_ROUNDS
    start = time.perf_counter()
    try:
        model = fit_model(candidate, fit_rows, stop_by=score_rows) if finds_rounds else fit(candidate, fit_rows)
        seconds = time.perf_counter() - start
        score, influence = _measure(model, score_rows, metric, classes)
        training_score = _measure(model, seen_rows, metric, classes)[0]
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001  (any estimator may raise anything; it becomes a finding)
        first_line = next(iter(str(error).strip().splitlines()), "")
        return FoldScore(failure=f"{type(error).__name__}: {first_line}"), None
    rounds = rounds_of(candidate, model) if finds_rounds else None
    return FoldScore(score, training_score, seconds, rounds, _converged(candidate, model), influence=influence), model


def is_clearly_behind(runs: Sequence[FoldScore], leader: Sequence[FoldScore], sign: float) -> bool:
    """Whether a candidate trails on each of these folds, and in all by more than the noise of their paired rows."""
    leads, variance = [], 0.0
    for run, best in zip(runs, leader, strict=True):
        if run.influence is not None and best.influence is not None and np.isfinite(best.score - run.score):
            leads.append(sign * (best.score - run.score))
            variance += float(np.sum((best.influence - run.influence) ** 2))
    return bool(leads and min(leads) > 0 and sum(leads) > CLEAR_SIGMAS * np.sqrt(variance))


def _measure(model: Any, rows: Rows, metric: Metric | Scorer, classes: int) -> tuple[float, np.ndarray | None]:
    """The score, and each row's influence. A classifier's `classes_` are positions among `classes`, or some of them."""
    if isinstance(metric, Scorer):
        return float(model.scored_by(metric, rows)), None
    # Each call gets a copy, because a step may write into its input.
    if not classes:
        response, decisions = np.asarray(model.predict(rows.X.copy()), float).reshape(len(rows), 1), None
    else:
        known = np.asarray(model.classes_, np.intp)
        probabilities = _class_scores(model, rows, metric)
        decisions = None
        if metric.uses_decisions:
            decisions = known[decisions_in(model.predict(rows.X.copy()), known.tolist(), len(rows), probabilities)]
        response = np.zeros((len(rows), classes))
        response[:, known] = probabilities
        response = response[:, 1:] if classes == 2 else response
    if not np.isfinite(response).all():
        raise ValueError("some of its predictions are not numbers")
    return metric.measure(rows.y, response, rows.weights, decisions)


def _class_scores(model: Any, rows: Rows, metric: Metric) -> np.ndarray:
    """A column per class of the model: probabilities, or else numbers that rank the rows as it does."""
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(rows.X.copy()), float).reshape(len(rows), -1)
        if are_probabilities(scores):
            return all_classes(scores) if len(model.classes_) == 2 else scores
        scores = scores[:, -1:] if len(model.classes_) == 2 else scores
    elif hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(rows.X.copy()), float).reshape(len(rows), -1)
    else:
        known = list(model.classes_)
        scores = np.eye(len(known))[decisions_in(model.predict(rows.X.copy()), known, len(rows))]
    if metric.needs_probabilities:
        raise ValueError(f"it gives no probabilities, which {metric.label} needs. Use the metric 'accuracy'")
    return all_classes(expit(scores)) if scores.shape[1] == 1 else softmax(scores, axis=1)


def _converged(candidate: Candidate, model: Pipeline) -> bool:
    if not candidate.built_in or candidate.name != "linear" or getattr(model[-1], "n_iter_", None) is None:
        return True
    return model[-1].max_iter is None or bool(np.max(model[-1].n_iter_) < model[-1].max_iter)
