"""Two features at once: partial dependence over a grid of pairs, and second-order accumulated local effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import as_numbers, has_distance
from whybox.explain.effects.ale import Bins
from whybox.explain.effects.curves import EffectSurface
from whybox.explain.effects.grids import FeatureGrid, axis_of, choose_grid, given_values, places
from whybox.explain.effects.probe import Probe, Scale


@stored("pair_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairDependence(EffectSurface):
    """The mean prediction with both features set: their own effects and their interaction together."""


@stored("pair_ale")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairLocalEffects(EffectSurface):
    """What the two features do together beyond their own effects."""


def pair_dependence(
    adapter: ModelAdapter,
    X: Any,
    first: str | int,
    second: str | int,
    grids: tuple[Sequence[Any], Sequence[Any]] | None = None,
    *,
    points: int = 10,
    weights: Any = None,
    scale: Scale = "response",
) -> PairDependence:
    """Partial dependence on two features. `.values` is (first grid, second grid, outputs).

    Each default grid has about `points` observed values or levels, and the gap.
    """
    probe = Probe(adapter, X, weights, scale)
    columns = probe.pair(first, second)
    if grids is None:
        one, other = (choose_grid(column, probe.weights, points, levels=points) for column in columns)
    else:
        one, other = (FeatureGrid(given_values(grid, column)) for grid, column in zip(grids, columns, strict=True))
    means = np.array([probe.weights @ predicted for predicted in probe.each(_crossed(one.values, other.values))])
    return PairDependence(
        **probe.about("partial dependence on a pair"),
        **_layout(probe, columns, (one.values, other.values)),
        notes=one.notes + other.notes,
        values=means.reshape(len(one.values), len(other.values), -1),
    )


def pair_ale(
    adapter: ModelAdapter,
    X: Any,
    first: str | int,
    second: str | int,
    *,
    bins: int = 9,
    weights: Any = None,
    scale: Scale = "raw",
) -> PairLocalEffects:
    """Second-order ALE (Apley and Zhu 2020): zero everywhere if the two features' effects simply add up.

    `.values` is (first edges, second edges, outputs). A cell without rows takes the nearest cell's change. The default
    scale is the one on which the model adds up, because on probabilities even a logistic regression interacts.
    """
    from scipy.ndimage import distance_transform_edt

    probe = Probe(adapter, X, weights, scale)
    columns, stairs = probe.pair(first, second), Bins(probe)
    one, other = (stairs.of(column, bins, levels=bins + 1) for column in columns)
    used = ~np.isnan(one.position + other.position) & (probe.weights > 0)
    shape = len(one.edges) - 1, len(other.edges) - 1
    if min(shape) < 1 or not used.any():
        raise NoCells(
            f"The ALE of {columns[0].name!r} with {columns[1].name!r} needs two values of each, and rows where both "
            "are present. Use pair_dependence, which also shows gaps."
        )
    corners = [(one.upper - i) * len(other.edges) + other.upper - j for i in (0, 1) for j in (0, 1)]
    both, first_only, second_only, neither = probe.each(_crossed(one.edges, other.edges), np.array(corners))
    changes = (both - first_only - second_only + neither)[used]

    cells = one.upper[used] - 1, other.upper[used] - 1
    mass, totals = np.zeros((*shape, 1)), np.zeros((*shape, changes.shape[1]))
    np.add.at(mass, cells, probe.weights[used, None])
    np.add.at(totals, cells, probe.weights[used, None] * changes)
    nearest = tuple(distance_transform_edt(mass[..., 0] == 0, return_distances=False, return_indices=True))
    surface = np.pad((totals[nearest] / mass[nearest]).cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
    surface -= _own_effect(surface, mass)[:, None] + _own_effect(surface.swapaxes(0, 1), mass.swapaxes(0, 1))
    surface -= (_midway(_midway(surface, 0), 1) * mass).sum(axis=(0, 1)) / mass.sum()

    left_out = (
        (f"{np.sum(~used):,} rows with a gap, a rare level or no weight are left out.",) if not used.all() else ()
    )
    return PairLocalEffects(
        **probe.about("second-order accumulated local effects"),
        **_layout(probe, columns, (one.edges, other.edges)),
        notes=one.notes + other.notes + left_out,
        values=surface,
    )


class NoCells(InputError):
    """Two features whose present values span no cell."""


def _midway(surface: np.ndarray, axis: int) -> np.ndarray:
    return (np.delete(surface, 0, axis) + np.delete(surface, -1, axis)) / 2


def _own_effect(surface: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The surface's first-order ALE along its first axis."""
    changes = (_midway(np.diff(surface, axis=0), 1) * mass).sum(axis=1)
    in_bin = mass.sum(axis=1)
    return np.pad((changes / np.where(in_bin > 0, in_bin, 1)).cumsum(axis=0), ((1, 0), (0, 0)))


def _crossed(one: pd.Series, other: pd.Series) -> pd.DataFrame:
    first, second = np.indices((len(one), len(other))).reshape(2, -1)
    return pd.concat([one.iloc[first].reset_index(drop=True), other.iloc[second].reset_index(drop=True)], axis=1)


def _layout(probe: Probe, columns: Sequence[pd.Series], grids: Sequence[pd.Series]) -> dict[str, Any]:
    """The axes, and how the rows spread over the points."""
    shares = np.zeros((len(grids[0]) + 1, len(grids[1]) + 1))  # the last place collects rows that are near no point
    np.add.at(shares, tuple(map(_nearest, columns, grids)), probe.weights)
    axes = tuple(axis_of(column, grid, probe.weights) for column, grid in zip(columns, grids, strict=True))
    return {"axes": axes, "shares": shares[:-1, :-1]}


def _nearest(column: pd.Series, values: pd.Series) -> np.ndarray:
    if not has_distance(column) or values.isna().all():
        return places(column, values)
    numbers, grid = as_numbers(column), as_numbers(values)
    order = np.argsort(grid)[: values.count()]
    nearest = order[np.searchsorted(_midway(grid[order], 0), numbers)]
    return np.where(np.isnan(numbers), next(iter(np.flatnonzero(np.isnan(grid))), -1), nearest)
