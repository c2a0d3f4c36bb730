"""From a source to one table with tidy column names, whose cells are numbers, booleans, dates or text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.data.cells import concatenated
from whybox.data.cleaning import NUMBER, find_columns, normalize_name
from whybox.data.limits import check_size
from whybox.data.partitions import Block, joined_findings, partitions
from whybox.data.request import UNNAMED, Request
from whybox.data.settings import Source
from whybox.data.sources import describe


def blocks(source: Source, request: Request) -> Iterator[Block]:
    """The source's rows in file order. A file that has a header starts with a block of no rows."""
    start, before = 0, len(request.findings)
    for partition in partitions(source, request):
        yield from replace(partition, start=start).blocks(request)
        start += request.sizes[-1]
    request.findings[before:] = joined_findings(request.findings[before:])


def read_table(source: Source, request: Request) -> pd.DataFrame:
    """The whole source. Its files must have the same columns, in any order."""
    return read_tables([source], request)[0]


def read_tables(sources: Sequence[Source], request: Request) -> list[pd.DataFrame]:
    """Sources whose rows belong together. Raises `OverBudget` as soon as they outgrow the request's memory."""
    read = all_blocks(sources, request, lambda block: block)
    request.positions[:] = [block.rows.index.to_numpy() for block in chain.from_iterable(read)]
    return [stacked_blocks(source, found) for source, found in zip(sources, read, strict=True)]


def all_blocks[Kept](sources: Sequence[Source], request: Request, keep: Callable[[Block], Kept]) -> list[list[Kept]]:
    """What is kept of each block of each source. A column that holds text in any of them is as written in all."""
    before, parsed, text = len(request.findings), set[str](), set[str]()

    def kept(source: Source, request: Request) -> Iterator[Kept]:
        rows = 0
        for block in blocks(source, request):
            rows += len(block.rows)
            check_size(describe(source), rows, block.rows.shape[1], request.memory_gb)
            for name, dtype in block.rows.dtypes.items():
                if dtype == "str":
                    text.add(normalize_name(name))
                elif block.kind == "csv" and dtype.kind in "biuf":
                    parsed.add(normalize_name(name))
            yield keep(block)

    read = [list(kept(source, request)) for source in sources]
    if mistaken := parsed & text:  # their first rows looked like decimals, but 3.10 may be a label after all
        del request.findings[before:], read[:]
        read = [list(kept(source, replace(request, verbatim=(*request.verbatim, *mistaken)))) for source in sources]
    return read


def stacked_blocks(source: Source, found: list[Block]) -> pd.DataFrame:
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
