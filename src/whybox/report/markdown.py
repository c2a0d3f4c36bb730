"""Markdown summaries: for the page of a model version, and for a pull request."""

import re

from whybox.record import Record


def version_description(record: Record, run_id: str, report_path: str) -> str:
    return run_summary(record, report_path)[:4000]


def run_summary(record: Record, report_link: str | None) -> str:
    lines = [f"**{escape(record.name)}**: {record.verdict or 'not audited'}", ""]
    if report_link:
        lines += [f"[Open the report]({report_link})", ""]
    return "\n".join(lines + [f"- {finding.severity}: {escape(finding.message)}" for finding in record.findings[:5]])


def escape(text: str) -> str:
    return re.sub(r"([^\w\s])", r"\\\1", " ".join(text.split()))
