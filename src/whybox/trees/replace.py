"""Predictions with some columns taken from other rows.

In a tree of up to 64 leaves, each split that sends a row right rules out the leaves on its left, and the row's leaf is
the first that remains (QuickScorer, Lucchese et al. 2015). What the kept columns rule out is found once per row, and
what the replaced ones rule out once per donor, so each prediction costs one OR. A larger tree is walked once per row
by all sets together, which part only at a replaced column.

Leaves are always added in the trees' order, so rows that reach the same leaves tie exactly, as in the model itself.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.decisions import goes_right, mark_right
from whybox.trees.jit import helper, kernel, lowest_bit
from whybox.trees.layout import WORD, Forest, Splits, Trees


class Donors(NamedTuple):
    place: np.ndarray  # per used column: its row in `values`, or -1 if it is kept
    values: np.ndarray  # (replaced columns, donors)
    picks: np.ndarray  # (sets, rows), or (sets, 1) for one donor per set


class _Scratch(NamedTuple):
    summary: np.ndarray  # see `summarise`; empty if there is none
    kept: np.ndarray  # per row: the leaves that its kept columns rule out
    given: np.ndarray  # per donor: those that its columns rule out
    own: np.ndarray  # per row
    waiting: np.ndarray  # (depth, 2): a node, and the sets that go there


def predict(forest: Forest, X: np.ndarray) -> np.ndarray:
    """Raw predictions, (rows, outputs), of rows as `Forest.select` gives them."""
    return predict_replaced(forest, X, np.zeros(0, dtype=np.intp), np.zeros((0, 1)), np.zeros((1, 1), dtype=np.intp))[0]


def summarise(forest: Forest, X: np.ndarray) -> np.ndarray:
    """(trees, 2, rows): the leaves that at least one player rules out, and those that at least two do.

    Then what all players but one rule out follows from that one's splits alone.
    """
    summary = np.zeros((len(forest.trees.output), 2, X.shape[1]), dtype=np.int64)
    _summarise(forest.trees, forest.splits, X, np.empty(X.shape[1], dtype=np.int64), summary)
    return summary


def predict_replaced(
    forest: Forest,
    X: np.ndarray,
    columns: np.ndarray,
    donors: np.ndarray,
    picks: np.ndarray,
    summary: np.ndarray | None = None,
) -> np.ndarray:
    """(sets, rows, outputs), where in set s row r takes the used `columns` from `donors[:, picks[s, r]]`.

    X's `summary` saves time, and may be given if the columns are none, or all those of one player.
    """
    if donors.shape[1] > picks.size:  # look at no more donors than are picked
        donors, picks = donors[:, picks.ravel()], np.arange(picks.size).reshape(picks.shape)
    rows = X.shape[1]
    place = np.full(len(X), -1, dtype=np.int64)
    place[columns] = np.arange(len(columns))
    given = Donors(place, np.ascontiguousarray(donors), np.array(picks, dtype=np.uint32, order="C"))
    scratch = _Scratch(
        summary=np.zeros((0, 2, 0), dtype=np.int64) if summary is None else summary,
        kept=np.empty(rows, dtype=np.int64),
        given=np.empty(donors.shape[1], dtype=np.int64),
        own=np.empty(rows),
        waiting=np.empty((forest.depth + 2, 2), dtype=np.int64),
    )
    totals = np.empty((len(forest.base), len(picks), rows))
    totals[:] = forest.base[:, None, None]
    _add_leaves(forest.trees, forest.splits, X, given, scratch, totals)
    if forest.divisor != 1:
        totals /= forest.divisor
    return totals.transpose(1, 2, 0)


@kernel
def _summarise(trees: Trees, splits: Splits, X: np.ndarray, marks: np.ndarray, summary: np.ndarray) -> None:
    for tree in range(len(summary)):
        if trees.first_leaf[tree + 1] - trees.first_leaf[tree] > WORD:
            continue
        first, end, done = trees.first_split[tree], trees.first_split[tree + 1], 0
        once, twice = summary[tree, 0], summary[tree, 1]
        for leader in range(first, end):
            if done >> (leader - first) & 1:
                continue
            marks[:] = 0
            for split in range(leader, end):
                if splits.player[split] == splits.player[leader]:
                    mark_right(splits, split, X[splits.column[split]], splits.left_leaves[split], marks)
                    done |= 1 << (split - first)
            for row in range(len(marks)):
                twice[row] |= once[row] & marks[row]
                once[row] |= marks[row]


@kernel
def _add_leaves(
    trees: Trees, splits: Splits, X: np.ndarray, donors: Donors, scratch: _Scratch, totals: np.ndarray
) -> None:
    for tree in range(len(trees.output)):
        if trees.first_leaf[tree + 1] - trees.first_leaf[tree] <= WORD:
            _by_masks(trees, splits, tree, X, donors, scratch, totals)
        else:
            _by_walking(trees, splits, tree, X, donors, scratch.waiting, totals)


@helper
def _by_masks(
    trees: Trees, splits: Splits, tree: int, X: np.ndarray, donors: Donors, scratch: _Scratch, totals: np.ndarray
) -> None:
    kept, given, own, picks = scratch.kept, scratch.given, scratch.own, donors.picks
    kept[:] = 0
    affected, summarised = False, len(scratch.summary) > 0
    for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
        place = donors.place[splits.column[split]]
        if (place >= 0) == summarised:
            mark_right(splits, split, X[splits.column[split]], splits.left_leaves[split], kept)
        if place >= 0:
            if not affected:
                given[:] = 0
                affected = True
            mark_right(splits, split, donors.values[place], splits.left_leaves[split], given)
    if summarised:  # so far `kept` holds what the replaced player ruled out
        once, twice = scratch.summary[tree, 0], scratch.summary[tree, 1]
        for row in range(len(kept)):
            kept[row] = twice[row] | once[row] & ~kept[row]
    for output in range(len(trees.value)):
        value, last = trees.value[output][trees.first_leaf[tree] :], -1
        for number in range(len(picks)):
            total, picked = totals[trees.output[tree] + output, number], picks[number]
            if affected and len(picked) > 1:
                for row in range(len(kept)):
                    total[row] += value[np.uint64(lowest_bit(~(kept[row] | given[picked[row]])))]
                continue
            # All rows share one donor. Neighbours on a grid mostly rule out the same leaves.
            ruled_out = given[picked[0]] if affected else 0
            if ruled_out != last:
                last = ruled_out
                for row in range(len(kept)):
                    own[row] = value[np.uint64(lowest_bit(~(kept[row] | ruled_out)))]
            for row in range(len(kept)):
                total[row] += own[row]


@helper
def _by_walking(
    trees: Trees, splits: Splits, tree: int, X: np.ndarray, donors: Donors, waiting: np.ndarray, totals: np.ndarray
) -> None:
    picks, first_output = donors.picks, trees.output[tree]
    for first in range(0, len(picks), WORD):
        count = min(WORD, len(picks) - first)
        for row in range(X.shape[1]):
            pick = min(row, picks.shape[1] - 1)
            waiting[0, 0], waiting[0, 1], pending = trees.first_node[tree], -1 if count == WORD else (1 << count) - 1, 1
            while pending:
                pending -= 1
                node, sets = np.uint64(waiting[pending, 0]), waiting[pending, 1]
                while trees.right[node] >= 0:
                    split = np.uint64(trees.item[node])
                    column = np.uint64(splits.column[split])
                    if donors.place[column] < 0:
                        right = goes_right(splits, split, X[column, row])
                    else:
                        values, going, rest = donors.values[donors.place[column]], 0, sets
                        while rest:
                            bit = lowest_bit(rest)
                            going |= int(goes_right(splits, split, values[picks[first + bit, pick]])) << bit
                            rest &= rest - 1
                        right = going == sets
                        if going and not right:
                            waiting[pending, 0], waiting[pending, 1] = trees.right[node], going
                            pending += 1
                            sets ^= going
                    node = np.uint64(trees.right[node]) if right else node + np.uint64(1)
                for output in range(len(trees.value)):
                    value, total, rest = trees.value[output, trees.item[node]], totals[first_output + output], sets
                    while rest:
                        total[first + lowest_bit(rest), row] += value
                        rest &= rest - 1
