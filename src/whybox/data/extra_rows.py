"""What joined exports and spreadsheets add to a table: the header again, and a last row of totals."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data.cleaning import normalize_name, read_numbers

TOTAL = re.compile(r"((grand|sub) ?)?totals?( general)?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
HEADER_CELLS = 3  # so many of a row's first cells tell whether it repeats the header
MANY_ROWS = 10_000
_SCREENED_HEAD_ROWS = 20


def repeated_headers(rows: pd.DataFrame, written: Mapping[str, str], source: str) -> pd.Index:
    """The rows that hold the header again. `written` has the header's own spelling of each named column."""
    spellings = {spelling: name for name, text in written.items() for spelling in (name, text.strip())}
    found = {}
    first = list(written)[:HEADER_CELLS]
    if len(first) < 2 or any(rows[name].dtype != "str" for name in first):
        return rows.index[:0]
    for name in first:
        if rows.empty:
            return rows.index[:0]
        cells = rows[name].str.strip(' "\ufeff')
        rows = rows[cells.isin(list(spellings))]
        found[name] = cells.loc[rows.index].map(spellings)
    if rows.empty:
        return rows.index[:0]
    again = np.all([cells.loc[rows.index] == name for name, cells in found.items()], axis=0)
    for position, row in rows.loc[~again, list(written)].head(_SCREENED_HEAD_ROWS).iterrows():
        if {spellings.get(str(cell).strip(' "\ufeff')) for cell in row} == set(written):
            raise InputError(
                f"In {source}, data row {position + 1:,} repeats the header with its columns in another order, so the "
                "rows below it do not fit the first header. Keep the joined exports as separate files in one folder."
            )
    return rows.index[again]


def totals_row(source: str) -> Finding:
    message = f"The last row of {source} holds totals, and was left out. Remove it from the file."
    return Finding("totals_row", "warning", message, value=1)


def holds_totals(last: pd.Series, above: Iterable[pd.DataFrame]) -> bool:
    """Whether a file's last row shows two signs among a label, a blank, and each sum of a column.

    The blocks above it are taken only for as long as that remains possible, which is seldom past the first.
    """
    labels = [name for name, cell in last.items() if isinstance(cell, str) and TOTAL.fullmatch(normalize_name(cell))]
    blanks = list(last.index[last.isna()])
    rule = {"decimal": ","} if any(re.fullmatch("[0-9]+,[0-9]{1,2}", str(cell)) for cell in last) else {}
    totals = pd.Series(read_numbers(last.astype(object), rule)[0], last.index)
    totals = totals[totals > 0]
    sums, terms, rows = pd.Series(0.0, last.index), pd.Series(0, last.index), 0

    def is_possible() -> bool:
        return bool(labels) + bool(blanks) + len(totals) >= 2

    for block in above if is_possible() else ():
        block = block.reindex(columns=last.index)
        labels = [name for name in labels if not (block[name] == last[name]).any()]
        blanks = [name for name in blanks if block[name].notna().all()]
        if rows < _SCREENED_HEAD_ROWS and len(totals):  # the first rows, read in one go, rule out most columns
            head = block[totals.index].iloc[: _SCREENED_HEAD_ROWS - rows].to_numpy(dtype=object)
            numbers = read_numbers(pd.Series(head.ravel(), dtype=object), rule)[0].reshape(head.shape)
            totals = totals[totals > 0.999 * np.nansum(numbers, axis=0)]
        if not is_possible():
            return False
        for name in totals.index:
            values = np.nan_to_num(read_numbers(block[name], rule)[0], posinf=0, neginf=0)
            sums[name] += values.sum()
            terms[name] += np.count_nonzero(values)
            # Amounts of both signs pass the test above by chance, and would have a large file read to its end.
            if len(values) > MANY_ROWS / 2:
                least = values.max() if values.min() < 0 else values.sum()
                totals = totals.drop(name) if totals[name] < 0.999 * least else totals
        rows += len(block)
        if not is_possible():
            return False
    matching = (terms[totals.index] > 5) & np.isclose(totals, sums[totals.index], rtol=1e-6, atol=0)
    return rows > 1 and bool(labels) + bool(blanks) + matching.sum() >= 2
