"""How one feature acts: its curves, its marginal effects, and a tree's splits."""

from typing import Any

import numpy as np
import pandas as pd

from whybox.core.formatting import joined, number, percent, shortened
from whybox.explain.effects.ale import LocalEffects
from whybox.explain.effects.diagram import TreeDiagram
from whybox.explain.effects.joint import JointEffect
from whybox.explain.effects.marginal import MarginalEffects, MarginalMeans
from whybox.explain.effects.pdp import PartialDependence
from whybox.explain.grids import EffectCurve, FeatureAxis
from whybox.report.charts import feature_axes as axes
from whybox.report.charts.feature_axes import ASIDE, HEIGHT, LINE_WIDTH, NAMED_WIDTH, quantity
from whybox.report.charts.labels import abbreviated, distinct
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    GREY,
    INK,
    RIGID,
    ROW_HEIGHT,
    data,
    heading,
    layer,
    names,
    nothing,
    quantitative,
)

_MAX_ICE_CURVES = 40
_LOWEST_BAR = 0.1  # of the highest, so that a few rows can be told from none
_NAMES, _CONTRASTS = 200, 280  # pixels for the labels


@chart(PartialDependence, "pdp", "The mean prediction if every row had this value. Trust it where the data is dense.")
def pdp(result: PartialDependence, output: object = None) -> Spec:
    return _curve(result, "Partial dependence", "mean {}", output)


@chart(
    PartialDependence,
    "ice",
    "Each thin line is one row. Differing slopes mean an interaction, though probabilities also flatten near 0 and 1.",
)
def ice(result: PartialDependence, output: object = None) -> Spec:
    return _curve(result, "Single rows (ICE)", "{}", output, result.ice, result.values)


@chart(PartialDependence, "centred_ice", "Every row starts at zero, so a fan shows how much the effect varies.")
def centred_ice(result: PartialDependence, output: object = None) -> Spec:
    mean = result.values - result.values[:1]
    return _curve(result, "Single rows, centred", "change in {}", output, result.centred_ice, mean)


@chart(
    LocalEffects, "ale", "The prediction at this value against the average, estimated only from rows near the value."
)
def ale(result: LocalEffects, output: object = None) -> Spec:
    return _curve(result, "Accumulated local effect", "effect on {}", output)


@chart(
    JointEffect,
    "joint",
    "The mean prediction if every row had this value, with the correlated features as they are in rows that have it.",
)
def joint(result: JointEffect, output: object = None) -> Spec:
    return _curve(result, "Joint effect", "mean {}", output)


@chart(MarginalMeans, "means", "The mean prediction if every row had this level, with its 95% interval.")
def means(result: MarginalMeans, output: object = None) -> Spec:
    return _curve(result, "Marginal means", "mean {}", output)


