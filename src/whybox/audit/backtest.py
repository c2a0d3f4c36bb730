"""Replaying the checks of new rows over a table's own past, as it was and with faults put in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.audit.alarms import by_cause, readings_of
from whybox.audit.batches import history_of, later_batches
from whybox.audit.checks.periods import check_of
from whybox.audit.drift import with_drift_marked
from whybox.audit.faults import faults_in
from whybox.audit.history import History
from whybox.audit.limits import MIN_PERIODS
from whybox.audit.results import Check
from whybox.audit.settings import AuditSettings
from whybox.audit.timed_rows import TimedRows, timed_rows
from whybox.core.errors import InputError
from whybox.core.result import Result
from whybox.data.dataset import Dataset, Schema
from whybox.data.hashing import uniform
from whybox.data.timeline import Calendar, plausible_times

IMPORTANT_SHARE = 0.03
MAX_REPLAYED_ROWS = 240_000
MIN_STEP_ROWS = 100
MAX_STEPS, FAULTY_STEPS, MAX_FAULTY_COLUMNS = 36, 3, 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Backtest(Result):
    """`periods` has a row per replayed retrain: period, rows, verdict, excess, code, column, message.

    `excess` is that of the figure nearest to its limit, or furthest past it; over 1 fails.
    """

    periods: pd.DataFrame
    faults: pd.DataFrame

    def frame(self) -> pd.DataFrame:
        """A row per fault and column: fault, column, tried, caught, named (first among the failures)."""
        return self.faults.copy()


def causes_in(
    past: History, later: TimedRows, schema: Schema, shares: Mapping[str, float], policy: AuditSettings
) -> list[Check]:
    """What an audit would fail these later rows for, first cause first; or else the figure nearest to its limit."""
    assert schema.time
    batches = later_batches(past, later, schema)
    rate = policy.false_alarm_rate / len(batches)
    readings = [one for batch in batches for one in readings_of(batch, shares, rate, schema.time.names)]
    alarms = (check_of(one) for group in by_cause(with_drift_marked(readings)) for one in group)
    failures = [
        replace(check, status="failed")
        for check in alarms
        if policy.severity.get(check.code, "error" if check.status == "failed" else "warning") == "error"
    ]
    passing = (one for one in readings if not one.minor and not one.is_alarm)
    return failures or [check_of(max(passing, key=lambda one: one.judged.excess))]


def with_faults(
    later: TimedRows, schema: Schema, shares: Mapping[str, float], random: np.random.Generator
) -> Iterator[tuple[str, str | None, TimedRows]]:
    """Each fault, the column that it is in, and the rows that have it."""
    assert schema.time
    assert later.times is not None
    important = [name for name, share in shares.items() if share >= IMPORTANT_SHARE and name not in schema.time.names]
    columns = sorted(important, key=lambda name: -shares[name])[:MAX_FAULTY_COLUMNS]
    for damaged in faults_in(later.table.reset_index(drop=True), schema.target, columns, random):
        times, labelled = later.times[damaged.table.index], damaged.table[schema.target].notna().to_numpy()
        rows = TimedRows(damaged.table[labelled], times[labelled], np.append(later.unlabelled, times[~labelled]))
        yield damaged.fault, damaged.column, rows


def backtest(
    data: Dataset, shares: Mapping[str, float], policy: AuditSettings, every: int | None, seed: int
) -> Backtest:
    """Each step takes `every` more periods; by default as few as give MIN_STEP_ROWS rows."""
    schema, notes, total = data.schema, [], data.all_rows
    if schema.time is None or data.times is None:
        raise InputError(
            f"A backtest needs to know when each row of {data.source} is from. Name that column with --time."
        )
    data = data.evenly_sampled()
    rows, share = timed_rows(data, schema), min(1, MAX_REPLAYED_ROWS / len(data))
    if share * len(data) < total:
        counts = np.ones(len(rows.unlabelled), int) if rows.unlabelled_counts is None else rows.unlabelled_counts
        unlabelled = rows.unlabelled.repeat(np.random.default_rng(seed).binomial(counts, share * len(data) / total))
        rows = replace(
            rows.where(uniform(data.keys, "backtest") < share), unlabelled=unlabelled, unlabelled_counts=None
        )
        notes.append(
            f"{len(rows.table):,} of the {total:,} rows were replayed. An audit uses all, and sees a little more."
        )
    assert rows.times is not None
    low, high = plausible_times(rows.times)
    times = rows.times[(rows.times >= low) & (rows.times <= high)]
    calendar = Calendar.of(times, schema.time.is_date)
    ends = pd.Series(calendar.moments(times)).groupby(calendar.periods(times)).max().to_numpy()
    every = every or int(np.ceil(MIN_STEP_ROWS * len(ends) / len(times)))
    cuts = ends[::-1][::every][::-1][MIN_PERIODS - 1 :][-MAX_STEPS - 1 :]
    if len(cuts) < 2:
        raise InputError(
            f"{data.source} covers {len(ends)} {calendar.noun}(s), and a backtest in steps of {every} needs over "
            f"{MIN_PERIODS * every}. Give it a longer history."
        )

    periods, trials, random = [], [], np.random.default_rng(seed)
    for before, until in zip(cuts[-2::-1], cuts[::-1], strict=False):
        known, later = rows.between(calendar, -np.inf, before), rows.between(calendar, before, until)
        known, later, then = _as_then(known, later, schema)
        past = history_of(known, then, shares, calendar)
        first = causes_in(past, later, then, shares, policy)[0]
        failed = first.status == "failed"
        periods.append(
            (calendar.label(until), len(later.table), "fail" if failed else "pass", first.excess)
            + ((first.code, next(iter(first.features), None), first.message) if failed else (None, None, None))
        )
        if not failed and sum(row[2] == "pass" for row in periods) <= FAULTY_STEPS:
            for fault, column, damaged in with_faults(later, then, shares, random):
                first = causes_in(past, damaged, then, shares, policy)[0]
                caught = first.status == "failed"
                trials.append((fault, column, caught, caught and next(iter(first.features), None) == column))
    faults = pd.DataFrame(trials, columns=["fault", "column", "caught", "named"])
    faults = faults.groupby(["fault", "column"], dropna=False, sort=False, as_index=False).agg(
        tried=("caught", "size"), caught=("caught", "sum"), named=("named", "sum")
    )
    return Backtest(
        method="the audit's checks of new rows, replayed",
        scale="periods",
        rows=len(rows.table),
        seed=seed,
        notes=(*notes, "No model was retrained, so the checks of scores and effects are not part of this."),
        periods=pd.DataFrame(
            periods[::-1], columns=["period", "rows", "verdict", "excess", "code", "column", "message"]
        ),
        faults=faults,
    )


def _as_then(known: TimedRows, later: TimedRows, schema: Schema) -> tuple[TimedRows, TimedRows, Schema]:
    """With only the levels that had occurred by then as known ones."""
    columns, old, new = dict(schema.columns), known.table.copy(deep=False), later.table.copy(deep=False)
    for name in schema.features:
        if columns[name].kind == "categorical":
            seen = old[name].value_counts(sort=False) > 0
            levels = list(seen.index[seen])
            columns[name] = columns[name].model_copy(update={"levels": tuple(levels)})
            new[name] = new[name].cat.reorder_categories([*levels, *seen.index[~seen]])
    return known, replace(later, table=new), schema.model_copy(update={"columns": columns})
