"""Fits the words of any chart to their room, so that no chart has to cut its own.

The data and the scales keep the whole text, which the report shows on hover. For the report, an object may also get the
key "narrow", with what replaces its other keys on a phone.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from whybox.report.charts.feature_axes import LINE_WIDTH
from whybox.report.charts.labels import abbreviated, text_width, wrapped
from whybox.report.charts.registry import Spec
from whybox.report.charts.style import THEME

# Pixels on a phone: for a title, for a name, and for what stands under a plot that has names beside it, or none.
NARROW_TITLE, NARROW_LABEL, BESIDE_NAMES, UNDER_PLOT = 345, 170, 175, 290
_BOLD = 1.08  # times as wide
# Vega fails on a title that is the name of something that every JavaScript object has.
_INHERITED = re.compile(
    r"constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|__\w+__"
)
_VIEWS = ("layer", "concat", "hconcat", "vconcat")


def fitted(view: Spec, also_narrow: bool = False) -> Spec:
    view = dict(view)
    for key in view.keys() & _VIEWS:
        view[key] = [fitted(inner, also_narrow) for inner in view[key]]
    if "title" in view:
        title = view["title"]
        wide = title.get("limit", THEME["title"]["limit"])
        view["title"] = _either(title, _title(title, wide), _title(title, min(wide, NARROW_TITLE)), also_narrow)
    if "encoding" in view:
        view["encoding"] = {name: _channel(name, one, also_narrow) for name, one in view["encoding"].items()}
    return view


def _either(given: Spec, wide: Spec, narrow: Spec, also_narrow: bool) -> Spec:
    differing = {key: value for key, value in narrow.items() if value != (given | wide).get(key)}
    return given | wide | ({"narrow": differing} if also_narrow and differing else {})


def _lines(text: str | Sequence[str], room: float, size: float) -> Any:
    lines = [line for part in ([text] if isinstance(text, str) else text) for line in wrapped(part, room, size)]
    lines = [f"{line} " if _INHERITED.fullmatch(line) else line for line in lines]
    return lines[0] if isinstance(text, str) and len(lines) == 1 else lines


def _title(title: Spec, room: float) -> Spec:
    sizes = {"text": _BOLD * title.get("fontSize", THEME["title"]["fontSize"]), "subtitle": 12.0}
    return {key: _lines(title[key], room, size) for key, size in sizes.items() if key in title} | {"limit": 0}


def _channel(name: str, channel: Any, also_narrow: bool) -> Any:
    kind = {"x": "axis", "y": "axis", "color": "legend"}.get(name)
    if kind is None or "field" not in channel or channel.get(kind, {}) is None or channel.get("scale", {}) is None:
        return channel
    guide, domain = channel.get(kind, {}), channel.get("scale", {}).get("domain", ())
    wide: Spec = {}
    narrow: Spec = {}
    if domain and all(isinstance(label, str) for label in domain):
        room = guide.get("labelLimit", THEME[kind]["labelLimit"])
        wide, narrow = _labels(domain, room), _labels(domain, min(room, NARROW_LABEL))
        if kind == "legend":
            narrow["columns"] = 2 if len(domain) > 4 or max(map(text_width, domain)) < BESIDE_NAMES / 2 - 20 else 1
    elif kind == "legend":
        narrow |= {"gradientLength": BESIDE_NAMES - 15, "tickCount": 3}  # two would be the ends, rounded coarsely
    if title := channel.get("title"):
        room, size = guide.get("titleLimit", THEME[kind]["titleLimit"]), guide.get("titleFontSize", 11)
        less = room if name == "y" else UNDER_PLOT if guide.get("titleLimit", 0) >= LINE_WIDTH else BESIDE_NAMES
        lines = _lines(title, room, size), _lines(title, min(room, less), size)
        if lines != (title, title):
            wide, narrow = wide | {"title": lines[0], "titleLimit": 0}, narrow | {"title": lines[1]}
    guide = _either(guide, wide, narrow, also_narrow)
    return channel | {kind: guide} if guide else channel


def _labels(labels: Sequence[str], room: float) -> Spec:
    cut = {whole: short for whole, short in zip(labels, abbreviated(labels, room), strict=True) if short != whole}
    # JSON's strings are Vega's too. Lists, since a label such as "constructor" is no safe key of an object.
    shown = f"{json.dumps(list(cut.values()))}[indexof({json.dumps(list(cut))}, datum.value)] || datum.label"
    return {"labelLimit": 0} | ({"labelExpr": shown} if cut else {})
