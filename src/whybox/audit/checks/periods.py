"""The new rows against the table's own past."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.alarms import Reading, by_cause
from whybox.audit.batches import MIN_BATCH_ROWS, Batch
from whybox.audit.context import Context, Unchecked
from whybox.audit.limits import MIN_PERIODS
from whybox.audit.results import ByPeriod, Check
from whybox.audit.rules import Evidence, Output, Rule, Stage
from whybox.core.formatting import counted, number, percent

MAX_PICTURES = 6
MAX_DRAWN_PERIODS = 36


def _rule(code: str, title: str, remedy: str) -> Rule:
    return Rule(code, title, "error", Stage.DATA, remedy)


ROWS_LOST = _rule(
    "rows_lost", "No rows are lost", "Look for a failed partition, a changed filter, or an extract that was cut off."
)
ROWS_DUPLICATED = _rule(
    "rows_duplicated", "No more rows are copies", "Look for a join on a key that is not unique, or a file loaded twice."
)
LABELS_MISSING = _rule(
    "labels_missing",
    "The new rows have their labels",
    "Wait for the labels, or leave out the rows that are too recent to have them.",
)
LABELS_DEGRADED = _rule(
    "labels_degraded", "The labels go with the features as before", "Look for wrong, late or misjoined labels."
)
TARGET_SHIFTED = _rule(
    "target_shifted",
    "The target keeps its distribution",
    "Look for labels that are not final yet, a default value, or a changed unit or definition.",
)
GAPS_INCREASED = _rule(
    "gaps_increased", "No more values are missing", "Look for a failed join or a source that stopped."
)
COLUMN_FROZEN = _rule(
    "column_frozen", "No column is stuck at one value", "Look for a default fill, or a source that stopped updating."
)
OUT_OF_RANGE = _rule(
    "out_of_range", "Values keep their size and range", "Look for a changed unit, or a marker such as -999."
)
NEW_LEVELS = _rule(
    "new_levels", "No more levels are new than usual", "Look for renamed codes. Waive it if the levels are real."
)
LINKS_BROKEN = _rule(
    "links_broken",
    "Columns go with each other and with the target as before",
    "Look for a bad join, a column that was sorted by itself, or swapped codes.",
)
COLUMN_SHIFTED = _rule(
    "column_shifted",
    "Columns keep their distribution",
    "Look for a lost segment, a changed filter or swapped codes. Waive it if the population has changed.",
)

_RULE_OF_KIND = {
    "rows": ROWS_LOST,
    "copies": ROWS_DUPLICATED,
    "copied": ROWS_DUPLICATED,
    "unlabelled": LABELS_MISSING,
    "missing": GAPS_INCREASED,
    "frozen": COLUMN_FROZEN,
    "size": OUT_OF_RANGE,
    "outside": OUT_OF_RANGE,
    "finer": OUT_OF_RANGE,
    "novel": NEW_LEVELS,
    "association": LINKS_BROKEN,
    "swap": LINKS_BROKEN,
    "timing": LINKS_BROKEN,
}
RULES = (*dict.fromkeys(_RULE_OF_KIND.values()), COLUMN_SHIFTED, LABELS_DEGRADED, TARGET_SHIFTED)

# For each kind of figure: what is wrong if it is out of its band, and what the figure is.
_WORDS = {
    "rows": ("There are too few rows", "the number of rows"),
    "copies": ("Rows are duplicated", "the share of rows that repeat another"),
    "copied": ("Rows are duplicated", "the share of distinct rows that occur more than once"),
    "finer": (
        "{column} has jumped and has more decimals than before, as after a change of unit",
        "the share of its values with more decimals",
    ),
    "timing": ("{column} no longer goes with time as it did", "the share of its variance that the time explains"),
    "unlabelled": ("Labels of {column} are missing", "the share of rows without one"),
    "missing": ("{column} has more missing values", "the share of rows without a value"),
    "frozen": ("{column} is stuck at one value", "the share of its values that are the commonest one"),
    "commonest": ("One value of {column} has taken over", "the share of its values that are the commonest one"),
    "size": ("{column} is {factor}, as after a change of unit", "its geometric mean"),
    "outside": ("{column} has values far outside its usual range", "their share of its values"),
    "novel": ("{column} has new levels", "their share of its values"),
    "mean": ("{column} has {moved}", "its mean (extreme values capped)"),
    "level": ("{column} is {often} {detail!r}", "that level's share of its values"),
    "association": ("{column} no longer goes with {partners} as it did", "the association (1 is usual, 0 is none)"),
    "odd": ("Values of {column} do not match their rows", "the share that rank far from where their features put them"),
    "misses": (
        "Values of {column} do not match their rows",
        "the share that the new model misses by over a standard deviation",
    ),
    "swap": (
        "In {column}, {detail} seem to have been swapped",
        "their match with the past (1 is usual, -1 is swapped)",
    ),
}
_NO_SHARES = ("rows", "size", "mean", "association", "swap")


@rules.check(*RULES)
def check_new_rows(context: Context) -> Iterator[Output]:
    if context.new_data.past is None:
        raise Unchecked("The champion stores neither rows nor summaries. Name a file with the champion's data.")
    yield from checks_of(context.readings, context.new_data.batches[0])


def checks_of(readings: Sequence[Reading], batch: Batch) -> Iterator[Output]:
    """Each alarm under its rule, and each rule without one. `batch` is all of the rows that were read."""
    groups = by_cause(readings)
    found: dict[tuple[str, str | None], Check] = {}
    for place, (cause, *rest) in enumerate(groups):
        first = check_of(cause)
        if place < MAX_PICTURES:
            first = replace(first, picture="/".join(filter(None, [first.code, cause.column])))
            yield Evidence(str(first.picture), by_period(cause))
        found.setdefault((first.code, cause.column), first)
        for one in (one for one in rest if not one.minor and (cause.is_drift or not one.is_drift)):
            found.setdefault((rule_of(one).code, one.column), replace(check_of(one), cause=first.code))
    yield from found.values()
    for rule in RULES:
        if all(code != rule.code for code, _ in found):
            own = [one for one in readings if rule_of(one) is rule and not one.is_alarm]
            nearest = max((one.judged.excess for one in own), default=None)
            message = "All its figures lie within their bands." if own else "The table gives nothing to judge by this."
            yield rule.result("passed" if own else "skipped", message).measuring(nearest, 1)
    yield _how(batch)


def rule_of(reading: Reading) -> Rule:
    if reading.is_target and reading.kind != "unlabelled":
        return LABELS_DEGRADED if reading.kind in ("association", "swap", "odd", "misses", "timing") else TARGET_SHIFTED
    return _RULE_OF_KIND.get(reading.kind, COLUMN_SHIFTED)


def check_of(reading: Reading) -> Check:
    """Its value is the distance from the usual figure, as a multiple of what the band allows."""
    judged, batch = reading.judged, reading.batch
    series, calendar = judged.series, batch.past.calendar
    value, usual, bound = series.natural(
        np.array([judged.value, judged.usual, judged.high if judged.rose else judged.low])
    )
    show = (
        percent
        if reading.kind not in _NO_SHARES
        else (lambda figure: number(round(figure)))
        if reading.kind == "rows"
        else number
    )
    times = max(value, usual) / min(value, usual) if reading.kind == "size" else 1
    wrong, figure = _WORDS[reading.kind]
    wrong = wrong.format(
        column=repr(reading.column),
        detail=series.detail,
        partners=series.detail or "the other columns",
        factor=f"{times:.1f} times as {'large' if judged.rose else 'small'} as usual",
        moved="risen" if judged.rose else "fallen",
        often="more often" if judged.rose else "less often",
    )
    message = f"{wrong} in {batch.name}: {figure} is {show(value)}, against {'usually ' * bool(calendar)}{show(usual)}"
    if calendar and judged.periods >= MIN_PERIODS:
        periods = (
            counted(judged.periods, calendar.noun) if batch.span == 1 else f"{judged.periods} periods of that length"
        )
        message += f". That is further out than any of the {periods} before, by more than chance and drift explain"
    message += f"{'' if calendar else ' before'}. The limit is {show(bound)}."
    if reading.is_drift:
        message += " The column is otherwise sound, so this is taken for a change in the population."
    columns = [reading.column] if reading.column else []
    return rule_of(reading).compare(judged.excess, 1, message, columns, minor=reading.minor or reading.is_drift)


def by_period(reading: Reading) -> ByPeriod:
    judged, batch = reading.judged, reading.batch
    series, calendar = judged.series, batch.past.calendar
    if calendar:
        starts = batch.past.periods[len(batch.past.periods) + 1 - len(series.values) :]
        labels, values = [*map(calendar.label, starts), calendar.label(batch.new.periods[0])], series.values
    else:
        labels, values = ["the champion's data", batch.name], np.array([judged.usual, judged.value])
    table = pd.DataFrame(
        {"period": labels, "value": series.natural(values), "is_new": np.arange(len(labels))[::-1] == 0}
    )
    low, high = (
        float(series.natural(np.array(end))) if np.isfinite(end) else np.nan for end in (judged.low, judged.high)
    )
    figure, levels = _WORDS[reading.kind][1], f", {series.detail}" if reading.kind in ("level", "swap") else ""
    return ByPeriod(
        method="a figure by period",
        scale="share" if reading.kind not in _NO_SHARES else "rows" if reading.kind == "rows" else "value",
        rows=int(batch.new.rows[0]),
        title=f"{reading.column or 'Rows'}{levels}: {figure}",
        table=table.dropna().tail(MAX_DRAWN_PERIODS).reset_index(drop=True),
        low=low,
        high=high,
    )


def _how(batch: Batch) -> str:
    rows, calendar = int(batch.new.rows[0]), batch.past.calendar
    if rows < MIN_BATCH_ROWS:
        return f"The {counted(rows, 'new row')} are too few to judge column by column."
    if calendar is None:
        return (
            f"No later period was found, so the champion's data as a whole is the measure for {batch.name} "
            f"({rows:,} rows), allowing for sampling noise."
        )
    periods = len(batch.past.periods)
    text = f"The {rows:,} rows of {batch.name} were judged against {counted(periods, 'earlier period')} of that length"
    if batch.past.is_borrowed:
        text += ", taken from the new table, since the champion stores no summaries by period"
    if periods < MIN_PERIODS:
        text += ". Those are too few to show how periods differ, so the limits rest on sampling noise and an allowance"
    return f"{text}."
