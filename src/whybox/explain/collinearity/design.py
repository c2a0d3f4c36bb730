"""The user's columns as numbers and level codes, for methods that look at the data and not at a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.explain.column_values import as_numbers, kind_of, label_of

OTHER_LABEL = "(other)"
CELLS_PER_BLOCK = 4_000_000


@dataclass(frozen=True)
class Levels:
    """A column as positions in `labels`, the commonest level first. A gap is a level."""

    codes: np.ndarray
    labels: tuple[str, ...]
    counts: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> "Levels":
        codes, values = pd.factorize(column, use_na_sentinel=False)
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")
        return cls(np.argsort(order).astype(np.int32)[codes], tuple(map(label_of, values.take(order))), counts[order])

    def pooled(self, most: int, least_rows: int = 1) -> "Levels":
        """With at most so many levels: the rarest, and those with too few rows, become one."""
        kept = min(most - 1, int((self.counts >= least_rows).sum()))
        if kept >= len(self.labels) - 1:
            return self
        counts = np.append(self.counts[:kept], self.counts[kept:].sum())
        return Levels(np.minimum(self.codes, kept), (*self.labels[:kept], OTHER_LABEL), counts)


def is_ordered(column: pd.Series) -> bool:
    return kind_of(column) != "categorical"


def numbers_of(column: pd.Series) -> np.ndarray:
    """An ordered column as floats: an ordinal's steps, a date's milliseconds. Gaps and infinities are NaN."""
    if kind_of(column) == "ordinal":
        return np.where(column.isna(), np.nan, column.cat.codes)
    numbers = as_numbers(column)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def filled(numbers: np.ndarray) -> np.ndarray:
    gaps = np.isnan(numbers)
    return np.where(gaps, 0.0 if gaps.all() else np.median(numbers[~gaps]), numbers) if gaps.any() else numbers


def indicators(levels: Levels, chosen: Sequence[int] | np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """(chosen levels, rows) of True and False."""
    return np.asarray(chosen)[:, None] == levels.codes[rows]


def moments(block: Callable[[slice], np.ndarray], width: int, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and covariance of a matrix that `block` gives a slice of rows at a time, as (width, rows)."""
    step = max(256, CELLS_PER_BLOCK // max(width, 1))
    sums, products, origin = np.zeros(width), np.zeros((width, width)), np.zeros(width)
    for start in range(0, len(shares), step):
        rows = slice(start, start + step)
        values, root = np.array(block(rows), dtype=float), np.sqrt(shares[rows])
        if not start:
            # Measured from an observed, central value: a large offset costs no digits, and a constant becomes zero.
            origin = np.sort(values[:, :101], axis=1)[:, min(values.shape[1], 101) // 2]
        values -= origin[:, None]
        values *= root
        sums += values @ root
        products += values @ values.T
    return origin + sums, products - np.outer(sums, sums)


def standardised(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation matrix, with zeros for constants, and the standard deviations."""
    spread = np.sqrt(np.diag(covariance).clip(0))
    divisor = np.where(spread > 0, spread, np.inf)
    return covariance / divisor / divisor[:, None], spread
