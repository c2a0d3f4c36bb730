"""The user's rules, severities and waivers, and checks that cannot run."""

from dataclasses import replace
from datetime import date

import pytest
from pydantic import ValidationError

from whybox.audit.checks import leaks
from whybox.config import Config


def test_a_first_champion_meets_only_the_checks_that_need_no_other(bench, champion):
    audit = bench.audit(None, champion)
    assert (audit.verdict, audit.champion) == ("pass", None)
    assert {"leak_suspected", "forbidden_feature"} <= set(audit.frame()["code"])
    assert "score_dropped" not in set(audit.frame()["code"])
    table = bench.table(0)
    assert bench.errors(bench.audit(None, bench.train(table.assign(copy=table.default)))) == [
        ("leak_suspected", "copy")
    ]


@pytest.mark.parametrize(
    ("policy", "errors"),
    [
        ({"forbidden": ["Home"]}, [("forbidden_feature", "home")]),
        ({"required": ["debt"]}, []),
        ({"required": ["savings"]}, [("required_feature", "savings")]),
        ({"directions": {"debt": "up", "income": "down"}}, []),
        ({"directions": {"debt": "down"}}, [("wrong_direction", "debt")]),
        ({"max_share": 0.5}, []),
        ({"max_share": 0.29}, [("share_too_high", "debt")]),
        ({"max_vif": 2}, []),
    ],
)
def test_rules(bench, champion, policy, errors):
    assert bench.errors(bench.audit(None, champion, **policy)) == errors


def test_the_vif_is_that_of_the_closed_form(bench, champion):
    failed = [finding for finding in bench.audit(None, champion, max_vif=1.3).findings if finding.severity == "error"]
    assert {finding.features[0] for finding in failed} == {"income", "age"}
    assert failed[0].value == pytest.approx(1 / (1 - 0.6**2), rel=0.05)


def test_a_feature_that_the_model_ignores_is_not_used(bench):
    stump = bench.train(bench.table(0), "tree", params={"max_depth": 1})
    assert bench.errors(bench.audit(None, stump, required=["noise"])) == [("required_feature", "noise")]


def test_a_proxy_of_a_dropped_column_is_found(bench):
    table = bench.table(0)
    new = bench.train(table.assign(mortgage=(table.home == "own") * 5 + table.noise), drop=("home",))
    assert bench.errors(bench.audit(None, new, forbidden=["home"])) == [("forbidden_proxy", "mortgage")]


@pytest.mark.parametrize(
    ("policy", "code"),
    [({"forbidden": ["sex"]}, "forbidden_proxy"), ({"directions": {"area": "up"}}, "wrong_direction")],
)
def test_a_rule_that_cannot_be_checked_fails_until_that_is_accepted(bench, champion, policy, code):
    audit = bench.audit(None, champion, **policy)
    assert (audit.verdict, bench.check(audit, code).status) == ("fail", "unchecked")
    assert bench.audit(None, champion, **policy, accept_unchecked=[code]).verdict == "pass"


def test_a_crash_fails_whatever_the_severity_or_waivers(bench, champion, monkeypatch):
    monkeypatch.setattr(leaks, "single_column_scores", lambda *_: 1 / 0)
    waiver = {"code": "leak_suspected", "reason": "none", "expires": "2099-01-01"}
    audit = bench.audit(None, champion, severity={"leak_suspected": "note"}, waivers=[waiver])
    assert (audit.verdict, audit.checks[0].status) == ("fail", "crashed")
    assert "ZeroDivisionError" in audit.findings[0].message
    assert bench.audit(None, champion, accept_unchecked=["leak_suspected"]).verdict == "pass"


@pytest.mark.parametrize(
    ("column", "expires", "status"),
    [
        ("home", "2030-06-01", "waived"),
        (None, "2030-06-01", "waived"),
        ("age", "2031-01-01", "failed"),
        ("home", "2030-05-31", "failed"),
    ],
)
def test_a_waiver_holds_for_its_column_until_its_last_day(bench, champion, column, expires, status):
    waiver = {"code": "forbidden_feature", "column": column, "reason": "Agreed with Risk.", "expires": expires}
    audit = bench.audit(None, champion, forbidden=["home"], waivers=[waiver])
    check = bench.check(audit, "forbidden_feature")
    assert (check.status, audit.verdict) == (status, "pass" if status == "waived" else "fail")
    assert (check.waiver_reason, check.waiver_expires) == (
        ("Agreed with Risk.", date(2030, 6, 1)) if status == "waived" else (None, None)
    )
    assert (bench.check(audit, "waiver_expired").status == "warned") == (expires == "2030-05-31")


def test_a_lowered_severity_passes_and_still_shows(bench, champion):
    audit = bench.audit(None, champion, forbidden=["home"], severity={"forbidden_feature": "warning"})
    assert (audit.verdict, audit.findings[0].code, audit.findings[0].severity) == (
        "pass",
        "forbidden_feature",
        "warning",
    )


def test_broken_data_cannot_widen_its_own_limit(bench, champion, swapped):
    reference = swapped.version.reference
    noisy = replace(reference.noise, spreads=dict.fromkeys(reference.noise.sizes, (9.0,) * 3), score_spread=9.0)
    new = replace(swapped, version=replace(swapped.version, reference=replace(reference, noise=noisy)))
    assert {("effect_reversed", "home"), ("score_dropped",)} <= set(bench.found(bench.audit(champion, new)))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"severity": {"score_droped": "note"}}, "Did you mean 'score_dropped'"),
        ({"accept_unchecked": ["reliance_los"]}, "Did you mean 'reliance_lost'"),
        ({"waivers": [{"code": "new_levels", "reason": " ", "expires": "2030-01-01"}]}, "at least 1 character"),
        ({"waivers": [{"code": "new_levels", "reason": "why"}]}, "expires"),
        ({"forbidden": ["a"], "required": ["a"]}, "cannot be forbidden"),
    ],
)
def test_slips_in_the_settings_are_refused(given, expected):
    with pytest.raises(ValidationError, match=expected):
        Config(data="loans.csv", target="default", audit=given)
