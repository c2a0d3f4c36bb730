"""Interventional SHAP values and interactions, leaf by leaf.

To a leaf, a row is only a pattern: the players on the leaf's path whose tests it fails. Each pattern that occurs is
worked out once and handed to all rows that show it (as in Woodelf, Nadel and Wettenstein 2026).

A mix of a row and a background row reaches the leaf only if no player fails in both. Then the k players that the
background row fails must all be known, and the n that the row fails all unknown. The chance that a random order of
the players makes one of the k decisive is (k - 1)! n! / (k + n)!, and likewise for the n and for pairs.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.accumulator import Accumulator, add_gathered, buffer, flush, pair_number
from whybox.trees.decisions import Groups, group_rows
from whybox.trees.jit import count_bits, inlined, kernel, pasted, signed, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.paths import EVEN, GROUP, Path, back_up, fewest_failures, start_path, step_down
from whybox.trees.row_sets import Background

MAX_FOR_LOOK_UP = 16  # players; on longer paths few rows share a pattern


class Leaf(NamedTuple):
    patterns: np.ndarray  # (words, patterns)
    pattern_of: np.ndarray  # per live group: its place among them
    seen: np.ndarray  # per possible pattern: its place, or -1
    credit: np.ndarray  # a row of patterns for each slot, or for each place in the lower triangle of slots
    per_slot: np.ndarray  # (2, slots)
    # Per pattern.
    failed: np.ndarray  # how many players it fails
    loss: np.ndarray  # what each of those loses
    fitting: np.ndarray  # (background words, patterns): the rows whose mixes with it reach the leaf
    listed: np.ndarray

    @classmethod
    def empty(cls, forest: Forest, rows: int, words: int, pairs: bool) -> Leaf:
        slots = forest.path_players
        return cls(
            patterns=np.empty((slots // WORD + 1, rows), dtype=np.int64),
            pattern_of=np.empty(rows, dtype=np.uint32),
            seen=np.full(1 << min(slots, MAX_FOR_LOOK_UP) if rows > 1 else 0, -1, dtype=np.int32),
            credit=np.empty(rows * (slots * (slots + 1) // 2 if pairs else slots)),
            per_slot=np.empty((2, slots), dtype=np.int64),
            failed=np.empty(rows, dtype=np.int64),
            loss=np.empty(rows),
            fitting=np.empty((words, rows), dtype=np.int64),
            listed=np.empty(rows, dtype=np.uint32),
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
    accumulator: Accumulator,
) -> None:
    for tree in range(len(trees.output)):
        if trees.max_players[tree] == 0:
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
            if trees.right[here] >= 0 or _is_zero(trees.value, trees.item[here]):
                continue
            if live == 1 and not pairs:  # told that there is one group, the compiler drops the loops over patterns
                _visit(trees, tree, here, 1, background, False, outputs, pruned, path, leaf, accumulator)
            else:
                _visit(trees, tree, here, live, background, pairs, outputs, pruned, path, leaf, accumulator)
        back_up(depth, 0, path)
        flush(accumulator, groups.of_row)


@inlined
def _visit(
    trees: Trees,
    tree: int,
    node: int,
    live: int,
    background: Background,
    pairs: bool,
    outputs: int,
    pruned: bool,
    path: Path,
    leaf: Leaf,
    accumulator: Accumulator,
) -> None:
    depth, players = trees.depth[node], trees.players[node]
    patterns = _distinct(path.failed[depth], players, live, leaf)
    for word in range(len(path.failing)):
        fitting, everyone = leaf.fitting[word], background.everyone[word]
        if pruned and len(path.failing) <= 2:  # dropping groups has already found what fits
            for group in range(live):
                fitting[leaf.pattern_of[group]] = path.failed[depth, EVEN + word, group] & everyone
        else:
            _fit(leaf.patterns, players, path.failing[word], everyone, patterns, fitting)
    _share_out(background.weight, path.failures[depth], path.failing, players, patterns, pairs, leaf)
    _hand_out(trees, tree, node, live, patterns, pairs, outputs, pruned, path, leaf, accumulator)


@pasted
def _is_zero(value: np.ndarray, leaf: int) -> bool:
    found = False
    for part in range(len(value)):
        found |= value[part, leaf] != 0
    return not found


@pasted
def _distinct(failed: np.ndarray, players: int, live: int, leaf: Leaf) -> int:
    """List the patterns that occur, note each live group's place in the list, and return its length."""
    patterns, seen, count = leaf.patterns, leaf.seen, 0
    if players > MAX_FOR_LOOK_UP or live == 1:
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


