"""The monitor's three answers, on rows without labels."""

import pickle
import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import mean_absolute_error, roc_auc_score

from whybox.audit.settings import AuditSettings
from whybox.core.metrics import METRICS
from whybox.data.streaming import stream_rows
from whybox.monitor import sample
from whybox.monitor.estimation import Predicted, estimate
from whybox.monitor.watch import watch
from whybox.privacy.results import reference_without_rows
from whybox.report.monitoring import _answers


@pytest.fixture
def monitor(tmp_path):
    def monitor(made, rows, **policy):
        version, found = getattr(made, "version", made), []
        rows.to_csv(tmp_path / "batch.csv", index=False)
        blocks = stream_rows(tmp_path / "batch.csv", version.reference.schema, findings=found, to_judge=True)
        return watch(version, sample.sample_of(blocks), found, AuditSettings(**policy), date(2030, 6, 1))

    return monitor


@pytest.fixture(scope="module")
def february(months):
    return months(13, 13).drop(columns="default")


def with_day_and_month_swapped(rows):
    return rows.assign(day=rows.day.dt.strftime("%Y-%d-%m").where(rows.day.dt.day <= 12, rows.day.astype(str)))


FAULTS = {
    "unit": (lambda t: t.assign(income=t.income * 24), ("out_of_range", "income")),
    "emptied": (lambda t: t.assign(debt=None), ("gaps_increased", "debt")),
    "frozen": (lambda t: t.assign(debt=20.0), ("column_frozen", "debt")),
    "renamed code": (lambda t: t.replace({"home": {"own": "owner"}}), ("new_levels", "home")),
    "dropped": (lambda t: t.drop(columns="age"), ("feature_absent", "age")),
    "text": (lambda t: t.assign(debt="see file"), ("gaps_increased", "debt")),
    "day and month": (with_day_and_month_swapped, ("dates_swapped", "day")),
}


@pytest.mark.parametrize("rows", [100, 500])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_the_one_failure(bench, monitor, january, february, fault, rows):
    damage, error = FAULTS[fault]
    watched = monitor(january, damage(february[:rows]))
    assert (watched.verdict, bench.errors(watched)) == ("fail", [error])
    assert watched.findings[0].remedy


def test_sound_rows_pass_as_a_month_a_sample_two_days_or_without_their_time(monitor, months, february, bench):
    made = bench.train(months(0, 12), drop=["day"], time="day")
    days = february[february.day <= "2021-02-02"]
    batches = {"2021-02": february[:100], "2021-02-01 to 2021-02-02": days, "these rows": february.drop(columns="day")}
    for period, rows in batches.items():
        watched = monitor(made, rows)
        assert (watched.verdict, watched.period, watched.rows) == ("pass", period, len(rows))


