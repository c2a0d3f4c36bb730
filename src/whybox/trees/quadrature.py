"""Path-dependent SHAP values and interactions by quadrature (after Wettenstein et al. 2026, arXiv 2605.04497).

Let every player be known with probability t. The Shapley value is the integral over t of the expected gain from
knowing the player, a polynomial of degree below the number of players on a path,
so Gauss-Legendre with half as many points is exact.

At a node, let z be the cover share of the earlier tests of its player, and d = z (1 - t) + t. Let a row's `pull` be
the right child's share if the row goes left, minus the left child's if it goes right, and 0 if it already left this
path at an earlier test of the player. Weight then flows left in the proportion `left share + pull * t / d`, and the
player gains `flow into the node * pull * z / d² * (left subtree's mean - right subtree's mean)`. One pass carries the
flow down and the means up. Every factor lies in [0, 1], so depth does no harm, and no cover is divided by.

An interaction is a second derivative. For each other player above the node, with z now its own cover share, the
node's gain is multiplied by (1 - z) / d if the row met that player's tests, and by -1 / (1 - t) if it did not.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from whybox.trees.accumulator import Accumulator, buffer, flush, pair_number
from whybox.trees.decisions import Groups, group_rows
from whybox.trees.jit import inlined, kernel, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees

LANES = 128  # rows that go through a tree together: enough to vectorise, few enough to stay in the cache


@cache
def rules(players: int) -> np.ndarray:
    """[n, 0] holds the n points of the rule on [0, 1] and [n, 1] their weights, for each n that `players` can need."""
    max_points = (players + 1) // 2
    table = np.zeros((max_points + 1, 2, max_points))
    for count in range(1, max_points + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        table[count, :, :count] = (points + 1) / 2, weights / 2
    return table


class Stack(NamedTuple):
    """What is known along the current path. The first axis is the depth, and the last the lane."""

    side: np.ndarray  # 1 for left, -1 for right, 0 for a row that left the path at an earlier test of the player
    pull: np.ndarray
    flow: np.ndarray  # (depth, points, lanes)
    mean: np.ndarray  # (depth, left or right, points, lanes)
    ones: np.ndarray
    gain: np.ndarray  # (points, lanes): the current node's
    sums: np.ndarray  # (2, lanes)
    paired_with: np.ndarray  # per slot: the last node that was paired with it

    @classmethod
    def empty(cls, forest: Forest) -> Stack:
        depth, points = forest.depth + 1, (forest.path_players + 1) // 2
        return cls(
            side=np.empty((depth, LANES)),
            pull=np.empty((depth, LANES)),
            flow=np.ones((depth, points, LANES)),
            mean=np.empty((depth, 2, points, LANES)),
            ones=np.ones(LANES),
            gain=np.empty((points, LANES)),
            sums=np.empty((2, LANES)),
            paired_with=np.empty(forest.path_players, dtype=np.int64),
        )


@kernel
def add_credit(
    trees: Trees,
    splits: Splits,
    X: np.ndarray,
    rule: np.ndarray,
    pairs: bool,
    outputs: int,
    groups: Groups,
    stack: Stack,
    accumulator: Accumulator,
) -> None:
    for tree in range(len(trees.output)):
        points = (trees.max_players[tree] + 1) // 2
        if points == 0:
            continue
        count = group_rows(trees, splits, tree, X, groups)
        points_rule = rule[points, 0][:points], rule[points, 1]
        for part in range(len(trees.value)):
            if count == 1 and not pairs:  # told that there is one lane, the compiler drops the loops over lanes
                _pass(trees, splits, tree, part, groups.keys, points_rule, False, outputs, 1, 0, 1, stack, accumulator)
                continue
            for start in range(0, count, LANES):
                lanes = min(LANES, count - start)
                _pass(
                    trees,
                    splits,
                    tree,
                    part,
                    groups.keys,
                    points_rule,
                    pairs,
                    outputs,
                    count,
                    start,
                    lanes,
                    stack,
                    accumulator,
                )
        flush(accumulator, groups.of_row)


@inlined
def _pass(
    trees: Trees,
    splits: Splits,
    tree: int,
    part: int,
    keys: np.ndarray,
    rule: tuple[np.ndarray, np.ndarray],
    pairs: bool,
    outputs: int,
    groups: int,
    start: int,
    lanes: int,
    stack: Stack,
    accumulator: Accumulator,
) -> None:
    """Take some of a tree's groups down it and up again, for one output."""
    (t, weights), root, output = rule, trees.first_node[tree], trees.output[tree] + part
    for node in range(root, trees.first_node[tree + 1]):
        if trees.right[node] >= 0:
            number = trees.item[node] - trees.first_split[tree]
            _descend(trees, node, keys[unsigned(number // WORD)][start:], lanes, number % WORD, t, stack)
            continue
        done = node
        while done != root and trees.parent[done] != done - 1:  # a right child completes its parent
            done = trees.parent[done]
            player = splits.player[trees.item[done]]
            entry = (pair_number(player, player) if pairs else player) * outputs + output
            credit = accumulator.buffers[buffer(accumulator, entry, groups)][start:]
            _ascend(trees, done, trees.value[part], t, weights, pairs, stack, lanes, credit)
            if pairs:
                _pair_up(trees, splits, done, t, stack, accumulator, outputs, output, groups, start, start + lanes)


@inlined
def _descend(trees: Trees, node: int, keys: np.ndarray, lanes: int, bit: int, t: np.ndarray, stack: Stack) -> None:
    depth, earlier, parent = trees.depth[node], trees.earlier[node], trees.parent[node]
    left_share, right_share = trees.share[node + 1], trees.share[trees.right[node]]
    side, pull = stack.side[depth], stack.pull[depth]
    before, wanted = stack.ones, 1.0
    if earlier >= 0:
        before, wanted = stack.side[trees.depth[earlier] - 1], 1.0 if trees.parent[earlier] == earlier - 1 else -1.0
    mask = 1 << bit
    for lane in range(lanes):
        on_path = 1.0 if before[lane] == wanted else 0.0
        right = keys[lane] & mask != 0
        side[lane] = -on_path if right else on_path
        pull[lane] = on_path * (-left_share if right else right_share)
    if parent < 0:
        return
    share, sign, pull = trees.share[node], 1.0 if parent == node - 1 else -1.0, stack.pull[depth - 1]
    for point in range(len(t)):
        lean = sign * t[point] / (trees.reach[parent] * (1 - t[point]) + t[point])
        above, flow = stack.flow[depth - 1, point], stack.flow[depth, point]
        for lane in range(lanes):
            flow[lane] = above[lane] * (share + lean * pull[lane])


@inlined
def _ascend(
    trees: Trees,
    node: int,
    value: np.ndarray,
    t: np.ndarray,
    weights: np.ndarray,
    pairs: bool,
    stack: Stack,
    lanes: int,
    credit: np.ndarray,
) -> None:
    depth, left, right = trees.depth[node], node + 1, trees.right[node]
    share, reach, pull = trees.share[left], trees.reach[node], stack.pull[depth]
    left_is_leaf, right_is_leaf = trees.right[left] < 0, trees.right[right] < 0
    # A leaf's mean is its value times `ones`, which lets one loop serve all nodes.
    left_scale = value[trees.item[left]] if left_is_leaf else 1.0
    right_scale = value[trees.item[right]] if right_is_leaf else 1.0
    own_side = 0 if trees.parent[node] == node - 1 else 1
    for point in range(len(t)):
        inverse = 1 / (reach * (1 - t[point]) + t[point])
        lean, gain = t[point] * inverse, weights[point] * reach * inverse * inverse
        left_mean = stack.ones if left_is_leaf else stack.mean[depth + 1, 0, point]
        right_mean = stack.ones if right_is_leaf else stack.mean[depth + 1, 1, point]
        flow, mean = stack.flow[depth, point], stack.mean[depth, own_side, point]
        for lane in range(lanes):
            low = right_scale * right_mean[lane]
            difference = left_scale * left_mean[lane] - low
            pulled = pull[lane] * difference
            mean[lane] = low + share * difference + lean * pulled
            credit[lane] += gain * flow[lane] * pulled
        if pairs:
            kept = stack.gain[point]
            for lane in range(lanes):
                difference = left_scale * left_mean[lane] - right_scale * right_mean[lane]
                kept[lane] = gain * flow[lane] * pull[lane] * difference


@inlined
def _pair_up(
    trees: Trees,
    splits: Splits,
    node: int,
    t: np.ndarray,
    stack: Stack,
    accumulator: Accumulator,
    outputs: int,
    output: int,
    groups: int,
    start: int,
    end: int,
) -> None:
    """Credit half the interaction of the node's player with each other player above it."""
    if_failed, if_met = stack.sums[0][: end - start], stack.sums[1][: end - start]
    if_failed[:] = 0.0
    for point in range(len(t)):
        _add(if_failed, stack.gain[point], -0.5 / (1 - t[point]))
    stack.paired_with[: trees.players[node]] = -1
    stack.paired_with[trees.slot[node]] = node
    below, above = node, trees.parent[node]
    while above >= 0:
        if stack.paired_with[trees.slot[above]] != node:  # a player's lowest test stands for all of its tests
            stack.paired_with[trees.slot[above]] = node
            share = trees.reach[above] * trees.share[below]
            if_met[:] = 0.0
            for point in range(len(t)):
                _add(if_met, stack.gain[point], 0.5 * (1 - share) / (share * (1 - t[point]) + t[point]))
            pair = pair_number(splits.player[trees.item[node]], splits.player[trees.item[above]])
            credit = accumulator.buffers[buffer(accumulator, pair * outputs + output, groups)][start:end]
            side, wanted = stack.side[trees.depth[above]], 1.0 if above == below - 1 else -1.0
            for lane in range(len(credit)):
                met, failed = if_met[lane], if_failed[lane]
                credit[lane] += met if side[lane] == wanted else failed
        below, above = above, trees.parent[above]


@inlined
def _add(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for lane in range(len(target)):
        target[lane] += factor * source[lane]
