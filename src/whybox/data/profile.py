"""What each column looked like, kept with a version so that later data can be held against it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.kinds import ColumnKind
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.data.dataset import Dataset

PROBABILITIES = tuple(step / 100 for step in range(101))
MAX_LEVELS = 1_000


@stored("column_profile")
@dataclass(frozen=True)
class ColumnProfile:
    """Dates are given in seconds since 1970. Shares are of the rows that have a value."""

    kind: ColumnKind
    missing_rate: float
    distinct: int
    quantiles: tuple[float, ...] = ()  # at PROBABILITIES, so from the minimum to the maximum; each a value that occurs
    mean: float | None = None
    std: float | None = None
    whole: bool = False  # whether every value is a whole number
    levels: tuple[str, ...] = ()  # in their order if ordinal, else the commonest first
    shares: tuple[float, ...] = ()  # their sum is under 1 where rare levels were cut

    @property
    def low(self) -> float | None:
        return self.quantiles[0] if self.quantiles else None

    @property
    def high(self) -> float | None:
        return self.quantiles[-1] if self.quantiles else None

    def quantile(self, probability: float) -> float:
        return float(np.interp(probability, PROBABILITIES, self.quantiles))

    def show(self, value: float) -> str:
        if self.kind == "datetime":
            return str(np.datetime64(round(value), "s").astype("datetime64[D]"))
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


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
    columns = {name: profile_column(dataset.X[name]) for name in schema.features}
    target = pd.Categorical.from_codes(dataset.y, schema.class_names) if schema.classes else dataset.y
    columns[schema.target] = profile_column(pd.Series(target))
    notes = tuple(
        f"Only the {MAX_LEVELS:,} commonest of the {column.distinct:,} levels of {name!r} are listed."
        for name, column in columns.items()
        if column.levels and column.distinct > len(column.levels)
    )
    return Profile(
        method="column profile",
        scale="each column's own unit",
        rows=len(dataset),
        notes=notes,
        target=schema.target,
        columns=columns,
    )


def profile_column(values: pd.Series) -> ColumnProfile:
    """The profile of one cleaned column."""
    missing = float(values.isna().mean())
    if isinstance(values.dtype, pd.CategoricalDtype):
        ordered = bool(values.cat.ordered)
        counts = values.value_counts(sort=False).loc[lambda rows: rows > 0]
        listed = counts if ordered else counts.sort_values(ascending=False, kind="stable").iloc[:MAX_LEVELS]
        shares = tuple((listed / counts.sum()).tolist())
        return ColumnProfile(
            "ordinal" if ordered else "categorical", missing, len(counts), levels=tuple(listed.index), shares=shares
        )
    present = values.dropna().to_numpy()
    kind: ColumnKind = "datetime" if values.dtype.kind == "M" else "numeric"
    numbers = np.sort((present - np.datetime64(0, "s")) / np.timedelta64(1, "s") if kind == "datetime" else present)
    if not len(numbers):
        return ColumnProfile(kind, missing, 0)
    return ColumnProfile(
        kind,
        missing,
        distinct=int(np.count_nonzero(np.diff(numbers))) + 1,
        quantiles=tuple(numbers[np.rint(np.array(PROBABILITIES) * (len(numbers) - 1)).astype(int)].tolist()),
        mean=float(numbers.mean()),
        std=float(numbers.std()),
        whole=bool((numbers == np.floor(numbers)).all()),
    )
