"""Counting rows into a history. A table in memory is one batch, and the tallies of a larger one's batches add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.audit.frequencies import Copies, Frequencies
from whybox.audit.history import BINS, MAX_CROSSED_PERIODS, SUMS, ColumnBins, History, cross_table, half_of, is_finer
from whybox.audit.mismatches import FAR, Ranks
from whybox.audit.sketches import sketches_of
from whybox.core.pooling import pooled, spread_of
from whybox.data.hashing import hash_rows
from whybox.data.timeline import Calendar

RANDOM_PARTS = 4
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_COUNTED = ("present", "novel", "outside", "finer")


@dataclass(frozen=True, eq=False)
class ColumnTally:
    counts: np.ndarray  # (periods, BINS + 1)
    counted: np.ndarray  # (_COUNTED, periods); NaN where one does not apply
    frequencies: Frequencies
    spreads: np.ndarray  # (3, moments), of numbers
    log_spreads: np.ndarray  # (3, periods)


@dataclass(frozen=True, eq=False)
class Tally:
    moments: np.ndarray  # the distinct ones
    columns: tuple[ColumnTally, ...]
    odd: np.ndarray
    copies: Copies
    crossed: np.ndarray
    sketches: np.ndarray

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        moments, moment = np.unique(np.concatenate([part.moments for part in parts]), return_inverse=True)
        periods = len(parts[0].odd)
        period = np.tile(np.arange(periods), len(parts))
        columns = (
            ColumnTally(
                np.sum([one.counts for one in own], axis=0),
                np.sum([one.counted for one in own], axis=0),
                Frequencies.added([one.frequencies for one in own]),
                pooled(np.hstack([one.spreads for one in own]), moment, len(moments)),
                pooled(np.hstack([one.log_spreads for one in own]), period, periods),
            )
            for own in zip(*(part.columns for part in parts), strict=True)
        )
        sums: dict[str, Any] = {
            name: sum(getattr(part, name) for part in parts) for name in ("odd", "crossed", "sketches")
        }
        return cls(moments, tuple(columns), copies=Copies.added([part.copies for part in parts]), **sums)


@dataclass(frozen=True, kw_only=True, eq=False)
class Summariser:
    """All that the batches of one table must agree on."""

    bins: tuple[ColumnBins, ...]
    pairs: np.ndarray
    calendar: Calendar | None
    starts: np.ndarray  # each period's first moment. Without a calendar, the numbers of the table's random parts
    known_levels: Sequence[int] | None = None  # of each column. Without this, those of earlier periods are known
    # What is usual in each period: every column's mean, and the order of the target's amounts and of those expected.
    centres: np.ndarray | None = None
    ranks: tuple[Ranks, Ranks] | None = None

    def guided_by(self, table: pd.DataFrame, times: np.ndarray | None) -> Self:
        """For batches that hold only some of a period's rows. This sample then says what is usual in it."""
        content, count = hash_rows(table, self._names), len(self.starts)
        period = self._periods(moments_of(self.calendar, times, content, self._parts))
        centres = np.zeros((len(self.bins), count))
        for at, column in enumerate(self.bins):
            if column.usual:
                present = table[column.name].notna().to_numpy()
                spreads = spread_of(
                    _clipped(table[column.name].to_numpy(float)[present], column), period[present], count
                )
                centres[at] = spreads[1] / spreads[0].clip(1)
        amounts = self._amounts(table, [column.codes(table[column.name]) for column in self.bins], content)
        ranks = amounts and (
            Ranks.of(amounts[0], period, count).thinned(),
            Ranks.of(amounts[1], period, count).thinned(),
        )
        return replace(self, centres=centres, ranks=ranks)

    def tally(self, table: pd.DataFrame, times: np.ndarray | None, content: np.ndarray | None = None) -> Tally:
        """`content` is a hash of each row, if that is at hand."""
        content, count = hash_rows(table, self._names) if content is None else content, len(self.starts)
        moment, moments = pd.factorize(moments_of(self.calendar, times, content, self._parts))
        places = _Places(moment, self._periods(moments)[moment], self._periods(moments), count)
        codes = [column.codes(table[column.name]) for column in self.bins]
        crossed = np.zeros((min(count, MAX_CROSSED_PERIODS), len(self.pairs), BINS, BINS), dtype=np.int32)
        for at, (first, second) in enumerate(self.pairs):
            crossed[:, at] = cross_table(places.period, count, codes[first], codes[second])[-MAX_CROSSED_PERIODS:]
        odd = np.full(count, np.nan)
        if amounts := self._amounts(table, codes, content):
            ranks = self.ranks or [Ranks.of(values, places.period, count) for values in amounts]
            expected, real = (own.at(values, places.period) for own, values in zip(ranks, amounts, strict=True))
            odd = np.bincount(places.period, np.abs(expected - real) > FAR, count)
        return Tally(
            moments,
            tuple(self._column(at, table[name], codes[at], places) for at, name in enumerate(self._names)),
            odd,
            Copies.of(content, places.period, count),
            crossed,
            sketches_of(codes, places.period, count),
        )

    def history(self, tally: Tally) -> History:
        count, period = len(self.starts), self._periods(tally.moments)
        sums = np.stack([_sums(*pair, period) for pair in zip(self.bins, tally.columns, strict=True)], axis=1)
        sums[:, -1, SUMS.index("odd")] = tally.odd
        counts = np.stack([column.counts for column in tally.columns], axis=1).astype(float)
        rows, starts, lengths, end = counts[:, 0].sum(axis=1), np.asarray(self.starts, float), np.ones(count), np.nan
        if self.calendar:
            first, end = tally.moments.min(), float(tally.moments.max())
            if self.calendar.is_daily:
                lengths = np.minimum(starts + self.calendar.days_in(starts), end + 1) - np.maximum(starts, first)
        return History(
            calendar=self.calendar,
            end=end,
            bins=self.bins,
            pairs=self.pairs,
            periods=starts,
            lengths=lengths,
            rows=rows,
            unlabelled=np.zeros(count),
            copies=np.minimum(tally.copies.copies(), rows),
            copied=np.minimum(tally.copies.copied(), rows),
            sums=sums,
            counts=counts[:, :, :BINS],
            crossed=tally.crossed,
            sketches=tally.sketches,
        )

    @property
    def _names(self) -> list[str]:
        return [column.name for column in self.bins]

    @property
    def _parts(self) -> int:
        return 1 if len(self.starts) == 1 else RANDOM_PARTS

    def _periods(self, moments: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], moments, "right")

    def _amounts(
        self, table: pd.DataFrame, codes: list[np.ndarray], content: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """What the features lead one to expect of a target that is an amount, and that target."""
        if not any(column.effects for column in self.bins):
            return None
        offset, expected = (BINS + 1) * half_of(content), np.zeros(len(table))
        for column, own in zip(self.bins, codes, strict=True):
            if column.effects:
                expected += np.take(column.effects, own + offset)
        return expected, table[self.bins[-1].name].to_numpy(float)

    def _column(self, at: int, values: pd.Series, codes: np.ndarray, places: _Places) -> ColumnTally:
        column, count = self.bins[at], places.periods
        counts = np.bincount(places.period * (BINS + 1) + codes, minlength=count * (BINS + 1)).reshape(count, -1)
        moment, period = places.moment, places.period
        if counts[:, BINS].any():
            present = codes < BINS
            values, moment, period = values.array[present], moment[present], period[present]
        found = dict.fromkeys(_COUNTED, np.full(count, np.nan)) | {"present": counts[:, :BINS].sum(axis=1)}
        spreads, log_spreads = np.zeros((3, len(places.period_of_moment))), np.zeros((3, count))
        if column.kind == "levels":
            levels = pd.Categorical(values)
            hashes = pd.util.hash_array(levels.categories.to_numpy(object), categorize=False)[levels.codes]
            if self.known_levels:
                found["novel"] = np.bincount(period[levels.codes >= self.known_levels[at]], minlength=count)
        else:
            numbers = np.asarray(pd.DatetimeIndex(values).day if column.kind == "date" else values, float)
            hashes = (numbers + 0.0).view(np.uint64) * _SCRAMBLE
        if column.usual:
            (low, high), spreads = column.usual, spread_of(_clipped(numbers, column), moment, spreads.shape[1])
            own = pooled(spreads, places.period_of_moment, count)
            centres = own[1] / own[0].clip(1) if self.centres is None else self.centres[at]
            # The values of a column that has grown past its range are still near their own period's.
            far = np.flatnonzero(abs(numbers - (low + high) / 2) > high - low)
            found["outside"] = np.bincount(period[far], abs(numbers[far] - centres[period[far]]) > high - low, count)
            if column.decimals is not None:
                found["finer"] = np.bincount(period[is_finer(numbers, column.decimals)], minlength=count)
            nonzero = slice(None) if numbers.all() else numbers != 0
            log_spreads = spread_of(np.log(np.abs(numbers[nonzero])), period[nonzero], count)
        frequencies = Frequencies.of(hashes, period, count, column.kind == "levels" and not self.known_levels)
        return ColumnTally(counts, np.array(list(found.values()), float), frequencies, spreads, log_spreads)


@dataclass(frozen=True)
class _Places:
    """Where each row of a batch belongs."""

    moment: np.ndarray
    period: np.ndarray
    period_of_moment: np.ndarray
    periods: int


def moments_of(
    calendar: Calendar | None, times: np.ndarray | None, content: np.ndarray, parts: int = RANDOM_PARTS
) -> np.ndarray:
    """Each row's day or period. Without time it is a random part, in which copies of a row stay together."""
    return content % np.uint64(parts) if calendar is None or times is None else calendar.moments(times)


def _clipped(numbers: np.ndarray, column: ColumnBins) -> np.ndarray:
    """So that one wild value can neither move a mean nor pass for its usual spread."""
    low, high = column.usual
    return numbers.clip(2 * low - high, 2 * high - low)


def _sums(column: ColumnBins, tally: ColumnTally, period_of_moment: np.ndarray) -> np.ndarray:
    """(periods, SUMS)."""
    count = len(tally.counts)
    found = dict.fromkeys(SUMS, np.full(count, np.nan)) | dict(zip(_COUNTED, tally.counted, strict=True))
    found["commonest"] = tally.frequencies.commonest()
    if tally.frequencies.tracks_levels:
        found["novel"] = np.append(np.nan, tally.frequencies.novel()[1:])  # every level is new at first
    if column.usual:
        _, found["total"], found["scatter"] = pooled(tally.spreads, period_of_moment, count)
        found["moments"] = np.bincount(period_of_moment, tally.spreads[0] > 0, count)
        found["within"] = np.bincount(period_of_moment, tally.spreads[2], count)
        found["nonzero"], found["log_total"], found["log_scatter"] = tally.log_spreads
    return np.column_stack([found[name] for name in SUMS]).astype(float)
