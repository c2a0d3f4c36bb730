"""A version's features for the rows of a source, a block at a time."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data import table_findings
from whybox.data.cleaning import clean_column
from whybox.data.dataset import Column, Schema
from whybox.data.format_detection import Marks, with_file_formats
from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.data.limits import MAX_COLUMN_LEVELS, MIN_TABLE_ROWS
from whybox.data.partitions import Block, Partition, joined_findings, partitions
from whybox.data.reading import find_column, rename_to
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
    source, stream = as_source(source), RowStream(schema, read_settings, chunk_rows, to_judge=to_judge)
    findings = [] if findings is None else findings
    for partition in partitions(source, stream.request(findings)):
        yield from stream.blocks(replace(partition, start=stream.end))
    findings.extend(stream.findings(source))


class RowStream:
    """Reads partitions as `stream_rows` describes, and sums up what they show. Streams of one source can be merged."""

    def __init__(
        self, schema: Schema, read: ReadSettings | None = None, chunk_rows: int | None = None, *, to_judge: bool = False
    ) -> None:
        self.schema, self.read, self.to_judge = schema, read or ReadSettings(), to_judge
        self.columns = schema.inputs  # with the spelling of numbers and dates that the rows so far have shown
        self.id_types: dict[str, pa.DataType] | None = None  # those of the first block
        usual = min(MAX_BLOCK_ROWS, BLOCK_CELLS // len(self.columns))
        self.chunk_rows = chunk_rows or (JUDGED_BLOCKS if to_judge else 1) * usual
        self.tally = _Tally(self.columns)
        self.end = 0  # the position after the last partition

    def fresh(self) -> Self:
        """A stream that reads as this one does by now, and has counted nothing."""
        other = copy(self)
        other.tally = _Tally(self.schema.inputs)
        return other

    def merge(self, later: RowStream) -> None:
        self.columns, self.id_types, self.end = later.columns, later.id_types, later.end
        self.tally.merge(later.tally)

    def request(self, findings: list[Finding] | None = None) -> Request:
        labels = (name for name, column in self.columns.items() if column.kind != "numeric")
        verbatim = (*self.schema.ids, self.schema.target, *labels)
        return Request(self.read, tuple(self.columns), verbatim, self.chunk_rows, [] if findings is None else findings)

    def blocks(self, partition: Partition) -> Iterator[RowBlock]:
        request, file = self.request(self.tally.left_out), None
        for block in partition.blocks(request):
            rows = rename_to(block.rows, self.schema.columns)
            if block.file != file:
                self._check_header(rows, block)
                file = block.file
            if len(rows):
                yield self._features(rows, block.file)
        self.end = (partition.start or 0) + request.sizes[0]

    def require_rows(self, source: Source) -> None:
        if not self.tally.rows:
            raise InputError(f"{describe(source)} has no rows.")

    def findings(self, source: Source) -> list[Finding]:
        """Once all partitions are read."""
        self.require_rows(source)
        return [*joined_findings(self.tally.left_out), *self.tally.findings(MIN_SHOWN_ROWS if self.to_judge else 0)]

    def _check_header(self, rows: pd.DataFrame, block: Block) -> None:
        """A file's first block is its header. JSON Lines has none, and may omit the keys of missing values."""
        for name, column in self.columns.items():
            if name not in rows and (block.kind != "jsonl" or not column.missing):
                try:
                    find_column(name, rows, block.file, "a feature of the model")
                except InputError as error:
                    if not self.to_judge or rows.columns.intersection(list(self.columns)).empty:
                        raise
                    self.tally.faults[name] = Finding("feature_absent", "error", str(error), (name,))

    def _features(self, rows: pd.DataFrame, file: str) -> RowBlock:
        schema, cells = self.schema, rows.reindex(columns=list(self.columns))
        marks = Marks.of((cells[name] for name, column in self.columns.items() if column.kind == "numeric"), self.read)
        self.columns = {name: with_file_formats(name, cells[name], own, marks) for name, own in self.columns.items()}
        cleaned = {name: self._cleaned(cells[name], name, file) for name in self.columns}
        features = pd.DataFrame(cleaned, index=cells.index, copy=False)
        self.tally.add(cells, features)
        # Ids that are all missing would be floats, a type that cannot hold the long ids of later blocks.
        keys = {
            name: rows[name] if rows[name].notna().any() else rows[name].astype("str")
            for name in schema.ids
            if name in rows
        }
        if self.id_types is None:
            self.id_types = {name: pa.array(key.iloc[:1]).type for name, key in keys.items()}
        y = _labels(rows, schema, marks) if self.to_judge and schema.target in rows else np.full(len(rows), np.nan)
        times = _times(rows, features, schema)
        return RowBlock(schema.features_of(features), pd.DataFrame(keys) if keys else None, y, times)

    def _cleaned(self, cells: pd.Series, name: str, file: str) -> Any:
        rule = self.columns[name].rule()
        try:
            return clean_column(cells, name, rule)
        except ValueError as error:
            if not self.to_judge:
                raise InputError(f"{file}: {error} Correct it, or leave the cell empty.") from None
            if name not in self.tally.faults:
                log.warning("%s: %s", file, error)
                message = f"{name!r} holds values that the model cannot read, and refuses. Here they count as missing."
                self.tally.faults[name] = Finding("unreadable_values", "warning", message, (name,))
            return clean_column(cells, name, rule, strict=False)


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
        self.left_out: list[Finding] = []  # what the readers found

    def add(self, cells: pd.DataFrame, features: pd.DataFrame) -> None:
        self.rows += len(features)
        self.all_missing = [name for name in self.all_missing if features[name].isna().all()]
        for name, column in self.columns.items():
            if not column.levels:
                continue
            values = features[name].array
            if column.kind == "ordinal":  # its unseen levels have become missing values
                values = clean_column(cells[name], name, {**column.rule(), "kind": "categorical"})
            counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
            self._count(name, list(zip(values.categories, counts.tolist(), strict=True))[len(column.levels) :])

    def merge(self, later: _Tally) -> None:
        self.rows += later.rows
        self.all_missing = [name for name in self.all_missing if name in later.all_missing]
        self.left_out += later.left_out
        for name, fault in later.faults.items():
            if fault.severity == "error" or name not in self.faults:
                self.faults[name] = fault
        for name, unseen in later.unseen.items():
            self._count(name, unseen.items())

    def _count(self, name: str, levels: Iterable[tuple[str, int]]) -> None:
        unseen = self.unseen[name]
        for level, rows in levels:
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
