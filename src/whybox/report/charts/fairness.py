"""Charts of how a model treats the segments of a column."""

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.formatting import number
from whybox.explain.fairness.figures import Fairness
from whybox.explain.fairness.parts import GapParts
from whybox.report.charts.feature_axes import quantity
from whybox.report.charts.labels import distinct
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    INK,
    LOWERS,
    RAISES,
    ROW_HEIGHT,
    WIDTH,
    dashed_line,
    data,
    heading,
    layer,
    names,
    nothing,
    quantitative,
    ranking,
)

_DRAWN = ("selection_rate", "true_positive_rate", "false_positive_rate", "error", "calibration")
_PANEL_WIDTH, _PANEL_TITLE = 170, 105


def _where(table: pd.DataFrame, key: str, wanted: object) -> pd.DataFrame:
    """The lines of the column or segment that is wanted, or else of the first."""
    wanted = table[key].iloc[0] if wanted is None else str(wanted)
    if not (found := table[key] == wanted).any():
        raise InputError(f"There is no {key} {wanted!r}. {suggest(wanted, table[key].unique())}")
    return table[found]


@chart(
    Fairness,
    "figures",
    "Segments whose lines do not overlap differ by more than chance. A dot alone has too few rows for a line.",
)
def figures(result: Fairness, column: str | None = None) -> Spec:
    table = _where(result.table, "column", column)
    segments = list(table["segment"].unique())
    panels: list[Spec] = []
    for figure in ("actual", "predicted", *_DRAWN) if result.selected is None else ("actual", *_DRAWN):
        if len(part := table[table["figure"] == figure]):
            title = result.label(figure) + (": predicted less actual" if figure == "calibration" else "")
            x = {**quantitative("value", None), "axis": {"tickCount": 3}}
            y = {**names("name", segments), "axis": {"labelLimit": 140, "labels": len(panels) % 2 == 0, "grid": True}}
            dots = layer({"type": "circle", "size": 45, "opacity": 1}, x=x, y=y)
            lines = layer("rule", x={**x, "field": "low"}, x2={"field": "high"}, y=y)
            panels.append(
                {
                    "title": {
                        "text": title.capitalize(),
                        "fontSize": 11,
                        "offset": 4,
                        "frame": "group",
                        "limit": _PANEL_TITLE,
                    },
                    "width": _PANEL_WIDTH,
                    "height": ROW_HEIGHT * len(segments),
                    "data": data(part[["value", "low", "high"]].assign(name=part["segment"])),
                    "layer": [dots, lines, *[dashed_line(0)] * (figure == "calibration")],
                }
            )
    of_class = "" if result.selected is None else f" Positive means {result.selected}."
    about = heading(f"Fairness figures by {table['column'].iloc[0]}", f"With 95% intervals.{of_class}")
    return {"title": about, "columns": 2, "concat": panels}


@chart(
    GapParts,
    "parts",
    "The bars add up to the gap. A long one marks a feature that the model relies on and that differs between the two.",
)
def parts(result: GapParts, column: str | None = None, segment: str | None = None, top: int = 10) -> Spec:
    """By default for the segment with the clearest gap."""
    if result.table.empty:
        return nothing("What carries the gap", "There are no two segments to compare.")
    table = _where(_where(result.table, "column", column), "segment", segment)
    first, shown = table.iloc[0], table.head(top).rename(columns={"feature": "name"})[["name", "part", "low", "high"]]
    if len(rest := table.iloc[top:]):
        shown.loc[-1] = [f"{len(rest)} more", rest["part"].sum(), np.nan, np.nan]
    x = quantitative("part", f"part of the gap in {quantity(result.scale, result.output)}")
    colour = {"condition": {"test": "datum.part > 0", "value": RAISES}, "value": LOWERS}
    layers = [
        layer("bar", x=x, color=colour),
        layer({"type": "rule", "color": INK}, x={**x, "field": "low"}, x2={"field": "high"}),
    ]
    title = f"What carries the gap: {first.segment} against {first.reference}"
    gap = f"The mean prediction is {number(abs(first.gap))} {'lower' if first.gap < 0 else 'higher'}."
    shown["name"] = distinct(list(shown["name"]))
    return ranking(title, [f"{gap} With 95% intervals."], shown, layers) | {"width": WIDTH - 20}
