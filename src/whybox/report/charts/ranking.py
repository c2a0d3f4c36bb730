"""The pieces of charts that give each feature a line of its own."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from whybox.report.charts.registry import Spec
from whybox.report.charts.style import GREY, ROW_HEIGHT, WIDTH, data, names

TOP = 20
LINE_WIDTH = WIDTH - 10  # leaves room for the last label of the axis


def lines(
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
        "width": LINE_WIDTH,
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


def upright(at: float) -> Spec:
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


def nothing(title: str, reason: str) -> Spec:
    return {
        "title": heading(title),
        "width": WIDTH,
        "height": 30,
        "data": {"values": [{"reason": reason}]},
        **layer({"type": "text", "color": GREY, "align": "left", "x": 0}, text={"field": "reason"}),
    }
