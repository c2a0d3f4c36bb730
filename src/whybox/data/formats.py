"""A reader for each file format. Each gives blocks of rows under the file's own header, the first possibly empty."""

import csv
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import TextIOWrapper
from itertools import islice
from lzma import LZMAError
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa

from whybox.data.cleaning import NUMBER, fold
from whybox.data.limits import MAX_LINE_CHARACTERS, check_size
from whybox.data.settings import ReadSettings
from whybox.data.sources import File, reaching
from whybox.errors import InputError, listed, suggest
from whybox.findings import Finding

_HEAD_LINES = 100  # in which the header is looked for
_HEAD_CHARACTERS = 50_000
_BLOCK_CELLS = 2_000_000
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")


@dataclass(frozen=True)
class Request:
    """What to read a file for. Readers add to `findings` what they had to decide."""

    settings: ReadSettings
    expected: tuple[str, ...]  # column names by which the header and the sheet are recognised
    verbatim: tuple[str, ...] = ()  # columns whose text must not be turned into numbers
    block_rows: int | None = None
    findings: list[Finding] = field(default_factory=list)
    keep_spaces: bool = False  # those after a separator, as pandas does

    def rows_per_block(self, columns: int) -> int:
        return self.block_rows or max(1000, _BLOCK_CELLS // max(columns, 1))

    def recognises(self, row: Sequence[object]) -> bool:
        return not {fold(name) for name in self.expected}.isdisjoint(fold(cell) for cell in row)


def file_blocks(file: File, request: Request) -> Iterator[pd.DataFrame]:
    kind = request.settings.format or file.format or "csv"
    reader = {"csv": _text, "parquet": _parquet, "feather": _feather, "excel": _excel, "jsonl": _json_lines}[kind]
    with reaching(file.name, file.system):
        try:
            yield from reader(file, request)
        except InputError:
            raise
        except UnicodeError:
            raise _not_text(file, request) from None
        except (ValueError, EOFError, csv.Error, zlib.error, LZMAError, BadZipFile, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {file.name} as {kind}: {str(error).strip()[:200].rstrip('.')}. "
                "The file may be damaged or unfinished. If it has another format, set `read.format`."
            ) from None


def _not_text(file: File, request: Request) -> InputError:
    return InputError(
        f"{file.name} is not {request.settings.encoding} text. Set `read.encoding` (Windows and Excel write cp1252 or "
        "utf-16), or `read.format` if it is no text file."
    )


@contextmanager
def _decoded(file: File, request: Request) -> Iterator[TextIOWrapper]:
    encoding = request.settings.encoding
    with file.open() as handle, TextIOWrapper(handle, "utf-8-sig" if encoding == "utf-8" else encoding) as text:
        yield text


def _text(file: File, request: Request) -> Iterator[pd.DataFrame]:
    with _decoded(file, request) as text:
        lines = _first_lines(text, file, request)
    dialect = _dialect(lines, request)
    records = csv.reader(lines, **dialect)
    rows, line_numbers = [], [0]
    for row in records:
        rows.append(row)
        line_numbers.append(records.line_num)
    start, names = _header(rows, file.name, request)
    check_size(file.name, 0, len(names))
    yield pd.DataFrame(columns=names)

    # Cells stay text, so that codes keep their zeros and markers can be counted. Columns of plain decimals are the
    # bulk of large files and need neither. Beside another separator, 1.234 might be a thousand and more.
    width = max(len(names), *map(len, rows[start:]), 0) + 1  # a spare column shows rows that are too long
    verbatim = {fold(name) for name in request.verbatim}
    plain = dialect["delimiter"] == "," and request.settings.decimal != "," and request.settings.thousands != "."
    decimals = {
        place
        for place, name in enumerate(names)
        if plain and fold(name) not in verbatim and _are_decimals([row[place] for row in rows[start:] if row[place:]])
    }
    with _decoded(file, request) as text:
        for _ in range(line_numbers[start]):
            text.readline()
        try:
            for block in pd.read_csv(
                text,
                **dialect,
                names=range(width),
                dtype={place: "str" for place in range(width) if place not in decimals},
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=request.rows_per_block(width),
            ):
                beyond = block.iloc[:, len(names) :].notna().any(axis=1)
                if beyond.any():
                    raise _too_many_cells(file, f"data row {beyond.idxmax() + 1:,}", len(names), dialect)
                yield block.iloc[:, : len(names)].set_axis(names, axis=1)
        except pd.errors.ParserError as error:
            if line := re.search(r"fields in line (\d+)", str(error)):
                where = f"line {int(line[1]) + line_numbers[start]:,}"
                raise _too_many_cells(file, where, len(names), dialect) from None
            raise


def _too_many_cells(file: File, where: str, columns: int, dialect: dict[str, Any]) -> InputError:
    return InputError(
        f"In {file.name}, {where} has more cells than the header's {columns}. Put quotes around values that hold "
        f"{dialect['delimiter']!r}, or set `read.separator` or `read.header_row`."
    )


def _are_decimals(cells: list[str]) -> bool:
    return any(map(_DECIMAL.fullmatch, cells)) and all(re.fullmatch(NUMBER, cell) for cell in cells if cell)


def _first_lines(text: TextIOWrapper, file: File, request: Request) -> list[str]:
    lines: list[str] = []
    size, wanted = 0, (request.settings.header_row or 0) + _HEAD_LINES
    while len(lines) < wanted and size < MAX_LINE_CHARACTERS and (line := text.readline(MAX_LINE_CHARACTERS)):
        if "\0" in line:
            raise _not_text(file, request)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{file.name} has a line of over {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
        lines.append(line)
        size += len(line)
    return lines


def _dialect(lines: list[str], request: Request) -> dict[str, Any]:
    """Arguments that both `csv.reader` and `pandas.read_csv` take."""
    from clevercsv import Detector

    separator = request.settings.separator
    # A title says nothing about the table's dialect, and a very long line says it all in its first part.
    named = (place for place, line in enumerate(lines) if request.recognises(re.split(r"[,;\t|\"']", line)))
    table = lines[request.settings.header_row - 1 if request.settings.header_row else next(named, 0) :]
    sample = "".join(table)[:_HEAD_CHARACTERS]
    # The separator must be one that the header holds: the commas of 1,5;2,5 are none.
    choices = [separator] if separator else [mark for mark in ",;\t|" if table and mark in table[0]] or list(",;\t|")
    found = Detector().detect(sample, delimiters=choices) if sample.strip() else None
    return {
        "delimiter": (found and found.delimiter) or choices[0],
        "quotechar": "'" if found and found.quotechar == "'" else '"',
        "escapechar": "\\" if found and found.escapechar == "\\" else None,
        "skipinitialspace": not request.keep_spaces,
    }


def _header(rows: Sequence[Sequence[Any]], source: str, request: Request) -> tuple[int, list[Any]]:
    """The position of the first row of data, and the column names."""
    settings = request.settings
    filled = [sum(str(cell).strip() != "" for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source} is empty. It needs a header and rows of data.")
    if (settings.header_row or 0) > len(rows):
        raise InputError(f"`read.header_row` is {settings.header_row}, but {source} has only {len(rows)} rows.")
    if settings.names:
        if len(settings.names) < max(filled) or len(settings.names) > max(map(len, rows)):
            raise InputError(f"`read.names` has {len(settings.names)} names, but {source} has {max(filled)} columns.")
        return settings.header_row or 0, list(settings.names)
    if settings.header_row:
        return settings.header_row, list(rows[settings.header_row - 1])
    wide = [place for place, count in enumerate(filled) if count > max(filled) / 2]
    place = next((place for place in wide if request.recognises(rows[place])), wide[0])
    if skipped := sum(map(bool, filled[:place])):
        message = f"Row {place + 1} of {source} was taken as the header, and {skipped} row(s) above it were skipped."
        request.findings.append(Finding("title_rows", "note", f"{message} `read.header_row` chooses another."))
    return place + 1, list(rows[place])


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
    depth = (request.settings.header_row or 0) + _HEAD_LINES
    heads = {name: sheet.to_python(skip_empty_area=False, nrows=depth) for name, sheet in sheets.items()}
    used = [name for name in sheets if sheets[name].height] or list(sheets)
    fitting = [name for name in used if any(map(request.recognises, heads[name]))] or used[:1]
    name = max(fitting, key=lambda name: sheets[name].height * sheets[name].width)
    if len(used) > 1:
        message = f"{file.name} has the sheets {listed(used)}. Only {name!r} was read; `read.sheet` chooses another."
        request.findings.append(Finding("several_sheets", "warning" if len(fitting) > 1 else "note", message))
    check_size(file.name, sheets[name].height, sheets[name].width)
    start, columns = _header(heads[name], file.name, request)
    yield pd.DataFrame(columns=columns)
    rows = islice(sheets[name].to_python(skip_empty_area=False), start, None)
    while block := list(islice(rows, request.rows_per_block(len(columns)))):
        cells = [[None if cell == "" else cell for cell in row[: len(columns)]] for row in block]
        yield pd.DataFrame(cells, columns=columns, dtype=object)


def _parquet(file: File, request: Request) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet

    with file.open() as handle:
        table = pyarrow.parquet.ParquetFile(handle)
        columns = len(table.schema_arrow)
        if request.block_rows is None:
            check_size(file.name, table.metadata.num_rows, columns)
        yield _from_arrow(table.schema_arrow.empty_table())
        yield from map(_from_arrow, table.iter_batches(request.rows_per_block(columns)))


def _feather(file: File, request: Request) -> Iterator[pd.DataFrame]:
    with file.open() as handle:
        table = pa.ipc.open_file(handle)
        yield _from_arrow(table.schema.empty_table())
        for number in range(table.num_record_batches):
            batch, step = table.get_batch(number), request.rows_per_block(len(table.schema))
            yield from (_from_arrow(batch.slice(start, step)) for start in range(0, len(batch), step))


def _from_arrow(table: Any) -> pd.DataFrame:
    # Without its pandas metadata a named index, often the id, is a column like any other.
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
    return frame.loc[:, ~frame.columns.astype(str).str.startswith("__index_level_")]


def _json_lines(file: File, request: Request) -> Iterator[pd.DataFrame]:
    with _decoded(file, request) as text:
        lines = (line for line in text if line.strip())
        while records := [json.loads(line) for line in islice(lines, request.block_rows or 20_000)]:
            if not all(isinstance(record, dict) for record in records):
                raise ValueError("every line must be one JSON object")
            yield pd.DataFrame(records, dtype=object)
