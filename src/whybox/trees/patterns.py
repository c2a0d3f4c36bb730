"""Interventional SHAP values and interactions, leaf by leaf.

To a leaf, a row is only a pattern: the players on the leaf's path whose tests it fails. Each pattern that occurs is
worked out once and handed to all rows that show it (as in Woodelf, Nadel and Wettenstein 2026).

A mix of a row and a background row reaches the leaf only if no player fails in both. Then the k players that the
background row fails must all be known, and the n that the row fails all unknown. The chance that a random order of
the players makes one of the k decisive is (k - 1)! n! / (k + n)!, and likewise for the n and for pairs.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.background import Background
from whybox.trees.decisions import Groups, group_rows
from whybox.trees.jit import count_bits, inlined, kernel, lowest_bit, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.ledger import Ledger, add_picked, page, pair_number, post
from whybox.trees.paths import GROUP, Path, back_up, start_path, step_down

MOST_FOR_LOOK_UP = 16  # players; on longer paths few rows share a pattern


class Leaf(NamedTuple):
    patterns: np.ndarray  # (words, patterns)
    pattern_of: np.ndarray  # per live group: its place among them
    seen: np.ndarray  # per possible pattern: its place, or -1
    credit: np.ndarray  # a row of patterns for each slot, or for each place in the lower triangle of slots
    own_slots: np.ndarray  # those of one pattern
    per_slot: np.ndarray  # (2, slots)

    @classmethod
    def empty(cls, forest: Forest, rows: int, pairs: bool) -> "Leaf":
        slots = forest.path_players
        return cls(
            patterns=np.empty((slots // WORD + 1, rows), dtype=np.int64),
            pattern_of=np.empty(rows, dtype=np.uint32),
            seen=np.full(1 << min(slots, MOST_FOR_LOOK_UP) if rows > 1 else 0, -1, dtype=np.int32),
            credit=np.empty(rows * (slots * (slots + 1) // 2 if pairs else slots)),
            own_slots=np.empty(slots, dtype=np.uint32),
            per_slot=np.empty((2, slots), dtype=np.int64),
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
    path: Path,
    leaf: Leaf,
    ledger: Ledger,
) -> None:
    for tree in range(len(trees.output)):
        if trees.most_players[tree] == 0:
            continue
        count = group_rows(trees, splits, tree, X, groups)
        pruned = start_path(trees, tree, count, background, path)
        node, depth = trees.first_node[tree] + 1, 0
        while node < path.end[0]:
            here = unsigned(node)
            back_up(depth, trees.depth[here] - 1, path)
            live = step_down(trees, splits, tree, node, groups.keys, background, pruned, path)
            if live == 0:
                node, depth = path.end[unsigned(trees.depth[here])], trees.depth[here] - 1
                continue
            node, depth = node + 1, trees.depth[here]
            if trees.right[here] < 0 and not _is_zero(trees.value, trees.item[here]):
                patterns = _distinct(path.failed[depth], trees.players[here], live, leaf)
                _share_out(
                    background.everyone,
                    path.by_count[depth],
                    path.failing,
                    trees.players[here],
                    patterns,
                    pairs,
                    background.weight,
                    leaf,
                )
                _hand_out(trees, tree, here, patterns, pairs, outputs, pruned, path, leaf, ledger)
        back_up(depth, 0, path)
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
            for word in range((players - 1) // WORD + 1):
                patterns[word, group] = failed[word, group]
        return live
    for group in range(live):
        pattern = unsigned(failed[0, group])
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
    pattern_of, group = leaf.pattern_of[: path.live[depth]], path.failed[depth, GROUP]
    for first in range(trees.players[node]):
        for second in range(first + 1 if pairs else 1):
            who = pair_number(path.player[first], path.player[second]) if pairs else path.player[first]
            for part in range(len(trees.value)):
                value, earned = trees.value[part, unsigned(trees.item[node])], leaf.credit[unsigned(cell * patterns) :]
                if value == 0:
                    continue
                credit = ledger.pages[page(ledger, who * outputs + trees.output[tree] + part, path.live[0])]
                if pruned:
                    for place in range(len(pattern_of)):
                        credit[unsigned(group[place])] += value * earned[pattern_of[place]]
                else:
                    add_picked(credit, earned, pattern_of, value)
            cell += 1


@inlined
def _share_out(
    everyone: np.ndarray,
    by_count: np.ndarray,
    failing: np.ndarray,
    players: int,
    patterns: int,
    pairs: bool,
    weight: np.ndarray,
    leaf: Leaf,
) -> None:
    """Fill `leaf.credit` for a leaf of value 1. With `pairs`, the triangle's diagonal holds the SHAP values."""
    credit, own = leaf.credit, leaf.own_slots
    credit[: patterns * (players * (players + 1) // 2 if pairs else players)] = 0.0
    for pattern in range(patterns):
        n, loss = 0, 0.0
        for part in range((players - 1) // WORD + 1):
            bits = leaf.patterns[part, pattern]
            while bits:
                own[unsigned(n)], n, bits = part * WORD + lowest_bit(bits), n + 1, bits & bits - 1
        for word in range(len(failing)):
            fails, remaining, k = failing[word], everyone[word], -1
            for number in range(n):
                remaining &= ~fails[own[number]]
            while remaining:
                k += 1
                rows = remaining & by_count[word, unsigned(k)]
                if rows == 0:
                    continue
                remaining ^= rows
                if pairs:
                    _share_among_pairs(fails, players, pattern, patterns, rows, k, n, weight, leaf)
                    continue
                # These rows fail none of the pattern's own players, which therefore gain nothing here.
                gain, cell = weight[unsigned(k + 1), unsigned(n + 2)], unsigned(pattern)
                loss += weight[unsigned(k + 2), unsigned(n + 1)] * count_bits(rows)
                for slot in range(players):
                    credit[cell] += gain * count_bits(rows & fails[slot])
                    cell += unsigned(patterns)
        for number in range(0 if pairs else n):
            credit[unsigned(own[number] * patterns + pattern)] = -loss


@inlined
def _share_among_pairs(
    failing: np.ndarray,
    players: int,
    pattern: int,
    patterns: int,
    rows: int,
    k: int,
    n: int,
    weight: np.ndarray,
    leaf: Leaf,
) -> None:
    """For one pattern of n players, and the background `rows` that fit it and fail k."""
    counted, fails, credit = leaf.per_slot[0], leaf.per_slot[1], leaf.credit
    singles = (weight[k + 1, n + 2], -weight[k + 2, n + 1])
    halves = (weight[k, n + 2] / 2, -weight[k + 1, n + 1] / 2, weight[k + 2, n] / 2)
    for first in range(players):
        fails[first] = leaf.patterns[first // WORD, pattern] >> first % WORD & 1
        counted[first] = rows & (failing[first] | -fails[first])  # the rows with which this player matters
        if counted[first] == 0:
            continue
        start = first * (first + 1) // 2
        for second in range(first):
            share = halves[fails[first] + fails[second]] * count_bits(counted[first] & counted[second])
            credit[(start + second) * patterns + pattern] += share
        credit[(start + first) * patterns + pattern] += singles[fails[first]] * count_bits(counted[first])
