"""The effect of correlated features that move together, for where none of them can move alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.stored import stored
from whybox.explain.column_values import as_numbers, has_distance, weighted_quantiles
from whybox.explain.evaluator import Evaluator, mean_and_variance
from whybox.explain.grids import EffectCurve, FeatureGrid, axis_of, mean_band, nearest


@stored("joint_effect")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JointEffect(EffectCurve):
    """The mean prediction when every row takes the feature and its partners from a row that is near each value."""

    partners: tuple[str, ...]


def joint_effect(
    evaluator: Evaluator, donors: Evaluator, name: str, partners: Sequence[str], grid: FeatureGrid, seed: int
) -> JointEffect:
    """The partial dependence on the whole cluster, averaged over the `donors` that lie nearest to each grid value.

    A donor gives all the cluster's values at once, so no combination of them is made up.
    """
    column = donors.X[name]
    cell = np.where(donors.weights > 0, nearest(column, grid.values), -1)
    if has_distance(column):
        numbers, at = as_numbers(column), as_numbers(grid.values.dropna())
        cell[(numbers < at.min(initial=np.inf)) | (numbers > at.max(initial=-np.inf))] = -1  # outliers
    cells = [np.flatnonzero(cell == place) for place in range(len(grid.values))]
    generator = np.random.default_rng(seed)
    drawn = np.array([_drawn(rows, donors.weights[rows], len(evaluator.X), generator) for rows in cells])

    values, variance = np.empty((2, len(cells), evaluator.bound.raw.shape[1]))
    for place, raw in enumerate(evaluator.each_raw(donors.X, drawn, [name, *partners])):
        predicted = evaluator.on_scale(raw)
        values[place], of_rows = mean_and_variance(predicted, evaluator.weights, evaluator.rows.groups)
        # Rows that share a donor err together, which counts where donors are few.
        variance[place] = np.maximum(of_rows, mean_and_variance(predicted, evaluator.weights, drawn[place])[1])
    middles = column.iloc[[_middle(column, rows, donors.weights) for rows in cells]].reset_index(drop=True)
    return JointEffect(
        **evaluator.about("joint effect of correlated features"),
        **mean_band(values, variance, evaluator.gives_probabilities),
        seed=seed,
        notes=grid.notes,
        axis=axis_of(column, middles, donors.weights),
        partners=tuple(partners),
    )


def _drawn(rows: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Each row as often as its weight is due, which is steadier than independent draws."""
    due = np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(count) + generator.random()) / count)
    return np.asarray(generator.permutation(rows[due.clip(max=len(rows) - 1)]))


def _middle(column: pd.Series, rows: np.ndarray, weights: np.ndarray) -> int:
    """The donor with the median value. In a tail most donors lie on one side of the grid value."""
    if not has_distance(column) or pd.isna(column.iloc[rows[0]]):
        return int(rows[0])
    numbers = as_numbers(column.iloc[rows])
    return int(rows[np.argmax(numbers == weighted_quantiles(numbers, 0.5, weights[rows]))])
