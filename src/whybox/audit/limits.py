"""The one rule by which a figure of the new rows is judged: it may not lie far outside all earlier periods' figures."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

MIN_PERIODS = 3  # with fewer, how the periods differ is unknown
STEP_WEIGHT = 0.7  # the range of the past holds part of the usual step already
WITHOUT_TIME = 0.5  # of the allowance: a table drawn from the same population drifts less than a later period


@dataclass(frozen=True, eq=False)
class Series:
    """One figure for each earlier period, and last for the new rows, on a scale on which its noise is even."""

    kind: str
    column: int | None  # None for a figure of the rows as a whole
    values: np.ndarray
    errors: np.ndarray  # the standard errors of sampling
    allowance: float  # the drift that one period may always bring, as a standard deviation
    side: int  # 1 if only a rise is a fault, -1 if only a fall, 0 if either
    natural: Callable[[np.ndarray], np.ndarray]  # back to a share, a count or the column's unit
    detail: str = ""  # the level, or the columns, that the figure is about
    counted: np.ndarray | None = None  # which earlier periods make up the range. Default: all
    always: float = np.nan  # a value up to which the figure always passes, however little the past has varied
    never: float = np.nan  # a value beyond which any clear departure is a fault, however much the past has varied
    wanders: bool = True  # False for a score of each period against the others: its range holds all of its steps


@dataclass(frozen=True, eq=False)
class Judged:
    series: Series
    low: float
    high: float
    usual: float
    periods: int  # how many earlier ones have the figure

    @property
    def value(self) -> float:
        return float(self.series.values[-1])

    @property
    def rose(self) -> bool:
        return self.value > self.usual

    @property
    def excess(self) -> float:
        """The distance from the usual value, as a multiple of the limit's."""
        room = self.high - self.usual if self.rose else self.usual - self.low
        return abs(self.value - self.usual) / max(room, 1e-300)


def sigmas(chance: float) -> float:
    return NormalDist().inv_cdf(1 - min(max(chance, 1e-12), 0.1))


def judged(series: Series, chance: float, *, over_time: bool) -> Judged | None:
    """The band that the past allows: its whole range, and a margin that chance exceeds this seldom.

    The margin joins the new rows' sampling error, the usual step from one period to the next, and the allowance.
    None if the figure is unknown.
    """
    known = np.isfinite(series.values[:-1]) & np.isfinite(series.errors[:-1])
    past, errors, error = series.values[:-1][known], series.errors[:-1][known], series.errors[-1]
    if not len(past) or not np.isfinite(series.values[-1] + error):
        return None
    z = sigmas(chance / (1 if series.side else 2))
    weights = 1 / np.maximum(errors, 1e-150) ** 2
    weights /= weights.max()
    mean = float(np.average(past, weights=weights))
    if over_time and len(past) >= MIN_PERIODS:
        # What a period's figure owes to its few rows must not pass for a change in the world.
        shrunk = past - np.clip(past - mean, -errors, errors)
        counted = slice(None) if series.counted is None or not series.counted[known].any() else series.counted[known]
        steps = np.abs(np.diff(past[counted] if series.side > 0 and len(past[counted]) > 1 else past)) / np.sqrt(2)
        # A single break, such as one that a person has accepted, must not blind the check afterwards.
        typical = np.mean(np.minimum(steps, 3 * np.median(steps)) ** 2) - np.median(errors) ** 2
        drift = np.hypot(series.allowance, series.wanders * STEP_WEIGHT * np.sqrt(max(typical, 0)))
        trend = shrunk[-1] + (shrunk[-1] - shrunk[-2])  # a movement that is under way may go on
        reached = np.append(shrunk[counted], trend)
        low, high, usual = reached.min(), reached.max(), float(np.median(past[counted]))
    else:
        error = np.hypot(error, errors.min() / np.sqrt(weights.sum()))
        drift = series.allowance * (1.5 if over_time else WITHOUT_TIME)
        low, high, usual = (past.min(), past.max(), mean) if over_time else (mean, mean, mean)
    margin = z * np.hypot(error, drift)
    lowest, highest = low - margin, high + margin
    if series.side < 0:
        lowest = np.fmin(np.fmax(lowest, np.minimum(series.never, low - z * error)), series.always)
    elif series.side > 0:
        highest = np.fmin(highest, np.maximum(series.never, high + z * error))
    return Judged(
        series, -np.inf if series.side > 0 else lowest, np.inf if series.side < 0 else highest, usual, len(past)
    )
