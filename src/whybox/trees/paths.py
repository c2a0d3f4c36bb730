"""Following groups of rows and the background together down a tree.

A mix of a row and a background row gets to a node only if no player fails in both. Deep in a large tree few groups
have such a mix left, so the others are dropped on the way. That changes no number.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.background import Background, Sets, count_failures, follow_background
from whybox.trees.jit import inlined
from whybox.trees.layout import WORD, Forest, Splits, Trees

# Dropping pays with few groups, or with many leaves.
FEW_GROUPS = 8
MANY_LEAVES = 400


class Path(NamedTuple):
    """The first axis is the depth, except for `player`. The last runs over the groups that are live there."""

    live: np.ndarray  # how many are
    group: np.ndarray  # their numbers, where groups are dropped
    failed: np.ndarray  # (depth, words, groups): the pattern so far, a bit per slot
    reaching: np.ndarray  # (depth, background words, groups): the background rows whose mixes get this far
    end: np.ndarray  # the node after the subtree
    slot: np.ndarray  # that of the player tested there
    player: np.ndarray  # per slot

    @classmethod
    def empty(cls, forest: Forest, rows: int, background: Background) -> "Path":
        depth, pruned = forest.depth + 1, rows if forest.leaves >= MANY_LEAVES else FEW_GROUPS
        live, end, slot = np.zeros((3, depth), dtype=np.int64)
        return cls(
            live=live,
            group=np.empty((depth, pruned), dtype=np.uint32),
            failed=np.zeros((depth, forest.path_players // WORD + 1, rows), dtype=np.int64),
            reaching=np.empty((depth, len(background.everyone), pruned), dtype=np.int64),
            end=end,
            slot=slot,
            player=np.zeros(forest.path_players, dtype=np.int64),
        )

    @staticmethod
    def words_per_row(forest: Forest, background: Background) -> int:
        pruning = 1 + len(background.everyone) if forest.leaves >= MANY_LEAVES else 0
        return (forest.depth + 1) * (forest.path_players // WORD + 1 + pruning)


@inlined
def start_path(trees: Trees, tree: int, groups: int, background: Background, path: Path) -> bool:
    """Stand at the root. Returns whether groups will be dropped."""
    path.live[0], path.end[0] = groups, trees.first_node[tree + 1]
    pruned = groups <= FEW_GROUPS or trees.first_leaf[tree + 1] - trees.first_leaf[tree] >= MANY_LEAVES
    for group in range(groups if pruned else 0):
        path.group[0, group] = group
        for word in range(len(background.everyone)):
            path.reaching[0, word, group] = background.everyone[word]
    return pruned


@inlined
def extend_path(
    trees: Trees,
    splits: Splits,
    tree: int,
    node: int,
    keys: np.ndarray,
    background: Background,
    pruned: bool,
    sets: Sets,
    path: Path,
) -> int:
    """Step from the node's parent to the node, and return how many groups are still live."""
    depth, parent = trees.depth[node], trees.parent[node]
    slot, number, is_left = trees.slot[parent], trees.item[parent] - trees.first_split[tree], parent == node - 1
    path.slot[depth - 1], path.player[slot] = slot, splits.player[trees.item[parent]]
    path.end[depth] = trees.right[parent] if is_left else path.end[depth - 1]
    follow_background(trees, node, background, sets)
    key, mask = keys[number // WORD], 1 << number % WORD
    if pruned:
        path.live[depth] = _follow_live(depth, slot, key, mask, 0 if is_left else mask, sets.failing[depth], path)
    else:
        path.live[depth] = path.live[0]
        _follow_all(depth, slot, key[: path.live[0]], mask, 0 if is_left else mask, path.failed)
    if path.live[depth]:
        count_failures(trees, node, sets)
    return path.live[depth]


@inlined
def _follow_all(depth: int, slot: int, key: np.ndarray, mask: int, wanted: int, failed: np.ndarray) -> None:
    for word in range(failed.shape[1]):
        above, here = failed[depth - 1, word], failed[depth, word]
        mark = 1 << slot % WORD if word == slot // WORD else 0
        for group in range(len(key)):
            here[group] = above[group] | (0 if key[group] & mask == wanted else mark)


@inlined
def _follow_live(
    depth: int, slot: int, key: np.ndarray, mask: int, wanted: int, failing: np.ndarray, path: Path
) -> int:
    """Each group is written to the next free place, which it keeps only if it is live. That needs no branch."""
    failed, reaching, own_word, mark = path.failed, path.reaching, np.uint64(slot // WORD), 1 << slot % WORD
    above, here, live = np.uint64(depth - 1), np.uint64(depth), np.uint64(0)
    for place in range(path.live[above]):
        group = path.group[here, live] = path.group[above, place]
        for word in range(failed.shape[1]):
            failed[here, word, live] = failed[above, word, place]
        pattern = failed[above, own_word, place] | (0 if key[group] & mask == wanted else mark)
        failed[here, own_word, live], fails, anyone = pattern, -1 if pattern & mark else 0, 0
        for word in range(len(failing)):
            rest = reaching[here, word, live] = reaching[above, word, place] & ~(failing[word] & fails)
            anyone |= rest
        live += np.uint64(anyone != 0)
    return np.int64(live)
