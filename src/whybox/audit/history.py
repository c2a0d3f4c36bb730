"""A table summarised period by period: what a version stores, so that later rows can be judged against its past.

Every figure is a count or a sum, so periods can be added up, and none belongs to a single row.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whybox.audit.mismatches import additive_effects
from whybox.core.formatting import cell_value
from whybox.core.stored import stored
from whybox.data.hashing import hash_cells
from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.data.rounding import rounded_grid, rounded_quantiles
from whybox.data.timeline import MAX_PERIODS, Calendar

BINS = 16
OWN_LEVELS = 12  # of a column with more than BINS; the others share the remaining bins, by their hash
RANGES = 10
PARTNERS = 3  # the columns that each one is crossed with, besides the target
MAX_CROSSED_COLUMNS = 40
MAX_CROSSED_PERIODS = 96
BIN_ROWS = 50_000  # from which the bins and the partners are chosen
MAX_DECIMALS = 4

# What is summed for each column and period.
SUMS = (
    "present",
    "commonest",
    "novel",
    "outside",
    "finer",  # numbers with more decimals than the column usually has
    "moments",  # distinct days, or periods, among the values
    "total",
    "scatter",  # the sum of squares about the period's mean
    "within",  # the same about each moment's own mean
    "nonzero",
    "log_total",
    "log_scatter",
    "odd",  # amounts of the target that do not match their rows
)


@stored("column_bins")
@dataclass(frozen=True)
class ColumnBins:
    """A column cut into at most BINS. A date's bin is its day of the week."""

    name: str
    kind: Literal["levels", "values", "ranges", "date"]
    labels: tuple[str, ...] = ()  # of the first bins: those that hold one level or one number each
    edges: tuple[float, ...] = ()
    usual: tuple[float, ...] = ()  # the range of all but the outermost numbers
    effects: tuple[float, ...] = ()  # of each bin on the target, where that is an amount
    decimals: int | None = None  # how many its numbers have, if they are rounded

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        name, present = str(values.name), values.dropna()
        if values.dtype.kind == "M":
            return cls(name, "date")
        counts = present.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        counts = counts[counts >= MIN_SHOWN_ROWS]
        if isinstance(values.dtype, pd.CategoricalDtype):
            return cls(name, "levels", tuple(counts.index[: BINS - 1 if len(counts) < BINS else OWN_LEVELS]))
        if len(present) < 2 * MIN_SHOWN_ROWS:
            return cls(name, "ranges")
        quantiles = rounded_quantiles(np.quantile(present, np.linspace(0, 1, 201), method="lower"), len(present))
        usual = (float(quantiles[0]), float(quantiles[-1]))
        rounded = (places for places in range(MAX_DECIMALS + 1) if is_finer(present.to_numpy(), places).mean() < 0.01)
        decimals = next(rounded, None)
        if len(counts) <= BINS and counts.sum() >= 0.98 * len(present):
            points = np.sort(counts.index.to_numpy(float))
            edges = (points[1:] + points[:-1]) / 2
            return cls(name, "values", tuple(map(cell_value, points)), tuple(edges.tolist()), usual, decimals=decimals)
        # A value that fills most rows, as zero may, takes one bin and leaves the others to the rest.
        rest = present[present != counts.index[0]] if len(counts) and counts.iloc[0] > len(present) / 3 else present
        cuts = np.quantile(rest, np.arange(1, RANGES) / RANGES, method="lower")
        distinct = np.unique(present)
        above = np.searchsorted(distinct, cuts if rest is present else [*cuts, counts.index[0]], "right")
        above = np.unique(np.append(above, above[-1:] - (rest is not present))).clip(1, len(distinct) - 1)
        cuts = np.unique(rounded_grid(distinct[above] / 2 + distinct[above - 1] / 2))
        return cls(name, "ranges", (), tuple(cuts), usual, decimals=decimals)

    def codes(self, values: pd.Series) -> np.ndarray:
        """Each row's bin; BINS for a missing value."""
        if self.kind == "levels":
            levels = values.astype("category").array
            names = pd.Series(levels.categories, dtype="str")
            own = pd.Index(self.labels, dtype="str").get_indexer(names)
            shared = len(self.labels) + (hash_cells(names, "") % np.uint64(BINS - len(self.labels))).astype(int)
            return np.append(np.where(own < 0, shared, own), BINS).astype(np.int8)[levels.codes]
        if self.kind == "date":
            return values.dt.day_of_week.to_numpy(np.int8, na_value=BINS)
        numbers = values.to_numpy(float)
        found = np.isnan(numbers) * np.int8(BINS)
        for edge in self.edges:  # with so few, this is several times as fast as a binary search
            found += (numbers > edge).view(np.int8)
        return found


