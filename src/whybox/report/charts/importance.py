"""Charts of what matters."""

import numpy as np
import pandas as pd

from whybox.core.formatting import number
from whybox.explain.importance.builtin import ModelImportance
from whybox.explain.importance.overview import Importance, ShapImportance
from whybox.explain.importance.permutation import PermutationImportance
from whybox.explain.linear.coefficients import Coefficients
from whybox.explain.linear.r2_shares import R2Shares
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    GREY,
    INK,
    LOWERS,
    RAISES,
    ROW_HEIGHT,
    TOP,
    WIDTH,
    colours,
    dashed_line,
    data,
    first_of,
    heading,
    layer,
    names,
    quantitative,
    ranking,
)

_VERDICTS = ["clearly above zero", "not clearly above zero"]
_INTERVALS = (
    "The longer the bar, the more the score drops without that feature. A grey one may be noise, or vary by refit."
)
_WHISKER = {"type": "rule", "color": INK}
WEAKEST_BRACKET = 0.5
MAX_OUTPUTS = 12


def _source(result: Importance | PermutationImportance) -> str:
    refits = f" and {result.refits} refits" if result.refits else " alone"
    return f"Lines are 95% intervals, from {result.rows:,} rows{refits}."


def _named(table: pd.DataFrame, top: int, *columns: str) -> pd.DataFrame:
    shown = table.head(top)
    verdict = {"verdict": np.where(shown["above_noise"], *_VERDICTS)} if "above_noise" in shown else {}
    return shown[list(columns)].assign(name=shown["feature"], **verdict)


def _intervals(title: str, result: Importance | PermutationImportance, value: str, top: int) -> Spec:
    table = _named(result.table, top, value, "low", "high")
    layers = [
        layer("bar", x=quantitative(value, result.scale), color=colours("verdict", _VERDICTS, [BLUE, GREY])),
        layer(_WHISKER, x=quantitative("low", result.scale), x2={"field": "high"}),
    ]
    return ranking(title, [f"{_source(result)} {first_of(top, len(result.table))}"], table, layers)


@chart(Importance, "permutation", _INTERVALS)
def overview(result: Importance, top: int = TOP) -> Spec:
    title = "Each feature, shuffled alone" if result.table["cluster"].any() else "What the model relies on"
    return _intervals(title, result, "permutation", top)


