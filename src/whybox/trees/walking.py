"""Trees too large for a word: each row walks a tree once for all sets, which part only at a replaced column."""

import numpy as np

from whybox.trees.decisions import goes_right
from whybox.trees.jit import helper, kernel, lowest_bit, unsigned
from whybox.trees.layout import WORD, Splits, Trees
from whybox.trees.replacements import Replacements


@kernel
def add_by_walking(
    trees: Trees,
    splits: Splits,
    chosen: np.ndarray,
    values: np.ndarray,
    X: np.ndarray,
    replacements: Replacements,
    indices: np.ndarray,
    waiting: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the chosen trees' leaves to (outputs, sets, rows). `waiting` is scratch space of (depth + 2, 2)."""
    for tree in chosen:
        for first in range(0, len(indices), WORD):
            _walk(trees, splits, tree, values, X, replacements, indices, first, waiting, totals)


@helper
def _walk(
    trees: Trees,
    splits: Splits,
    tree: int,
    values: np.ndarray,
    X: np.ndarray,
    replacements: Replacements,
    indices: np.ndarray,
    first: int,
    waiting: np.ndarray,
    totals: np.ndarray,
) -> None:
    count, first_output = min(WORD, len(indices) - first), trees.output[tree]
    for row in range(X.shape[1]):
        index = min(row, indices.shape[1] - 1)
        waiting[0, 0], waiting[0, 1], pending = trees.first_node[tree], -1 if count == WORD else (1 << count) - 1, 1
        while pending:
            pending -= 1
            node, sets = unsigned(waiting[pending, 0]), waiting[pending, 1]
            while trees.right[node] >= 0:
                split = unsigned(trees.item[node])
                column = unsigned(splits.column[split])
                if replacements.place[column] < 0:
                    right = goes_right(splits, split, X[column, row])
                else:
                    given, going, rest = replacements.values[replacements.place[column]], 0, sets
                    while rest:
                        bit = lowest_bit(rest)
                        going |= int(goes_right(splits, split, given[indices[first + bit, index]])) << bit
                        rest &= rest - 1
                    right = going == sets
                    if going and not right:
                        waiting[pending, 0], waiting[pending, 1] = trees.right[node], going
                        pending += 1
                        sets ^= going
                node = unsigned(trees.right[node]) if right else node + unsigned(1)
            for output in range(len(values)):
                value, total, rest = values[output, trees.item[node]], totals[first_output + output], sets
                while rest:
                    total[first + lowest_bit(rest), row] += value
                    rest &= rest - 1
