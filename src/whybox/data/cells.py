"""The many types that files and databases have, as four: numbers, booleans, dates and text. No digit is lost."""

from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd

_MAX_EXACT = 2**53  # from here on, float64 skips whole numbers


def is_plain(dtype: object) -> bool:
    return dtype == "str" or (isinstance(dtype, np.dtype) and dtype.kind in "biufM")


def is_text(cells: pd.Series) -> bool:
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return bool(pd.api.types.infer_dtype(values) == "string")


def plain(cells: pd.Series) -> pd.Series:
    """A duration becomes its seconds, and a time of day the seconds since midnight."""
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None)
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
        if kind == "floating" or not (numbers.abs() >= _MAX_EXACT).any():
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


def joined(parts: list[pd.Series]) -> pd.Series:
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
    return part.dtype.kind in "iu" and max(int(part.max()), -int(part.min())) >= _MAX_EXACT


def _text(part: pd.Series) -> pd.Series:
    if part.dtype == "float64":
        return part.map(as_text, na_action="ignore").astype("str")
    return part.astype("str")
