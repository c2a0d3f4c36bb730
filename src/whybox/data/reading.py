"""From a source to one table with tidy column names, whose cells are numbers, booleans, dates or text.

Every row of the source is either handed on or counted in a finding.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding
from whybox.data.archives import unpacked
from whybox.data.cells import as_text, concatenated, is_plain, is_text, plain
from whybox.data.cleaning import NUMBER, find_columns, normalize_name
from whybox.data.extra_rows import holds_totals, repeated_headers, totals_row
from whybox.data.formats import file_blocks
from whybox.data.limits import check_size
from whybox.data.queries import query_chunks
from whybox.data.request import UNNAMED, Request
from whybox.data.settings import FrameSource, Source, SqlSource
from whybox.data.sources import describe, list_files


@dataclass(frozen=True)
class Block:
    file: str
    rows: pd.DataFrame  # indexed by their position in the source, where the rows that were left out count too
    kind: str | None  # the file's format


def blocks(source: Source, request: Request) -> Iterator[Block]:
    """The source's rows in file order. A file that has a header starts with a block of no rows."""
    start = 0
    for part in _parts(source, request):
        yield from (Block(part.name, rows.set_axis(rows.index + start), part.kind) for rows in part.data(request))
        start += part.size


def _parts(source: Source, request: Request) -> Iterator[_Part]:
    if isinstance(source, SqlSource):
        yield _Part(describe(source), lambda _: query_chunks(source))
        return
    if isinstance(source, FrameSource):
        yield _Part(describe(source), partial(_frame_blocks, source.frame))
        return
    for file in unpacked(list_files(source, request.findings), request.settings.format, request.findings):
        yield _Part(file.name, partial(file_blocks, file), file.kind, file.partition)


def _frame_blocks(frame: Any, request: Request) -> Iterator[pd.DataFrame]:
    if not isinstance(frame, pd.DataFrame):
        frame = pa.table(frame.collect() if hasattr(frame, "collect") else frame).to_pandas()
    # An index that has a name holds data, such as ids or dates.
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    size = request.block_rows or max(len(frame), 1)
    yield frame.iloc[:0]
    yield from (frame.iloc[start : start + size] for start in range(0, len(frame), size))


@dataclass
class _Part:
    """One file or query. Its counts are whole once its data has been gone through."""

    name: str
    read: Callable[[Request], Iterator[pd.DataFrame | int]]
    kind: str | None = None
    partition: tuple[tuple[str, str | None], ...] = ()
    size: int = 0
    empty: int = 0
    headers: int = 0

    def data(self, request: Request) -> Iterator[pd.DataFrame]:
        """The rows, less empty ones, repeated headers and totals."""
        earlier: list[pd.DataFrame] = []
        held = None  # until it is known whether this block ends the file
        for rows in self._filled(request):
            if held is None and not len(rows):
                yield self._partitioned(rows)
            elif len(rows):
                if held is not None:
                    if request.block_rows is None:
                        earlier.append(held)
                    yield self._partitioned(held)
                held = rows
        if held is not None:
            above = self._again(request, held.index[-1]) if request.block_rows else [*earlier, held.iloc[:-1]]
            if holds_totals(held.iloc[-1:].astype(object).iloc[0], above):
                request.findings.append(totals_row(self.name))
                held = held.iloc[:-1]
            yield self._partitioned(held)
        if self.headers:
            message = f"The header of {self.name} recurs in {self.headers:,} row(s), which were left out."
            request.findings.append(Finding("repeated_header", "note", message, value=self.headers))
        if self.empty:
            message = f"{self.name} has {self.empty:,} row(s) in which every cell is empty. They were left out."
            request.findings.append(Finding("empty_rows", "note", message, value=self.empty))

    def _filled(self, request: Request) -> Iterator[pd.DataFrame]:
        # In a typed file, a row of missing values is still a row if its folder says something about it.
        keeps_empty = self.partition and self.kind not in ("csv", "excel")
        for raw in self.read(request):
            if isinstance(raw, int):
                self.size += raw
                continue
            request.headers.update(map(str, raw.columns))
            typed = request.text_columns if self.kind not in ("csv", "excel") else None
            rows = tidy(raw, self.name, typed).set_axis(pd.RangeIndex(self.size, self.size + len(raw)))
            self.size += len(rows)
            written = {name: str(text) for name, text in zip(rows, raw, strict=True) if not name.startswith(UNNAMED)}
            headers = repeated_headers(rows, written, self.name)
            empty = rows.index[:0] if keeps_empty else rows.index[rows.isna().all(axis=1)]
            self.headers += len(headers)
            self.empty += len(empty)
            kept = rows.drop(index=headers.append(empty)) if len(headers) or len(empty) else rows
            if len(kept) or not len(rows):
                yield kept

    def _again(self, request: Request, end: int) -> Iterator[pd.DataFrame]:
        """The rows before a position, read once more because a stream does not keep them."""
        for rows in _Part(self.name, self.read, self.kind, self.partition)._filled(replace(request, findings=[])):
            yield rows[rows.index < end]

    def _partitioned(self, rows: pd.DataFrame) -> pd.DataFrame:
        present = {normalize_name(name) for name in rows} if self.partition else set()
        absent = {
            key: pd.Series(value, rows.index, "str")
            for key, value in self.partition
            if normalize_name(key) not in present
        }
        return rows.assign(**absent) if absent else rows