@chart(Importance, "ranks", "A line spans the ranks that a feature could hold. Where lines overlap, the order is open.")
def ranks(result: Importance | PermutationImportance, top: int = TOP) -> Spec:
    table = _named(result.table, top, "rank", "rank_low", "rank_high")
    last = int(table["rank_high"].max())
    ticks = sorted({1, *range(0, last + 1, 1 + last // 16)} - {0})
    axis = {
        "type": "quantitative",
        "title": f"rank by {result.scale}",
        "scale": {"domain": [0.5, last + 0.5], "nice": False},
    }
    axis["axis"] = {"values": ticks, "format": "d"}
    colour = colours("verdict", _VERDICTS, [BLUE, GREY])
    span = {"type": "rule", "strokeWidth": 5, "strokeCap": "round", "opacity": 0.4}
    layers = [
        layer(span, x={"field": "rank_low", **axis}, x2={"field": "rank_high"}, color=colour),
        layer({"type": "circle", "size": 55, "opacity": 1}, x={"field": "rank", **axis}, color=colour),
    ]
    return ranking("How sure the order is", [f"{_source(result)} {first_of(top, len(result.table))}"], table, layers)


@chart(Importance, "methods", "Each column ranks the features by one measure. A line of like shades means they agree.")
def methods(result: Importance, top: int = TOP) -> Spec:
    table = result.table
    shown = table[(np.arange(len(table)) < top) | table["methods_disagree"]]
    cells = result.by_method[result.by_method["feature"].isin(shown["feature"])]
    columns = list(cells["method"].unique())
    place = {
        "x": {**names("method", columns), "axis": {"orient": "top", "labelAngle": -30, "labelAlign": "left"}},
        "y": names("feature", list(shown["feature"])),
    }
    shade = {
        **quantitative("share", "share of the measure's total"),
        "scale": {"type": "sqrt", "domain": [0, 1], "range": ["#FFFFFF", "#2B8CBE"], "interpolate": "rgb"},
        "legend": {"format": "%", "values": [0, 0.1, 0.5, 1]},
    }
    disputed = {
        "data": data(shown.loc[shown["methods_disagree"], ["feature"]]),
        **layer({"type": "text", "text": "≠", "color": RAISES, "fontSize": 15, "x": "width", "dx": 10}, y=place["y"]),
    }
    note = "Numbers are ranks, and ≠ marks where the measures disagree."
    return {
        "title": heading("The measures side by side", note, first_of(len(shown), len(table))),
        "width": WIDTH - 60,
        "height": ROW_HEIGHT * len(shown),
        "data": data(cells[["feature", "method", "share", "rank"]]),
        "layer": [
            layer({"type": "rect", "stroke": "white"}, **place, color=shade),
            layer({"type": "text", "color": INK}, **place, text={"field": "rank", "type": "quantitative"}),
            disputed,
        ],
    }


@chart(PermutationImportance, "intervals", _INTERVALS)
def intervals(result: PermutationImportance, top: int = TOP) -> Spec:
    return _intervals(result.title, result, "importance", top)


@chart(
    PermutationImportance,
    "repeats",
    "Boxes show the variation between shuffles alone, a small part of the uncertainty.",
)
def repeats(result: PermutationImportance, top: int = TOP) -> Spec:
    values = pd.DataFrame(result.values, index=list(result.feature_names)).loc[result.table["feature"].head(top)]
    table = values.quantile([0, 0.25, 0.5, 0.75, 1], axis=1).T.set_axis(["least", "q1", "median", "q3", "most"], axis=1)
    layers = [
        dashed_line(0),
        layer(_WHISKER, x=quantitative("least", result.scale), x2={"field": "most"}),
        layer({"type": "bar", "size": 11}, x=quantitative("q1", result.scale), x2={"field": "q3"}),
        layer({"type": "tick", "color": INK, "size": 13}, x=quantitative("median", result.scale)),
    ]
    note = f"Range, quartiles and median of {result.values.shape[1]} repeats. {first_of(top, len(result.table))}"
    return ranking(f"{result.title}, repeat by repeat", [note], table.reset_index(names="name"), layers)


def _shap_bars(result: ShapImportance, order: list[str]) -> tuple[pd.DataFrame, Spec]:
    table = pd.DataFrame(result.values, index=list(result.feature_names), columns=list(result.output_names)).loc[order]
    if table.shape[1] > MAX_OUTPUTS:
        rest = table.iloc[:, MAX_OUTPUTS - 1 :]
        table = table.iloc[:, : MAX_OUTPUTS - 1].assign(**{f"{rest.shape[1]} more classes": rest.sum(axis=1)})
    bars = layer("bar", x=quantitative("value", f"mean |SHAP| ({result.scale})"), color=colours("output", list(table)))
    return table.stack().rename_axis(["name", "output"]).reset_index(name="value"), bars


@chart(ShapImportance, "bar", "How far each feature moves a prediction on average, whether or not that helps.")
def shap_bar(result: ShapImportance, top: int = TOP) -> Spec:
    table, bars = _shap_bars(result, list(result.table["feature"].head(top)))
    ends = _named(result.table, top, "low", "high")
    side, note = names("name", list(ends["name"])), f"Lines are 95% intervals, from {result.rows:,} rows alone."
    whiskers = {
        "data": data(ends),
        **layer(_WHISKER, y=side, x={**bars["encoding"]["x"], "field": "low"}, x2={"field": "high"}),
    }
    return ranking(
        "How far each feature moves predictions",
        [f"{note} {first_of(top, len(result.table))}"],
        table,
        [bars, whiskers],
    )


@chart(ShapImportance, "clustered", "Features joined by a bracket are correlated, and share their importance.")
def shap_clustered(result: ShapImportance, top: int = TOP) -> Spec:
    sizes = result.table.set_index("feature")["importance"].head(top)
    # Each node of the clustering, as its shown features from the top down.
    members = [[name] if name in sizes else [] for name in result.feature_names]
    roots, joined = set(range(len(members))), []
    for left, right, distance, _ in result.linkage[result.linkage[:, 2] <= 1 - WEAKEST_BRACKET]:
        parts = sorted((members[int(left)], members[int(right)]), key=lambda part: -sizes[part].max() if part else 0)
        roots = roots - {int(left), int(right)} | {len(members)}
        members.append(parts[0] + parts[1])
        if all(parts):
            joined.append((members[-1], f"{1 - distance:.2f}"))
    groups = sorted((members[root] for root in sorted(roots) if members[root]), key=lambda group: -sizes[group].max())
    order = [name for group in groups for name in group]
    table, bars = _shap_bars(result, order)
    reach, unit, brackets = sizes.to_dict(), sizes.max() or 1, []
    for group, label in joined:
        at = max(reach[name] for name in group) + 0.05 * unit
        brackets.append((group[0], group[-1], at - 0.025 * unit, at, at + 0.13 * unit, label))
        reach |= dict.fromkeys(group, at + 0.11 * unit)
    marks = data(pd.DataFrame(brackets, columns=["first", "last", "inner", "at", "outer", "label"]))
    x, first, last = bars["encoding"]["x"], names("first", order), names("last", order)
    drawn = [
        layer(_WHISKER, x={**x, "field": "at"}, y=first, y2={"field": "last"}),
        *(layer(_WHISKER, x={**x, "field": "inner"}, x2={"field": "at"}, y=end) for end in (first, last)),
        layer(
            {"type": "text", "color": INK, "fontSize": 10, "align": "right", "dy": 8},
            x={**x, "field": "outer"},
            y=first,
            text={"field": "label"},
        ),
    ]
    note = f"Brackets give associations of {WEAKEST_BRACKET} or more. {first_of(top, len(result.table))}"
    layers = [bars, *({"data": marks, **each} for each in drawn if brackets)]
    return ranking("Mean |SHAP|, with related features together", [note], table, layers, order=order)


@chart(ModelImportance, "bar", "What the trees gained from each feature in training.")
def own(result: ModelImportance, top: int = TOP) -> Spec:
    bars = layer("bar", x={**quantitative("importance", result.scale), "axis": {"format": "%"}})
    note = f"From the training rows: it rewards overfitting. {first_of(top, len(result.table))}"
    return ranking("The model's own importance", [note], _named(result.table, top, "importance"), [bars])


@chart(Coefficients, "effects", "The change in the prediction per standard deviation, or against a reference level.")
def effects(result: Coefficients, top: int = 25) -> Spec:
    table, unit = result.table, result.table["sd"].fillna(1)
    contrast = np.where(table["sd"].isna(), table["contrast"], [number(sd, signed=True) for sd in table["sd"]])
    shown = pd.DataFrame({"name": table["feature"] + ": " + contrast, "output": table["output"]}).assign(
        **{name: table[name] * unit for name in ("estimate", "low", "high")}
    )
    # A rare level has a large and noisy coefficient, so the features that move most predictions come first.
    weight = table["feature"].map(result.by_feature.groupby("feature")["squared"].sum())
    size = shown["estimate"].abs().groupby(shown["name"]).transform("max")
    ranked = shown.assign(feature=table["feature"], weight=weight, size=size).drop_duplicates("name")
    ranked = ranked.sort_values(["weight", "feature", "size"], ascending=False)
    order = list((ranked if len(ranked) <= top else ranked.groupby("feature").head(4))["name"].head(top))
    outputs = list(table["output"].unique())[:MAX_OUTPUTS]
    shown = shown[shown["name"].isin(order) & shown["output"].isin(outputs)]
    x, colour = quantitative("estimate", f"change in {result.scale}"), colours("output", outputs)
    if len(outputs) == 1:
        colour = {"condition": {"test": "datum.estimate > 0", "value": RAISES}, "value": LOWERS}
    layers = [dashed_line(0), layer({"type": "circle", "size": 50, "opacity": 0.9}, x=x, color=colour)]
    if known := shown["low"].notna().any():
        layers.append(layer("rule", x={**x, "field": "low"}, x2={"field": "high"}, color=colour))
    notes = [
        "+n is one standard deviation, in the feature's own unit." + " Lines are 95% intervals." * bool(known),
        f"{len(order)} of {len(ranked):,} terms: the largest of the main features." * (len(order) < len(ranked)),
        first_of(len(outputs), table["output"].nunique(), "classes"),
    ]
    spec = ranking("Coefficients", notes, shown, layers, order=order)
    for each in spec.get("layer", [])[1:]:
        each["encoding"]["y"] = {**each["encoding"]["y"], "axis": {"labelLimit": 250}}
    return spec | {"width": WIDTH - 90}


@chart(R2Shares, "shares", "Each feature's part of the explained variance. The three differ where features overlap.")
def shares(result: R2Shares, top: int = 15) -> Spec:
    kinds = ["lmg", "pratt", "car"]
    table = _named(result.table, top, *kinds).melt("name", var_name="kind")
    bars = layer(
        "bar", x=quantitative("value", "R²"), yOffset={"field": "kind", "sort": kinds}, color=colours("kind", kinds)
    )
    note = f"The shares of each kind add up to R² = {result.r2:.3f}. {first_of(top, len(result.table))}"
    return ranking("Shares of R²", [note], table, [bars], height=26)
