"""Frames of other libraries, such as Polars and PyArrow: to pandas with their names, and back."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa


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

    backend: Any  # a `narwhals.Implementation`
    schema: pa.Schema
    with_nan: frozenset[str]  # the columns whose missing values are NaN and not null, which pandas cannot tell apart
    lazy: bool = False

    @classmethod
    def of(cls, X: Any) -> Self | None:
        found = None if isinstance(X, np.ndarray | pd.DataFrame) else _wrapped(X)
        if not isinstance(found, nw.DataFrame):
            return None
        floats = (name for name, dtype in found.schema.items() if dtype.is_float())
        with_nan = frozenset(name for name in floats if found[name].is_nan().any())
        lazy = isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame)
        return cls(found.implementation, found.head(1).to_arrow().schema, with_nan, lazy)

    def restored(self, table: pd.DataFrame) -> Any:
        """The table in this library. A column of whole numbers stays float where a method has put fractions in it."""
        arrays, fields = [], []
        for name, column in table.items():
            array, field = pa.array(column), self.schema.field(name)
            if pa.types.is_null(field.type) or (pa.types.is_integer(field.type) and (column.dropna() % 1 != 0).any()):
                field = field.with_type(array.type)
            arrays.append((array.fill_null(np.nan) if name in self.with_nan else array).cast(field.type))
            fields.append(field)
        frame = nw.from_arrow(pa.table(arrays, schema=pa.schema(fields)), backend=self.backend)
        return (frame.lazy() if self.lazy else frame).to_native()
