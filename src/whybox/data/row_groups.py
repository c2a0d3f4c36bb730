"""What a Parquet file's footer tells: how to divide its row groups, and which of them and of its columns to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa
from fsspec.caching import BaseCache
from fsspec.spec import AbstractBufferedFile

from whybox.data.cleaning import find_columns
from whybox.data.extra_rows import HEADER_CELLS
from whybox.data.files import File, damage_named, reaching
from whybox.data.request import UNNAMED, Request

PARTITION_ROWS = 1_000_000
INDEX_COLUMN = "__index_level_"  # where pandas stores an index that has no name
# Per column. Without a buffer, a row group is read whole, however large it is.
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 20, 4 << 20
_FETCHED_AT_ONCE = 256 << 20  # a partition of up to so many bytes is fetched in a few large requests


@dataclass(frozen=True)
class Run:
    """Row groups that follow each other."""

    groups: range
    start: int  # the position in the file of the first row
    rows: int
    file_rows: int

    @property
    def ends_file(self) -> bool:
        return self.start + self.rows == self.file_rows


@contextmanager
def opened(file: File, run: Run | None = None) -> Iterator[Any]:
    import pyarrow.parquet

    with file.open() as handle:
        at_once = False
        if remote := isinstance(handle, AbstractBufferedFile) and handle.size > handle.blocksize:
            # Reads jump from column to column, and fsspec would fetch a whole block ahead of each.
            handle.cache = BaseCache(handle.blocksize, handle.cache.fetcher, handle.size)
            at_once = run is not None and handle.size * run.rows <= _FETCHED_AT_ONCE * run.file_rows
        yield pyarrow.parquet.ParquetFile(
            handle,
            coerce_int96_timestamp_unit="us",  # as nanoseconds, Spark's timestamps wrap around after the year 2262
            pre_buffer=at_once,
            buffer_size=_REMOTE_BUFFER_BYTES if remote else _BUFFER_BYTES,
        )


def runs(file: File) -> list[Run]:
    """At least one, so that a file without rows still shows its columns."""
    with reaching(file.name, file.system), damage_named(file), opened(file) as table:
        sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    found: list[Run] = []
    first, start, rows, total = 0, 0, 0, sum(sizes)
    for group, size in enumerate(sizes):
        rows += size
        if rows >= PARTITION_ROWS and start + rows < total:
            found.append(Run(range(first, group + 1), start, rows, total))
            first, start, rows = group + 1, start + rows, 0
    return [*found, Run(range(first, len(sizes)), start, rows, total)]


def columns_to_read(table: Any, groups: range, request: Request) -> Iterator[list[str] | None]:
    """For each row group: None for all columns, and no column if `request.between` rules its rows out.

    The same rows must be left out whichever columns are asked for. So those are added that tell a repeated header
    or an empty row, and the file's last row group, which may end in totals, is read whole.
    """
    fields = [field for field in table.schema_arrow if not field.name.startswith(INDEX_COLUMN)]
    names = [field.name for field in fields]
    wanted = None
    if request.columns is not None and all(name.strip() and not name.startswith(UNNAMED) for name in names):
        wanted = set(find_columns(names, request.columns).values())
        for place, field in enumerate(fields[:HEADER_CELLS]):
            wanted.add(place)
            if pa.types.is_primitive(field.type):
                break
    leaves = {table.schema.column(leaf).path: leaf for leaf in range(len(table.schema))}
    for group in groups:
        metadata = table.metadata.row_group(group)
        if not metadata.num_rows:
            yield []
        elif wanted is None and request.between is None:
            yield None
        else:
            chunks = {place: metadata.column(leaves[name]) for place, name in enumerate(names) if name in leaves}
            # A float may be NaN, which the statistics do not count.
            filled = [
                place
                for place, chunk in chunks.items()
                if chunk.statistics and chunk.statistics.null_count == 0 and not _is_float(chunk)
            ]
            if request.between and _lies_outside(names, chunks, *request.between):
                yield []
            elif wanted is None or not filled or (request.may_hold_totals and _is_last(table, group)):
                yield None
            else:
                witness = next((place for place in filled if place in wanted), filled[0])
                yield [names[place] for place in sorted({*wanted, witness})]


def _is_float(chunk: Any) -> bool:
    return chunk.physical_type in ("FLOAT", "DOUBLE") or chunk.statistics.logical_type.type == "FLOAT16"


def _is_last(table: Any, group: int) -> bool:
    return not any(table.metadata.row_group(later).num_rows for later in range(group + 1, table.num_row_groups))


def _lies_outside(names: list[str], chunks: dict[int, Any], column: str, low: float, high: float) -> bool:
    chunk = chunks.get(find_columns(names, [column]).get(column, -1))
    if chunk is None or not chunk.statistics or not chunk.statistics.has_min_max:
        return False
    try:
        least, most = _number(chunk.statistics.min), _number(chunk.statistics.max)
    except OverflowError:  # a date past the year 9999, which Python cannot hold
        return False
    return most < low or least > high


def _number(value: object) -> float:
    if isinstance(value, date):
        return pd.Timestamp(value).timestamp() / 86_400
    return float(value) if isinstance(value, int | float | Decimal) else float("nan")
