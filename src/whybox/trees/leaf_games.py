"""The Shapley values and interactions of one leaf of value 1, for each pattern of failed players.

Results go to `Leaf.credit`, a row of patterns per cell. A cell is a slot, or with `pairs` a place in the lower
triangle of slots, where the diagonal holds the SHAP value and the rest half the interaction index.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import beta

from whybox.trees.jit import count_bits, inlined
from whybox.trees.layout import WORD, Forest, Trees


class Leaf(NamedTuple):
    patterns: np.ndarray  # (words, patterns)
    credit: np.ndarray
    per_slot: np.ndarray  # (3, slots), whole numbers
    share: np.ndarray  # per slot
    ratio: np.ndarray  # (slots + 1, patterns)
    fitting: np.ndarray  # per pattern

    @classmethod
    def empty(cls, forest: Forest, rows: int, pairs: bool) -> "Leaf":
        slots = forest.path_players
        return cls(
            patterns=np.empty((slots // WORD + 1, rows), dtype=np.int64),
            credit=np.empty(rows * (slots * (slots + 1) // 2 if pairs else slots)),
            per_slot=np.empty((3, slots), dtype=np.int64),
            share=np.empty(slots),
            ratio=np.empty((slots + 1, rows)),
            fitting=np.empty(rows, dtype=np.int64),
        )


class Background(NamedTuple):
    """Sets of background rows are bits in words, so that 64 rows cost one instruction."""

    X: np.ndarray
    keys: np.ndarray
    failing: np.ndarray  # (depth, words): who fails the player tested just above that depth, there or earlier
    by_count: np.ndarray  # (depth, words, k): who fails exactly k players so far
    weight: np.ndarray  # [p + 2, q + 2] is p! q! / (p + q + 1)! over the number of rows; 0 for a negative p or q

    @classmethod
    def of(cls, forest: Forest, X: np.ndarray) -> "Background":
        rows = X.shape[1]
        words = -(-rows // WORD)
        by_count = np.zeros((forest.depth + 1, words, forest.path_players + 1), dtype=np.int64)
        by_count[0, :, 0] = np.packbits(np.arange(words * WORD) < rows, bitorder="little").view("<i8")
        keys, failing = np.empty((forest.key_words, rows), np.int64), np.zeros((forest.depth + 1, words), np.int64)
        return cls(X, keys, failing, by_count, _orderings(forest.path_players) / max(rows, 1))


@cache
def _orderings(players: int) -> np.ndarray:
    sizes = np.arange(players + 1) + 1.0
    return np.pad(beta(sizes[:, None], sizes), (2, 0))


@inlined
def follow_background(trees: Trees, node: int, split: int, background: Background) -> None:
    """Extend the sets by the step from the node's parent, which makes the tree's `split`, to the node."""
    depth, parent = trees.depth[node], trees.parent[node]
    wanted, bit, earlier = 0 if parent == node - 1 else 1, split % WORD, trees.earlier[parent]
    for word in range(background.failing.shape[1]):
        keys, astray = background.keys[split // WORD][word * WORD : (word + 1) * WORD], 0
        for row in range(len(keys)):
            astray |= (keys[row] >> bit & 1 ^ wanted) << row
        before = background.failing[trees.depth[earlier], word] if earlier >= 0 else 0
        background.failing[depth, word] = before | astray
        newly, moving = astray & ~before, 0
        above, here = background.by_count[depth - 1, word], background.by_count[depth, word]
        for count in range(trees.players[parent] + 1):
            here[count], moving = above[count] & ~newly | moving, above[count] & newly
        if trees.players[node] > trees.players[parent]:
            here[trees.players[node]] = moving


@inlined
def by_background(
    trees: Trees, nodes: np.ndarray, patterns: int, pairs: bool, background: Background, leaf: Leaf
) -> None:
    """The interventional game, for the leaf at the end of `nodes`.

    A mix of the row and a background row reaches the leaf only if no player fails in both. Then the k players that
    the background row fails must all be known, and the n that the row fails all unknown. The chance that an order of
    the players makes one of the k decisive is (k - 1)! n! / (k + n)!, and likewise for the n and for pairs.
    """
    depth, players, weight = len(nodes), trees.players[nodes[-1]], background.weight
    failing, counted, fails = leaf.per_slot[0], leaf.per_slot[1], leaf.per_slot[2]
    credit, fitting = leaf.credit, leaf.fitting
    for word in range(background.failing.shape[1]):
        for step in range(depth):
            failing[trees.slot[trees.parent[nodes[step]]]] = background.failing[step + 1, word]
        fitting[:patterns] = background.by_count[0, word, 0]
        for slot in range(players):
            marks, mask, others = leaf.patterns[slot // WORD], 1 << slot % WORD, ~failing[slot]
            for pattern in range(patterns):
                fitting[pattern] &= others if marks[pattern] & mask else -1
        by_count = background.by_count[depth, word]
        for pattern in range(patterns):
            remaining = fitting[pattern]
            if remaining == 0:
                continue
            n = 0
            for slot in range(players):
                fails[slot] = leaf.patterns[slot // WORD, pattern] >> slot % WORD & 1
                counted[slot] = failing[slot] | -fails[slot]  # the background rows with which this player matters
                n += fails[slot]
            k = -1
            while remaining:
                k += 1
                rows = remaining & by_count[k]
                if rows == 0:
                    continue
                remaining ^= rows
                gain, loss = weight[k + 1, n + 2], -weight[k + 2, n + 1]
                if not pairs:
                    for slot in range(players):
                        share = (loss if fails[slot] else gain) * count_bits(rows & counted[slot])
                        credit[np.uint64(slot * patterns + pattern)] += share
                    continue
                halves = (weight[k, n + 2] / 2, -weight[k + 1, n + 1] / 2, weight[k + 2, n] / 2)
                for first in range(players):
                    with_first, start = rows & counted[first], first * (first + 1) // 2
                    if with_first == 0:
                        continue
                    for second in range(first):
                        share = halves[fails[first] + fails[second]] * count_bits(with_first & counted[second])
                        credit[(start + second) * patterns + pattern] += share
                    share = (loss if fails[first] else gain) * count_bits(with_first)
                    credit[(start + first) * patterns + pattern] += share


@inlined
def by_cover(trees: Trees, nodes: np.ndarray, patterns: int, rule: np.ndarray, leaf: Leaf) -> None:
    """The path-dependent game's pairs, for the leaf at the end of `nodes`.

    With z a player's cover share and o whether the row meets its tests, the leaf's weight is the product of
    z (1 - t) + o t when each player is known with probability t. Values and interactions are the integrals of its
    first and second derivatives in the players' own t.
    """
    players = trees.players[nodes[-1]]
    for node in nodes:
        leaf.share[trees.slot[trees.parent[node]]] = trees.reach[trees.parent[node]] * trees.share[node]
    points, product = (players + 1) // 2, leaf.ratio[players]
    for point in range(points):
        t = rule[points, 0, point]
        product[:patterns] = rule[points, 1, point]
        for slot in range(players):
            marks, mask, ratio = leaf.patterns[slot // WORD], 1 << slot % WORD, leaf.ratio[slot]
            unknown = leaf.share[slot] * (1 - t)
            if_failed, if_met = -1 / (1 - t), (1 - leaf.share[slot]) / (unknown + t)
            for pattern in range(patterns):
                fails = marks[pattern] & mask != 0
                product[pattern] *= unknown if fails else unknown + t
                ratio[pattern] = if_failed if fails else if_met
        for first in range(players):
            one, start = leaf.ratio[first], first * (first + 1) // 2
            for second in range(first):
                other, credit = leaf.ratio[second], leaf.credit[(start + second) * patterns :]
                for pattern in range(patterns):
                    credit[pattern] += 0.5 * product[pattern] * one[pattern] * other[pattern]
            credit = leaf.credit[(start + first) * patterns :]
            for pattern in range(patterns):
                credit[pattern] += product[pattern] * one[pattern]
