"""Accumulated local effects (Apley and Zhu 2020): each row moves only to the values next to its own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.formatting import counted
from whybox.core.stored import stored
from whybox.explain.column_values import as_numbers, has_distance, kind_of
from whybox.explain.evaluator import Evaluator, group_influences, mean_and_variance
from whybox.explain.grids import (
    MAX_GRID_LEVELS,
    EffectCurve,
    EffectSurface,
    axis_of,
    banded,
    bin_edges,
    crossed,
    midpoints,
    places,
    surface_layout,
)

PAIR_BINS = 9
_PROFILE_ROWS, _PROFILE_LEVELS = 5000, 8  # enough to tell which levels resemble each other


@stored("ale")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocalEffects(EffectCurve):
    """Values at the bin edges, centred so that they average zero over the rows."""


@dataclass(frozen=True)
class Bins:
    """A feature's values in the order in which effects accumulate."""

    edges: pd.Series  # without the missing value
    position: np.ndarray  # per row: 2.25 is a quarter of the way from edge 2 to edge 3; NaN for a row on no step
    missing: pd.Series  # one missing value, or empty
    notes: tuple[str, ...]

    @property
    def upper(self) -> np.ndarray:
        """Per row, the edge that closes its bin."""
        return np.clip(np.ceil(np.nan_to_num(self.position)).astype(int), 1, max(len(self.edges) - 1, 1))


class Binner:
    """Lays out the bins of the features of one set of rows."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._sample = slice(None, None, -(-len(evaluator.X) // _PROFILE_ROWS))
        self._profiles: dict[str, np.ndarray] = {}

    def of(self, column: pd.Series, bins: int, levels: int = MAX_GRID_LEVELS, split_tails: bool = True) -> Bins:
        grid = bin_edges(column, self._evaluator.weights, bins, levels, split_tails=split_tails)
        edges = grid.values.dropna()
        if edges.empty:
            position = np.full(len(column), np.nan)
        elif has_distance(column):
            numbers = as_numbers(column)
            between = np.interp(numbers, as_numbers(edges), np.arange(len(edges)), left=np.nan, right=np.nan)
            position = np.where(np.isnan(numbers), np.nan, between)
        else:
            if kind_of(column) == "categorical" and len(edges) > 2:
                edges = edges.iloc[self._by_likeness(column, edges)]
            place = places(column, edges)
            position = np.where(place < 0, np.nan, place)
        return Bins(edges.reset_index(drop=True), position, grid.values[grid.values.isna()], grid.notes)

    def _by_likeness(self, column: pd.Series, levels: pd.Series) -> np.ndarray:
        """Levels along the first principal axis of their mean profiles in the other features."""
        others = [self._profile(name) for name in self._evaluator.X.columns if name != column.name]
        if not others:
            return np.arange(len(levels))
        member = places(column.iloc[self._sample], levels) == np.arange(len(levels))[:, None]
        counts = member.sum(axis=1, keepdims=True)
        means = member @ np.hstack(others) / np.maximum(counts, 1)
        spread = means * np.sqrt(counts)
        scores = means @ (spread.T @ np.linalg.eigh(spread @ spread.T)[1][:, -1])
        return np.argsort(scores if scores[0] <= scores[-1] else -scores, kind="stable")

    def _profile(self, name: str) -> np.ndarray:
        """A column as centred numbers between -1 and 1: its rank, or an indicator per common level."""
        if name not in self._profiles:
            column = self._evaluator.X[name].iloc[self._sample]
            if kind_of(column) == "categorical":
                codes, _ = pd.factorize(column, use_na_sentinel=False)
                profile = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_PROFILE_LEVELS]
            else:
                profile = column.rank(pct=True).to_numpy(dtype=float, na_value=0.5)[:, None]
            self._profiles[name] = profile - profile.mean(axis=0)
        return self._profiles[name]


def ale(evaluator: Evaluator, column: pd.Series, binned: Bins) -> LocalEffects:
    values = pd.concat([binned.edges, binned.missing], ignore_index=True)
    curve, variance = np.zeros((2, len(values), evaluator.bound.raw.shape[1]))
    edges = len(binned.edges)
    if edges and len(values) > 1:
        placed, missing = ~np.isnan(binned.position), column.isna().to_numpy()
        position, weights = binned.position[placed], evaluator.weights[placed]
        mass = _mass_at_edges(position, weights, edges)
        middle = int(np.searchsorted(np.cumsum(mass), 0.5))
        # A missing value has no neighbours, so its rows step to it from the middle of the curve.
        on_line = has_distance(column)
        own = np.nan_to_num(binned.position).astype(int)
        ends = np.array([binned.upper - 1, binned.upper] if on_line else [own - 1, own + 1]).clip(0, edges - 1)
        ends[:, missing] = [[middle], [len(values) - 1]]
        below, above = evaluator.each(values.to_frame(), ends)

        if on_line:
            changes, bins = (above - below)[placed], ends[0, placed]
        else:  # the rows of a level inform the step into it and the step out of it
            here = evaluator.on_scale(evaluator.bound.raw)
            changes = np.concatenate([(here - below)[placed], (above - here)[placed]])
            bins, weights = np.concatenate([own[placed] - 1, own[placed]]), np.tile(weights, 2)
        summed = np.tri(edges, edges - 1, -1)
        centred = summed - mass @ summed
        means, variances = _bin_means(changes, bins, weights, edges - 1)
        curve[:edges], variance[:edges] = centred @ means, centred**2 @ variances
        if (groups := evaluator.rows.groups) is not None:
            of_changes = np.tile(groups[placed], 1 if on_line else 2)
            variance[:edges] = _variance_between_groups(changes, bins, weights, of_changes, centred)
        if len(binned.missing):
            shares = evaluator.weights[missing] / evaluator.weights[missing].sum()
            change, change_variance = mean_and_variance(
                (above - below)[missing], shares, None if groups is None else groups[missing]
            )
            curve[-1], variance[-1] = curve[middle] + change, variance[middle] + change_variance
    notes = binned.notes
    if evaluator.gives_probabilities and np.ptp(curve, axis=0).max() > 1:
        notes += (
            "The curve spans more than 1, which no single row's probability can: it adds up the changes of different "
            "rows. Read its slopes, and not the distance between far-apart points.",
        )
    return LocalEffects(
        **evaluator.about("accumulated local effects"),
        **banded(curve, variance),
        notes=notes,
        axis=axis_of(column, values, evaluator.weights),
    )


def _mass_at_edges(position: np.ndarray, weights: np.ndarray, edges: int) -> np.ndarray:
    """Each row's weight shared between the edges around it, so that `mass @ curve` is the curve's mean over rows."""
    below, part = position.astype(int), position % 1
    mass = np.bincount(below, weights * (1 - part), edges + 1) + np.bincount(below + 1, weights * part, edges + 1)
    return mass[:edges] / weights.sum()


def _bin_means(changes: np.ndarray, bins: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The means and their variances, (2, bins, outputs)."""
    found = np.empty((2, count, changes.shape[1]))
    for index in range(count):
        inside = np.flatnonzero(bins == index)
        found[:, index] = mean_and_variance(changes[inside], weights[inside] / weights[inside].sum())
    return found


