"""Where credit is added up: per group within one tree, then per row over all trees.

An entry is one output of one player, or of one pair of players. A tree touches few of them.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.jit import helper, inlined, kernel, unsigned

ROWS_TURNED = 8  # at a time from the accumulator's layout to the result's: a cache line of each entry


class Accumulator(NamedTuple):
    totals: np.ndarray  # (lines, rows), in the order of first use, so that unused entries take up no memory
    line_of: np.ndarray  # per entry; -1 if no tree has touched it
    buffers: np.ndarray  # (buffers, groups): the current tree's credit
    buffer_of: np.ndarray  # per entry; -1 if the current tree has not touched it
    entry_of: np.ndarray  # per buffer
    open_buffers: np.ndarray  # one number
    open_lines: np.ndarray  # one number

    @classmethod
    def empty(cls, entries: int, rows: int) -> Accumulator:
        return cls(
            totals=np.empty((entries, rows)),
            line_of=np.full(entries, -1, dtype=np.int64),
            buffers=np.empty((entries, rows)),
            buffer_of=np.full(entries, -1, dtype=np.int64),
            entry_of=np.empty(entries, dtype=np.int64),
            open_buffers=np.zeros(1, dtype=np.int64),
            open_lines=np.zeros(1, dtype=np.int64),
        )


@inlined
def pair_number(first: int, second: int) -> int:
    """The place in a lower triangle, row by row, its diagonal included."""
    high = max(first, second)
    return high * (high + 1) // 2 + min(first, second)


@inlined
def buffer(accumulator: Accumulator, entry: int, groups: int) -> int:
    """The number of the entry's buffer, which is cleared when the current tree first asks for it."""
    if accumulator.buffer_of[unsigned(entry)] < 0:
        number = accumulator.open_buffers[0]
        accumulator.buffer_of[entry], accumulator.entry_of[number] = number, entry
        accumulator.buffers[number][:groups] = 0.0
        accumulator.open_buffers[0] += 1
    return unsigned(accumulator.buffer_of[unsigned(entry)])


@helper
def flush(accumulator: Accumulator, group_of_row: np.ndarray) -> None:
    """Add the current tree's credit to each row's totals, and clear the buffers."""
    for number in range(accumulator.open_buffers[0]):
        entry = accumulator.entry_of[number]
        if accumulator.line_of[entry] < 0:
            accumulator.line_of[entry] = accumulator.open_lines[0]
            accumulator.totals[accumulator.line_of[entry]][:] = 0.0
            accumulator.open_lines[0] += 1
        add_gathered(accumulator.totals[accumulator.line_of[entry]], accumulator.buffers[number], group_of_row, 1.0)
        accumulator.buffer_of[entry] = -1
    accumulator.open_buffers[0] = 0


@inlined
def add_gathered(target: np.ndarray, source: np.ndarray, indices: np.ndarray, factor: float) -> None:
    for position in range(len(indices)):
        target[position] += factor * source[indices[position]]


def write_pairs(accumulator: Accumulator, features: np.ndarray, divisor: float, out: np.ndarray) -> None:
    """Fill (rows, features, features, outputs), which is contiguous and holds zeros."""
    cells, lines = np.empty((2, 2 * accumulator.open_lines[0]), dtype=np.uint32)
    turned = np.empty((ROWS_TURNED, accumulator.open_lines[0]))
    _write_pairs(accumulator, features, *out.shape[2:], 1 / divisor, cells, lines, turned, out.reshape(len(out), -1))


@kernel
def _write_pairs(
    accumulator: Accumulator,
    features: np.ndarray,
    width: int,
    outputs: int,
    scale: float,
    cells: np.ndarray,
    lines: np.ndarray,
    turned: np.ndarray,
    out: np.ndarray,
) -> None:
    """The cells are listed first, so that the result, which can take gigabytes, is written from front to back."""
    count = 0
    for first in range(len(features)):
        for second in range(len(features)):
            for output in range(outputs):
                line = accumulator.line_of[pair_number(first, second) * outputs + output]
                if line < 0:
                    continue
                cells[count], lines[count] = (features[first] * width + features[second]) * outputs + output, line
                count += 1
                # Until here, a player's own entry has held its whole SHAP value.
                own = accumulator.totals[accumulator.line_of[pair_number(first, first) * outputs + output]]
                for row in range(0 if first == second else len(own)):
                    own[row] -= accumulator.totals[line, row]
    for start in range(0, len(out), ROWS_TURNED):
        rows = min(ROWS_TURNED, len(out) - start)
        for line in range(turned.shape[1]):
            totals = accumulator.totals[line][start:]
            for row in range(rows):
                turned[row, line] = scale * totals[row]
        for row in range(rows):
            target, source = out[start + row], turned[row]
            for number in range(count):
                target[cells[number]] = source[lines[number]]