@pasted
def _hand_out(
    trees: Trees,
    tree: int,
    node: int,
    live: int,
    patterns: int,
    pairs: bool,
    outputs: int,
    pruned: bool,
    path: Path,
    leaf: Leaf,
    accumulator: Accumulator,
) -> None:
    """Give each live group its pattern's credit, times the leaf's value."""
    pattern_of, group, groups = leaf.pattern_of[:live], path.failed[trees.depth[node], GROUP], path.live[0]
    for part in range(len(trees.value)):
        value, output, cell = trees.value[part, unsigned(trees.item[node])], trees.output[tree] + part, unsigned(0)
        for first in range(trees.players[node] if value else 0):
            for second in range(first + 1 if pairs else 1):
                who = pair_number(path.player[first], path.player[second]) if pairs else path.player[first]
                credit = accumulator.buffers[buffer(accumulator, who * outputs + output, groups)]
                if pruned:
                    for place in range(live):
                        credit[unsigned(group[place])] += value * leaf.credit[cell + pattern_of[place]]
                else:
                    add_gathered(credit, leaf.credit[cell:], pattern_of, value)
                cell += unsigned(patterns)


@pasted
def _share_out(
    weight: np.ndarray,
    failures: np.ndarray,
    failing: np.ndarray,
    players: int,
    patterns: int,
    pairs: bool,
    leaf: Leaf,
) -> None:
    """Fill `leaf.credit` for a leaf of value 1. With `pairs`, the triangle's diagonal holds the SHAP values."""
    credit, loss, failed = leaf.credit, leaf.loss, leaf.failed
    credit[: patterns * (players * (players + 1) // 2 if pairs else players)] = 0.0
    for pattern in range(patterns):
        loss[pattern], failed[pattern] = 0.0, 0
        for part in range((players - 1) // WORD + 1):
            failed[pattern] += count_bits(leaf.patterns[part, pattern])
    for word in range(len(failing)):
        fails, fitting, remaining = failing[word], leaf.fitting[word], 0
        for pattern in range(patterns):
            remaining |= fitting[pattern]
        while remaining:
            k, alike = fewest_failures(failures[word], remaining)
            remaining ^= alike
            for place in range(_list_meeting(fitting, patterns, alike, leaf.listed)):
                pattern = leaf.listed[place]
                rows, n = fitting[pattern] & alike, failed[pattern]
                if pairs:
                    _share_among_pairs(fails, players, pattern, patterns, rows, k, n, weight, leaf)
                    continue
                # These rows fail none of the pattern's own players, which therefore gain nothing here.
                gain, cell = weight[unsigned(k + 1), unsigned(n + 2)], unsigned(pattern)
                loss[pattern] += weight[unsigned(k + 2), unsigned(n + 1)] * count_bits(rows)
                for slot in range(players):
                    credit[cell] += gain * count_bits(rows & fails[slot])
                    cell += unsigned(patterns)
    for slot in range(0 if pairs else players):
        start, own = unsigned(slot * patterns), leaf.patterns[unsigned(slot // WORD)]
        for pattern in range(patterns):
            credit[start + unsigned(pattern)] -= loss[pattern] * np.int32(own[pattern] >> slot % WORD & 1)


@pasted
def _fit(
    patterns: np.ndarray, players: int, failing: np.ndarray, everyone: int, count: int, fitting: np.ndarray
) -> None:
    """Find for each pattern the background rows that fail none of its players."""
    for pattern in range(count):
        fitting[pattern] = everyone
    for slot in range(players):
        own, fails = patterns[unsigned(slot // WORD)], failing[slot]
        for pattern in range(count):
            fitting[pattern] &= ~(fails & -(own[pattern] >> slot % WORD & 1))


@pasted
def _list_meeting(sets: np.ndarray, length: int, rows: int, listed: np.ndarray) -> int:
    """List the sets that hold any of the rows. A branch here would be mispredicted half the time."""
    count = unsigned(0)
    for place in range(length):
        listed[count] = place
        count += unsigned(sets[place] & rows != 0)
    return signed(count)


@pasted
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
