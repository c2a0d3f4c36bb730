"""Running the caller's own scorer, and finding its sampling error from nothing but its answers."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from whybox.core.metrics import all_classes
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer
from whybox.explain.adapter import ModelAdapter

PARTS = 20  # each costs one more call of the scorer


class ScoredRows:
    """Rows that are predicted once, however many of their subsets are scored."""

    def __init__(self, adapter: ModelAdapter, scorer: Scorer, rows: Rows) -> None:
        self.adapter, self._scorer, self._rows = adapter, scorer, rows
        self._y = np.asarray(adapter.engine.classes)[rows.y] if adapter.class_names else rows.y
        self._answers: dict[str, np.ndarray] = {}

    def score(self, kept: np.ndarray | slice = slice(None)) -> float:
        table, weights = self._rows.X.iloc[kept], self._rows.weights
        stand_in = (_Classifier if self.adapter.class_names else _Regressor)(self, table, kept)
        X = self.adapter.columns.for_model(table)
        return self._scorer.score(stand_in, X, self._y[kept].copy(), None if weights is None else weights[kept])

    def scores(self, subsets: list[np.ndarray]) -> np.ndarray:
        return np.array([self.score(kept) for kept in subsets])

    def answer(self, table: pd.DataFrame, kept: np.ndarray | slice, method: str, X: Any) -> np.ndarray:
        """A scorer may ask about other rows than it was given."""
        if not (asked := self.adapter.columns.table(X)).equals(table.reset_index(drop=True)):
            return self._predicted(method, asked)
        if method not in self._answers:
            self._answers[method] = self._predicted(method, self._rows.X)
        return self._answers[method][kept].copy()

    def _predicted(self, method: str, table: pd.DataFrame) -> np.ndarray:
        adapter = self.adapter
        if method == "decision_function":
            return np.asarray(adapter.model.decision_function(adapter.columns.for_model(table)))
        if method == "predict_proba":
            return all_classes(adapter.response(table))
        if adapter.class_names:
            return np.asarray(adapter.engine.classes)[adapter.decisions(table)]
        return adapter.response(table)[:, 0]


class _StandIn(BaseEstimator):
    """The model as a scorer sees it. A function or a native booster could not be handed to scikit-learn itself."""

    def __init__(self, rows: ScoredRows, table: pd.DataFrame, kept: np.ndarray | slice) -> None:
        adapter = rows.adapter
        self._model, self.classes_ = adapter.model, np.asarray(adapter.engine.classes)
        offered = {
            "predict": True,
            "predict_proba": adapter.engine.predictor.has_probabilities,
            "decision_function": hasattr(adapter.model, "decision_function"),
        }
        for method in filter(offered.get, offered):
            answer: Any = partial(rows.answer, table, kept, method)
            answer.__name__ = method  # by which scikit-learn tells what the answer means
            setattr(self, method, answer)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name)


class _Classifier(ClassifierMixin, _StandIn):
    pass


class _Regressor(RegressorMixin, _StandIn):
    pass


class Jackknife:
    """The rows in random parts, each of which is left out in turn. The rows of a group stay together."""

    def __init__(self, rows: Rows, seed: int) -> None:
        units = np.arange(len(rows)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
        self.parts = min(PARTS, int(units.max()) + 1)
        self._part = (np.random.default_rng([seed, PARTS, 0, 1]).permutation(units.max() + 1) % self.parts)[units]
        self.effective_rows = min(self.parts, rows.effective_rows)  # for the degrees of freedom

    def kept(self, sources: np.ndarray | None = None) -> list[np.ndarray]:
        """Without each part, and without the rows that took their values from it."""
        giving = self._part if sources is None else self._part[sources]
        return [np.flatnonzero((self._part != part) & (giving != part)) for part in range(self.parts)]

    def influence(self, values: np.ndarray, kept: list[np.ndarray]) -> np.ndarray:
        """From a statistic on each subset. The sum of the squares estimates its variance on all rows."""
        share = np.mean([len(rows) for rows in kept]) / len(self._part)
        return (values.mean() - values) * share * np.sqrt(self.parts / max(self.parts - 1, 1))
