"""Charts of how good a model is: by itself, among the candidates, and across its versions."""

import numpy as np
import pandas as pd

from whybox.core.formatting import number
from whybox.explain.diagnostics import Calibration, Confusion, Residuals, ThresholdCurves
from whybox.explain.scores import Scores, SegmentScores
from whybox.models.leaderboard import Leaderboard
from whybox.models.settings import BASELINE
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    GREY,
    INK,
    SKY,
    VERMILION,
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
from whybox.storage.version_history import History

MAX_CURVES = 9
MAX_CURVE_POINTS = 600
_DASHED = {"type": "line", "color": GREY, "strokeDash": [3, 3], "strokeWidth": 1}
_DOT = {"type": "circle", "size": 45, "opacity": 1}
STANDINGS = {"winner": BLUE, "within noise of it": SKY, "clearly behind": GREY}
MAX_VERSIONS, MAX_HISTORY_FEATURES = 24, 15
VERDICTS = {"pass": (BLUE, "circle"), "fail": (VERMILION, "triangle-down"), "not audited": (GREY, "square")}


def _share(field: str, title: str) -> Spec:
    return {**quantitative(field, title), "scale": {"domain": [0, 1]}}


def _guide(x: Spec, y: Spec, xs: list[float], ys: list[float]) -> Spec:
    return {"data": data(pd.DataFrame({x["field"]: xs, y["field"]: ys})), **layer(_DASHED, x=x, y=y)}


def _plane(title: Spec, table: pd.DataFrame, layers: list[Spec]) -> Spec:
    return {"title": title, "width": WIDTH + 20, "height": 300, "data": data(table), "layer": layers}


@chart(Scores, "table", "Each score with its 95% interval, beside that of predicting the same for every row.")
def scores(result: Scores) -> Spec:
    table = result.table
    columns = {
        "model": table["value"].map(number),
        "95% interval": (table["low"].map(number) + " to " + table["high"].map(number)).mask(table["low"].isna(), "–"),
        "constant": table["constant"].map(number),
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
    return ranking("Scores", [f"On {result.rows:,} rows."], cells, [text], height=20) | {"width": 420}


@chart(
    SegmentScores,
    "scores",
    "A segment whose line misses the dashed overall score does better or worse than the rest.",
)
def segments(result: SegmentScores, top: int = 60) -> Spec:
    table = result.table.head(top)
    name = [f"{row.column}: {row.segment} ({row.rows:,})" for row in table.itertuples()]
    x = quantitative("value", result.scale, zero=False)
    layers = [layer(_DOT, x=x), layer("rule", x={**x, "field": "low"}, x2={"field": "high"})]
    for each in layers:
        each["encoding"]["y"] = {**names("name", name), "axis": {"labelLimit": 250}}
    layers += [dashed_line(result.overall)] * bool(pd.notna(result.overall))
    notes = [
        "With rows in brackets, and 95% intervals. No dot: the score is not defined.",
        first_of(top, len(result.table), "segments"),
    ]
    shown = table[["value", "low", "high"]].assign(name=name)
    return ranking("Scores by segment", notes, shown, layers) | {"width": WIDTH - 90}


def _curves(result: ThresholdCurves, title: str, area: str, x: tuple[str, str], y: tuple[str, str]) -> Spec:
    areas = result.areas.head(MAX_CURVES)
    labels = [f"{value:.3f}  {output}" for output, value in zip(areas["output"], areas[area], strict=True)]
    parts = []
    for at, output in enumerate(areas["output"]):
        curve = result.table[result.table["output"] == output]
        step = 1 + len(curve) * len(areas) // MAX_CURVE_POINTS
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


@chart(ThresholdCurves, "precision_recall", "Precision at each level of recall. The higher the curve, the better.")
def precision_recall(result: ThresholdCurves) -> Spec:
    return _curves(
        result, "Precision and recall", "average_precision", ("recall", "recall"), ("precision", "precision")
    )


@chart(Calibration, "calibration", "On the dashed line, a predicted probability equals the observed rate.")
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
    note = f"Mean calibration error {result.error:.3f}. Vertical lines are 95% intervals."
    return _plane(heading("Calibration", note, first_of(MAX_CURVES, len(outputs), "classes")), table, layers)


@chart(Confusion, "matrix", "Rows are actual classes and columns predicted ones. The diagonal is correct.")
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
        **quantitative("share", "share of the actual class"),
        "scale": {"domain": [0, 1], "range": ["#F4F8FB", SKY], "interpolate": "rgb"},
        "legend": {"format": "%", "values": [0, 0.5, 1]},
    }
    count = {"field": "count", "type": "quantitative", "format": ",.6~r" if side > 40 else ".2~s"}
    cut = f"The {top} most common of {len(result.class_names)} classes." * (top < len(result.class_names))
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
    x, y = (
        quantitative("predicted", f"predicted{unit}", zero=False),
        quantitative(field, label.format(unit), zero=False),
    )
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
    return _along_predictions(result, "Residuals", "residual", "actual minus predicted{}")


