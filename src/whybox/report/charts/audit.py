"""Charts of an audit and of its evidence."""

import numpy as np
import pandas as pd

from whybox.audit.backtest import Backtest
from whybox.audit.results import (
    AgainstLimits,
    Audit,
    AuditEvidence,
    ByPeriod,
    OverlaidCurves,
    OverlaidShares,
    PairedScores,
    RelianceChange,
)
from whybox.report.charts.feature_axes import SHADED, line_of
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    ROW_HEIGHT,
    VERMILION,
    WIDE,
    WIDTH,
    data,
    heading,
    in_turn,
    layer,
    names,
    quantitative,
)

STATUSES = {
    "failed": VERMILION,
    "crashed": INK,
    "unchecked": PINK,
    "warned": ORANGE,
    "follows": GREY,
    "waived": BLUE,
    "passed": GREEN,
}
BAND = "#DDE2E6"
MAX_CHECKS = 40
FURTHEST = 5  # a bar stops at this multiple of its limit, so that the others can still be seen


def _colours(field: str, colours: dict[str, str]) -> Spec:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return {"field": field, "type": "nominal", "scale": scale, "title": None}


def _versions(shown: pd.Series) -> Spec:
    colours = {"champion": BLUE, "challenger": ORANGE, "stand-in": ORANGE}
    return _colours("version", {name: colour for name, colour in colours.items() if name in set(shown)})


def _titled(result: AuditEvidence, table: pd.DataFrame, *notes: str) -> Spec:
    return {"title": {"text": result.title, "subtitle": [*result.notes, *notes]}, "data": data(table), "width": WIDTH}


def _sides(table: pd.DataFrame, *kept: str) -> pd.DataFrame:
    return table.melt(list(kept), ["champion", "challenger"], var_name="version")


@chart(Audit, "checks", "Each point is a check's value as a multiple of its limit: right of the line is a breach.")
def checks(result: Audit) -> Spec:
    measured = [check for check in result.checks if check.limit or check.severity in ("error", "warning")]
    table = pd.DataFrame(
        [
            (
                ": ".join([check.code, *check.features[:1]]),
                "follows" if check.cause else check.status,
                float(np.clip(check.excess, 0, FURTHEST)),
            )
            for check in measured[:MAX_CHECKS]
        ],
        columns=["name", "status", "excess"],
    ).drop_duplicates("name")
    subtitle = [f"Points stop at {FURTHEST}. A check without a number stands on the line."]
    subtitle += [f"The first {MAX_CHECKS} of {len(measured)} checks."] * (len(measured) > MAX_CHECKS)
    shown = {status: colour for status, colour in STATUSES.items() if status in set(table["status"])}
    return {
        "title": {"text": f"Audit: {result.verdict}", "subtitle": subtitle},
        "data": data(table),
        "width": WIDTH - 40,
        "height": {"step": ROW_HEIGHT},
        "layer": [
            {"mark": {"type": "rule", "color": GREY}, "encoding": {"x": {"datum": 1, "type": "quantitative"}}},
            {
                "mark": {"type": "circle", "size": 80, "opacity": 1},
                "encoding": {
                    "y": names("name", table["name"].tolist()) | {"axis": {"labelLimit": 215, "grid": True}},
                    "x": quantitative("excess", "value as a multiple of its limit"),
                    "color": _colours("status", shown),
                },
            },
        ],
    }


@chart(AgainstLimits, "limits", "Each bar is what was seen, and the black mark is its limit.")
def limits(result: AgainstLimits) -> Spec:
    table, most = result.table, FURTHEST * result.table["limit"].max() or 1
    cut = [f"Bars stop at {most:.3g}."] * bool((table["value"] > most).any())
    table = table.assign(
        value=table["value"].clip(upper=most),
        state=np.where(table["value"] > table["limit"], "over its limit", "within its limit"),
    )
    colours = _colours("state", {"within its limit": BLUE, "over its limit": VERMILION})
    return _titled(result, table, *cut) | {
        "height": {"step": ROW_HEIGHT},
        "encoding": {"y": names("name", table["name"].tolist())},
        "layer": [
            {"mark": "bar", "encoding": {"x": quantitative("value", result.scale), "color": colours}},
            {
                "mark": {"type": "tick", "color": INK, "thickness": 2},
                "encoding": {"x": quantitative("limit", result.scale)},
            },
        ],
    }


