"""Rows, target and weights, checked once and always subset together."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError, listed
from whybox.core.frames import as_pandas
from whybox.core.metrics import Metric, metric_for
from whybox.core.weighting import effective_rows, weighted_sample
from whybox.explain.adapter import ModelAdapter


@dataclass(frozen=True)
class Sample:
    """Rows whose weights are all positive, or None where they are all equal."""

    X: pd.DataFrame
    y: Any  # an array, or None
    weights: np.ndarray | None
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None  # equal for rows that are not independent, such as those of one customer

    @classmethod
    def of(cls, X: pd.DataFrame, y: Any = None, weights: Any = None, groups: np.ndarray | None = None) -> Self:
        if y is not None and len(y) != len(X):
            raise InputError(f"y has {len(y):,} values for {len(X):,} rows.")
        sample = cls(X, y, checked_weights(weights, len(X)), groups=groups)
        if sample.weights is not None and not sample.weights.all():
            left_out = int((sample.weights == 0).sum())
            sample = sample.take(np.flatnonzero(sample.weights), f"{left_out:,} rows of weight 0 were left out.")
        return replace(sample, weights=None) if sample.weights is None or np.ptp(sample.weights) == 0 else sample

    @classmethod
    def for_model(cls, adapter: ModelAdapter, X: Any, y: Any, weights: Any = None) -> Self:
        return cls.of(adapter.table(X), adapter.truth(y), weights)

    def __len__(self) -> int:
        return len(self.X)

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one."""
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights / self.weights.sum()

    @property
    def effective_rows(self) -> float:
        return effective_rows(len(self), self.weights, self.groups)

    def take(self, rows: np.ndarray, note: str) -> Self:
        return replace(
            self,
            X=self.X.take(rows).reset_index(drop=True),
            y=None if self.y is None else self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            notes=(*self.notes, note),
            groups=None if self.groups is None else self.groups[rows],
        )

    def at_most(self, rows: int | None, seed: int) -> Self:
        if rows is None or len(self) <= checked_count("max_rows", rows, 2):
            return self
        if self.weights is not None:
            chosen, weights = weighted_sample(self.weights, rows, seed)
            note = f"{rows:,} of the {len(self):,} rows were used, drawn by their weights."
            return replace(self.take(chosen, note), weights=weights)
        chosen = np.sort(np.random.default_rng(seed).choice(len(self), rows, replace=False))
        return self.take(chosen, f"A random {rows:,} of the {len(self):,} rows were used.")


def lacks_probabilities(adapter: ModelAdapter) -> bool:
    return bool(adapter.class_names) and adapter.response_scale != "probability"


def chosen_metric(adapter: ModelAdapter, scoring: str | None) -> Metric:
    metric = metric_for(adapter.engine.task, scoring)
    if metric.needs_probabilities and lacks_probabilities(adapter):
        if scoring is not None:
            raise InputError(f"{metric.label} needs probabilities, which this model does not give. Use 'accuracy'.")
        return metric_for(adapter.engine.task, "accuracy")
    return metric


def checked_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def checked_weights(weights: Any, rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    try:
        values = np.array(as_pandas(weights), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must hold one number per row: {error}.") from error
    if values.shape != (rows,):
        raise InputError(f"weights must hold one number for each of {rows:,} rows, but has shape {values.shape}.")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("weights must be finite and not negative, and at least one must be positive.")
    return values


def plain_table(X: Any) -> pd.DataFrame:
    """Any table as a DataFrame with distinct text names and a default index, where no model names the columns."""
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        array = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if array.ndim != 2:
            raise InputError(f"Expected a table of rows and columns, but got shape {array.shape}.")
        X = pd.DataFrame(array).add_prefix("x")
    table = X.set_axis([str(name) for name in X.columns], axis=1).reset_index(drop=True)
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"The table has more than one column named {listed(repeated)}. Rename them.")
    if len(table) < 2 or table.shape[1] == 0:
        raise InputError(f"The table needs at least two rows and one column, but has shape {table.shape}.")
    return table
