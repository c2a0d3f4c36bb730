"""The path that serves any model, through nothing but its predictions."""

import threading
from collections.abc import Callable, Sequence
from math import factorial, inf

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.explain.engines.input_columns import mixed, stacked, with_replaced
from whybox.explain.engines.interface import CELLS_PER_CALL, BoundRows, Engine, Game, Job
from whybox.models.wrappers import without_decision

MAX_EXACT_FEATURES = 8  # features; every coalition is evaluated up to here
MAX_INTERACTION_FEATURES = 12

# The shap package draws its permutations from NumPy's global generator.
_GLOBAL_GENERATOR = threading.Lock()


class GeneralEngine(Engine):
    path = "general"

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        step = max(1, CELLS_PER_CALL // len(self.features))
        return np.concatenate([self.predictor.raw(X.iloc[start : start + step]) for start in range(0, len(X), step)])

    def bind(self, X: pd.DataFrame) -> BoundRows:
        return _GeneralRows(self, X)

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        return CoalitionGame(self, self.required(background), seed)

    def cost(self, job: Job, background_rows: int) -> float:
        features = len(self.features)
        estimator = without_decision(self.predictor.estimator)
        # Kernel and neighbour models compare each row with stored ones, and ensembles ask each of their members.
        stored = len(getattr(estimator, "support_", ())) + getattr(estimator, "n_samples_fit_", 0) / 10
        members = len(getattr(estimator, "estimators_", ()))
        prediction = 3e-6 + 1.5e-7 * features + stored * (2e-8 + 2e-9 * features) + 1e-7 * members
        if job == "replace":
            return prediction
        if job == "interactions":
            return prediction * background_rows * 2**features if features <= MAX_INTERACTION_FEATURES else inf
        calls = permutations(features) if features > MAX_EXACT_FEATURES else 0
        return calls * (3e-3 + 2e-4 * features) + prediction * background_rows * evaluations(features)


class _GeneralRows(BoundRows):
    def __init__(self, engine: GeneralEngine, X: pd.DataFrame) -> None:
        self._engine, self._X = engine, X
        self.raw = engine.raw(X)

    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        return predicted_anew(self._engine, self._X, columns, replacements, indices)


def predicted_anew(
    engine: Engine, X: pd.DataFrame, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray
) -> np.ndarray:
    """`BoundRows.replaced`, by building every changed row and predicting it."""
    replacements = X if replacements is None else replacements
    indices = np.broadcast_to(indices, (len(indices), len(X)))
    answer = np.empty((indices.size, engine.outputs))
    step = max(1, CELLS_PER_CALL // X.shape[1])
    for start in range(0, indices.size, step):
        sets, rows = np.divmod(np.arange(start, min(start + step, indices.size)), len(X))
        answer[start : start + step] = engine.raw(with_replaced(X, rows, columns, replacements, indices[sets, rows]))
    return answer.reshape(*indices.shape, engine.outputs)


def permutations(features: int) -> int:
    return max(1, 2**MAX_EXACT_FEATURES // (2 * features + 1))


def evaluations(features: int) -> int:
    """The coalitions that are evaluated for one row's SHAP values."""
    return 2**features if features <= MAX_EXACT_FEATURES else permutations(features) * (2 * features + 1)


class CoalitionGame(Game):
    """Rows are handled as row numbers, one per cell, so that columns of any dtype pass through unchanged."""

    path = "general"

    def __init__(
        self,
        engine: Engine,
        background: pd.DataFrame,
        seed: int,
        predict: Callable[[pd.DataFrame], np.ndarray] | None = None,
    ) -> None:
        self._predict, self._background = predict or engine.raw, background
        self._reason = engine.reason or "its members add up on different scales"
        self._features = len(engine.features)
        self.base = self._predict(background).mean(axis=0)
        self.exact = self._features <= MAX_EXACT_FEATURES
        self.method = "exact interventional SHAP (general path)"
        if not self.exact:
            self.method, self.seed = "interventional SHAP estimated by permutation (general path)", seed
            self.notes = (
                f"Each row's values are estimated from {permutations(self._features)} random orders of the features, "
                "each run forwards and backwards. They add up to the prediction exactly.",
            )

    def values(self, X: pd.DataFrame) -> np.ndarray:
        if not self.exact:
            return self._sampled(X)
        return self._weighted(X, value_weights(self._features))

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        features = self._features
        if features > MAX_INTERACTION_FEATURES:
            raise InputError(
                f"On the general path ({self._reason}) interaction values need all 2^{features} coalitions of "
                f"the features, and the limit is {MAX_INTERACTION_FEATURES} features. Use a tree model, or "
                "`interaction_strength`."
            )
        weights = pair_weights(features).reshape(features**2, -1)
        return self._weighted(X, weights).reshape(len(X), features, features, -1)

    def _worth(self, pool: pd.DataFrame, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(rows, coalitions, outputs). `pool` holds the background, and below it the rows that `rows` counts from."""
        size = len(self._background)
        cells = np.where(members, size + rows[:, None, None], -1).reshape(-1, 1, self._features)
        step, worth = max(1, CELLS_PER_CALL // (size * self._features)), []
        for start in range(0, len(cells), step):
            part = cells[start : start + step]
            sources = np.where(part < 0, np.arange(size)[:, None], part).reshape(-1, self._features)
            worth.append(self._predict(mixed(pool, sources)).reshape(len(part), size, -1).mean(axis=1))
        return np.concatenate(worth).reshape(len(rows), len(members), -1)

    def _weighted(self, X: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of the worth of every coalition: (rows, sums, outputs)."""
        pool, members = stacked(self._background, X), _members(self._features)
        step = max(1, CELLS_PER_CALL // (len(self._background) * members.size))
        batches = (np.arange(start, min(start + step, len(X))) for start in range(0, len(X), step))
        return np.concatenate([weights @ self._worth(pool, rows, members) for rows in batches])

    def _sampled(self, X: pd.DataFrame) -> np.ndarray:
        """The shap package is given the game itself, in which an "input" is a coalition."""
        import shap

        pool, row = stacked(self._background, X), 0

        def worth(members: np.ndarray) -> np.ndarray:
            return self._worth(pool, np.array([row]), members)[0]

        answer = np.empty((len(X), self._features, len(self.base)))
        everyone = np.ones((1, self._features))
        # Seeding by content gives a row the same values in any order and in any batch.
        seeds = pd.util.hash_pandas_object(X, index=False).to_numpy() % 2**32
        with _GLOBAL_GENERATOR:
            state = np.random.get_state()  # noqa: NPY002
            try:
                explainer = shap.PermutationExplainer(worth, lambda members, _: (members[None].copy(),))
                for row in range(len(X)):
                    np.random.seed([int(seeds[row]), self.seed or 0])  # noqa: NPY002
                    found = explainer(everyone, max_evals=evaluations(self._features), batch_size=2000, silent=True)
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


def value_weights(features: int) -> np.ndarray:
    members = _members(features).T
    return np.where(members, 1, -1) * _shapley_weight(members.sum(axis=0) - members, features)


def pair_weights(features: int) -> np.ndarray:
    """Half the Shapley interaction index off the diagonal, and on it what is left of the SHAP value."""
    members = _members(features).T.astype(int)
    weights = np.zeros((features, *members.shape))
    for first, second in zip(*np.triu_indices(features, 1), strict=True):
        present = members[first] + members[second]
        weight = (-1) ** present * _shapley_weight(members.sum(axis=0) - present, features - 1) / 2
        weights[first, second] = weights[second, first] = weight
    weights[np.diag_indices(features)] = value_weights(features) - weights.sum(axis=1)
    return weights
