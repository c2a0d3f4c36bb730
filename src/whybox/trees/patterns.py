"""Interventional SHAP values and interactions, leaf by leaf.

To a leaf, a row is only a pattern: the players on the leaf's path whose tests it fails. Each pattern that occurs is
worked out once and handed to all rows that show it (as in Woodelf, Nadel and Wettenstein 2026).

A mix of a row and a background row reaches the leaf only if no player fails in both. Then the k players that the
background row fails must all be known, and the n that the row fails all unknown. The chance that a random order of
the players makes one of the k decisive is (k - 1)! n! / (k + n)!, and likewise for the n and for pairs.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.background import Background, Sets
from whybox.trees.decisions import Groups, group_rows
from whybox.trees.jit import count_bits, inlined, kernel
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.ledger import Ledger, add_picked, page, pair_number, post
from whybox.trees.paths import Path, extend_path, start_path

MOST_FOR_LOOK_UP = 16  # players; on longer paths few rows share a pattern


class Leaf(NamedTuple):
    patterns: np.ndarray  # (words, patterns)
    pattern_of: np.ndarray  # per live group: its place among them
    seen: np.ndarray  # per possible pattern: its place, or -1
    credit: np.ndarray  # a row of patterns for each slot, or for each place in the lower triangle of slots
    fitting: np.ndarray  # per pattern: the background rows that fail none of its players
    per_slot: np.ndarray  # (3, slots)

    @classmethod
    def empty(cls, forest: Forest, rows: int, pairs: bool) -> "Leaf":
        slots = forest.path_players
        return cls(
            patterns=np.empty((slots // WORD + 1, rows), dtype=np.int64),
            pattern_of=np.empty(rows, dtype=np.uint32),
            seen=np.full(1 << min(slots, MOST_FOR_LOOK_UP) if rows > 1 else 0, -1, dtype=np.int32),
            credit=np.empty(rows * (slots * (slots + 1) // 2 if pairs else slots)),
            fitting=np.empty(rows, dtype=np.int64),
            per_slot=np.empty((3, slots), dtype=np.int64),
        )


@kernel
def add_credit(
    trees: Trees,
    splits: Splits,
    X: np.ndarray,
    background: Background,
    pairs: bool,
    outputs: int,
    groups: Groups,
    sets: Sets,
    path: Path,
    leaf: Leaf,
    ledger: Ledger,
) -> None:
    for tree in range(len(trees.output)):
        if trees.most_players[tree] == 0:
            continue
        count = group_rows(trees, splits, tree, X, groups)
        pruned = start_path(trees, tree, count, background, path)
        node = trees.first_node[tree] + 1
        while node < trees.first_node[tree + 1]:
            live = extend_path(trees, splits, tree, node, groups.keys, background, pruned, sets, path)
            if live and trees.right[node] < 0 and not _is_zero(trees.value, trees.item[node]):
                depth, players = trees.depth[node], trees.players[node]
                patterns = _distinct(path.failed[depth], players, live, leaf)
                _share_out(depth, players, patterns, pairs, background.weight, sets, path, leaf)
                _hand_out(trees, tree, node, patterns, pairs, outputs, pruned, path, leaf, ledger)
            node = node + 1 if live else path.end[trees.depth[node]]
        post(ledger, groups.of_row)


@inlined
def _is_zero(value: np.ndarray, leaf: int) -> bool:
    found = False
    for part in range(len(value)):
        found |= value[part, leaf] != 0
    return not found


@inlined
def _distinct(failed: np.ndarray, players: int, live: int, leaf: Leaf) -> int:
    """List the patterns that occur, note each live group's place in the list, and return its length."""
    patterns, seen, count = leaf.patterns, leaf.seen, 0
    if players > MOST_FOR_LOOK_UP or live == 1:
        for group in range(live):
            leaf.pattern_of[group] = group
            for word in range(len(patterns)):
                patterns[word, group] = failed[word, group]
        return live
    for group in range(live):
        pattern = np.uint64(failed[0, group])
        if seen[pattern] < 0:
            seen[pattern], patterns[0, count] = count, failed[0, group]
            count += 1
        leaf.pattern_of[group] = seen[pattern]
    for place in range(count):
        seen[patterns[0, place]] = -1
    return count


@inlined
def _hand_out(
    trees: Trees,
    tree: int,
    node: int,
    patterns: int,
    pairs: bool,
    outputs: int,
    pruned: bool,
    path: Path,
    leaf: Leaf,
    ledger: Ledger,
) -> None:
    """Give each live group its pattern's credit, times the leaf's value."""
    depth, cell = trees.depth[node], 0
    pattern_of, group = leaf.pattern_of[: path.live[depth]], path.group[depth]
    for first in range(trees.players[node]):
        for second in range(first + 1 if pairs else 1):
            who = pair_number(path.player[first], path.player[second]) if pairs else path.player[first]
            for part in range(len(trees.value)):
                value, earned = trees.value[part, trees.item[node]], leaf.credit[cell * patterns :]
                if value == 0:
                    continue
                credit = ledger.pages[page(ledger, who * outputs + trees.output[tree] + part, path.live[0])]
                if pruned:
                    for place in range(len(pattern_of)):
                        credit[group[place]] += value * earned[pattern_of[place]]
                else:
                    add_picked(credit, earned, pattern_of, value)
            cell += 1


@inlined
def _share_out(
    depth: int, players: int, patterns: int, pairs: bool, weight: np.ndarray, sets: Sets, path: Path, leaf: Leaf
) -> None:
    """Fill `leaf.credit` for a leaf of value 1. With `pairs`, the triangle's diagonal holds the SHAP values."""
    failing, counted, fails = leaf.per_slot[0], leaf.per_slot[1], leaf.per_slot[2]
    credit, fitting = leaf.credit, leaf.fitting
    credit[: patterns * (players * (players + 1) // 2 if pairs else players)] = 0.0
    for word in range(sets.failing.shape[1]):
        for step in range(depth):
            failing[path.slot[step]] = sets.failing[step + 1, word]
        fitting[:patterns] = sets.by_count[0, word, 0]
        for slot in range(players):
            marks, mask, others = leaf.patterns[slot // WORD], 1 << slot % WORD, ~failing[slot]
            for pattern in range(patterns):
                fitting[pattern] &= others if marks[pattern] & mask else -1
        by_count = sets.by_count[depth, word]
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
                singles = (weight[k + 1, n + 2], -weight[k + 2, n + 1])
                if not pairs:
                    gain, loss = singles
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
                    credit[(start + first) * patterns + pattern] += singles[fails[first]] * count_bits(with_first)
