"""Which rows of a retrain's table are new, and what they are to be judged against."""

from dataclasses import dataclass, replace

import numpy as np

from whybox.audit.batches import (
    MIN_BATCH_ROWS,
    Batch,
    history_of,
    later_batches,
    summary_like,
    undated_batch,
)
from whybox.audit.history import History
from whybox.audit.reference import Reference
from whybox.audit.timed_rows import TimedRows, timed_rows
from whybox.data.dataset import Dataset, Schema
from whybox.data.timeline import Calendar
from whybox.data.training_rows import within

# Of the rows that the champion never saw. With fewer after its end, an inferred date is not what the table grows by.
MIN_LATER_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class NewRows:
    rows: TimedRows  # all of the table, in the champion's terms
    past: History | None  # None if nothing is known of it
    is_new: np.ndarray  # later than the champion's rows; or, where time does not tell, never seen by it
    over_time: bool  # whether time tells
    batches: tuple[Batch, ...]
    shares_calendar: bool  # whether the table and the past count time in the same way

    def old_part(self, schema: Schema) -> History | None:
        """What the table now holds of the time that the past covers, in counts alone."""
        if self.past is None or self.past.calendar is None or not self.shares_calendar:
            return None
        old = self.rows.between(self.past.calendar, -np.inf, self.past.end)
        bins = tuple(replace(column, usual=(), effects=()) for column in self.past.bins)
        return summary_like(replace(self.past, bins=bins), old, schema) if len(old.table) else None


def new_rows_of(champion: Reference, data: Dataset) -> NewRows:
    schema, rows = champion.schema, timed_rows(data, champion.schema)
    seen = within(data.keys, champion.row_keys)
    seen |= champion.memory.seen(data) if champion.memory else False
    past, time = champion.history, data.schema.time
    is_same_time = bool(time and schema.time and time.names == schema.time.names and past and past.calendar)
    if time and not is_same_time and (from_table := _past_from_table(champion, data, rows, seen)):
        past, is_same_time = from_table, True
    past = past or champion.past
    if past is None:
        return NewRows(rows, None, ~seen, False, (), False)

    if time and is_same_time and past.calendar and rows.times is not None:
        later = ~np.isnan(rows.times) & (past.calendar.moments(np.nan_to_num(rows.times)) > past.end)
        if later.any() and (not time.inferred or later.sum() >= min(MIN_BATCH_ROWS, MIN_LATER_SHARE * (~seen).sum())):
            batches = later_batches(past, rows.between(past.calendar, past.end), schema)
            return NewRows(rows, past, later, True, tuple(batches), True)
    batches = [undated_batch("the new table", past, rows, schema)]
    # Among many old rows, a fault in a few new ones would hardly show.
    if champion.history and MIN_BATCH_ROWS <= (~seen).sum() <= 0.8 * len(seen):
        unseen = rows.where(~seen & ~data.is_extra)
        batches.insert(0, undated_batch("the rows that the champion never saw", past, unseen, schema))
    return NewRows(rows, past, ~seen, False, tuple(batches), is_same_time)


def _past_from_table(champion: Reference, data: Dataset, rows: TimedRows, seen: np.ndarray) -> History | None:
    """For a champion with no summaries by this time: those of the table's rows up to the last period that it knew."""
    time, times = data.schema.time, data.times
    if time is None or times is None or np.isnan(times[seen]).all():
        return None
    known = ~np.isnan(times)
    calendar = Calendar.of(times[known], time.is_date)
    periods, place = np.unique(calendar.periods(times[known]), return_inverse=True)
    # A few later rows may pass for its own by coincidence.
    familiar = np.bincount(place, seen[known]) / np.bincount(place)
    last = periods[np.flatnonzero(familiar >= min(0.3, familiar.max()))[-1]]
    end = calendar.moments(times[known & seen][calendar.periods(times[known & seen]) <= last]).max()
    schema = champion.schema.model_copy(update={"time": time})
    return replace(history_of(rows.between(calendar, -np.inf, end), schema, champion.shares), is_borrowed=True)
