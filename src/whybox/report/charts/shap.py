"""Charts of SHAP values over many rows, and of their interactions."""

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.explain.shapley import ShapInteractions, ShapValues
from whybox.report.charts.feature_axes import SHADED, line_of
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import BLUE, GREY, LOWERS, PALETTE, RAISES, ROW_HEIGHT, WIDTH, data, names, quantitative

MAX_BEESWARM_POINTS = 2000
LANE = 26  # pixels per feature in the beeswarm


def _leading(size: np.ndarray, top: int) -> np.ndarray:
    if top < 1:
        raise InputError(f"top must be 1 or more, not {top}.")
    return np.argsort(-size, kind="stable")[:top]


def _shown(count: int, result: ShapValues | ShapInteractions) -> str:
    features = len(result.feature_names)
    return f"{result.rows:,} rows" + (f"; the {count} largest of {features:,} features" if count < features else "")


@chart(ShapValues, "bar", "A longer bar means that the feature moves predictions further, in either direction.")
def bar(result: ShapValues, top: int = 20) -> Spec:
    size = result.mean_abs()
    order = _leading(size.sum(axis=1), top)
    features, classes = [result.feature_names[position] for position in order], list(result.output_names)
    if len(classes) > len(PALETTE):  # more colours could not be told apart
        size, classes = size.sum(axis=1, keepdims=True), [f"all {len(classes)} classes"]
    table = pd.DataFrame(
        {
            "feature": np.repeat(features, len(classes)),
            "class": classes * len(order),
            "place": np.tile(np.arange(len(classes)), len(order)),
            "size": size[order].ravel(),
        }
    )
    summed = ", summed over classes" if len(result.output_names) > 1 else ""
    encoding = {
        "y": names("feature", features),
        "x": quantitative("size", f"Mean |SHAP value| ({result.scale}){summed}"),
        "tooltip": [{"field": "feature"}, {"field": "size", "type": "quantitative", "format": ".4~g"}],
    }
    if len(classes) > 1:
        encoding["color"] = {**names("class", classes), "title": "Class", "legend": {"columns": 3, "labelLimit": 100}}
        encoding["order"] = {"field": "place", "type": "quantitative"}
    return {
        "title": {"text": "How far each feature moves the prediction", "subtitle": _shown(len(order), result)},
        "data": data(table),
        "mark": "bar",
        "encoding": encoding,
        "width": WIDTH,
        "height": ROW_HEIGHT * len(order),
    }


