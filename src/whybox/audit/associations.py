"""How each column goes together with the other columns and with the target.

A bad join, or a swap of two equally common codes, leaves a column's own distribution as it was, but not its links.
A link is the block of correlations between the indicators of two columns' bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.stored import stored
from whybox.explain.column_values import has_distance

MAX_COLUMNS = 60
MAX_LEVELS = 12
BINS = 5
MIN_ROWS = 10  # in a level that gets an indicator
BLOCKS, DRAWS = 40, 40

Bins = tuple[float, ...] | tuple[str, ...]  # edges for numbers, or levels


@stored("associations")
@dataclass(frozen=True)
class Associations:
    """The links in a version's training data, and how they differ between samples of that size.

    The target is the last column. `gaps` and `losses` are (draws, columns, columns): see `differences`.
    """

    columns: tuple[str, ...]
    bins: tuple[Bins, ...]
    correlation: np.ndarray
    rows: int
    gaps: np.ndarray
    losses: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, keys: np.ndarray, seed: int) -> "Associations":
        """Rows with the same key stay together, so that duplicates do not pass for independent evidence."""
        bins = tuple(bins_of(column) for _, column in table.items())
        marks = _indicators(table, bins)
        block = pd.factorize(keys)[0] % BLOCKS
        products = np.array([marks[block == at].T @ marks[block == at] for at in range(BLOCKS)])
        whole, random = products.sum(axis=0), np.random.default_rng(seed)
        correlation = _correlation(whole)
        # A half lies as far from the whole as the whole does from the truth.
        halves = (products[random.permutation(BLOCKS)[: BLOCKS // 2]].sum(axis=0) for _ in range(DRAWS))
        gaps, losses = np.array([_differences(correlation, _correlation(half), bins) for half in halves]).swapaxes(0, 1)
        return cls(tuple(table.columns), bins, correlation, len(table), gaps, losses)

    @property
    def strengths(self) -> np.ndarray:
        """Each link's sum of squares, (columns, columns)."""
        return _by_column(self.correlation**2, self.bins)

    def differences(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """For each link, the squared distance of this table's from ours, and how much of ours it lacks."""
        marks = _indicators(table, self.bins)
        return _differences(self.correlation, _correlation(marks.T @ marks), self.bins)


def bins_of(column: pd.Series, count: int = BINS) -> Bins:
    if not has_distance(column):
        counts = column.value_counts()
        return tuple(map(str, counts.index[counts >= max(MIN_ROWS, len(column) / 200)][:MAX_LEVELS]))
    values = np.sort(column.dropna().to_numpy(float))
    if len(values) < 2:
        return ()
    # Cut on both sides of a value that fills a whole bin, and never on a value itself: it may be one person's.
    distinct, counts = np.unique(values, return_counts=True)
    at = np.searchsorted(distinct, values[np.arange(1, count) * len(values) // count])
    above = np.unique(np.r_[at, at[counts[at] > len(values) / count] + 1])
    above = above[(above > 0) & (above < len(distinct))]
    return tuple(((distinct[above - 1] + distinct[above]) / 2).tolist())


def slots_of(column: pd.Series, bins: Bins) -> np.ndarray:
    """Each row's bin, from 0 to len(bins), which is that of all other levels. A gap has -1."""
    if has_distance(column) and not any(isinstance(edge, str) for edge in bins):
        slots = np.searchsorted(np.array(bins, float), column.to_numpy(float, na_value=np.nan))
    else:
        levels = column.astype("category").array
        found = pd.Index(bins, dtype=object).get_indexer(levels.categories.astype(str))
        slots = np.append(np.where(found < 0, len(bins), found), -1)[levels.codes]
    return np.where(column.isna(), -1, slots)


def _indicators(table: pd.DataFrame, bins: Sequence[Bins]) -> np.ndarray:
    """A column of ones, then an indicator for each bin."""
    parts = [
        slots_of(column, own)[:, None] == np.arange(len(own) + 1)
        for (_, column), own in zip(table.items(), bins, strict=True)
    ]
    return np.hstack([np.ones((len(table), 1), bool), *parts]).astype(np.float32)


def _correlation(products: np.ndarray) -> np.ndarray:
    shares = products.astype(float) / max(products[0, 0], 1)
    covariance = shares[1:, 1:] - np.outer(shares[0, 1:], shares[0, 1:])
    # A bin with next to no rows would correlate by luck, so its variance is raised to that of a rare level.
    spread = np.sqrt(np.maximum(np.diag(covariance), 0.005))
    return (covariance / np.outer(spread, spread)).astype(np.float32)


def _differences(old: np.ndarray, new: np.ndarray, bins: Sequence[Bins]) -> tuple[np.ndarray, np.ndarray]:
    return _by_column((old - new) ** 2, bins), _by_column((old - new) * old, bins)


def _by_column(cells: np.ndarray, bins: Sequence[Bins]) -> np.ndarray:
    starts = np.cumsum([0, *(len(own) + 1 for own in bins[:-1])])
    return np.add.reduceat(np.add.reduceat(cells, starts, axis=0), starts, axis=1)
