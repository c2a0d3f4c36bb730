"""Grids that follow the model: a few rows try many values, and the values where their mean bends are kept."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whybox.explain.arguments import checked_count
from whybox.explain.column_values import as_numbers, has_distance
from whybox.explain.evaluator import Evaluator
from whybox.explain.extent import MIN_FAR_ROWS, Extent
from whybox.explain.grids import MAX_GRID_LEVELS, FeatureGrid, choose_grid, grid_at, spread

MIN_SCOUTS, MAX_SCOUTS, ROWS_PER_SCOUT = 8, 100, 8
QUANTILES, EVEN_STEPS = 4, 2  # that are tried, for each point that is kept
SPACING = 0.05  # what a point far from all others is worth, as a share of the curve's span


def scouted_grids(
    evaluator: Evaluator, columns: Sequence[pd.Series], weights: np.ndarray, points: int, levels: int = MAX_GRID_LEVELS
) -> list[FeatureGrid]:
    """A grid for each column, whose values and `weights` may be those of more rows than the evaluator has.

    A tree's thresholds show as steps of the scouts' mean, so the grid closes in on them from both sides.
    """
    checked_count("points", points, 2)
    extents = {column.name: Extent.of(as_numbers(column), weights) for column in columns if has_distance(column)}
    tried = {name: _candidates(extent, points) for name, extent in extents.items() if len(extent.values) > points}
    longest = max(map(len, tried.values()), default=0)
    # One table for all features, so that the model's pipeline encodes it once.
    table = pd.DataFrame(
        {
            column.name: column.array.take(np.resize(extents[column.name].rows[tried[column.name]], longest))
            for column in columns
            if column.name in tried
        }
    )
    count = int(np.clip(len(evaluator.X) // ROWS_PER_SCOUT, MIN_SCOUTS, MAX_SCOUTS))
    scouts = Evaluator(evaluator.adapter, evaluator.rows.with_positive_weights().at_most(count, 0), evaluator.scale)

    def grid(column: pd.Series) -> FeatureGrid:
        if column.name not in tried:
            return choose_grid(column, weights, points, levels=levels)
        extent, places = extents[column.name], tried[column.name]
        raws = scouts.each_raw(table, np.arange(len(places))[:, None], [str(column.name)])
        means = scouts.weights @ scouts.on_scale(np.concatenate(list(raws))).reshape(len(places), len(scouts.X), -1)
        return grid_at(column, weights, extent, _kept(extent, places, means, points))

    return [grid(column) for column in columns]


def _landmarks(extent: Extent, points: int) -> list[int]:
    """The places that a curve needs whatever the model does, the most needed first."""
    first, last = extent.reach
    common = np.argsort(-extent.mass, kind="stable")[: points // 4]
    common = common[extent.mass[common] > extent.mass.sum() / points]
    gaps = extent.gaps[(extent.gaps >= first) & (extent.gaps < last)]
    in_tail = (gaps < extent.bulk[0]) | (gaps >= extent.bulk[1])
    widest = gaps[np.lexsort((-np.diff(extent.values)[gaps], in_tail))[: points // 8]]
    return list(dict.fromkeys([first, last, *extent.bulk, *common.clip(first, last), *widest, *(widest + 1)]))


def _candidates(extent: Extent, points: int) -> np.ndarray:
    first, last = extent.reach
    quantiles = first + spread(extent.mass[first : last + 1], QUANTILES * points, ends=True)
    even = np.searchsorted(extent.values, np.linspace(extent.values[first], extent.values[last], EVEN_STEPS * points))
    # Even steps pile up after a stretch without rows. Its start is tried too, or a jump before it would look a slope.
    starts = even[1:][np.diff(even) == 0] - 1
    tails = extent.tails(1 / points, MIN_FAR_ROWS).ravel()
    return np.unique(np.concatenate([_landmarks(extent, points), quantiles, even, starts.clip(first), tails]))


def _kept(extent: Extent, places: np.ndarray, means: np.ndarray, points: int) -> np.ndarray:
    """Add the place that the line through those so far misses most, as Douglas and Peucker (1973) simplify a path."""
    at = extent.values[places]
    means = np.nan_to_num(means, nan=0, posinf=0, neginf=0)
    span = max(np.ptp(means, axis=0).max(), 1e-6 * np.abs(means).max()) or 1  # rounding is no bend
    kept = np.isin(places, _landmarks(extent, points)[:points])
    while kept.sum() < min(points, len(places)):
        missed = np.max([np.abs(np.interp(at, at[kept], mean[kept]) - mean) for mean in means.T], axis=0)
        apart = np.abs(places[:, None] - places[kept]).min(axis=1) / len(extent.values)
        kept[np.argmax(missed / span + SPACING * apart)] = True
    return np.asarray(places[kept])
