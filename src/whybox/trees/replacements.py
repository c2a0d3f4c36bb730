"""The values that replaced columns take, with those merged that no split tells apart."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from whybox.trees.ensemble import MISSING_LEFT
from whybox.trees.jit import kernel
from whybox.trees.layout import Forest

MAX_CODES = 2**16


class Replacements(NamedTuple):
    place: np.ndarray  # per used column: its row in `values`, or -1 if it is kept
    values: np.ndarray  # (replaced columns, replacements)

    @classmethod
    def of(cls, forest: Forest, columns: np.ndarray, values: np.ndarray) -> Replacements:
        place = np.full(len(forest.columns), -1, dtype=np.int64)
        place[columns] = np.arange(len(columns))
        return cls(place, np.ascontiguousarray(values))

    def selected(self, indices: np.ndarray) -> tuple[Replacements, np.ndarray]:
        """No more replacements than the indices use, and the indices among those."""
        if indices.shape[1] == 1:
            wanted, places = np.unique(indices, return_inverse=True)
        elif self.values.shape[1] > indices.size:
            wanted, places = indices.ravel(), np.arange(indices.size).reshape(indices.shape)
        else:
            return self, indices
        return Replacements(self.place, self.values.take(wanted, axis=1)), places.astype(np.uint32)


def distinct(forest: Forest, columns: np.ndarray, blocks: Iterable[np.ndarray]) -> tuple[Replacements, np.ndarray]:
    """One replacement of each kind, in rising order, and each one's kind. With very many kinds, none is merged.

    Each block of (columns, replacements) is thinned out as it comes, so a million rows of dummies never exist at once.
    """
    thinned = [_distinct(forest, columns, values) for values in blocks]
    if len(thinned) == 1:
        return thinned[0]
    replacements, kinds = _distinct(forest, columns, np.hstack([few.values for few, _ in thinned]))
    starts = np.cumsum([0] + [few.values.shape[1] for few, _ in thinned[:-1]])
    return replacements, np.concatenate([kinds[start:][own] for start, (_, own) in zip(starts, thinned, strict=True)])


def _distinct(forest: Forest, columns: np.ndarray, values: np.ndarray) -> tuple[Replacements, np.ndarray]:
    splits, tests = forest.splits, forest.trees.first_split[-1]
    kinds, count = np.zeros(values.shape[1], dtype=np.intp), 1
    scratch = np.empty(len(kinds), dtype=np.uint32)
    for column, given in zip(columns, values, strict=True):
        own = np.flatnonzero(splits.column[:tests] == column)
        plain = splits.rule[own].max() <= MISSING_LEFT
        cuts = np.unique(np.append(splits.threshold[own] if plain else given[~np.isnan(given)], np.inf))
        if count * (len(cuts) + 1) > MAX_CODES:
            kinds, count = _renumbered(kinds)
        if count * (len(cuts) + 1) > MAX_CODES:
            return Replacements.of(forest, columns, values), np.arange(len(kinds), dtype=np.uint32)
        _refine(kinds, cuts, np.ascontiguousarray(given), scratch)
        count *= len(cuts) + 1
    kinds, count = _renumbered(kinds)
    examples = np.empty(count, dtype=np.intp)
    examples[kinds] = np.arange(len(kinds))
    return Replacements.of(forest, columns, values[:, examples]), kinds.astype(np.uint32)


@kernel
def _refine(kinds: np.ndarray, cuts: np.ndarray, values: np.ndarray, below: np.ndarray) -> None:
    """Append a digit to each kind: how many cuts lie below the value. NaN is above all, also above infinity.

    All values are bisected in step, which unlike `searchsorted` leaves the processor nothing to guess.
    """
    below[:], span = 0, len(cuts)
    while span > 1:
        half = span // 2
        middle = cuts[half - 1 :]
        for row in range(len(values)):
            below[row] += half * (not values[row] <= middle[below[row]])
        span -= half
    for row in range(len(values)):
        kinds[row] = kinds[row] * (len(cuts) + 1) + below[row] + (values[row] != values[row])


def _renumbered(codes: np.ndarray) -> tuple[np.ndarray, int]:
    so_far = np.cumsum(np.bincount(codes) > 0)
    return so_far[codes] - 1, int(so_far[-1])


class Packed:
    """A block of (used columns, rows) in about a byte per cell. A value comes back as one that no split tells apart."""

    def __init__(self, forest: Forest, X: np.ndarray) -> None:
        self._shape, self._columns = X.shape, []
        for column, values in enumerate(X):
            examples, kinds = distinct(forest, np.array([column]), [values[None]])
            self._columns.append((examples.values[0], kinds.astype(np.min_scalar_type(examples.values.size))))
        self.nbytes = sum(examples.nbytes + kinds.nbytes for examples, kinds in self._columns)

    def __getitem__(self, columns: np.ndarray | slice) -> np.ndarray:
        wanted = np.arange(self._shape[0])[columns]
        X = np.empty((len(wanted), self._shape[1]))
        for column, values in zip(wanted, X, strict=True):
            examples, kinds = self._columns[column]
            examples.take(kinds, out=values, mode="clip")  # the default mode would write through a buffer
        return X
