"""A reader for each file format. Each gives blocks of rows under the file's own header, the first possibly empty."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pandas as pd
import pyarrow as pa

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding
from whybox.data.delimited import text_blocks
from whybox.data.files import File, damage_named, reaching
from whybox.data.limits import MAX_SHEET_CELLS, check_size
from whybox.data.request import Request, find_header
from whybox.data.row_groups import INDEX_COLUMN, Run, columns_to_read, opened


def file_blocks(file: File, request: Request, run: Run | None) -> Iterator[pd.DataFrame | int]:
    """A number stands for so many rows that the reader has left out and reported, or was asked to skip."""
    readers: dict[str | None, Callable[[File, Request], Iterator[pd.DataFrame | int]]] = {
        "csv": text_blocks,
        "parquet": partial(_parquet, run=run),
        "feather": _feather,
        "excel": _excel,
        "jsonl": _json_lines,
        "delta": _delta,
    }
    with reaching(file.name, file.system, was_listed=True), damage_named(file):
        yield from readers[file.kind](file, request)


def _excel(file: File, request: Request) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    chosen = request.settings.sheet
    try:
        with file.open() as handle:
            book = CalamineWorkbook.from_filelike(handle)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if chosen is not None and chosen not in names:
            raise InputError(f"{file.name} has no sheet {chosen!r} (`read.sheet`). {suggest(chosen, names)}")
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in ([chosen] if chosen else names)
        }
    except CalamineError as error:
        raise ValueError(error) from None
    heads = {name: sheet.to_python(skip_empty_area=False, nrows=request.head_rows) for name, sheet in sheets.items()}
    used = [name for name in sheets if sheets[name].height] or list(sheets)
    fitting = [name for name in used if any(map(request.recognises, heads[name]))] or used[:1]
    name = max(fitting, key=lambda name: sheets[name].height * sheets[name].width)
    if len(used) > 1:
        message = f"{file.name} has the sheets {listed(used)}. Only {name!r} was read; `read.sheet` chooses another."
        request.findings.append(Finding("several_sheets", "warning" if len(fitting) > 1 else "note", message))
    check_size(file.name, 0, sheets[name].width)
    if sheets[name].height * sheets[name].width > MAX_SHEET_CELLS:  # a sheet cannot be read in batches
        raise InputError(f"{file.name} has more than {MAX_SHEET_CELLS:,} cells, which is the limit. Save it as CSV.")
    start, columns = find_header(heads[name], file.name, request)
    yield pd.DataFrame(columns=columns)
    rows = islice(sheets[name].to_python(skip_empty_area=False), start, None)
    while block := list(islice(rows, request.rows_per_block(len(columns)))):
        cells = [[None if cell == "" else cell for cell in row[: len(columns)]] for row in block]
        yield pd.DataFrame(cells, columns=columns, dtype=object)


def _parquet(file: File, request: Request, run: Run | None) -> Iterator[pd.DataFrame | int]:
    with opened(file, run) as table:
        metadata, width = table.metadata, len(table.schema_arrow)
        if run and run.file_rows != metadata.num_rows:
            raise InputError(f"{file.name} changed while it was being read. Run again once it is complete.")
        if request.block_rows is None:
            check_size(file.name, metadata.num_rows, width, request.memory_gb)
        yield _from_arrow(table.schema_arrow.empty_table())
        groups = run.groups if run else range(metadata.num_row_groups)
        for columns, alike in groupby(zip(groups, columns_to_read(table, groups, request), strict=True), itemgetter(1)):
            chosen = [group for group, _ in alike]
            if columns != []:
                yield from map(_from_arrow, table.iter_batches(request.rows_per_block(width), chosen, columns))
            elif skipped := sum(metadata.row_group(group).num_rows for group in chosen):
                yield skipped


def _feather(file: File, request: Request) -> Iterator[pd.DataFrame]:
    with file.open() as handle:
        table = pa.ipc.open_file(handle)
        yield from _from_batches(table.schema, map(table.get_batch, range(table.num_record_batches)), request)


def _delta(file: File, request: Request) -> Iterator[pd.DataFrame]:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(file.path if file.is_local else file.system.unstrip_protocol(file.path))
        # On one thread the rows come in the same order each time.
        scan = table.scan(session_config={"datafusion.execution.target_partitions": "1"})
        with pa.RecordBatchReader.from_stream(scan) as batches:
            yield from _from_batches(batches.schema, batches, request)
    except DeltaError as error:
        raise ValueError(error) from None


def _from_batches(schema: pa.Schema, batches: Iterator[pa.RecordBatch], request: Request) -> Iterator[pd.DataFrame]:
    yield _from_arrow(schema.empty_table())
    step = request.rows_per_block(len(schema))
    for batch in batches:
        yield from (_from_arrow(batch.slice(start, step)) for start in range(0, len(batch), step))


def _from_arrow(table: Any) -> pd.DataFrame:
    # Without its pandas metadata a named index, often the id, is a column like any other.
    named = [place for place, name in enumerate(table.schema.names) if not name.startswith(INDEX_COLUMN)]
    table = table.select(named)
    # As floats, whole numbers with gaps would lose digits, and as Python objects they are slow.
    gaps = [place for place, cells in enumerate(table.columns) if cells.null_count and pa.types.is_integer(cells.type)]
    frame = table.to_pandas(ignore_metadata=True, date_as_object=False)
    for place in gaps:
        frame.isetitem(place, pd.arrays.ArrowExtensionArray(table.column(place)))
    return frame


def _json_lines(file: File, request: Request) -> Iterator[pd.DataFrame]:
    with file.text(request.settings.encoding) as text:
        records = (_json_object(line, number) for number, line in enumerate(text, start=1) if line.strip())
        while block := list(islice(records, request.block_rows or 20_000)):
            yield pd.DataFrame(block, dtype=object)


def _json_object(line: str, number: int) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number:,} is not one JSON object ({error.msg})") from None
    if not isinstance(record, dict):
        raise ValueError(f"line {number:,} is not one JSON object")
    return record
