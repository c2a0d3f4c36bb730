"""Segments: the groups of rows that the values of a column make."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from whybox.core.errors import InputError, suggest
from whybox.core.frames import as_pandas
from whybox.core.kinds import MISSING_LABEL
from whybox.explain.arguments import plain_table
from whybox.explain.column_values import Levels, has_distance, label_of, numbers_of

MAX_SEGMENTS = 20
BINS = 5


def segment_columns(X: Any, table: pd.DataFrame, by: Any) -> pd.DataFrame:
    """The columns that `by` names or holds. `table` is X in the model's columns."""
    X, by = as_pandas(X), as_pandas(by)
    if isinstance(by, pd.Series | pd.DataFrame):
        segments = plain_table(pd.DataFrame(by))
    else:
        known = plain_table(X) if isinstance(X, pd.DataFrame) else table
        names = [str(by)] if str(by) in known or not is_list_like(by) else list(map(str, by))
        for name in names:
            if name not in known:
                raise InputError(f"X has no column {name!r} to score by. {suggest(name, known.columns)}")
        segments = known[names]
    if len(segments) != len(table):
        raise InputError(f"The segments have {len(segments):,} rows, and X has {len(table):,}.")
    return segments


def segments_of(column: pd.Series, most: int = MAX_SEGMENTS) -> tuple[dict[str, np.ndarray], list[str]]:
    """The positions of each segment's rows, by its label; and a note if rare levels were pooled."""
    levels = _levels(column)
    pooled, segments = levels.pooled(most), {}
    for code in np.flatnonzero(pooled.counts):
        label = pooled.labels[code]
        while label in segments:  # two values may read alike, as 1 and "1" do
            label += "'"
        segments[label] = np.flatnonzero(pooled.codes == code)
    note = f"In {column.name!r}, all but the {most - 1} most common levels count as one."
    return segments, [note] * (pooled is not levels)


def _levels(column: pd.Series) -> Levels:
    """Levels as they are. Numbers and dates in order: each value if they are few, else ranges with equal rows."""
    if not has_distance(column):
        return Levels.of(column)
    numbers = numbers_of(column)
    present = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(present)
    if len(edges) > 2 * BINS:
        edges = np.unique(np.quantile(present, np.arange(1, BINS + 1) / BINS, method="inverted_cdf"))
        if len(edges) > 1 and edges[0] == edges[-2] > present[0]:  # one value holds nearly all rows
            edges = np.insert(edges, 0, present[present < edges[0]][-1])
    codes = np.searchsorted(edges, numbers)  # NaN sorts last
    labels = []
    for code in range(len(edges)):
        rows = np.flatnonzero(codes == code)
        ends = column.iloc[rows[[numbers[rows].argmin(), numbers[rows].argmax()]]]
        labels.append(" to ".join(dict.fromkeys(map(label_of, ends))))
    return Levels(codes, (*labels, MISSING_LABEL), np.bincount(codes, minlength=len(edges) + 1))
