"""The values at which a feature is evaluated, and the results that follow one grid or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.formatting import counted
from whybox.core.kinds import MISSING_LABEL
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.core.weighting import Z95
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import as_numbers, column_of, has_distance, kind_of, label_of, weighted_quantiles
from whybox.explain.extent import Extent

MAX_GRID_LEVELS = 50
_BARS = 30
_MIN_BIN_ROWS = 8


@stored("feature_axis")
@dataclass(frozen=True)
class FeatureAxis:
    """A feature's grid, as a result keeps it."""

    feature: str
    kind: str
    # value, label, position (a number, milliseconds, or a place in the order; NaN if missing), and the share of the
    # rows that hold exactly this value. On a line also in_bulk, stretch (equal for points with no gap between them),
    # rows_to and rows_from (how many lie at or below, and at or above); runs that 0.1.0 stored lack these four.
    points: pd.DataFrame
    density: pd.DataFrame  # low, high, share: a histogram over the grid's range; empty for levels

    @property
    def values(self) -> np.ndarray:
        return self.points["value"].to_numpy()

    @property
    def in_bulk(self) -> np.ndarray:
        return np.asarray(self.points.get("in_bulk", self.points["position"].notna()))

    @property
    def stretches(self) -> np.ndarray:
        return np.asarray(self.points.get("stretch", np.zeros(len(self.points), dtype=int)))


@dataclass(frozen=True)
class FeatureGrid:
    values: pd.Series  # under the column's name and dtype
    notes: tuple[str, ...] = ()


def choose_grid(column: pd.Series, weights: np.ndarray, points: int, *, levels: int = MAX_GRID_LEVELS) -> FeatureGrid:
    """Observed values in order, then the missing value if there is one.

    Numbers and dates get every distinct value, or about `points` quantiles. Other columns get their most common
    `levels`.
    """
    checked_count("points", points, 2)
    present = np.flatnonzero(column.notna().to_numpy() & (weights > 0))
    notes = []
    if has_distance(column):
        _, first, codes = np.unique(as_numbers(column)[present], return_index=True, return_inverse=True)
        chosen = spread(np.bincount(codes, weights[present]), points, ends=False)
    else:
        codes, _ = pd.factorize(column.iloc[present], sort=True)
        first = np.unique(codes, return_index=True)[1]
        chosen = np.sort(np.argsort(-np.bincount(codes, weights[present]), kind="stable")[:levels])
        if len(first) > levels:
            notes.append(f"Only the {levels} most common of the {len(first):,} levels of {column.name!r} are used.")
    values = _with_missing(column, weights, present[first[chosen]])
    if len(values) == 1 and not notes:
        notes.append(f"{column.name!r} is {label_of(values.iloc[0])} in every row, so it has no effect to show.")
    return FeatureGrid(values, tuple(notes))


def bin_edges(
    column: pd.Series, weights: np.ndarray, bins: int, levels: int = MAX_GRID_LEVELS, *, split_tails: bool = True
) -> FeatureGrid:
    """As `choose_grid`, with quantiles from end to end of all but the outliers.

    A long tail would be one bin, which hides where in it the model changes. `split_tails` cuts it up.
    """
    checked_count("bins", bins, 1)
    if not has_distance(column) or len((extent := Extent.of(as_numbers(column), weights)).values) <= bins + 1:
        return choose_grid(column, weights, bins + 1, levels=levels)
    first, last = extent.reach
    edges = first + spread(extent.mass[first : last + 1], bins + 1, ends=True)
    if split_tails and len(edges) > 2:
        widths = np.diff(extent.values[edges])
        is_long = widths[[0, -1]] > 2 * widths.mean()
        edges = np.union1d(edges, extent.tails(1 / bins, _MIN_BIN_ROWS)[:, is_long])
        edges = np.union1d(edges, extent.unbroken)  # no line is drawn over a bin that holds a gap
    return grid_at(column, weights, extent, edges)


def grid_at(column: pd.Series, weights: np.ndarray, extent: Extent, chosen: np.ndarray) -> FeatureGrid:
    """The grid of these places in the column's extent, which leave out its outliers."""
    note = f"The grid leaves out {counted(extent.outliers, 'outlier')} of {column.name!r}."
    return FeatureGrid(_with_missing(column, weights, extent.rows[chosen]), (note,) * bool(extent.outliers))


