"""The background of interventional SHAP values, as sets of rows."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import beta

from whybox.trees.jit import inlined
from whybox.trees.layout import Forest, Trees
from whybox.trees.row_sets import RowSets


class Background(NamedTuple):
    """Some of the background's rows, prepared for one forest."""

    everyone: np.ndarray  # (words,)
    right: np.ndarray  # (splits, words): the rows that go right
    weight: np.ndarray  # [p + 2, q + 2] is p! q! / (p + q + 1)! over the whole background's rows; 0 if p or q < 0

    @classmethod
    def of(cls, forest: Forest, X: np.ndarray, all_rows: int) -> "Background":
        return cls(*RowSets.of(forest, X), _orderings(forest.path_players) / all_rows)


@cache
def _orderings(players: int) -> np.ndarray:
    sizes = np.arange(players + 1) + 1.0
    return np.pad(beta(sizes[:, None], sizes), (2, 0))


class Sets(NamedTuple):
    """The background along the current path."""

    failing: np.ndarray  # (depth, words): who fails the player tested just above that depth, there or earlier
    by_count: np.ndarray  # (depth, words, k): who fails exactly k players so far

    @classmethod
    def empty(cls, forest: Forest, background: Background) -> "Sets":
        shape = forest.depth + 1, len(background.everyone)
        by_count = np.zeros((*shape, forest.path_players + 1), dtype=np.int64)
        by_count[0, :, 0] = background.everyone
        return cls(np.zeros(shape, dtype=np.int64), by_count)


@inlined
def follow_background(trees: Trees, node: int, background: Background, sets: Sets) -> None:
    """Extend `failing` by the step from the node's parent to the node."""
    depth, parent = trees.depth[node], trees.parent[node]
    flip, earlier = 0 if parent == node - 1 else -1, trees.earlier[parent]
    for word in range(len(background.everyone)):
        before = sets.failing[trees.depth[earlier], word] if earlier >= 0 else 0
        sets.failing[depth, word] = before | background.right[trees.item[parent], word] ^ flip


@inlined
def count_failures(trees: Trees, node: int, sets: Sets) -> None:
    """Extend `by_count` by the same step."""
    depth, parent = trees.depth[node], trees.parent[node]
    earlier, players = trees.earlier[parent], trees.players[parent]
    for word in range(sets.failing.shape[1]):
        before = sets.failing[trees.depth[earlier], word] if earlier >= 0 else 0
        newly, moving = sets.failing[depth, word] & ~before, 0
        above, here = sets.by_count[depth - 1, word], sets.by_count[depth, word]
        for count in range(players + 1):
            here[count], moving = above[count] & ~newly | moving, above[count] & newly
        if earlier < 0:
            here[players + 1] = moving
