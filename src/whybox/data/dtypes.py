"""A column of the source with the dtype that pandas gives it, which is what people write expectations against."""

import numpy as np
import pandas as pd

from whybox.data.cleaning import EXACT_BELOW, NUMBER, PANDAS_NA, distinct_text, read_dates, read_numbers, token
from whybox.data.dataset import Column


def typed(cells: pd.Series, column: Column, is_text: bool, *, parse: bool) -> pd.Series:
    """The cells as booleans, numbers or text, with the column's markers as missing values and nothing else removed.

    `is_text` says that the source declares the column to be text. With `parse`, dates and amounts with a unit or
    thousands mark are read as such, although pandas would leave them as text.
    """
    if cells.dtype != "str":
        if cells.dtype.kind not in "iufM":
            return cells
        read = read_dates if cells.dtype.kind == "M" else read_numbers
        return cells.mask(pd.isna(read(cells, column.rule())[0]))
    codes, text = distinct_text(cells)
    markers = PANDAS_NA.difference(column.levels).union(column.markers)
    has_numeric_markers = any(marker[-1:].isdigit() for marker in column.markers)
    text = text.mask((text.map(token) if has_numeric_markers else text).isin(markers))
    kept = pd.Series(text.array.take(codes, allow_fill=True), index=cells.index)
    rule = column.rule() | {"strays": ()}  # stray text is what an expectation may be there to find
    if column.date_format or column.unit or column.thousands or column.decimal:
        values, unreadable = (read_dates if column.date_format else read_numbers)(kept, rule)
        stays_text = not parse and (column.unit or column.thousands or column.date_format)
        if not unreadable and not stays_text:
            return pd.Series(values, index=cells.index)
    return kept if is_text else _as_pandas_reads(kept, text.dropna())


def _as_pandas_reads(cells: pd.Series, distinct: pd.Series) -> pd.Series:
    """Except that codes keep their leading zeros and their digits."""
    if len(distinct) and distinct.str.lower().isin(["true", "false"]).all():
        flags = cells.str.lower() == "true"
        return flags.astype(object).mask(cells.isna()) if cells.hasnans else flags
    if not distinct.str.fullmatch(NUMBER).all() or distinct.str.fullmatch("0[0-9]+").any():
        return cells
    numbers = read_numbers(cells, {})[0]
    if distinct.str.fullmatch("[+-]?[0-9]+").all():
        if not cells.hasnans and np.abs(numbers).max() < 2.0**63:
            return cells.str.removeprefix("+").astype("int64")
        if (np.abs(numbers) >= EXACT_BELOW).any():
            return cells
    return pd.Series(numbers, index=cells.index)
