"""The one visual style, and the pieces that all charts share."""

import json
from collections.abc import Sequence

import pandas as pd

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
    "legend": {"orient": "bottom", "labelFontSize": 11, "labelLimit": 160, "titleFontWeight": "normal"},
    "header": {"labelFontSize": 11, "labelLimit": 240},
}


def data(table: pd.DataFrame) -> Spec:
    """A table as inline data. Its column names must be our own: Vega reads dots and brackets as paths."""
    return {
        "values": json.loads(
            table.to_json(orient="records", date_format="iso", double_precision=15), parse_float=_short
        )
    }


def _short(number: str) -> float:
    """Seven digits are more than a picture shows, and halve the report's size."""
    return float(f"{float(number):.7g}")


def names(field: str, order: Sequence[str]) -> Spec:
    """An axis of names in a given order."""
    return {"field": field, "type": "nominal", "scale": {"domain": list(order)}, "title": None}


def number(field: str, title: str | None, *, zero: bool = True) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}}
