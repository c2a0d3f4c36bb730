from dataclasses import replace
from datetime import date
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from whybox.audit.results import Audit, Check
from whybox.core.findings import Finding
from whybox.core.formatting import cell_value, joined, number, percent
from whybox.data.dataset import Column, Schema
from whybox.report.artifacts import write_artifacts
from whybox.report.escaping import markdown_text
from whybox.report.junit import junit_xml
from whybox.report.markdown import report_link, run_summary, version_description
from whybox.storage.record import Record

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
WAIVER = {"waiver_reason": "Known", "waiver_expires": date(2030, 1, 1)}
CHECKS = (
    Check("effect_reversed", "failed", "'a|<b>' has\x01 reversed.", ("a|<b>",), 3.0, 1.0, severity="error"),
    Check("score_dropped", "crashed", "It crashed.", severity="error"),
    Check("labels_degraded", "unchecked", "No rows. The config accepts that.", severity="warning"),
    Check("new_levels", "waived", "New levels. Waived: Known", ("c",), severity="note", **WAIVER),
    Check("column_dropped", "passed", "All are there."),
)


def record(checks=None, findings=(), verdict=None):
    results = {}
    if checks:
        verdict = "fail" if any(check.severity == "error" for check in checks) else "pass"
        labels = {"method": "audit", "scale": "own", "rows": 9, "champion": "version 1", "challenger": "this"}
        results["audit"] = Audit(**labels, verdict=verdict, checks=checks, evidence={})
        findings = (*results["audit"].findings, *findings)
    schema = Schema(target="y", task="regression", features=(), columns={"y": Column(kind="numeric")})
    about = {"name": "loans", "rows": 9, "provenance": {}, "config": ""}
    return Record(**about, schema=schema, findings=findings, results=results, verdict=verdict)


@settings(max_examples=300)
@given(st.text("ab1 _*`~[]()<>&#!|\\$@:.-+=\n年", min_size=1).filter(str.strip))
def test_any_text_survives_markdown(text):
    shown = MARKDOWN.render(markdown_text(text)).replace("<span>", "").replace("</span>", "")
    inner = shown.removeprefix("<p>").removesuffix("</p>\n")
    assert "<" not in inner
    assert unescape(inner) == " ".join(text.split())


def test_junit_marks_each_outcome_and_counts_them():
    root = ElementTree.fromstring(junit_xml(record(CHECKS, (Finding("high_vif", "warning", "High."),))).encode())
    assert {case.get("name"): case[0].tag for case in root.iter("testcase")} == {
        "effect_reversed [a|<b>]": "failure",
        "score_dropped": "error",
        "labels_degraded": "skipped",
        "new_levels [c]": "skipped",
        "column_dropped": "system-out",
        "high_vif": "system-out",
    }
    assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "1", "2"]
    assert "value: 3\nlimit: 1" in root.find(".//failure").text


def test_data_that_failed_validation_fails_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path / "home"))
    write_artifacts(record(findings=(Finding("too_few_rows", "error", "Too few rows."),) * 2, verdict="fail"), tmp_path)
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [case.get("name") for case in root.iter("testcase")] == ["too_few_rows", "too_few_rows (2)"]
    assert root.get("failures") == "2"
    for name in ("audit.md", "report.html"):
        assert "data failed validation" in (tmp_path / name).read_text("utf-8")


def test_the_summary_puts_failures_first_and_shows_waivers():
    page = MARKDOWN.render(run_summary(record(CHECKS), report_link("https://mlflow.example/#/a (b)")))
    places = [page.index(text) for text in ("audit failed", "2 of 5 checks", "reversed", "accepts", "Waived: Known")]
    assert places == sorted(places)
    assert "<td>a|&lt;b&gt;</td>" in page
    assert 'href="https://mlflow.example/#/a%20%28b%29"' in page


def test_a_summary_claims_no_verdict_that_it_lacks_and_links_no_local_file():
    summary = run_summary(record(), report_link("/out/report.html"))
    assert "not audited" in summary
    assert "](" not in summary


def test_summaries_stay_within_their_limits_however_much_is_found():
    many = tuple(
        Check("new_levels", "failed", "$<" * 5000 + str(at), ("$" * 900,), severity="error") for at in range(500)
    )
    description = version_description(record(many), "R", "#/report")
    assert len(description) <= 4000
    assert "[Open the report](#/report)" in description
    assert "499 failures" in description
    assert len(run_summary(record(many))) < 65_536  # GitHub's limit for a comment


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (0.5, "0.500"),
        (27123.4, "27,123"),
        (3, "3"),
        (99.97, "100"),
        (-0.0, "0"),
        (float("nan"), "–"),
        (1e-7, "1.00e-07"),
    ],
)
def test_numbers(value, shown):
    assert number(value) == shown


def test_values_of_rows_keep_the_digits_that_tell_them_apart():
    values = [1e9 + 0.3, 1e9 + 0.4, 123456.0, 0.1 + 0.2, -0.0, 2.5e-7]
    assert list(map(cell_value, values)) == ["1000000000.3", "1000000000.4", "123456", "0.3", "0", "2.5e-07"]


def test_every_format_gives_the_remedy_of_a_failure_or_warning_and_the_report_also_that_of_a_note(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path / "home"))
    findings = (
        Finding("too_few_rows", "error", "Too few rows."),
        Finding("many_levels", "warning", "Many levels.", remedy="Drop <b>it</b>."),
        Finding("task_guessed", "note", "Classes."),
    )
    write_artifacts(record(findings=findings, verdict="fail"), tmp_path)
    for name in ("audit.md", "junit.xml", "report.html"):
        text = (tmp_path / name).read_text("utf-8")
        assert "<b>it" not in text
        assert "Remedy: Check the export or the query." in unescape(text)
        assert "Remedy: Drop <b>it</b>." in unescape(text)
        assert text.count("Remedy") == 2 + (name == "report.html")


def test_the_verdict_counts_failures_as_well_as_checks():
    twice = (CHECKS[0], replace(CHECKS[0], message="Another has reversed."), CHECKS[-1])
    assert "1 of 2 checks failed against the champion, version 1, with 2 failures" in run_summary(record(twice))


def test_phrases():
    assert [percent(share) for share in (0, 0.0001, 0.25, 0.9999, 1)] == ["0%", "<0.1%", "25%", ">99.9%", "100%"]
    assert [joined(items, 3) for items in ("", "a", "abc", "abcd")] == ["", "a", "a, b and c", "a, b and 2 more"]


def test_a_comparison_with_nothing_but_an_audit_has_a_report(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path / "home"))
    write_artifacts(record(CHECKS), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Audit failed", "Waivers in force", "2030-01-01", "a|&lt;b&gt;"))
    assert "What it relies on" not in page