def is_finer(numbers: np.ndarray, decimals: int) -> np.ndarray:
    """Beyond the error of a 32-bit float, as which the column may have been stored."""
    scaled = numbers * 10.0**decimals
    return np.abs(scaled - np.round(scaled)) > 2e-7 * np.abs(scaled)


@stored("history")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class History:
    """The target is the last column. Without a calendar, the periods are random parts of the table."""

    calendar: Calendar | None
    is_borrowed: bool = False  # made from a later table's old rows, for a version that stored none
    end: float  # the latest row's day, or period
    bins: tuple[ColumnBins, ...]
    pairs: np.ndarray  # (pairs, 2): the columns that are crossed
    periods: np.ndarray  # (periods,): the time at which each begins
    lengths: np.ndarray  # how much time each covers: days, or else 1
    rows: np.ndarray
    unlabelled: np.ndarray  # further rows, which have no target
    copies: np.ndarray  # rows that repeat an earlier one
    copied: np.ndarray  # rows that a later one repeats, and that are no copies themselves
    sums: np.ndarray  # (periods, columns, SUMS); NaN where unknown
    counts: np.ndarray  # (periods, columns, BINS); NaN where unknown
    crossed: np.ndarray  # (the latest periods, pairs, BINS, BINS)
    sketches: np.ndarray  # (periods, columns + 1, counters); zero for inherited periods
    days: History | None = None  # the latest rows day by day, where the periods are months
    step: float = np.inf  # how far its end lies after that of the version before

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.bins]

    def sum(self, name: str) -> np.ndarray:
        return self.sums[:, :, SUMS.index(name)]

    def blocks(self, size: int) -> History:
        """With every `size` periods added up, counting back from the last. Earlier ones that are left over go."""

        def added(values: np.ndarray) -> np.ndarray:
            whole = len(values) // size * size or len(values)
            return values[len(values) - whole :].reshape(-1, min(size, whole), *values.shape[1:]).sum(axis=1)

        whole = len(self.periods) // size * size or len(self.periods)
        fields: dict[str, Any] = {name: added(getattr(self, name)) for name in (*_PER_PERIOD, "crossed")}
        # The values of a block also scatter between its periods.
        present, means = self.sum("present")[-whole:], (self.sum("total") / self.sum("present").clip(1))[-whole:]
        centres = (added(present * means) / added(present).clip(1)).repeat(min(size, whole), axis=0)
        fields["sums"][:, :, SUMS.index("scatter")] += added(present * (means - centres) ** 2)
        return replace(self, periods=self.periods[-whole::size], **fields)

    def part(self, start: int, stop: int) -> History:
        """The periods at these positions."""
        fields = {name: getattr(self, name)[start:stop] for name in (*_PER_PERIOD, "periods")}
        uncrossed = len(self.periods) - len(self.crossed)
        return replace(self, crossed=self.crossed[max(0, start - uncrossed) : max(0, stop - uncrossed)], **fields)

    def after(self, earlier: History | None) -> History:
        """With the periods that an earlier version knew and that a rolling window has since dropped."""
        if earlier is None or self.calendar is None or earlier.calendar != self.calendar:
            return self
        old = earlier.part(0, int(np.searchsorted(earlier.periods, self.periods[0])))
        step = self.end - earlier.end if self.end > earlier.end else earlier.step
        if not len(old.periods):
            return replace(self, step=step)
        sums = np.full((len(old.periods), *self.sums.shape[1:]), np.nan)
        counts = np.full((len(old.periods), *self.counts.shape[1:]), np.nan)
        for at, column in enumerate(self.bins):
            if column.name in old.names:
                was = old.names.index(column.name)
                sums[:, at] = old.sums[:, was]
                for place, label in enumerate(column.labels):
                    if label in old.bins[was].labels:
                        counts[:, at, place] = old.counts[:, was, old.bins[was].labels.index(label)]
        old = replace(old, sums=sums, counts=counts, sketches=np.zeros((len(sums), *self.sketches.shape[1:]), np.int32))
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(old, name), getattr(self, name)])[-MAX_PERIODS:]
            for name in (*_PER_PERIOD, "periods")
        }
        return replace(self, step=step, **joined)


