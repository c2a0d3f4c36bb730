"""One of the user's columns as numbers, levels or labels, whatever its dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from whybox.core.formatting import cell_value
from whybox.core.kinds import MISSING_LABEL, ColumnKind

Centre = Literal["median", "mean"]
OTHER_LABEL = "(other)"


def kind_of(series: pd.Series) -> ColumnKind:
    """One of "numeric", "categorical", "ordinal" and "datetime", by dtype. Booleans and text are categorical."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordinal" if dtype.ordered else "categorical"
    if types.is_datetime64_any_dtype(dtype):
        return "datetime"
    if types.is_object_dtype(dtype):  # the columns of a mixed NumPy array
        held = types.infer_dtype(series, skipna=True)
        return "numeric" if held in ("integer", "floating", "mixed-integer-float") else "categorical"
    return "numeric" if types.is_numeric_dtype(dtype) and not types.is_bool_dtype(dtype) else "categorical"


def has_distance(series: pd.Series) -> bool:
    """Whether the values lie on a line, as numbers and dates do."""
    return kind_of(series) in ("numeric", "datetime")


def as_numbers(series: pd.Series) -> np.ndarray:
    """Numbers as float64 and dates as milliseconds since 1970 on their own clock, with NaN where missing."""
    if kind_of(series) == "datetime":
        series = (series.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(milliseconds=1)
    return series.to_numpy(dtype=float, na_value=np.nan)


def weighted_quantiles(numbers: np.ndarray, shares: Any, weights: np.ndarray | None = None) -> np.ndarray:
    """Quantiles that are observed values, so that they suit whole numbers and codes too."""
    return np.asarray(np.quantile(numbers, shares, weights=weights, method="inverted_cdf"))


def typical_value(series: pd.Series, weights: np.ndarray | None = None, centre: Centre = "median") -> Any:
    """The median of numbers and dates, or the most common level; missing where most values are.

    The median is an observed value, so it fits the column's dtype. The mean, for numbers only, may not.
    """
    weights = np.ones(len(series)) if weights is None else np.asarray(weights, dtype=float)
    if not has_distance(series):
        codes, _ = pd.factorize(series, use_na_sentinel=False)
        return series.iloc[int(np.argmax(codes == np.bincount(codes, weights).argmax()))]
    numbers = as_numbers(series)
    present = ~np.isnan(numbers)
    if weights[~present].sum() > weights[present].sum():
        return series.iloc[int(np.argmin(present))]
    if centre == "mean" and kind_of(series) == "numeric":
        return float(np.average(numbers[present], weights=weights[present]))
    return series.iloc[int(np.argmax(numbers == weighted_quantiles(numbers[present], 0.5, weights[present])))]


def column_of(values: Sequence[Any] | np.ndarray, like: pd.Series) -> pd.Series:
    """The values under the name and dtype of `like`. The dtype widens only where it cannot hold them."""
    given = pd.Series(list(values), dtype=object, name=like.name)
    missing = given.isna()
    given, dtype = given.mask(missing, np.nan), like.dtype
    if types.is_integer_dtype(dtype) or types.is_bool_dtype(dtype):
        numbers = given.astype(float)
        nullable = isinstance(dtype, pd.api.extensions.ExtensionDtype)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype)) if types.is_integer_dtype(dtype) else None
        low, high = (limits.min, limits.max) if limits else (0, 1)
        held = (numbers % 1 == 0) & numbers.between(low, high)
        if not (held | (missing & nullable)).all():
            return numbers.astype("Float64") if nullable else numbers
    if kind_of(like) == "datetime":
        dates = pd.to_datetime(given)
        return (dates.dt.tz_localize(like.dt.tz) if dates.dt.tz is None else dates).astype(dtype)
    return given.astype(dtype)


def label_of(value: Any) -> str:
    """A value as people read it: 20 and not 20.0, a date without midnight, a missing value by name."""
    if pd.isna(value):
        return MISSING_LABEL
    if isinstance(value, datetime | np.datetime64):
        moment = pd.Timestamp(value)
        return moment.strftime("%Y-%m-%d" if moment == moment.normalize() else "%Y-%m-%d %H:%M:%S")
    if isinstance(value, float | np.floating):
        return cell_value(float(value))
    return str(value)


def labels_of(series: pd.Series) -> np.ndarray:
    """`label_of` for a whole column, working once per distinct value."""
    codes, distinct = pd.factorize(series)
    return np.array([*map(label_of, distinct), MISSING_LABEL], dtype=object)[codes]


@dataclass(frozen=True)
class Levels:
    """A column as positions in `labels`, the most common level first. A missing value is a level."""

    codes: np.ndarray
    labels: tuple[str, ...]
    counts: np.ndarray

    @classmethod
    def of(cls, column: pd.Series) -> Levels:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")
        return cls(np.argsort(order).astype(np.int32)[codes], tuple(map(label_of, values.take(order))), counts[order])

    def pooled(self, max_levels: int, min_rows: int = 1) -> Levels:
        """With at most so many levels: the rarest, and those with too few rows, become one."""
        kept = min(max_levels - 1, int((self.counts >= min_rows).sum()))
        if kept >= len(self.labels) - 1:
            return self
        counts = np.append(self.counts[:kept], self.counts[kept:].sum())
        return Levels(np.minimum(self.codes, kept), (*self.labels[:kept], OTHER_LABEL), counts)


def is_ordered(column: pd.Series) -> bool:
    return kind_of(column) != "categorical"


def numbers_of(column: pd.Series) -> np.ndarray:
    """An ordered column as floats: an ordinal's steps, a date's milliseconds. NaN if missing or infinite."""
    if kind_of(column) == "ordinal":
        return np.where(column.isna(), np.nan, column.cat.codes)
    numbers = as_numbers(column)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def filled(numbers: np.ndarray) -> np.ndarray:
    missing = np.isnan(numbers)
    return (
        np.where(missing, 0.0 if missing.all() else np.median(numbers[~missing]), numbers) if missing.any() else numbers
    )


def indicators(levels: Levels, chosen: Sequence[int] | np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """(chosen levels, rows) of True and False."""
    return np.asarray(chosen)[:, None] == levels.codes[rows]
