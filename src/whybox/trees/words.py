"""A row's way through a tree as one word: the OR of a mark for each split that sends it right.

In a tree of up to 64 leaves a split marks the leaves on its left, and the row's leaf is the first that is not marked
(QuickScorer, Lucchese et al. 2015). In CatBoost's symmetric trees a split marks one bit of the leaf's number. Either
way the word of the kept columns is found once per row, and that of the replaced ones once per donor.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import mark_right
from whybox.trees.jit import helper, inlined, kernel, lowest_bit
from whybox.trees.layout import WORD, Forest, Splits, Trees

MOST_LEVELS = 16  # of a symmetric tree, whose leaves are numbered in two bytes


class Marks(NamedTuple):
    symmetric: bool  # of all trees
    fits: np.ndarray  # per tree: whether a word tells its leaf
    going_right: np.ndarray  # per split
    below: np.ndarray  # per split, unless the trees are symmetric: a bit for each leaf whose path it lies on

    @classmethod
    def of(cls, forest: Forest) -> "Marks":
        trees = forest.trees
        symmetric = forest.depth <= MOST_LEVELS and _is_symmetric(trees)
        fits = (np.diff(trees.first_leaf) <= WORD) | symmetric
        marks = cls(symmetric, fits, *np.zeros((2, trees.first_split[-1]), dtype=np.int64))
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
            split, on_left, last = trees.item[node], (trees.right[node] - node) // 2, node
            if marks.symmetric:
                marks.going_right[split] |= on_left
                continue
            while trees.right[last] >= 0:
                last = trees.right[last]
            marks.going_right[split] |= _run_of_bits(leaf, on_left)
            marks.below[split] |= _run_of_bits(leaf, (last - node) // 2 + 1)


@inlined
def _run_of_bits(first: int, count: int) -> int:
    return (2 << count - 1) - 1 << first  # a shift by all 64 bits would be undefined


@inlined
def leaf_of(word: int, symmetric: bool) -> np.uint64:
    return np.uint64(word if symmetric else lowest_bit(~word))


class Summary(NamedTuple):
    """Some rows' own words, kept so that a question looks only at the splits of the columns that it replaces."""

    leaf: np.ndarray  # (trees, rows), if they are symmetric
    marked: np.ndarray  # (trees, 2, rows) otherwise: what at least one player marks, and what at least two do

    @classmethod
    def empty(cls, symmetric: bool = False, trees: int = 0, rows: int = 0) -> "Summary":
        return cls(
            leaf=np.zeros((trees if symmetric else 0, rows), dtype=np.uint16),
            marked=np.zeros((0 if symmetric else trees, 2, rows), dtype=np.int64),
        )

    @classmethod
    def of(cls, forest: Forest, marks: Marks, X: np.ndarray) -> "Summary":
        summary = cls.empty(marks.symmetric, len(marks.fits), X.shape[1])
        _summarise(forest.trees, forest.splits, marks, X, np.empty(X.shape[1], dtype=np.int64), summary)
        return summary

    @staticmethod
    def bytes_per_row(marks: Marks) -> int:
        return len(marks.fits) * (2 if marks.symmetric else 16)


@kernel
def _summarise(trees: Trees, splits: Splits, marks: Marks, X: np.ndarray, words: np.ndarray, summary: Summary) -> None:
    for tree in range(len(marks.fits)):
        first, end, done = trees.first_split[tree], trees.first_split[tree + 1], 0
        for leader in range(first, end if marks.fits[tree] else first):
            if done >> (leader - first) & 1:
                continue
            words[:] = 0
            for split in range(leader, end):
                if marks.symmetric or splits.player[split] == splits.player[leader]:
                    mark_right(splits, split, X[splits.column[split]], marks.going_right[split], words)
                    done |= 1 << (split - first)
            if marks.symmetric:
                leaf = summary.leaf[tree]
                for row in range(len(words)):
                    leaf[row] = words[row]
            else:
                once, twice = summary.marked[tree, 0], summary.marked[tree, 1]
                for row in range(len(words)):
                    twice[row] |= once[row] & words[row]
                    once[row] |= words[row]


@helper
def find_words(
    trees: Trees,
    splits: Splits,
    marks: Marks,
    tree: int,
    X: np.ndarray,
    place: np.ndarray,
    summary: Summary,
    kept: np.ndarray,
    own: np.ndarray,
) -> None:
    """Each row's word from the columns that are kept, which have a `place` below 0, and from all columns."""
    tests = range(trees.first_split[tree], trees.first_split[tree + 1])
    if len(summary.leaf):
        leaf, replaced = summary.leaf[tree], 0
        for split in tests:
            replaced |= marks.going_right[split] if place[splits.column[split]] >= 0 else 0
        for row in range(len(kept)):
            own[row], kept[row] = leaf[row], leaf[row] & ~replaced
        return
    own[:], kept[:] = 0, 0
    for split in tests:
        is_kept = place[splits.column[split]] < 0
        if not (is_kept and len(summary.marked)):
            mark_right(splits, split, X[splits.column[split]], marks.going_right[split], kept if is_kept else own)
    if len(summary.marked):
        once, twice = summary.marked[tree, 0], summary.marked[tree, 1]
        for row in range(len(kept)):
            kept[row] = twice[row] | once[row] & ~own[row]
    for row in range(len(kept)):
        own[row] |= kept[row]
