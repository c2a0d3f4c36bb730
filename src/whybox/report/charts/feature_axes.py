"""Pieces shared by the charts that lay a feature's values, or several classes, along an axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from whybox.core.errors import InputError, suggest
from whybox.core.formatting import percent
from whybox.core.kinds import MISSING_LABEL
from whybox.report.charts.registry import Spec
from whybox.report.charts.style import BLUE, GREY, INK, PALETTE, data

LINE_WIDTH, HEIGHT = 400, 210  # the width leaves room for missing values on the right
ASIDE: Spec = {"x": "width", "xOffset": 42}  # where a mark for missing values stands
NAMED_WIDTH = 340  # beside names
MAX_LEVELS_DRAWN, MAX_CLASSES_DRAWN = 21, 5
ON_A_LINE = ("numeric", "datetime")
LONG_TAIL, SQUEEZED_TAIL = 0.8, 0.2  # in widths of the bulk: the longest that is drawn to scale, and a longer one
SHADED = "Shaded: a thin tail, on a narrower scale"
_DAY = 86_400_000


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


class Line(NamedTuple):
    """A feature's values along the x axis."""

    scale: Spec
    ticks: Spec  # to add to the axis
    shades: list[Spec]  # a layer, if a tail is squeezed


def line_of(kind: str, ends: tuple[float, float], bulk: tuple[float, float], are_whole: bool) -> Line:
    """To scale, unless a long tail would leave the bulk of the rows little room."""
    low, high = ends if ends[1] > ends[0] else (ends[0] - 1, ends[1] + 1)
    width, scale = bulk[1] - bulk[0], along("", kind, None, (low, high))["scale"]
    longest = max(LONG_TAIL * width, 10 * are_whole)  # a rating or a small count is read step by step
    is_long = [bool(width > 0 and tail > longest) for tail in (bulk[0] - low, high - bulk[1])]
    ticks: Spec = {"tickCount": 6, "labelOverlap": "greedy"}
    if kind == "datetime" and high - low > 7 * _DAY:  # a month's name alone would recur every year
        ticks |= {"format": "%Y-%m" if high - low > 365 * _DAY and not any(is_long) else "%Y-%m-%d"}
    elif kind == "numeric" and (are_whole or any(is_long)):
        ticks |= {"format": ".10~r" if may_be_years(*bulk) else ",.10~r"} | ({"tickMinStep": 1} if are_whole else {})
        if are_whole and high - low <= 3:  # Vega would halve the step all the same
            ticks["values"] = np.arange(np.ceil(low), np.floor(high) + 1).tolist()
    if not any(is_long):
        return Line(scale, ticks, [])

    first, last = bulk[0] - width / 30 if is_long[0] else low, bulk[1] + width / 30 if is_long[1] else high
    stops = [low] * is_long[0] + [first, last] + [high] * is_long[1]
    lengths = [SQUEEZED_TAIL * width] * is_long[0] + [last - first] + [SQUEEZED_TAIL * width] * is_long[1]
    shares = np.append(0, np.cumsum(lengths)) / sum(lengths)
    scale |= {"domain": list(map(float, stops)), "range": [{"expr": f"{share:.3f} * width"} for share in shares]}
    tails = [(first, low)] * is_long[0] + [(last, high)] * is_long[1]
    values = list(np.linspace(first, last, 3)) if kind == "datetime" else _round_steps(first, last, are_whole)
    values += [end if kind == "datetime" else _rounded_towards(end, start) for start, end in tails]
    x = {"field": "from", "type": "temporal" if kind == "datetime" else "quantitative", "scale": scale}
    shade = {"mark": {"type": "rect", "color": GREY, "opacity": 0.13}, "encoding": {"x": x, "x2": {"field": "to"}}}
    shade |= {"data": {"values": [{"from": float(start), "to": float(end)} for start, end in tails]}}
    return Line(scale, ticks | {"values": sorted(map(float, values))}, [shade])


def _round_steps(low: float, high: float, are_whole: bool) -> list[float]:
    power = 10 ** np.floor(np.log10((high - low) / 5))
    step = max(next(power * times for times in (1, 2, 5, 10) if power * times * 5 >= high - low), are_whole)
    return list(step * np.arange(np.ceil(low / step), np.floor(high / step) + 1))


def _rounded_towards(end: float, start: float) -> float:
    """A round number near the far end of a tail, and inside it."""
    step = 10 ** np.floor(np.log10(abs(end - start) / 5))
    return float(step * (np.floor if end > start else np.ceil)(end / step))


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
    mark = {"type": "text", **ASIDE, "y": y, "baseline": "top", "color": INK, "fontSize": 10, "text": lines}
    return {"data": {"values": [{}]}, "mark": mark}


def rule_at(channel: str, value: float = 0.0) -> Spec:
    return {
        "data": data(pd.DataFrame({"at": [value]})),
        "mark": {"type": "rule", "color": GREY},
        "encoding": {channel: {"field": "at", "type": "quantitative"}},
    }
