"""Accumulated local effects (Apley and Zhu 2020): each row moves only to the values next to its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import as_numbers, has_distance, kind_of
from whybox.explain.effects.curves import EffectCurve, banded
from whybox.explain.effects.grids import MAX_LEVELS, axis_of, choose_grid, places
from whybox.explain.effects.probe import Probe, Scale, mean_and_variance

_PROFILE_ROWS, _PROFILE_LEVELS = 5000, 8  # enough to tell which levels resemble each other


@stored("ale")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocalEffects(EffectCurve):
    """Values at the bin edges, centred so that they average zero over the rows."""


@dataclass(frozen=True)
class Steps:
    """A feature's values in the order in which effects accumulate."""

    edges: pd.Series  # without the gap
    position: np.ndarray  # per row: 2.25 is a quarter of the way from edge 2 to edge 3; NaN for a row on no step
    gap: pd.Series  # the gap as a value, or empty
    notes: tuple[str, ...]

    @property
    def upper(self) -> np.ndarray:
        """Per row, the edge that closes its bin."""
        return np.clip(np.ceil(np.nan_to_num(self.position)).astype(int), 1, max(len(self.edges) - 1, 1))


def ale(
    adapter: ModelAdapter, X: Any, feature: str | int, *, bins: int = 20, weights: Any = None, scale: Scale = "response"
) -> LocalEffects:
    """How the prediction changes along `feature`, judged only on rows near each value.

    Within each of about `bins` quantile bins, the rows move from the lower edge to the upper; the mean changes are
    summed and centred. `.values` is (edges, outputs). Unordered levels are first ordered by how alike their rows are.
    The gap is a last point of its own. Prefer this to partial dependence for a feature that is correlated with others.
    """
    return next(iter(ales(adapter, X, [feature], bins=bins, weights=weights, scale=scale).values()))


def ales(
    adapter: ModelAdapter,
    X: Any,
    features: Sequence[str | int] | None = None,
    *,
    bins: int = 20,
    weights: Any = None,
    scale: Scale = "response",
) -> dict[str, LocalEffects]:
    """`ale` for several features, or all. Faster than a loop, as the rows are prepared once."""
    probe = Probe(adapter, X, weights, scale)
    stairs = Bins(probe)
    return {str(column.name): accumulate(probe, column, stairs.of(column, bins)) for column in probe.columns(features)}


class Bins:
    """Lays out the steps of the features of one set of rows."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._sample = slice(None, None, -(-len(probe.X) // _PROFILE_ROWS))
        self._profiles: dict[str, np.ndarray] = {}

    def of(self, column: pd.Series, bins: int, levels: int = MAX_LEVELS) -> Steps:
        checked_count("bins", bins, 1)
        grid = choose_grid(column, self._probe.weights, bins + 1, ends=True, levels=levels)
        edges = grid.values.dropna()
        if edges.empty:
            position = np.full(len(column), np.nan)
        elif has_distance(column):
            numbers = as_numbers(column)
            between = np.interp(numbers, as_numbers(edges), np.arange(len(edges)))
            position = np.where(np.isnan(numbers), np.nan, between)
        else:
            if kind_of(column) == "categorical" and len(edges) > 2:
                edges = edges.iloc[self._by_likeness(column, edges)]
            place = places(column, edges)
            position = np.where(place < 0, np.nan, place)
        return Steps(edges.reset_index(drop=True), position, grid.values[grid.values.isna()], grid.notes)

    def _by_likeness(self, column: pd.Series, levels: pd.Series) -> np.ndarray:
        """Levels along the first principal axis of their mean profiles in the other features."""
        others = [self._profile(name) for name in self._probe.X.columns if name != column.name]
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
            column = self._probe.X[name].iloc[self._sample]
            if kind_of(column) == "categorical":
                codes, _ = pd.factorize(column, use_na_sentinel=False)
                profile = codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:_PROFILE_LEVELS]
            else:
                profile = column.rank(pct=True).to_numpy(dtype=float, na_value=0.5)[:, None]
            self._profiles[name] = profile - profile.mean(axis=0)
        return self._profiles[name]


def accumulate(probe: Probe, column: pd.Series, steps: Steps) -> LocalEffects:
    values = pd.concat([steps.edges, steps.gap], ignore_index=True)
    curve, variance = np.zeros((2, len(values), probe.rows.raw.shape[1]))
    edges = len(steps.edges)
    if edges and len(values) > 1:
        placed, gaps = ~np.isnan(steps.position), column.isna().to_numpy()
        position, weights = steps.position[placed], probe.weights[placed]
        mass = _mass_at_edges(position, weights, edges)
        middle = int(np.searchsorted(np.cumsum(mass), 0.5))
        # A gap has no neighbours, so its rows step from the middle of the curve to the gap.
        on_line = has_distance(column)
        own = np.nan_to_num(steps.position).astype(int)
        ends = np.array([steps.upper - 1, steps.upper] if on_line else [own - 1, own + 1]).clip(0, edges - 1)
        ends[:, gaps] = [[middle], [len(values) - 1]]
        below, above = probe.each(values.to_frame(), ends)

        if on_line:
            changes, bins = (above - below)[placed], ends[0, placed]
        else:  # the rows of a level inform the step into it and the step out of it
            here = probe.on_scale(probe.rows.raw)
            changes = np.concatenate([(here - below)[placed], (above - here)[placed]])
            bins, weights = np.concatenate([own[placed] - 1, own[placed]]), np.tile(weights, 2)
        summed = np.tri(edges, edges - 1, -1)
        centred = summed - mass @ summed
        means, variances = _bin_means(changes, bins, weights, edges - 1)
        curve[:edges], variance[:edges] = centred @ means, centred**2 @ variances
        if len(steps.gap):
            shares = probe.weights[gaps] / probe.weights[gaps].sum()
            change, change_variance = mean_and_variance((above - below)[gaps], shares)
            curve[-1], variance[-1] = curve[middle] + change, variance[middle] + change_variance
    notes = steps.notes
    if probe.scale == "response" and probe.adapter.class_names and np.ptp(curve, axis=0).max() > 1:
        notes += (
            "The curve spans more than 1, which no single row's probability can: it adds up the changes of different "
            "rows. Read its slopes, and not the distance between far-apart points.",
        )
    return LocalEffects(
        **probe.about("accumulated local effects"),
        **banded(curve, variance),
        notes=notes,
        axis=axis_of(column, values, probe.weights),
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
