"""From a table to its history, and from later rows to the batches that are judged against that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from whybox.audit.history import History, layout_of
from whybox.audit.limits import MIN_PERIODS
from whybox.audit.summarising import RANDOM_PARTS, Summariser, moments_of
from whybox.audit.timed_rows import TimedRows
from whybox.data.dataset import Schema
from whybox.data.hashing import hash_rows
from whybox.data.timeline import Calendar, plausible_times

MAX_COLUMNS = 200
MIN_BATCH_ROWS = 30
MIN_LAST_PERIOD_ROWS = 300
SHORT_DAYS = 20  # so few days differ from each other far more than months do, and are judged against earlier days
MAX_DAYS, MIN_DAY_ROWS = 400, 5
SLACK_DAYS = 4  # a month may end in a weekend and a holiday


@dataclass(frozen=True, eq=False)
class Batch:
    """New rows as one period, and the past in periods of the same length."""

    name: str  # for messages, such as "2024-03"
    past: History
    new: History
    moving: frozenset[int]  # the columns that time determines
    span: int = 1  # of each period here, in the calendar's own


def history_of(
    rows: TimedRows, schema: Schema, shares: Mapping[str, float], calendar: Calendar | None = None
) -> History:
    """`shares` are the features' shares of the importance, by which the main ones of a very wide table are chosen."""
    names = sorted(schema.features, key=lambda name: -shares.get(name, 0))[:MAX_COLUMNS]
    rows = replace(rows, table=rows.table[[*names, schema.target]])
    if rows.times is not None and schema.time and not np.isnan(rows.times).all():
        low, high = plausible_times(rows.times)
        calendar = calendar or Calendar.of(rows.times[(rows.times >= low) & (rows.times <= high)], schema.time.is_date)
        rows = rows.between(calendar, calendar.periods(np.array(low)) - 1, high)
    content = hash_rows(rows.table, rows.table.columns)
    calendar = None if rows.times is None else calendar
    moments = moments_of(calendar, rows.times, content)
    periods = calendar.periods(moments) if calendar else moments
    starts = calendar.spanning(periods) if calendar else np.unique(periods)
    bins, pairs = layout_of(rows.table, periods, content)
    return rows.summarised(Summariser(bins=bins, pairs=pairs, calendar=calendar, starts=starts), content)


def with_days(history: History, rows: TimedRows) -> History:
    """The history of these rows, with their last year and a month also summarised day by day."""
    if history.calendar != Calendar("month", is_daily=True):
        return history
    calendar = Calendar("day", is_daily=True)
    rows = rows.between(calendar, max(history.end - MAX_DAYS, history.periods[0] - 1), history.end)
    assert rows.times is not None
    days = calendar.periods(rows.times)
    if len(days) < MIN_DAY_ROWS * len(np.unique(days)):
        return history
    found = rows.summarised(
        Summariser(bins=history.bins, pairs=history.pairs, calendar=calendar, starts=calendar.spanning(days))
    )
    return replace(history, days=replace(found, sketches=np.zeros_like(found.sketches)))


def summary_like(past: History, rows: TimedRows, schema: Schema, after: float | None = None) -> History:
    """Other rows in the periods and bins of the past. The periods begin with the rows', or after that day."""
    calendar, starts = None, np.zeros(1)
    if past.calendar and rows.times is not None:
        calendar, starts = past.calendar, past.calendar.spanning(past.calendar.periods(rows.times), after)
    known = [len(schema.columns[name].levels) for name in past.names]
    return rows.summarised(
        Summariser(bins=past.bins, pairs=past.pairs, calendar=calendar, starts=starts, known_levels=known)
    )


def later_batches(past: History, later: TimedRows, schema: Schema) -> list[Batch]:
    """The rows after the past's end: all together, and their last period by itself if they span several."""
    calendar = past.calendar
    assert calendar is not None
    assert later.times is not None
    plausible = later.between(calendar, past.end, plausible_times(later.times)[1] + 366 * (calendar.unit != "value"))
    last_day = (
        past.periods[-1] if calendar.unit == "value" else past.periods[-1] + calendar.days_in(past.periods)[-1] - 1
    )
    # After an extract that ended with its period, the next is taken to be meant to do so too.
    was_whole = not calendar.is_daily or (last_day - past.end < SLACK_DAYS and past.step > SHORT_DAYS)
    assert plausible.times is not None
    if past.days and not was_whole and plausible.times.max() < past.end + 1 + SHORT_DAYS:
        return later_batches(past.days, plausible, schema)
    new = summary_like(past, plausible, schema, last_day if was_whole else past.end)
    if calendar.is_daily:
        ends = new.periods + calendar.days_in(new.periods)
        ends = ends if was_whole else np.minimum(ends, new.end + 1)
        new = replace(new, lengths=(ends - np.maximum(new.periods, past.end + 1)).clip(1))
    return _whole_and_last(past, new, plausible, schema)


def dated_batches(past: History, rows: TimedRows, schema: Schema) -> list[Batch]:
    """The same for rows of any stretch of time, whether or not it follows on from the past."""
    assert rows.times is not None
    past = past.days if past.days and np.ptp(rows.times) < SHORT_DAYS else past
    return _whole_and_last(past, summary_like(past, rows, schema), rows, schema)


def _whole_and_last(past: History, new: History, rows: TimedRows, schema: Schema) -> list[Batch]:
    calendar, count, moving = past.calendar, len(new.periods), moving_columns(past)
    assert calendar is not None
    first, last = calendar.label(new.periods[0]), calendar.label(new.periods[-1])
    # A season's first and last rows come a month or two earlier in one year than in another.
    span = 12 * round(count / 12) if calendar.unit == "month" and count >= 10 else count
    span = min(span, max(1, len(past.periods) // MIN_PERIODS))
    whole = Batch(first if count == 1 else f"{first} to {last}", past.blocks(span), new.blocks(count), moving, span)
    if (new.rows > 0).sum() == 1 or new.rows[-1] < MIN_LAST_PERIOD_ROWS:
        return [whole]
    if past.days and new.lengths[-1] <= SHORT_DAYS:
        return [whole, dated_batches(past, rows.between(calendar, new.periods[-1] - 1), schema)[0]]
    return [whole, Batch(last, past, new.part(count - 1, count), moving)]


def undated_batch(name: str, past: History, rows: TimedRows, schema: Schema) -> Batch:
    """Rows that do not follow the past in time, to be judged against all of it together."""
    own = past.part(len(past.periods) - len(past.crossed), len(past.periods))
    past = replace(own.blocks(max(1, len(own.periods) // RANDOM_PARTS)), calendar=None)
    return Batch(name, past, summary_like(past, rows, schema), frozenset())


def moving_columns(past: History) -> frozenset[int]:
    """The columns of which the period tells over half of all that there is to know."""
    counts = past.counts[-len(past.crossed) :]

    def entropy(counts: np.ndarray) -> np.ndarray:
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        return -(counts * np.log(np.where(counts > 0, shares, 1))).sum(axis=-1)

    within, overall = entropy(counts).sum(axis=0), entropy(counts.sum(axis=0))
    return frozenset(np.flatnonzero(within[:-1] < overall[:-1] / 2).tolist())
