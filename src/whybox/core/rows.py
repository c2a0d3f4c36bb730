"""Rows with their target and weights, which are always subset together."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.core.stored import stored


@stored("rows")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rows:
    """Every array and table here, and in a subclass, has one entry per row."""

    X: pd.DataFrame
    y: np.ndarray  # positions among the classes, or amounts
    weights: np.ndarray | None = None
    segments: pd.DataFrame | None = None  # the columns to score by, also ones that the model does not use
    groups: np.ndarray | None = None  # equal for rows that are not independent, such as those of one customer

    def __len__(self) -> int:
        return len(self.X)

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
