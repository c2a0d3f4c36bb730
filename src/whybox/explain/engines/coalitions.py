"""Interventional SHAP values of any model, by predicting rows that are part explained row and part background."""

import threading
from math import factorial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from whybox.errors import InputError
from whybox.explain.engines.columns import mixed, stacked
from whybox.explain.engines.interface import Game

if TYPE_CHECKING:
    from whybox.explain.engines.general import GeneralEngine

MOST_FOR_EXACT = 8  # features; every coalition is evaluated up to here
MOST_FOR_PAIRS = 12
ROWS_PER_CALL = 100_000

# The shap package draws its permutations from NumPy's global generator.
_GLOBAL_GENERATOR = threading.Lock()


def _permutations(features: int) -> int:
    return max(1, 2**MOST_FOR_EXACT // (2 * features + 1))


def evaluations(features: int) -> int:
    """The coalitions that are evaluated for one row's SHAP values."""
    return 2**features if features <= MOST_FOR_EXACT else _permutations(features) * (2 * features + 1)


class CoalitionGame(Game):
    """Rows are handled as row numbers, one per cell, so that columns of any dtype pass through unchanged."""

    def __init__(self, engine: "GeneralEngine", background: pd.DataFrame, seed: int) -> None:
        self._engine, self._background = engine, background
        self._features = len(engine.features)
        self.base = engine.raw(background).mean(axis=0)
        self.method = "exact interventional SHAP (general path)"
        if self._features > MOST_FOR_EXACT:
            self.method, self.seed = "interventional SHAP estimated by permutation (general path)", seed
            self.notes = (
                f"Each row's values are estimated from {_permutations(self._features)} random orders of the features, "
                "each run forwards and backwards. They add up to the prediction exactly.",
            )

    def values(self, X: pd.DataFrame) -> np.ndarray:
        if self._features > MOST_FOR_EXACT:
            return self._sampled(X)
        return self._weighted(X, _value_weights(self._features))

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        features = self._features
        if features > MOST_FOR_PAIRS:
            raise InputError(
                f"On the general path ({self._engine.reason}) interaction values need all 2^{features} coalitions of "
                f"the features, and the limit is {MOST_FOR_PAIRS} features. Use a tree model, or H-statistics."
            )
        weights = _pair_weights(features).reshape(features**2, -1)
        return self._weighted(X, weights).reshape(len(X), features, features, -1)

    def _weighted(self, X: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of the worth of every coalition: (rows, sums, outputs)."""
        pool, size = stacked(self._background, X), len(self._background)
        members = _members(self._features)
        answer = np.empty((len(X), len(weights), len(self.base)))
        rows_at_once = max(1, ROWS_PER_CALL // (size * len(members)))
        for start in range(0, len(X), rows_at_once):
            rows = np.arange(start, min(start + rows_at_once, len(X)))
            cells = np.where(members, size + rows[:, None, None], -1).reshape(-1, 1, self._features)
            worth = []
            for part in np.array_split(cells, min(len(cells), 1 + len(cells) * size // (2 * ROWS_PER_CALL))):
                sources = np.where(part < 0, np.arange(size)[:, None], part).reshape(-1, self._features)
                worth.append(self._engine.raw(mixed(pool, sources)).reshape(len(part), size, -1).mean(axis=1))
            answer[rows] = weights @ np.concatenate(worth).reshape(len(rows), len(members), -1)
        return answer

    def _sampled(self, X: pd.DataFrame) -> np.ndarray:
        import shap

        pool, size = stacked(self._background, X), len(self._background)
        answer = np.empty((len(X), self._features, len(self.base)))
        row = 0

        def predict(cells: np.ndarray) -> np.ndarray:
            return self._engine.raw(mixed(pool, np.where(cells < 0, size + row, cells).astype(np.intp)))

        numbers = np.repeat(np.arange(size, dtype=np.float64)[:, None], self._features, axis=1)
        this_row = np.full((1, self._features), -1.0)
        # Seeding by content gives a row the same values in any order and in any batch.
        seeds = pd.util.hash_pandas_object(X, index=False).to_numpy() % 2**32
        with _GLOBAL_GENERATOR:
            state = np.random.get_state()  # noqa: NPY002
            try:
                explainer = shap.PermutationExplainer(predict, shap.maskers.Independent(numbers, max_samples=size))
                for row in range(len(X)):
                    np.random.seed([int(seeds[row]), self.seed or 0])  # noqa: NPY002
                    found = explainer(this_row, max_evals=evaluations(self._features), batch_size=1000, silent=True)
                    answer[row] = found.values.reshape(self._features, -1)
            finally:
                np.random.set_state(state)  # noqa: NPY002
        return answer


def _members(features: int) -> np.ndarray:
    """(coalitions, features): who is in each coalition."""
    return (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(bool)


def _shapley_weight(others: np.ndarray, players: int) -> np.ndarray:
    by_size = [factorial(size) * factorial(players - size - 1) / factorial(players) for size in range(players)]
    return np.array(by_size)[others]


def _value_weights(features: int) -> np.ndarray:
    members = _members(features).T
    return np.where(members, 1, -1) * _shapley_weight(members.sum(axis=0) - members, features)


def _pair_weights(features: int) -> np.ndarray:
    """Half the Shapley interaction index off the diagonal, and on it what is left of the SHAP value."""
    members = _members(features).T.astype(int)
    weights = np.zeros((features, *members.shape))
    for first, second in zip(*np.triu_indices(features, 1), strict=True):
        present = members[first] + members[second]
        weight = (-1) ** present * _shapley_weight(members.sum(axis=0) - present, features - 1) / 2
        weights[first, second] = weights[second, first] = weight
    weights[np.diag_indices(features)] = _value_weights(features) - weights.sum(axis=1)
    return weights