def _with_missing(column: pd.Series, weights: np.ndarray, rows: np.ndarray) -> pd.Series:
    missing = np.flatnonzero(column.isna().to_numpy() & (weights > 0))[:1]
    return column.iloc[np.concatenate([rows, missing])].reset_index(drop=True)


def spread(mass: np.ndarray, points: int, ends: bool) -> np.ndarray:
    """Which of the ordered distinct values to take."""
    if len(mass) <= points:
        return np.arange(len(mass))
    # A value that fills most rows would take most quantiles, so none may weigh more than one point's worth.
    descending = np.sort(mass)[::-1]
    caps = np.cumsum(descending[::-1])[::-1][:points] / np.arange(points, 0, -1)
    cap = caps[np.argmax(descending[:points] <= caps)]
    shares = np.linspace(0, 1, points) if ends else (np.arange(points) + 0.5) / points
    return np.union1d(
        weighted_quantiles(np.arange(len(mass)), shares, np.minimum(mass, cap)), np.flatnonzero(mass > cap)
    )


def given_values(values: Any, column: pd.Series) -> pd.Series:
    """Values that the user named for a column, in its dtype. None, NaN and "(missing)" are all missing."""
    values = [None if isinstance(value, str) and value == MISSING_LABEL else value for value in values]
    if not values:
        raise InputError(f"No value was given for {column.name!r}. Give at least one.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.dtype.categories
        for value in values:
            if not pd.isna(value) and value not in known:
                raise InputError(f"{column.name!r} has no level {value!r}. {suggest(str(value), known)}")
    try:
        if kind_of(column) == "numeric":
            pd.to_numeric(pd.Series(values, dtype=object))
        return column_of(values, column)
    except (TypeError, ValueError) as error:
        raise InputError(f"{column.name!r} is {kind_of(column)} and cannot take these values: {error}") from error


def places(column: pd.Series, values: pd.Series) -> np.ndarray:
    """Each row's place among distinct values, or -1."""
    codes, distinct = pd.factorize(column)
    place = {value: index for index, value in enumerate(values) if not pd.isna(value)}
    missing = next(iter(np.flatnonzero(values.isna())), -1)
    return np.array([*(place.get(value, -1) for value in distinct), missing])[codes]


def axis_of(column: pd.Series, values: pd.Series, weights: np.ndarray) -> FeatureAxis:
    missing, where = values.isna().to_numpy(), {}
    if has_distance(column):
        positions, numbers = as_numbers(values), as_numbers(column)
        shares = np.array([weights @ (np.isnan(numbers) if np.isnan(at) else numbers == at) for at in positions])
        extent, grid = Extent.of(numbers, weights), np.unique(positions[np.isfinite(positions)])
        where = extent.describe(positions) if len(extent.values) else {}
        bars = _histogram(numbers, weights, grid, positions[where["in_bulk"]] if where else grid)
    else:
        positions = np.where(missing, np.nan, np.arange(len(values)))
        shares = np.bincount(places(column, values) + 1, weights, len(values) + 1)[1:]
        bars = np.empty((0, 3))
    # Plain values, so that a stored result does not carry all of a Categorical's levels.
    plain = pd.Series(list(values)) if isinstance(values.dtype, pd.CategoricalDtype) else values
    points = {"value": plain.array, "label": [label_of(value) for value in values], "position": positions}
    return FeatureAxis(
        str(column.name),
        kind_of(column),
        pd.DataFrame({**points, "share": shares, **where}),
        pd.DataFrame(bars, columns=["low", "high", "share"]),
    )


def _histogram(numbers: np.ndarray, weights: np.ndarray, grid: np.ndarray, bulk: np.ndarray) -> np.ndarray:
    """Bars of one width, which suits the bulk however far a tail goes."""
    if len(grid) < 2:
        return np.empty((0, 3))
    whole = grid[-1] - grid[0]
    width = max(min(whole, 1.5 * np.ptp(bulk)) if len(set(bulk)) > 1 else whole, whole / 1000) / _BARS
    if (grid % 1 == 0).all():
        width = np.ceil(width)  # or else bars would hold unequal counts of whole numbers
    edges = grid[0] + width * (np.arange(np.ceil(whole / width + 0.5) + 1) - 0.5)
    present = ~np.isnan(numbers)
    shares, _ = np.histogram(numbers[present], edges, weights=weights[present])
    return np.column_stack([edges[:-1], edges[1:], shares])[shares > 0]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EffectCurve(Result):
    axis: FeatureAxis
    outputs: tuple[str, ...]
    values: np.ndarray  # (grid, outputs)
    low: np.ndarray  # the 95% band
    high: np.ndarray

    @property
    def feature(self) -> str:
        return self.axis.feature

    @property
    def grid(self) -> np.ndarray:
        return self.axis.values

    def frame(self) -> pd.DataFrame:
        """feature, value, label, share (of rows with that value), output, estimate, low, high."""
        points = self.axis.points
        places = np.arange(len(points)).repeat(len(self.outputs))
        return pd.DataFrame(
            {
                "feature": self.feature,
                **{name: points[name].array.take(places) for name in ("value", "label", "share")},
                "output": list(self.outputs) * len(points),
                "estimate": self.values.ravel(),
                "low": self.low.ravel(),
                "high": self.high.ravel(),
            }
        )


def mean_band(values: np.ndarray, variance: np.ndarray, are_probabilities: bool) -> dict[str, Any]:
    """As `banded`, for a mean prediction."""
    band = banded(values, variance)
    return band | {end: band[end].clip(0, 1) for end in ("low", "high") if are_probabilities}


def banded(values: np.ndarray, variance: np.ndarray) -> dict[str, Any]:
    """A curve's fields, with the normal 95% band."""
    margin = Z95 * np.sqrt(variance)
    return {"values": values, "low": values - margin, "high": values + margin}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EffectSurface(Result):
    axes: tuple[FeatureAxis, FeatureAxis]
    outputs: tuple[str, ...]
    values: np.ndarray  # (first grid, second grid, outputs)
    shares: np.ndarray  # (first grid, second grid): the share of rows nearest to each point

    @property
    def features(self) -> tuple[str, str]:
        return self.axes[0].feature, self.axes[1].feature

    @property
    def grids(self) -> tuple[np.ndarray, np.ndarray]:
        return self.axes[0].values, self.axes[1].values

    def frame(self) -> pd.DataFrame:
        """first, first_value, second, second_value, share, output, estimate."""
        first, second, output = np.indices(self.values.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "first": self.features[0],
                "first_value": self.grids[0][first],
                "second": self.features[1],
                "second_value": self.grids[1][second],
                "share": self.shares[first, second],
                "output": np.array(self.outputs)[output],
                "estimate": self.values.ravel(),
            }
        )


