"""Counts, totals and sums of squares that add up over batches without losing precision."""

import numpy as np


def spread_of(numbers: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """(3, groups): how many numbers each group has, their total, and their sum of squares about its own mean."""
    count, total = np.bincount(group, minlength=groups), np.bincount(group, numbers, groups)
    deviations = numbers - (total / count.clip(1))[group]
    return np.array([count, total, np.bincount(group, np.square(deviations, out=deviations), groups)])


def pooled(spreads: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """The same for unions of those groups: the squares within each, and those between their means."""
    count, total, within = (np.bincount(group, part, groups) for part in spreads)
    between = spreads[0] * (spreads[1] / spreads[0].clip(1) - (total / count.clip(1))[group]) ** 2
    return np.array([count, total, within + np.bincount(group, between, groups)])
