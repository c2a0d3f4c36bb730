"""A row's way through a small tree as one word: the OR of a mark for each split that sends it right.

In a tree of up to 64 leaves a split marks the leaves on its left, and the row's leaf is the first that is not marked
(QuickScorer, Lucchese et al. 2015). In CatBoost's symmetric trees a split marks one bit of the leaf's number. Either
way the word of the kept columns is found once per row, and that of the replaced ones once per replacement, so each
prediction costs one OR.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import mark_right
from whybox.trees.jit import inlined, kernel, lowest_bit, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.replacements import Replacements

MAX_SYMMETRIC_DEPTH = 16  # of a symmetric tree, whose leaves are numbered in two bytes


class Marks(NamedTuple):
    symmetric: bool  # of all trees
    fits: np.ndarray  # per tree: whether a word tells its leaf
    going_right: np.ndarray  # per split

    @classmethod
    def of(cls, forest: Forest) -> Marks:
        trees = forest.trees
        symmetric = forest.depth <= MAX_SYMMETRIC_DEPTH and _is_symmetric(trees)
        fits = (np.diff(trees.first_leaf) <= WORD) | symmetric
        marks = cls(symmetric, fits, np.zeros(trees.first_split[-1], dtype=np.int64))
        _find_marks(trees, marks)
        return marks


def _is_symmetric(trees: Trees) -> bool:
    """Whether every node is like the leftmost one of its level."""
    test = np.where(trees.right < 0, -1, trees.item)
    return bool((test == test[np.repeat(trees.first_node[:-1], np.diff(trees.first_node)) + trees.depth]).all())


@kernel
def _find_marks(trees: Trees, marks: Marks) -> None:
    for tree in range(len(marks.fits)):
        if not marks.fits[tree]:
            continue
        leaf = 0
        for node in range(trees.first_node[tree], trees.first_node[tree + 1]):
            if trees.right[node] < 0:
                leaf += 1
                continue
            on_left = (trees.right[node] - node) // 2  # leaves
            marks.going_right[trees.item[node]] |= on_left if marks.symmetric else (1 << on_left) - 1 << leaf


@inlined
def _leaf(word: int, symmetric: bool) -> int:
    return unsigned(word if symmetric else lowest_bit(~word))


@kernel
def add_by_words(
    trees: Trees,
    splits: Splits,
    marks: Marks,
    values: np.ndarray,
    X: np.ndarray,
    replacements: Replacements,
    indices: np.ndarray,
    kept: np.ndarray,
    given: np.ndarray,
    own: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the fitting trees' leaves to (outputs, sets, rows). `given` is per replacement, other scratch per row."""
    symmetric = marks.symmetric
    for tree in range(len(marks.fits)):
        if not marks.fits[tree]:
            continue
        kept[:], affected = 0, False
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            place = replacements.place[splits.column[split]]
            if place >= 0 and not affected:
                given[:], affected = 0, True
            tested, words = (X[splits.column[split]], kept) if place < 0 else (replacements.values[place], given)
            mark_right(splits, split, tested, marks.going_right[split], words)
        for part in range(len(values)):
            value, last = values[part][trees.first_leaf[tree] :], -1
            for number in range(len(indices)):
                total, selected = totals[trees.output[tree] + part, number], indices[number]
                if affected and len(selected) > 1:
                    for row in range(len(kept)):
                        total[row] += value[_leaf(kept[row] | given[selected[row]], symmetric)]
                    continue
                word = given[selected[0]] if affected else 0  # all rows share it, and often the next set does too
                if word != last:
                    last = word
                    for row in range(len(kept)):
                        own[row] = value[_leaf(kept[row] | word, symmetric)]
                for row in range(len(kept)):
                    total[row] += own[row]
