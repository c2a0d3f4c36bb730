"""The dtypes of cells. Files and databases have many, which become numbers, booleans, dates or text."""

from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

from whybox.data.cleaning import EXACT_BELOW, NUMBER, PANDAS_NA, distinct_text, read_dates, read_numbers, token
from whybox.data.dataset import Column


def is_plain(dtype: object) -> bool:
    return dtype == "str" or (isinstance(dtype, np.dtype) and dtype.kind in "biufM")


def is_text(cells: pd.Series) -> bool:
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return bool(pd.api.types.infer_dtype(values) == "string")


def plain(cells: pd.Series) -> pd.Series:
    """No digit is lost. A duration becomes its seconds, and a time of day the seconds since midnight."""
    if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind in "iu" and cells.notna().any():
        return cells.astype(pd.ArrowDtype(pa.large_string())).astype("str")
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype == "str" and cells.notna().any():
        return pd.Series(cells.cat.categories.array.take(cells.cat.codes.to_numpy(), allow_fill=True), cells.index)
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True, cache=False).dt.tz_localize(None)
    if cells.dtype.kind == "m":
        return (cells.astype("timedelta64[us]") if cells.dtype != "timedelta64[ns]" else cells) / pd.Timedelta(
            seconds=1
        )
    if cells.dtype.kind == "f":
        return cells.astype("float64")
    cells = cells.astype(object)
    kind = pd.api.types.infer_dtype(cells)
    if kind in ("timedelta", "time", "mixed", "mixed-integer"):
        cells = pd.Series([_in_seconds(cell) for cell in cells], cells.index, object)
        kind = pd.api.types.infer_dtype(cells)
    if kind in ("floating", "mixed-integer-float", "decimal", "empty"):
        numbers = cells.where(cells.notna()).astype("float64")
        if kind == "floating" or not (numbers.abs() >= EXACT_BELOW).any():
            return numbers
    return cells.astype("str") if kind == "string" else cells.map(as_text, na_action="ignore").astype("str")


def _in_seconds(cell: object) -> object:
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    return cell.total_seconds() if isinstance(cell, timedelta) else cell


def as_text(cell: object) -> str:
    """Excel holds 877 as a float, and "877.0" would pass for proof that the text "4.391" beside it is a decimal."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, Decimal) and cell.is_finite():
        return str(int(cell)) if cell == int(cell) else f"{cell:f}"
    return str(bytes(cell) if isinstance(cell, memoryview) else cell)


def concatenated(parts: list[pd.Series]) -> pd.Series:
    """The parts of a column, one after the other. They become text where no other type holds them all."""
    dtypes = {part.dtype for part in parts}
    if len(dtypes) == 1:
        return pd.concat(parts, ignore_index=True)
    # A part in which all values are missing has no type of its own.
    filled = [part for part in parts if part.notna().any()]
    kinds = {part.dtype.kind for part in filled}
    if kinds == {"M"}:
        dtype = "datetime64[us]"
    elif kinds <= set("iuf") and not any(_is_too_large(part) for part in filled):
        dtype = "float64" if "f" in kinds or len(filled) < len(parts) else "int64"
    else:
        return pd.concat([_text(part) for part in parts], ignore_index=True)
    return pd.concat(
        [part.astype(dtype) if part.notna().any() else pd.Series(None, part.index, dtype) for part in parts],
        ignore_index=True,
    )


def _is_too_large(part: pd.Series) -> bool:
    return part.dtype.kind in "iu" and max(int(part.max()), -int(part.min())) >= EXACT_BELOW


def _text(part: pd.Series) -> pd.Series:
    if part.dtype == "float64":
        return part.map(as_text, na_action="ignore").astype("str")
    return part.astype("str")


def with_pandas_dtype(cells: pd.Series, column: Column, declared_text: bool, *, parse: bool) -> pd.Series:
    """The cells with the dtype that pandas gives them, which is what people write expectations against.

    The column's markers become missing values, and nothing else is removed. `declared_text` says that the
    source stores the column as text. With `parse`, dates and amounts with a unit or thousands mark are read as such,
    although pandas would leave them as text.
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
    return kept if declared_text else _as_pandas_reads(kept, text.dropna())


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
