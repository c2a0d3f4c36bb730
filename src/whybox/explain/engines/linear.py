"""The path for models that are a sum of one term per feature on their raw scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError, listed
from whybox.explain.engines.encoding import Encoding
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
        self._example, self._encoding = example.iloc[:1], None if is_constant(estimator) else encoding
        if self._encoding is None:
            self.intercept = predictor.raw(self._example)[0]
            return
        owners = self._encoding.owners
        coefficients = estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_
        coefficients = np.reshape(coefficients, (-1, len(owners))).astype(np.float64)
        self.intercept = np.ravel(estimator.intercept_).astype(np.float64)
        if len(coefficients) != self.outputs:
            raise Unsupported(f"it has {len(coefficients)} rows of coefficients for {self.outputs} outputs")
        # From encoded columns straight to (feature, output).
        output, column = np.indices(coefficients.shape).reshape(2, -1)
        self._weights = sparse.csr_array(
            (coefficients.ravel(), (column, owners[column] * self.outputs + output)),
            shape=(len(owners), len(self.features) * self.outputs),
        )

    def terms(self, X: pd.DataFrame) -> np.ndarray:
        """Each feature's term, (rows, features, outputs)."""
        terms = np.zeros((len(X), len(self.features) * self.outputs))
        if self._encoding is not None:
            step = max(1, CELLS_PER_CALL // len(self._encoding.owners))
            for start in range(0, len(X), step):
                encoded = self._encoding.encode(X.iloc[start : start + step])
                if not (finite := np.isfinite(encoded).all(axis=0)).all():
                    names = listed(self.features[owner] for owner in np.unique(self._encoding.owners[~finite]))
                    raise InputError(
                        f"A linear model cannot predict the missing or infinite values in {names}. Fill them."
                    )
                terms[start : start + step] = encoded @ self._weights
        return terms.reshape(len(X), len(self.features), self.outputs)

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        return self.terms(X).sum(axis=1) + self.intercept

    def bind(self, X: pd.DataFrame) -> BoundRows:
        return _LinearRows(self, X)

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        return _LinearGame(self, self.required(background))

    def cost(self, job: Job, background_rows: int) -> float:
        features = len(self.features)
        return {"replace": 1e-8, "shap": 2e-7 * features, "interactions": 2e-7 * features + 1e-8 * features**2}[
            job
        ] * self.outputs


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
        positions = [self._engine.positions[name] for name in dict.fromkeys(columns)]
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
    """A feature's SHAP value is its term less that term's mean over the background."""

    method = "exact interventional SHAP (linear path)"

    def __init__(self, engine: LinearEngine, background: pd.DataFrame) -> None:
        self._engine = engine
        self._means = engine.terms(background).mean(axis=0)
        self.base = self._means.sum(axis=0) + engine.intercept

    def values(self, X: pd.DataFrame) -> np.ndarray:
        values = self._engine.terms(X)
        values -= self._means
        return values

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        values = self.values(X)
        rows, features, outputs = values.shape
        pairs = np.zeros((rows, features, features, outputs))
        pairs[:, np.arange(features), np.arange(features)] = values
        return pairs
