"""The policy's limits on fairness figures."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_ratio

from whybox import InputError
from whybox.config import make_config

CODES = ("selection_ratio_low", "segment_gap_wide", "segment_past_limit")


@pytest.fixture(scope="module")
def made(bench):
    """The model sees neither `band`, which follows debt, nor `coin` and `club`, which are random."""
    table, random = bench.table(0), np.random.default_rng(1)
    table["band"] = np.where(table.debt + random.normal(0, 4, len(table)) > 20, "high", "low")
    table["coin"] = random.choice(["heads", "tails"], len(table))
    table["club"] = random.choice(["none", "chess", "polo"], len(table), p=[0.965, 0.03, 0.005])
    return bench.train(table, segments=("band", "coin", "club"), drop=("band", "coin", "club"))


def outcomes(audit):
    return [(check.code, check.status, *check.features) for check in audit.checks if check.code in CODES]


def test_a_low_ratio_fails_for_a_column_that_the_model_does_not_use(bench, made):
    limits = {"min_selection_ratio": 0.8, "selected": "no", "columns": ["band", "coin"]}
    audit, rows = bench.audit(None, made, fairness=limits), made.split.held_out
    assert bench.errors(audit) == [("selection_ratio_low", "band")]
    check, granted = bench.check(audit, "selection_ratio_low"), made.version.model.predict(rows.X) == 0
    assert check.value == pytest.approx(
        demographic_parity_ratio(rows.y, granted, sensitive_features=rows.segments.band)
    )
    assert check.message.startswith("Where 'band' is high, the selection rate for 'no' is 0.")
    assert audit.evidence[check.picture].selected == "no"
    waiver = {"code": check.code, "column": "band", "reason": "Debt is a lawful ground", "expires": "2031-01-01"}
    assert bench.audit(None, made, fairness=limits, waivers=[waiver]).verdict == "pass"


def test_a_breach_that_a_small_group_may_show_by_chance_only_warns(bench, made):
    audit = bench.audit(None, made, fairness={"max_gap": {"selection_rate": 0.001}, "columns": ["club"]})
    check = bench.check(audit, "segment_gap_wide")
    assert (audit.verdict, check.status) == ("pass", "warned")
    assert "may be chance" in check.message
    assert "polo" not in check.message
    assert any("under 10 rows were not judged" in note for note in audit.notes)


@pytest.mark.parametrize(
    ("limits", "code", "status"),
    [
        ({"min_selection_ratio": 0.2}, "selection_ratio_low", "passed"),
        ({"max_gap": {"predicted": 0.1}}, "segment_gap_wide", "failed"),
        ({"max_gap": {"predicted": 0.6, "error": 0.2}}, "segment_gap_wide", "passed"),
        ({"min_each": {"true_positive_rate": 0.95}}, "segment_past_limit", "failed"),
        ({"min_each": {"true_positive_rate": 0.5}}, "segment_past_limit", "passed"),
        ({"max_each": {"error": 0.05}}, "segment_past_limit", "failed"),
        ({"max_each": {"calibration": 0.1}}, "segment_past_limit", "passed"),
    ],
)
def test_each_kind_of_limit(bench, made, limits, code, status):
    found = outcomes(bench.audit(None, made, fairness=limits | {"columns": ["band"]}))
    assert [one[:2] for one in found if one[1] != "skipped"] == [(code, status)]


def test_predictions_that_are_too_low_break_a_limit_on_calibration(bench):
    table = bench.table(0).assign(amount=lambda table: table.debt - 9 * (table.index % 10 == 0))
    table["kind"] = np.where(table.index % 10 == 0, "rare", "usual")
    table["amount"] *= -1
    made = bench.train(table, target="amount", segments=("kind",), drop=("kind",))
    check = bench.check(bench.audit(None, made, fairness={"max_each": {"calibration": 3}}), "segment_past_limit")
    assert check.status == "failed"
    assert check.value == pytest.approx(8.1, abs=0.3)
    assert "is rare, the calibration error is -" in check.message


def test_a_limit_that_cannot_be_judged_fails_the_audit(bench, champion):
    audit = bench.audit(None, champion, fairness={"min_selection_ratio": 0.8})
    assert ("selection_ratio_low", "unchecked") in outcomes(audit)
    assert audit.verdict == "fail"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"audit": {"fairness": {"min_selection_ratio": 0.8}}, "segments": []}, "under `segments`"),
        ({"audit": {"fairness": {"columns": ["coin"]}}}, "needs 'coin' under `segments`"),
        ({"audit": {"fairness": {"selected": "noo"}}}, "Did you mean 'no'"),
        ({"audit": {"fairness": {"max_gap": {"selection_rate": 5}}}}, "Write 5% as 0.05"),
        ({"audit": {"fairness": {"max_gap": {"recall": 0.1}}}}, "true_positive_rate"),
        ({"audit": {"fairness": {"min_each": {"calibration": 0.1}}}}, "max_each"),
        ({"explain": {"fixed": ["agee"]}}, "Did you mean 'age'"),
    ],
)
def test_bad_settings_are_refused_before_training(made, settings, message):
    with pytest.raises(InputError, match=message):
        make_config({"data": "x.csv", "target": "default", "segments": ["band"]} | settings).check_against(
            made.data.schema
        )
