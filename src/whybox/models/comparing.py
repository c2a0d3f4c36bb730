"""The run's cross-validation, for estimators and Pipelines that the caller has built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import check_cv

from whybox.errors import InputError
from whybox.kinds import Task
from whybox.metrics import metric_for
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import Folds, fit_fold
from whybox.models.leaderboard import Leaderboard, choose
from whybox.models.settings import BASELINE


@dataclass(frozen=True)
class _Rows:
    """As much of a Dataset as cross-validation uses."""

    X: pd.DataFrame
    y: np.ndarray
    weights: None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: np.ndarray) -> "_Rows":
        return _Rows(self.X.iloc[positions], self.y[positions])


def cross_validate(models: Mapping[str, Any], X: Any, y: Any, *, metric: str | None = None, cv: Any = 5) -> Leaderboard:
    """Rank unfitted estimators and a baseline on the same folds. `cv` is whatever scikit-learn takes for it.

    A model that fails is left out, with its error in `.notes`.
    """
    if not models:
        raise InputError("Give at least one model, as {name: estimator}.")
    classify = is_classifier(next(iter(models.values())))
    labels, positions = np.unique(np.asarray(y), return_inverse=True)
    task: Task = "regression" if not classify else "binary" if len(labels) == 2 else "multiclass"
    rows: Any = _Rows(pd.DataFrame(X), positions if classify else np.asarray(y, float))
    sides = tuple(check_cv(cv, rows.y, classifier=classify).split(rows.X, rows.y))
    folds, score = Folds(rows, sides, len(rows), training_score_rows=len(rows)), metric_for(task, metric)
    models = {BASELINE: DummyClassifier() if classify else DummyRegressor(), **models}

    def fit(candidate: Candidate, part: Any) -> Any:
        return clone(models[candidate.name]).fit(part.X, part.y)

    candidates = [Candidate(name, "", "trees") for name in models]
    fits = [[fit_fold(one, folds, fold, score, fit)[0] for fold in range(len(sides))] for one in candidates]
    return choose(candidates, fits, folds, score).leaderboard
