"""What a file is read for, and which of its first rows is the header."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data.cleaning import normalize_name
from whybox.data.settings import ReadSettings

UNNAMED = "Unnamed: "  # as pandas calls a column without a name
_HEADER_SEARCH_ROWS = 100
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Request:
    """Readers add to `findings` what they had to decide."""

    settings: ReadSettings
    expected: tuple[str, ...]  # column names by which the header and the sheet are recognised
    verbatim: tuple[str, ...] = ()  # columns whose text must not be turned into numbers
    block_rows: int | None = None  # set where the rows are streamed, and never held all at once
    findings: list[Finding] = field(default_factory=list)
    keep_spaces: bool = False  # those after a separator, as pandas does
    headers: set[str] = field(default_factory=set)  # filled with the column names as written, spaces included
    text_columns: set[str] = field(default_factory=set)  # filled with those that a source with types holds as text
    positions: list[np.ndarray] = field(default_factory=list)  # filled by `read_tables`: each row's in its source
    sizes: list[int] = field(default_factory=list)  # filled with the rows of each partition, those left out included
    columns: tuple[str, ...] | None = None  # only these are given, for the same rows as otherwise
    # Rows whose value in a column lies outside two bounds may be skipped. Dates count in days since 1970.
    between: tuple[str, float, float] | None = None
    may_hold_totals: bool = True  # telling takes a second look at every file
    memory_gb: float = float("inf")  # for rows that are held all at once

    @property
    def head_rows(self) -> int:
        """How many rows are searched for the header."""
        return (self.settings.header_row or 0) + _HEADER_SEARCH_ROWS

    def rows_per_block(self, columns: int) -> int:
        return self.block_rows or max(1000, _BLOCK_CELLS // max(columns, 1))

    def recognises(self, row: Sequence[object]) -> bool:
        return not {normalize_name(name) for name in self.expected}.isdisjoint(normalize_name(cell) for cell in row)


def find_header(rows: Sequence[Sequence[Any]], source: str, request: Request) -> tuple[int, list[Any]]:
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
        message += " `read.header_row` chooses another."
        request.findings.append(Finding("title_rows", "note", message, value=skipped))
    return place + 1, list(rows[place])
