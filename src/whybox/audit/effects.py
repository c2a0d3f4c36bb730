"""What a feature does to a model's predictions, in a form that can be held against another model's.

Every probed row is given each of a few representative values of the feature in turn. The predictions, centred within
each row, are the feature's effect. They are on the response scale, which all model families share.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import has_distance

Unit = tuple[str, ...]  # one feature, or a cluster of correlated ones that move together

POINTS = 16
MIN_PROBED_ROWS, MAX_PROBED_ROWS = 16, 100
PROBE_SECONDS = 0.3


@dataclass(frozen=True)
class Grid:
    """The rows whose values a unit is set to, and the share of the data that each stands for."""

    replacements: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class Effect:
    values: np.ndarray  # (grid points, rows, outputs), centred over the grid
    shares: np.ndarray  # (grid points,)

    @cached_property
    def curve(self) -> np.ndarray:
        """The centred partial dependence, (grid points, outputs)."""
        return self.values.mean(axis=1)

    @cached_property
    def size(self) -> float:
        """How far the unit moves a prediction: the root mean square, interactions included."""
        return float(np.sqrt(self.shares @ (self.values**2).sum(axis=2).mean(axis=1)))

    @cached_property
    def curve_size(self) -> float:
        return float(np.sqrt(self.shares @ (self.curve**2).sum(axis=1)))


def units_of(features: Sequence[str], clusters: Iterable[Sequence[str]]) -> list[Unit]:
    groups = (tuple(name for name in cluster if name in features) for cluster in clusters)
    return [(name,) for name in features] + [group for group in groups if len(group) > 1]


def grid_of(X: pd.DataFrame, unit: Unit, points: int) -> Grid:
    """At most `points` values: quantiles of numbers, the commonest levels, or rows spread over a cluster's range."""
    codes = [pd.factorize(X[name], sort=True, use_na_sentinel=False)[0] for name in unit]
    order = np.lexsort(codes[::-1])
    fresh = np.r_[True, np.any(np.diff(np.array(codes)[:, order]) != 0, axis=0)]
    firsts, value_at = order[fresh], np.cumsum(fresh) - 1
    if len(firsts) <= points or (len(unit) == 1 and not has_distance(X[unit[0]])):
        counts = np.bincount(value_at)
        kept = np.sort(np.argsort(-counts, kind="stable")[:points])
        return Grid(firsts[kept], counts[kept] / counts[kept].sum())
    # Where one value fills most rows, finer quantiles still reach the others.
    for steps in (16 * points, 8 * points, 4 * points, 2 * points, points):
        kept, counts = np.unique(value_at[((np.arange(steps) + 0.5) * len(X) / steps).astype(int)], return_counts=True)
        if len(kept) <= points:
            break
    return Grid(firsts[kept], counts / counts.sum())


def effects_of(
    adapter: ModelAdapter,
    X: pd.DataFrame,
    grids: dict[Unit, Grid],
    rows: np.ndarray,
    align: Callable[[np.ndarray], np.ndarray] = lambda response: response,
) -> dict[Unit, Effect]:
    """Each unit's effect on these rows of X. A unit that the model does not take has none."""
    X = adapter.table(X)
    # The grids' values ride along below the probed rows, so that the model encodes them once and not once per unit.
    points = max(len(grid.replacements) for grid in grids.values())
    sources = np.zeros((1 + any(len(unit) > 1 for unit in grids), points, X.shape[1]), dtype=int)
    for unit, grid in grids.items():
        for name in filter(X.__contains__, unit):
            sources[int(len(unit) > 1), : len(grid.replacements), X.columns.get_loc(name)] = grid.replacements
    taken = np.vstack([np.repeat(rows[:, None], X.shape[1], axis=1), *sources])
    bound = adapter.engine.bind(pd.DataFrame({name: X[name].array.take(taken[:, at]) for at, name in enumerate(X)}))
    found = {}
    for unit, grid in grids.items():
        indices = len(rows) + points * (len(unit) > 1) + np.arange(len(grid.replacements))
        raw = bound.replaced([name for name in unit if name in X], None, indices[:, None])[:, : len(rows)]
        response = align(adapter.engine.link.response(raw))
        moved = response - response[0]  # so that an unused feature has an effect of exactly zero
        found[unit] = Effect(moved - np.tensordot(grid.shares, moved, 1), grid.shares)
    return found


def probe_size(adapter: ModelAdapter, units: int) -> tuple[int, int]:
    """The grid points and rows that this model can afford for each unit."""
    each = adapter.affordable_rows("replace", PROBE_SECONDS) // units
    points = POINTS if each >= POINTS * MIN_PROBED_ROWS else POINTS // 2
    return points, int(np.clip(each // points, MIN_PROBED_ROWS, MAX_PROBED_ROWS))


def differences(old: Effect, new: Effect) -> np.ndarray:
    """How far two effects lie apart row by row, how far their curves do, and how much flatter the new curve is."""
    apart = Effect(new.values - old.values, old.shares)
    return np.array([apart.size, apart.curve_size, old.curve_size - new.curve_size])


def shares_of(sizes: dict[Unit, float]) -> dict[str, float]:
    """Each feature's share of the sum of all features' sizes."""
    own = {unit[0]: size for unit, size in sizes.items() if len(unit) == 1}
    total = sum(own.values()) or 1.0
    return {name: size / total for name, size in own.items()}
