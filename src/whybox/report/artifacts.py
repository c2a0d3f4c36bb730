"""The files that a run leaves for people to read."""

from html import escape
from pathlib import Path

from whybox.record import Record
from whybox.report.junit import junit_xml
from whybox.report.markdown import run_summary


def write_artifacts(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    summary = run_summary(record, None)
    (folder / "report.html").write_text(f"<!doctype html><meta charset=utf-8><pre>{escape(summary)}</pre>", "utf-8")
    if record.verdict:
        (folder / "audit.md").write_text(summary, "utf-8")
        (folder / "junit.xml").write_text(junit_xml(record), "utf-8")
