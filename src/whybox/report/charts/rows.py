"""Why a row got its prediction."""

import numpy as np
import pandas as pd

from whybox.core.formatting import number
from whybox.explain.local.contributions import RowExplanation, StackedForce, leading_output
from whybox.explain.local.lime import LocalSurrogate
from whybox.explain.local.reasons import Reasons
from whybox.explain.local.what_if import WhatIf
from whybox.explain.shapley import ShapRow
from whybox.report.charts import feature_axes as axes
from whybox.report.charts.feature_axes import quantity
from whybox.report.charts.labels import abbreviated, distinct
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    GREY,
    INK,
    LOWERS,
    PALETTE,
    RAISES,
    ROW_HEIGHT,
    data,
    heading,
    names,
    quantitative,
)

_WIDTH, _FULL = 310, 500
_STACKED_ROWS = 120
_BY_SIGN = {"condition": {"test": "datum.size > 0", "value": RAISES}, "value": LOWERS}
_WATERFALL = "From the base value at the top, each feature pushes the prediction up or down."
_FORCE = "Red features push the prediction to the right and blue to the left; they meet at it."


def _across(field: str, title: str, *, zero: bool, width: int = _WIDTH) -> Spec:
    return {**quantitative(field, title, zero=zero), "axis": {"titleLimit": width, "tickCount": 6}}


def _named(order: list[str]) -> Spec:
    return {**names("name", order), "axis": {"labelLimit": 190}}


def _setting(feature: str, value: str) -> str:
    return f"{feature} = {value}"


def _shares(result: RowExplanation, most: int) -> pd.DataFrame:
    """name, size: the main features, and the sum of the others."""
    labels, sizes = list(map(_setting, result.features, result.labels, strict=True)), result.values
    most = min(most, int(np.count_nonzero(sizes)))
    if len(labels) > most + 1:
        labels, sizes = (
            [*labels[:most], f"{len(labels) - most} other features"],
            np.append(sizes[:most], sizes[most:].sum()),
        )
    return pd.DataFrame({"name": distinct(labels), "size": sizes})


def _heading(result: RowExplanation) -> Spec:
    predicted = f"{quantity(result.response_scale, result.output)} = {number(result.prediction)}"
    return heading(f"Row {result.row}: {predicted}", result.caption)


@chart(RowExplanation, "waterfall", _WATERFALL, sums_the_rest=True)
def waterfall(result: RowExplanation, most: int = 10) -> Spec:
    table = _shares(result, most)
    table["end"] = result.base_value + table["size"].cumsum()
    table["start"], table["said"] = table["end"] - table["size"], [number(size, signed=True) for size in table["size"]]
    ends = pd.DataFrame({"name": ["base value", "this row"], "end": [result.base_value, result.total]})
    ends["said"] = ends["end"].map(number)
    y, title = _named(["base value", *table["name"], "this row"]), quantity(result.scale, result.output)
    x = _across("end", title, zero=False, width=_WIDTH - 20)
    said = {"type": "text", "x": "width", "dx": 50, "align": "right", "color": INK}
    return {
        "title": _heading(result),
        "width": _WIDTH - 20,
        "height": ROW_HEIGHT * (len(table) + 2),
        "layer": [
            axes.rule_at("x", result.base_value),
            {
                "data": data(table),
                "mark": {"type": "bar", "height": 12},
                "encoding": {"x": x, "x2": {"field": "start"}, "y": y, "color": _BY_SIGN},
            },
            {
                "data": data(ends),
                "mark": {"type": "point", "shape": "diamond", "filled": True, "color": INK, "size": 70, "opacity": 1},
                "encoding": {"x": x, "y": y},
            },
            {
                "data": data(pd.concat([table, ends])[["name", "said"]]),
                "mark": said,
                "encoding": {"y": y, "text": {"field": "said"}},
            },
        ],
    }


