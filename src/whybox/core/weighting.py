"""How much a set of weighted rows is worth, and how to sample it."""

import numpy as np

MIN_INTERVAL_ROWS = 10  # effective rows; fewer say too little about their own spread


def effective_rows(rows: int, weights: np.ndarray | None, groups: np.ndarray | None = None) -> float:
    """How many rows of equal weight would give a mean as precise (Kish 1965). With `groups`, each counts as a row."""
    if groups is not None:
        weights = group_sums(np.ones(rows) if weights is None else weights, groups)
    if weights is None:
        return float(rows)
    if not weights.any():
        return 0.0
    scaled = weights / weights.max()  # or the squares of extreme weights would overflow
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def group_sums(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A sum per group. Rows of one group err together, so their influences on a score add up before squaring."""
    return values if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], values)


def weighted_sample(weights: np.ndarray, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` distinct rows in their order, and new weights with which they stand for all rows.

    This is priority sampling (Duffield, Lund and Thorup 2007). A plain sample would mostly miss the few rows that
    carry a large part of the weight.
    """
    counted = np.flatnonzero(weights)
    if len(counted) <= size:
        return counted, weights[counted]
    priority = weights[counted] / (1 - np.random.default_rng(seed).random(len(counted)))
    order = np.argpartition(-priority, size)
    rows = counted[np.sort(order[:size])]
    return rows, np.maximum(weights[rows], priority[order[size]])
