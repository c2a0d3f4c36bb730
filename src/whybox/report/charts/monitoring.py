"""Charts of monitored batches."""

import numpy as np

from whybox.core.formatting import number
from whybox.monitor.shift import Shift
from whybox.monitor.watch import Batches
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    GREY,
    INK,
    LOWERS,
    RAISES,
    VERMILION,
    WIDE,
    colours,
    dashed_line,
    data,
    heading,
    in_turn,
    layer,
    quantitative,
    ranking,
)

MAX_PARTS = 12
KINDS = {"estimated": BLUE, "estimated, with an alarm": VERMILION, "real": INK}


@chart(Batches, "batches", "Each batch's estimated score with its 95% interval, and the real one where labels came.")
def batches(result: Batches) -> Spec:
    table = result.table.drop(columns="alarm")
    table["kind"] = np.where(table["verdict"] == "pass", *list(KINDS)[:2])
    when = in_turn("batch", table["batch"].tolist())
    colour = colours("kind", list(KINDS), list(KINDS.values()))

    def score(field: str) -> Spec:
        return quantitative(field, result.scale, zero=False)

    alarms = table[table["verdict"] != "pass"]
    return {
        "title": heading(
            f"{result.scale} by batch",
            f"Dashed: {number(result.held_out)}, on the held-out rows that the version stored.",
        ),
        "width": WIDE,
        "height": 200,
        "data": data(table),
        "layer": [
            {"data": data(alarms), **layer({"type": "rect", "color": VERMILION, "opacity": 0.1}, x=when)},
            {
                "data": data(table.head(1).assign(held_out=result.held_out)),
                **layer({"type": "rule", "color": GREY, "strokeDash": [3, 3]}, y=score("held_out")),
            },
            layer("rule", x=when, y=score("low"), y2={"field": "high"}, color=colour),
            layer({"type": "circle", "size": 60, "opacity": 1}, x=when, y=score("estimated"), color=colour),
            {
                "data": data(table.assign(kind="real")),
                **layer(
                    {"type": "point", "shape": "diamond", "size": 70, "opacity": 1},
                    x=when,
                    y=score("real"),
                    color=colour,
                ),
            },
        ],
    }


@chart(Shift, "parts", "How far each feature has moved the mean prediction. The parts add up to the whole change.")
def parts(result: Shift) -> Spec:
    table, rest = result.table.head(MAX_PARTS).rename(columns={"feature": "name"}), result.table["part"][MAX_PARTS:]
    if len(rest):
        table.loc[len(table)] = {"name": f"({len(rest):,} others)", "part": rest.sum(), "change": ""}
    table["way"] = np.where(table["part"] > 0, "raises it", "lowers it")
    scale = result.scale if result.scale == result.output else f"{result.scale} of {result.output}"
    size = quantitative("part", scale)
    # Each feature's own change stands on the empty side of its bar.
    texts = [
        layer(
            {
                "type": "text",
                "align": align,
                "dx": dx,
                "fontSize": 10,
                "color": INK,
                "limit": {"expr": "width / 2 - 8"},
            },
            x={"datum": 0, "type": "quantitative"},
            text={"field": "change"},
        )
        | {"transform": [{"filter": {"field": "way", "equal": way}}]}
        for way, align, dx in (("raises it", "right", -4), ("lowers it", "left", 4))
    ]
    reach = float(table["part"].abs().max()) or 1.0
    size["scale"] = {"domain": [-reach, reach]}
    bars = layer("bar", x=size, color=colours("way", ["raises it", "lowers it"], [RAISES, LOWERS]))
    moved = f"From {number(result.before)} on the held-out rows to {number(result.after)}, in {scale}."
    return ranking("What moved the mean prediction", [moved], table, [bars, *texts, dashed_line(0)])
