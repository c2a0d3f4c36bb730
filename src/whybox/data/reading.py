"""From a source to one table with tidy column names, whose cells are numbers, booleans, dates or text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.data.cleaning import NUMBER, find_columns, fold, read_numbers, token
from whybox.data.formats import Request, file_blocks
from whybox.data.limits import check_size
from whybox.data.settings import SqlSource
from whybox.data.sources import describe, list_files, query_chunks
from whybox.errors import InputError, listed, suggest
from whybox.findings import Finding

UNNAMED = "Unnamed: "  # as pandas calls a column without a name
_TOTAL = re.compile(r"((grand|sub) ?)?totals?( general)?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True)
class Block:
    file: str
    rows: pd.DataFrame


def blocks(source: str | SqlSource, request: Request) -> Iterator[Block]:
    """The source's rows in file order, without empty rows."""
    if isinstance(source, SqlSource):
        name = describe(source)
        yield from (Block(name, tidy(rows, name)) for rows in query_chunks(source))
        return
    for file in list_files(source):
        for rows in file_blocks(file, request):
            rows = tidy(rows, file.name)
            yield Block(file.name, rows.assign(**{key: value for key, value in file.partition if key not in rows}))


def read_table(source: str | SqlSource, request: Request) -> pd.DataFrame:
    """The whole source. Its files must have the same columns, in any order."""
    by_file: dict[str, list[pd.DataFrame]] = {}
    rows = 0
    for block in blocks(source, request):
        rows += len(block.rows)
        check_size(describe(source), rows, block.rows.shape[1])
        by_file.setdefault(block.file, []).append(block.rows)
    if not by_file:
        raise InputError(f"{describe(source)} is empty. It needs a header and rows of data.")
    tables = {
        file: without_extra_rows(_without_empty_columns(stack(by_file.pop(file))), file, request)
        for file in list(by_file)
    }
    first, names = next((file, list(table)) for file, table in tables.items())
    for file, table in tables.items():
        tables[file] = table = rename_to(table, names)
        if differing := set(table).symmetric_difference(names):
            raise InputError(
                f"{file} and {first} differ in the column(s) {listed(sorted(differing))}. Make them agree."
            )
    return stack(list(tables.values()))


def tidy(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    """Trimmed, unique names; plain types; no empty rows."""
    names = [
        (token(name) if isinstance(name, float) else " ".join(str(name).split())) or f"{UNNAMED}{place}"
        for place, name in enumerate(rows.columns)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}. Rename them, or give every column's name in "
            "`read.names` (with `read.header_row: 1` if the file has a header)."
        )
    rows = rows.set_axis(names, axis=1).reset_index(drop=True)
    odd = [name for name, dtype in rows.dtypes.items() if not _is_plain(dtype)]
    if odd and len(rows):
        rows = pd.DataFrame({**dict(rows.items()), **{name: _plain(rows[name]) for name in odd}}, copy=False)
    filled = rows.notna().any(axis=1)
    return rows if filled.all() else rows[filled].reset_index(drop=True)


def _is_plain(dtype: object) -> bool:
    return dtype == "str" or (isinstance(dtype, np.dtype) and dtype.kind in "biufM")


def _plain(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
    if cells.dtype.kind == "f" or (
        pd.api.types.infer_dtype(cells) in ("floating", "mixed-integer-float", "decimal", "empty")
    ):
        return cells.astype("float64")
    return cells.astype(object).map(_as_text, na_action="ignore").astype("str")


def _as_text(cell: object) -> str:
    """Excel holds 877 as a float, and "877.0" would pass for proof that the text "4.391" beside it is a decimal."""
    return token(cell) if isinstance(cell, float) else str(cell)


def stack(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One table below the other. A column whose type differs between them becomes text."""
    if len(tables) == 1:
        return tables[0]
    names = dict.fromkeys(name for table in tables for name in table)
    tables = [table for table in tables if len(table)] or tables[:1]
    columns = {}
    for name in names:
        parts = [table[name] if name in table else pd.Series(np.nan, index=table.index) for table in tables]
        kinds = {part.dtype.kind for part in parts}
        if len(kinds) > 1 and not kinds <= set("iuf"):
            parts = [part.astype("str") for part in parts]
        columns[name] = pd.concat(parts, ignore_index=True)
    return pd.DataFrame(columns, copy=False)


def rename_to(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table with these spellings for the columns that differ from them only in letter case or spacing."""
    return table.rename(columns={table.columns[place]: name for name, place in find_columns(table, names).items()})


def find_column(name: str, present: Iterable[str], source: str, setting: str) -> str:
    """The table's own spelling of a name from the config."""
    names = list(present)
    if found := find_columns(names, [name]):
        return names[found[name]]
    advice = suggest(name, names)
    if len(names) == 1 or any(other.count('"') > 3 for other in names):
        advice = "The header does not seem to be split into its columns: set `read.separator`."
    elif "Did you" not in advice and any(re.fullmatch(NUMBER, other) for other in names):
        advice = "The first row looks like data: give the column names in `read.names`, or set `read.header_row`."
    raise InputError(f"{source} has no column {name!r} (`{setting}`). {advice}")


def _without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[name for name in table if name.startswith(UNNAMED) and table[name].isna().all()])


def without_extra_rows(table: pd.DataFrame, source: str, request: Request, *, ends_file: bool = True) -> pd.DataFrame:
    """Less what joined exports and spreadsheets add: the header again, and a last row of totals."""
    if len(table) < 3:
        return table
    named = [name for name in table if not name.startswith(UNNAMED)][:3]
    if len(named) > 1 and all(table[name].dtype == "str" for name in named):
        again = np.all([table[name].str.strip(" \ufeff") == name for name in named], axis=0)
        if again.any():
            message = f"The header of {source} recurs in {again.sum():,} row(s), which were left out."
            request.findings.append(Finding("repeated_header", "note", message))
            table = table[~again].reset_index(drop=True)
    if ends_file and len(table) > 2 and _ends_in_totals(table):
        message = f"The last row of {source} holds totals, and was left out. Remove it from the file."
        request.findings.append(Finding("totals_row", "warning", message))
        table = table.iloc[:-1]
    return table


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """Whether the last row shows two signs among a label, a blank, and each sum of a column."""
    last, above = table.iloc[-1], table.iloc[:-1]
    labelled = any(
        isinstance(cell, str) and _TOTAL.fullmatch(fold(cell)) and not (above[name] == cell).any()
        for name, cell in last.items()
    )
    blank = any(above[name].notna().all() for name in last.index[last.isna()])
    if labelled and blank:
        return True
    rule = {"decimal": ","} if any(re.fullmatch("[0-9]+,[0-9]{1,2}", str(cell)) for cell in last) else {}
    # The first rows, read in one go, rule out nearly every column.
    head = pd.concat([above.iloc[:20], table.iloc[-1:]]).to_numpy(dtype=object)
    numbers = read_numbers(pd.Series(head.ravel()), rule)[0].reshape(head.shape)
    sums = 0
    for place in np.flatnonzero((numbers[-1] > 0) & (numbers[-1] > 0.999 * np.nansum(numbers[:-1], axis=0))):
        terms = np.nan_to_num(read_numbers(above.iloc[:, place], rule)[0], posinf=0, neginf=0)
        sums += bool(np.count_nonzero(terms) > 5 and np.isclose(numbers[-1, place], terms.sum(), rtol=1e-6))
    return labelled + blank + sums >= 2
