"""Amounts that do not belong to their rows: high where the features speak for a low one, or the other way round.

A few such labels hardly weaken the target's association with any one column, but stand out against all together.
Everything is a rank within its period, so that a season or inflation does not count.
"""

import numpy as np
import pandas as pd

FAR = 0.4  # the distance between two ranks, from 0 to 1, at which they do not match
PRIOR_ROWS = 10  # shrinks the effect of a rare bin
SWEEPS = 6


def additive_effects(codes: np.ndarray, y: np.ndarray, period: np.ndarray, half: np.ndarray, bins: int) -> np.ndarray:
    """(columns, 2 * bins): what each bin adds to the target's rank, for the rows of each half by those of the other.

    No row is then judged by effects that it helped to fit, as no later row will be.
    """
    ranks = _ranks(y, period)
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


def mismatched(expected: np.ndarray, y: np.ndarray, period: np.ndarray) -> np.ndarray:
    return np.abs(_ranks(expected, period) - _ranks(y, period)) > FAR


def _ranks(values: np.ndarray, period: np.ndarray) -> np.ndarray:
    return (pd.Series(values).groupby(period).rank().to_numpy() - 0.5) / np.bincount(period)[period]
