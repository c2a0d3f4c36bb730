"""Which way rows go at splits, and which rows one tree cannot tell apart."""

from typing import NamedTuple

import numpy as np

from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, NEAR_ZERO, ZERO_IS_MISSING
from whybox.trees.jit import helper, inlined, pasted, unsigned
from whybox.trees.layout import WORD, Forest, Splits, Trees

FEW_ROWS = 4  # for so few, calling a vectorised loop costs more than it saves
_SCRAMBLE = 0x1E3779B97F4A7C15  # an odd number without pattern, for multiplicative hashing


@inlined
def goes_right(splits: Splits, split: int, value: float) -> bool:
    rule = splits.rule[split]
    if value != value or (rule & ZERO_IS_MISSING and abs(value) <= NEAR_ZERO):
        return not rule & MISSING_LEFT
    if rule < CATEGORY:
        return value > splits.threshold[split]
    number = int(splits.threshold[split])
    start = splits.set_start[number]
    if not -1 < value < 32 * (splits.set_start[number + 1] - start):
        return True
    return not splits.set_bits[start + (int(value) >> 5)] >> (int(value) & 31) & 1


@helper
def mark_right(splits: Splits, split: int, values: np.ndarray, bits: int, marks: np.ndarray) -> None:
    """Set `bits` in the mark of each row that goes right. The first two loops are the usual ones, and vectorise."""
    rule, threshold = splits.rule[split], splits.threshold[split]
    if rule == MISSING_LEFT:
        for row in range(len(values)):
            marks[row] |= bits if values[row] > threshold else 0
    elif rule == 0:
        for row in range(len(values)):
            marks[row] |= 0 if values[row] <= threshold else bits
    else:
        for row in range(len(values)):
            marks[row] |= bits if goes_right(splits, split, values[row]) else 0


@pasted
def _write_keys(trees: Trees, splits: Splits, tree: int, X: np.ndarray, keys: np.ndarray) -> int:
    """A row's key has a bit for each split of the tree, set if it goes right. Returns the number of words."""
    first, count = trees.first_split[tree], trees.first_split[tree + 1] - trees.first_split[tree]
    for number in range(count):
        marks = keys[number // WORD]
        if number % WORD == 0:
            marks[:] = 0
        split, column = unsigned(first + number), unsigned(splits.column[first + number])
        if len(marks) > FEW_ROWS:
            mark_right(splits, first + number, X[column], 1 << number % WORD, marks)
            continue
        for row in range(len(marks)):
            marks[row] |= int(goes_right(splits, split, X[column, row])) << number % WORD
    return (count + WORD - 1) // WORD


class Groups(NamedTuple):
    """Rows with the same key get the same values from a tree, so only one of each group is computed."""

    keys: np.ndarray  # (words, rows): the groups' keys stand first
    of_row: np.ndarray
    table: np.ndarray  # open addressing, from a key's hash to its group

    @classmethod
    def empty(cls, forest: Forest, rows: int) -> Groups:
        table = np.empty(4 << rows.bit_length(), dtype=np.int32)
        return cls(np.empty((forest.key_words, rows), dtype=np.int64), np.empty(rows, dtype=np.uint32), table)


@helper
def group_rows(trees: Trees, splits: Splits, tree: int, X: np.ndarray, groups: Groups) -> int:
    """Fill `groups` for one tree, and return how many there are."""
    keys, table, of_row = groups.keys, groups.table, groups.of_row
    words = _write_keys(trees, splits, tree, X, keys)
    tests = trees.first_split[tree + 1] - trees.first_split[tree]
    count = 0
    if tests < 30 and 1 << tests <= len(table):  # the key can be its own place, as in CatBoost's trees
        table[: 1 << tests] = -1
        first = keys[0]
        for row in range(len(of_row)):
            key = unsigned(first[row])
            if table[key] < 0:
                table[key], first[count] = count, first[row]
                count += 1
            of_row[row] = table[key]
        return count
    table[:] = -1
    for row in range(len(of_row)):
        place = 0
        for word in range(words):
            place = (place ^ keys[word, row] ^ keys[word, row] >> 29) * _SCRAMBLE
        place >>= 40
        while True:
            place &= len(table) - 1
            group = table[place]
            if group < 0:
                group = table[place] = count
                for word in range(words):
                    keys[word, count] = keys[word, row]
                count += 1
                break
            word = 0
            while word < words and keys[word, group] == keys[word, row]:
                word += 1
            if word == words:
                break
            place += 1
        of_row[row] = group
    return count
