"""Score and reliance across a model's versions."""

from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import BLUE, GREY, VERMILION, WIDTH, data, names, number
from whybox.storage.version_history import History

MAX_VERSIONS, MAX_FEATURES = 24, 15
VERDICTS = {"pass": (BLUE, "circle"), "fail": (VERMILION, "triangle-down"), "not audited": (GREY, "square")}


@chart(
    History,
    "versions",
    "A column is a version. A row that turns pale or dark is a feature that lost or gained reliance.",
)
def versions(result: History) -> Spec:
    table = result.frame().dropna(subset="score")
    table = table[table.version.isin(table.version.unique()[-MAX_VERSIONS:])]
    table["label"] = table.version.astype(str) + table.champion.map({True: "*", False: ""})
    table["verdict"] = table.verdict.astype(object).fillna("not audited")
    scores = table.drop_duplicates("version")
    main = table.groupby("feature").share.max().nlargest(MAX_FEATURES).index
    across = {**names("label", scores.label), "title": "version (* is @champion)", "axis": {"labelAngle": 0}}
    verdict = {"field": "verdict", "type": "nominal", "title": None}
    colours, shapes = zip(*VERDICTS.values(), strict=True)
    score_panels = [
        {
            "data": data(rows[["label", "score", "verdict", "winner"]]),
            "width": WIDTH,
            "height": 120,
            "mark": {"type": "point", "filled": True, "size": 90, "opacity": 1, "tooltip": True},
            "encoding": {
                "x": {**across, "title": None},
                "y": {**number("score", f"held-out {metric}"), "scale": {"zero": False, "padding": 12}},
                "color": {**verdict, "scale": {"domain": list(VERDICTS), "range": list(colours)}},
                "shape": {**verdict, "scale": {"domain": list(VERDICTS), "range": list(shapes)}},
            },
        }
        for metric, rows in scores.groupby("metric")
    ]
    reliance = {
        "data": data(table.loc[table.feature.isin(main), ["label", "feature", "share"]]),
        "width": WIDTH,
        "mark": {"type": "rect", "stroke": "white", "tooltip": True},
        "encoding": {
            "x": across,
            "y": names("feature", main),
            "color": {
                **number("share", result.scale),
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
        "vconcat": [*score_panels, reliance],
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
    }
