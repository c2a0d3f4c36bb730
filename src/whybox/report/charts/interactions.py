"""Which features act together, and SHAP values against a feature with its partner in colour."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from whybox.core.formatting import number
from whybox.explain.effects.ale import PairLocalEffects
from whybox.explain.effects.dependence import InteractionDependence, Scatter, ShapDependence
from whybox.explain.effects.interactions import InteractionStrength
from whybox.explain.effects.pdp import PairDependence
from whybox.explain.extent import Extent
from whybox.explain.grids import EffectSurface, FeatureAxis
from whybox.report.charts import feature_axes as axes
from whybox.report.charts.feature_axes import ASIDE, HEIGHT, LINE_WIDTH, NAMED_WIDTH, quantity
from whybox.report.charts.labels import distinct
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    DIVERGING,
    GREY,
    INK,
    LOWERS,
    PALETTE,
    RAISES,
    RIGID,
    ROW_HEIGHT,
    data,
    heading,
    names,
    nothing,
    quantitative,
)

_MAX_SCATTER_POINTS, _MAX_COLOURS = 500, 5
_FILLED = 0.0005  # the share of rows from which a cell counts
_OTHER = "(other levels)"


@chart(
    InteractionStrength, "pairs", "How far a pair's joint effect is from the sum of its two effects, by three measures."
)
def pairs(result: InteractionStrength, most: int = 12) -> Spec:
    table = result.table[result.table["size"] > 0].head(most)
    if table.empty:
        return nothing("Interactions", "No pair interacts: the effects add up.", f"Scale: {result.scale}")
    order = distinct([f"{row.first} × {row.second}" for row in table.itertuples()])
    titles = {"size": ["size (root mean square),", result.scale], "h2": ["H², share of the", "joint effect"]}
    if table["shap"].notna().any():
        titles["shap"] = ["mean absolute", "SHAP interaction,", result.shap_scale]
    width = 350 // len(titles) - 16
    panels = [
        {
            "width": width,
            "height": ROW_HEIGHT * len(order),
            "mark": "bar",
            "encoding": {
                "x": {
                    **quantitative(field, None),
                    "title": title,
                    "axis": {"tickCount": 2, "titleLimit": width + 14, "titleFontSize": 10},
                },
                "y": {**names("pair", order), "axis": None if index else {"labelLimit": 185}},
            },
        }
        for index, (field, title) in enumerate(titles.items())
    ]
    some = f"The {len(order)} strongest of {len(result.table)} pairs measured" * (len(order) < len(result.table))
    values = data(table.assign(pair=order)[["pair", *titles]])
    return {"title": heading("Interactions", some), "data": values, "spacing": 14, "hconcat": panels, **RIGID}


@chart(PairDependence, "surface", "The mean prediction for each pair of values. Trust it only where there are rows.")
def pair_dependence(result: PairDependence, output: object = None) -> Spec:
    return _surface(result, "Partial dependence", "mean {}", {"scheme": "cividis"}, output)


@chart(PairLocalEffects, "surface", "What the two add only together: red raises, blue lowers, and white means none.")
def pair_ale(result: PairLocalEffects, output: object = None) -> Spec:
    # Cells with hardly a row are carried on from their neighbours, and may reach far beyond the others.
    reach = float(np.abs(result.values[result.shares >= _FILLED]).max(initial=0))
    if reach < 1e-6:  # rounding must not fill the scale
        title = f"Interaction (ALE): {' × '.join(result.features)}"
        return nothing(title, "On the rows that this method can use, no joint effect reaches a millionth.")
    colours = {"domain": [-reach, 0, reach], "range": DIVERGING, "interpolate": "rgb", "clamp": True}
    return _surface(result, "Interaction (ALE)", "joint effect on {}", colours, output)


def _surface(result: EffectSurface, name: str, unit: str, colours: Spec, output: object) -> Spec:
    (index,), left_out = axes.shown_outputs(result.outputs, np.ptp(result.values, axis=(0, 1)), output, 1)
    across, up = (_ticks(axis) for axis in result.axes)
    first, second = np.indices(result.shares.shape).reshape(2, -1)
    cells = {"x": np.array(across)[first], "y": np.array(up)[second], "z": result.values[..., index].ravel()}
    x = {**names("x", across), "title": result.features[0]}
    y = {**names("y", up[::-1]), "title": result.features[1]}
    x["axis"] = {"labelAngle": -40, "labelLimit": 100, "titleLimit": NAMED_WIDTH}
    y["axis"] = {"labelLimit": 130, "titleLimit": 240}
    colour = {**quantitative("z", unit.format(quantity(result.scale, result.outputs[index]))), "scale": colours}
    colour["legend"] = {"gradientLength": 260, "titleLimit": NAMED_WIDTH}
    faded = {"condition": {"test": f"datum.share >= {_FILLED}", "value": 1}, "value": 0.15}
    dots = {
        "transform": [{"filter": "datum.share > 0"}],
        "mark": {"type": "circle", "color": "white", "stroke": INK, "strokeWidth": 0.6, "opacity": 0.9},
        "encoding": {"size": {**quantitative("share", None), "scale": {"range": [6, 130]}, "legend": None}},
    }
    return {
        "title": heading(
            f"{name}: {' × '.join(result.features)}",
            "Dots grow with the share of rows. Faded cells hold none, or next to none",
            left_out,
        ),
        "width": NAMED_WIDTH,
        "height": 240,
        "data": data(pd.DataFrame({**cells, "share": result.shares.ravel().round(6)})),
        "encoding": {"x": x, "y": y},
        "layer": [{"mark": "rect", "encoding": {"color": colour, "opacity": faded}}, dots],
    }


def _ticks(axis: FeatureAxis) -> list[str]:
    """Rounded, where that keeps them apart."""
    labels = axis.points["label"].tolist()
    if axis.kind == "numeric":
        positions = axis.points["position"]
        rounded = [
            label if np.isnan(at) or at % 1 == 0 else number(at) for label, at in zip(labels, positions, strict=True)
        ]
        labels = rounded if len(set(rounded)) == len(labels) else labels
    return distinct(labels)


@chart(ShapDependence, "scatter", "Each dot is a row. If dots at one value separate by colour, two features interact.")
def shap_dependence(result: ShapDependence, output: object = None) -> Spec:
    return _scatter(result, f"SHAP dependence: {result.feature}", "SHAP value", output)


@chart(InteractionDependence, "scatter", "Each dot is a row: what the two features add to it only together.")
def interaction_dependence(result: InteractionDependence, output: object = None) -> Spec:
    return _scatter(result, f"SHAP interaction: {result.feature} × {result.partner}", "interaction", output)


def _scatter(result: ShapDependence, name: str, unit: str, output: object) -> Spec:
    (index,), left_out = axes.shown_outputs(result.outputs, np.abs(result.values).mean(axis=0), output, 1)
    rows = np.linspace(0, result.rows - 1, min(result.rows, _MAX_SCATTER_POINTS)).astype(int)
    along, title = result.along, f"{unit}, {quantity(result.scale, result.outputs[index])}"
    table = pd.DataFrame({"y": result.values[rows, index]})
    colour: Spec = {"value": BLUE}
    if result.colour:
        table["c"], colour = _colours(result.colour, rows)
    dots = {"type": "circle", "size": 18, "opacity": 0.7, "invalid": None}
    said = [f"{len(rows):,} of {result.rows:,} rows" if len(rows) < result.rows else f"{len(rows):,} rows"]
    if result.colour and table["c"].isna().any():
        said.append("Grey: the colour's feature is missing")

    missing = np.isnan(along.positions[rows])
    if along.kind in axes.ON_A_LINE and np.isfinite(along.positions[rows]).any():
        table["x"] = axes.exact(along.positions[rows], along.kind)
        line = _line(along.positions[rows], along.kind)
        said += [axes.SHADED] * bool(line.shades)
        x = axes.along("x", along.kind, along.feature)
        x |= {"scale": line.scale, "axis": {**line.ticks, "titleLimit": LINE_WIDTH}}
        encoding = {"y": axes.vertical("y", title), "color": colour}
        present = {"data": data(table[~missing]), "mark": dots, "encoding": {"x": x, **encoding}}
        layers = [*line.shades, axes.rule_at("y"), present]
        if missing.any():
            aside = {"data": data(table[missing]), "mark": dots | ASIDE, "encoding": encoding}
            layers += [aside, axes.missing_label(HEIGHT + 7)]
        body = {"width": LINE_WIDTH, "height": HEIGHT, "layer": layers}
    else:
        table["x"], order = _levels(along, rows, axes.MAX_LEVELS_DRAWN - 1)
        if along.kind == "categorical":
            order = table.groupby("x")["y"].mean().sort_values(ascending=False, kind="stable").index.tolist()
        encoding = {
            "x": {**quantitative("y", title), "axis": {"titleLimit": NAMED_WIDTH, "tickCount": 6}},
            "y": {**names("x", order), "axis": {"grid": True}},
            "yOffset": {"field": "spread", "type": "quantitative", "scale": {"domain": [-0.3, 1.3]}},
            "color": colour,
        }
        # Multiples of the golden ratio spread the dots evenly, and the same way every time.
        spread = [{"window": [{"op": "row_number", "as": "n"}]}, {"calculate": "datum.n * 0.618 % 1", "as": "spread"}]
        layers = [axes.rule_at("x"), {"data": data(table), "transform": spread, "mark": dots, "encoding": encoding}]
        body = {"width": NAMED_WIDTH, "height": max(80, 22 * len(order)), "layer": layers}
    return {"title": heading(name, ". ".join(said), left_out), **body}


def _line(positions: np.ndarray, kind: str) -> axes.Line:
    extent = Extent.of(positions)
    low, high = extent.values[list(extent.bulk)]
    margin = ((high - low) or np.ptp(extent.values)) / 60  # so that no dot lies on the frame
    ends = extent.values[0] - margin, extent.values[-1] + margin
    return axes.line_of(kind, ends, (low, high), bool((extent.values % 1 == 0).all()))


def _levels(scatter: Scatter, rows: np.ndarray, most: int) -> tuple[np.ndarray, list[str]]:
    """The rows' labels with the rarer ones merged, and the labels in their order."""
    table = pd.DataFrame({"label": scatter.labels[rows], "position": scatter.positions[rows]})
    counts = table["label"].value_counts()
    common = table["label"].isin(counts.index[: most + (len(counts) == most + 1)])
    order = table[common].sort_values("position")["label"].unique().tolist()
    return table["label"].where(common, _OTHER).to_numpy(), order + [_OTHER] * (not common.all())


