"""The one visual style, and the pieces that all charts share."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from whybox.report.charts.labels import wrapped
from whybox.report.charts.registry import Spec

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#F0E442",
)
GREY, INK = "#8A939B", "#1F2933"
PALETTE = [BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, YELLOW, INK, GREY]
RAISES, LOWERS = VERMILION, BLUE
DIVERGING = [LOWERS, "#F4F4F4", RAISES]

# With its labels and legend a chart fits the 560 pixels that MLflow's preview leaves.
WIDTH = 360  # of the plotting area beside feature names
WIDE = 480  # of the plotting area beside a numeric axis
ROW_HEIGHT = 18

THEME: Spec = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "mark": {"color": BLUE},
    "range": {"category": PALETTE},
    "title": {
        "anchor": "start",
        "fontSize": 13,
        "color": INK,
        "subtitleColor": "#52606D",
        "subtitlePadding": 4,
        "offset": 10,
        "limit": 540,
    },
    "axis": {
        "labelFontSize": 11,
        "labelLimit": 170,
        "labelFlush": False,
        "labelSeparation": 6,
        "labelColor": INK,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titleLimit": 460,
        "gridColor": "#E9ECEF",
        "domainColor": GREY,
        "tickColor": GREY,
    },
    # With more ticks, every second label is dropped, and often zero's.
    "axisXQuantitative": {"tickCount": 5},
    "legend": {
        "orient": "bottom",
        "labelFontSize": 11,
        "labelLimit": 160,
        "titleFontWeight": "normal",
        "titleLimit": 300,
    },
    "header": {"labelFontSize": 11, "labelLimit": 240},
}
# For a chart that cannot be drawn narrower. On a phone, the report lets it scroll sideways.
RIGID: Spec = {"usermeta": {"rigid": True}}
TOP = 20  # features in a ranking, unless `top` says otherwise
_RANKING_WIDTH = WIDTH - 10  # leaves room for the last label of the axis


def data(table: pd.DataFrame) -> Spec:
    """A table as inline data. Its column names must be our own: Vega reads dots and brackets as paths."""
    return {
        "values": json.loads(
            table.to_json(orient="records", date_format="iso", double_precision=15), parse_float=_rounded
        )
    }


def _rounded(digits: str) -> float:
    """Seven digits are more than a picture shows, and halve the report's size."""
    return float(f"{float(digits):.7g}")


def names(field: str, order: Sequence[str]) -> Spec:
    """An axis of names in a given order."""
    return {"field": field, "type": "nominal", "scale": {"domain": list(order)}, "title": None}


def in_turn(field: str, order: Sequence[str]) -> Spec:
    """Periods along the bottom. Just two have room for level labels."""
    slanted: Spec = {"labelAngle": -45, "labelOverlap": True}
    return names(field, order) | {"axis": slanted if len(order) > 2 else {"labelAngle": 0, "labelLimit": 230}}


def quantitative(field: str, title: str | None, *, zero: bool = True) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}}


def ranking(
    title: str,
    subtitle: Sequence[str],
    table: pd.DataFrame,
    layers: list[Spec],
    *,
    order: Sequence[str] | None = None,
    height: int = ROW_HEIGHT,
) -> Spec:
    """Layers over a table whose column "name" goes down the side."""
    if table.empty:
        return nothing(title, "There is nothing to show.")
    side = names("name", list(table["name"].unique()) if order is None else order)
    return {
        "title": heading(title, *subtitle),
        "width": _RANKING_WIDTH,
        "height": height * len(side["scale"]["domain"]),
        "data": data(table),
        "layer": [
            layer if "data" in layer else {**layer, "encoding": {"y": side, **layer["encoding"]}} for layer in layers
        ],
    }


def heading(title: str, *subtitle: str) -> Spec:
    return {"text": title, "subtitle": [line for line in subtitle if line], "frame": "bounds"}


def layer(mark: str | Spec, **encoding: Any) -> Spec:
    return {"mark": mark, "encoding": encoding}


def dashed_line(at: float) -> Spec:
    """A dashed line across all names."""
    mark = {"type": "rule", "color": GREY, "strokeDash": [3, 3]}
    return {"data": {"values": [{}]}, **layer(mark, x={"datum": at, "type": "quantitative"})}


def colours(field: str, domain: Sequence[str], palette: Sequence[str] | None = None) -> Spec:
    """A colour per name, with no legend for a single one."""
    scale: Spec = {"domain": list(domain)}
    if palette or len(domain) > 9:
        scale |= {"range": list(palette)} if palette else {"scheme": "tableau20"}
    legend = {"title": None, "columns": 3, "labelLimit": 105 if palette is None else 160} if len(domain) > 1 else None
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend}


def first_of(shown: int, total: int, what: str = "features") -> str:
    return f"The first {shown} of {total:,} {what}." if shown < total else ""


def nothing(title: str, reason: str, *subtitle: str) -> Spec:
    """A chart that only says why it is empty."""
    return {
        "title": heading(title, *subtitle),
        "width": WIDTH,
        "height": 30,
        "data": {"values": [{"reason": wrapped(reason, 320, 11)}]},
        **layer({"type": "text", "color": GREY, "align": "left", "x": 0}, text={"field": "reason"}),
    }
