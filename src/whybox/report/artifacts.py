"""The files that a run leaves for people to read. docs/report.md describes them."""

from pathlib import Path

from whybox.report.junit import junit_xml
from whybox.report.markdown import run_summary
from whybox.report.page import report_html
from whybox.report.pictures import write_pictures
from whybox.report.tables import write_tables
from whybox.storage.record import Record


def write_artifacts(record: Record, folder: Path) -> None:
    """report.html, tables/ and charts/; with a verdict, also audit.md and junit.xml."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(report_html(record), "utf-8")
    write_tables(record, folder / "tables")
    write_pictures(record, folder / "charts")
    if record.verdict:
        (folder / "audit.md").write_text(run_summary(record, None), "utf-8")
        (folder / "junit.xml").write_text(junit_xml(record), "utf-8")
