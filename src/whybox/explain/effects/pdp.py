"""Partial dependence (Friedman 2001) with individual conditional expectation (Goldstein et al. 2015)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whybox.core.stored import stored
from whybox.explain.arguments import checked_count
from whybox.explain.evaluator import Evaluator, mean_and_variance
from whybox.explain.grids import (
    EffectCurve,
    EffectSurface,
    FeatureGrid,
    axis_of,
    crossed,
    mean_band,
    surface_layout,
)

PAIR_POINTS = 10


@stored("partial_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartialDependence(EffectCurve):
    ice: np.ndarray  # (rows, grid, outputs)

    @property
    def centred_ice(self) -> np.ndarray:
        """Each row's curve less its value at the first grid point."""
        return self.ice - self.ice[:, :1]


def partial_dependence(
    evaluator: Evaluator, grid: FeatureGrid, ice_rows: int | None, whole: Evaluator | None = None
) -> PartialDependence:
    """Where the evaluator's rows are a sample, the axis describes the `whole`."""
    whole = whole or evaluator
    rows, outputs = evaluator.bound.raw.shape
    if ice_rows is not None:
        checked_count("ice_rows", ice_rows, 0)
    kept = rows if ice_rows is None else min(rows, ice_rows)
    ice = np.empty((len(grid.values), kept, outputs))
    values, variance = np.empty((2, len(grid.values), outputs))
    for point, predicted in enumerate(evaluator.each(grid.values.to_frame())):
        values[point], variance[point] = mean_and_variance(predicted, evaluator.weights, evaluator.rows.groups)
        ice[point] = predicted[:kept]
    thinned = (f"The mean is over all {rows:,} rows; the first {kept:,} keep their own curve.",) * (0 < kept < rows)
    return PartialDependence(
        **evaluator.about("partial dependence"),
        **mean_band(values, variance, evaluator.gives_probabilities),
        notes=grid.notes + thinned,
        axis=axis_of(whole.X[grid.values.name], grid.values, whole.weights),
        ice=ice.transpose(1, 0, 2),
    )


@stored("pair_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairDependence(EffectSurface):
    """The mean prediction with both features set: their own effects and their interaction together."""


def pair_dependence(
    evaluator: Evaluator,
    first: str | int,
    second: str | int,
    grids: tuple[Any, Any] | None = None,
    points: int = PAIR_POINTS,
) -> PairDependence:
    columns = evaluator.pair(first, second)
    one, other = (
        evaluator.grid(column, grid, points, points)
        for column, grid in zip(columns, grids or (None, None), strict=True)
    )
    means = np.array([evaluator.weights @ predicted for predicted in evaluator.each(crossed(one.values, other.values))])
    return PairDependence(
        **evaluator.about("partial dependence on a pair"),
        **surface_layout(evaluator.weights, columns, (one.values, other.values)),
        notes=one.notes + other.notes,
        values=means.reshape(len(one.values), len(other.values), -1),
    )
