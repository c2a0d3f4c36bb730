"""Predictions, and predictions with some columns taken from other rows. Rows come as `Forest.select` gives them."""

from typing import NamedTuple

import numpy as np

from whybox.trees.changes import Scratch, add_changes, add_own_leaves
from whybox.trees.donors import Donors, distinct
from whybox.trees.layout import Forest
from whybox.trees.walking import add_by_walking
from whybox.trees.whole_leaves import digits
from whybox.trees.words import Marks, Summary

SETS_AT_ONCE = 128  # so that the running totals stay in the cache
MOST_SWEPT = 384  # donors, each of which needs a total per row


class Start(NamedTuple):
    """What is worth keeping about a block of rows from one question to the next."""

    totals: np.ndarray  # (digits, outputs, rows): the sum over the trees that fit a word
    summary: Summary


class Question(NamedTuple):
    donors: Donors
    kinds: np.ndarray  # for each donor as given, its place among `donors`
    affected: np.ndarray  # the trees that fit a word and test a replaced column
    steps: float  # about how many a sweep takes in each of them
    one_player: bool


class Replacer:
    def __init__(self, forest: Forest) -> None:
        self._forest, self._marks, self._digits = forest, Marks.of(forest), digits(forest.trees)
        self._walked = np.flatnonzero(~self._marks.fits)
        self._nothing = self.question(np.zeros(0, dtype=np.intp), np.zeros((0, 1)))
        self.summary_bytes = Summary.bytes_per_row(self._marks) if self._marks.fits.any() else 0  # per row
        self.scratch_bytes = 8 * len(forest.base) * (2 * SETS_AT_ONCE + MOST_SWEPT)

    def predict(self, X: np.ndarray, start: Start | None = None) -> np.ndarray:
        """Raw predictions, (rows, outputs)."""
        out = np.empty((1, X.shape[1], len(self._forest.base)))
        self.fill(X, start or self.start(X), self._nothing, np.zeros((1, 1), dtype=np.intp), out)
        return out[0]

    def start(self, X: np.ndarray, summarised: bool = False) -> Start:
        forest, marks, rows = self._forest, self._marks, X.shape[1]
        summary = Summary.of(forest, marks, X) if summarised and self.summary_bytes else Summary.empty()
        totals = np.zeros((len(self._digits), len(forest.base), rows), dtype=np.int64)
        place, scratch = self._nothing.donors.place, Scratch.empty(rows, 0)
        for digit, total in zip(self._digits, totals, strict=True):
            add_own_leaves(forest.trees, forest.splits, marks, digit.value, X, place, summary, scratch, total)
        return Start(totals, summary)

    def question(self, columns: np.ndarray, values: np.ndarray) -> Question:
        """What if the used `columns` held other values? Those are (columns, donors)."""
        splits, first_split = self._forest.splits, self._forest.trees.first_split
        donors, kinds = distinct(self._forest, columns, values)
        replaced = np.flatnonzero(donors.place[splits.column[: first_split[-1]]] >= 0)
        tests = np.diff(replaced.searchsorted(first_split)) * self._marks.fits
        affected, one_player = np.flatnonzero(tests), len(np.unique(splits.player[replaced])) <= 1
        # In one column a word changes once per split. A level of a one-hot column has a start and an end.
        changes = tests.sum() / max(1, len(affected)) * min(2, len(columns)) if one_player else np.inf
        return Question(donors, kinds, affected, min(1 + changes, donors.values.shape[1]), one_player)

    def fill(self, X: np.ndarray, start: Start, question: Question, picks: np.ndarray, out: np.ndarray) -> None:
        """Fill (sets, rows, outputs), where in set s row r takes the columns from donor `picks[s, r]`.

        `picks` may be (sets, 1), to give every row the same donor.
        """
        forest = self._forest
        for first in range(0, len(picks), SETS_AT_ONCE):
            sets = slice(first, first + SETS_AT_ONCE)
            donors, chosen = question.donors, question.kinds.take(picks[sets])
            if chosen.shape[1] == 1:
                wanted, places = np.unique(chosen, return_inverse=True)
                donors, chosen = donors.only(wanted), places.astype(np.uint32)
            elif donors.values.shape[1] > chosen.size:  # look at no more donors than are picked
                donors, chosen = (
                    donors.only(chosen.ravel()),
                    np.arange(chosen.size, dtype=np.uint32).reshape(chosen.shape),
                )
            raw = forest.base[:, None, None]
            for digit, own in zip(self._digits, start.totals, strict=True):
                totals = np.repeat(own[:, None], len(chosen), axis=1)
                self._add(digit.value, X, start.summary, question._replace(donors=donors), chosen, totals)
                raw = totals * digit.unit + raw
            np.divide(raw, forest.divisor, out=out[sets].transpose(2, 0, 1))

    def _add(
        self,
        values: np.ndarray,
        X: np.ndarray,
        summary: Summary,
        question: Question,
        picks: np.ndarray,
        totals: np.ndarray,
    ) -> None:
        trees, splits, marks = self._forest.trees, self._forest.splits, self._marks
        donors, count, rows = question.donors, question.donors.values.shape[1], X.shape[1]
        if len(question.affected):
            steps = np.zeros((len(totals) if self._sweeps(question, picks) else 0, count, rows), dtype=np.int64)
            summary = summary if question.one_player or marks.symmetric else Summary.empty()
            scratch = summary, Scratch.empty(rows, count), steps
            add_changes(trees, splits, marks, question.affected, values, X, donors, picks, *scratch, totals)
        if len(self._walked):
            waiting = np.empty((self._forest.depth + 2, 2), dtype=np.int64)
            add_by_walking(trees, splits, self._walked, values, X, donors, picks, waiting, totals)

    def _sweeps(self, question: Question, picks: np.ndarray) -> bool:
        """Whether a sweep is the quicker way. Both give the same numbers."""
        if picks.shape[1] == 1:
            return True
        count = question.donors.values.shape[1]
        by_pick = len(picks) if self._marks.symmetric else 1 + 0.4 * len(picks)  # most paths test other columns
        return count <= MOST_SWEPT and question.steps + count / len(question.affected) < by_pick
