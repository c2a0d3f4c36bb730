"""Markdown summaries: for the page of a model version, and for a pull request."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from whybox.core.findings import Finding
from whybox.report import sentences
from whybox.report.escaping import markdown_text
from whybox.report.listings import status
from whybox.report.pictures import leading_picture
from whybox.report.sentences import SEVERITY_NAMES, cut, number, result
from whybox.storage.record import Record

LONGEST_DESCRIPTION = 4000  # MLflow stores 5,000, and people add their own words
DESCRIBED_FINDINGS, SUMMARISED_FINDINGS = 3, 20
LONGEST_MESSAGE = 600
SIGNS = {"pass": "✅", "fail": "❌", "warning": "⚠️", "neutral": "ℹ️"}


def version_description(record: Record, run_id: str, report_path: str) -> str:
    """The verdict, the report's link, the worst findings, the answers and one picture. The page shows no tables."""
    verdict, picture = sentences.verdict(record), leading_picture(record)

    def within(letters: int) -> str:
        shown = sentences.worst(record.findings, DESCRIBED_FINDINGS, 2 * letters)
        parts = [
            f"**{verdict.title}.** {_text(verdict.text, letters)} **[Open the report]({report_path})**",
            *_findings(record.findings, shown, letters),
            *_answers(record, letters),
        ]
        if picture:
            parts.append(f"![The report's main chart](get-artifact?path=charts/{picture}&run_uuid={run_id})")
        return "\n\n".join(parts)

    # Escaping can make a text many times longer, and a cut after it could break the markup.
    letters = LONGEST_MESSAGE
    while len(description := within(letters)) > LONGEST_DESCRIPTION and letters > 20:
        letters = letters * 3 // 4
    return description


def run_summary(record: Record, report_link: str | None) -> str:
    """For a pull request or a job's page: failures first, and every check folded away at the end."""
    verdict, audit = sentences.verdict(record), result(record, "audit")
    shown = sentences.worst(record.findings, SUMMARISED_FINDINGS, SUMMARISED_FINDINGS * LONGEST_MESSAGE)
    waivers = {check.message for check in audit.checks if check.status == "waived"} if audit else set()
    waived = [finding for finding in record.findings if finding.message in waivers]
    parts = [
        f"## {SIGNS[verdict.tone]} {_text(record.name)}: {verdict.title[0].lower()}{verdict.title[1:]}",
        _text(verdict.text),
        *_findings(record.findings, [*shown, *waived[:SUMMARISED_FINDINGS]], LONGEST_MESSAGE),
        *_answers(record, 2 * LONGEST_MESSAGE),
    ]
    if report_link and report_link.startswith(("http://", "https://")):
        parts.append(f"[Open the report]({quote(report_link, safe=':/#?=&%[]')})")
    elif report_link:
        parts.append(f"The report: {markdown_text(report_link)}")
    if audit:
        parts += ["<details><summary>Every check</summary>", _checks(audit.checks), "</details>"]
    return "\n\n".join(parts) + "\n"


def _text(text: str, letters: int = LONGEST_MESSAGE) -> str:
    return markdown_text(cut(text, letters))


def _answers(record: Record, letters: int) -> list[str]:
    return [f"**{question}** {_text(answer, letters)}" for question, answer in sentences.answers(record).items()]


def _findings(findings: Sequence[Finding], shown: Sequence[Finding], letters: int) -> list[str]:
    lines = [
        f"- **{SEVERITY_NAMES[finding.severity].capitalize()}:** {_text(finding.message, letters)} `{finding.code}`"
        for finding in shown
    ]
    if lines and (rest := sentences.tally(finding for finding in findings if finding not in shown)):
        lines.append(f"- The report has the rest: {rest}.")
    return ["\n".join(lines)] if lines else []


def _checks(checks: Sequence[Any]) -> str:
    """A line per code, for its worst outcome, so that the size does not grow with the columns."""
    lines = ["| Result | Check | Columns | Value | Limit |", "|---|---|---|--:|--:|"]
    for code in dict.fromkeys(check.code for check in checks):
        first, *others = (check for check in checks if check.code == code)
        names = dict.fromkeys(name for check in (first, *others) for name in check.features)
        columns = _text(sentences.joined(cut(name, 40) for name in names))
        outcome = f"**{status(first)}**" if first.severity == "error" else status(first)
        lines.append(f"| {outcome} | {first.title} | {columns} | {number(first.value)} | {number(first.limit)} |")
    return "\n".join(lines)
