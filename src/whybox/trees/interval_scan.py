"""Each row's prediction with every replacement in turn, as steps from one replacement to the next.

A row can leave its own leaf only for the few that its kept columns allow, and each of those is reached by a run of
replacements, or a few runs. So it takes a step up where a run starts and a step down where it ends. The cost follows
the number of such leaves, and hardly depends on how many replacements or shuffles there are.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.bit_vectors import Marks
from whybox.trees.decisions import mark_right
from whybox.trees.jit import count_bits, helper, kernel, lowest_bit, pasted, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.replacements import Replacements
from whybox.trees.row_sets import RowSets, list_members

CROWDED = 10  # where more than one row in so many can visit a leaf, going through all rows is quicker than listing


class Positions(NamedTuple):
    """Where some rows go in every tree. A scan starts from this."""

    leaf: np.ndarray  # (trees, rows)
    sets: RowSets  # of no rows if the trees are symmetric, because then a leaf tells every decision

    @classmethod
    def of(cls, forest: Forest, marks: Marks, X: np.ndarray) -> Positions:
        rows = X.shape[1]
        found = cls(
            np.zeros((len(marks.fits), rows), np.uint16), RowSets.of(forest, X[:, : 0 if marks.symmetric else rows])
        )
        if marks.symmetric:
            _number_leaves(forest.trees, forest.splits, marks, X, np.empty(rows, dtype=np.int64), found.leaf)
        else:
            reach = np.tile(found.sets.everyone, (forest.depth + 1, 1))
            _send_down(forest.trees, found, reach, *np.empty((2, rows), dtype=np.uint32))
        return found

    @staticmethod
    def bytes_per_row(forest: Forest, marks: Marks) -> int:
        return 2 * len(marks.fits) + (0 if marks.symmetric else int(forest.trees.first_split[-1]) // 8)


@kernel
def _number_leaves(
    trees: Trees, splits: Splits, marks: Marks, X: np.ndarray, words: np.ndarray, leaf: np.ndarray
) -> None:
    for tree in range(len(leaf)):
        words[:], numbers = 0, leaf[tree]
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            mark_right(splits, split, X[splits.column[split]], marks.going_right[split], words)
        for row in range(len(words)):
            numbers[row] = words[row]


@kernel
def _send_down(trees: Trees, found: Positions, reach: np.ndarray, starts: np.ndarray, members: np.ndarray) -> None:
    for tree in range(len(found.leaf)):
        leaf = found.leaf[tree]
        for node in range(trees.first_node[tree] + 1, trees.first_node[tree + 1]):
            depth, parent = trees.depth[node], trees.parent[node]
            above, here, right = reach[depth - 1], reach[depth], found.sets.right[trees.item[parent]]
            flip = -1 if parent == node - 1 else 0
            for word in range(len(here)):
                here[word] = above[word] & (right[word] ^ flip)
            if trees.right[node] < 0:
                number = trees.item[node] - trees.first_leaf[tree]
                for row in members[: list_members(here, starts, members)]:
                    leaf[row] = number


@kernel
def add_own_leaves(trees: Trees, values: np.ndarray, leaf: np.ndarray, totals: np.ndarray) -> None:
    """Add to (outputs, rows)."""
    for tree in range(len(leaf)):
        for part in range(len(values)):
            add_looked_up(totals[trees.output[tree] + part], values[part][trees.first_leaf[tree] :], leaf[tree])


@helper
def add_looked_up(totals: np.ndarray, table: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(totals)):
        totals[row] += table[places[row]]


def scan(
    forest: Forest,
    marks: Marks,
    values: np.ndarray,
    positions: Positions,
    own: np.ndarray,
    replacements: Replacements,
    indices: np.ndarray,
    last_is_own: bool,
) -> np.ndarray:
    """From the rows' `own` totals, (outputs, rows), to (outputs, sets, rows). `indices` is (sets, rows) or (sets, 1).

    If the last set gives each row its own values, that saves finding the step from there to the first replacement.
    """
    trees, splits, count, (outputs, rows) = forest.trees, forest.splits, replacements.values.shape[1], own.shape
    steps, first = np.zeros((outputs, count, rows), dtype=np.int64), int(last_is_own)
    if marks.symmetric:
        words = np.zeros((len(marks.fits), 1 + count), dtype=np.int64)
        _symmetric_words(trees, splits, marks, replacements, words)
        _symmetric_steps(
            trees, values, positions.leaf, words, first, np.empty((2, forest.leaves), dtype=np.int64), steps
        )
    else:
        candidates = RowSets.of(forest, replacements.values, replacements.place)
        candidates.everyone[0] &= ~first
        path = _Path.empty(forest, positions, candidates)
        _steps(trees, splits, values, positions, replacements.place, candidates, path, steps)
    totals = np.empty((outputs, len(indices), rows), dtype=np.int64)
    _climb(steps, indices, totals)
    totals += own[:, None] - totals[:, -1:] if last_is_own else own[:, None]
    return totals


class _Path(NamedTuple):
    # Per depth.
    allowed: np.ndarray  # the rows whose kept columns lead here
    own: np.ndarray  # those that come here with their own values
    reaching: np.ndarray  # the replacements whose columns lead here
    below_replaced: np.ndarray  # whether a replaced column is tested above
    end: np.ndarray  # the node after the subtree
    # Per node of the tree.
    tests_replaced: np.ndarray  # here or below
    # Per row.
    starts: np.ndarray
    members: np.ndarray
    change: np.ndarray
    # Per output of a leaf.
    own_value: np.ndarray  # of each row's own leaf
    valued: np.ndarray  # the tree for which that is filled in

    @classmethod
    def empty(cls, forest: Forest, positions: Positions, candidates: RowSets) -> _Path:
        depth, rows, parts = forest.depth + 1, WORD * len(positions.sets.everyone), len(forest.trees.value)
        return cls(
            allowed=np.tile(positions.sets.everyone, (depth, 1)),
            own=np.tile(positions.sets.everyone, (depth, 1)),
            reaching=np.full((depth, len(candidates.everyone)), -1, dtype=np.int64),
            below_replaced=np.zeros(depth, dtype=np.bool_),
            end=np.empty(depth, dtype=np.int64),
            tests_replaced=np.empty(2 * forest.leaves, dtype=np.bool_),
            starts=np.empty(rows, dtype=np.uint32),
            members=np.empty(rows, dtype=np.uint32),
            change=np.empty(rows, dtype=np.int64),
            own_value=np.empty((parts, rows), dtype=np.int64),
            valued=np.full(parts, -1),
        )


@kernel
def _steps(
    trees: Trees,
    splits: Splits,
    values: np.ndarray,
    positions: Positions,
    place: np.ndarray,
    candidates: RowSets,
    path: _Path,
    steps: np.ndarray,
) -> None:
    tests = path.tests_replaced
    for tree in range(len(trees.output)):
        root, end = trees.first_node[tree], trees.first_node[tree + 1]
        for node in range(end - 1, root - 1, -1):
            right = trees.right[node]
            tests[node - root] = right >= 0 and (
                (place[splits.column[trees.item[node]]] >= 0) | tests[node + 1 - root] | tests[right - root]
            )
        node, path.end[0] = root + 1 if tests[0] else end, end
        while node < end:
            depth, parent = trees.depth[node], trees.parent[node]
            split, is_left = trees.item[parent], parent == node - 1
            replaced = place[splits.column[split]] >= 0
            path.end[depth] = trees.right[parent] if is_left else path.end[depth - 1]
            path.below_replaced[depth] = replaced or path.below_replaced[depth - 1]
            if not (path.below_replaced[depth] or tests[node - root]):
                node = path.end[depth]
                continue
            _descend(depth, -1 if is_left else 0, replaced, positions.sets.right[split], candidates.right[split], path)
            if trees.right[node] < 0:
                _step_to_leaf(trees, tree, node, values, positions.leaf[tree], candidates.everyone, path, steps)
            node += 1


@pasted
def _descend(
    depth: int, flip: int, replaced: bool, rows_right: np.ndarray, replacements_right: np.ndarray, path: _Path
) -> None:
    free = -1 if replaced else 0
    allowed, own, allowed_above, own_above = (
        path.allowed[depth],
        path.own[depth],
        path.allowed[depth - 1],
        path.own[depth - 1],
    )
    for word in range(len(own)):
        coming = rows_right[word] ^ flip
        allowed[word], own[word] = allowed_above[word] & (coming | free), own_above[word] & coming
    for word in range(len(replacements_right)):
        path.reaching[depth, word] = path.reaching[depth - 1, word] & (replacements_right[word] ^ flip | ~free)


@pasted
def _step_to_leaf(
    trees: Trees,
    tree: int,
    node: int,
    values: np.ndarray,
    own_leaf: np.ndarray,
    scanned: np.ndarray,
    path: _Path,
    steps: np.ndarray,
) -> None:
    depth, count = trees.depth[node], 0
    visitors, own = path.allowed[depth], path.own[depth]
    for word in range(len(own)):
        visitors[word] &= ~own[word]
        count += count_bits(visitors[word])
    if count == 0:
        return
    crowded = count * CROWDED > len(own_leaf)
    rows, change = path.members[: 0 if crowded else list_members(visitors, path.starts, path.members)], path.change
    for part in range(len(values)):
        value, here = values[part][trees.first_leaf[tree] :], values[part, trees.item[node]]
        for number in range(len(rows)):
            change[number] = here - value[own_leaf[rows[number]]]
        if crowded:
            own_value = path.own_value[part]
            for row in range(len(own_leaf) if path.valued[part] != tree else 0):
                own_value[row] = value[own_leaf[row]]
            path.valued[part] = tree
            _change_all(visitors, here, own_value, change)
        _add_at_edges(path.reaching[depth], scanned, rows, change, steps[trees.output[tree] + part])


@helper
def _change_all(visitors: np.ndarray, here: int, own_value: np.ndarray, change: np.ndarray) -> None:
    for word in range(len(visitors)):
        bits, first = visitors[word], unsigned(word * WORD)
        for bit in range(WORD):
            row = first + unsigned(bit)
            change[row] = here - own_value[row] & -(bits >> bit & 1)


@pasted
def _add_at_edges(
    reaching: np.ndarray, scanned: np.ndarray, rows: np.ndarray, change: np.ndarray, steps: np.ndarray
) -> None:
    """Step up where a run of replacements starts, and down after it. With no `rows`, `change` is that of all rows."""
    carry = 0
    for word in range(len(reaching)):
        inside = reaching[word]
        edges, carry = (inside ^ (inside << 1 | carry)) & scanned[word], inside >> WORD - 1 & 1
        while edges:
            bit, edges = lowest_bit(edges), edges & edges - 1
            step, down = steps[word * WORD + bit], (inside >> bit & 1) - 1  # all bits set, or none
            for number in range(len(rows)):
                step[rows[number]] += (change[number] ^ down) - down
            for row in range(0 if len(rows) else len(step)):
                step[row] += (change[row] ^ down) - down


@kernel
def _symmetric_words(trees: Trees, splits: Splits, marks: Marks, replacements: Replacements, words: np.ndarray) -> None:
    """Per tree: the bits of a leaf's number that the replacements decide, and then each replacement's word."""
    for tree in range(len(words)):
        for split in range(trees.first_split[tree], trees.first_split[tree + 1]):
            place = replacements.place[splits.column[split]]
            if place >= 0:
                words[tree, 0] |= marks.going_right[split]
                mark_right(splits, split, replacements.values[place], marks.going_right[split], words[tree][1:])


@kernel
def _symmetric_steps(
    trees: Trees,
    values: np.ndarray,
    own_leaf: np.ndarray,
    words: np.ndarray,
    first: int,
    tables: np.ndarray,
    steps: np.ndarray,
) -> None:
    """In a symmetric tree all rows of one leaf take the same step."""
    for replacement in range(first, steps.shape[1]):
        for output in range(len(steps)):
            step, waiting = steps[output, replacement], -1  # trees go in twos, which saves every other write
            for tree in range(len(words)):
                replaced, old, new = words[tree, 0], words[tree, replacement], words[tree, replacement + 1]
                part = output - trees.output[tree]
                if replaced == 0 or (replacement and new == old) or not 0 <= part < len(values):
                    continue
                value = values[part][trees.first_leaf[tree] : trees.first_leaf[tree + 1]]
                table = tables[int(waiting >= 0)]
                for leaf in range(len(value)):
                    kept = leaf & ~replaced
                    table[leaf] = value[unsigned(kept | new)] - value[unsigned(kept | old if replacement else leaf)]
                if waiting >= 0:
                    _add_both(step, tables[0], own_leaf[waiting], table, own_leaf[tree])
                waiting = tree if waiting < 0 else -1
            if waiting >= 0:
                add_looked_up(step, tables[0], own_leaf[waiting])


@helper
def _add_both(step: np.ndarray, one: np.ndarray, in_one: np.ndarray, other: np.ndarray, in_other: np.ndarray) -> None:
    for row in range(len(step)):
        step[row] += one[in_one[row]] + other[in_other[row]]


@kernel
def _climb(steps: np.ndarray, indices: np.ndarray, totals: np.ndarray) -> None:
    for output in range(len(steps)):
        heights = steps[output]
        for replacement in range(1, len(heights)):
            height, before = heights[replacement], heights[replacement - 1]
            for row in range(len(height)):
                height[row] += before[row]
        for number in range(len(indices)):
            total, selected = totals[output, number], indices[number]
            if len(selected) == 1:
                height = heights[selected[0]]
                for row in range(len(total)):
                    total[row] = height[row]
            else:
                for row in range(len(total)):
                    total[row] = heights[selected[row], row]
