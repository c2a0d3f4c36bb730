"""What each column looked like, kept with a version so that later data can be held against it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.data.column_profile import MAX_LEVELS, ColumnProfile, ColumnSketch
from whybox.data.dataset import Dataset


@stored("profile")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profile(Result):
    target: str
    columns: dict[str, ColumnProfile]  # the features, then the target

    def frame(self) -> pd.DataFrame:
        """One row per column. `summary` gives the range and median, or the commonest levels."""
        rows = []
        for name, column in self.columns.items():
            low, median, high = (column.quantile(p) if column.quantiles else np.nan for p in (0, 0.5, 1))
            if column.quantiles:
                summary = f"{column.show(low)} to {column.show(high)}, median {column.show(median)}"
            else:
                commonest = sorted(zip(column.shares, column.levels, strict=True), key=lambda pair: -pair[0])[:3]
                summary = ", ".join(f"{level} {share:.0%}" for share, level in commonest)
            role = "target" if name == self.target else "feature"
            rows.append((name, role, column.kind, column.missing_rate, column.distinct, low, median, high, summary))
        names = ["column", "role", "kind", "missing_rate", "distinct", "low", "median", "high", "summary"]
        return pd.DataFrame(rows, columns=names)


def profile(dataset: Dataset) -> Profile:
    schema = dataset.schema
    whole = dataset.whole
    columns = (
        whole.profiles if whole else {name: ColumnSketch.of(values).profile() for name, values in profiled(dataset)}
    )
    notes = tuple(
        f"Only the {MAX_LEVELS:,} commonest of the {column.distinct:,} levels of {name!r} are listed."
        for name, column in columns.items()
        if column.levels and column.distinct > len(column.levels)
    )
    if whole:
        notes += ("These are all rows, not the sample. Percentiles, and large distinct counts, are estimates.",)
    return Profile(
        method="column profile",
        scale="each column's own unit",
        rows=dataset.all_rows,
        notes=notes,
        target=schema.target,
        columns=columns,
    )


def profiled(dataset: Dataset) -> Iterator[tuple[str, pd.Series]]:
    """The features, then the target."""
    schema = dataset.schema
    yield from ((name, dataset.X[name]) for name in schema.features)
    yield (
        schema.target,
        pd.Series(pd.Categorical.from_codes(dataset.y, schema.class_names) if schema.classes else dataset.y),
    )
