"""A version's features for the rows of a source, a block at a time."""

from collections.abc import Iterator
from itertools import chain, pairwise

import pandas as pd

from whybox.data.cleaning import clean
from whybox.data.dataset import Schema
from whybox.data.formats import Request
from whybox.data.reading import blocks, find_column, rename_to, without_extra_rows
from whybox.data.settings import ReadSettings
from whybox.data.sources import describe
from whybox.data.spelling import Marks, respelt
from whybox.errors import InputError
from whybox.findings import Finding


def stream_rows(
    path: str,
    schema: Schema,
    read_settings: ReadSettings | None = None,
    chunk_rows: int = 50_000,
    findings: list[Finding] | None = None,
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame | None]]:
    """A version's features for the rows of a source, a block at a time and in file order. No target is needed.

    With each block come the columns that identify its rows, as written: the config's id, or else those inferred to be
    ids. Both frames are indexed by the row's position, where empty rows do not count. What the reader had to decide,
    such as to skip a totals row, is added to `findings`.
    """
    read = read_settings or ReadSettings()
    ids = (schema.id,) if schema.id else tuple(name for name, column in schema.columns.items() if column.kind == "id")
    request = Request(read, schema.features, ids, chunk_rows, [] if findings is None else findings)
    columns = {name: schema.columns[name] for name in schema.features}
    file, done = None, 0
    for block, following in pairwise(chain(blocks(str(path), request), [None])):
        assert block is not None
        ends_file = following is None or following.file != block.file
        rows = without_extra_rows(rename_to(block.rows, schema.columns), block.file, request, ends_file=ends_file)
        if block.file != file:
            # A file's first block is its header. JSON Lines has none, and may omit the keys of its gaps.
            for name, column in columns.items():
                if name not in rows and (rows.empty or not column.missing):
                    find_column(name, rows, block.file, "a feature of the model")
            file = block.file
        if rows.empty:
            continue
        rows = rows.set_axis(pd.RangeIndex(done, done + len(rows)))
        cells = rows.reindex(columns=list(columns))
        marks = Marks.of((cells[name] for name, column in columns.items() if column.kind == "numeric"), read)
        columns = {name: respelt(name, cells[name], column, marks) for name, column in columns.items()}
        try:
            features = clean(cells, {name: column.rule() for name, column in columns.items()})
        except ValueError as error:
            raise InputError(f"{block.file}: {error} Correct it, or leave the cell empty.") from None
        present = [name for name in ids if name in rows]
        yield features, rows[present] if present else None
        done += len(rows)
    if not done:
        raise InputError(f"{describe(str(path))} has no rows.")
