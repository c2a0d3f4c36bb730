"""An ensemble arranged for the kernels, with each of the user's columns as one player."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whybox.trees.ensemble import Ensemble, Nodes
from whybox.trees.jit import inlined, kernel, pasted

WORD = 64


class Splits(NamedTuple):
    """The tests that nodes make. Nodes of one tree that make the same test share a split."""

    column: np.ndarray  # among the columns that the model uses
    player: np.ndarray  # among the features that the model uses
    threshold: np.ndarray
    rule: np.ndarray
    set_start: np.ndarray  # per set of categories, and one more: its place in `set_bits`
    set_bits: np.ndarray


class Trees(NamedTuple):
    """Nodes stand in depth-first order, so a node's left child is the next one."""

    # Per tree. The first three have one more entry, for the end.
    first_node: np.ndarray
    first_split: np.ndarray
    first_leaf: np.ndarray
    output: np.ndarray
    max_players: np.ndarray  # on any one path
    # Per node.
    right: np.ndarray  # -1 at a leaf
    item: np.ndarray  # the node's split, or at a leaf its number
    parent: np.ndarray
    depth: np.ndarray
    share: np.ndarray  # of its parent's cover
    players: np.ndarray  # how many different ones are tested above the node
    slot: np.ndarray  # the place of the node's own player among those of its path
    earlier: np.ndarray  # on its path, the node just below the last test of the same player; -1 if there is none
    reach: np.ndarray  # the product of the shares below all such earlier tests
    # Per output that a leaf adds to, and leaf.
    value: np.ndarray


@dataclass(frozen=True)
class Forest:
    trees: Trees
    splits: Splits
    columns: np.ndarray  # the encoded columns that the model uses
    features: np.ndarray  # the feature's position for each player
    base: np.ndarray
    divisor: float
    mean: np.ndarray  # (outputs,): the raw prediction, averaged over the leaves by their cover
    # The largest of any tree, for the size of scratch space.
    depth: int
    path_players: int
    key_words: int
    leaves: int

    def select(self, prepared: np.ndarray) -> np.ndarray:
        """From (rows, encoded columns) to the (used columns, rows) that kernels take."""
        return np.ascontiguousarray(prepared.T[self.columns], dtype=np.float64)


def lay_out(ensemble: Ensemble, owners: np.ndarray) -> Forest:
    """`owners` gives the feature's position for each encoded column."""
    nodes, count = ensemble.nodes, len(ensemble.sizes)
    size, inner = len(nodes.left), nodes.left >= 0
    is_used = np.bincount(nodes.column[inner], minlength=len(owners)) > 0
    columns = np.flatnonzero(is_used)
    features, player_of = np.unique(owners[columns], return_inverse=True)
    nodes = nodes._replace(column=np.where(inner, np.cumsum(is_used)[nodes.column * inner] - 1, 0).astype(np.int32))

    def whole(length: int) -> np.ndarray:
        return np.zeros(length, dtype=np.int32)

    tests = int(inner.sum())
    splits = Splits(
        column=whole(tests),
        player=whole(tests),
        threshold=np.zeros(tests),
        rule=np.zeros(tests, dtype=np.uint8),
        set_start=np.cumsum([0, *map(len, ensemble.categories)], dtype=np.int64),
        set_bits=np.concatenate([np.zeros(0, dtype=np.uint32), *ensemble.categories]),
    )
    trees = Trees(
        first_node=whole(count + 1),
        first_split=whole(count + 1),
        first_leaf=whole(count + 1),
        output=ensemble.output,
        max_players=whole(count),
        right=whole(size),
        item=whole(size),
        parent=whole(size),
        depth=whole(size),
        share=np.zeros(size),
        players=whole(size),
        slot=whole(size),
        earlier=whole(size),
        reach=np.zeros(size),
        value=np.zeros((nodes.value.shape[1], size - tests)),
    )
    total = np.array(ensemble.base, dtype=np.float64)
    largest = int(ensemble.sizes.max())
    scratch = np.zeros((largest + 1, 2), dtype=np.int64), np.zeros(largest)
    _arrange(nodes, ensemble.sizes, player_of.astype(np.int64), trees, splits, total, *scratch)
    return Forest(
        trees=trees,
        splits=splits,
        columns=columns,
        features=features,
        base=np.array(ensemble.base, dtype=np.float64),
        divisor=float(ensemble.divisor),
        mean=total / ensemble.divisor,
        depth=int(trees.depth.max()),
        path_players=int(trees.max_players.max()),
        key_words=int(np.diff(trees.first_split).max()) // WORD + 1,
        leaves=int(np.diff(trees.first_leaf).max()),
    )