@chart(RelianceChange, "reliance", "The orange point should lie in the grey band, which retraining explains.")
def reliance(result: RelianceChange) -> Spec:
    table, title = _sides(result.table, "name", "low", "high"), f"typical move of the prediction ({result.scale})"
    table["version"] = table["version"].replace("challenger", result.judged)
    return _titled(result, table) | {
        "height": {"step": ROW_HEIGHT},
        "encoding": {"y": names("name", result.table["name"].tolist())},
        "layer": [
            {
                "mark": {"type": "bar", "color": BAND},
                "encoding": {"x": quantitative("low", title), "x2": {"field": "high"}},
            },
            {
                "mark": {"type": "circle", "size": 70, "opacity": 0.9},
                "encoding": {"x": quantitative("value", title), "color": _versions(table["version"])},
            },
        ],
    }


@chart(OverlaidCurves, "curves", "How each version's prediction moves with the feature, about its own average.")
def curves(result: OverlaidCurves) -> Spec:
    table, effect = result.table, quantitative("effect", f"change in {result.scale}")
    colour = _versions(table["version"])
    if table["position"].isna().all():
        return _titled(result, table) | {
            "height": {"step": ROW_HEIGHT},
            "mark": {"type": "circle", "size": 70, "opacity": 0.9},
            "encoding": {
                "y": names("label", table["label"].unique().tolist()) | {"axis": {"grid": True}},
                "x": effect,
                "color": colour,
            },
        }
    missing = table[table["position"].isna()]
    at_missing = ", ".join(f"{row.version} {row.effect:+.3g}" for row in missing.itertuples())
    table = table.dropna()
    # The points are quantiles, so a step far longer than the others crosses a stretch with hardly a row.
    steps = table.groupby("version")["position"].diff()
    is_gap = (steps > 4 * steps.median()) & (steps > np.ptp(table["position"]) / 4)
    at, part = table["position"], is_gap.groupby(table["version"]).cumsum()
    bulk = at[part == part.mode()[0]]
    line = line_of("numeric", (at.min(), at.max()), (bulk.min(), bulk.max()), bool((at % 1 == 0).all()))
    x = quantitative("position", result.feature) | {"scale": line.scale, "axis": line.ticks}
    notes = [f"Where it is missing: {at_missing}."] * bool(at_missing) + [SHADED] * len(line.shades)
    drawn = layer({"type": "line", "point": True}, x=x, y=effect, color=colour, detail={"field": "part"})
    size = {"width": WIDE - 10, "height": 200}
    return _titled(result, table.assign(part=part), *notes) | size | {"layer": [*line.shades, drawn]}


@chart(PairedScores, "scores", "A score fails when its whole interval lies left of the red mark, the tolerance.")
def scores(result: PairedScores) -> Spec:
    table, title = result.table.assign(floor=-result.table["tolerance"]), f"gain in {result.scale} (right is better)"
    return _titled(result, table) | {
        "width": WIDTH - 60,
        "height": {"step": ROW_HEIGHT + 4},
        "layer": [
            {"mark": {"type": "rule", "color": GREY}, "encoding": {"x": {"datum": 0, "type": "quantitative"}}},
            {
                "encoding": {"y": names("name", table["name"].tolist()) | {"axis": {"labelLimit": 230}}},
                "layer": [
                    {
                        "mark": {"type": "rule", "strokeWidth": 2},
                        "encoding": {"x": quantitative("low", title), "x2": {"field": "high"}},
                    },
                    {
                        "mark": {"type": "circle", "size": 70, "opacity": 1},
                        "encoding": {"x": quantitative("gain", title)},
                    },
                    {
                        "mark": {"type": "tick", "color": VERMILION, "thickness": 2},
                        "encoding": {"x": quantitative("floor", title)},
                    },
                ],
            },
        ],
    }


