"""The changes that a search may make: to which columns, to which values, and at what distance."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like

from whybox.core.errors import InputError, listed
from whybox.explain.arguments import require_choice
from whybox.explain.column_values import column_of, is_ordered, kind_of, label_of, numbers_of
from whybox.explain.evaluator import feature_name
from whybox.explain.grids import given_values

Direction = Literal["up", "down"]
Derived = Mapping[Any, Callable[[pd.DataFrame], ArrayLike]]
KEPT = -1  # in place of a value's position: the row keeps its own


@dataclass(frozen=True)
class Limits:
    """What the caller allows, by the features' names or positions."""

    fixed: Any = ()
    ranges: Mapping[Any, Sequence[Any]] | None = None
    directions: Mapping[Any, Direction] | None = None
    derived: Derived | None = None

    def among(self, features: Iterable[str], columns: Iterable[Any]) -> Limits:
        """Without the fixed `columns` that are no features, and so stay as they are anyway."""
        unused = set(map(str, columns)) - set(features)
        fixed = self.fixed if is_list_like(self.fixed) else [] if self.fixed is None else [self.fixed]
        return replace(self, fixed=[name for name in fixed if not (isinstance(name, str) and name in unused)])


@dataclass(frozen=True)
class FreeColumn:
    """A column that may change. For levels, `numbers` and `own` are codes, which only tell equal from unequal."""

    name: str
    values: pd.Series  # distinct, in X's dtype: rising if ordered, else the most common first
    numbers: np.ndarray  # per value
    own: np.ndarray  # per row of X; NaN where missing
    unit: float | None  # the standard deviation in the data; None for levels
    direction: Direction | None

    def distances(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """From these rows' own values to those at `positions`. Infinite where that is no change, or not allowed."""
        step = self.numbers[positions] - self.own[rows]
        allowed = step != 0 if self.direction is None else step > 0 if self.direction == "up" else step < 0
        size = 1.0 if self.unit is None else np.where(np.isnan(step), 1.0, np.abs(step) / self.unit)
        return np.where(allowed, size, np.inf)

    def spread(self, count: int) -> np.ndarray:
        """The positions of at most so many values: evenly spaced, or the most common levels."""
        last = len(self.values) - 1 if self.unit else min(count, len(self.values)) - 1
        return np.unique(np.linspace(0, last, min(count, last + 1)).round().astype(np.intp))


@dataclass(frozen=True)
class Candidates:
    """Changed rows. `choices` is (candidates, free columns), and holds a value's position or KEPT."""

    origins: np.ndarray  # positions in X
    choices: np.ndarray

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def changes(self) -> np.ndarray:
        return np.asarray((self.choices != KEPT).sum(axis=1))

    def take(self, positions: Any) -> Candidates:
        return Candidates(self.origins[positions], self.choices[positions])

    def moved(self, positions: np.ndarray, columns: Any, values: Any) -> Candidates:
        """Those at `positions`, each with one column set to a value."""
        taken = self.take(positions)
        taken.choices[np.arange(len(taken)), columns] = values
        return taken

    def __add__(self, other: Candidates) -> Candidates:
        return Candidates(np.concatenate([self.origins, other.origins]), np.vstack([self.choices, other.choices]))


@dataclass(frozen=True)
class Space:
    X: pd.DataFrame
    data: pd.DataFrame  # the rows whose values may be taken
    free: tuple[FreeColumn, ...]
    derived: Derived
    notes: tuple[str, ...]

    @classmethod
    def of(cls, X: pd.DataFrame, data: pd.DataFrame, limits: Limits) -> Space:
        def by_name(given: Mapping[Any, Any] | None) -> dict[str, Any]:
            return {feature_name(list(X.columns), name): value for name, value in (given or {}).items()}

        fixed = by_name(dict.fromkeys(limits.fixed))
        ranges, directions, derived = map(by_name, (limits.ranges, limits.directions, limits.derived))
        if both := [name for name in derived if name in fixed | ranges | directions]:
            raise InputError(
                f"{listed(both)} is derived, so it cannot be limited. Limit the columns that it comes from."
            )
        names = [name for name in X.columns if name not in fixed | derived]
        if not names:
            raise InputError("Every feature is fixed or derived, so nothing can change. Free at least one.")
        free, notes = [], []
        for name in names:
            held, lost = _as_held(data[name].dropna(), X[name])
            if lost:
                notes.append(f"Values of {name!r} that its dtype in X cannot hold were not tried, such as {lost}.")
            free.append(_free_column(X[name], held, ranges.get(name), directions.get(name)))
        if stuck := [one.name for one in free if not len(one.values)]:
            notes.append(f"The data has no allowed value for {listed(stuck)}.")
        space = cls(X, data, tuple(one for one in free if len(one.values)), derived, tuple(notes))
        space._check_derived()
        return space

    def unchanged(self, rows: np.ndarray) -> Candidates:
        return Candidates(rows, np.full((len(rows), len(self.free)), KEPT, dtype=np.int32))

    def table(self, candidates: Candidates) -> pd.DataFrame:
        """The candidates as rows for the model."""
        table = self.X.take(candidates.origins).reset_index(drop=True)
        for column, choices in zip(self.free, candidates.choices.T, strict=True):
            if (changed := choices != KEPT).any():
                both = pd.concat([self.X[column.name], column.values], ignore_index=True)
                positions = np.where(changed, len(self.X) + choices, candidates.origins)
                table[column.name] = both.take(positions).reset_index(drop=True)
        return self._completed(table)

    def distances(self, candidates: Candidates) -> np.ndarray:
        total = np.zeros(len(candidates))
        for column, choices in zip(self.free, candidates.choices.T, strict=True):
            changed = np.flatnonzero(choices != KEPT)
            total[changed] += column.distances(candidates.origins[changed], choices[changed])
        return total

    def _completed(self, table: pd.DataFrame) -> pd.DataFrame:
        for name, compute in self.derived.items():
            values, like = pd.Series(compute(table.copy(deep=False))), self.X[name]
            if len(values) != len(table):
                raise InputError(f"The function for {name!r} gave {len(values):,} values for {len(table):,} rows.")
            table[name] = values.set_axis(table.index) if values.dtype == like.dtype else column_of(values, like)
        return table

    def _check_derived(self) -> None:
        """Or else the recomputing alone could change a prediction."""
        again = self._completed(self.X.copy(deep=False))
        for name in self.derived:
            own, new = self.X[name], again[name]
            if kind_of(own) == "numeric":
                same = np.isclose(numbers_of(own), numbers_of(new), rtol=1e-5, equal_nan=True)
            else:
                same = own.map(label_of).to_numpy() == new.map(label_of).to_numpy()
            if not same.all():
                row = int(np.argmin(same))
                raise InputError(
                    f"The function for {name!r} gives {label_of(new.iloc[row])} in row {row}, where X has "
                    f"{label_of(own.iloc[row])}. It must reproduce the column."
                )


def _as_held(values: pd.Series, like: pd.Series) -> tuple[pd.Series, str]:
    """The values that the dtype of `like` can hold, in that dtype; and the first that it cannot."""
    dtype, fits = like.dtype, np.ones(len(values), dtype=bool)
    if isinstance(dtype, pd.CategoricalDtype):
        fits = values.isin(dtype.categories).to_numpy()
        held = pd.Series(pd.Categorical(values[fits].astype(object), dtype=dtype))
    else:
        try:
            if dtype.kind in "iu" and values.dtype != dtype:
                limits, numbers = np.iinfo(getattr(dtype, "numpy_dtype", dtype)), values.to_numpy(dtype=float)
                fits = (numbers == np.floor(numbers)) & (numbers >= limits.min) & (numbers <= limits.max)
            held = values[fits].astype(dtype)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{like.name!r} is {dtype} in X and {values.dtype} in the data. Give it one dtype in both: {error}"
            ) from error
    return held, "" if fits.all() else repr(label_of(values[~fits].iloc[0]))


