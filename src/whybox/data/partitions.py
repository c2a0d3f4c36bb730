"""A source as pieces that can be read independently, in any process.

Every row of the source is either handed on or counted in a finding.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.data.archives import unpacked, with_formats
from whybox.data.cells import as_text, is_plain, is_text, plain
from whybox.data.cleaning import find_columns, normalize_name
from whybox.data.extra_rows import MANY_ROWS, holds_totals, repeated_headers, totals_row
from whybox.data.files import File
from whybox.data.formats import file_blocks
from whybox.data.queries import query_chunks
from whybox.data.request import UNNAMED, Request
from whybox.data.row_groups import Run, runs
from whybox.data.settings import FrameSource, Source, SqlSource
from whybox.data.sources import describe, list_files

_FOOTERS_AT_ONCE = 8  # in object storage, each is a wait for the network
_COUNTED_ROWS = re.compile(r"[0-9,]+(?= row\(s\)[^()]*$)")


@dataclass(frozen=True)
class Block:
    file: str
    rows: pd.DataFrame  # indexed by their position in the source, where the rows that were left out count too
    kind: str | None  # the file's format


@dataclass(frozen=True)
class Partition:
    """A run of a Parquet file's row groups, or else a whole file, archive, Delta table, query or frame."""

    origin: File | SqlSource | FrameSource
    start: int | None  # the position in the source of its first row, if the rows before it need not be read to tell
    run: Run | None = None

    @property
    def name(self) -> str:
        return self.origin.name if isinstance(self.origin, File) else describe(self.origin)

    @property
    def kind(self) -> str | None:
        return self.origin.kind if isinstance(self.origin, File) else None

    @property
    def rows(self) -> int | None:
        return self.run.rows if self.run else None

    def blocks(self, request: Request) -> Iterator[Block]:
        """Its rows, indexed from `start` or else from 0. A header comes first, as a block of no rows.

        At the end, the number of positions that it takes is added to `request.sizes`.
        """
        size = 0
        for part in self._parts(request):
            shift = (self.start or 0) + size - part.start
            yield from (Block(part.name, rows.set_axis(rows.index + shift), part.kind) for rows in part.data(request))
            size += part.end - part.start
        request.sizes.append(size)

    def _parts(self, request: Request) -> Iterator[_Part]:
        origin = self.origin
        if isinstance(origin, SqlSource):
            yield _Part(self.name, lambda *_: query_chunks(origin))
        elif isinstance(origin, FrameSource):
            yield _Part(self.name, lambda request, _: _frame_blocks(origin.frame, request))
        else:
            for file in unpacked(origin, request.settings.format, request.findings):
                yield _Part(file.name, partial(file_blocks, file), file.kind, file.partition, self.run)


def partitions(source: Source, request: Request) -> list[Partition]:
    """In the source's order."""
    if isinstance(source, SqlSource | FrameSource):
        return [Partition(source, 0)]
    files = with_formats(list_files(source, request.findings), request.settings.format)
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        divided = list(pool.map(lambda file: runs(file) if file.kind == "parquet" else [None], files))
    found = []
    start: int | None = 0
    for file, own in zip(files, divided, strict=True):
        for run in own:
            found.append(Partition(file, start, run))
            start = start + run.rows if run and start is not None else None
    return found


