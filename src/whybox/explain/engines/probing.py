"""Finding out which features each column of a transformer depends on, from nothing but its answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from whybox.explain.engines.input_columns import dense, mixed, stacked
from whybox.explain.engines.interface import CELLS_PER_CALL
from whybox.trees.libraries import Unsupported

MAX_WALKED_CELLS = 50_000_000
MAX_COUNTEREXAMPLES = 256  # pairs of rows, from one check
COMPANY = 32  # known rows that are shuffled together with new ones, of which there may be just one
ALWAYS_SHUFFLED = 512  # rows, also where their values occur in others
ROUNDING = 1e-12  # of a column's largest value


class Probe:
    """`depends` is (columns, features). A column that was the same in every row depends on nothing so far.

    Rows can only show a dependence, and never rule one out. So all later rows go through `counterexamples`.
    `transform` is `Predictor.after` for some steps.
    """

    def __init__(self, transform: Callable[..., Any], rows: pd.DataFrame, name: str) -> None:
        self._transform, self._company, self._name = transform, rows.iloc[-COMPANY:], name
        self._width = self._checked_width(rows)
        self._cells = max(self._width, rows.shape[1])  # per row
        self.depends = self._walk(rows.iloc[: max(2, MAX_WALKED_CELLS // (self._cells * rows.shape[1]))])

    def counterexamples(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pairs of rows, one after the other, that differ in a column although they agree in all that it depends on.

        A value that occurs once agrees with no other row. So each distinct value is also put into a shuffled row, in
        which the features that share a column move together, and all others apart.
        """
        shared = sparse.csr_array(self.depends.astype(float))
        count, family = connected_components(shared.T @ shared, directed=False)
        leader = self.depends.argmax(axis=1)
        step = max(1, CELLS_PER_CALL // (2 * self._cells))
        for start in range(0, len(table), step):
            pool = stacked(table.iloc[start : start + step], self._company)
            random, own = np.random.default_rng(0), np.indices(pool.shape)[0]
            twins = np.column_stack([_first_alike(pool.loc[:, family == each]) for each in range(count)])[:, family]
            chosen = np.flatnonzero((twins == own).any(axis=1) | (own[:, 0] >= len(pool) - ALWAYS_SHUFFLED))
            sources = np.vstack([own, np.column_stack([random.permutation(chosen) for _ in range(count)])[:, family]])
            both = mixed(pool, sources)
            encoded = self._numbers(both, keep=len(table) * (len(table) <= step))
            # A column that depends on nothing must equal that of a known row.
            origins = np.take_along_axis(twins, sources, axis=0)[:, leader]
            origins[:, ~self.depends.any(axis=1)] = len(pool) - 1
            wrong = _differ(np.take_along_axis(encoded, origins, axis=0), encoded)
            if len(columns := np.flatnonzero(wrong.any(axis=0))):
                rows = wrong[:, columns].argmax(axis=0)
                pairs = np.unique(np.column_stack([origins[rows, columns], rows]), axis=0)
                return both.take(pairs[:MAX_COUNTEREXAMPLES].ravel())
        return table.iloc[:0]

    def _walk(self, rows: pd.DataFrame) -> np.ndarray:
        """Turn each row into the next, one feature at a time, and see which columns each move changes."""
        features = rows.shape[1]
        moved = np.tri(features + 1, features, -1, dtype=np.intp)
        depends = np.zeros((features, self._width), dtype=bool)
        step = max(1, CELLS_PER_CALL // (self._cells * len(moved)))
        for start in range(0, len(rows), step):
            sources = (np.arange(start, min(start + step, len(rows)))[:, None, None] + moved) % len(rows)
            walks = self._numbers(mixed(rows, sources.reshape(-1, features))).reshape(-1, len(moved), self._width)
            depends |= _differ(walks[:, :-1], walks[:, 1:]).any(axis=0)
        return depends.T

    def _checked_width(self, rows: pd.DataFrame) -> int:
        """A row's columns may not depend on the rows that come with it, as ranks or `X - X.mean()` do."""
        whole, part = self._transform(rows), self._transform(rows.iloc[: (len(rows) + 1) // 2])
        if len(np.shape(whole)) != 2 or np.shape(whole)[0] != len(rows):
            raise Unsupported(f"{self._name} does not give a table with a row for each")
        if np.shape(part)[1:] == np.shape(whole)[1:]:
            tables = (pd.DataFrame(each.toarray() if sparse.issparse(each) else each) for each in (part, whole))
            both = dense(pd.concat([table.set_axis(range(table.shape[1]), axis=1) for table in tables]))
            count = np.shape(part)[0]
            if not _differ(both[:count], both[count : 2 * count]).any():
                return int(np.shape(whole)[1])
        raise Unsupported(f"what {self._name} makes of a row depends on the other rows, or on chance")

    def _numbers(self, rows: pd.DataFrame, keep: int = 0) -> np.ndarray:
        try:
            answer = self._transform(rows, keep)
        except (ValueError, KeyError) as error:
            raise Unsupported(f"{self._name} refuses rows that mix the values of others") from error
        if np.shape(answer) != (len(rows), self._width):
            raise Unsupported(f"the shape of what {self._name} gives depends on the rows")
        return dense(answer)


def _first_alike(table: pd.DataFrame) -> np.ndarray:
    """For each row, the first one with the same values. A step may tell 0.0 from -0.0, and None from NaN."""
    kinds = np.zeros(len(table), dtype=np.int64)
    for _, column in table.items():
        if column.dtype == object:
            return np.arange(len(table))
        is_float = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
        codes = pd.factorize(column.to_numpy(np.float64).view(np.int64) if is_float else column)[0] + 1
        kinds = pd.factorize(kinds * (len(table) + 1) + codes)[0]
    return np.unique(kinds, return_index=True)[1][kinds]


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where two arrays differ by more than rounding. Their last axis is the columns."""
    unequal = (first != second) & ~(np.isnan(first) & np.isnan(second))
    if not unequal.any():
        return unequal
    size = np.abs(first).max(axis=tuple(range(first.ndim - 1)), where=np.isfinite(first), initial=0)
    with np.errstate(invalid="ignore"):
        return unequal & ~(np.abs(first - second) <= ROUNDING * size)