def _curve(
    result: EffectCurve,
    name: str,
    unit: str,
    output: object,
    rows: np.ndarray | None = None,
    mean: np.ndarray | None = None,
) -> Spec:
    """The mean with its band, or with `rows` over single rows' curves."""
    most = axes.MAX_CLASSES_DRAWN if rows is None else 1
    shown, left_out = axes.shown_outputs(result.outputs, np.ptp(result.values, axis=0), output, most)
    labels = [result.outputs[index] for index in shown]
    title = unit.format(quantity(result.scale, labels[0]) if len(shown) == 1 else result.scale)
    points, on_line = result.axis.points, result.axis.kind in axes.ON_A_LINE and result.axis.points["position"].count()
    kept = (
        np.arange(len(points))
        if on_line
        else np.sort(np.argsort(-points["share"], kind="stable")[: axes.MAX_LEVELS_DRAWN])
    )
    if on_line:
        at = axes.exact(points["position"].to_numpy(), result.axis.kind)
    else:
        named = [f"{row.label} ({percent(row.share, 0)})" for row in points.iloc[kept].itertuples()]
        at = np.array(distinct(named), dtype=object)
    fields = {"y": result.values, "low": result.low, "high": result.high} if mean is None else {"y": mean}
    along = {"at": at, "part": result.axis.stretches} if on_line else {"at": at}
    table = pd.concat(
        pd.DataFrame({**along, "output": label, **{key: values[kept, index] for key, values in fields.items()}})
        for index, label in zip(shown, labels, strict=True)
    )
    thin = None if rows is None else rows[: min(_MAX_ICE_CURVES, 1500 // len(kept)), :, shown[0]][:, kept]
    colour = axes.by_class(labels, result.outputs)
    legend = "95% band" if thin is None else f"{len(thin)} rows, and the mean of all {result.rows:,}"
    remarks = [left_out] * bool(left_out)
    if on_line:
        line = _line(result.axis)
        body = _on_line(result.axis, line, table, thin, title, colour)
        legend += ". Grey bars: where the rows lie"
        remarks += [axes.SHADED] * bool(line.shades)
        remarks += ["The line breaks where rows are lacking"] * (table["part"][table["at"].notna()].nunique() > 1)
    else:
        if result.axis.kind != "ordinal" and len(shown) == 1 and thin is None:
            table = table.sort_values("y", ascending=False, kind="stable")
        body = _on_levels(table, thin, title, colour)
        legend = legend.replace("band", "intervals") + ". In brackets: share of rows"
        legend += f". The {len(kept)} most common of {len(points)} levels" * (len(kept) < len(points))
    partners = f", with {joined(result.partners)}" if isinstance(result, JointEffect) else ""
    return {"title": heading(f"{name}: {result.feature}{partners}", legend, ". ".join(remarks)), **body}


def _thin_lines(thin: np.ndarray, points: pd.DataFrame) -> Spec:
    """Single rows' curves, with the grid written once."""
    grid = points.assign(place=np.arange(len(points)))
    return {
        "data": data(pd.DataFrame({"row": np.arange(len(thin)), "y": thin.tolist()})),
        "transform": [
            {"flatten": ["y"]},
            {"window": [{"op": "row_number", "as": "count"}], "groupby": ["row"]},
            {"calculate": "datum.count - 1", "as": "place"},
            {"lookup": "place", "from": {"data": data(grid), "key": "place", "fields": list(points)}},
        ],
    }


def _line(axis: FeatureAxis) -> axes.Line:
    positions = axis.points["position"]
    ends = pd.concat([positions, axis.density["low"], axis.density["high"]])
    ends, bulk = ends[np.isfinite(ends)], positions[axis.in_bulk]
    are_whole = bool((positions.dropna() % 1 == 0).all())
    return axes.line_of(axis.kind, (ends.min(), ends.max()), (bulk.min(), bulk.max()), are_whole)


def _on_line(
    axis: FeatureAxis, line: axes.Line, table: pd.DataFrame, thin: np.ndarray | None, title: str, colour: Spec
) -> Spec:
    missing = table["at"].isna().to_numpy()
    x, y = axes.along("at", axis.kind, None) | {"scale": line.scale}, axes.vertical("y", title)
    x["axis"] = {**line.ticks, "labels": False, "ticks": False}
    band = {"y": axes.vertical("low", title), "y2": {"field": "high"}, "color": colour}
    missing_data, faint, parts = {"data": data(table[missing])}, {"color": GREY, "opacity": 0.45}, {"field": "part"}
    present = table[~missing]
    alone = present[~present.duplicated(["part", "output"], keep=False)]

    layers: list[Spec]
    beside: list[Spec]
    if thin is None:
        layers = [layer({"type": "area", "opacity": 0.2}, x=x, detail=parts, **band)]
        layers += [{"data": data(alone), **layer("rule", x=x, **band)}] * bool(len(alone))
        beside = [{**missing_data, **layer({"type": "rule", **ASIDE}, **band)}]
    else:
        mark = {"type": "line", "strokeWidth": 0.7, **faint}
        lines = _thin_lines(thin[:, ~missing], present[["at", "part"]])
        layers = [{**lines, **layer(mark, x=x, y=y, detail=[{"field": "row"}, parts])}]
        ticks = {"data": data(pd.DataFrame({"y": thin[:, missing].ravel()}))}
        beside = [{**ticks, **layer({"type": "circle", "size": 12, **ASIDE, **faint}, y=y)}]
    layers.append(layer({"type": "line", "point": {"size": 16}}, x=x, y=y, color=colour, detail=parts))
    beside.append({**missing_data, **layer({"type": "circle", "size": 45, "opacity": 1, **ASIDE}, y=y, color=colour)})

    bars = axis.density.assign(**{end: axes.exact(axis.density[end].to_numpy(), axis.kind) for end in ("low", "high")})
    bars["share"] = bars["share"].clip(lower=_LOWEST_BAR * bars["share"].max())
    under = axes.along("low", axis.kind, axis.feature) | {"scale": line.scale}
    under["axis"] = {**line.ticks, "grid": False, "titleLimit": LINE_WIDTH}
    heights = {"y": {**quantitative("share", None), "axis": None}, "y2": {"datum": 0}}
    mark = {"type": "rect", "color": "#C5CBD1", "stroke": "white", "strokeWidth": 0.5}
    density = [{"data": data(bars), "mark": mark, "encoding": {"x": under, "x2": {"field": "high"}, **heights}}]
    if missing.any():
        layers += beside
        density.append(axes.missing_label(4, axis.points["share"][axis.points["position"].isna()].iloc[0]))
    panels = [
        {"height": HEIGHT, "data": data(present), "layer": line.shades + layers},
        {"height": 28, "layer": density},
    ]
    return {"spacing": 2, "vconcat": [{"width": LINE_WIDTH, **panel} for panel in panels]}


def _on_levels(table: pd.DataFrame, thin: np.ndarray | None, title: str, colour: Spec) -> Spec:
    order = list(dict.fromkeys(table["at"]))
    if thin is None:
        return _intervals(table, order, title, colour, zero=False)
    shared = {"x": _across("y", title, zero=False), "y": names("at", order)}
    lines = {
        **_thin_lines(thin, table[["at"]]),
        "mark": {"type": "line", "strokeWidth": 0.7, "color": GREY, "opacity": 0.45},
        "encoding": {**shared, "detail": {"field": "row"}, "order": {"field": "place"}},
    }
    dots = {"data": data(table), "mark": {"type": "circle", "size": 55, "opacity": 1}, "encoding": shared}
    return {"width": NAMED_WIDTH, "height": max(60, ROW_HEIGHT * len(order)), "layer": [lines, dots]}


def _across(field: str, title: str, zero: bool) -> Spec:
    return {**quantitative(field, title, zero=zero), "axis": {"titleLimit": NAMED_WIDTH, "tickCount": 6}}


def _intervals(table: pd.DataFrame, order: list[str], title: str, colour: Spec, zero: bool, room: int = _NAMES) -> Spec:
    """A dot with its interval for each `at`, and for each class a line of its own."""
    shared = {"y": {**names("at", order), "axis": {"grid": True, "labelLimit": room}}, "color": colour}
    labels = table["output"].unique().tolist()
    if len(labels) > 1:
        shared["yOffset"] = {"field": "output", "scale": {"domain": labels}}
        shared["y"]["scale"]["paddingInner"] = 0.35
    layers = [
        {"mark": "rule", "encoding": {**shared, "x": _across("low", title, zero), "x2": {"field": "high"}}},
        {"mark": {"type": "circle", "size": 45, "opacity": 1}, "encoding": {**shared, "x": _across("y", title, zero)}},
    ]
    return {
        "width": NAMED_WIDTH - 10 - (room - _NAMES),
        "height": max(ROW_HEIGHT, 7 * len(labels)) * len(order),
        "data": data(table),
        "layer": [axes.rule_at("x")] * zero + layers,
    }


@chart(MarginalEffects, "effects", "How much the prediction moves for the change named, with its 95% interval.")
def marginal_effects(result: MarginalEffects, output: object = None, most: int = 25) -> Spec:
    name = result.method.split(",")[0].capitalize()
    if result.table.empty:
        return nothing(name, "No feature varies in these rows.")
    table = result.table.assign(contrast_at=np.arange(len(result.table)) // len(result.outputs))
    table[["y", "low", "high"]] = table[["estimate", "low", "high"]].mul(table["span"], axis=0)
    sizes = table["y"].abs().to_numpy().reshape(-1, len(result.outputs))
    shown, left_out = axes.shown_outputs(result.outputs, sizes.max(axis=0), output, axes.MAX_CLASSES_DRAWN)
    labels = [result.outputs[index] for index in shown]
    contrasts = table.iloc[:: len(result.outputs)].assign(size=sizes[:, shown].max(axis=1))
    contrasts = contrasts.sort_values("size", ascending=False, kind="stable")
    contrasts = contrasts[(contrasts["size"] > 0) | ~contrasts["feature"].duplicated()]
    # So that one feature with many levels does not crowd out the others.
    contrasts = contrasts.iloc[
        np.sort(np.argsort(contrasts.groupby("feature").cumcount().to_numpy(), kind="stable")[:most])
    ]
    order = distinct([_change(row.feature, row.contrast, row.span) for row in contrasts.itertuples()])
    table["at"] = table["contrast_at"].map(dict(zip(contrasts["contrast_at"], order, strict=True)))
    table = table[table["at"].notna() & table["output"].isin(labels)][["at", "output", "y", "low", "high"]]
    title = "change in " + (quantity(result.scale, labels[0]) if len(labels) == 1 else result.scale)
    some = f". {len(order)} of {len(sizes)} contrasts" * (len(order) < len(sizes))
    bars = ". 95% intervals" * bool((table["high"] > table["low"]).any())
    header = heading(name, f"Numbers: local slope × one standard deviation{bars}{some}", left_out)
    colour = axes.by_class(labels, result.outputs)
    return {"title": header, **_intervals(table, order, title, colour, zero=True, room=_CONTRASTS)}


def _change(feature: str, contrast: str, span: float) -> str:
    if contrast.startswith(("per unit", "per day")) and " vs " not in contrast:
        return f"{feature} {number(span, signed=True)}" + " days" * contrast.startswith("per day")
    return f"{feature}: {contrast}"


@chart(TreeDiagram, "tree", "Follow the conditions that a row meets, from the top, to reach its prediction.")
def tree(result: TreeDiagram) -> Spec:
    step, indent = 20, 16
    nodes = result.nodes.assign(y=np.arange(len(result.nodes)) * step + step // 2, x=result.nodes["depth"] * indent)
    nodes["from_y"] = nodes["parent"].map(dict(zip(nodes["node"], nodes["y"] + 7, strict=True)))
    nodes["from_x"], nodes["to_x"] = nodes["x"] - indent + 4, nodes["x"] - 3
    features = list(nodes["feature"].unique())
    short = dict(zip(features, abbreviated(features, 160), strict=True))
    nodes["short"] = [row.condition.replace(row.feature, short[row.feature], 1) for row in nodes.itertuples()]
    nodes["end"] = ~nodes["node"].isin(nodes["parent"])
    nodes["value"], nodes["rows"] = result.values.max(axis=1), nodes["share"].map(lambda share: percent(share, 0))
    nodes["said"] = nodes["value"].map(number)
    title = quantity(result.scale, result.outputs[0])
    if len(result.outputs) > 1:
        title = "likeliest class, probability"
        nodes["said"] = [shortened(result.outputs[at], 9) + ": " for at in result.values.argmax(axis=1)] + nodes["said"]

    def pixels(**fields: str) -> Spec:
        return {channel: {"field": field, "type": "quantitative", "scale": None} for channel, field in fields.items()}

    def text(field: str, **mark: Any) -> Spec:
        encoding = pixels(y="y") | {"text": {"field": field}} | ({} if "x" in mark else pixels(x="x"))
        return {"mark": {"type": "text", "align": "left", "color": INK, "fontSize": 11, **mark}, "encoding": encoding}

    def column_title(words: str, x: int, limit: int) -> Spec:
        mark = {"type": "text", "align": "right", "x": x, "y": -8, "color": GREY, "limit": limit}
        return {"data": {"values": [{"words": words}]}, "mark": mark, "encoding": {"text": {"field": "words"}}}

    branch = {"transform": [{"filter": "datum.parent >= 0"}], "mark": {"type": "rule", "color": GREY}}
    said = text("said", x=495, align="right")
    said["encoding"]["color"] = {"condition": {"test": "datum.end", "value": BLUE}, "value": GREY}
    condition = text("short", limit={"expr": "410 - datum.x"})
    condition["encoding"]["tooltip"] = {"field": "condition"}
    return {
        "title": heading("The decision tree", "Blue: where a branch ends", *result.notes),
        **RIGID,
        "width": 540,
        "height": step * len(nodes),
        "data": data(nodes.drop(columns=["node", "depth", "feature", "share", "leaf", "value"])),
        "layer": [
            {**branch, "encoding": pixels(x="from_x", y="from_y") | {"y2": {"field": "y"}}},
            {**branch, "encoding": pixels(x="from_x", y="y") | {"x2": {"field": "to_x"}}},
            condition,
            said,
            text("rows", x=540, align="right"),
            column_title(title, 495, 300),
            column_title("rows", 540, 40),
        ],
    }
