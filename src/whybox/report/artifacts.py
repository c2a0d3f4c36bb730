"""The files that a run leaves for people to read. docs/report.md describes them."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from whybox.audit.results import Audit
from whybox.explain.fairness.figures import Fairness
from whybox.report.escaping import spreadsheet_text
from whybox.report.junit import junit_xml
from whybox.report.markdown import run_summary
from whybox.report.page import report_html
from whybox.report.pictures import write_pictures
from whybox.report.sentences import result_of
from whybox.storage.record import Record

CSV_ROWS = 5000


def write_artifacts(record: Record, folder: Path) -> None:
    """report.html, tables/ and charts/; with a verdict, also audit.md and junit.xml."""
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as aside:  # mostly waits for the process that draws
        pictures = aside.submit(write_pictures, record, folder / "charts")
        (folder / "report.html").write_text(report_html(record), "utf-8")
        _write_tables(record, folder / "tables")
        pictures.result()
    if record.verdict:
        (folder / "audit.md").write_text(run_summary(record), "utf-8")
        (folder / "junit.xml").write_text(junit_xml(record), "utf-8")


def _write_tables(record: Record, folder: Path) -> None:
    """Parquet for programs, and CSV for MLflow's preview and for spreadsheets."""
    folder.mkdir(exist_ok=True)
    for method, table in _tables(record).items():
        table.to_parquet(folder / f"{method}.parquet", index=False)
        name = method if len(table) <= CSV_ROWS else f"{method}.first-{CSV_ROWS}-rows"
        # Without the byte order mark, Excel misreads all but ASCII.
        spreadsheet_text(table.head(CSV_ROWS)).to_csv(folder / f"{name}.csv", index=False, encoding="utf-8-sig")


def _tables(record: Record) -> dict[str, pd.DataFrame]:
    """A table per method. Users' names follow the slash of a key, so they go into a column and never a file name."""
    results = dict(record.results)
    if audit := result_of(record, "audit", Audit):
        results |= {f"audit_{key}": evidence for key, evidence in audit.evidence.items()}
    parts = defaultdict(list)
    for key, found in results.items():
        method, slash, name = key.partition("/")
        table = found.frame()
        parts[method].append(table.assign(subject=name)[["subject", *table.columns]] if slash else table)
    if fairness := result_of(record, "fairness", Fairness):
        parts["fairness_gaps"].append(fairness.gaps())
    return {method: _uniform(pd.concat(tables, ignore_index=True)) for method, tables in parts.items()}


def _uniform(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet wants one type per column, where the grids of several features mix numbers, dates and labels."""
    mixed = (name for name, column in table.items() if column.dtype in (object, "category"))
    return table.assign(**{str(name): table[name].map(_text, na_action="ignore").astype("str") for name in mixed})


def _text(value: object) -> str:
    return ", ".join(value) if isinstance(value, tuple) else str(value)
