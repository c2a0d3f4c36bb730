"""The figures that are followed from period to period, each chosen because some fault moves it and little else does."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.audit.history import History
from whybox.audit.limits import MIN_PERIODS, Series

MIN_LEVEL_SHARE = 0.03
RECENT_PERIODS = 3
MIN_PERIOD_ROWS = 10  # rows of a period, to judge by their standard deviation
FADING = 0.7  # of its highest share

# The drift that a period may always bring, as a standard deviation on each figure's own scale. Shares are taken as
# arcsin(sqrt(share)), on which 0.05 is 5 points at one half; counts and sizes as logarithms; means in standard
# deviations of the column.
ALLOWANCES = {
    "rows": 0.075,
    "copies": 0.035,
    "copied": 0.03,
    "finer": 0.03,
    "timing": 0.07,
    "unlabelled": 0.07,
    "missing": 0.06,
    "commonest": 0.07,
    "novel": 0.08,
    "outside": 0.07,
    "size": 0.11,
    "mean": 0.35,
    "level": 0.055,
    "odd": 0.013,
    "misses": 0.015,
}
CLASS_DRIFT = 0.13  # of a class's own share: a fall from 6% to 2% is no small matter
JUMP = float(np.log(1.25))
TIMED = 0.08  # the share of a column's variance that time must usually explain, for that to be judged
SETTLED = 0.3  # how near to its latest share of missing values a column must have come, on that figure's scale
FROZEN = float(np.arcsin(np.sqrt(0.98)))


def row_figures(past: History, new: History) -> Iterator[Series]:
    """`new` has one period, in the bins of `past`."""
    rows, lengths, copies, copied, unlabelled = (
        np.append(getattr(past, name), getattr(new, name))
        for name in ("rows", "lengths", "copies", "copied", "unlabelled")
    )
    if past.calendar:
        # Rows that lack their target have not been lost.
        everything, length = rows + unlabelled, lengths[-1]
        counts, errors = np.log((everything + 0.5) / lengths * length), 1 / np.sqrt(everything + 0.5)
        recent = (np.arange(len(past.periods))[::-1] < RECENT_PERIODS) | _same_season(past, new)
        yield Series("rows", None, counts, errors, ALLOWANCES["rows"], -1, np.exp, counted=recent)
    # More rows bring more that agree by coincidence.
    usual = past.rows.max() if past.calendar else past.rows.sum()
    # A group booking repeats few rows often, and a join many rows once.
    for kind, part, whole in (("copies", copies.copy(), rows), ("copied", copied, rows - copies)):
        part[-1] -= part[:-1].sum() / whole[:-1].sum() * max(rows[-1] / usual - 1, 0) * whole[-1]
        yield _shares(kind, None, part, whole, 1)
    yield _shares("unlabelled", len(past.bins) - 1, unlabelled, rows + unlabelled, 1)


def column_figures(past: History, new: History, at: int, *, moves_on: bool) -> Iterator[Series]:
    """A column that `moves_on`, because time determines it, has no usual values. It still has a usual size."""

    def sums(name: str) -> np.ndarray:
        return np.append(past.sum(name)[:, at], new.sum(name)[:, at])

    column, present = past.bins[at], sums("present")
    rows = np.append(past.rows, new.rows)
    missing = _shares("missing", at, rows - present, rows, 1)
    # That a column was once yet to be collected is no reason to let it go missing again.
    settled = missing.values[:-1] <= _latest(missing) + SETTLED
    yield replace(missing, counted=np.maximum.accumulate(settled) | _same_season(past, new))
    yield _shares("commonest", at, sums("commonest"), present, 1, never=FROZEN)
    if column.usual and len(column.labels) != 2:
        size = _means("size", at, sums("log_total"), sums("log_scatter"), sums("nonzero"), np.exp, relative=False)
        yield size
        # No season brings more decimals. Without a jump, they are only another way of rounding.
        if abs(size.values[-1] - _latest(size)) > JUMP:
            yield _shares("finer", at, sums("finer"), sums("nonzero"), 1)
    if column.usual and past.calendar and (timing := _timing(at, sums)):
        yield timing
    if at == len(past.bins) - 1:
        yield _shares("odd", at, sums("odd"), present, 1)
    if moves_on:
        return
    if column.kind == "levels":
        yield _shares("novel", at, sums("novel"), present, 1)
    elif column.usual:
        yield _shares("outside", at, sums("outside"), present, 1)
        yield _means("mean", at, sums("total"), sums("scatter"), present, np.asarray, relative=True)
    counts = np.concatenate([past.counts[:, at], new.counts[:, at]])
    for place, label in list(enumerate(column.labels))[len(column.labels) == 2 :]:
        if np.nansum(counts[:-1, place]) >= MIN_LEVEL_SHARE * np.nansum(present[:-1]) or len(column.labels) == 2:
            share = _shares("level", at, counts[:, place], present, 0, detail=label)
            # A level that is on its way out, such as last year's model, may go altogether.
            was = _share(share.values[:-1][np.isfinite(share.values[:-1])])
            if at == len(past.bins) - 1 and past.calendar and len(was):
                rarer = min(np.median(was), 1 - np.median(was))
                share = replace(share, allowance=min(share.allowance, CLASS_DRIFT / 2 * np.sqrt(rarer / (1 - rarer))))
            fading = past.calendar and len(was) and was[-1] < min(FADING * was.max(), 1.1 * was.min())
            yield replace(share, side=1) if fading and len(column.labels) > 2 else share


def misses(past: History, moments: np.ndarray, y: np.ndarray, predicted: np.ndarray) -> Series:
    """The share of held-out amounts that a model of all periods misses by more than their period's standard deviation.

    The summaries hold no model, and the columns one by one do not foretell an amount closely enough for this.
    """
    count = len(past.periods) + 1
    period = np.where(moments > past.end, count - 1, np.searchsorted(past.periods, moments, "right") - 1)
    y, predicted, period = (values[period >= 0] for values in (y, predicted, period))
    is_missed = np.abs(y - predicted) > pd.Series(y).groupby(period).transform("std").to_numpy()
    rows = np.bincount(period, minlength=count)
    return _shares(
        "misses", len(past.bins) - 1, np.bincount(period, is_missed, count), rows * (rows >= MIN_PERIOD_ROWS), 1
    )


def _latest(series: Series) -> float:
    """The figure of the last earlier period that has it."""
    past = series.values[:-1]
    return float(np.append(np.nan, past[np.isfinite(past)])[-1])


def _timing(at: int, sums: Callable[[str], np.ndarray]) -> Series | None:
    """The share of a column's variance that lies between days, or between the periods of a longer batch.

    Which day has which values differs in every period, so no cross-table can see that they have been mixed up.
    """
    rows, moments = sums("present"), sums("moments")
    freedom = np.where((moments > 1) & (rows > 2 * moments), rows - moments, np.nan)
    scatter = np.where(sums("scatter") > 1e-18 * sums("total") ** 2 / rows.clip(1), sums("scatter"), np.inf)
    shares = np.where(np.isinf(scatter), 0, 1 - sums("within") / scatter * (rows - 1) / freedom)
    known = shares[:-1][np.isfinite(shares[:-1] + freedom[:-1])]
    if len(known) < MIN_PERIODS or np.quantile(known, 0.1) < TIMED:
        return None
    return _shares("timing", at, shares * freedom, freedom, -1, never=np.arcsin(np.sqrt(max(known.min(), 0) / 2.5)))


def _same_season(past: History, new: History) -> np.ndarray:
    """Which earlier periods are on the same day of the week, or at the same time of the year."""
    if past.calendar is None or past.calendar.unit == "value":
        return np.zeros(len(past.periods), dtype=bool)
    days = new.periods[0] - past.periods
    if past.calendar.unit == "day":
        return days % 7 == 0
    is_part_of_a_year = np.diff(past.periods, append=new.periods[0]) < 250
    return is_part_of_a_year & (np.abs((days + 180) % 365.25 - 180) < 45)


def _shares(
    kind: str, at: int | None, part: np.ndarray, whole: np.ndarray, side: int, detail: str = "", never: float = np.nan
) -> Series:
    whole = np.where(whole > 0, whole, np.nan)
    values, errors = np.arcsin(np.sqrt((part / whole).clip(0, 1))), 0.5 / np.sqrt(whole)
    return Series(kind, at, values, errors, ALLOWANCES[kind], side, _share, detail, never=never)


def _share(angles: np.ndarray) -> np.ndarray:
    return np.sin(np.clip(angles, 0, np.pi / 2)) ** 2


def _means(
    kind: str,
    at: int,
    total: np.ndarray,
    scatter: np.ndarray,
    rows: np.ndarray,
    natural: Callable[[np.ndarray], np.ndarray],
    *,
    relative: bool,
) -> Series:
    rows = np.where(rows > 0, rows, np.nan)
    spread = np.sqrt(np.nansum(scatter[:-1]) / max(np.nansum(rows[:-1]), 1))
    errors = np.fmax(spread, np.sqrt(scatter / rows)) / np.sqrt(rows)
    if relative and not spread:
        errors = np.full(len(rows), np.nan)
    # A column that grows spreads out, and takes longer steps, as it does.
    unit = np.fmax(spread, np.sqrt(scatter / rows)[-2]) if relative else 1
    return Series(kind, at, total / rows, errors, ALLOWANCES[kind] * unit, 0, natural)