def read_table(source: Source, request: Request) -> pd.DataFrame:
    """The whole source. Its files must have the same columns, in any order."""
    return read_tables([source], request)[0]


def read_tables(sources: Sequence[Source], request: Request) -> list[pd.DataFrame]:
    """Sources whose rows belong together. A column that holds text in any of them is as written in all."""
    before = len(request.findings)
    read = [_all_blocks(source, request) for source in sources]
    parsed, text = set(), set()
    for block in chain.from_iterable(read):
        for name, dtype in block.rows.dtypes.items():
            if dtype == "str":
                text.add(normalize_name(name))
            elif block.kind == "csv" and dtype.kind in "biuf":
                parsed.add(normalize_name(name))
    if mistaken := parsed & text:  # their first rows looked like decimals, but 3.10 may be a label after all
        del request.findings[before:], read[:]
        read = [_all_blocks(source, replace(request, verbatim=(*request.verbatim, *mistaken))) for source in sources]
    request.positions[:] = [block.rows.index.to_numpy() for block in chain.from_iterable(read)]
    return [_whole(source, found) for source, found in zip(sources, read, strict=True)]


def _all_blocks(source: Source, request: Request) -> list[Block]:
    found, rows = [], 0
    for block in blocks(source, request):
        rows += len(block.rows)
        check_size(describe(source), rows, block.rows.shape[1])
        found.append(block)
    return found


def _whole(source: Source, found: list[Block]) -> pd.DataFrame:
    """Empties `found`, so that each file's blocks are let go once they are stacked."""
    by_file: dict[str, list[pd.DataFrame]] = {}
    for block in found:
        by_file.setdefault(block.file, []).append(block.rows)
    found.clear()
    if not by_file:
        raise InputError(f"{describe(source)} is empty. It needs a header and rows of data.")
    tables = {file: _without_empty_columns(stack(by_file.pop(file))) for file in list(by_file)}
    first, names = next((file, list(table)) for file, table in tables.items())
    for file, table in tables.items():
        tables[file] = table = rename_to(table, names)
        if differing := set(table).symmetric_difference(names):
            raise InputError(
                f"{file} and {first} differ in the column(s) {listed(sorted(differing))}. Make them agree."
            )
    return stack(list(tables.values()))


def tidy(rows: pd.DataFrame, source: str, text_columns: set[str] | None = None) -> pd.DataFrame:
    """Trimmed, unique names, and plain types. The columns that arrive as text are added to `text_columns`."""
    names = [" ".join(as_text(name).split()) or f"{UNNAMED}{place}" for place, name in enumerate(rows.columns)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}. Rename them, or give every column's name in "
            "`read.names` (with `read.header_row: 1` if the file has a header)."
        )
    rows = rows.set_axis(names, axis=1).reset_index(drop=True)
    if text_columns is not None:
        text_columns.update(name for name, cells in rows.items() if is_text(cells))
    odd = [name for name, dtype in rows.dtypes.items() if not is_plain(dtype)]
    if odd and len(rows):
        rows = pd.DataFrame({**dict(rows.items()), **{name: plain(rows[name]) for name in odd}}, copy=False)
    return rows


def stack(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One table below the other. A column whose type differs between them becomes text."""
    if len(tables) == 1:
        return tables[0].reset_index(drop=True)
    names = dict.fromkeys(name for table in tables for name in table)
    tables = [table for table in tables if len(table)] or tables[:1]
    columns = {
        name: concatenated([table[name] if name in table else pd.Series(np.nan, index=table.index) for table in tables])
        for name in names
    }
    return pd.DataFrame(columns, copy=False)


def rename_to(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table with these spellings for the columns that differ from them only in letter case or spacing."""
    return table.rename(columns={table.columns[place]: name for name, place in find_columns(table, names).items()})


def find_column(name: str, present: Iterable[str], source: str, role: str) -> str:
    """The table's own spelling of a name. `role` says why it is needed."""
    names = list(present)
    if found := find_columns(names, [name]):
        return names[found[name]]
    advice = suggest(name, names)
    if len(names) == 1 or any(other.count('"') > 3 for other in names):
        advice = "The header does not seem to be split into its columns: set `read.separator`."
    elif "Did you" not in advice and any(re.fullmatch(NUMBER, other) for other in names):
        advice = "The first row looks like data: give the column names in `read.names`, or set `read.header_row`."
    raise InputError(f"{source} has no column {name!r} ({role}). {advice}")


def _without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[name for name in table if name.startswith(UNNAMED) and table[name].isna().all()])
