"""A version's features for the rows of a source, a block at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data import table_findings
from whybox.data.cleaning import clean, clean_column
from whybox.data.dataset import Column, Schema
from whybox.data.format_detection import Marks, with_file_formats
from whybox.data.limits import MAX_COLUMN_LEVELS, MIN_TABLE_ROWS
from whybox.data.reading import blocks, find_column, rename_to
from whybox.data.request import Request
from whybox.data.settings import ReadSettings
from whybox.data.sources import describe


def stream_rows(
    path: str,
    schema: Schema,
    read_settings: ReadSettings | None = None,
    chunk_rows: int = 50_000,
    findings: list[Finding] | None = None,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame | None]]:
    """A version's features for the rows of a source, a block at a time and in file order. No target is needed.

    With each block come the columns that identify its rows, as written: the config's id, or else those inferred to be
    ids. Both frames are indexed by the row's position in the source, where rows that were left out count too.
    `findings` gets those rows and, after the last block, unseen levels and features that are missing throughout.
    """
    read = read_settings or ReadSettings()
    findings = [] if findings is None else findings
    ids = (schema.id,) if schema.id else tuple(name for name, column in schema.columns.items() if column.kind == "id")
    columns = {name: schema.columns[name] for name in schema.features}
    verbatim = (*ids, *(name for name, column in columns.items() if column.kind != "numeric"))
    tally, file = _Tally(columns), None
    for block in blocks(str(path), Request(read, schema.features, verbatim, chunk_rows, findings)):
        rows = rename_to(block.rows, schema.columns)
        if block.file != file:
            # A file's first block is its header. JSON Lines has none, and may omit the keys of missing values.
            for name, column in columns.items():
                if name not in rows and (block.kind != "jsonl" or not column.missing):
                    find_column(name, rows, block.file, "a feature of the model")
            file = block.file
        if not len(rows):
            continue
        cells = rows.reindex(columns=list(columns))
        marks = Marks.of((cells[name] for name, column in columns.items() if column.kind == "numeric"), read)
        columns = {name: with_file_formats(name, cells[name], column, marks) for name, column in columns.items()}
        try:
            features = clean(cells, {name: column.rule() for name, column in columns.items()})
        except ValueError as error:
            raise InputError(f"{block.file}: {error} Correct it, or leave the cell empty.") from None
        tally.add(cells, features)
        # Ids that are all missing would be floats, a type that cannot hold the long ids of later blocks.
        keys = {
            name: rows[name] if rows[name].notna().any() else rows[name].astype("str") for name in ids if name in rows
        }
        yield features, pd.DataFrame(keys) if keys else None
    if not tally.rows:
        raise InputError(f"{describe(str(path))} has no rows.")
    findings.extend(tally.findings())


class _Tally:
    """What the model has not seen, summed over the blocks."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns
        self.rows = 0
        self.unseen: dict[str, Counter[str]] = {name: Counter() for name in columns}
        self.all_missing = list(columns)

    def add(self, cells: pd.DataFrame, features: pd.DataFrame) -> None:
        self.rows += len(features)
        self.all_missing = [name for name in self.all_missing if features[name].isna().all()]
        for name, column in self.columns.items():
            if not column.levels:
                continue
            values = features[name].array
            if column.kind == "ordinal":  # its unseen levels have become missing values
                values = clean_column(cells[name], name, {**column.rule(), "kind": "categorical"})
            unseen = self.unseen[name]
            counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
            for level, rows in list(zip(values.categories, counts.tolist(), strict=True))[len(column.levels) :]:
                # Memory must not grow with the rows, so past the limit only the count does.
                unseen[level if level in unseen or len(unseen) < MAX_COLUMN_LEVELS else next(iter(unseen))] += rows

    def findings(self) -> Iterator[Finding]:
        for name, column in self.columns.items():
            if unseen := self.unseen[name]:
                levels = sorted(unseen)
                places = [-1, *range(len(column.levels), len(column.levels) + len(levels))]
                codes = np.repeat(
                    np.array(places, np.int32), [self.rows - unseen.total(), *(unseen[key] for key in levels)]
                )
                yield from table_findings.on_unseen(
                    name, pd.Categorical.from_codes(codes, [*column.levels, *levels]), column
                )
            elif name in self.all_missing:
                message = (
                    f"{name!r} is missing in all {self.rows:,} row(s), so the predictions are made without it. "
                    "Check that it was exported."
                )
                likely = column.missing and self.rows < MIN_TABLE_ROWS
                yield Finding("column_all_missing", "note" if likely else "warning", message, (name,), self.rows)
