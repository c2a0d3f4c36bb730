"""Frames of other libraries, such as Polars and PyArrow: to pandas with their names, and back."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd


def as_pandas(X: Any) -> Any:
    """Another library's frame or column as that of pandas. Anything else is returned as it is."""
    if isinstance(X, np.ndarray | pd.DataFrame | pd.Series):
        return X
    found = _wrapped(X)
    return found.to_pandas() if isinstance(found, nw.DataFrame | nw.Series) else X


def _wrapped(X: Any) -> Any:
    if type(X).__name__ == "RecordBatch":  # Narwhals takes only PyArrow's tables
        return nw.from_arrow(X, backend="pyarrow")
    found = nw.from_native(X, pass_through=True, allow_series=True)
    return found.collect() if isinstance(found, nw.LazyFrame) else found


@dataclass(frozen=True)
class FrameKind:
    """The library and column types of a frame that is not from pandas."""

    backend: nw.Implementation
    dtypes: dict[str, Any]
    with_nan: frozenset[str]  # the columns whose missing values are NaN and not null, which pandas cannot tell apart

    @classmethod
    def of(cls, X: Any) -> Self | None:
        found = None if isinstance(X, np.ndarray | pd.DataFrame) else _wrapped(X)
        if not isinstance(found, nw.DataFrame):
            return None
        dtypes = dict(found.schema)
        with_nan = frozenset(name for name, dtype in dtypes.items() if dtype.is_float() and found[name].is_nan().any())
        return cls(found.implementation, dtypes, with_nan)

    def restored(self, table: pd.DataFrame) -> Any:
        """The table in this library. A column of whole numbers stays float where a method has put fractions in it."""
        frame = nw.from_arrow(nw.from_native(table).to_arrow(), backend=self.backend)
        for name, found in frame.schema.items():
            wanted = self.dtypes.get(name, found)
            if found != wanted and not (wanted.is_integer() and (table[name].dropna() % 1 != 0).any()):
                frame = frame.with_columns(frame[name].cast(wanted))
            if name in self.with_nan:
                frame = frame.with_columns(frame[name].fill_null(np.nan))
        return frame.to_native()
