"""What replaced columns change in the trees that fit a word. Trees that test none of them cost nothing.

There are two ways. *By pick* looks up each set's leaf, for the rows whose path tests a replaced column. A *sweep* goes
through the donors in order and notes a step only where a tree's word changes, so its cost hardly depends on the sets.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import mark_right
from whybox.trees.donors import Donors
from whybox.trees.jit import helper, inlined, kernel
from whybox.trees.layout import Splits, Trees
from whybox.trees.words import Marks, Summary, find_words, leaf_of


class Scratch(NamedTuple):
    kept: np.ndarray  # per row: the word of its kept columns
    own: np.ndarray  # per row: that of all its columns
    listed: np.ndarray  # the rows whose leaf can change
    given: np.ndarray  # per donor: the word of its columns

    @classmethod
    def empty(cls, rows: int, donors: int) -> "Scratch":
        kept, own, given = (np.empty(length, dtype=np.int64) for length in (rows, rows, donors))
        return cls(kept, own, np.empty(rows, dtype=np.uint32), given)


@kernel
def add_own_leaves(
    trees: Trees,
    splits: Splits,
    marks: Marks,
    values: np.ndarray,
    X: np.ndarray,
    place: np.ndarray,
    summary: Summary,
    scratch: Scratch,
    totals: np.ndarray,
) -> None:
    """Add to (outputs, rows), with nothing replaced."""
    own, symmetric = scratch.own, marks.symmetric
    for tree in range(len(marks.fits)):
        if marks.fits[tree]:
            find_words(trees, splits, marks, tree, X, place, summary, scratch.kept, own)
            for part in range(len(values)):
                value, total = values[part][trees.first_leaf[tree] :], totals[trees.output[tree] + part]
                for row in range(len(own)):
                    total[row] += value[leaf_of(own[row], symmetric)]


@kernel
def add_changes(
    trees: Trees,
    splits: Splits,
    marks: Marks,
    affected: np.ndarray,
    values: np.ndarray,
    X: np.ndarray,
    donors: Donors,
    picks: np.ndarray,
    summary: Summary,
    scratch: Scratch,
    steps: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to (outputs, sets, rows): by a sweep if there is room for `steps`, (outputs, donors, rows) of zeros."""
    for tree in affected:
        find_words(trees, splits, marks, tree, X, donors.place, summary, scratch.kept, scratch.own)
        scratch.given[:], below = 0, 0
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            place = donors.place[splits.column[split]]
            if place >= 0:
                mark_right(splits, split, donors.values[place], marks.going_right[split], scratch.given)
                below |= marks.below[split]
        count = 0 if len(steps) else _list_rows(scratch, below, marks.symmetric)
        for part in range(len(values)):
            value, output = values[part][trees.first_leaf[tree] :], trees.output[tree] + part
            if len(steps):
                _sweep(value, marks.symmetric, scratch, steps[output])
            else:
                _by_pick(value, marks.symmetric, scratch, count, picks, totals[output])
    for output in range(len(steps)):
        _climb(steps[output], picks, totals[output])


@inlined
def _list_rows(scratch: Scratch, below: int, symmetric: bool) -> int:
    own, listed, count = scratch.own, scratch.listed, 0
    for row in range(len(own)):
        listed[np.uint64(count)] = row
        count += 1 if symmetric else below >> np.int64(leaf_of(own[row], False)) & 1
    return count


@helper
def _by_pick(
    value: np.ndarray, symmetric: bool, scratch: Scratch, count: int, picks: np.ndarray, totals: np.ndarray
) -> None:
    given = scratch.given
    for row in scratch.listed[:count]:
        kept, before = scratch.kept[row], value[leaf_of(scratch.own[row], symmetric)]
        for number in range(len(picks)):
            totals[number, row] += value[leaf_of(kept | given[picks[number, row]], symmetric)] - before


@helper
def _sweep(value: np.ndarray, symmetric: bool, scratch: Scratch, steps: np.ndarray) -> None:
    """The first step leads from each row's own leaf to the first donor's."""
    kept, own, given, step = scratch.kept, scratch.own, scratch.given, steps[0]
    new = given[0]
    for row in range(len(kept)):
        step[row] += value[leaf_of(kept[row] | new, symmetric)] - value[leaf_of(own[row], symmetric)]
    for donor in range(1, len(given)):
        old, new, step = new, given[donor], steps[donor]
        if new != old:
            for row in range(len(kept)):
                step[row] += value[leaf_of(kept[row] | new, symmetric)] - value[leaf_of(kept[row] | old, symmetric)]


@helper
def _climb(steps: np.ndarray, picks: np.ndarray, totals: np.ndarray) -> None:
    for donor in range(1, len(steps)):
        step, before = steps[donor], steps[donor - 1]
        for row in range(len(step)):
            step[row] += before[row]
    for number in range(len(picks)):
        total, picked = totals[number], picks[number]
        if len(picked) == 1:
            step = steps[picked[0]]
            for row in range(len(total)):
                total[row] += step[row]
        else:
            for row in range(len(total)):
                total[row] += steps[picked[row], row]
