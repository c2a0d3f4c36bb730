"""Whether rows are sound: the audit's judgement of new rows, less what needs labels or a whole extract."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date

import numpy as np

from whybox.audit.alarms import readings_of
from whybox.audit.batches import Batch, dated_batches, undated_batch
from whybox.audit.checks.dates import swapped_dates
from whybox.audit.checks.periods import checks_of
from whybox.audit.history import History
from whybox.audit.judge import verdict_on
from whybox.audit.reference import Reference
from whybox.audit.results import Audit, Check
from whybox.audit.settings import AuditSettings
from whybox.audit.timed_rows import TimedRows, with_target
from whybox.data.dataset import Schema
from whybox.data.timeline import plausible_times
from whybox.monitor.sample import Sample

UNDATED = "these rows"


def soundness(
    reference: Reference, sample: Sample, policy: AuditSettings, today: date, absent: Collection[str] = ()
) -> Audit | None:
    """None for a version that stores nothing to judge by. Its `challenger` names the time that the rows cover.

    Labels are not judged, since the first to arrive are seldom typical. Nor is the number of rows, or of their copies.
    """
    past, schema = reference.past, reference.schema
    if past is None:
        return None
    batches = _batches(past, sample, schema)
    skipped = {schema.target, *(schema.time.names if schema.time and past.calendar else ())}
    readings = [
        one
        for batch in batches
        for one in readings_of(batch, reference.shares, policy.false_alarm_rate / len(batches), skipped)
        if one.column and not one.is_target and one.column not in absent
    ]
    found = [one for one in checks_of(readings, batches[0]) if not isinstance(one, Check) or one.status != "skipped"]
    found += swapped_dates(sample.X, reference.rows.X if reference.rows else None)
    method = "the audit's checks of new rows"
    return verdict_on(
        found, policy, today, method=method, rows=len(sample.X), champion=None, challenger=batches[0].name
    )


def _batches(past: History, sample: Sample, schema: Schema) -> list[Batch]:
    table = with_target(sample.X, np.full(len(sample.X), np.nan), schema)
    if past.calendar is None:
        return [undated_batch(UNDATED, past, TimedRows(table, None, np.empty(0)), schema)]
    if sample.times is None:  # they may differ from the past as much as any one period
        rows = TimedRows(table, np.full(len(table), past.end), np.empty(0))
        return [replace(batch, name=UNDATED) for batch in dated_batches(replace(past, days=None), rows, schema)]
    # A row with no time, or a placeholder for one, is judged all the same.
    low, high = plausible_times(sample.times)
    usual = np.nanquantile(sample.times, 0.5, method="lower")
    times = np.where((sample.times >= low) & (sample.times <= high), sample.times, usual)
    return dated_batches(past, TimedRows(table, times, np.empty(0)), schema)