@chart(RowExplanation, "force", _FORCE)
def force(result: RowExplanation, most: int = 4) -> Spec:
    labels, sides = np.array(list(map(_setting, result.features, result.labels, strict=True)), dtype=object), []
    for sign in (1, -1):
        chosen = np.flatnonzero(sign * result.values > 0)
        words, sizes = labels[chosen].tolist(), result.values[chosen].tolist()
        if len(words) > most + 1:
            words, sizes = [*words[:most], f"{len(words) - most} others"], [*sizes[:most], sum(sizes[most:])]
        side = pd.DataFrame({"size": np.array(sizes, float), "whole": np.array(words, object)})
        side["start"] = result.total - side["size"].cumsum()
        sides.append(side)
    table = pd.concat(sides).assign(rank=lambda both: np.arange(1, len(both) + 1))
    table["top"] = 100 + 15 * table["rank"]
    table["said"] = [
        f"{at}. {text}: {number(size, signed=True)}"
        for at, text, size in zip(table["rank"], abbreviated(list(table["whole"]), 250), table["size"], strict=True)
    ]
    table["end"], table["middle"] = table["start"] + table["size"], table["start"] + table["size"] / 2
    table["wide"] = table["size"].abs() > 0.025 * table["size"].abs().sum()
    marks = pd.DataFrame({"start": [result.base_value, result.total]})
    marks["said"] = [f"base value {number(result.base_value)}", f"this row {number(result.total)}"]
    reach = pd.concat([table["start"], marks["start"]])
    # Flags point inwards. Close ones point the same way, the one behind on top, so that no pole crosses a text.
    close = abs(result.total - result.base_value) < 0.3 * (reach.max() - reach.min())
    marks["right"] = (marks["start"].mean() if close else marks["start"]) > (reach.min() + reach.max()) / 2
    marks["top"] = [4, 19] if marks["right"][0] == (result.base_value > result.total) else [19, 4]
    x = _across("start", quantity(result.scale, result.output), zero=False, width=_FULL)
    x["axis"]["grid"] = False
    top, said = {"field": "top", "type": "quantitative", "scale": None}, {"field": "said"}
    flag = {"align": {"expr": "datum.right ? 'right' : 'left'"}, "dx": {"expr": "datum.right ? -4 : 4"}, "dy": 4}
    return {
        "title": _heading(result),
        "width": _FULL,
        "height": 58,
        "data": data(table),
        "layer": [
            {
                "mark": {"type": "rect", "y": 34, "y2": 54, "stroke": "white"},
                "encoding": {"x": x, "x2": {"field": "end"}, "color": _BY_SIGN},
            },
            {
                "transform": [{"filter": "datum.wide"}],
                "mark": {"type": "text", "y": 44, "color": "white", "fontWeight": "bold"},
                "encoding": {"x": {**x, "field": "middle"}, "text": {"field": "rank"}},
            },
            {"data": data(marks), "mark": {"type": "rule", "y2": 34, "color": INK}, "encoding": {"x": x, "y": top}},
            {
                "data": data(marks),
                "mark": {"type": "text", "color": INK, **flag},
                "encoding": {"x": x, "y": top, "text": said},
            },
            {
                "mark": {"type": "text", "align": "left", "x": 0},
                "encoding": {"y": top, "text": said, "color": _BY_SIGN, "tooltip": {"field": "whole"}},
            },
        ],
    }


@chart(ShapRow, "waterfall", _WATERFALL, sums_the_rest=True)
def waterfall_of_row(result: ShapRow, most: int = 10, output: object = None) -> Spec:
    return waterfall(leading_output(result, output), most)


@chart(ShapRow, "force", _FORCE)
def force_of_row(result: ShapRow, most: int = 4, output: object = None) -> Spec:
    return force(leading_output(result, output), most)


@chart(StackedForce, "force", "Each column is a row: what raises it stacks upwards, and what lowers it downwards.")
def stacked_force(result: StackedForce) -> Spec:
    rows = np.linspace(0, result.rows - 1, min(result.rows, _STACKED_ROWS)).astype(int)
    order = distinct(result.features)
    values, places = result.values[rows], list(range(len(rows)))
    table = pd.DataFrame({"name": order, "rank": range(len(order)), "size": values.T.tolist()})
    x: Spec = {"field": "place", "type": "ordinal", "title": "rows, from the lowest prediction to the highest"}
    x |= {"axis": {"labels": False, "ticks": False}, "scale": {"paddingInner": 0}}
    y = axes.vertical("size", f"SHAP value, {quantity(result.scale, result.output)}", zero=True)
    colours = [*PALETTE[: min(len(order) - 1, 7)], *["#C5CBD1"] * max(1, len(order) - 7)]
    colour = {**names("name", order), "legend": {"columns": 3, "labelLimit": 135}}
    colour["scale"]["range"] = colours
    some = f"{len(rows)} of {result.rows:,} rows. " * (len(rows) < result.rows)
    return {
        "title": heading(
            "Many rows side by side",
            f"{some}The line is their sum. Zero is the base value, {number(result.base_value)}",
        ),
        "width": 470,
        "height": 240,
        "layer": [
            {
                "data": data(table.assign(place=[places] * len(order))),
                "transform": [{"flatten": ["size", "place"]}],
                "mark": "bar",
                "encoding": {"x": x, "y": y, "color": colour, "order": {"field": "rank"}},
            },
            {
                "data": data(pd.DataFrame({"place": places, "size": values.sum(axis=1)})),
                "mark": {"type": "line", "color": INK, "strokeWidth": 1.5},
                "encoding": {"x": x, "y": y},
            },
        ],
    }