@chart(Leaderboard, "scores", "Large dots are mean scores and ticks are single folds. Close rows are a toss-up.")
def leaderboard(result: Leaderboard) -> Spec:
    table = result.frame()
    table["standing"] = np.select(
        [table.model == result.winner, table.within_noise], list(STANDINGS)[:2], "clearly behind"
    )
    subtitle = f"{result.method} on {result.rows:,} rows"
    baseline = table[table.model == BASELINE]
    if result.beats_baseline:
        # So far behind, the baseline would squeeze the others into one spot.
        subtitle += f"; the baseline scores {number(baseline.cv_mean.iloc[0], 4)}"
        table = table[table.model != BASELINE]
    table = table.assign(model=table.model.mask(table.dropped, table.model + " (dropped)"))
    folds = pd.DataFrame(
        {"model": np.repeat(table.model, result.scores.shape[1]), "score": result.scores[table.index].ravel()}
    ).dropna()
    better = "higher" if result.greater_is_better else "lower"
    axis = quantitative("score", f"{result.scale} ({better} is better)", zero=False)
    scale = {"domain": list(STANDINGS), "range": list(STANDINGS.values())}
    return {
        "title": {"text": "Candidates", "subtitle": subtitle},
        "width": WIDTH,
        "height": {"step": 26},
        "encoding": {"y": names("model", table.model), "x": axis},
        "layer": [
            {"data": data(folds), "mark": {"type": "tick", "color": GREY, "size": 12}},
            {
                "data": data(table[["model", "cv_mean", "standing"]].rename(columns={"cv_mean": "score"})),
                "mark": {"type": "circle", "size": 130, "opacity": 1, "tooltip": True},
                "encoding": {"color": {"field": "standing", "type": "nominal", "scale": scale, "title": None}},
            },
        ],
    }


@chart(
    History,
    "versions",
    "A column is a version. A row that turns pale or dark is a feature whose SHAP share fell or rose.",
)
def versions(result: History) -> Spec:
    table = result.frame().dropna(subset="score")
    table = table[table.version.isin(table.version.unique()[-MAX_VERSIONS:])]
    table["label"] = table.version.astype(str) + table.champion.map({True: "*", False: ""})
    table["verdict"] = table.verdict.astype(object).fillna("not audited")
    scores = table.drop_duplicates("version")
    main = table.groupby("feature").share.max().nlargest(MAX_HISTORY_FEATURES).index
    across = {**names("label", scores.label), "title": "version (* is @champion)", "axis": {"labelAngle": 0}}
    verdict = {"field": "verdict", "type": "nominal", "title": None}
    fills, shapes = zip(*VERDICTS.values(), strict=True)
    score_panels = [
        {
            "data": data(rows[["label", "score", "verdict", "winner"]]),
            "width": WIDTH,
            "height": 120,
            "mark": {"type": "point", "filled": True, "size": 90, "opacity": 1, "tooltip": True},
            "encoding": {
                "x": {**across, "title": None},
                "y": {**quantitative("score", f"held-out {metric}"), "scale": {"zero": False, "padding": 12}},
                "color": {**verdict, "scale": {"domain": list(VERDICTS), "range": list(fills)}},
                "shape": {**verdict, "scale": {"domain": list(VERDICTS), "range": list(shapes)}},
            },
        }
        for metric, rows in scores.groupby("metric")
    ]
    shares = {
        "data": data(table.loc[table.feature.isin(main), ["label", "feature", "share"]]),
        "width": WIDTH,
        "mark": {"type": "rect", "stroke": "white", "tooltip": True},
        "encoding": {
            "x": across,
            "y": names("feature", main),
            "color": {
                **quantitative("share", result.scale),
                "scale": {"range": ["#F4F8FB", BLUE]},
                "legend": {"format": ".0%"},
            },
        },
    }
    return {
        "title": {
            "text": result.name,
            "subtitle": f"The newest {len(scores)} explained versions and their main features",
        },
        "vconcat": [*score_panels, shares],
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
    }
