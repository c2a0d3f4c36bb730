"""The path for models that are a sum of one term per feature, or per small group of them, on their raw scale."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError, listed
from whybox.explain.engines.crossings import Crossings, encoding_cost
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.general import pair_weights, predicted_anew, value_weights
from whybox.explain.engines.input_columns import completed
from whybox.explain.engines.interface import CELLS_PER_CALL, BoundRows, Engine, Game, Job
from whybox.explain.engines.predictor import Predictor
from whybox.trees.libraries import Unsupported


def is_linear(estimator: Any) -> bool:
    return (
        type(estimator).__module__.startswith("sklearn.")
        and hasattr(estimator, "coef_")
        and hasattr(estimator, "intercept_")
    )


def is_constant(estimator: Any) -> bool:
    return type(estimator).__module__ == "sklearn.dummy"


class LinearEngine(Engine):
    path = "linear"

    def __init__(self, predictor: Predictor, encoding: Encoding, example: pd.DataFrame) -> None:
        super().__init__(predictor)
        estimator = predictor.estimator
        self.encoding, self._constant = encoding, is_constant(estimator)
        self.is_probed = encoding.probe is not None
        mixing = encoding.mixing(encoding.owners)
        self.crossings = Crossings(mixing, len(self.features)) if mixing else None
        if self._constant:
            self.intercept = predictor.raw(example.iloc[:1])[0]
            return
        owners = encoding.owners
        coefficients = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
        coefficients = np.reshape(coefficients, (-1, len(owners))).astype(np.float64)
        self.intercept = np.ravel(estimator.intercept_).astype(np.float64)
        if len(coefficients) != self.outputs:
            raise Unsupported(f"it has {len(coefficients)} rows of coefficients for {self.outputs} outputs")
        # From encoded columns straight to (group, output).
        output, column = np.indices(coefficients.shape).reshape(2, -1)
        self._weights = sparse.csr_array(
            (coefficients.ravel(), (column, owners[column] * self.outputs + output)),
            shape=(len(owners), len(encoding.groups) * self.outputs),
        )

    def terms(self, X: pd.DataFrame) -> np.ndarray:
        """Each group's term, (rows, groups, outputs)."""
        owners, groups = self.encoding.owners, self.encoding.groups
        terms = np.zeros((len(X), len(groups) * self.outputs))
        if not self._constant:
            step = max(1, CELLS_PER_CALL // len(owners))
            for start in range(0, len(X), step):
                encoded = self.encoding.encode(X.iloc[start : start + step])
                if not (finite := np.isfinite(encoded).all(axis=0)).all():
                    sources = {feature for owner in owners[~finite] for feature in groups[owner]}
                    names = listed(self.features[feature] for feature in sorted(sources))
                    raise InputError(
                        f"A linear model cannot predict the missing or infinite values in {names}. Fill them."
                    )
                terms[start : start + step] = encoded @ self._weights
        return terms.reshape(len(X), len(groups), self.outputs)

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        return self.terms(X).sum(axis=1) + self.intercept

    def bind(self, X: pd.DataFrame) -> BoundRows:
        return _LinearRows(self, X)

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        return _LinearGame(self, self.required(background))

    def cost(self, job: Job, background_rows: int) -> float:
        features, width = len(self.features), len(self.encoding.owners)
        if job == "replace":
            return 1e-8 * self.outputs + (encoding_cost(width) if self.is_probed else 0)
        own = (2e-7 * features + 1e-8 * features**2 * (job == "interactions")) * self.outputs
        return own + (self.crossings.cost(background_rows, width) if self.crossings else 0)

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.encoding.counterexamples(X)


class _LinearRows(BoundRows):
    def __init__(self, engine: LinearEngine, X: pd.DataFrame) -> None:
        self._engine, self._X = engine, X
        self._terms = engine.terms(X)
        self.raw = self._terms.sum(axis=1) + engine.intercept
        self._last_encoded: tuple[pd.DataFrame | None, np.ndarray] = None, self._terms

    def _terms_of(self, replacements: pd.DataFrame) -> np.ndarray:
        last, terms = self._last_encoded
        if replacements is not last:
            terms = self._engine.terms(
                completed(replacements, list(self._X.columns.intersection(replacements.columns)), self._X)
            )
            self._last_encoded = replacements, terms
        return terms

    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        encoding, positions = self._engine.encoding, [self._engine.positions[name] for name in dict.fromkeys(columns)]
        if encoding.is_mixed_in(encoding.owners, positions) or encoding.is_unprobed(self._X, columns, replacements):
            return predicted_anew(self._engine, self._X, columns, replacements, indices)
        own = given = self._terms[:, positions].sum(axis=1)
        if replacements is not None:
            given = self._terms_of(replacements)[:, positions].sum(axis=1)
        if not own.any() and not given.any():
            return np.repeat(self.raw[None], len(indices), axis=0)
        # Summing the kept terms afresh, and not subtracting from `raw`, lets equal rows tie exactly.
        kept = np.ones(self._terms.shape[1])
        kept[positions] = 0
        return np.einsum("rfo,f->ro", self._terms, kept) + self._engine.intercept + given[indices]


class _LinearGame(Game):
    """A feature's SHAP value is its term less that term's mean over the background.

    A term of several features is a small game of its own, whose coalitions are all evaluated.
    """

    method, path = "exact interventional SHAP (linear path)", "linear"

    def __init__(self, engine: LinearEngine, background: pd.DataFrame) -> None:
        self._engine, self._background = engine, background
        self._means = engine.terms(background).mean(axis=0)
        self.base = self._means.sum(axis=0) + engine.intercept

    def values(self, X: pd.DataFrame) -> np.ndarray:
        terms = self._centred_terms(X)
        values = terms[:, : X.shape[1]]
        for block, group, worth in self._small_games(X, terms):
            values[block, group] += value_weights(len(group)) @ worth
        return values

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        terms, own = self._centred_terms(X), np.arange(X.shape[1])
        pairs = np.zeros((*X.shape, X.shape[1], self._engine.outputs))
        pairs[:, own, own] = terms[:, own]
        for block, group, worth in self._small_games(X, terms):
            pairs[block, np.array(group)[:, None], group] += pair_weights(len(group)) @ worth[:, None]
        return pairs

    def _centred_terms(self, X: pd.DataFrame) -> np.ndarray:
        terms = self._engine.terms(X)
        terms -= self._means
        return terms

    def _small_games(self, X: pd.DataFrame, terms: np.ndarray) -> Iterator[tuple[slice, tuple[int, ...], np.ndarray]]:
        """Per block of rows and group: the worth of each subset of the group, (rows, subsets, outputs)."""
        engine, crossings = self._engine, self._engine.crossings
        if crossings is None:
            return
        for block, table in crossings.tables(X, self._background, len(engine.encoding.owners)):
            shape = -1, len(crossings.members), len(self._background), *self._means.shape
            crossed = engine.terms(table).reshape(shape).mean(axis=2) - self._means
            for owner, group in enumerate(engine.encoding.groups):
                if group in crossings.coalition_of:
                    whole = terms[block, owner, None]
                    parts = [0 * whole, crossed[:, crossings.coalition_of[group], owner], whole]
                    yield block, group, np.concatenate(parts, axis=1)
