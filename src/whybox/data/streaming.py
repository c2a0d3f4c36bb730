"""A version's features for the rows of a source, a block at a time."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data import table_findings
from whybox.data.cleaning import clean_column
from whybox.data.dataset import Column, Schema
from whybox.data.format_detection import Marks, with_file_formats
from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.data.limits import MAX_COLUMN_LEVELS, MIN_TABLE_ROWS
from whybox.data.reading import blocks, find_column, rename_to
from whybox.data.request import Request
from whybox.data.settings import ReadSettings, Source, as_source
from whybox.data.sources import describe
from whybox.data.target import known_target
from whybox.data.timeline import times_of

BLOCK_CELLS, MAX_BLOCK_ROWS = 1_000_000, 50_000
JUDGED_BLOCKS = 2  # as many times as large, since those rows get no SHAP values

log = logging.getLogger("whybox")


@dataclass(frozen=True, eq=False)
class RowBlock:
    """The frames are indexed by the row's position in the source, where rows that were left out count too."""

    X: pd.DataFrame
    ids: pd.DataFrame | None  # as written: the config's id, or else the columns that were inferred to be ids
    y: np.ndarray  # class positions or amounts; NaN where unknown, or not read
    times: np.ndarray  # by `schema.time`; NaN where unknown


def stream_rows(
    source: Source | Path,
    schema: Schema,
    read_settings: ReadSettings | None = None,
    chunk_rows: int | None = None,
    findings: list[Finding] | None = None,
    *,
    to_judge: bool = False,
) -> Iterator[RowBlock]:
    """A version's features for the rows of a source, a block at a time and in file order. No target is needed.

    `findings` gets the rows that were left out and, after the last block, unseen levels and features that are missing
    throughout. Rows `to_judge` are read with their labels, if they have any. A feature that they lack, or a value that
    cannot be read, then counts as missing and gives a finding, where otherwise it is refused. Those findings
    are to be stored, so they quote no single row's value.
    """
    read, source = read_settings or ReadSettings(), as_source(source)
    findings = [] if findings is None else findings
    ids, columns = schema.ids, schema.inputs
    verbatim = (*ids, schema.target, *(name for name, column in columns.items() if column.kind != "numeric"))
    chunk_rows = chunk_rows or (JUDGED_BLOCKS if to_judge else 1) * min(MAX_BLOCK_ROWS, BLOCK_CELLS // len(columns))
    tally, file = _Tally(columns), None
    for block in blocks(source, Request(read, tuple(columns), verbatim, chunk_rows, findings)):
        rows = rename_to(block.rows, schema.columns)
        if block.file != file:
            # A file's first block is its header. JSON Lines has none, and may omit the keys of missing values.
            for name, column in columns.items():
                if name not in rows and (block.kind != "jsonl" or not column.missing):
                    try:
                        find_column(name, rows, block.file, "a feature of the model")
                    except InputError as error:
                        if not to_judge or rows.columns.intersection(list(columns)).empty:
                            raise
                        tally.faults[name] = Finding("feature_absent", "error", str(error), (name,))
            file = block.file
        if not len(rows):
            continue
        cells = rows.reindex(columns=list(columns))
        marks = Marks.of((cells[name] for name, column in columns.items() if column.kind == "numeric"), read)
        columns = {name: with_file_formats(name, cells[name], column, marks) for name, column in columns.items()}
        cleaned = {}
        for name, column in columns.items():
            try:
                cleaned[name] = clean_column(cells[name], name, column.rule())
            except ValueError as error:
                if not to_judge:
                    raise InputError(f"{block.file}: {error} Correct it, or leave the cell empty.") from None
                cleaned[name] = clean_column(cells[name], name, column.rule(), strict=False)
                if name not in tally.faults:
                    log.warning("%s: %s", block.file, error)
                    message = (
                        f"{name!r} holds values that the model cannot read, and refuses. Here they count as missing."
                    )
                    tally.faults[name] = Finding("unreadable_values", "warning", message, (name,))
        features = pd.DataFrame(cleaned, index=cells.index, copy=False)
        tally.add(cells, features)
        # Ids that are all missing would be floats, a type that cannot hold the long ids of later blocks.
        keys = {
            name: rows[name] if rows[name].notna().any() else rows[name].astype("str") for name in ids if name in rows
        }
        y = _labels(rows, schema, marks) if to_judge and schema.target in rows else np.full(len(rows), np.nan)
        times = _times(rows, features, schema)
        yield RowBlock(schema.features_of(features), pd.DataFrame(keys) if keys else None, y, times)
    if not tally.rows:
        raise InputError(f"{describe(source)} has no rows.")
    findings.extend(tally.findings(MIN_SHOWN_ROWS if to_judge else 0))


def _labels(rows: pd.DataFrame, schema: Schema, marks: Marks) -> np.ndarray:
    name = schema.target
    return known_target(
        name, rows[name], with_file_formats(name, rows[name], schema.columns[name], marks), schema
    ).values


def _times(rows: pd.DataFrame, features: pd.DataFrame, schema: Schema) -> np.ndarray:
    if schema.time is None or not all(name in rows for name in schema.time.names):
        return np.full(len(rows), np.nan)
    cells = pd.DataFrame({name: (features if name in features else rows)[name] for name in schema.time.names})
    return times_of(cells, schema.time, schema.columns)


class _Tally:
    """What the model has not seen, summed over the blocks."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns
        self.rows = 0
        self.unseen: dict[str, Counter[str]] = {name: Counter() for name in columns}
        self.all_missing = list(columns)
        self.faults: dict[str, Finding] = {}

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

    def findings(self, min_named_rows: int) -> Iterator[Finding]:
        for name, column in self.columns.items():
            if name in self.faults:
                yield self.faults[name]
            elif unseen := self.unseen[name]:
                levels = sorted(unseen)
                places = [-1, *range(len(column.levels), len(column.levels) + len(levels))]
                codes = np.repeat(
                    np.array(places, np.int32), [self.rows - unseen.total(), *(unseen[key] for key in levels)]
                )
                yield from table_findings.on_unseen(
                    name, pd.Categorical.from_codes(codes, [*column.levels, *levels]), column, min_named_rows
                )
            elif name in self.all_missing:
                message = (
                    f"{name!r} is missing in all {self.rows:,} row(s), so the predictions are made without it. "
                    "Check that it was exported."
                )
                likely = column.missing and self.rows < MIN_TABLE_ROWS
                yield Finding("column_all_missing", "note" if likely else "warning", message, (name,), self.rows)
