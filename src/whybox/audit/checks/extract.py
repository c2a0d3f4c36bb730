"""The new table as a whole: whether it has moved on, and has kept the rows that the champion knew."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.checks.periods import LABELS_MISSING, ROWS_LOST
from whybox.audit.context import Context, is_same_recipe
from whybox.audit.history import History
from whybox.audit.rules import Output, Rule, Stage, against_limits
from whybox.audit.sketches import changed_rows
from whybox.core.errors import listed
from whybox.core.formatting import counted, percent

STALE_EXTRACT = Rule(
    "stale_extract",
    "The table has newer rows than the champion's",
    "error",
    Stage.DATA,
    "Check that the export has run. To retrain on the same rows on purpose, waive it or promote the version yourself.",
)
PAST_REWRITTEN = Rule(
    "past_rewritten",
    "The rows that the champion knew are unchanged",
    "error",
    Stage.DATA,
    "Look for a backfill, a changed definition, or a join to today's values. Waive it if the correction was meant.",
)

MIN_TABLE_SHARE = 0.5  # of the champion's rows
MAX_CHANGED = 0.1  # of the old rows: late labels and corrections are normal in small amounts
MAX_LIVE_AGE = 730  # days: a champion whose newest row was older was made from an archive, not from a live feed
SLACK_DAYS = 7
MIN_UNSEEN = 0.01  # the share of rows new to the champion under which the table is its own again


@rules.check(STALE_EXTRACT, ROWS_LOST, LABELS_MISSING)
def check_progress(context: Context) -> Iterator[Output]:
    new, data, time = context.new_data, context.data, context.data.schema.time
    past = context.old.history
    if context.is_retrain and past and context.old.memory:
        # The stored periods reach further back than the champion's own table if it inherited some.
        had = context.old.table_rows or context.old.profile.rows / max(1 - len(context.held_out) / len(data), 0.1)
        message = f"The table has {data.all_rows:,} rows with a label, where the champion's had about {had:,.0f}."
        yield ROWS_LOST.compare(1 - data.all_rows / had, 1 - MIN_TABLE_SHARE, message)
    if not (context.is_retrain and time and new.shares_calendar and new.past and new.past.calendar):
        yield STALE_EXTRACT.result("skipped", "It needs a retrain on a table with a `time` column.")
        return
    calendar, times = new.past.calendar, data.times
    assert times is not None
    end, champions = (calendar.label(day, exact=True) for day in (np.nanmax(times), new.past.end))
    if new.over_time and (behind := _behind(context, new.past)):
        yield STALE_EXTRACT.result("failed", f"The table ends too early, with {end}: {behind}", time.names)
    elif new.over_time:
        yield STALE_EXTRACT.result("passed", f"It ends with {end}, and the champion's with {champions}.")
    elif waiting := new.rows.between(calendar, new.past.end).unlabelled_rows:
        message = f"None of the {waiting:,} rows after {champions} has a value of {data.schema.target!r}."
        yield LABELS_MISSING.result("failed", message, (data.schema.target,))
    elif time.inferred and new.is_new.mean() > MIN_UNSEEN:
        yield STALE_EXTRACT.result("skipped", f"The table has new rows, but does not grow by {listed(time.names)}.")
    else:
        assert context.champion
        is_meant = end == champions and (
            bool(context.added) or not is_same_recipe(context.champion, context.challenger)
        )
        ends = f"it ends with {end}, and the champion's with {champions}"
        message = f"The table has no new period: by {listed(time.names)} {ends}."
        yield STALE_EXTRACT.result("warned" if is_meant else "failed", message, time.names)


def _behind(context: Context, past: History) -> str | None:
    """However seldom rows are delivered, a live table that has moved on at all covers half of the time gone by."""
    then, now, times = context.old.made_on, context.new.made_on, context.data.times
    if not (then and now and past.calendar and past.calendar.unit != "value" and times is not None):
        return None
    covered, passed = np.floor(np.nanmax(times)) - past.end, (now - then).days
    if (then - date(1970, 1, 1)).days - past.end > MAX_LIVE_AGE or passed <= 2 * covered + SLACK_DAYS:
        return None
    return f"its new rows cover {counted(int(covered), 'day')}, but the champion was made {passed:,} days earlier."


@rules.check(PAST_REWRITTEN, ROWS_LOST)
def check_past(context: Context) -> Iterator[Output]:
    """Counts by period are the same if no row has changed, so a difference in them is no matter of chance."""
    past, now = context.new_data.past, context.new_data.old_part(context.old.schema)
    if not context.over_time or not context.is_retrain or past is None or now is None or past.is_borrowed:
        yield PAST_REWRITTEN.result(
            "skipped", "It needs a retrain on later rows, and a champion's summaries by period."
        )
        return
    # A rolling window may cut into its first period, and the champion's last may have been filled up since.
    own = past.periods[len(past.periods) - len(past.crossed) :]
    is_whole = _at(past, own)["rows"] == _at(now, own)["rows"]
    periods = own[(own > now.periods[0]) & (own < past.periods[-1]) | (own >= now.periods[0]) & is_whole]
    then, again = _at(past, periods), _at(now, periods)
    if not (rows := then["rows"].sum()):
        yield PAST_REWRITTEN.result("skipped", "The two tables have no whole period in common.")
        return
    assert past.calendar
    span = f"{past.calendar.label(periods[0])} to {past.calendar.label(periods[-1])}"
    change = again["all"] - then["all"]
    # The rows of a table that is sampled anew each time differ by chance.
    lost, gained = ((side * change - 2 * np.sqrt(then["all"])).clip(0).sum() / rows for side in (-1, 1))
    worst = past.calendar.label(periods[np.abs(change).argmax()])
    counts = f"{span} had {then['all'].sum():,.0f} rows and now has {again['all'].sum():,.0f}; {worst} differs most."
    yield ROWS_LOST.compare(lost, MAX_CHANGED / 2, f"Rows that the champion knew have gone: {counts}")
    checks = [PAST_REWRITTEN.compare(gained, MAX_CHANGED, f"Old periods have gained rows: {counts}")]

    moved = _moved(again["counts"], then["counts"]) / rows
    crossed = _moved(again["crossed"], then["crossed"]) / rows
    for at in range(len(past.names)):
        # A changed column shows in each of its cross-tables, and its partners in one only.
        if len(own_pairs := crossed[(past.pairs == at).any(axis=1)]):
            moved[at] = max(moved[at], own_pairs.min())
    # Values that were shuffled among the rows leave the counts as they were.
    moved = np.maximum(moved, changed_rows(again["sketches"], then["sketches"]) / rows).clip(max=1)
    for at, name in enumerate(past.names):
        if name not in context.absent:
            message = f"About {percent(moved[at], 0)} of the values of {name!r} in {span} differ from the champion's."
            limit = MAX_CHANGED + 3 * np.quantile(np.delete(moved, at), 0.25)
            minor = name != past.names[-1] and context.is_slight(name)
            checks.append(PAST_REWRITTEN.compare(moved[at], limit, message, (name,), "past", minor))
    yield against_limits("past", checks[1:], "Old values that have changed", "share of the old rows", int(rows))
    worst_first = sorted(checks, key=lambda check: (check.status != "failed", -check.excess))
    yield from PAST_REWRITTEN.breaches(worst_first[:1], f"They are unchanged in {span}.", "past")


def _at(history: History, periods: np.ndarray) -> dict[str, np.ndarray]:
    """The counts of these periods; zero where there is no such period."""
    found = {
        "rows": history.rows,
        "all": history.rows + history.unlabelled,
        "counts": np.dstack([history.counts, history.rows[:, None] - history.sum("present")]),
        "sketches": history.sketches,
        "crossed": history.crossed.reshape(*history.crossed.shape[:2], history.crossed.shape[2] ** 2),
    }
    for name, values in found.items():
        places = pd.Index(history.periods[len(history.periods) - len(values) :]).get_indexer(periods)
        found[name] = np.concatenate([values, np.zeros((1, *values.shape[1:]))])[places]
    return found


def _moved(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """How many rows must have left one cell for another, for each table. Those that came or went do not count."""
    return np.minimum((now - then).clip(0).sum(axis=2), (then - now).clip(0).sum(axis=2)).sum(axis=0)
