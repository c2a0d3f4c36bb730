"""Interventional SHAP values, and interactions of both definitions, leaf by leaf.

To a leaf, a row is only a pattern: the players on the leaf's path whose tests it fails. Each pattern that occurs is
worked out once and handed to all rows that show it (as in Woodelf, Nadel and Wettenstein 2026). `leaf_games` does
the working out.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import Groups, group_rows, write_keys
from whybox.trees.jit import inlined, kernel
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.leaf_games import Background, Leaf, by_background, by_cover, follow_background
from whybox.trees.ledger import Ledger, add_picked, page, pair_number, post

MOST_FOR_LOOK_UP = 16  # players; on longer paths few rows share a pattern


class Path(NamedTuple):
    failed: np.ndarray  # (depth, words, groups): each group's pattern so far, a bit per slot
    node: np.ndarray  # per depth
    player: np.ndarray  # per slot
    pattern_of: np.ndarray  # per group: its place among the leaf's distinct patterns
    seen: np.ndarray  # per possible pattern: its place, or -1

    @classmethod
    def empty(cls, forest: Forest, rows: int) -> "Path":
        return cls(
            failed=np.zeros((forest.depth + 1, forest.path_players // WORD + 1, rows), dtype=np.int64),
            node=np.zeros(forest.depth + 1, dtype=np.int64),
            player=np.zeros(forest.path_players, dtype=np.int64),
            pattern_of=np.empty(rows, dtype=np.uint32),
            seen=np.full(1 << min(forest.path_players, MOST_FOR_LOOK_UP), -1, dtype=np.int32),
        )


@kernel
def add_credit(
    trees: Trees,
    splits: Splits,
    X: np.ndarray,
    background: Background,
    rule: np.ndarray,
    pairs: bool,
    outputs: int,
    groups: Groups,
    path: Path,
    leaf: Leaf,
    ledger: Ledger,
) -> None:
    """With an empty background the game is the path-dependent one, and `pairs` must be true."""
    interventional = background.X.shape[1] > 0
    for tree in range(len(trees.output)):
        if trees.most_players[tree] == 0:
            continue
        count = group_rows(trees, splits, tree, X, groups)
        write_keys(trees, splits, tree, background.X, background.keys)
        for node in range(trees.first_node[tree] + 1, trees.first_node[tree + 1]):
            parent = trees.parent[node]
            number = trees.item[parent] - trees.first_split[tree]
            path.node[trees.depth[node]], path.player[trees.slot[parent]] = node, splits.player[trees.item[parent]]
            _follow(trees, node, groups.keys[number // WORD][:count], number % WORD, path.failed)
            follow_background(trees, node, number, background)
            if trees.right[node] >= 0:
                continue
            players = trees.players[node]
            patterns = _distinct(path, trees.depth[node], players, count, leaf.patterns)
            leaf.credit[: patterns * (players * (players + 1) // 2 if pairs else players)] = 0.0
            nodes = path.node[1 : trees.depth[node] + 1]
            if interventional:
                by_background(trees, nodes, patterns, pairs, background, leaf)
            else:
                by_cover(trees, nodes, patterns, rule, leaf)
            cell = 0
            for first in range(players):
                for second in range(first + 1 if pairs else 1):
                    who = pair_number(path.player[first], path.player[second]) if pairs else path.player[first]
                    for output in range(len(trees.value)):
                        value = trees.value[output, trees.item[node]]
                        if value != 0:
                            credit = ledger.pages[page(ledger, who * outputs + trees.output[tree] + output, count)]
                            add_picked(credit, leaf.credit[cell * patterns :], path.pattern_of[:count], value)
                    cell += 1
        post(ledger, groups.of_row)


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
