"""Judging a batch of new rows against the table's past, and telling causes from what follows from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whybox.audit.associations import Associations
from whybox.audit.batches import MIN_BATCH_ROWS, Batch
from whybox.audit.figures import column_figures, misses, row_figures
from whybox.audit.limits import MIN_PERIODS, Judged, Series, judged

MINOR_SHARE = 0.015  # of the importance: a fault in a column with less only warns
ROWS_BUDGET, TARGET_BUDGET = 0.15, 0.2  # of the false alarms; the features share the rest by their importance

# Of several figures that one fault moves, the earliest here tells best what the fault is.
SPECIFIC = ("unlabelled", "missing", "frozen", "copies", "copied", "size", "finer", "novel", "outside")
KINDS = (*SPECIFIC, "swap", "association", "odd", "misses", "timing", "level", "rows", "commonest", "mean")
VAGUE = KINDS[KINDS.index("level") :]


@dataclass(frozen=True, eq=False)
class Reading:
    """One figure of one batch, with the band that it should lie in."""

    batch: Batch
    judged: Judged
    minor: bool = False
    blame: float = 0.0
    is_drift: bool = False

    @property
    def column(self) -> str | None:
        at = self.judged.series.column
        return None if at is None else self.batch.past.names[at]

    @property
    def is_target(self) -> bool:
        return self.column == self.batch.past.names[-1]

    @property
    def kind(self) -> str:
        series = self.judged.series
        return "frozen" if series.kind == "commonest" and series.natural(series.values[-1:]) > 0.95 else series.kind

    @property
    def is_alarm(self) -> bool:
        return self.judged.excess > 1


def readings_of(batch: Batch, shares: Mapping[str, float], rate: float, skipped: Collection[str] = ()) -> list[Reading]:
    """Every figure of the batch. `rate` is the chance of a false alarm that they may have together.

    Only the missing values of the `skipped` columns are judged.
    """
    past, target = batch.past, len(batch.past.bins) - 1
    budget = {at: (1 - ROWS_BUDGET - TARGET_BUDGET) * shares.get(name, 0) for at, name in enumerate(past.names)}
    budget[target] = TARGET_BUDGET
    minor = {at for at, name in enumerate(past.names[:-1]) if shares.get(name, 0) < min(MINOR_SHARE, 0.5 / len(shares))}

    def read(series: Series | None, share: float) -> Iterator[Reading]:
        if series and (found := judged(series, rate * max(share, 1e-4), over_time=past.calendar is not None)):
            yield Reading(batch, found, series.column in minor)

    readings = [one for series in row_figures(past, batch.new) for one in read(series, ROWS_BUDGET / 4)]
    if batch.new.rows[0] < MIN_BATCH_ROWS:
        return readings
    for at, name in enumerate(past.names):
        figures = list(column_figures(past, batch.new, at, moves_on=at in batch.moving))[
            : 1 if name in skipped else None
        ]
        readings += [one for series in figures for one in read(series, budget[at] / 2 / len(figures))]

    # The column that explains most of what was lost is set aside, so that its partners are not blamed with it.
    associations = Associations(past, batch.new)
    broken = {one.judged.series.column for one in readings if one.is_alarm and one.kind in SPECIFIC[1:]}
    active = {
        at
        for at, name in enumerate(past.names)
        if at not in broken and (name not in skipped or past.bins[at].kind == "date")
    }
    while True:
        found: list[Reading] = []
        for at in sorted(active & set(past.pairs.ravel().tolist())):
            others = active - {at, target}
            share = budget[at] / 6
            found += read(associations.of(at, others), share * (2 if at == target else 1))
            if at != target or not past.bins[at].usual or len(past.bins[at].labels) == 2:  # amounts are not codes
                found += read(associations.swap(at, active - {at}), share)
            if at != target and target in active:
                # A column that still goes with others is in its right rows, unless they have all left them together.
                companions = associations.companions(at, others)
                together = read(associations.of(target, companions), share)
                if not companions or any(one.is_alarm for one in together):
                    found += read(associations.of(at, {target}, "target"), share)
        alarms = [_blamed(one, associations, active) for one in found if one.is_alarm]
        if not alarms:
            return readings + found
        culprit = max(alarms, key=lambda one: one.blame).judged.series.column
        readings += [one for one in alarms if one.judged.series.column == culprit]
        active -= {culprit}


def missed_amounts(batch: Batch, times: np.ndarray, y: np.ndarray, predicted: np.ndarray, rate: float) -> list[Reading]:
    """The one figure that needs the retrained model: from its held-out rows, if those cover enough periods."""
    assert batch.past.calendar
    known = ~np.isnan(times + y)
    series = misses(batch.past, batch.past.calendar.moments(times[known]), y[known], predicted[known])
    found = judged(series, rate * TARGET_BUDGET / 2, over_time=True)
    return [Reading(batch, found)] if found and found.periods >= MIN_PERIODS else []


def _blamed(alarm: Reading, associations: Associations, active: set[int]) -> Reading:
    series, names = alarm.judged.series, alarm.batch.past.names
    column = series.column
    assert column is not None
    if series.kind == "association":
        partners = associations.closest(column, {len(names) - 1} if series.detail else active)
        series = replace(series, detail=" and ".join(repr(names[at]) for at in partners))
    blame = associations.blame(column, active)
    if series.kind == "swap":  # a partner that takes the two codes for one loses nothing, and is no sign of innocence
        blame = max(blame, associations.blame(column, active & {len(names) - 1}))
    return replace(alarm, judged=replace(alarm.judged, series=series), blame=blame)


def by_cause(readings: Sequence[Reading]) -> list[list[Reading]]:
    """The alarms, a group for each cause: first the one that tells it best, and then what follows from it."""

    def order(one: Reading) -> tuple[float, ...]:
        rank = KINDS.index("level") if one.kind in VAGUE[:2] else KINDS.index(one.kind)
        return one.minor, one.is_drift, rank, -one.judged.excess

    groups: dict[str | None, list[Reading]] = {}
    for one in sorted((one for one in readings if one.is_alarm), key=order):
        first = next(iter(groups.values()), None)
        # Whatever changes the mix of the rows, or one of several related columns, shifts other columns too.
        # A column that has lost its values makes rows alike.
        follows = (
            first and one.kind in (*VAGUE, "copies", "copied", "odd", "misses", "timing") and one.column not in groups
        )
        (first if first and follows else groups.setdefault(one.column, [])).append(one)
    return list(groups.values())
