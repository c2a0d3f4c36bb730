"""Markdown summaries: for the page of a model version, and for a pull request."""

from collections.abc import Sequence
from urllib.parse import quote

from whybox.audit.results import Audit, Check
from whybox.core.findings import Finding
from whybox.core.formatting import joined, number, shortened
from whybox.core.summary_types import MonitorSummary, Summary
from whybox.report import sentences
from whybox.report.escaping import markdown_text
from whybox.report.pictures import leading_picture
from whybox.report.sentences import SEVERITY_NAMES, result_of
from whybox.report.tables import status
from whybox.storage.record import Record

MAX_DESCRIPTION_LENGTH = 4000  # MLflow stores 5,000, and people add their own words
DESCRIBED_FINDINGS, SUMMARISED_FINDINGS = 3, 20
MAX_MESSAGE_LENGTH = 600
SIGNS = {"pass": "✅", "fail": "❌", "warning": "⚠️", "neutral": "ℹ️"}


def version_description(record: Record, run_id: str, report_path: str) -> str:
    """The verdict, the report's link, the worst findings, the answers and one picture. The page shows no tables.

    The first line is plain text, because MLflow's list of versions shows it as it is written.
    """
    verdict, picture = sentences.verdict(record), leading_picture(record)

    def within(length: int) -> str:
        shown = sentences.worst(record.findings, DESCRIBED_FINDINGS, 2 * length)
        parts = [
            verdict.title,
            f"{_text(verdict.text, length)} **[Open the report]({report_path})**",
            *_findings(record.findings, shown, length),
            *_answers(record, length),
        ]
        if picture:
            parts.append(f"![The report's main chart](get-artifact?path=charts/{picture}&run_uuid={run_id})")
        return "\n\n".join(parts)

    # Escaping can make a text many times longer, and a cut after it could break the markup.
    length = MAX_MESSAGE_LENGTH
    while len(description := within(length)) > MAX_DESCRIPTION_LENGTH and length > 20:
        length = length * 3 // 4
    return description


def run_description(record: Record, report_path: str, name: str | None, version: int | None) -> str:
    """For the run's page in MLflow, where the scores and parameters stand beside it."""
    verdict, shown = sentences.verdict(record), sentences.worst(record.findings, DESCRIBED_FINDINGS, MAX_MESSAGE_LENGTH)
    links = f"**[Open the report]({report_path})**"
    if name:
        links += f" · [Version {version} of {_text(name)}](#/models/{quote(name, safe='')}/versions/{version})"
    opening = f"**{verdict.title}.** {_text(verdict.text)}"
    return "\n\n".join([opening, links, *_findings(record.findings, shown, MAX_MESSAGE_LENGTH // 3)])


def standing(summary: Summary) -> list[str]:
    """Which version a run concerns, and what became of @champion."""
    version, before = summary["version"], summary.get("champion")
    if version is None:
        return []
    if summary.get("promoted") and before != version:
        replaced = f"in place of version {before}" if before else "the first"
        return [f"**Version {version} is now `@champion`**, {replaced}."]
    return [f"This is version {version}. " + "`@champion` has not moved." * ("promoted" in summary)]


def run_summary(record: Record, whereabouts: Sequence[str] = ()) -> str:
    """For a pull request or a job's page: failures first, and every check folded away at the end.

    `whereabouts` are paragraphs from `standing` and `report_link`.
    """
    verdict, audit = sentences.verdict(record), result_of(record, "audit", Audit)
    shown = sentences.worst(record.findings, SUMMARISED_FINDINGS, SUMMARISED_FINDINGS * MAX_MESSAGE_LENGTH)
    waivers = {check.message for check in audit.checks if check.status == "waived"} if audit else set()
    waived = [finding for finding in record.findings if finding.message in waivers]
    parts = [
        f"## {SIGNS[verdict.tone]} {_text(record.name)}: {verdict.title[0].lower()}{verdict.title[1:]}",
        _text(verdict.text),
        *whereabouts,
        *_findings(record.findings, [*shown, *waived[:SUMMARISED_FINDINGS]], MAX_MESSAGE_LENGTH),
        *_answers(record, 2 * MAX_MESSAGE_LENGTH),
    ]
    if audit:
        parts += ["<details><summary>Every check</summary>", _checks(audit.checks), "</details>"]
    return "\n\n".join(parts) + "\n"


def batch_summary(summary: MonitorSummary, whereabouts: Sequence[str]) -> str:
    """The same for a monitored batch."""
    findings = [
        Finding(one["code"], one["severity"], one["message"], remedy=one["remedy"]) for one in summary["findings"]
    ]
    shown = sentences.worst(findings, SUMMARISED_FINDINGS, SUMMARISED_FINDINGS * MAX_MESSAGE_LENGTH)
    outcome = "look sound" if summary["verdict"] == "pass" else "are not sound"
    scores = [
        f"{kind} {_text(metric)}: {number(score['value'])} ({number(score['low'])} to {number(score['high'])})."
        for kind, found in (("Estimated", summary["estimated"]), ("Real", summary["real"]))
        for metric, score in found.items()
    ]
    parts = [
        f"## {SIGNS[summary['verdict']]} {_text(summary['name'])}: the {summary['rows']:,} rows {outcome}",
        *whereabouts,
        *_findings(findings, shown, MAX_MESSAGE_LENGTH),
        " ".join([*scores, *map(_text, summary["notes"])]),
    ]
    return "\n\n".join(parts) + "\n"


def report_link(report: str | None, served_at: str | None = None) -> list[str]:
    """`report` is an address or a file. `served_at` is where `whybox ui` shows that file."""
    if report and report.startswith(("http://", "https://")):
        return [f"[Open the report]({quote(report, safe=':/#?=&%[]')})"]
    if report and served_at:
        needs = "If the link does not answer, run `whybox ui` for this store, or open the file"
        return [*report_link(served_at), f"{needs} {markdown_text(report)}"]
    return [f"The report: {markdown_text(report)}"] if report else []


def _text(text: str, length: int = MAX_MESSAGE_LENGTH) -> str:
    return markdown_text(shortened(text, length))


def _answers(record: Record, length: int) -> list[str]:
    return [f"**{question}** {_text(answer, length)}" for question, answer in sentences.answers(record).items()]


def _findings(findings: Sequence[Finding], shown: Sequence[Finding], length: int) -> list[str]:
    lines = [
        f"- **{SEVERITY_NAMES[finding.severity].capitalize()}:** {_text(finding.message, length)} `{finding.code}`"
        + (f" *{_text(remedy, length)}*" if (remedy := sentences.remedy(finding)) else "")
        for finding in shown
    ]
    if lines and (rest := sentences.tally(finding for finding in findings if finding not in shown)):
        lines.append(f"- The report has the rest: {rest}.")
    return ["\n".join(lines)] if lines else []


def _checks(checks: Sequence[Check]) -> str:
    """A line per code, for its worst outcome, so that the size does not grow with the columns."""
    lines = ["| Result | Check | Columns | Value | Limit |", "|---|---|---|--:|--:|"]
    for code in dict.fromkeys(check.code for check in checks):
        first, *others = (check for check in checks if check.code == code)
        names = dict.fromkeys(name for check in (first, *others) for name in check.features)
        columns = _text(joined(shortened(name, 40) for name in names))
        outcome = f"**{status(first)}**" if first.severity == "error" else status(first)
        lines.append(f"| {outcome} | {first.title} | {columns} | {number(first.value)} | {number(first.limit)} |")
    return "\n".join(lines)
