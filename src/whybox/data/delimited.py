"""The reader for CSV and other delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data.cleaning import NUMBER, normalize_name
from whybox.data.extra_rows import totals_row
from whybox.data.files import File, Text
from whybox.data.limits import MAX_CLASSES, MAX_LINE_CHARACTERS, check_size
from whybox.data.line_checks import Footer, Layout
from whybox.data.request import UNNAMED, Request, find_header

_DIALECT_SAMPLE_CHARACTERS = 50_000
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_MAX_NUMBERED_LABELS = 10


def text_blocks(file: File, request: Request) -> Iterator[pd.DataFrame | int]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    layout, head = _layout(file, request)
    names = layout.names
    check_size(file.name, 0, len(names))
    checked = len(layout.header) > 1  # a stray quote in the header takes rows for a name
    footer = layout.check() if checked else None
    yield pd.DataFrame(columns=names)

    width = max(len(names), *map(len, head), 0) + 1  # a spare column shows rows that are too long
    decimals = _decimal_columns(layout, head, request)
    labels: Counter[str] = Counter()  # of the last column
    last = None
    with file.text(layout.encoding) as text:
        for _ in range(layout.header.stop):
            text.readline()
        try:
            for block in pd.read_csv(
                text,
                **layout.dialect,
                names=range(width),
                dtype={place: "str" for place in range(width) if place not in decimals},
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=request.rows_per_block(width),
            ):
                if not checked and _is_suspect(block, layout):
                    checked, footer = True, layout.check()
                block = block.iloc[: max(0, footer.position - block.index[0]) if footer else None, : len(names)]
                if len(block) and block.iloc[:, -1].dtype == "str" and len(labels) <= MAX_CLASSES:
                    labels.update(block.iloc[:, -1].value_counts().head(MAX_CLASSES + 1).to_dict())
                last = block.iloc[-1, -1] if len(block) else last
                yield block.set_axis(names, axis=1)
        except pd.errors.ParserError as error:
            layout.check()
            if found := re.search(r"fields in line (\d+), saw (\d+)", str(error)):  # a row of many empty cells
                raise layout.wrong_length(int(found[1]) + layout.header.stop, int(found[2])) from None
            raise
        ends_in_cell = not text.last_character.isspace() and text.last_character != layout.dialect["quotechar"]
    if footer:
        request.findings.extend(_on_footer(footer, file))
        yield footer.rows
    elif ends_in_cell and isinstance(last, str) and (whole := _label_starting_with(last, labels)):
        raise layout.cut_label(last, whole)


def _layout(file: File, request: Request) -> tuple[Layout, list[list[str]]]:
    """How the file is written, and its first rows of data."""
    with file.text(request.settings.encoding) as text:
        lines = _first_lines(text, file, request)
    dialect = _dialect(lines, request)
    records = csv.reader(lines, **dialect)
    rows, line_numbers = [], [0]
    for row in records:
        rows.append(row)
        line_numbers.append(records.line_num)
    start, names = find_header(rows, file.name, request)
    end = line_numbers[start]
    header = range(end if request.settings.names else line_numbers[start - 1], end)
    # pandas keeps the space after a separator, so rows that it has read come with it.
    request.headers.update(*csv.reader(lines[header.start : end], **{**dialect, "skipinitialspace": False}))
    return Layout(file, request.settings.encoding, dialect, names, header), rows[start:]


def _decimal_columns(layout: Layout, head: list[list[str]], request: Request) -> set[int]:
    """Cells stay text, so that codes keep their zeros and markers can be counted.

    Columns of plain decimals are the bulk of large files and need neither. Beside another separator than the comma,
    1.234 might be a thousand and more.
    """
    if layout.dialect["delimiter"] != "," or request.settings.decimal == "," or request.settings.thousands == ".":
        return set()
    verbatim = {normalize_name(name) for name in request.verbatim}
    return {
        place
        for place, name in enumerate(layout.names)
        if (normalize_name(name) or normalize_name(f"{UNNAMED}{place}")) not in verbatim
        and _are_decimals([row[place] for row in head if row[place:]])
    }


def _are_decimals(cells: list[str]) -> bool:
    return any(map(_DECIMAL.fullmatch, cells)) and all(re.fullmatch(NUMBER, cell) for cell in cells if cell)


def _is_suspect(block: pd.DataFrame, layout: Layout) -> bool:
    """Whether a row may be too short or too long, or a quote out of place."""
    last = len(layout.names) - 1
    if block.iloc[:, last + 1 :].notna().any(axis=None) or (block[last].isna().any() and not layout.is_rectangular):
        return True
    # Searching a column's bytes at once is many times faster than searching each cell.
    marks = b"\n", layout.dialect["quotechar"].encode()
    columns = (pa.chunked_array(cells) for _, cells in block.items() if cells.dtype == "str")
    texts = (bytes(chunk.buffers()[-1] or b"") for column in columns for chunk in column.chunks)
    return any(mark in text for text in texts for mark in marks)


def _label_starting_with(last: str, labels: Counter[str]) -> str | None:
    """The label that `last` was cut from, if it is the only one to occur once and is the start of a common one."""
    max_labels = _MAX_NUMBERED_LABELS if re.fullmatch(NUMBER, last) else MAX_CLASSES
    once = [label for label, rows in labels.items() if rows == 1]
    if len(labels) > max_labels or last not in once or len(once) > 1 + labels.total() // 100:
        return None
    return next((label for label, rows in labels.most_common() if rows > 2 and label.startswith(last)), None)


def _on_footer(footer: Footer, file: File) -> Iterator[Finding]:
    if footer.totals:
        yield totals_row(file.name)
    if notes := footer.rows - footer.totals:
        message = (
            f"{file.name} ends in {notes} line(s) of text that are not rows of the table, from line {footer.line:,} "
            "on. They were left out. Check that the file was not cut off, and remove them."
        )
        yield Finding("footer_rows", "warning", message, value=notes)


def _first_lines(text: Text, file: File, request: Request) -> list[str]:
    lines: list[str] = []
    size = 0
    while (
        len(lines) < request.head_rows and size < MAX_LINE_CHARACTERS and (line := text.readline(MAX_LINE_CHARACTERS))
    ):
        if "\0" in line:
            raise file.not_text(request.settings.encoding)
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
    sample = "".join(table)[:_DIALECT_SAMPLE_CHARACTERS]
    # The separator must be one that the header holds: the commas of 1,5;2,5 are none.
    choices = [separator] if separator else [mark for mark in ",;\t|" if table and mark in table[0]] or list(",;\t|")
    found = Detector().detect(sample, delimiters=choices) if sample.strip() else None
    usual = {
        "delimiter": (found and found.delimiter) or choices[0],
        "quotechar": '"',
        "escapechar": None,
        "skipinitialspace": not request.keep_spaces,
    }
    detected = usual | {
        "quotechar": "'" if found and found.quotechar == "'" else '"',
        "escapechar": "\\" if found and found.escapechar == "\\" else None,
    }

    def whole_rows(dialect: dict[str, Any]) -> int:
        lengths = [len(row) for row in csv.reader(table, **dialect)]
        return lengths.count(lengths[0]) if lengths else 0

    # Apostrophes and backslashes are mere text where giving them a meaning would break rows.
    return max(detected, usual, key=whole_rows)
