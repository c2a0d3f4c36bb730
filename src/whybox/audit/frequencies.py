"""How often values and whole rows recur in each period, in memory that does not grow with the table.

One batch gives exact figures. Where batches are added up, the rarest values are forgotten, and copies that lie in
different batches are estimated from the rows with the lowest hashes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

COMMON_VALUES = 64  # kept for each period
KEPT_HASHES, MIN_PERIOD_HASHES = 500_000, 1000
_PERIOD_BITS = np.uint64(20)
_HASH_BITS = np.uint64(64) - _PERIOD_BITS
_HASHES = np.uint64(1) << _HASH_BITS


def _counted(hashes: np.ndarray, period: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and their rows. A key holds the period, and below it the hash's upper bits."""
    keys = hashes >> _PERIOD_BITS
    keys |= period.view(np.uint64) << _HASH_BITS
    keys.sort()
    starts = _starts(keys)
    return keys[starts], np.diff(starts, append=len(keys))


def _starts(keys: np.ndarray) -> np.ndarray:
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def _added(keys: Sequence[np.ndarray], *counts: Sequence[np.ndarray]) -> list[np.ndarray]:
    joined = np.concatenate(keys)
    order = np.argsort(joined, kind="stable")
    starts = _starts(joined[order])
    return [joined[order[starts]], *(np.add.reduceat(np.concatenate(one)[order], starts) for one in counts)]


def _period(keys: np.ndarray) -> np.ndarray:
    return (keys >> _HASH_BITS).view(np.int64)


def _bounds(keys: np.ndarray, periods: int) -> np.ndarray:
    """Where each period's keys begin, and where the last one's end."""
    return np.searchsorted(keys, np.arange(periods + 1, dtype=np.uint64) << _HASH_BITS)


@dataclass(frozen=True, eq=False)
class Frequencies:
    """Of one column: the commonest values of each period, and each level in the first period that has it."""

    keys: np.ndarray
    rows: np.ndarray
    periods: int
    tracks_levels: bool

    @classmethod
    def of(cls, hashes: np.ndarray, period: np.ndarray, periods: int, tracks_levels: bool) -> Self:
        keys, rows = _counted(hashes, period)
        if not tracks_levels:  # most amounts occur once, and sorting those by their rows would be slow
            bounds = _bounds(keys, periods)
            kept = rows > 1
            kept[np.minimum(bounds[:-1, None] + np.arange(COMMON_VALUES), len(keys) - 1)[bounds[:-1] < bounds[1:]]] = 1
            keys, rows = keys[kept], rows[kept]
        return cls(keys, rows, periods, tracks_levels)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        keys, rows = _added([part.keys for part in parts], [part.rows for part in parts])
        periods, tracks_levels = parts[0].periods, parts[0].tracks_levels
        order = np.lexsort((-rows, period := _period(keys)))
        kept = np.zeros(len(keys), bool)
        kept[order] = np.arange(len(keys)) - _bounds(keys, periods)[period] < COMMON_VALUES
        if tracks_levels:
            kept[np.unique(keys % _HASHES, return_index=True)[1]] = True
        return cls(keys[kept], rows[kept], periods, tracks_levels)

    def commonest(self) -> np.ndarray:
        """The rows of each period's commonest value."""
        found = np.zeros(self.periods)
        np.maximum.at(found, _period(self.keys), self.rows.astype(float))
        return found

    def novel(self) -> np.ndarray:
        """The rows of each period whose level no earlier period has."""
        first = np.unique(self.keys % _HASHES, return_index=True)[1]
        return np.bincount(_period(self.keys[first]), self.rows[first], self.periods).astype(float)


@dataclass(frozen=True, eq=False)
class Copies:
    """The distinct rows of each period whose hashes lie under its cut."""

    keys: np.ndarray
    rows: np.ndarray
    batches: np.ndarray  # in how many each occurs
    cuts: np.ndarray
    within_batches: np.ndarray  # the rows of each period that repeat one of their own batch

    @classmethod
    def of(cls, content: np.ndarray, period: np.ndarray, periods: int) -> Self:
        keys, rows = _counted(content, period)
        within = np.bincount(_period(keys), rows - 1, periods).astype(float)
        return cls(keys, rows, np.ones_like(rows), np.full(periods, _HASHES), within)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        cuts = np.min([part._cuts_that_fit() for part in parts], axis=0)
        kept = [(part, part.keys % _HASHES < cuts[_period(part.keys)]) for part in parts]
        keys, rows, batches = _added(
            *([getattr(part, name)[under] for part, under in kept] for name in ("keys", "rows", "batches"))
        )
        return cls(keys, rows, batches, cuts, np.sum([part.within_batches for part in parts], axis=0))

    def _cuts_that_fit(self) -> np.ndarray:
        cuts, bounds = self.cuts.copy(), _bounds(self.keys, len(self.cuts))
        ends = bounds[:-1] + max(KEPT_HASHES // len(cuts), MIN_PERIOD_HASHES)
        cuts[ends < bounds[1:]] = self.keys[ends[ends < bounds[1:]]] % _HASHES
        return cuts

    def copies(self) -> np.ndarray:
        """The rows of each period that repeat an earlier one."""
        return self.within_batches + self._of_all(self.batches - 1)

    def copied(self) -> np.ndarray:
        """Those that a later one repeats, and that are no copies themselves."""
        return self._of_all(self.rows > 1)

    def _of_all(self, counts: np.ndarray) -> np.ndarray:
        return (np.bincount(_period(self.keys), counts, len(self.cuts)) * (_HASHES / self.cuts)).round()