def test_a_day_may_differ_from_a_month_as_its_weekday_always_has(bench, monitor):
    table = bench.table(0, 30_000).assign(
        day=lambda t: pd.Timestamp("2020-01-01") + pd.to_timedelta(t.index // 100, "D")
    )
    table.loc[table.day.dt.day_of_week == 6, "area"] = "west"  # the only branch that opens on Sundays
    made, sunday = bench.train(table[table.day < "2020-10-01"]), table[table.day == "2020-10-04"]
    assert monitor(made, sunday).verdict == "pass"
    assert bench.errors(monitor(made, sunday.assign(income=sunday.income * 12))) == [("out_of_range", "income")]


def test_a_waiver_of_the_audit_holds_for_the_monitor(monitor, january, february):
    waiver = {"code": "out_of_range", "column": "income", "reason": "Yearly now", "expires": "2030-07-01"}
    assert monitor(january, february.assign(income=february.income * 12), waivers=[waiver]).verdict == "pass"


def test_the_real_score_is_that_of_the_rows_with_a_label_and_a_changed_target_shows_only_there(
    monitor, january, months
):
    rows = months(13, 13)
    chances = january.version.model.predict_proba(rows)[:, 1]
    watched = monitor(january, rows.assign(default=rows.default.mask(rows.index % 2 == 0)))
    assert watched.labelled == 250
    assert watched.real.value == pytest.approx(roc_auc_score(rows.default[1::2], chances[1::2]))
    unrelated = monitor(january, rows.assign(default=rows.default.array[::-1]))
    assert (unrelated.estimated, unrelated.verdict) == (watched.estimated, "pass")
    assert [finding.code for finding in unrelated.findings] == ["score_below_estimate"]


@pytest.mark.parametrize("family", ["linear", "lightgbm"])
def test_the_parts_add_up_to_the_change_in_the_mean_log_odds(bench, monitor, family):
    made, rows = bench.train(bench.table(0), family), bench.table(1, 400).assign(debt=lambda t: t.debt + 2)
    shift = monitor(made, rows).shift
    before, after = (
        logit(made.version.model.predict_proba(X)[:, 1]).mean() for X in (made.version.reference.rows.X, rows)
    )
    assert (shift.scale, shift.table.feature[0]) == ("log-odds", "debt")
    assert (shift.before, shift.table.part.sum()) == pytest.approx((before, after - before), abs=1e-6)


def test_a_version_without_rows_judges_them_and_says_why_it_gives_no_estimate(bench, monitor, january, february):
    private = replace(january.version, reference=reference_without_rows(january.version.reference))
    watched = monitor(private, february.assign(debt=20.0))
    assert (bench.errors(watched), watched.estimated) == ([("column_frozen", "debt")], None)
    assert any("--reference-rows" in finding.message for finding in watched.findings)


def test_the_sample_is_the_same_in_blocks_of_any_size_and_the_fingerprint_in_any_order(
    january, february, tmp_path, monkeypatch
):
    def sampled(rows, chunk_rows):
        rows.to_csv(tmp_path / "batch.csv", index=False)
        return sample.sample_of(stream_rows(tmp_path / "batch.csv", january.version.reference.schema, None, chunk_rows))

    assert sampled(february, 90).fingerprint == sampled(february[::-1], 70).fingerprint
    monkeypatch.setattr(sample, "MAX_ROWS", 200)
    whole, pieces = sampled(february, 1000), sampled(february, 70)
    pd.testing.assert_frame_equal(whole.X, pieces.X)
    assert (whole.rows, len(whole.X)) == (500, 200)
    assert 70 < whole.X.noise.round(9).isin(february.noise[:250].round(9)).sum() < 130
    assert whole.fingerprint == pieces.fingerprint != sampled(february[1:], 70).fingerprint


def test_samples_of_partitions_hold_little_more_than_their_share_and_merge_into_that_of_all_rows(
    january, february, monkeypatch
):
    monkeypatch.setattr(sample, "MAX_ROWS", 50)
    blocks, merged, sent = list(stream_rows(february, january.version.reference.schema, None, 50)), sample.Sampler(), 0
    for block in blocks:
        (own := sample.Sampler(total=len(february))).add(block)
        own = pickle.loads(pickle.dumps(own))
        sent += len(own.sample().X)
        merged.merge(own)
    pd.testing.assert_frame_equal(merged.sample().X, sample.sample_of(blocks).X)
    assert (merged.sample().rows, sent < 130) == (500, True)


def classes(random, rows, centre):
    """The model is too sure of itself, and the batch lies where the classes are harder to tell apart."""
    x = random.normal(centre, 1.5 - centre, rows)
    y = (random.random(rows) < expit(2 * x)).astype(int)
    return Predicted(pd.DataFrame({"x": x}), expit(4 * x)[:, None], None), y, roc_auc_score(y, x)


def amounts(random, rows, centre):
    """The batch lies where the errors are larger."""
    x = random.normal(centre, 1, rows)
    y = x + random.normal(size=rows) * np.exp(x / 2)
    return Predicted(pd.DataFrame({"x": x}), x[:, None], None), y, mean_absolute_error(y, x)


@pytest.mark.parametrize(("draw", "metric"), [(classes, "roc_auc"), (amounts, "mae")])
def test_the_estimate_follows_a_change_of_population_and_its_interval_covers_the_score(draw, metric):
    random, found = np.random.default_rng(0), []
    for _ in range(60):
        (known, y, held_out), (batch, _, real) = draw(random, 2000, 0), draw(random, 1000, 0.8)
        one = estimate(METRICS[metric], known, y, batch, 1000)
        found.append((one.low <= real <= one.high, one.low <= held_out <= one.high, one.value - real, held_out - real))
    covered, too_wide, error, error_of_held_out = np.abs(found).mean(axis=0)
    assert covered >= 0.85  # which 60 draws of a 95% interval all but always reach
    assert too_wide < 0.5
    assert error < error_of_held_out / 4


def test_the_reports_sentences_give_the_models_own_means_and_score(monitor, january, months):
    rows, version = months(13, 13).assign(debt=lambda t: t.debt + 2), january.version
    now, then = (
        version.model.predict_proba(X)[:, 1]
        for X in (version.reference.schema.features_in(rows), version.reference.rows.X)
    )
    said = " ".join(_answers(monitor(january, rows)).values())
    figures = re.search(
        r"with a label, its ROC AUC is ([\d.]+) .*“yes” is ([\d.]+), and was ([\d.]+) on", said
    ).groups()
    assert list(map(float, figures)) == pytest.approx(
        [roc_auc_score(rows.default, now), now.mean(), then.mean()], abs=1e-3
    )
    assert re.search(r": “debt” \(.*?\) raises it", said)