def midpoints(surface: np.ndarray, axis: int) -> np.ndarray:
    return (np.delete(surface, 0, axis) + np.delete(surface, -1, axis)) / 2


def crossed(one: pd.Series, other: pd.Series) -> pd.DataFrame:
    first, second = np.indices((len(one), len(other))).reshape(2, -1)
    return pd.concat([one.iloc[first].reset_index(drop=True), other.iloc[second].reset_index(drop=True)], axis=1)


def surface_layout(weights: np.ndarray, columns: Sequence[pd.Series], grids: Sequence[pd.Series]) -> dict[str, Any]:
    """The axes, and how the rows spread over the points."""
    shares = np.zeros((len(grids[0]) + 1, len(grids[1]) + 1))  # the last place collects rows that are near no point
    np.add.at(shares, tuple(map(nearest, columns, grids, strict=True)), weights)
    axes = tuple(axis_of(column, grid, weights) for column, grid in zip(columns, grids, strict=True))
    return {"axes": axes, "shares": shares[:-1, :-1]}


def nearest(column: pd.Series, values: pd.Series) -> np.ndarray:
    """Each row's place among the values; on a line, that of the closest. -1 if it has none."""
    if not has_distance(column) or values.isna().all():
        return places(column, values)
    numbers, grid = as_numbers(column), as_numbers(values)
    order = np.argsort(grid)[: values.count()]
    closest = order[np.searchsorted(midpoints(grid[order], 0), numbers)]
    return np.where(np.isnan(numbers), next(iter(np.flatnonzero(np.isnan(grid))), -1), closest)
