"""How many rows two tables differ in, and by which column, from a few counters that hold no row.

Each row adds 1 or -1 to one counter, by its hash. Rows that both tables have cancel in the difference, whose sum of
squares then estimates how many do not (Alon, Matias and Szegedy 1996).
"""

from collections.abc import Sequence

import numpy as np

from whybox.data.hashing import mix

COUNTERS = 32  # a power of two


def sketches_of(codes: Sequence[np.ndarray], period: np.ndarray, periods: int) -> np.ndarray:
    """(periods, columns + 1, COUNTERS): of the rows without each column in turn, and last of the whole rows."""

    def hashed(at: int) -> np.ndarray:
        return mix(np.arange(1, 129, dtype=np.uint64), f"column {at}").take(codes[at])

    def sketch(hashes: np.ndarray) -> np.ndarray:
        cells = mix(hashes).view(np.int64)
        cells &= 2 * COUNTERS - 1
        cells += offsets
        counts = np.bincount(cells, minlength=periods * 2 * COUNTERS)
        return counts[::2] - counts[1::2]

    offsets = period * 2 * COUNTERS
    whole = sum(map(hashed, range(len(codes))), np.zeros(len(period), np.uint64))
    found = [*(sketch(whole - hashed(at)) for at in range(len(codes))), sketch(whole)]
    return np.reshape(found, (len(found), periods, COUNTERS)).swapaxes(0, 1).astype(np.int32)


def changed_rows(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """For each column, about how many rows differ in it alone. 0 unless it accounts for most of the difference."""
    *without, whole = ((now - then) ** 2).sum(axis=(0, 2)) / 2
    return np.where(np.array(without) < whole / 3, whole - np.array(without), 0)
