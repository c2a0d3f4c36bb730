"""Pieces shared by the charts that lay a feature's values, or several classes, along an axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.kinds import MISSING_LABEL
from whybox.report.charts.registry import Spec
from whybox.report.charts.style import BLUE, GREY, INK, PALETTE, data

LINE_WIDTH, HEIGHT = 400, 210  # the width leaves room for the gap's own place on the right
GAP_X = LINE_WIDTH + 42
NAMED_WIDTH = 340  # beside names
MAX_LEVELS, MAX_CLASSES = 21, 5
ON_A_LINE = ("numeric", "datetime")


def titled(text: str, *lines: str) -> Spec:
    return {"text": text, "subtitle": [line for line in lines if line]}


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def quantity(scale: str, output: str) -> str:
    """Such as "probability of yes", or just the scale where that already names what is predicted."""
    return scale if output in scale and not scale.startswith(("probability", "log-odds")) else f"{scale} of {output}"


def shown_outputs(outputs: Sequence[str], sizes: np.ndarray, output: Any, most: int) -> tuple[list[int], str]:
    """Which outputs to draw: the one asked for, or those with the largest sizes. And words on any left out."""
    if output is not None:
        if str(output) not in outputs:
            raise InputError(f"There is no output {output!r}. {suggest(str(output), outputs)}")
        return [outputs.index(str(output))], ""
    shown = sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    which = "the one that moves" if most == 1 else f"the {most} that move"
    return shown, f"Of {len(outputs)} classes, {which} most" if len(outputs) > most else ""


def by_class(labels: Sequence[str], outputs: Sequence[str]) -> Spec:
    """The colour of the field `output`. While the palette lasts, a class has the same colour in every chart."""
    if len(labels) == 1:
        return {"value": BLUE}
    scale = {"domain": list(labels)}
    if len(outputs) <= len(PALETTE):
        scale["range"] = [PALETTE[outputs.index(label)] for label in labels]
    legend = {"columns": 3, "symbolOpacity": 1, "labelLimit": 110}
    return {"field": "output", "type": "nominal", "title": "class", "scale": scale, "legend": legend}


def along(field: str, kind: str, title: str | None, domain: Sequence[float] | None = None) -> Spec:
    """A channel for positions of numbers, or of dates in milliseconds."""
    dates = kind == "datetime"
    scale: Spec = {"type": "utc"} if dates else {"zero": False, "nice": False}
    if domain is not None:
        scale["domain"] = [float(end) for end in domain]
    return {"field": field, "type": "temporal" if dates else "quantitative", "title": title, "scale": scale}


def may_be_years(low: float, high: float) -> bool:
    """Numbers in such a range are written without a comma after the thousands."""
    return 1000 <= low <= high < 3000


def tick_format(positions: Any, kind: str) -> Spec:
    """To add to the axis or legend of a feature's values."""
    return {"format": "~f"} if kind == "numeric" and may_be_years(np.nanmin(positions), np.nanmax(positions)) else {}


def exact(positions: np.ndarray, kind: str) -> Any:
    """Dates as whole milliseconds, which are written out in full where other numbers are shortened."""
    return pd.array(np.round(positions), dtype="Int64") if kind == "datetime" else positions


def upright(field: str, title: str, *, zero: bool = False) -> Spec:
    axis = {"titleLimit": HEIGHT + 30, "tickCount": 6}
    return {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}, "axis": axis}


def gap_label(y: int, share: float | None = None) -> Spec:
    """The name under the gap's place."""
    lines = [MISSING_LABEL] + ([] if share is None else [f"{percent(share)} of rows"])
    mark = {"type": "text", "x": GAP_X, "y": y, "baseline": "top", "color": INK, "fontSize": 10, "text": lines}
    return {"data": {"values": [{}]}, "mark": mark}


def rule_at(channel: str, value: float = 0.0) -> Spec:
    return {
        "data": data(pd.DataFrame({"at": [value]})),
        "mark": {"type": "rule", "color": GREY},
        "encoding": {channel: {"field": "at", "type": "quantitative"}},
    }


def percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def short(number: float, sign: str = "") -> str:
    """Three digits, without an exponent for ordinary amounts."""
    return f"{number:{sign},.0f}" if 100 <= abs(number) < 1e12 else f"{number + 0.0:{sign}.3g}"


def distinct(labels: Sequence[str]) -> list[str]:
    """Labels for an axis of names, where equal ones would share a line."""
    repeats = pd.Series(labels, dtype=object).groupby(list(labels)).cumcount()
    return [label + "\u200b" * count for label, count in zip(labels, repeats, strict=True)]


def nothing(title: Spec, text: str) -> Spec:
    """A chart that only says why it is empty."""
    mark = {"type": "text", "align": "left", "x": 0, "color": INK, "text": text}
    return {"title": title, "width": LINE_WIDTH, "height": 30, "data": {"values": [{}]}, "mark": mark}
