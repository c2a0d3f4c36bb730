"""Partial dependence (Friedman 2001) with individual conditional expectation (Goldstein et al. 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_count
from whybox.explain.effects.curves import EffectCurve, banded
from whybox.explain.effects.grids import FeatureGrid, axis_of, choose_grid, given_values
from whybox.explain.effects.probe import Probe, Scale, mean_and_variance


@stored("partial_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartialDependence(EffectCurve):
    ice: np.ndarray  # (rows, grid, outputs)

    @property
    def centred_ice(self) -> np.ndarray:
        """Each row's curve less its value at the first grid point."""
        return self.ice - self.ice[:, :1]


def partial_dependence(
    adapter: ModelAdapter,
    X: Any,
    feature: str | int,
    grid: Sequence[Any] | np.ndarray | None = None,
    *,
    points: int = 20,
    weights: Any = None,
    scale: Scale = "response",
    ice_rows: int | None = None,
) -> PartialDependence:
    """The mean prediction when every row's `feature` is set to each value of a grid.

    `.values` is (grid, outputs), the weighted mean of `.ice`, which is (rows, grid, outputs). `.low` and `.high` are
    that mean's 95% band over samples of rows. The default grid is about `points` observed values, or the levels, with
    the gap last if X has gaps. `ice_rows` keeps only the first rows' curves; the mean always uses all.
    """
    probe = Probe(adapter, X, weights, scale)
    column = probe.column(feature)
    chosen = choose_grid(column, probe.weights, points) if grid is None else FeatureGrid(given_values(grid, column))
    return dependence_on(probe, column, chosen, ice_rows)


def partial_dependences(
    adapter: ModelAdapter,
    X: Any,
    features: Sequence[str] | None = None,
    *,
    points: int = 20,
    weights: Any = None,
    scale: Scale = "response",
    ice_rows: int | None = None,
) -> dict[str, PartialDependence]:
    """`partial_dependence` for several features, or all. Faster than a loop, as the rows are prepared once."""
    probe = Probe(adapter, X, weights, scale)
    return {
        str(column.name): dependence_on(probe, column, choose_grid(column, probe.weights, points), ice_rows)
        for column in probe.columns(features)
    }


def dependence_on(probe: Probe, column: pd.Series, grid: FeatureGrid, ice_rows: int | None) -> PartialDependence:
    rows, outputs = probe.rows.raw.shape
    if ice_rows is not None:
        checked_count("ice_rows", ice_rows, 0)
    kept = rows if ice_rows is None else min(rows, ice_rows)
    ice = np.empty((len(grid.values), kept, outputs))
    values, variance = np.empty((2, len(grid.values), outputs))
    for point, predicted in enumerate(probe.each(grid.values.to_frame())):
        values[point], variance[point] = mean_and_variance(predicted, probe.weights)
        ice[point] = predicted[:kept]
    thinned = (f"The mean is over all {rows:,} rows; the first {kept:,} keep their own curve.",) if kept < rows else ()
    band = banded(values, variance)
    if probe.scale == "response" and probe.adapter.class_names:
        band |= {end: band[end].clip(0, 1) for end in ("low", "high")}
    return PartialDependence(
        **probe.about("partial dependence"),
        **band,
        notes=grid.notes + thinned,
        axis=axis_of(column, grid.values, probe.weights),
        ice=ice.transpose(1, 0, 2),
    )