@kernel
def _arrange(
    nodes: Nodes,
    sizes: np.ndarray,
    player_of: np.ndarray,
    trees: Trees,
    splits: Splits,
    total: np.ndarray,
    waiting: np.ndarray,
    weight: np.ndarray,
) -> None:
    offset = 0
    for tree in range(len(sizes)):
        _order(nodes, offset, player_of, trees, splits, tree, waiting, weight)
        _weigh(trees, splits, tree, weight, total)
        offset += sizes[tree]


@inlined
def is_test(splits: Splits, split: int, column: int, threshold: float, rule: int) -> bool:
    return splits.threshold[split] == threshold and splits.column[split] == column and splits.rule[split] == rule


@pasted
def _order(
    nodes: Nodes,
    offset: int,
    player_of: np.ndarray,
    trees: Trees,
    splits: Splits,
    tree: int,
    waiting: np.ndarray,
    cover: np.ndarray,
) -> None:
    """Copy one tree in depth-first order, and note each leaf's cover."""
    root, first_split = trees.first_node[tree], trees.first_split[tree]
    node, next_split, leaf = root + 0, first_split + 0, trees.first_leaf[tree] + 0
    waiting[0, 0], waiting[0, 1], count = offset, -1, 1
    while count:
        count -= 1
        source, parent = waiting[count, 0], waiting[count, 1]
        trees.parent[node], trees.right[node] = parent, -1
        if parent >= 0:
            trees.depth[node] = trees.depth[parent] + 1
            trees.right[parent] = node  # the right child comes last, and so stays
        if nodes.left[source] < 0:
            trees.item[node], cover[node - root] = leaf, nodes.cover[source]
            for output in range(len(trees.value)):
                trees.value[output, leaf] = nodes.value[source, output]
            leaf += 1
        else:
            column, threshold, rule = nodes.column[source], nodes.threshold[source], nodes.rule[source]
            split = next_split
            for known in range(first_split, min(next_split, first_split + WORD)):  # a longer search gains little
                if is_test(splits, known, column, threshold, rule):
                    split = known
                    break
            splits.column[split], splits.threshold[split], splits.rule[split] = column, threshold, rule
            splits.player[split], trees.item[node] = player_of[column], split
            next_split += split == next_split
            waiting[count, 0], waiting[count, 1] = offset + nodes.right[source], node
            waiting[count + 1, 0], waiting[count + 1, 1] = offset + nodes.left[source], node
            count += 2
        node += 1
    trees.first_node[tree + 1], trees.first_split[tree + 1], trees.first_leaf[tree + 1] = node, next_split, leaf


@pasted
def _weigh(trees: Trees, splits: Splits, tree: int, weight: np.ndarray, total: np.ndarray) -> None:
    """Turn covers into shares, link the tests of each player along each path, and add the tree's mean to `total`."""
    root, end = trees.first_node[tree], trees.first_node[tree + 1]
    for node in range(end - 1, root - 1, -1):
        right = trees.right[node]
        if right >= 0:
            both = weight[node - root] = weight[node + 1 - root] + weight[right - root]
            # Where no training row went, either side is taken to be as likely.
            trees.share[node + 1] = weight[node + 1 - root] / both if both > 0 else 0.5
            trees.share[right] = weight[right - root] / both if both > 0 else 0.5
    weight[0] = 1.0
    for node in range(root, end):
        parent = trees.parent[node]
        if parent >= 0:
            weight[node - root] = weight[parent - root] * trees.share[node]
            trees.players[node] = max(trees.players[parent], trees.slot[parent] + 1)
        if trees.right[node] < 0:
            trees.max_players[tree] = max(trees.max_players[tree], trees.players[node])
            for output in range(len(trees.value)):
                total[trees.output[tree] + output] += weight[node - root] * trees.value[output, trees.item[node]]
            continue
        trees.slot[node], trees.earlier[node], trees.reach[node] = trees.players[node], -1, 1.0
        below = node
        while parent >= 0:
            if splits.player[trees.item[parent]] == splits.player[trees.item[node]]:
                trees.slot[node], trees.earlier[node] = trees.slot[parent], below
                trees.reach[node] = trees.reach[parent] * trees.share[below]
                break
            below, parent = parent, trees.parent[parent]
