"""Results as files: Parquet for programs, and CSV for MLflow's preview and for spreadsheets."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from whybox.report.sentences import result
from whybox.report.spreadsheet import as_text
from whybox.storage.record import Record

CSV_ROWS = 5000


def write_tables(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for method, table in tables_of(record).items():
        table.to_parquet(folder / f"{method}.parquet", index=False)
        name = method if len(table) <= CSV_ROWS else f"{method}.first-{CSV_ROWS}-rows"
        # Without the byte order mark, Excel misreads all but ASCII.
        as_text(table.head(CSV_ROWS)).to_csv(folder / f"{name}.csv", index=False, encoding="utf-8-sig")


def tables_of(record: Record) -> dict[str, pd.DataFrame]:
    """A table per method. Users' names follow the slash of a key, so they go into a column and never a file name."""
    results = dict(record.results)
    if audit := result(record, "audit"):
        results |= {f"audit_{key}": evidence for key, evidence in audit.evidence.items()}
    parts = defaultdict(list)
    for key, found in results.items():
        method, slash, subject = key.partition("/")
        table = found.frame()
        parts[method].append(table.assign(subject=subject)[["subject", *table.columns]] if slash else table)
    return {method: _uniform(pd.concat(tables, ignore_index=True)) for method, tables in parts.items()}


def _uniform(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet wants one type per column, where the grids of several features mix numbers, dates and labels."""
    mixed = (name for name, column in table.items() if column.dtype in (object, "category"))
    return table.assign(**{str(name): table[name].map(_text, na_action="ignore").astype("str") for name in mixed})


def _text(value: object) -> str:
    return ", ".join(value) if isinstance(value, tuple) else str(value)