def joined_findings(findings: Iterable[Finding]) -> list[Finding]:
    """What reading the partitions found, with the rows that were left out of one file counted together."""
    joined: dict[object, Finding] = {}
    for place, found in enumerate(findings):
        key = _COUNTED_ROWS.sub("", found.message) if found.code in ("repeated_header", "empty_rows") else place
        if earlier := joined.get(key):
            rows = int((earlier.value or 0) + (found.value or 0))
            joined[key] = replace(found, message=_COUNTED_ROWS.sub(f"{rows:,}", found.message), value=rows)
        else:
            joined[key] = found
    return list(joined.values())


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
    """One file or query, or a run of a file's row groups. Its counts are whole once its data has been gone through."""

    name: str
    read: Callable[[Request, Run | None], Iterator[pd.DataFrame | int]]
    kind: str | None = None
    folders: tuple[tuple[str, str | None], ...] = ()
    run: Run | None = None
    empty: int = 0
    headers: int = 0

    def __post_init__(self) -> None:
        self.start = self.end = self.run.start if self.run else 0  # positions in the file
        self.reaches_end = self.run is None or self.run.ends_file

    def data(self, request: Request) -> Iterator[pd.DataFrame]:
        """The rows, less empty ones, repeated headers and totals."""
        # The rows from the file's top on, as far as they are at hand. A stream keeps one block, which mostly suffices.
        top: list[pd.DataFrame] = []
        is_unbroken = not (self.start or request.between or request.columns is not None)
        held, skipped = None, False  # a block waits until it is known whether it ends the file
        for rows in self._filled(request):
            if rows is None:
                skipped = self.kind == "parquet"
            elif held is None and not (len(rows) and self.reaches_end and request.may_hold_totals):
                yield self._finished(rows, request)
            elif len(rows):
                if held is not None:
                    if is_unbroken := is_unbroken and not (request.block_rows and top):
                        top.append(held)
                    yield self._finished(held, request)
                held, skipped = rows, False
        if held is not None:
            rest = (
                [held.iloc[:-1]]
                if is_unbroken
                else self._again(request, top[-1].index[-1] if top else -1, held.index[-1])
            )
            above = chain(top, rest)
            if not skipped and holds_totals(held.iloc[-1:].astype(object).iloc[0], above):
                request.findings.append(totals_row(self.name))
                held = held.iloc[:-1]
            yield self._finished(held, request)
        if self.headers:
            message = f"The header of {self.name} recurs in {self.headers:,} row(s), which were left out."
            request.findings.append(Finding("repeated_header", "note", message, value=self.headers))
        if self.empty:
            message = f"{self.name} has {self.empty:,} row(s) in which every cell is empty. They were left out."
            request.findings.append(Finding("empty_rows", "note", message, value=self.empty))

    def _filled(self, request: Request) -> Iterator[pd.DataFrame | None]:
        """None stands for rows that the reader has passed over."""
        # In a typed file, a row of missing values is still a row if its folder says something about it.
        keeps_empty = self.folders and self.kind not in ("csv", "excel")
        for raw in self.read(request, self.run):
            if isinstance(raw, int):
                self.end += raw
                yield None
                continue
            request.headers.update(map(str, raw.columns))
            typed = request.text_columns if self.kind not in ("csv", "excel") else None
            rows = tidy(raw, self.name, typed).set_axis(pd.RangeIndex(self.end, self.end + len(raw)))
            self.end += len(rows)
            written = {name: str(text) for name, text in zip(rows, raw, strict=True) if not name.startswith(UNNAMED)}
            headers = repeated_headers(rows, written, self.name)
            empty = rows.index[:0] if keeps_empty else _empty_rows(rows)
            self.headers += len(headers)
            self.empty += len(empty)
            kept = rows.drop(index=headers.append(empty)) if len(headers) or len(empty) else rows
            if len(kept) or not len(rows):
                yield kept

    def _again(self, request: Request, after: int, end: int) -> Iterator[pd.DataFrame]:
        """The file's rows between two positions, read once more because a stream does not keep them."""
        whole = replace(request, findings=[], columns=None, between=None, block_rows=MANY_ROWS)
        for rows in _Part(self.name, self.read, self.kind, self.folders)._filled(whole):
            if rows is not None:
                yield rows[(rows.index > after) & (rows.index < end)]

    def _finished(self, rows: pd.DataFrame, request: Request) -> pd.DataFrame:
        """With the columns that the file's folders stand for, and without those that were not asked for."""
        present = {normalize_name(name) for name in rows} if self.folders else set()
        absent = {
            key: pd.Series(value, rows.index, "str")
            for key, value in self.folders
            if normalize_name(key) not in present
        }
        rows = rows.assign(**absent) if absent else rows
        if request.columns is None:
            return rows
        return rows.iloc[:, sorted(set(find_columns(rows, request.columns).values()))]


def _empty_rows(rows: pd.DataFrame) -> pd.Index:
    empty = np.ones(len(rows), bool)
    for _, cells in rows.items():  # the first column seldom leaves any for the others to decide
        empty &= cells.isna().to_numpy()
        if not empty.any():
            break
    return rows.index[empty]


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
