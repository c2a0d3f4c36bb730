"""Following groups of rows and the background together down a tree.

A mix of a row and a background row gets to a node only if no player fails in both. Deep in a large tree few groups
have such a mix left, so the others are dropped on the way. That changes no number.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.jit import inlined, pasted, signed, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees
from whybox.trees.row_sets import Background

# Dropping pays with few groups, or with many leaves.
FEW_GROUPS = 8
MANY_LEAVES = 400

# A live group's record. The background rows whose mixes get this far are held in two words, with the background's even
# words ORed into one and its odd ones into the other. Beyond 128 rows that keeps some groups in vain, but loses none.
PATTERN, GROUP, EVEN, ODD = range(4)


class Path(NamedTuple):
    # Per depth.
    live: np.ndarray  # how many groups are
    failed: np.ndarray  # (depth, words, groups): a pattern, with a bit per slot, or a record if groups are dropped
    end: np.ndarray  # the node after the subtree
    slot: np.ndarray  # that of the player tested just above
    before: np.ndarray  # (depth, background words): `failing` of that player, before the test
    failures: np.ndarray  # (depth, background words, binary digits): how many players each background row fails
    # Per slot.
    player: np.ndarray
    failing: np.ndarray  # (background words, slots): the background rows that fail the player so far

    @classmethod
    def empty(cls, forest: Forest, rows: int, background: Background) -> Path:
        depth, slots, words = forest.depth + 1, forest.path_players, len(background.everyone)
        return cls(
            live=np.zeros(depth, dtype=np.int64),
            failed=np.empty((depth, max(4, slots // WORD + 1), rows), dtype=np.int64),
            end=np.zeros(depth, dtype=np.int64),
            slot=np.zeros(depth, dtype=np.uint32),
            before=np.zeros((depth, words), dtype=np.int64),
            failures=np.zeros((depth, words, int(slots).bit_length()), dtype=np.int64),
            player=np.zeros(slots, dtype=np.int64),
            failing=np.zeros((words, slots), dtype=np.int64),
        )


@pasted
def start_path(trees: Trees, tree: int, groups: int, background: Background, path: Path) -> bool:
    """Stand at the root. Returns whether groups will be dropped."""
    path.live[0], path.end[0], root = groups, trees.first_node[tree + 1], path.failed[0]
    leaves = trees.first_leaf[tree + 1] - trees.first_leaf[tree]
    pruned = (groups <= FEW_GROUPS or leaves >= MANY_LEAVES) and trees.max_players[tree] < WORD
    for word in range(trees.max_players[tree] // WORD + 1):
        root[word][:groups] = 0
    for group in range(groups if pruned else 0):
        root[GROUP, group], root[EVEN, group], root[ODD, group] = group, background.everyone[0], -1
    return pruned


@inlined
def back_up(depth: int, to_depth: int, path: Path) -> None:
    """Undo the steps that led from one depth down to the other."""
    while depth > to_depth:
        for word in range(len(path.failing)):
            path.failing[word, path.slot[unsigned(depth)]] = path.before[unsigned(depth), word]
        depth -= 1


@pasted
def step_down(
    trees: Trees,
    splits: Splits,
    tree: int,
    node: int,
    keys: np.ndarray,
    background: Background,
    pruned: bool,
    path: Path,
) -> int:
    """Step from the node's parent to the node, and return how many groups are live there. With none, stay."""
    parent, here, above = unsigned(trees.parent[node]), unsigned(trees.depth[node]), unsigned(trees.depth[node] - 1)
    slot, split, is_left = unsigned(trees.slot[parent]), unsigned(trees.item[parent]), trees.parent[node] == node - 1
    number = trees.item[parent] - trees.first_split[tree]
    path.end[here] = trees.right[parent] if is_left else path.end[above]
    key, mask, flip = keys[unsigned(number // WORD)], 1 << number % WORD, 0 if is_left else -1
    live, mark = path.live[above], 1 << trees.slot[parent] % WORD
    if pruned:
        even, odd = 0, 0
        for word in range(len(path.failing)):
            passing = background.everyone[word] & ~(path.failing[word, slot] | background.right[split, word] ^ flip)
            even, odd = (even, odd | passing) if word & 1 else (even | passing, odd)
        live = _follow_live(path.failed[above], live, key, mask, mask & flip, mark, even, odd, path.failed[here])
        if live == 0:
            return 0
    else:
        for word in range(trees.max_players[tree] // WORD + 1):
            own_mark = mark if word == trees.slot[parent] // WORD else 0
            _follow_all(path.failed[above, word], key[:live], mask, mask & flip, own_mark, path.failed[here, word])
    path.live[here], path.slot[here], path.player[slot] = live, slot, splits.player[split]
    for word in range(len(path.failing)):
        before, astray = path.failing[word, slot], background.right[split, word] ^ flip
        path.before[here, word], path.failing[word, slot] = before, before | astray
        _count_failures(path.failures[above, word], astray & ~before, path.failures[here, word])
    return live


@pasted
def _count_failures(above: np.ndarray, newly: int, here: np.ndarray) -> None:
    """Add one to the count of each of these rows."""
    for digit in range(len(above)):
        here[digit], newly = above[digit] ^ newly, above[digit] & newly


@pasted
def fewest_failures(failures: np.ndarray, rows: int) -> tuple[int, int]:
    """The lowest count among some background rows, and those that have it."""
    count = 0
    for digit in range(len(failures) - 1, -1, -1):
        without = rows & ~failures[unsigned(digit)]
        all_have_it = signed(without == 0)
        count, rows = 2 * count + all_have_it, without | rows & -all_have_it
    return count, rows


@pasted
def _follow_all(above: np.ndarray, key: np.ndarray, mask: int, wanted: int, mark: int, here: np.ndarray) -> None:
    for group in range(len(key)):
        here[group] = above[group] | (0 if key[group] & mask == wanted else mark)


@pasted
def _follow_live(
    above: np.ndarray,
    count: int,
    key: np.ndarray,
    mask: int,
    wanted: int,
    mark: int,
    even: int,
    odd: int,
    here: np.ndarray,
) -> int:
    """Each group is written to the next free place, which it keeps only if it is live. That needs no branch."""
    groups, patterns, evens, odds, live = here[GROUP], here[PATTERN], here[EVEN], here[ODD], unsigned(0)
    for place in range(count):
        group = above[GROUP, place]
        pattern = above[PATTERN, place] | (0 if key[unsigned(group)] & mask == wanted else mark)
        passes = 0 if pattern & mark else -1
        evens_left, odds_left = above[EVEN, place] & (even | passes), above[ODD, place] & (odd | passes)
        groups[live], patterns[live], evens[live], odds[live] = group, pattern, evens_left, odds_left
        live += unsigned(evens_left | odds_left != 0)
    return signed(live)
