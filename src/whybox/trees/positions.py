"""Where some rows go in every tree. Sweeps start from this."""

from typing import NamedTuple

import numpy as np

from whybox.trees.bit_vectors import Marks
from whybox.trees.decisions import mark_right
from whybox.trees.jit import helper, kernel
from whybox.trees.layout import Forest, Splits, Trees
from whybox.trees.row_sets import RowSets, list_members


class Positions(NamedTuple):
    leaf: np.ndarray  # (trees, rows)
    sets: RowSets  # of no rows if the trees are symmetric, because then a leaf tells every decision

    @classmethod
    def of(cls, forest: Forest, marks: Marks, X: np.ndarray) -> "Positions":
        rows = X.shape[1]
        found = cls(
            np.zeros((len(marks.fits), rows), np.uint16), RowSets.of(forest, X[:, : 0 if marks.symmetric else rows])
        )
        if marks.symmetric:
            _number_leaves(forest.trees, forest.splits, marks, X, np.empty(rows, dtype=np.int64), found.leaf)
        else:
            reach = np.tile(found.sets.everyone, (forest.depth + 1, 1))
            _send_down(forest.trees, found, reach, *np.empty((2, rows), dtype=np.uint32))
        return found

    @staticmethod
    def bytes_per_row(forest: Forest, marks: Marks) -> int:
        return 2 * len(marks.fits) + (0 if marks.symmetric else int(forest.trees.first_split[-1]) // 8)


@kernel
def _number_leaves(
    trees: Trees, splits: Splits, marks: Marks, X: np.ndarray, words: np.ndarray, leaf: np.ndarray
) -> None:
    for tree in range(len(leaf)):
        words[:], numbers = 0, leaf[tree]
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            mark_right(splits, split, X[splits.column[split]], marks.going_right[split], words)
        for row in range(len(words)):
            numbers[row] = words[row]


@kernel
def _send_down(trees: Trees, found: Positions, reach: np.ndarray, starts: np.ndarray, members: np.ndarray) -> None:
    for tree in range(len(found.leaf)):
        leaf = found.leaf[tree]
        for node in range(trees.first_node[tree] + 1, trees.first_node[tree + 1]):
            depth, parent = trees.depth[node], trees.parent[node]
            above, here, right = reach[depth - 1], reach[depth], found.sets.right[trees.item[parent]]
            flip = -1 if parent == node - 1 else 0
            for word in range(len(here)):
                here[word] = above[word] & (right[word] ^ flip)
            if trees.right[node] < 0:
                number = trees.item[node] - trees.first_leaf[tree]
                for row in members[: list_members(here, starts, members)]:
                    leaf[row] = number


@kernel
def add_own_leaves(trees: Trees, values: np.ndarray, leaf: np.ndarray, totals: np.ndarray) -> None:
    """Add to (outputs, rows)."""
    for tree in range(len(leaf)):
        for part in range(len(values)):
            add_looked_up(totals[trees.output[tree] + part], values[part][trees.first_leaf[tree] :], leaf[tree])


@helper
def add_looked_up(totals: np.ndarray, table: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(totals)):
        totals[row] += table[places[row]]
