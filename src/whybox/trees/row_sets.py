"""Rows as sets: a row is a bit in a word, so that 64 rows cost one instruction."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import beta

from whybox.trees.decisions import goes_right
from whybox.trees.ensemble import MISSING_LEFT
from whybox.trees.jit import helper, inlined, kernel, lowest_bit, signed, unsigned
from whybox.trees.layout import WORD, Forest, Splits, is_test

RECENT = 4093  # splits remembered by their hash, because boosted trees keep making the same tests


class RowSets(NamedTuple):
    everyone: np.ndarray  # (words,)
    right: np.ndarray  # (splits, words): the rows that go right

    @classmethod
    def of(cls, forest: Forest, X: np.ndarray, place: np.ndarray | None = None) -> RowSets:
        """`place` gives each used column's row in X. Splits of a column whose place is negative are left undecided."""
        words = -(-X.shape[1] // WORD)
        right = np.empty((forest.trees.first_split[-1], words), dtype=np.int64)
        place, recent = np.arange(len(X)) if place is None else place, np.full(RECENT, -1, dtype=np.int32)
        _decide(forest.splits, np.ascontiguousarray(X), place, recent, right)
        return cls(np.packbits(np.arange(words * WORD) < X.shape[1], bitorder="little").view("<i8"), right)


@kernel
def _decide(splits: Splits, X: np.ndarray, place: np.ndarray, recent: np.ndarray, right: np.ndarray) -> None:
    for split in range(len(right)):
        if place[splits.column[split]] < 0:
            continue
        column, rule, threshold = X[place[splits.column[split]]], splits.rule[split], splits.threshold[split]
        slot = unsigned(np.float64(threshold).view(np.int64) + 97 * splits.column[split]) % unsigned(RECENT)
        twin, recent[slot] = recent[slot], split
        if twin >= 0 and is_test(splits, twin, splits.column[split], threshold, rule):
            for word in range(right.shape[1]):
                right[split, word] = right[twin, word]
            continue
        for word in range(right.shape[1]):
            right[split, word] = word_going_right(splits, split, column[word * WORD : (word + 1) * WORD])


@inlined
def word_going_right(splits: Splits, split: int, values: np.ndarray) -> int:
    """The set of those among at most 64 rows that go right. The first two loops are the usual ones, and vectorise."""
    rule, threshold, bits = splits.rule[split], splits.threshold[split], 0
    if len(values) == WORD and rule == MISSING_LEFT:
        for row in range(WORD):
            bits |= 1 << row if values[row] > threshold else 0
    elif len(values) == WORD and rule == 0:
        for row in range(WORD):
            bits |= 0 if values[row] <= threshold else 1 << row
    else:
        for row in range(len(values)):
            bits |= int(goes_right(splits, split, values[row])) << row
    return bits


@helper
def list_members(words: np.ndarray, starts: np.ndarray, members: np.ndarray) -> int:
    """List a set's rows, in no special order, and return how many there are. This uses up `words`.

    Each round takes one row from every word that still has any, so that no branch depends on a word.
    """
    live, count = unsigned(0), unsigned(0)
    for word in range(len(words)):
        live = _keep(words, starts, live, words[word], word * WORD)
    while live:
        before, live = live, unsigned(0)
        for place in range(before):
            bits, start = words[place], starts[place]
            members[count + unsigned(place)] = start + lowest_bit(bits)
            live = _keep(words, starts, live, bits & bits - 1, start)
        count += before
    return signed(count)


@inlined
def _keep(words: np.ndarray, starts: np.ndarray, live: int, bits: int, start: int) -> int:
    words[live], starts[live] = bits, start
    return live + unsigned(bits != 0)


class Background(NamedTuple):
    """Some of the background's rows, prepared for one forest."""

    everyone: np.ndarray  # (words,)
    right: np.ndarray  # (splits, words): the rows that go right
    weight: np.ndarray  # [p + 2, q + 2] is p! q! / (p + q + 1)! over the whole background's rows; 0 if p or q < 0

    @classmethod
    def of(cls, forest: Forest, X: np.ndarray, all_rows: int) -> Background:
        return cls(*RowSets.of(forest, X), orderings(forest.path_players) / all_rows)


@cache
def orderings(players: int) -> np.ndarray:
    sizes = np.arange(players + 1) + 1.0
    return np.pad(beta(sizes[:, None], sizes), (2, 0))
