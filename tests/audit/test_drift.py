"""A change in the population warns, where a fault in the same column fails."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from whybox.audit.associations import Associations
from whybox.audit.backtest import backtest
from whybox.audit.batches import later_batches
from whybox.audit.limits import Series, judged
from whybox.audit.reference import timed_rows
from whybox.audit.settings import AuditSettings


def with_february(months, change):
    return pd.concat([months(0, 12), change(months(13, 13))], ignore_index=True)


def fewer_from_the_west(rows):
    return rows.assign(area=rows.area.mask((rows.area == "west") & (rows.index % 4 > 0), "south"))


DRIFTS = {
    "column_shifted": ("area", fewer_from_the_west),
    "new_levels": ("area", lambda t: t.assign(area=t.area.mask(t.index % 5 == 0, "east"))),
    "gaps_increased": ("age", lambda t: t.assign(age=t.age.mask(t.index % 9 == 0))),
}


@pytest.mark.parametrize("code", DRIFTS)
def test_drift_warns_unless_the_policy_makes_it_an_error(bench, months, january, code):
    column, change = DRIFTS[code]
    new = bench.train(with_february(months, change))
    audit = bench.audit(january, new)
    check = bench.check(audit, code)
    assert (audit.verdict, check.status, check.features) == ("pass", "warned", (column,))
    assert "a change in the population" in check.message
    assert bench.errors(bench.audit(january, new, severity={code: "error"})) == [(code, column)]


def test_a_backtest_passes_drift_as_an_audit_does(bench, months):
    made = bench.train(with_february(months, DRIFTS["gaps_increased"][1])[lambda t: t.day >= "2020-10-01"])
    lenient, strict = (
        backtest(made.data, {"age": 1.0}, AuditSettings(severity=severity), None, 0).periods.verdict.iloc[-1]
        for severity in ({}, {"gaps_increased": "error"})
    )
    assert (lenient, strict) == ("pass", "fail")


def test_drift_does_not_hide_a_fault_in_another_column(bench, months, january):
    def change(rows):
        return DRIFTS["gaps_increased"][1](rows).assign(debt=rows.debt.to_numpy()[::-1])

    audit = bench.audit(january, bench.train(with_february(months, change)))
    assert bench.errors(audit) == [("links_broken", "debt")]


def test_without_time_the_same_change_fails(bench, champion):
    audit = bench.audit(champion, bench.train(DRIFTS["gaps_increased"][1](bench.table(1))))
    assert bench.errors(audit) == [("gaps_increased", "age")]


@pytest.mark.parametrize(("since", "status"), [(12, "warned"), (13, "failed")])
def test_a_column_that_had_stopped_does_not_fail_again_when_its_last_values_leave(bench, months, since, status):
    table = months(9, 15).assign(debt=lambda t: t.debt.where(t.index < 500 * since))
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    audit = bench.audit(old, bench.train(table[table.day >= "2021-02-01"]))
    assert bench.check(audit, "kind_changed").status == status


def associations_of(bench, months, january, change):
    reference, data = january.version.reference, bench.train(with_february(months, change)).data
    past = reference.history
    later = timed_rows(data, reference.schema).between(past.calendar, past.end)
    return Associations(past, later_batches(past, later, reference.schema)[0].new), past.names


def test_an_association_gets_more_room_where_the_columns_mix_has_moved(bench, months, january):
    def allowance(change):
        associations, names = associations_of(bench, months, january, change)
        return associations.of(names.index("age"), range(len(names))).allowance

    assert allowance(lambda t: t.assign(age=t.age + 8)) > 2 * allowance(lambda t: t.assign(age=t.age.to_numpy()[::-1]))


def test_a_score_against_the_other_periods_gets_no_room_for_their_steps():
    series = Series("association", 0, np.array([1.2, 0.8, 1.2, 0.8, 1.2, 0.6]), np.full(6, 0.01), 0.03, -1, np.asarray)
    wandering, fixed = (judged(replace(series, wanders=one), 0.001, over_time=True) for one in (True, False))
    assert wandering.excess < 1 < fixed.excess


@pytest.mark.parametrize(("owners", "is_swap"), [(150, True), (5, False)])
def test_a_level_that_overshoots_the_others_share_is_not_swapped_with_it(january, owners, is_swap):
    history = january.version.reference.history
    at, counts = history.names.index("home"), history.counts.copy()
    counts[:, at, :2] = 350, 150
    counts[-1, at, :2] = owners, 500 - owners
    history = replace(history, counts=counts)
    swap = Associations(history.part(0, 12), history.part(12, 13)).swap(at, ())
    assert (swap is not None and judged(swap, 0.01, over_time=True).excess > 1) == is_swap
