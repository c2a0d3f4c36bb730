"""Pieces shared by the charts that lay a feature's values, or several classes, along an axis."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from whybox.core.errors import InputError, suggest
from whybox.core.formatting import percent
from whybox.core.kinds import MISSING_LABEL
from whybox.report.charts.registry import Spec
from whybox.report.charts.style import BLUE, GREY, INK, PALETTE, data

LINE_WIDTH, HEIGHT = 400, 210  # the width leaves room for missing values on the right
MISSING_X = LINE_WIDTH + 42
NAMED_WIDTH = 340  # beside names
MAX_LEVELS_DRAWN, MAX_CLASSES_DRAWN = 21, 5
ON_A_LINE = ("numeric", "datetime")


def quantity(scale: str, output: str) -> str:
    """Such as "probability of yes", or just the scale where that already names what is predicted."""
    return scale if output in scale and not scale.startswith(("probability", "log-odds")) else f"{scale} of {output}"


def shown_outputs(outputs: Sequence[str], sizes: np.ndarray, output: object, limit: int) -> tuple[list[int], str]:
    """Which outputs to draw: the one asked for, or those with the largest sizes. And words on any left out."""
    if output is not None:
        if str(output) not in outputs:
            raise InputError(f"There is no output {output!r}. {suggest(str(output), outputs)}")
        return [outputs.index(str(output))], ""
    shown = sorted(np.argsort(-sizes, kind="stable")[:limit].tolist())
    which = "the one that moves" if limit == 1 else f"the {limit} that move"
    return shown, f"Of {len(outputs)} classes, {which} most" if len(outputs) > limit else ""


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


def tick_format(positions: np.ndarray | tuple[float, float], kind: str) -> Spec:
    """To add to the axis or legend of a feature's values."""
    return {"format": "~f"} if kind == "numeric" and may_be_years(np.nanmin(positions), np.nanmax(positions)) else {}


def exact(positions: np.ndarray, kind: str) -> np.ndarray | ExtensionArray:
    """Dates as whole milliseconds, which are written out in full where other numbers are shortened."""
    return pd.array(np.round(positions), dtype="Int64") if kind == "datetime" else positions


def vertical(field: str, title: str, *, zero: bool = False) -> Spec:
    axis = {"titleLimit": HEIGHT + 30, "tickCount": 6}
    return {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}, "axis": axis}


def missing_label(y: int, share: float | None = None) -> Spec:
    """The label under the place where missing values are drawn."""
    lines = [MISSING_LABEL] + ([] if share is None else [f"{percent(share, 0)} of rows"])
    mark = {"type": "text", "x": MISSING_X, "y": y, "baseline": "top", "color": INK, "fontSize": 10, "text": lines}
    return {"data": {"values": [{}]}, "mark": mark}


def rule_at(channel: str, value: float = 0.0) -> Spec:
    return {
        "data": data(pd.DataFrame({"at": [value]})),
        "mark": {"type": "rule", "color": GREY},
        "encoding": {channel: {"field": "at", "type": "quantitative"}},
    }


def distinct(labels: Sequence[str]) -> list[str]:
    """Labels for an axis of names, where equal ones would share a line."""
    repeats = pd.Series(labels, dtype=object).groupby(list(labels)).cumcount()
    return [label + "\u200b" * count for label, count in zip(labels, repeats, strict=True)]
