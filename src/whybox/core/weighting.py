"""How much a set of weighted rows is worth, how to sample it, and its moments."""

from collections.abc import Callable

import numpy as np

Z95 = 1.959963984540054  # standard errors on each side of a normal 95% interval
CELLS_PER_BLOCK = 4_000_000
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
    """A sum per group, in order. Rows of one group err together, so their influences add up before squaring."""
    if groups is None:
        return values
    distinct, codes = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(sums, codes, values)
    return sums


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


def moments(block: Callable[[slice], np.ndarray], width: int, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and covariance of a matrix that `block` gives a slice of rows at a time, as (width, rows)."""
    step = max(256, CELLS_PER_BLOCK // max(width, 1))
    sums, products, origin = np.zeros(width), np.zeros((width, width)), np.zeros(width)
    for start in range(0, len(shares), step):
        rows = slice(start, start + step)
        values, root = np.array(block(rows), dtype=float), np.sqrt(shares[rows])
        if not start:
            # Measured from an observed, central value: a large offset costs no digits, and a constant becomes zero.
            origin = np.sort(values[:, :101], axis=1)[:, min(values.shape[1], 101) // 2]
        values -= origin[:, None]
        values *= root
        sums += values @ root
        products += values @ values.T
    return origin + sums, products - np.outer(sums, sums)


def standardised(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlation matrix, with zeros for constants, and the standard deviations."""
    spread = np.sqrt(np.diag(covariance).clip(0))
    divisor = np.where(spread > 0, spread, np.inf)
    return covariance / divisor / divisor[:, None], spread
