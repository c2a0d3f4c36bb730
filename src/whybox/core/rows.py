"""Rows with their target and weights, which are always subset together."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.core.stored import stored
from whybox.core.weighting import effective_rows, weighted_sample


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WeightedRows:
    """Rows without a target. Every array and table here, and in a subclass, has one entry per row."""

    X: pd.DataFrame
    weights: np.ndarray | None = None
    segments: pd.DataFrame | None = None  # the columns to score by, also ones that the model does not use
    groups: np.ndarray | None = None  # equal for rows that are not independent, such as those of one customer
    notes: tuple[str, ...] = ()  # which rows were left out on the way here, in sentences

    def __len__(self) -> int:
        return len(self.X)

    @property
    def shares(self) -> np.ndarray:
        """Weights that sum to one."""
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights / self.weights.sum()

    @property
    def effective_rows(self) -> float:
        return effective_rows(len(self), self.weights, self.groups)

    def take(self, positions: np.ndarray | slice | list[int]) -> Self:
        """The rows at these positions, or where a mask is true, with a fresh index."""
        rows = np.arange(len(self))[positions]
        taken: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, pd.DataFrame | pd.Series):
                taken[field.name] = value.take(rows).reset_index(drop=True)
            elif isinstance(value, np.ndarray):
                taken[field.name] = value[rows]
        return replace(self, **taken)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """One part after another. The parts must have the same fields set."""
        joined: dict[str, Any] = {}
        for field in fields(cls):
            values = [getattr(part, field.name) for part in parts]
            if isinstance(values[0], pd.DataFrame | pd.Series):
                joined[field.name] = pd.concat(values, ignore_index=True)
            elif isinstance(values[0], np.ndarray):
                joined[field.name] = np.concatenate(values)
        return replace(parts[0], **joined)

    def with_positive_weights(self) -> Self:
        """Without the rows of weight 0, and without weights where those that are left are all equal."""
        rows = self
        if self.weights is not None and not self.weights.all():
            note = f"{int((self.weights == 0).sum()):,} rows of weight 0 were left out."
            rows = replace(self.take(self.weights > 0), notes=(*self.notes, note))
        return replace(rows, weights=None) if rows.weights is None or np.ptp(rows.weights) == 0 else rows

    def at_most(self, count: int | None, seed: int) -> Self:
        """A random sample in the rows' own order, with weights by which it stands for all of them."""
        if count is None or len(self) <= count:
            return self
        if self.weights is None:
            chosen, weights = np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False)), None
            note = f"A random {count:,} of the {len(self):,} rows were used."
        else:
            chosen, weights = weighted_sample(self.weights, count, seed)
            note = f"{count:,} of the {len(self):,} rows were used, drawn by their weights."
        return replace(self.take(chosen), weights=weights, notes=(*self.notes, note))


@stored("rows")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rows(WeightedRows):
    """Rows with their target."""

    y: np.ndarray  # positions among the classes, or amounts