@chart(OverlaidShares, "shares", "The share of rows with each value, for the champion and for the challenger.")
def shares(result: OverlaidShares) -> Spec:
    table = _sides(result.table, "label")
    return _titled(result, table) | {
        "height": {"step": ROW_HEIGHT + 4, "for": "position"},
        "mark": "bar",
        "encoding": {
            "y": names("label", result.table["label"].unique().tolist()),
            "yOffset": {"field": "version", "sort": ["champion", "challenger"]},
            "x": quantitative("value", result.scale) | {"axis": {"format": "%"}},
            "color": _versions(table["version"]),
        },
    }


@chart(ByPeriod, "periods", "The figure in each earlier period. The new rows should lie in the grey band.")
def by_period(result: ByPeriod) -> Spec:
    table = result.table.assign(rows=np.where(result.table["is_new"], "new rows", "earlier"))
    ends = np.array([*table["value"], result.low, result.high])
    least, most = np.nanmin(ends), np.nanmax(ends)
    least, most = least - (most - least) / 10 * (least != 0), most + (most - least) / 10
    band = {"low": np.nan_to_num(result.low, nan=least), "high": np.nan_to_num(result.high, nan=most)}
    scale = {"domain": [float(least), float(most)], "nice": False, "zero": False}
    axis = {
        "title": None,
        "scale": scale,
        "type": "quantitative",
        "axis": {"format": "%"} if result.scale == "share" else {},
    }
    period = in_turn("period", table["period"].tolist())
    colour = _colours("rows", {"earlier": BLUE, "new rows": VERMILION})
    return _titled(result, table) | {
        "title": heading(result.title),
        "width": WIDE,
        "height": 180,
        "layer": [
            {
                "data": data(pd.DataFrame([band])),
                **layer({"type": "rect", "color": BAND}, y=axis | {"field": "low"}, y2={"field": "high"}),
            },
            layer({"type": "line", "color": GREY}, x=period, y=axis | {"field": "value"}),
            layer({"type": "circle", "size": 60, "opacity": 1}, x=period, y=axis | {"field": "value"}, color=colour),
        ],
    }


@chart(
    Backtest, "backtest", "Above: each past period against its limit. Below: the share of each fault that is caught."
)
def backtest(result: Backtest) -> Spec:
    periods = result.periods.assign(excess=result.periods["excess"].clip(upper=FURTHEST))
    when = in_turn("period", periods["period"].tolist())
    height = quantitative("excess", "worst figure, as a multiple of its limit")
    failed = int((periods["verdict"] == "fail").sum())
    cut = [f"Bars stop at {FURTHEST}."] * bool((periods["excess"] >= FURTHEST).any())
    above = {
        "title": heading(f"{failed} of {len(periods)} past periods would have failed", *cut),
        "data": data(periods[["period", "excess", "verdict", "column"]].fillna({"column": ""})),
        "width": WIDE,
        "height": 180,
        "layer": [
            layer("bar", x=when, y=height, color=_colours("verdict", {"pass": BLUE, "fail": VERMILION})),
            layer({"type": "text", "angle": 270, "align": "left", "dx": 4}, x=when, y=height, text={"field": "column"}),
            layer({"type": "rule", "color": INK}, y={"datum": 1, "type": "quantitative"}),
        ],
    }
    if result.faults.empty:
        return above
    faults = result.faults.fillna({"column": "(rows)"})
    faults = faults.assign(
        share=faults["caught"] / faults["tried"], text=faults["caught"].astype(str) + "/" + faults["tried"].astype(str)
    )
    cell = {
        "x": names("column", faults["column"].unique().tolist()) | {"axis": {"labelAngle": -45}},
        "y": names("fault", faults["fault"].unique().tolist()),
    }
    fill = quantitative("share", None) | {"scale": {"domain": [0, 1], "range": ["#F2B38F", "#CFE5F3"]}, "legend": None}
    below = {
        "title": heading("Faults put into the latest periods: caught, of those tried"),
        "data": data(faults),
        "width": WIDE,
        "height": {"step": ROW_HEIGHT},
        "layer": [
            layer({"type": "rect", "stroke": "white"}, **cell, color=fill),
            layer("text", **cell, text={"field": "text"}),
        ],
    }
    return {"vconcat": [above, below], "resolve": {"scale": {"color": "independent"}}}
