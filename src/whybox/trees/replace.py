"""Predictions, and predictions with some columns taken from other rows. Rows come as `Forest.select` gives them.

A sweep is the quickest way where the donors are of few kinds. Otherwise each prediction is found by itself, by words
in small trees and by walking in large ones. All ways give the same numbers.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from whybox.trees.bit_vectors import Marks, add_by_words
from whybox.trees.ensemble import CATEGORY
from whybox.trees.interval_scan import sweep
from whybox.trees.layout import Forest
from whybox.trees.positions import Positions, add_own_leaves
from whybox.trees.replacements import Donors, distinct
from whybox.trees.walking import add_by_walking
from whybox.trees.whole_leaves import digits

SETS_AT_ONCE = 128  # so that the running totals stay in the cache
MAX_SWEPT = 512  # kinds of donors, each of which needs a total per row
MAX_LEAVES_SWEPT = 2048


class Start(NamedTuple):
    """What is worth keeping about a block of rows from one question to the next."""

    positions: Positions
    totals: np.ndarray  # (digits, outputs, rows)


class Question(NamedTuple):
    replacements: Donors
    kinds: np.ndarray  # for each donor as given, its place among `donors`
    ordered: bool  # each split changes sides only once or twice along the donors


class Replacer:
    def __init__(self, forest: Forest) -> None:
        self._forest, self._marks, self._digits = forest, Marks.of(forest), digits(forest.trees)
        self._walked = np.flatnonzero(~self._marks.fits)
        # Per row. With none, the trees are too large for sweeps.
        self.start_bytes = Positions.bytes_per_row(forest, self._marks) if forest.leaves <= MAX_LEAVES_SWEPT else 0
        self.scratch_bytes = self.start_bytes + 8 * len(forest.base) * (3 * SETS_AT_ONCE + MAX_SWEPT)

    def predict(self, X: np.ndarray, start: Start | None = None) -> np.ndarray:
        """Raw predictions, (rows, outputs)."""
        if start is not None:
            return self._raw(list(start.totals[:, :, None]))[0]
        nobody = Donors.of(self._forest, np.zeros(0, dtype=np.intp), np.zeros((0, 1)))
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
        """What if the used `columns` held other values? Those come in blocks of (columns, donors)."""
        splits = self._forest.splits
        replacements, kinds = distinct(self._forest, columns, values)
        replaced = np.flatnonzero(replacements.place[splits.column[: self._forest.trees.first_split[-1]]] >= 0)
        return Question(
            replacements, kinds, np.ptp(splits.player[replaced]) == 0 and splits.rule[replaced].max() < CATEGORY
        )

    def fill(
        self,
        X: np.ndarray,
        start: Start | None,
        question: Question,
        indices: np.ndarray,
        own: np.ndarray | None,
        out: np.ndarray,
    ) -> None:
        """Fill (sets, rows, outputs), where in set s row r takes the columns from donor `picks[s, r]`.

        `picks` may be (sets, 1), to give every row the same donor. If the rows are among the donors, `own` says which.
        """
        for first in range(0, len(indices), SETS_AT_ONCE):
            sets = slice(first, first + SETS_AT_ONCE)
            chosen, count = question.kinds.take(indices[sets]), len(indices[sets])
            kinds = min(question.replacements.values.shape[1], chosen.size)
            if self.start_bytes and kinds <= (MAX_SWEPT if question.ordered else 2 * count):
                start = start or self.start(X)
                with_own = own is not None and chosen.shape[1] > 1 and kinds < chosen.size
                asked = question.replacements.picked(np.vstack([chosen, question.kinds[own]]) if with_own else chosen)
                totals = [
                    sweep(self._forest, self._marks, digit.value, start.positions, total, *asked, with_own)[:, :count]
                    for digit, total in zip(self._digits, start.totals, strict=True)
                ]
            else:
                totals = [
                    self._one_by_one(digit.value, X, *question.replacements.picked(chosen)) for digit in self._digits
                ]
            out[sets] = self._raw(totals)

    def _one_by_one(self, values: np.ndarray, X: np.ndarray, replacements: Donors, indices: np.ndarray) -> np.ndarray:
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