_PER_PERIOD = ("lengths", "rows", "unlabelled", "copies", "copied", "sums", "counts", "sketches")


def layout_of(
    table: pd.DataFrame, periods: np.ndarray, content: np.ndarray
) -> tuple[tuple[ColumnBins, ...], np.ndarray]:
    """The bins of each column, and the pairs to cross. The table's main features come first and its target last."""
    rows = slice(None, None, -(-len(table) // BIN_ROWS))
    bins = tuple(ColumnBins.of(values) for _, values in table.iloc[rows].items())
    target = len(bins) - 1
    crossed = list(range(target))[:MAX_CROSSED_COLUMNS]
    codes = {at: bins[at].codes(table.iloc[rows, at]) for at in crossed}
    # Columns that merely share a trend are no partners, so they are compared within eight stretches of time.
    stretch = pd.factorize(periods[rows], sort=True)[0]
    stretch = stretch * 8 // (stretch.max() + 1)
    strength = np.zeros((target, target))
    for place, first in enumerate(crossed):
        for second in crossed[:place]:
            observed = cross_table(stretch, 8, codes[first], codes[second])
            expected = independent(observed).sum(axis=0)
            cells = (expected > 0).any(axis=0).sum() * (expected > 0).any(axis=1).sum()
            distance = 4 * ((np.sqrt(observed.sum(axis=0)) - np.sqrt(expected)) ** 2).sum()
            strength[first, second] = strength[second, first] = distance - 2 * cells  # less what chance gives
    pairs = {(at, target) for at in crossed}
    for at in crossed:
        partners = np.argsort(-strength[at], kind="stable")[:PARTNERS]
        pairs.update((min(at, other), max(at, other)) for other in partners.tolist() if strength[at, other] > 0)
    if bins[target].usual and crossed:
        y, period = table.iloc[rows, target].to_numpy(float), pd.factorize(periods[rows])[0]
        found = additive_effects(np.array(list(codes.values())), y, period, half_of(content[rows]), BINS + 1).round(3)
        effects = dict(zip(crossed, map(tuple, found.tolist()), strict=True))
        bins = tuple(replace(column, effects=effects.get(at, ())) for at, column in enumerate(bins))
    return bins, np.array(sorted(pairs), dtype=int).reshape(-1, 2)


def half_of(content: np.ndarray) -> np.ndarray:
    return content > np.uint64(2**63)


def independent(tables: np.ndarray) -> np.ndarray:
    """Cross-tables with the same margins, as they would be if their two columns had nothing to do with each other."""
    down, across = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    return down * across / np.maximum(down.sum(axis=-2, keepdims=True), 1)


def cross_table(period: np.ndarray, periods: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    cell = period * (BINS + 1) ** 2
    cell += first * np.int16(BINS + 1) + second
    cells = np.bincount(cell, minlength=periods * (BINS + 1) ** 2)
    return cells.reshape(periods, BINS + 1, BINS + 1)[:, :BINS, :BINS]