@chart(WhatIf, "changes", "The ring is the prediction as it is, and the dot is the prediction after the change.")
def what_if(result: WhatIf, output: object = None, most: int = 20) -> Spec:
    (index,), left_out = axes.shown_outputs(
        result.outputs, np.abs(result.after - result.before).mean(axis=(0, 1)), output, 1
    )
    every = result.frame().iloc[index :: len(result.outputs)].rename(columns={"difference": "size"})
    table = every.loc[every["size"].abs().nlargest(most).index].sort_index()
    rows = [f"row {row}, " * (result.rows > 1) for row in table["row"]]
    order = distinct([row + text for row, text in zip(rows, table["change"], strict=True)])
    x = _across("after", quantity(result.scale, result.outputs[index]), zero=False, width=280)
    some = f"The {len(table)} largest of {len(every):,} changes" * (len(table) < len(every))
    ring = {"type": "point", "color": GREY, "fill": "white", "opacity": 1}
    return {
        "title": heading("What if" + f": row {result.positions[0]}" * (result.rows == 1), some, left_out),
        "width": 280,
        "height": ROW_HEIGHT * len(order),
        "data": data(table.assign(name=order)[["name", "change", "before", "after", "size"]]),
        "encoding": {"y": {**_named(order), "axis": {"labelLimit": 245}}, "tooltip": {"field": "change"}},
        "layer": [
            {"mark": "rule", "encoding": {"x": x, "x2": {"field": "before"}, "color": _BY_SIGN}},
            {"mark": ring, "encoding": {"x": {**x, "field": "before"}}},
            {"mark": {"type": "circle", "size": 55, "opacity": 1}, "encoding": {"x": x, "color": _BY_SIGN}},
        ],
    }


@chart(LocalSurrogate, "effects", "A straight-line fit near the row, as a second opinion. Trust it only if R² is high.")
def surrogate(result: LocalSurrogate, most: int = 10) -> Spec:
    table = result.table.head(most)
    order = distinct(list(map(_setting, table["feature"], table["value"], strict=True)))
    fit = f"R² {result.r2:.2f}. It predicts {number(result.local_prediction)}, the model {number(result.prediction)}"
    some = f". {len(table)} of {len(result.table)} features" * (len(table) < len(result.table))
    x = _across("size", f"effect on {quantity(result.scale, result.output)}", zero=True)
    return {
        "title": heading(f"Row {result.row}: local surrogate (LIME)", fit + some),
        "width": _WIDTH,
        "height": ROW_HEIGHT * len(order),
        "data": data(pd.DataFrame({"name": order, "size": table["effect"]})),
        "mark": "bar",
        "encoding": {"x": x, "y": _named(order), "color": _BY_SIGN},
    }


@chart(Reasons, "leading", "How often each feature is a row's first reason for, and its first reason against.")
def reasons(result: Reasons, most: int = 15) -> Spec:
    table = result.leading()
    order = table.groupby("feature")["share"].sum().nlargest(most).index.tolist()
    table = table[table["feature"].isin(order)].rename(columns={"feature": "name"})
    x = _across("share", "share of rows", zero=True)
    x["axis"]["format"] = "%"
    colour = {"field": "side", "title": None, "scale": {"domain": ["for", "against"], "range": [RAISES, LOWERS]}}
    some = f"{len(order)} of {len(result.feature_names)} features" * (len(order) < len(result.feature_names))
    return {
        "title": heading(f"The first reasons in {result.rows:,} rows", some),
        "width": _WIDTH,
        "height": ROW_HEIGHT * len(order),
        "data": data(table),
        "mark": "bar",
        "encoding": {"x": x, "y": _named(order), "color": colour},
    }
