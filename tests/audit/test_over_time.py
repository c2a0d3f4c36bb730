"""A table that grows by the month: honest retrains pass, and a fault in the newest month alone fails."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from whybox.audit.backtest import backtest, causes_in
from whybox.audit.batches import history_of
from whybox.audit.forward import forward_score
from whybox.audit.limits import Series, judged
from whybox.audit.settings import AuditSettings
from whybox.audit.timed_rows import timed_rows
from whybox.core.errors import InputError
from whybox.core.metrics import METRICS
from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings
from whybox.privacy.results import reference_without_rows


def with_february(months, damage):
    return pd.concat([months(0, 12), damage(months(13, 13))], ignore_index=True)


def shuffled(column):
    return np.random.default_rng(0).permutation(column.to_numpy())


def test_the_next_month_passes_on_a_growing_and_on_a_rolling_table(bench, months, january):
    for first in (0, 1):
        audit = bench.audit(january, bench.train(months(first, 13)))
        assert bench.errors(audit) == []
        assert "The 500 rows of 2021-02 were judged against 13 earlier periods of that length." in audit.notes
        assert bench.check(audit, "past_rewritten").status == "passed"


def swap_day_and_month(table):
    early = table.day.dt.day <= 12
    return table.assign(day=table.day.mask(early, pd.to_datetime(table.day[early].dt.strftime("%Y-%d-%m"))))


FAULTS = {
    "labels defaulted": (lambda t: t.assign(default="no"), ("target_shifted", "default")),
    "labels immature": (lambda t: t.assign(default=t.default.mask(t.index % 3 > 0, "no")), (None, "default")),
    "labels misjoined": (lambda t: t.assign(default=shuffled(t.default)), ("labels_degraded", "default")),
    "labels missing": (lambda t: t.assign(default=t.default.mask(t.index % 2 > 0)), ("labels_missing", "default")),
    "no label yet": (lambda t: t.assign(default=None), ("labels_missing", "default")),
    "rows lost": (lambda t: t.iloc[::2], ("rows_lost",)),
    "cut off": (lambda t: t[t.day.dt.day < 12], ("rows_lost",)),
    "segment lost": (lambda t: t[t.area != "west"], ("column_shifted", "area")),
    "fan-out": (lambda t: pd.concat([t, t.iloc[::4]]), ("rows_duplicated",)),
    "stale": (lambda t: t.iloc[:0], ("stale_extract", "day")),
    "frozen": (lambda t: t.assign(debt=20.0), ("column_frozen", "debt")),
    "larger unit": (lambda t: t.assign(income=t.income * 12), ("out_of_range", "income")),
    "smaller unit": (lambda t: t.assign(income=t.income / 5), ("out_of_range", "income")),
    "shuffled": (lambda t: t.assign(age=shuffled(t.age)), ("links_broken", "age")),
    "swapped codes": (lambda t: t.replace({"home": {"own": "rent", "rent": "own"}}), ("links_broken", "home")),
    "renamed code": (lambda t: t.replace({"home": {"own": "owner"}}), ("new_levels", "home")),
    "missing values": (lambda t: t.assign(age=t.age.mask(t.index % 3 == 0)), ("gaps_increased", "age")),
    "day and month": (swap_day_and_month, ("dates_swapped", "day")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_newest_month_is_the_one_failure(bench, months, january, fault):
    damage, (code, *column) = FAULTS[fault]
    audit = bench.audit(january, bench.train(with_february(months, damage)))
    assert bench.errors(audit) == [(code or audit.findings[0].code, *column)]
    assert audit.findings[0].remedy


def test_a_failure_gives_the_month_both_values_and_a_chart(bench, months, january):
    table = with_february(months, lambda t: t.assign(age=t.age.mask(t.index % 4 == 0)))
    audit = bench.audit(january, bench.train(table))
    assert "in 2021-02: the share of rows without a value is 25%, against usually 0%" in audit.findings[0].message
    assert "any of the 13 months before" in audit.findings[0].message
    chart = audit.evidence[audit.checks[0].picture]
    assert chart.frame()["value"].tolist() == pytest.approx([0] * 13 + [0.25])
    assert 0 < chart.high < 0.25


def test_a_season_passes_once_the_past_has_seen_it(bench, months):
    march = months(0, 14)
    assert bench.errors(bench.audit(bench.train(months(0, 13), refit=True), bench.train(march))) == []
    first_time = bench.audit(bench.train(months(3, 13), refit=True), bench.train(months(3, 14)))
    assert bench.errors(first_time)[0][1] in ("debt", "default")


def test_a_rolling_window_keeps_the_season_that_an_earlier_version_knew(bench, months, january):
    made = bench.train(months(4, 13), refit=True)
    reference = made.version.reference
    heir = replace(reference, history=reference.history.after(january.version.reference.history))
    assert len(heir.history.periods) == 14
    assert bench.errors(bench.audit(replace(made.version, reference=heir), bench.train(months(5, 14)))) == []


def test_a_change_that_was_promoted_over_does_not_fail_again(bench, months):
    def in_cents(last):
        table = months(3, last)
        return table.assign(income=table.income.mask(table.day >= "2021-01-01", 100 * table.income))

    december, january, february = (bench.train(in_cents(last), "lightgbm", refit=True) for last in (11, 12, 13))
    assert bench.errors(bench.audit(december, january)) == [("out_of_range", "income")]
    assert bench.errors(bench.audit(january, february)) == []


def test_the_printed_waivers_clear_the_failure(bench, months, january):
    new = bench.train(with_february(months, lambda t: t.assign(income=t.income * 12)))
    waivers = bench.audit(january, new).waivers(date(2030, 7, 1))
    assert waivers[0] == {"code": "out_of_range", "column": "income", "reason": "", "expires": "2030-07-01"}
    assert bench.audit(january, new, waivers=[one | {"reason": "Yearly now"} for one in waivers]).verdict == "pass"


@pytest.mark.parametrize(("column", "changed"), [("age", 0.9), ("area", 2 / 3)])
def test_a_rewritten_past_fails_and_a_few_corrections_pass(bench, months, january, column, changed):
    table = months(0, 13)
    table.loc[::30, column] = shuffled(table[column][::30])
    assert bench.errors(bench.audit(january, bench.train(table))) == []
    old = table.day < "2021-01-01"
    table.loc[old, column] = shuffled(table[column][old])
    audit = bench.audit(january, bench.train(table))
    assert bench.errors(audit) == [("past_rewritten", column)]
    assert audit.findings[0].value == pytest.approx(changed, rel=0.25)


def test_a_rewritten_past_fails_in_a_window_of_three_periods(bench, months):
    def window(first):
        return months(first, first + 2).assign(period=lambda t: t.day.dt.month).drop(columns="day")

    old, table = bench.train(window(3), refit=True), window(4)
    assert bench.check(bench.audit(old, bench.train(table)), "past_rewritten").status == "passed"
    table.loc[table.period < 7, "age"] = shuffled(table.age[table.period < 7])
    assert ("past_rewritten", "age") in bench.errors(bench.audit(old, bench.train(table)))


@pytest.mark.parametrize(("rows", "status"), [(3, "warned"), (40, "failed")])
def test_a_class_of_a_few_rows_may_leave_with_the_window(bench, months, rows, status):
    table = months(3, 13).assign(default=lambda t: t.default.mask(t.noise > 1, "late"))
    table.loc[table.index[:rows], "default"] = "fraud"
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    audit = bench.audit(old, bench.train(table[table.day >= "2020-05-01"]))
    assert bench.check(audit, "target_changed").status == status
    assert (audit.verdict == "pass") == (status == "warned")


def test_a_new_column_that_leaks_a_rare_class_fails(bench, months):
    table = months(3, 13).assign(default=lambda t: t.default.where(t.index % 4 == 0, "no"))
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    table["chased"] = ((table.default == "yes") ^ (table.index % 10 == 1)).astype(int).where(table.day >= "2021-02-01")
    assert bench.errors(bench.audit(old, bench.train(table))) == [("leak_suspected", "chased")]


def test_an_effect_whose_noise_the_champion_could_not_measure_only_warns(bench, months, january):
    reference, unit = january.version.reference, ("area",)
    new = bench.train(months(0, 13).replace({"area": {"north": "west", "west": "north"}}))
    noise = replace(reference.noise, sizes=reference.noise.sizes | {unit: 0.0})
    measured, unmeasured = (
        bench.audit(replace(january.version, reference=replace(reference, noise=one)), new)
        for one in (reference.noise, noise)
    )
    assert ("effect_reversed", "area") in bench.found(measured)
    assert ("effect_reversed", "area") not in bench.found(unmeasured)


def test_a_column_that_the_champion_left_out_is_judged_as_a_new_one(bench, months):
    table = months(3, 13).assign(default=lambda t: t.income + 2 * t.noise)
    table["invoiced"] = table.default + shuffled(table.debt) * 0.8
    old = bench.train(table[table.day < "2021-02-01"], refit=True, drop=["invoiced"])
    assert ("leak_suspected", "invoiced") in bench.errors(bench.audit(old, bench.train(table)))

    table = months(3, 13)
    old = bench.train(table[table.day < "2021-02-01"], refit=True, drop=["debt"])
    assert ("reliance_gained", "debt") in bench.errors(bench.audit(old, bench.train(table)))


def test_a_champion_without_summaries_takes_them_from_the_tables_older_rows(bench, months, january):
    reference = january.version.reference
    as_format_1 = replace(reference, history=None, schema=reference.schema.model_copy(update={"time": None}))
    champion = replace(january.version, reference=as_format_1)
    audit = bench.audit(champion, bench.train(months(0, 13)))
    assert bench.errors(audit) == []
    assert any("13 earlier periods of that length, taken from the new table" in note for note in audit.notes)
    broken = bench.train(with_february(months, lambda t: t.assign(age=shuffled(t.age))))
    assert bench.errors(bench.audit(champion, broken)) == [("links_broken", "age")]


def test_a_champion_without_rows_still_judges_the_newest_month(bench, months, january):
    champion = replace(january.version, reference=reference_without_rows(january.version.reference))
    broken = bench.train(with_february(months, lambda t: t.assign(debt=20.0)))
    assert bench.errors(bench.audit(champion, broken))[0] == ("column_frozen", "debt")


def test_without_time_the_rows_that_the_champion_never_saw_are_the_batch(bench, months):
    old = bench.train(months(3, 12).drop(columns="day"), refit=True)
    table = pd.concat([months(3, 12), months(13, 13).assign(debt=20.0)]).drop(columns="day")
    audit = bench.audit(old, bench.train(table.sample(frac=1, random_state=0)))
    assert bench.errors(audit) == [("column_frozen", "debt")]
    assert "the rows that the champion never saw" in audit.findings[0].message


def test_some_wrong_amounts_fail_although_the_target_keeps_its_distribution(bench, months):
    table = months(3, 13).assign(default=lambda t: t.income - 2 * t.debt + t.age + t.noise)
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    wrong = (table.day >= "2021-02-01") & (table.index % 4 == 0)
    table.loc[wrong, "default"] = shuffled(table.default[wrong])
    assert bench.errors(bench.audit(old, bench.train(table))) == [("labels_degraded", "default")]


def test_wrong_amounts_that_only_the_model_can_tell_fail(bench, months):
    table = months(3, 13).assign(default=lambda t: t.noise * np.where(t.home == "own", 1, -0.6))
    old = bench.train(table[table.day < "2021-02-01"], "lightgbm", refit=True)
    assert bench.errors(bench.audit(old, bench.train(table, "lightgbm"))) == []
    wrong = (table.day >= "2021-02-01") & (table.index % 4 == 0)
    table.loc[wrong, "default"] *= -1
    audit = bench.audit(old, bench.train(table, "lightgbm"))
    assert bench.errors(audit) == [("labels_degraded", "default")]
    assert "the new model misses" in audit.findings[0].message


def test_a_join_that_repeats_many_rows_once_fails_where_few_rows_were_always_repeated_often(bench, months):
    table = months(3, 13)
    table = pd.concat([table, *[table[::50]] * 40], ignore_index=True)
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    joined = bench.audit(old, bench.train(pd.concat([table, months(13, 13)[1::4]])))
    assert bench.errors(joined) == [("rows_duplicated",)]
    assert "distinct rows that occur more than once" in joined.findings[0].message


def test_a_changed_unit_within_the_range_of_the_seasons_shows_in_its_decimals(bench, months):
    table = months(3, 13).assign(debt=lambda t: (t.debt * np.where(t.day.dt.month % 2, 1, 4)).round())
    old, is_new = bench.train(table[table.day < "2021-02-01"], refit=True), table.day >= "2021-02-01"
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    audit = bench.audit(old, bench.train(table.assign(debt=table.debt.mask(is_new, table.debt / 2.54))))
    assert bench.errors(audit) == [("out_of_range", "debt")]
    assert "more decimals" in audit.findings[0].message


def test_a_column_that_no_longer_goes_with_its_days_fails(bench, months):
    table = months(3, 13)
    weather = np.random.default_rng(2).normal(size=32 * 13)[32 * table.day.dt.month + table.day.dt.day]
    table = table.assign(noise=weather + table.noise / 3, default=table.income + 8 * weather)
    old, is_new = bench.train(table[table.day < "2021-02-01"], refit=True), table.day >= "2021-02-01"
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    order = np.random.default_rng(0).permutation(is_new.sum())
    table.loc[is_new, "day"] = table.day[is_new].to_numpy()[order]
    audit = bench.audit(old, bench.train(table))
    assert "no longer goes with time" in audit.findings[0].message


def test_columns_that_stopped_over_a_year_ago_are_no_obstacle(bench, months):
    def until(last):
        table = months(0, last)
        return table.assign(**{name: table[name].where(table.day < "2020-02-01") for name in ("area", "noise")})

    assert bench.errors(bench.audit(bench.train(until(14), refit=True), bench.train(until(15)))) == []


def test_one_busy_day_is_no_swap_of_day_and_month(bench, months, january):
    table = with_february(months, lambda t: t.assign(day=t.day.mask(t.index % 3 > 0, pd.Timestamp("2021-02-05"))))
    assert bench.check(bench.audit(january, bench.train(table)), "dates_swapped").status == "passed"


def test_a_swap_of_day_and_month_in_a_whole_new_year_shows_in_the_seasons(bench):
    table = bench.table(0, 6000)
    table["day"] = pd.Timestamp("2017-01-01") + pd.to_timedelta(table.index * 1461 // 6000, unit="D")
    table["noise"] += 2 * np.cos(2 * np.pi * table.day.dt.day_of_year / 365)
    is_new = table.day.dt.year == 2020
    old = bench.train(table[~is_new], refit=True)
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    audit = bench.audit(old, bench.train(pd.concat([table[~is_new], swap_day_and_month(table[is_new])])))
    assert bench.errors(audit) == [("dates_swapped", "day")]
    assert "fit the seasons" in audit.findings[0].message


def test_two_columns_that_left_their_rows_together_fail(bench, months):
    table = months(3, 13).assign(noise=lambda t: t.debt + 3 * t.noise)
    old, is_new = bench.train(table[table.day < "2021-02-01"], refit=True), table.day >= "2021-02-01"
    table.loc[is_new, ["debt", "noise"]] = shuffled(table.loc[is_new, ["debt", "noise"]])
    assert bench.errors(bench.audit(old, bench.train(table)))[0][0] in ("links_broken", "labels_degraded")


def test_a_column_that_keeps_growing_past_its_range_passes(bench, months):
    table = months(3, 13).assign(noise=lambda t: (5 + t.noise) * 1.5 ** ((t.day - t.day.min()).dt.days / 30))
    audit = bench.audit(bench.train(table[table.day < "2021-02-01"], refit=True), bench.train(table))
    assert bench.check(audit, "out_of_range").status == "passed"


def test_weekly_retrains_are_judged_against_earlier_weeks(bench, months):
    def until(day, damage=lambda rows: rows):
        table = months(3, 13)[lambda t: t.day <= day]
        is_new = table.day > pd.Timestamp(day) - pd.Timedelta(days=7)
        return bench.train(pd.concat([table[~is_new], damage(table[is_new])]), refit=True)

    old = until("2021-02-07")
    audit = bench.audit(old, until("2021-02-14"))
    assert bench.errors(audit) == []
    assert any("2021-02-08 to 2021-02-14" in note for note in audit.notes)
    assert bench.errors(bench.audit(old, until("2021-02-14", lambda t: t.assign(debt=20.0))))[0][1] == "debt"


@pytest.mark.parametrize(("made_on", "errors"), [("2021-03-07", []), ("2021-06-07", [("stale_extract", "day")])])
def test_a_live_table_must_keep_up_with_the_calendar(bench, months, january, made_on, errors):
    def dated(made, day):
        reference = replace(made.version.reference, made_on=date.fromisoformat(day))
        return replace(made, version=replace(made.version, reference=reference))

    assert bench.errors(bench.audit(dated(january, "2021-02-07"), dated(bench.train(months(0, 13)), made_on))) == errors


def test_a_rare_class_that_loses_most_of_its_newest_labels_fails(bench):
    table = bench.table(0, 24_000).assign(period=lambda t: t.index // 4000)
    table["default"] = table.default.where(table.index % 8 == 0, "no")
    old = bench.train(table[table.period < 5], refit=True)
    assert bench.errors(bench.audit(old, bench.train(table))) == []
    table["default"] = table.default.where((table.period < 5) | (table.index % 3 == 0), "no")
    assert bench.errors(bench.audit(old, bench.train(table))) == [("target_shifted", "default")]


def test_a_new_column_that_nearly_copies_the_target_fails_beside_a_better_honest_one(bench, months):
    table = months(3, 13).assign(default=lambda t: t.income + 2 * t.noise)
    old = bench.train(table[table.day < "2021-02-01"], refit=True)
    table["invoiced"] = (table.default + shuffled(table.debt) * 0.8).where(table.day >= "2021-02-01")
    assert bench.errors(bench.audit(old, bench.train(table))) == [("leak_suspected", "invoiced")]


def test_probabilities_that_jumped_fail_although_the_ranking_holds(bench, months, january):
    new = bench.train(months(0, 13), params={"class_weight": {0: 1, 1: 6}})
    audit = bench.audit(january, new)
    assert bench.errors(audit) == [("calibration_changed",)]
    assert bench.check(audit, "score_dropped").status == "passed"


@pytest.mark.parametrize("periods", [1, 3, 12])
def test_pure_noise_leaves_a_band_with_no_allowance_about_as_often_as_the_budget_says(periods):
    random, errors = np.random.default_rng(periods), np.ones(periods + 1)
    draws = (Series("mean", 0, random.normal(size=periods + 1), errors, 0.0, 0, np.asarray) for _ in range(2000))
    assert 0 < np.mean([judged(one, 0.1, over_time=True).excess > 1 for one in draws]) < 0.13


def test_the_forward_score_is_given_only_where_a_random_split_flatters(bench, months, monkeypatch):
    def forward(table):
        made = bench.train(table, "lightgbm", params={"n_estimators": 60})
        return forward_score(
            made.version.model, made.version.reference.candidate, made.data, made.split, METRICS["rmse"]
        )

    steady = months(0, 15).assign(default=lambda t: t.income + t.noise).drop(columns="noise")
    assert forward(steady).finding is None
    assert forward(steady).ageing.ratio == pytest.approx(1, abs=0.15)
    # The last fifth of the rows lie 30 higher, which no earlier row foretells.
    cut = steady.day.quantile(0.8, interpolation="lower")
    jumped = forward(steady.assign(default=steady.default + 30 * (steady.day > cut)))
    assert jumped.finding.value == pytest.approx(30, rel=0.05)
    # A fit on fewer rows is worse, which is no effect of time.
    monkeypatch.setattr("whybox.audit.forward.MAX_FORWARD_ROWS", 400)
    assert forward(steady.assign(default=steady.income * steady.debt)).ageing.ratio < 1.5


def test_a_backtest_finds_the_month_that_was_broken_and_the_faults_that_would_be_caught(bench, months):
    table = months(3, 13)
    table.loc[table.day.between("2020-10-01", "2020-10-31"), "age"] = np.nan
    made = bench.train(table)
    result = backtest(made.data, made.version.reference.shares, AuditSettings(), None, 0)
    failed = result.periods[result.periods.verdict == "fail"]
    assert (len(result.periods), failed[["code", "column"]].values.tolist()) == (8, [["gaps_increased", "age"]])
    assert failed.period.item().startswith("2020-10")
    faults = result.frame().set_index(["fault", "column"])
    assert faults.loc["frozen", "debt"].tolist() == [3, 3, 3]
    assert "noise" not in set(result.frame()["column"])
    with pytest.raises(InputError, match="longer history"):
        backtest(made.data, made.version.reference.shares, AuditSettings(), 4, 0)


def test_swapped_codes_are_named_although_a_coarser_column_still_goes_with_them():
    random, rows = np.random.default_rng(0), 60_000
    code, amount = random.integers(0, 4, rows), random.normal(size=rows)
    table = pd.DataFrame({"period": np.arange(rows) // 5000, "amount": amount, "tier": np.where(code < 2, "x", "y")})
    table["sold"] = random.logistic(size=rows) < amount + np.array([1, -1, 0.3, 0])[code]
    table["channel"] = np.where(table["period"] < 11, np.array(list("abcd"))[code], np.array(list("bacd"))[code])
    data = ingest(DataSettings(data=table, target="sold"))
    every, shares = timed_rows(data, data.schema), {"amount": 0.5, "channel": 0.45, "tier": 0.05}
    past = history_of(every.where(data.times < 11), data.schema, shares)
    first = causes_in(past, every.where(data.times == 11), data.schema, shares, AuditSettings())[0]
    assert (first.status, first.code, first.features) == ("failed", "links_broken", ("channel",))
