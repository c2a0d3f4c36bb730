"""The run's cross-validation, for estimators and Pipelines that the caller has built."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import check_cv

from whybox.core.decisions import decisions_in
from whybox.core.errors import InputError
from whybox.core.frames import FrameKind, as_pandas
from whybox.core.kinds import Task
from whybox.core.metrics import metric_for
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer, Scoring, is_built_in
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import Folds, fit_fold
from whybox.models.leaderboard import Leaderboard, choose
from whybox.models.settings import BASELINE


class _Fitted:
    """The caller's estimator, fitted on the caller's kind of frame and labels. Its classes are shown as positions."""

    def __init__(self, estimator: Any, rows: Rows, labels: np.ndarray | None, given: Callable[[Any], Any]) -> None:
        # Settings such as `class_weight` and `pos_label` name labels, but XGBoost takes nothing except positions.
        parts = [estimator, *estimator.get_params().values()]
        by_label = labels is not None and not any(type(part).__module__.startswith("xgboost") for part in parts)
        self._spelt = labels.take if labels is not None and by_label else np.copy
        self._model, self._given = clone(estimator).fit(given(rows.X), self._spelt(rows.y)), given
        self._labels = None if labels is None else list(self._model.classes_)
        if labels is not None:
            known = np.array(self._labels)
            self.classes_ = np.searchsorted(labels, known) if by_label else known.astype(np.intp)

    def predict(self, X: Any) -> Any:
        answer = self._model.predict(self._given(X))
        return answer if self._labels is None else self.classes_[decisions_in(answer, self._labels, len(X))]

    def scored_by(self, scorer: Scorer, rows: Rows) -> float:
        return scorer.score(self._model, self._given(rows.X), self._spelt(rows.y))

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict_proba", "decision_function"):
            raise AttributeError(name)
        method = getattr(self._model, name)
        return lambda X: method(self._given(X))


def cross_validate(models: Mapping[str, Any], X: Any, y: Any, *, metric: Scoring = None, cv: Any = 5) -> Leaderboard:
    """Rank unfitted estimators and a baseline on the same folds. `cv` is whatever scikit-learn takes for it.

    `metric` is what `Explainer` takes as `scoring`. A model that fails is left out, with its error in `.notes`.

    >>> from sklearn import datasets, linear_model, tree
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> models = {"ridge": linear_model.Ridge(), "stump": tree.DecisionTreeRegressor(max_depth=1)}
    >>> cross_validate(models, X, y).models
    ('ridge', 'stump', 'baseline')
    """
    if not models:
        raise InputError("Give at least one model, as {name: estimator}.")
    classify = is_classifier(next(iter(models.values())))
    kind, X, y = FrameKind.of(X), as_pandas(X), np.asarray(as_pandas(y))
    X, y = X if isinstance(X, pd.Series) else pd.DataFrame(X), y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape != (len(X),):
        raise InputError(f"y must hold one value for each of {len(X):,} rows, but has shape {y.shape}.")
    labels, positions = np.unique(y, return_inverse=True)
    task: Task = "regression" if not classify else "binary" if len(labels) == 2 else "multiclass"
    # The folds hold row numbers, so that each call gets the caller's own rows, with their index and in a fresh copy.
    rows = Rows(X=pd.DataFrame({"row": np.arange(len(X))}), y=positions if classify else np.asarray(y, float))
    sides = tuple(check_cv(cv, rows.y, classifier=classify).split(X, rows.y))
    folds = Folds(rows, sides, len(rows), training_score_rows=len(rows))
    score = metric_for(task, metric) if is_built_in(metric) else Scorer.of(metric, rows.y, labels if classify else ())
    models = {BASELINE: DummyClassifier() if classify else DummyRegressor(), **models}

    def own_rows(numbers: pd.DataFrame) -> Any:
        return X.iloc[numbers["row"].to_numpy()].copy()

    def fit(candidate: Candidate, part: Rows) -> Any:
        fitted = partial(_Fitted, models[candidate.name], part, labels if classify else None)
        try:
            return fitted(own_rows)
        except Exception:  # most estimators need pandas, but a step may be written for the caller's kind of frame
            if kind is None:
                raise
            return fitted(lambda numbers: replace(kind, lazy=False).restored(own_rows(numbers)))

    candidates = [Candidate(name, "", "trees") for name in models]
    fits = [{fold: fit_fold(one, folds, fold, score, fit)[0] for fold in range(len(sides))} for one in candidates]
    return choose(candidates, fits, folds, score).leaderboard
