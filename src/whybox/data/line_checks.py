"""Finding the line at which delimited text goes wrong.

pandas pads a short row, and lets a stray quote swallow rows, without a word. So where its result shows a sign of
either, the lines are gone through here.
"""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from whybox.core.errors import InputError
from whybox.data.cleaning import NUMBER, normalize_name
from whybox.data.extra_rows import TOTAL
from whybox.data.files import File

_CHUNK_CHARACTERS = 1 << 18
_MAX_FOOTER_ROWS = 10
_NEIGHBOURS = 50  # the sound rows with which the lines of a quoted cell are compared
_SURELY_ROWS = 20  # so many lines with a row's number of cells are no prose
_MIN_AGREEMENT = 0.75  # of two lines of prose, half the cells lie outside the quotes and agree anyway


@dataclass(frozen=True)
class Footer:
    """The short rows that end a file and are no data: totals, or notes such as "(300 rows)"."""

    position: int  # of the first, among the rows
    line: int
    rows: int
    totals: bool


@dataclass(frozen=True)
class Layout:
    file: File
    encoding: str
    dialect: dict[str, Any]  # arguments that both `csv.reader` and `pandas.read_csv` take
    names: Sequence[str]
    header: range  # its lines, counted from 0; empty where the names come from the config

    @cached_property
    def is_rectangular(self) -> bool:
        """Whether each line is a row of the header's length, in a fraction of the time that `check` takes.

        Quotes are taken to come in pairs, so this cannot vouch for a file with a quote within a cell.
        """
        separator, quote = ord(self.dialect["delimiter"]), ord(self.dialect["quotechar"])
        with self.file.text(self.encoding) as text:
            deque(islice(text, self.header.stop), maxlen=0)
            while chunk := text.read(_CHUNK_CHARACTERS) + text.readline():
                codes = np.frombuffer(f"{chunk.rstrip(chr(10))}\n".encode(), np.uint8)
                marks = codes[np.flatnonzero((codes == separator) | (codes == quote) | (codes == ord("\n")))]
                quoted = np.logical_xor.accumulate(marks == quote)
                ends = np.flatnonzero(marks[~quoted & (marks != quote)] != separator)
                if quoted[-1] or (np.diff(ends, prepend=-1) != len(self.names)).any():
                    return False
        return not self.dialect["escapechar"]

    def check(self) -> Footer | None:
        """Raise for the first record that is not one whole row."""
        separator, width = self.dialect["delimiter"], len(self.names)
        needed = max((place + 1 for place, name in enumerate(self.names) if name.strip()), default=1)
        recent: deque[str] = deque(maxlen=_NEIGHBOURS)
        doubtful: list[tuple[int, list[list[str]]]] = []
        short: list[tuple[int, int, list[str], bool]] = []
        position, after_blank = -bool(self.header), False
        blank = " \t\n".replace(separator, "")
        for line, text, cells in self._records():
            count = text.count(separator) + 1 if cells is None else len(cells)
            if count == 1 and not text.strip(blank):
                after_blank = True
                continue
            if cells is not None and "\n" in text[:-1]:
                if not self._is_well_quoted(text) or (count != width and (count < needed or any(cells[width:]))):
                    raise self._stray_quote(line)
                doubtful += [(line, rows) for rows in self._rows_within(cells)]
            else:
                if cells is not None and self._joins_cells(text, cells):
                    raise self._stray_quote(line)
                recent.append(text)
            if count < needed or count > width or short:
                cells = cells or text.rstrip("\n").split(separator)
                if any(cell.strip() for cell in cells[width:]):
                    raise self.wrong_length(line, count)
                if any(cell.strip() for cell in cells) and (count < needed or short):
                    short.append((position, line, cells, after_blank))
                    if count >= needed or len(short) > _MAX_FOOTER_ROWS:
                        raise self.wrong_length(short[0][1], len(short[0][2]))
            if doubtful and len(recent) == _NEIGHBOURS:
                self._judge(doubtful, recent)
            position, after_blank = position + 1, False
        self._judge(doubtful, recent)
        return self._footer(short) if short else None

    def _records(self) -> Iterator[tuple[int, str, list[str] | None]]:
        """Each record's first line and text. Its cells come with it where splitting would not give them."""
        quote, escape = self.dialect["quotechar"], self.dialect["escapechar"]
        with self.file.text(self.encoding) as text:
            lines, line = islice(text, self.header.start, None), self.header.start + 1
            taken: list[str] = []
            waiting: list[str] = []

            def feed() -> Iterator[str]:
                """A record's first line, and more for as long as a quote is open."""
                while following := waiting.pop() if waiting else next(lines, None):
                    taken.append(following)
                    yield following
                raise self._stray_quote(line)

            reader = csv.reader(feed(), **self.dialect)
            for first in lines:
                if quote not in first and not (escape and escape in first):
                    yield line, first, None
                    line += 1
                    continue
                taken.clear()
                waiting.append(first)
                try:
                    cells = next(reader)
                except csv.Error:  # a cell past the limit
                    raise self._stray_quote(line) from None
                yield line, "".join(taken), cells
                line += len(taken)

    def _is_well_quoted(self, text: str) -> bool:
        """Whether each quoted cell ends at its closing quote."""
        quote, separator = self.dialect["quotechar"], re.escape(self.dialect["delimiter"])
        try:
            next(csv.reader([re.sub(f"{quote} +(?={separator}|$)", quote, text)], **self.dialect, strict=True))
        except csv.Error:
            return False
        return True

    def _joins_cells(self, text: str, cells: list[str]) -> bool:
        """Whether a stray quote is closed by the next cell's opening one, as in `"big,"New York, NY"`."""
        quote, separator = self.dialect["quotechar"], self.dialect["delimiter"]
        if quote not in "".join(cells) or self._is_well_quoted(text):
            return False
        return bool(re.search(f"(^|{re.escape(separator)}){quote}[^{quote}]*{re.escape(separator)}{quote}\\w", text))

    def _rows_within(self, cells: list[str]) -> Iterator[list[list[str]]]:
        """For each cell whose lines mostly have the length of a row, the rows that they would be without its quotes."""
        for place, cell in enumerate(cells):
            if "\n" in cell and len(self.names) > 1:
                rows = [line.split(self.dialect["delimiter"]) for line in cell.split("\n")]
                rows[0], rows[-1] = cells[:place] + rows[0], rows[-1] + cells[place + 1 :]
                rows = [row for row in rows if row != [""]]
                whole = [row for row in rows if len(row) == len(cells)]
                if len(whole) > max(1, len(rows) / 2):
                    yield whole

    def _judge(self, doubtful: list[tuple[int, list[list[str]]]], recent: Sequence[str]) -> None:
        """Addresses and prose hold separators too, so lines count as rows only if they look like their neighbours."""
        if not doubtful:
            return
        sound = [row for row in csv.reader(recent, **self.dialect) if len(row) >= len(self.names)]
        patterns = {}
        for place in range(len(self.names)):
            for describe, max_share in ((_value, 0.2), (_shape, 0.3)):
                seen = {describe(row[place]) for row in sound}
                if sound and len(seen) <= max(3, max_share * len(sound)):
                    patterns[place] = describe, seen
                    break
        for line, rows in doubtful:
            agree = [describe(row[place]) in seen for row in rows for place, (describe, seen) in patterns.items()]
            if len(rows) >= _SURELY_ROWS or sum(agree) > _MIN_AGREEMENT * len(agree):
                raise self._stray_quote(line)
        doubtful.clear()

    def _footer(self, short: list[tuple[int, int, list[str], bool]]) -> Footer:
        position, line, cells, set_apart = short[0]
        totals = any(TOTAL.fullmatch(normalize_name(cell)) for cell in cells)
        for _, number, cells, after_blank in short[totals:]:
            set_apart |= after_blank
            is_prose = re.search(r"[^\W\d]{2}", cells[0]) and " " in cells[0].strip()
            is_rule = not re.search(r"\w", "".join(cells))  # such as -----, or DOS's end-of-file character
            if not is_rule and not (is_prose and (set_apart or (len(cells) == 1 and len(self.names) > 2))):
                raise self.wrong_length(number, len(cells))
        return Footer(position, line, len(short), totals)

    def wrong_length(self, line: int, count: int) -> InputError:
        start, separator = f"In {self.file.name}, line {line:,} has", self.dialect["delimiter"]
        if count > len(self.names):
            return InputError(
                f"{start} more cells than the header's {len(self.names)}. Put quotes around values that hold "
                f"{separator!r}, or set `read.separator` or `read.header_row`."
            )
        return InputError(
            f"{start} only {count} of the header's {len(self.names)} cells. Export the file again if it was cut off. "
            f"Otherwise write a {separator!r} for each empty cell and quotes around a value with a line break, "
            "or set `read.separator`."
        )

    def _stray_quote(self, line: int) -> InputError:
        quote = self.dialect["quotechar"]
        return InputError(
            f"In {self.file.name}, line {line:,} has a stray {quote}, which joins the cells or rows after it into one "
            f"value. Remove it, or put the value in quotes and double those inside: {quote}12{quote * 2} pipe{quote}. "
            "If the file was cut off there, export it again."
        )

    def cut_label(self, label: str, whole: str) -> InputError:
        with self.file.text(self.encoding) as text:
            line = sum(1 for _ in text)
        return InputError(
            f"In {self.file.name}, line {line:,} seems cut off: the file ends in {label!r}, where other rows have "
            f"{whole!r} in column {self.names[-1]!r}. Export it again, or end it with a line break if it is whole."
        )


def _value(cell: str) -> str:
    return "0" if re.fullmatch(NUMBER, cell.strip()) else cell.strip()


def _shape(cell: str) -> str:
    """C0017 and AB12 have one shape."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", _value(cell)))