def _variance_between_groups(
    changes: np.ndarray, bins: np.ndarray, weights: np.ndarray, groups: np.ndarray, centred: np.ndarray
) -> np.ndarray:
    """A group may have rows in several bins, so its influence is followed along the whole curve before squaring."""
    distinct, codes = np.unique(groups, return_inverse=True)
    influence = np.zeros((len(distinct), centred.shape[1], changes.shape[1]))
    for index in range(centred.shape[1]):
        inside = np.flatnonzero(bins == index)
        shares = weights[inside] / weights[inside].sum()
        influence[np.unique(codes[inside]), index] = group_influences(changes[inside], shares, codes[inside])
    return ((centred @ influence) ** 2).sum(axis=0)


@stored("pair_ale")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairLocalEffects(EffectSurface):
    """What the two features do together beyond their own effects."""


def pair_ale(evaluator: Evaluator, first: str | int, second: str | int, bins: int = PAIR_BINS) -> PairLocalEffects:
    from scipy.ndimage import distance_transform_edt

    columns, binner = evaluator.pair(first, second), Binner(evaluator)
    one, other = (binner.of(column, bins, bins + 1, split_tails=False) for column in columns)
    used = ~np.isnan(one.position + other.position) & (evaluator.weights > 0)
    shape = len(one.edges) - 1, len(other.edges) - 1
    if min(shape) < 1 or not used.any():
        raise NoCells(
            f"The ALE of {columns[0].name!r} with {columns[1].name!r} needs two values of each, and rows where both "
            "are present. Use pair_dependence, which also shows missing values."
        )
    corners = [(one.upper - i) * len(other.edges) + other.upper - j for i in (0, 1) for j in (0, 1)]
    both, first_only, second_only, neither = evaluator.each(crossed(one.edges, other.edges), np.array(corners))
    changes = (both - first_only - second_only + neither)[used]

    cells = one.upper[used] - 1, other.upper[used] - 1
    mass, totals = np.zeros((*shape, 1)), np.zeros((*shape, changes.shape[1]))
    np.add.at(mass, cells, evaluator.weights[used, None])
    np.add.at(totals, cells, evaluator.weights[used, None] * changes)
    nearest = tuple(distance_transform_edt(mass[..., 0] == 0, return_distances=False, return_indices=True))
    surface = np.pad((totals[nearest] / mass[nearest]).cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
    surface -= _own_effect(surface, mass)[:, None] + _own_effect(surface.swapaxes(0, 1), mass.swapaxes(0, 1))
    surface -= (midpoints(midpoints(surface, 0), 1) * mass).sum(axis=(0, 1)) / mass.sum()

    left_out = (
        (f"Left out: {counted(int(np.sum(~used)), 'row')} with a missing value, a rare level, an outlier or weight 0.",)
        if not used.all()
        else ()
    )
    return PairLocalEffects(
        **evaluator.about("second-order accumulated local effects"),
        **surface_layout(evaluator.weights, columns, (one.edges, other.edges)),
        notes=one.notes + other.notes + left_out,
        values=surface,
    )


class NoCells(InputError):
    """Two features whose present values span no cell."""


def _own_effect(surface: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The surface's first-order ALE along its first axis."""
    changes = (midpoints(np.diff(surface, axis=0), 1) * mass).sum(axis=1)
    in_bin = mass.sum(axis=1)
    return np.pad((changes / np.where(in_bin > 0, in_bin, 1)).cumsum(axis=0), ((1, 0), (0, 0)))
