"""Leaf values as whole numbers, whose sum does not depend on the order of adding.

So a prediction can be updated for the few trees that a change affects, and rows that reach the same leaves still tie
exactly, as they do in the model itself. Scores of ranks depend on that.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.layout import Trees

BITS = 61  # of the largest possible sum; the difference of two sums must still fit a signed word
LEFT_OVER = 1e-10  # of a small leaf


class Digit(NamedTuple):
    unit: float
    value: np.ndarray  # as `Trees.value`, in units


def digits(trees: Trees) -> list[Digit]:
    """Parts that add up to the leaves. One is enough, unless some leaves are millions of times the size of others."""
    rest, parts = trees.value, []
    sizes = np.abs(rest[rest != 0])
    small = np.partition(sizes, len(sizes) // 10)[len(sizes) // 10] if len(sizes) else 0.0
    while True:
        largest_sum = np.maximum.reduceat(np.abs(rest).max(axis=0), trees.first_leaf[:-1]).sum()
        unit = max(2.0 ** (int(np.frexp(largest_sum)[1]) - BITS), float(np.finfo(float).smallest_subnormal))
        whole = np.rint(rest / unit)
        parts.append(Digit(unit, whole.astype(np.int64)))
        rest = rest - whole * unit
        if not np.abs(rest).max() > LEFT_OVER * small:
            return parts
