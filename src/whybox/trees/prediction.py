"""Predictions, and predictions with some columns taken from other rows. Rows come as `Forest.select` gives them.

A scan is the quickest way where the replacements are of few kinds. Otherwise each prediction is found by itself, by
words in small trees and by walking in large ones. All ways give the same numbers.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from whybox.trees.bit_vectors import Marks, add_by_words
from whybox.trees.ensemble import CATEGORY
from whybox.trees.interval_scan import Positions, add_own_leaves, scan
from whybox.trees.layout import Forest, Trees
from whybox.trees.replacements import Packed, Replacements, distinct
from whybox.trees.walking import add_by_walking

SUM_BITS = 61  # of the largest possible sum; the difference of two sums must still fit a signed word
LEFT_OVER = 1e-10  # of a small leaf
SETS_AT_ONCE = 128  # so that the running totals stay in the cache
MAX_SCANNED = 512  # kinds of replacements, each of which needs a total per row
MAX_SCANNED_LEAVES = 2048


class Digit(NamedTuple):
    """Leaf values as whole numbers, whose sum does not depend on the order of adding.

    So a prediction can be updated for the few trees that a change affects, and rows that reach the same leaves still
    tie exactly, as they do in the model itself. Scores of ranks depend on that.
    """

    unit: float
    value: np.ndarray  # as `Trees.value`, in units


def digits(trees: Trees) -> list[Digit]:
    """Parts that add up to the leaves. One is enough, unless some leaves are millions of times the size of others."""
    rest, parts = trees.value, []
    sizes = np.abs(rest[rest != 0])
    small = np.partition(sizes, len(sizes) // 10)[len(sizes) // 10] if len(sizes) else 0.0
    while True:
        largest_sum = np.maximum.reduceat(np.abs(rest).max(axis=0), trees.first_leaf[:-1]).sum()
        unit = max(2.0 ** (int(np.frexp(largest_sum)[1]) - SUM_BITS), float(np.finfo(float).smallest_subnormal))
        whole = np.rint(rest / unit)
        parts.append(Digit(unit, whole.astype(np.int64)))
        rest = rest - whole * unit
        if not np.abs(rest).max() > LEFT_OVER * small:
            return parts


class Start(NamedTuple):
    """What is worth keeping about a block of rows from one question to the next."""

    positions: Positions
    totals: np.ndarray  # (digits, outputs, rows)


class Question(NamedTuple):
    replacements: Replacements
    kinds: np.ndarray  # for each replacement as given, its place among `replacements`
    ordered: bool  # each split changes sides only once or twice along the replacements


class Replacer:
    def __init__(self, forest: Forest) -> None:
        self._forest, self._marks, self._digits = forest, Marks.of(forest), digits(forest.trees)
        self._walked = np.flatnonzero(~self._marks.fits)
        # Per row. With none, the trees are too large for scans.
        self.start_bytes = Positions.bytes_per_row(forest, self._marks) if forest.leaves <= MAX_SCANNED_LEAVES else 0
        self.scratch_bytes = self.start_bytes + 8 * len(forest.base) * (3 * SETS_AT_ONCE + MAX_SCANNED)

    def predict(self, X: np.ndarray, start: Start | None = None) -> np.ndarray:
        """Raw predictions, (rows, outputs)."""
        if start is not None:
            return self._raw(list(start.totals[:, :, None]))[0]
        nobody = Replacements.of(self._forest, np.zeros(0, dtype=np.intp), np.zeros((0, 1)))
        return self._raw(
            [self._one_by_one(digit.value, X, nobody, np.zeros((1, 1), np.uint32)) for digit in self._digits]
        )[0]

    def start(self, X: np.ndarray) -> Start:
        positions = Positions.of(self._forest, self._marks, X)
        totals = np.zeros((len(self._digits), len(self._forest.base), X.shape[1]), dtype=np.int64)
        for digit, total in zip(self._digits, totals, strict=True):
            add_own_leaves(self._forest.trees, digit.value, positions.leaf, total)
        return Start(positions, totals)

    def question(self, columns: np.ndarray, values: Iterable[np.ndarray]) -> Question:
        """What if the used `columns` held other values? Those come in blocks of (columns, replacements)."""
        splits = self._forest.splits
        replacements, kinds = distinct(self._forest, columns, values)
        replaced = np.flatnonzero(replacements.place[splits.column[: self._forest.trees.first_split[-1]]] >= 0)
        return Question(
            replacements, kinds, np.ptp(splits.player[replaced]) == 0 and splits.rule[replaced].max() < CATEGORY
        )

    def fill(
        self,
        X: np.ndarray | Packed,
        start: Start | None,
        question: Question,
        indices: np.ndarray,
        own: np.ndarray | None,
        out: np.ndarray,
    ) -> None:
        """Fill (sets, rows, outputs), where in set s row r takes the columns from replacement `indices[s, r]`.

        `indices` may be (sets, 1), to give every row the same replacement. If the rows are among the replacements,
        `own` says which. A scan from a given `start` leaves packed rows as they are.
        """
        unpacked = cache(lambda: X[:])
        for first in range(0, len(indices), SETS_AT_ONCE):
            sets = slice(first, first + SETS_AT_ONCE)
            chosen, count = question.kinds.take(indices[sets]), len(indices[sets])
            kinds = min(question.replacements.values.shape[1], chosen.size)
            if self.start_bytes and kinds <= (MAX_SCANNED if question.ordered else 2 * count):
                start = start or self.start(unpacked())
                with_own = own is not None and chosen.shape[1] > 1 and kinds < chosen.size
                asked = question.replacements.selected(np.vstack([chosen, question.kinds[own]]) if with_own else chosen)
                totals = [
                    scan(self._forest, self._marks, digit.value, start.positions, total, *asked, with_own)[:, :count]
                    for digit, total in zip(self._digits, start.totals, strict=True)
                ]
            else:
                totals = [
                    self._one_by_one(digit.value, unpacked(), *question.replacements.selected(chosen))
                    for digit in self._digits
                ]
            out[sets] = self._raw(totals)

    def _one_by_one(
        self, values: np.ndarray, X: np.ndarray, replacements: Replacements, indices: np.ndarray
    ) -> np.ndarray:
        forest, rows = self._forest, X.shape[1]
        totals = np.zeros((len(forest.base), len(indices), rows), dtype=np.int64)
        scratch = (np.empty(length, dtype=np.int64) for length in (rows, replacements.values.shape[1], rows))
        add_by_words(forest.trees, forest.splits, self._marks, values, X, replacements, indices, *scratch, totals)
        if len(self._walked):
            waiting = np.empty((forest.depth + 2, 2), dtype=np.int64)
            add_by_walking(forest.trees, forest.splits, self._walked, values, X, replacements, indices, waiting, totals)
        return totals

    def _raw(self, totals: list[np.ndarray]) -> np.ndarray:
        """From each digit's (outputs, sets, rows) to (sets, rows, outputs)."""
        raw = totals[0] * self._digits[0].unit
        for digit, total in zip(self._digits[1:], totals[1:], strict=True):
            raw += total * digit.unit
        raw += self._forest.base[:, None, None]
        if self._forest.divisor != 1:
            raw /= self._forest.divisor
        return raw.transpose(1, 2, 0)
