"""Interventional SHAP values and interactions, leaf by leaf.

To a leaf, a row is only a pattern: the players on the leaf's path whose tests it fails. Each pattern that occurs is
worked out once and handed to all rows that show it (as in Woodelf, Nadel and Wettenstein 2026).

A mix of a row and a background row reaches the leaf only if no player fails in both. Then the k players that the
background row fails must all be known, and the n that the row fails all unknown. The chance that a random order of
the players makes one of the k decisive is (k - 1)! n! / (k + n)!, and likewise for the n and for pairs.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.background import Background, Sets, follow_background
from whybox.trees.decisions import Groups, group_rows
from whybox.trees.jit import count_bits, inlined, kernel
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.ledger import Ledger, add_picked, page, pair_number, post

MOST_FOR_LOOK_UP = 16  # players; on longer paths few rows share a pattern
MOST_FOR_PRUNING = 8  # groups; with more, some mix reaches nearly every node


class Path(NamedTuple):
    failed: np.ndarray  # (depth, words, groups): each group's pattern so far, a bit per slot
    reaching: np.ndarray  # (depth, background words, few groups): the background rows whose mixes get this far
    slot: np.ndarray  # per depth: that of the player tested there
    player: np.ndarray  # per slot
    pattern_of: np.ndarray  # per group: its place among the leaf's distinct patterns
    seen: np.ndarray  # per possible pattern: its place, or -1

    @classmethod
    def empty(cls, forest: Forest, rows: int, background: Background) -> "Path":
        depth = forest.depth + 1
        return cls(
            failed=np.zeros((depth, forest.path_players // WORD + 1, rows), dtype=np.int64),
            reaching=np.tile(background.everyone[:, None], (depth, 1, MOST_FOR_PRUNING)),
            slot=np.zeros(depth, dtype=np.int64),
            player=np.zeros(forest.path_players, dtype=np.int64),
            pattern_of=np.empty(rows, dtype=np.uint32),
            seen=np.full(1 << min(forest.path_players, MOST_FOR_LOOK_UP), -1, dtype=np.int32),
        )


class Leaf(NamedTuple):
    patterns: np.ndarray  # (words, patterns)
    credit: np.ndarray  # a row of patterns for each slot, or for each place in the lower triangle of slots
    fitting: np.ndarray  # per pattern: the background rows that fail none of its players
    per_slot: np.ndarray  # (3, slots)

    @classmethod
    def empty(cls, forest: Forest, rows: int, pairs: bool) -> "Leaf":
        slots = forest.path_players
        return cls(
            patterns=np.empty((slots // WORD + 1, rows), dtype=np.int64),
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
        cut = 1  # nodes deeper than this lie below one that no mix reaches
        for node in range(trees.first_node[tree] + 1, trees.first_node[tree + 1]):
            depth, parent = trees.depth[node], trees.parent[node]
            if depth > cut:
                continue
            number = trees.item[parent] - trees.first_split[tree]
            path.slot[depth - 1], path.player[trees.slot[parent]] = (
                trees.slot[parent],
                splits.player[trees.item[parent]],
            )
            _follow(trees, node, groups.keys[number // WORD][:count], number % WORD, path.failed)
            follow_background(trees, node, background, sets)
            if count <= MOST_FOR_PRUNING and not _is_reached(depth, count, sets, path):
                cut = depth
                continue
            cut = depth + 1
            if trees.right[node] >= 0 or _is_zero(trees.value, trees.item[node]):
                continue
            players = trees.players[node]
            patterns = _distinct(path, depth, players, count, leaf.patterns)
            _share_out(depth, players, patterns, pairs, background.weight, sets, path, leaf)
            cell = 0
            for first in range(players):
                for second in range(first + 1 if pairs else 1):
                    who = pair_number(path.player[first], path.player[second]) if pairs else path.player[first]
                    for part in range(len(trees.value)):
                        value = trees.value[part, trees.item[node]]
                        if value != 0:
                            credit = ledger.pages[page(ledger, who * outputs + trees.output[tree] + part, count)]
                            add_picked(credit, leaf.credit[cell * patterns :], path.pattern_of[:count], value)
                    cell += 1
        post(ledger, groups.of_row)


@inlined
def _is_zero(value: np.ndarray, leaf: int) -> bool:
    found = False
    for part in range(len(value)):
        found |= value[part, leaf] != 0
    return not found


@inlined
def _is_reached(depth: int, groups: int, sets: Sets, path: Path) -> bool:
    slot, anyone = path.slot[depth - 1], 0
    for word in range(sets.failing.shape[1]):
        for group in range(groups):
            fails = path.failed[depth, slot // WORD, group] >> slot % WORD & 1
            reaching = path.reaching[depth - 1, word, group] & ~(sets.failing[depth, word] & -fails)
            path.reaching[depth, word, group] = reaching
            anyone |= reaching
    return anyone != 0


@inlined
def _follow(trees: Trees, node: int, keys: np.ndarray, bit: int, failed: np.ndarray) -> None:
    """Extend each group's pattern by the step from the node's parent to the node."""
    depth, slot = trees.depth[node], trees.slot[trees.parent[node]]
    mask = 1 << bit
    wanted = 0 if trees.parent[node] == node - 1 else mask
    for word in range(failed.shape[1]):
        above, here = failed[depth - 1, word], failed[depth, word]
        mark = 1 << slot % WORD if word == slot // WORD else 0
        for group in range(len(keys)):
            here[group] = above[group] | (0 if keys[group] & mask == wanted else mark)


@inlined
def _distinct(path: Path, depth: int, players: int, groups: int, patterns: np.ndarray) -> int:
    """List the patterns that occur, note each group's place in the list, and return its length."""
    if players > MOST_FOR_LOOK_UP:
        for group in range(groups):
            path.pattern_of[group] = group
            for word in range(len(patterns)):
                patterns[word, group] = path.failed[depth, word, group]
        return groups
    failed, seen, count = path.failed[depth, 0], path.seen, 0
    for group in range(groups):
        pattern = np.uint64(failed[group])
        if seen[pattern] < 0:
            seen[pattern], patterns[0, count] = count, failed[group]
            count += 1
        path.pattern_of[group] = seen[pattern]
    for place in range(count):
        seen[patterns[0, place]] = -1
    return count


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
