"""Interventional SHAP values and interactions where a column, such as a ratio, is made of several features.

Which way a mix of a row and a background row goes at such a column is told by neither of them, so rows cannot share
work as they do in `patterns`. Each row walks each tree with a set of background rows. Where the way depends on whether
a feature is known, the walk forks and notes that choice. A leaf is then reached just if the k features that were noted
as known all are, and none of the n others is, which is the game that `patterns` shares out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import goes_right
from whybox.trees.jit import count_bits, inlined, kernel, lowest_bit, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.row_sets import Background, RowSets, orderings, word_going_right

# A waiting walk. Its latest choice is twice the feature, plus one if that is known.
NODE, ROWS, CHOICES, LATEST = range(4)


class Sources(NamedTuple):
    """Per used column."""

    size: np.ndarray  # how many features it is made of
    features: np.ndarray  # (columns, the largest size)
    first_crossed: np.ndarray  # where its values for the subsets 1, 2, ... of its features begin among the crossed ones


class Walk(NamedTuple):
    right: np.ndarray  # (a tree's splits, subsets): the background rows whose mixes go right if that subset is known
    waiting: np.ndarray
    choices: np.ndarray  # those on the way to the node at hand
    place: np.ndarray  # per feature: where it stands among the choices, if it still does


class Mixtures:
    """`sources` gives the features of each used column. Rows come as `Forest.select` gives them."""

    def __init__(self, forest: Forest, sources: Sequence[tuple[int, ...]], background: np.ndarray) -> None:
        count = np.array([len(own) for own in sources])
        features = np.array([[*own, *[0] * (count.max() - len(own))] for own in sources])
        crossed = np.maximum(2**count - 2, 0)
        self._forest, self._sources = forest, Sources(count, features, np.cumsum(crossed) - crossed)
        self._choices = forest.path_players * int(count.max())
        self._background = Background(*RowSets.of(forest, background), orderings(self._choices) / background.shape[1])

    def fill(self, X: np.ndarray, crossed: np.ndarray, out: np.ndarray) -> None:
        """`crossed` is (rows, each column's subsets but the empty and the whole one, background rows).

        `out` holds zeros. It is (rows, features, 1, outputs), or (rows, features, features, outputs) for interactions.
        """
        forest, most = self._forest, self._sources.features.shape[1]
        walk = Walk(
            right=np.empty((forest.key_words * WORD, 2**most), dtype=np.int64),
            waiting=np.empty((6 * (forest.depth + 1) * (most + 1), 4), dtype=np.int64),
            choices=np.zeros(self._choices + 1, dtype=np.int64),
            place=np.zeros(out.shape[1], dtype=np.int64),
        )
        crossed = np.pad(crossed, [(0, 0), (0, 0), (0, -crossed.shape[2] % WORD)])  # whole words are decided faster
        _add_credit(
            forest.trees, forest.splits, self._sources, X, np.ascontiguousarray(crossed), self._background, walk, out
        )
        out /= forest.divisor


@kernel
def _add_credit(
    trees: Trees,
    splits: Splits,
    sources: Sources,
    X: np.ndarray,
    crossed: np.ndarray,
    background: Background,
    walk: Walk,
    out: np.ndarray,
) -> None:
    for tree in range(len(trees.output)):
        first = trees.first_split[tree]
        for row in range(len(out)):
            for word in range(len(background.everyone)):
                for split in range(first, trees.first_split[tree + 1]):
                    column, right = splits.column[split], walk.right[split - first]
                    whole = (1 << sources.size[column]) - 1
                    right[0] = background.right[split, word]
                    right[whole] = -1 if goes_right(splits, split, X[column, row]) else 0
                    for subset in range(1, whole):
                        values = crossed[row, sources.first_crossed[column] + subset - 1]
                        right[subset] = word_going_right(splits, split, values[word * WORD : (word + 1) * WORD])
                _walk(trees, splits, sources, tree, background.everyone[word], background.weight, walk, out[row])


@inlined
def _walk(
    trees: Trees,
    splits: Splits,
    sources: Sources,
    tree: int,
    everyone: int,
    weight: np.ndarray,
    walk: Walk,
    out: np.ndarray,
) -> None:
    waiting, choices, place = walk.waiting, walk.choices, walk.place
    top = _wait(waiting, unsigned(0), trees.first_node[tree], everyone, 0, 0)
    while top:
        top -= unsigned(1)
        node, rows, made, latest = waiting[top, NODE], waiting[top, ROWS], waiting[top, CHOICES], waiting[top, LATEST]
        choices[unsigned(made)] = latest  # they count from 1
        if made:
            place[unsigned(latest >> 1)] = made
        left, right, item = node + 1, trees.right[unsigned(node)], unsigned(trees.item[unsigned(node)])
        if right < 0:
            _share_out(trees.value[:, item], trees.output[tree], count_bits(rows), choices[1 : made + 1], weight, out)
            continue
        column, ways = unsigned(splits.column[item]), walk.right[item - unsigned(trees.first_split[tree])]
        known, free = _chosen_so_far(sources, column, choices, place, made)
        always, ever = _going_right(ways, known, free)
        top = _wait(waiting, top, left, rows & ~ever, made, latest)
        top = _wait(waiting, top, right, rows & always, made, latest)
        torn = rows & ever & ~always
        if not torn:
            continue
        choice = 2 * sources.features[column, unsigned(lowest_bit(free))]
        if free & (free - 1):  # the node is visited again, with one feature fewer to choose
            top = _wait(waiting, top, node, torn, made + 1, choice)
            top = _wait(waiting, top, node, torn, made + 1, choice + 1)
        else:
            if_unknown = ways[unsigned(known)]
            top = _wait(waiting, top, right, torn & if_unknown, made + 1, choice)
            top = _wait(waiting, top, left, torn & if_unknown, made + 1, choice + 1)
            top = _wait(waiting, top, left, torn & ~if_unknown, made + 1, choice)
            top = _wait(waiting, top, right, torn & ~if_unknown, made + 1, choice + 1)


@inlined
def _chosen_so_far(sources: Sources, column: int, choices: np.ndarray, place: np.ndarray, made: int) -> tuple[int, int]:
    """Two subsets of the column's features: those that were noted as known, and those that are yet to be chosen."""
    known, free = 0, 0
    for source in range(sources.size[column]):
        feature = sources.features[column, source]
        at = place[unsigned(feature)]
        if 0 < at <= made and choices[unsigned(at)] >> 1 == feature:
            known |= (choices[unsigned(at)] & 1) << source
        else:
            free |= 1 << source
    return known, free


@inlined
def _going_right(ways: np.ndarray, known: int, free: int) -> tuple[int, int]:
    """The rows that go right however the free features are chosen, and those that do for some choice."""
    always, ever, subset = ways[unsigned(known)], ways[unsigned(known)], free
    while subset:
        always &= ways[unsigned(known | subset)]
        ever |= ways[unsigned(known | subset)]
        subset = (subset - 1) & free
    return always, ever


@inlined
def _wait(waiting: np.ndarray, top: int, node: int, rows: int, made: int, latest: int) -> int:
    """The walk is written to the next free place, which it keeps only if it has rows. That needs no branch."""
    waiting[top, NODE], waiting[top, ROWS], waiting[top, CHOICES], waiting[top, LATEST] = node, rows, made, latest
    return top + unsigned(rows != 0)


@inlined
def _share_out(
    values: np.ndarray, output: int, rows: int, choices: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    k = 0
    for choice in choices:
        k += choice & 1
    n, pairs = len(choices) - k, out.shape[1] > 1
    loss, gain = -weight[unsigned(k + 2), unsigned(n + 1)], weight[unsigned(k + 1), unsigned(n + 2)]
    for part in range(len(values)):
        value, at = rows * values[part], unsigned(output + part)
        for first in choices:
            feature = unsigned(first >> 1)
            out[feature, feature * unsigned(pairs), at] += value * (gain if first & 1 else loss)
            for second in choices[: len(choices) * pairs]:
                both = (first & 1) + (second & 1)
                half = value * weight[k + 2 - both, n + both] / (-2 if both == 1 else 2) * (first != second)
                out[feature, second >> 1, at] += half
                out[feature, feature, at] -= half
