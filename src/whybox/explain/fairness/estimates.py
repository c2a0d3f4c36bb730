"""Rates and means with intervals, and the intervals of their differences and ratios."""

from typing import NamedTuple

import numpy as np
from scipy import special

from whybox.core.weighting import MIN_INTERVAL_ROWS, effective_rows
from whybox.explain.evaluator import mean_and_variance

TAIL = 0.025  # the chance of lying beyond one end of a 95% interval


class Estimate(NamedTuple):
    value: float
    effective_rows: float
    standard_error: float  # NaN for a rate, whose interval follows from its rows


def mean_of(values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> Estimate:
    if not len(values):
        return Estimate(np.nan, 0.0, np.nan)
    mean, variance = mean_and_variance(values[:, None], weights / weights.sum(), groups)
    return Estimate(float(mean[0]), effective_rows(len(values), weights, groups), float(np.sqrt(variance[0])))


def rate_of(flags: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """Rows in groups count as many independent ones as would give the same variance (Korn and Graubard 1998)."""
    _, rows, error = mean_of(flags.astype(float), weights, groups)
    rate = float(np.average(flags, weights=weights)) if len(flags) else np.nan
    if groups is not None and rows >= MIN_INTERVAL_ROWS and 0 < rate < 1:
        rows = np.clip(rate * (1 - rate) / max(error**2, 1e-300), rows, effective_rows(len(flags), weights))
    return Estimate(rate, float(rows), np.nan)


class Bounds(NamedTuple):
    """Values with their intervals. Where there is no honest interval, it is infinite."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, value: np.ndarray, rows: np.ndarray, error: np.ndarray, tail: float = TAIL) -> Bounds:
        """Wilson's interval for a rate, which holds for few rows and at 0 and 1 too. Student's for a mean."""
        rows = np.where(rows > 0, rows, np.nan)
        pull = special.ndtri(tail) ** 2 / rows
        middle = (value + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * np.abs(value * (1 - value)) + pull**2 / 4) / (1 + pull)
        margin = np.where(rows >= MIN_INTERVAL_ROWS, -special.stdtrit(rows - 1, tail) * error, np.inf)
        is_rate = np.isnan(error)
        low = np.where(is_rate, np.minimum(np.maximum(middle - reach, 0), value), value - margin)
        high = np.where(is_rate, np.maximum(np.minimum(middle + reach, 1), value), value + margin)
        return cls(value, low, high)

    def take(self, positions: np.ndarray) -> Bounds:
        return Bounds(*(part[positions] for part in self))

    def minus(self, other: Bounds) -> Bounds:
        """The interval of a difference, from those of its two sides (Newcombe 1998)."""
        value = self.value - other.value
        below = np.hypot(self.value - self.low, other.high - other.value)
        above = np.hypot(self.high - self.value, other.value - other.low)
        return Bounds(value, value - below, value + above)

    def over(self, other: Bounds) -> Bounds:
        """The same for a ratio of rates (Donner and Zou 2012)."""
        with np.errstate(divide="ignore", invalid="ignore"):  # a rate may be 0
            return Bounds(self.value / other.value, _least_ratio(self, other), 1 / _least_ratio(other, self))


def _least_ratio(top: Bounds, bottom: Bounds) -> np.ndarray:
    """The smaller root of a quadratic, in the form that stays exact when its leading term vanishes."""
    product, constant = top.value * bottom.value, top.low * (2 * top.value - top.low)
    leading = bottom.high * (2 * bottom.value - bottom.high)
    return np.where(top.low > 0, constant / (product + np.sqrt((product**2 - constant * leading).clip(0))), 0.0)
