"""Charts of how good a model is."""

import pandas as pd

from whybox.explain.importance import Calibration, Confusion, Residuals, Scores, SegmentScores, ThresholdCurves
from whybox.report.charts.ranking import colours, first_of, heading, layer, lines, upright
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import GREY, INK, SKY, VERMILION, WIDTH, data, names, number

MAX_CURVES = 9
MAX_POINTS = 600
_DASHED = {"type": "line", "color": GREY, "strokeDash": [3, 3], "strokeWidth": 1}
_DOT = {"type": "circle", "size": 45, "opacity": 1}


def _share(field: str, title: str) -> Spec:
    return {**number(field, title), "scale": {"domain": [0, 1]}}


def _guide(x: Spec, y: Spec, xs: list[float], ys: list[float]) -> Spec:
    return {"data": data(pd.DataFrame({x["field"]: xs, y["field"]: ys})), **layer(_DASHED, x=x, y=y)}


def _plane(title: Spec, table: pd.DataFrame, layers: list[Spec]) -> Spec:
    return {"title": title, "width": WIDTH + 20, "height": 300, "data": data(table), "layer": layers}


def _short(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:#.3g}".rstrip(".")


@chart(Scores, "table", "Each score with its 95% interval, beside that of predicting the same for every row.")
def scores(result: Scores) -> Spec:
    table = result.table
    columns = {
        "model": table["value"].map(_short),
        "95% interval": (table["low"].map(_short) + " to " + table["high"].map(_short)).mask(table["low"].isna(), "–"),
        "constant": table["constant"].map(_short),
        "better is": table["greater_is_better"].map({True: "higher", False: "lower"}),
    }
    cells = pd.DataFrame({"name": table["label"], **columns}).melt("name", var_name="column")
    bare = {"domain": False, "ticks": False, "labelFontWeight": "bold"}
    text = layer(
        {"type": "text", "color": INK},
        x={**names("column", list(columns)), "axis": {"orient": "top", "labelAngle": 0, **bare}},
        y={**names("name", list(table["label"])), "axis": bare},
        text={"field": "value"},
    )
    return lines("Scores", [f"On {result.rows:,} rows."], cells, [text], height=20) | {"width": 420}


@chart(SegmentScores, "scores", "A segment whose line misses the dashed overall score is served better or worse.")
def segments(result: SegmentScores, top: int = 60) -> Spec:
    table = result.table.head(top)
    name = [f"{row.column}: {row.segment} ({row.rows:,})" for row in table.itertuples()]
    x = number("value", result.scale, zero=False)
    layers = [layer(_DOT, x=x), layer("rule", x={**x, "field": "low"}, x2={"field": "high"})]
    for each in layers:
        each["encoding"]["y"] = {**names("name", name), "axis": {"labelLimit": 250}}
    layers += [upright(result.overall)] * bool(pd.notna(result.overall))
    notes = [
        "With rows in brackets, and 95% intervals. No dot: the score is not defined.",
        first_of(top, len(result.table), "segments"),
    ]
    shown = table[["value", "low", "high"]].assign(name=name)
    return lines("Scores by segment", notes, shown, layers) | {"width": WIDTH - 90}


def _curves(result: ThresholdCurves, title: str, area: str, x: tuple[str, str], y: tuple[str, str]) -> Spec:
    areas = result.areas.head(MAX_CURVES)
    labels = [f"{value:.3f}  {output}" for output, value in zip(areas["output"], areas[area], strict=True)]
    parts = []
    for at, output in enumerate(areas["output"]):
        curve = result.table[result.table["output"] == output]
        step = 1 + len(curve) * len(areas) // MAX_POINTS
        curve = curve.iloc[sorted({*range(0, len(curve), step), len(curve) - 1})]
        parts.append(pd.DataFrame({"k": at, "x": curve[x[0]], "y": curve[y[0]], "n": range(len(curve))}).round(4))
    across, up, colour = _share("x", x[1]), _share("y", y[1]), colours("label", labels)
    key = {"data": data(pd.DataFrame({"k": range(len(labels)), "label": labels})), "key": "k", "fields": ["label"]}
    mark = {"type": "line", "interpolate": "linear" if area == "roc_auc" else "step-before"}
    layers = [
        {
            "transform": [{"lookup": "k", "from": key}],
            **layer(mark, x=across, y=up, color=colour, order={"field": "n", "type": "quantitative"}),
        }
    ]
    if area == "roc_auc" or len(areas) == 1:
        layers.append(_guide(across, up, [0, 1], [0, 1] if area == "roc_auc" else [areas["prevalence"].iloc[0]] * 2))
    what = "ROC AUC" if area == "roc_auc" else "Average precision"
    note = f"{what} {areas[area].iloc[0]:.3f} for {areas['output'].iloc[0]}. Dashed: guessing."
    if len(areas) > 1:
        note = f"Each class against the rest, with its {what[0].lower() + what[1:] if area != 'roc_auc' else what}."
    return _plane(heading(title, note, first_of(MAX_CURVES, len(result.areas), "classes")), pd.concat(parts), layers)


@chart(ThresholdCurves, "roc", "The nearer the top left corner, the better the model ranks the rows.")
def roc(result: ThresholdCurves) -> Spec:
    x, y = ("false_positive_rate", "false positive rate"), ("recall", "true positive rate (recall)")
    return _curves(result, "ROC curve", "roc_auc", x, y)


@chart(ThresholdCurves, "precision_recall", "What share of the calls is right, for each share of the class found.")
def precision_recall(result: ThresholdCurves) -> Spec:
    return _curves(
        result, "Precision and recall", "average_precision", ("recall", "recall"), ("precision", "precision")
    )


@chart(Calibration, "calibration", "On the dashed line, a predicted probability can be taken at its word.")
def calibration(result: Calibration) -> Spec:
    outputs = list(result.table["output"].unique())
    table = result.table[result.table["output"].isin(outputs[:MAX_CURVES])].drop(columns=["share", "rows"])
    x = _share("predicted", "predicted probability" + f" of {outputs[0]}" * (len(outputs) == 1))
    y, colour = _share("observed", "observed share"), colours("output", outputs[:MAX_CURVES])
    layers = [
        _guide(x, y, [0, 1], [0, 1]),
        layer({"type": "line", "strokeWidth": 1}, x=x, y=y, color=colour),
        layer("rule", x=x, y={**y, "field": "low"}, y2={"field": "high"}, color=colour),
        layer(_DOT, x=x, y=y, color=colour),
    ]
    note = f"Mean gap {result.error:.3f}. Upright lines are 95% intervals."
    return _plane(heading("Calibration", note, first_of(MAX_CURVES, len(outputs), "classes")), table, layers)


@chart(Confusion, "matrix", "Each line shows what the rows of one class were called. The diagonal is right.")
def confusion(result: Confusion, top: int = 15) -> Spec:
    commonest = sorted((-result.values.sum(axis=1)).argsort(kind="stable")[:top])
    classes, cells = [result.class_names[at] for at in commonest], result.frame()
    cells = cells[cells["actual"].isin(classes) & cells["predicted"].isin(classes) & (cells["count"] > 0)]
    side = min(90, (WIDTH - 20) // len(classes))
    upright_labels = max(map(len, classes)) * 6.5 > side
    place = {
        "x": {**names("predicted", classes), "title": "predicted", "axis": {"labelAngle": -90 * upright_labels}},
        "y": {**names("actual", classes), "title": "actual"},
    }
    shade = {
        **number("share", "share of the actual class"),
        "scale": {"domain": [0, 1], "range": ["#F4F8FB", SKY], "interpolate": "rgb"},
        "legend": {"format": "%", "values": [0, 0.5, 1]},
    }
    count = {"field": "count", "type": "quantitative", "format": ",.6~r" if side > 40 else ".2~s"}
    cut = f"The {top} commonest of {len(result.class_names)} classes." * (top < len(result.class_names))
    return {
        "title": heading("Confusion matrix", f"In {result.scale}; {result.method}.", cut),
        "width": side * len(classes),
        "height": side * len(classes),
        "data": data(cells),
        "layer": [
            layer({"type": "rect", "stroke": "white"}, **place, color=shade),
            layer({"type": "text", "color": INK, "fontSize": min(12, side // 2.4)}, **place, text=count),
        ],
    }


def _along_predictions(result: Residuals, title: str, field: str, label: str) -> Spec:
    unit = "" if result.scale == "prediction" else f" {result.scale}"
    x, y = number("predicted", f"predicted{unit}", zero=False), number(field, label.format(unit), zero=False)
    predicted = pd.concat([result.points["predicted"], result.table["predicted"]])
    ends, bins = [predicted.min(), predicted.max()], data(result.table)
    layers = [
        layer({"type": "circle", "size": 14, "opacity": 0.35}, x=x, y=y),
        _guide(x, y, ends, ends if field == "actual" else [0, 0]),
        {"data": bins, **layer({"type": "line", "color": VERMILION}, x=x, y=y)},
    ]
    note = "The red line is the mean."
    if field == "residual":
        band = {"type": "area", "color": VERMILION, "opacity": 0.15}
        layers.append({"data": bins, **layer(band, x=x, y={**y, "field": "residual_10"}, y2={"field": "residual_90"})})
        note = "The red line is the mean, and its band holds 80% of the rows."
    thinned = f"Dots are {len(result.points):,} of {result.rows:,} rows." * (len(result.points) < result.rows)
    return _plane(heading(title, f"{note} {thinned}"), result.points[["predicted", field]], layers)


@chart(Residuals, "actual", "Dots on the dashed line are predicted exactly. A red line that leaves it shows a bias.")
def actual(result: Residuals) -> Spec:
    return _along_predictions(result, "Actual against predicted", "actual", "actual{}")


@chart(Residuals, "residuals", "A good model leaves a level band about zero. A funnel means that errors grow.")
def residuals(result: Residuals) -> Spec:
    return _along_predictions(result, "Residuals", "residual", "actual less predicted{}")