def _free_column(own: pd.Series, held: pd.Series, allowed: Any, direction: Direction | None) -> FreeColumn:
    name = str(own.name)
    if direction is not None:
        require_choice(f"The direction of {name!r}", direction, ("up", "down"))
    if allowed is not None and not is_list_like(allowed):
        raise InputError(f"The range of {name!r} must be (low, high), or a list of levels, not {allowed!r}.")
    if is_ordered(own):
        return replace(_ordered_column(own, held, allowed), direction=direction)
    if direction is not None:
        raise InputError(f"The levels of {name!r} have no order, so no direction. List those to allow in `ranges`.")
    codes, distinct = pd.factorize(held)
    values = pd.Series(distinct.take(np.argsort(-np.bincount(codes), kind="stable")), dtype=own.dtype)
    if allowed is not None:
        wanted = given_values(allowed, own)
        if len(unknown := wanted[~wanted.isin(values)]):
            raise InputError(f"{name!r} is never {listed(unknown)} in the data, which has {listed(values)}.")
        values = values[values.isin(wanted)].reset_index(drop=True)
    return FreeColumn(name, values, np.arange(len(values)), pd.Index(values).get_indexer(own), None, None)


def _ordered_column(own: pd.Series, held: pd.Series, allowed: Any) -> FreeColumn:
    every = numbers_of(held)
    numbers, first = np.unique(every, return_index=True)
    low, high = -np.inf, np.inf
    if allowed is not None:
        ends = numbers_of(given_values(allowed, own))
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"The range of {own.name!r} must be (low, high), with None for no limit, not {allowed!r}.")
        low, high = np.where(np.isnan(ends), (low, high), ends)
    kept = (numbers >= low) & (numbers <= high)
    unit = float(np.nanstd(every)) if kept.any() else 0.0
    values = held.take(first[kept]).reset_index(drop=True)
    return FreeColumn(str(own.name), values, numbers[kept], numbers_of(own), unit or 1.0, None)