@chart(
    ShapValues,
    "beeswarm",
    "Each dot is a row: to the right the feature raised its prediction, and the colour is the feature's value.",
)
def beeswarm(result: ShapValues, top: int = 12, output: str | None = None) -> Spec:
    """`output` names the class. The default is the one whose values are largest."""
    size = result.mean_abs()
    if output is not None and str(output) not in result.output_names:
        raise InputError(f"{output!r} is not an output of this model. {suggest(output, result.output_names)}")
    which = int(size.sum(axis=0).argmax()) if output is None else result.output_names.index(str(output))
    order = _leading(size[:, which], top)
    features = [result.feature_names[position] for position in order]
    count = min(result.rows, max(2, MAX_BEESWARM_POINTS // len(order)))
    values = result.values[:, order, which]
    span = float(np.ptp(values)) or 1.0
    lanes = []
    for lane, position in enumerate(order):
        # Evenly spaced ranks keep the shape of the distribution, and both of its ends.
        rows = np.argsort(values[:, lane], kind="stable")[np.linspace(0, result.rows - 1, count).round().astype(int)]
        shown = values[rows, lane]
        lanes.append(
            {
                "lane": lane,
                "feature": features[lane],
                "x": shown.round(3 - int(np.floor(np.log10(span)))).tolist(),
                "offset": _offsets(shown / span).round(2).tolist(),
                "level": np.nan_to_num(_levels(result, position)[rows], nan=-1).round(2).tolist(),
            }
        )
    subtitle = _shown(len(order), result) + (
        f"; {count} dots each, evenly spaced by rank" if count < result.rows else ""
    )
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    ends = min(values.min(), 0) - span / 100, max(values.max(), 0) + span / 100
    line = line_of("numeric", ends, (min(low.min(), 0), max(high.max(), 0)), are_whole=False)
    of_class = f" for {result.output_names[which]}" if len(result.output_names) > 1 else ""
    colour = {
        "field": "level",
        "type": "quantitative",
        "scale": {"domain": [0, 1], "range": [LOWERS, "#B79FC4", RAISES], "interpolate": "rgb"},
        "title": "Feature's value (grey: no order, or missing)",
        "legend": {"values": [0, 1], "labelExpr": "datum.value ? 'high' : 'low'", "titleLimit": 300},
    }
    dots = {
        "data": data(pd.DataFrame(lanes)),
        "transform": [{"flatten": ["x", "offset", "level"]}],
        "mark": {"type": "circle", "size": 14, "opacity": 0.8},
        "encoding": {
            "y": names("feature", features),
            "yOffset": {"field": "offset", "type": "quantitative", "scale": {"domain": [-1, 1]}},
            "x": quantitative("x", f"SHAP value{of_class} ({result.scale})")
            | {"scale": line.scale, "axis": line.ticks},
            "color": {"condition": {"test": "datum.level >= 0", **colour}, "value": GREY},
        },
    }
    zero = {"data": {"values": [{}]}, "mark": {"type": "rule", "color": GREY}, "encoding": {"x": {"datum": 0}}}
    return {
        "title": {
            "text": "How each feature moves the prediction, row by row",
            "subtitle": [subtitle, *[SHADED] * len(line.shades)],
        },
        "layer": [*line.shades, zero, dots],
        "width": WIDTH,
        "height": LANE * len(order),
    }


def _offsets(positions: np.ndarray) -> np.ndarray:
    """Dots at about the same place fan out to alternate sides, within [-1, 1]."""
    place = pd.Series(np.round(positions * 100))
    turn = place.groupby(place).cumcount().to_numpy()
    offsets = np.ceil(turn / 2) * (-1.0) ** turn
    return offsets / max(np.abs(offsets).max(), 5)


def _levels(result: ShapValues, position: int) -> np.ndarray:
    """Each row's rank in the feature, from 0 to 1; NaN where there is no order."""
    if result.data is None:
        return np.full(result.rows, np.nan)
    column = result.data.iloc[:, position]
    if not (column.dtype.kind in "biufmM" or getattr(column.dtype, "ordered", False)):
        return np.full(result.rows, np.nan)
    ranks = column.rank().to_numpy(dtype=float, na_value=np.nan)
    known = ranks[~np.isnan(ranks)]
    return (ranks - known.min()) / np.ptp(known) if len(known) and np.ptp(known) else ranks * 0 + 0.5


@chart(ShapInteractions, "matrix", "A darker cell means that the two features do more together than each does alone.")
def matrix(result: ShapInteractions, top: int = 15) -> Spec:
    size = result.mean_abs().sum(axis=2)
    np.fill_diagonal(size, 0)
    order = _leading(size.sum(axis=1), top)
    features = [result.feature_names[position] for position in order]
    first, second = np.nonzero(~np.eye(len(order), dtype=bool))
    table = pd.DataFrame(
        {
            "feature": np.take(features, first),
            "other": np.take(features, second),
            "size": size[order[first], order[second]],
        }
    )
    side = min(WIDTH, 40 * len(order))
    summed = ", summed over classes" if len(result.output_names) > 1 else ""
    return {
        "title": {
            "text": "How strongly pairs of features interact",
            "subtitle": f"{_shown(len(order), result)}; each feature's effect alone is left out",
        },
        "data": data(table),
        "mark": {"type": "rect", "stroke": "white"},
        "encoding": {
            "y": names("feature", features),
            "x": {**names("other", features), "axis": {"labelAngle": -45, "labelLimit": 130}},
            "color": {
                **quantitative("size", f"Mean |interaction value| ({result.scale}){summed}"),
                "scale": {"domain": [0, float(size.max()) or 1.0], "range": ["#F4F4F4", BLUE], "interpolate": "rgb"},
                "legend": {"titleLimit": WIDTH},
            },
            "tooltip": [
                {"field": "feature"},
                {"field": "other"},
                {"field": "size", "type": "quantitative", "format": ".4~g"},
            ],
        },
        "width": side,
        "height": side,
    }
