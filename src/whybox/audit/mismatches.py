"""Amounts that do not belong to their rows: high where the features speak for a low one, or the other way round.

A few such labels hardly weaken the target's association with any one column, but stand out against all together.
Everything is a rank within its period, so that a season or inflation does not count.
"""

from dataclasses import dataclass

import numpy as np

FAR = 0.4  # the distance between two ranks, from 0 to 1, at which they do not match
PRIOR_ROWS = 10  # shrinks the effect of a rare bin
SWEEPS = 6
THINNED_VALUES = 1000


def additive_effects(codes: np.ndarray, y: np.ndarray, period: np.ndarray, half: np.ndarray, bins: int) -> np.ndarray:
    """(columns, 2 * bins): what each bin adds to the target's rank, for the rows of each half by those of the other.

    No row is then judged by effects that it helped to fit, as no later row will be.
    """
    ranks = Ranks.of(y, period, period.max() + 1).at(y, period)
    return np.hstack([_backfitted(codes[:, rows], ranks[rows], period[rows], bins) for rows in (half, ~half)])


def _backfitted(codes: np.ndarray, residual: np.ndarray, period: np.ndarray, bins: int) -> np.ndarray:
    effects = np.zeros((len(codes), bins))
    for _ in range(SWEEPS):
        residual -= np.bincount(period, residual)[period] / np.bincount(period)[period]
        for own, column in zip(effects, codes, strict=True):
            residual += own[column]
            own[:] = np.bincount(column, residual, bins) / (np.bincount(column, minlength=bins) + PRIOR_ROWS)
            residual -= own[column]
    return effects


@dataclass(frozen=True, eq=False)
class Ranks:
    """The values of each period, in their order."""

    values: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, values: np.ndarray, period: np.ndarray, periods: int) -> Ranks:
        return cls(tuple(np.sort(values[rows]) for rows in _by_period(period, periods)))

    def thinned(self) -> Ranks:
        steps = (len(own) // THINNED_VALUES + 1 for own in self.values)
        return Ranks(tuple(own[step // 2 :: step].copy() for own, step in zip(self.values, steps, strict=True)))

    def at(self, values: np.ndarray, period: np.ndarray) -> np.ndarray:
        """The share of its period's values that lie below each of these. An equal one counts half."""
        found = np.zeros(len(values))
        for known, rows in zip(self.values, _by_period(period, len(self.values)), strict=True):
            below, up_to = known.searchsorted(values[rows], "left"), known.searchsorted(values[rows], "right")
            found[rows] = (below + up_to) / 2 / max(len(known), 1)
        return found


def _by_period(period: np.ndarray, periods: int) -> list[np.ndarray]:
    order = np.argsort(period.astype(np.min_scalar_type(periods)), kind="stable")  # narrow numbers sort by radix
    return np.split(order, np.cumsum(np.bincount(period, minlength=periods))[:-1])
