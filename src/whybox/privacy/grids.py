"""Effects are worked out at values that rows have. Stored without rows, they are shown at round numbers nearby."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.data.rounding import rounded, rounded_grid
from whybox.explain.column_values import as_numbers, label_of
from whybox.explain.grids import EffectCurve, EffectSurface, FeatureAxis

_TIME_UNITS = {"Y": 366 * 86_400_000, "M": 31 * 86_400_000, "D": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 0}


def curve_without_rows[Curve: EffectCurve](curve: Curve) -> Curve | None:
    axis, kept = _axis_without_rows(curve.axis, curve.rows)
    if kept.sum() < min(2, len(kept)):
        return None
    return replace(curve, axis=axis, values=curve.values[kept], low=curve.low[kept], high=curve.high[kept])


def surface_without_rows(surface: EffectSurface) -> EffectSurface | None:
    (first, down), (second, across) = (_axis_without_rows(axis, surface.rows) for axis in surface.axes)
    if min(down.sum(), across.sum()) < 2:
        return None
    cells = np.ix_(down, across)
    return replace(surface, axes=(first, second), values=surface.values[cells], shares=surface.shares[cells])


def _axis_without_rows(axis: FeatureAxis, rows: int) -> tuple[FeatureAxis, np.ndarray]:
    """The axis, and which of its points are kept. Unless many rows have them, the ends go, and close ones."""
    points = axis.points.copy()
    kept = np.ones(len(points), dtype=bool)
    on_line = np.flatnonzero(points["position"].notna())
    if axis.kind not in ("numeric", "datetime") or not len(on_line):
        return axis, kept
    rare = (points["share"] * rows < MIN_SHOWN_ROWS - 0.5).to_numpy()
    kept[on_line[[0, -1]]] = ~rare[on_line[[0, -1]]]
    if "rows_to" in points:
        kept[on_line] &= ~rare[on_line] | _well_apart(points.iloc[on_line])
        on_line = on_line[kept[on_line] | np.isin(on_line, on_line[[0, -1]])]
    positions, moved = points["position"].to_numpy()[on_line], on_line[rare[on_line]]
    near = _round_dates(positions) if axis.kind == "datetime" else rounded_grid(positions)
    points.loc[moved, "value"] = near[rare[on_line]]
    points = points.assign(position=as_numbers(points["value"]), label=points["value"].map(label_of))[kept]
    bars, inner = axis.density, points["position"].dropna()
    bars = bars[(bars["high"] > inner.min()) & (bars["low"] < inner.max())]
    precision = (bars["high"] - bars["low"]).to_numpy() / 4  # the bars start from the first point
    bars = bars.assign(low=rounded(bars["low"].to_numpy(), precision), high=rounded(bars["high"].to_numpy(), precision))
    return replace(axis, points=points.reset_index(drop=True), density=bars.reset_index(drop=True)), kept


def _well_apart(points: pd.DataFrame) -> np.ndarray:
    """A value is rounded only as far as its neighbours allow, so a close one would give it away. So would a tail."""
    apart, last = np.zeros(len(points), dtype=bool), 0
    for place, (rows_to, rows_from) in enumerate(zip(points["rows_to"], points["rows_from"], strict=True)):
        if min(rows_to - last, rows_from) >= MIN_SHOWN_ROWS:
            apart[place], last = True, rows_to
    return apart


def _round_dates(milliseconds: np.ndarray) -> np.ndarray:
    step = np.diff(milliseconds).min(initial=np.inf) / 2
    unit = next(unit for unit, length in _TIME_UNITS.items() if length <= step)
    return pd.to_datetime(milliseconds, unit="ms").to_numpy().astype(f"datetime64[{unit}]").astype("datetime64[us]")