def _colours(scatter: Scatter, rows: np.ndarray) -> tuple[np.ndarray | ExtensionArray, Spec]:
    positions = scatter.positions[rows]
    if scatter.kind in axes.ON_A_LINE and len(np.unique(positions)) > _MAX_COLOURS:
        # A few extreme values must not wash out the rest.
        low, high = np.nanquantile(positions, [0.05, 0.95])
        ends = (low, high) if high > low else (np.nanmin(positions), np.nanmax(positions))
        colour = axes.along("c", scatter.kind, scatter.feature, ends)
        colour["scale"] |= {"range": [LOWERS, RAISES], "interpolate": "hcl", "clamp": True}
        colour["legend"] = {"gradientLength": 220, "titleLimit": NAMED_WIDTH, **axes.tick_format(ends, scatter.kind)}
        return axes.exact(positions, scatter.kind), {"condition": {"test": "datum.c == null", "value": GREY}, **colour}
    labels, order = _levels(scatter, rows, _MAX_COLOURS)
    scale = {"domain": order, "range": [GREY if label == _OTHER else PALETTE[at] for at, label in enumerate(order)]}
    legend = {"columns": 3, "symbolOpacity": 1, "labelLimit": 100, "titleLimit": NAMED_WIDTH}
    return labels, {"field": "c", "type": "nominal", "title": scatter.feature, "scale": scale, "legend": legend}
