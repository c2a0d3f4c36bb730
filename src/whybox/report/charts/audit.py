"""Charts of an audit and of its evidence."""

import numpy as np
import pandas as pd

from whybox.audit.results import (
    AgainstLimits,
    Audit,
    AuditEvidence,
    OverlaidCurves,
    OverlaidShares,
    PairedScores,
    RelianceChange,
)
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
    names,
    quantitative,
)

STATUSES = {
    "failed": VERMILION,
    "crashed": INK,
    "unchecked": PINK,
    "warned": ORANGE,
    "waived": BLUE,
    "passed": GREEN,
}
MAX_CHECKS = 40
FURTHEST = 5  # a bar stops at this multiple of its limit, so that the others can still be seen


def _colours(field: str, colours: dict[str, str]) -> Spec:
    scale = {"domain": list(colours), "range": list(colours.values())}
    return {"field": field, "type": "nominal", "scale": scale, "title": None}


def _versions(shown: pd.Series) -> Spec:
    colours = {"champion": BLUE, "challenger": ORANGE}
    return _colours("version", {name: colour for name, colour in colours.items() if name in set(shown)})


def _titled(result: AuditEvidence, table: pd.DataFrame, *notes: str) -> Spec:
    return {"title": {"text": result.title, "subtitle": [*result.notes, *notes]}, "data": data(table), "width": WIDTH}


def _sides(table: pd.DataFrame, *kept: str) -> pd.DataFrame:
    return table.melt(list(kept), ["champion", "challenger"], var_name="version")


@chart(Audit, "checks", "Each point is a check's value as a multiple of its limit: right of the line is a breach.")
def checks(result: Audit) -> Spec:
    measured = [check for check in result.checks if check.limit or check.status != "passed"]
    table = pd.DataFrame(
        [
            (": ".join([check.code, *check.features[:1]]), check.status, float(np.clip(check.excess, 0, FURTHEST)))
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


@chart(RelianceChange, "reliance", "The challenger's point should lie in the grey band, which retraining explains.")
def reliance(result: RelianceChange) -> Spec:
    table, title = _sides(result.table, "name", "low", "high"), f"typical move of the prediction ({result.scale})"
    return _titled(result, table) | {
        "height": {"step": ROW_HEIGHT},
        "encoding": {"y": names("name", result.table["name"].tolist())},
        "layer": [
            {
                "mark": {"type": "bar", "color": "#DDE2E6"},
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
    gaps = table[table["position"].isna()]
    at_gaps = ", ".join(f"{row.version} {row.effect:+.3g}" for row in gaps.itertuples())
    return _titled(result, table.dropna(), *[f"Where it is missing: {at_gaps}."] * bool(at_gaps)) | {
        "width": WIDE,
        "height": 200,
        "mark": {"type": "line", "point": True},
        "encoding": {"x": quantitative("position", result.feature, zero=False), "y": effect, "color": colour},
    }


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
