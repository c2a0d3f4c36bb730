"""Charts of how the columns go together."""

import numpy as np
import pandas as pd

from whybox.core.formatting import number
from whybox.explain.correlation import Correlations, LevelCorrelations
from whybox.explain.run.findings import HIGH_VIF
from whybox.explain.vif import VarianceInflation
from whybox.report.charts.labels import abbreviated
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import (
    BLUE,
    DIVERGING,
    INK,
    ORANGE,
    RIGID,
    TOP,
    VERMILION,
    WIDTH,
    colours,
    dashed_line,
    data,
    first_of,
    heading,
    layer,
    names,
    nothing,
    quantitative,
    ranking,
)


def _heat_map(result: Correlations, title: str, measure: str, top: int) -> Spec:
    values = getattr(result, measure)
    usable = result.order[~np.isnan(np.diag(values))[result.order]]
    if len(usable) < 2:
        return nothing(title, "There are not two columns that this measure applies to.")
    strongest = np.nan_to_num(np.abs(values) * (1 - np.eye(len(values)))).max(axis=1)[usable]
    shown = usable[np.sort(np.argsort(-strongest, kind="stable")[:top])]
    labels = [result.features[at] for at in shown]
    down, across = np.tril_indices(len(shown), -1)
    cells = pd.DataFrame({"i": down, "j": across, "r": values[shown[down], shown[across]].round(2)}).dropna()
    key = {"data": data(pd.DataFrame({"at": range(len(labels)), "name": labels})), "key": "at", "fields": ["name"]}
    cell = min(32, WIDTH // (len(shown) - 1))
    axis = {"labelFontSize": min(11, cell - 2), "labelLimit": 150, "labelOverlap": False}
    place = {"x": {**names("other", labels[:-1]), "axis": axis}, "y": {**names("name", labels[1:]), "axis": axis}}
    scale = (
        {"domain": [0, 1], "range": DIVERGING[1:]}
        if measure == "association"
        else {"domain": [-1, 0, 1], "range": DIVERGING}
    )
    colour = {
        **quantitative("r", measure if measure == "association" else "correlation"),
        "scale": {**scale, "interpolate": "rgb"},
    }
    tooltip = [{"field": "name"}, {"field": "other"}, {"field": "r", "title": measure}]
    layers = [layer({"type": "rect", "stroke": "white"}, **place, color=colour, tooltip=tooltip)]
    if cell >= 24:
        text = {"field": "r", "type": "quantitative", "format": ".2f"}
        ink = {"condition": {"test": "abs(datum.r) > 0.85", "value": "white"}, "value": INK}
        layers.append(layer({"type": "text", "fontSize": 10}, **place, text=text, color=ink))
    cut = f"The {top} of {len(usable):,} columns with the strongest correlations." * (len(usable) > top)
    return {
        "title": heading(title, f"Related columns stand side by side. {cut}"),
        **RIGID,
        "width": cell * (len(shown) - 1),
        "height": cell * (len(shown) - 1),
        "data": data(cells),
        "transform": [{"lookup": "i", "from": key, "as": ["name"]}, {"lookup": "j", "from": key, "as": ["other"]}],
        "layer": layers,
    }


@chart(Correlations, "association", "A dark cell is a pair of columns, of any kind, that tell much the same thing.")
def association(result: Correlations, top: int = 30) -> Spec:
    return _heat_map(result, "Association between columns", "association", top)


@chart(Correlations, "pearson", "Red pairs rise together along a straight line; in blue ones, one falls.")
def pearson(result: Correlations, top: int = 30) -> Spec:
    return _heat_map(result, "Pearson correlation", "pearson", top)


@chart(Correlations, "spearman", "As Pearson, but of ranks: it also sees curves, and outliers do not sway it.")
def spearman(result: Correlations, top: int = 30) -> Spec:
    return _heat_map(result, "Spearman correlation", "spearman", top)


@chart(Correlations, "target", "How much each column tells of the target by itself, with no model.")
def target(result: Correlations, top: int = TOP) -> Spec:
    if result.with_target is None:
        return nothing("Association with the target", "No target was given.")
    table = result.with_target.sort_values("association", ascending=False, kind="stable").head(top)
    bars = layer(
        "bar",
        x=quantitative("association", "association, from 0 to 1"),
        color=colours("measure", sorted(table["measure"].unique())),
    )
    shown = table[["association", "measure"]].assign(name=table["feature"])
    return ranking(f"Association with {result.target}", [first_of(top, len(result.features))], shown, [bars])


@chart(
    VarianceInflation, "vif", f"At 1 the other columns do not predict a column. At {HIGH_VIF:g} they explain 90% of it."
)
def vif(result: VarianceInflation, top: int = 30) -> Spec:
    ranked = result.table.dropna().sort_values("vif_per_df", ascending=False, kind="stable")
    table, kinds = ranked.head(top), ["low", "high", "exact dependency"]
    exact = np.isinf(table["vif"])
    end = 2 * max(HIGH_VIF, table["vif_per_df"][~exact].max() if not exact.all() else 0)
    shown = pd.DataFrame(
        {
            "name": table["feature"],
            "value": table["vif_per_df"].mask(exact, end),
            "label": table["vif_per_df"].map(number),
            "kind": np.select([exact, table["vif_per_df"] >= HIGH_VIF], kinds[:0:-1], kinds[0]),
        }
    )
    x = quantitative("value", "VIF; for a categorical, GVIF per degree of freedom (log scale)")
    x["scale"] = {"type": "log", "domain": [1, end * end**0.15], "nice": False}
    x["axis"] = {"values": [10**power for power in range(12) if 10**power <= end]}
    label = {"type": "text", "align": "left", "dx": 4, "color": INK}
    layers = [
        layer("bar", x=x, x2={"datum": 1}, color=colours("kind", kinds, [BLUE, ORANGE, VERMILION])),
        dashed_line(HIGH_VIF),
        # A white outline keeps the rule from striking through a label.
        layer({**label, "stroke": "white", "strokeWidth": 4}, x=x, text={"field": "label"}),
        layer(label, x=x, text={"field": "label"}),
    ]
    return ranking("Variance inflation", [first_of(top, len(ranked), "columns")], shown, layers)


@chart(LevelCorrelations, "pairs", "Levels that mark nearly the same rows, so that a model can use either.")
def levels(result: LevelCorrelations, top: int = 12) -> Spec:
    # Of several levels that all go together, one pair for each is enough.
    title, table = "Levels that go together", result.table.drop_duplicates(["other", "other_level"]).head(top)
    if table.empty:
        return nothing(title, f"No two levels correlate beyond ±{result.threshold:g}.")
    pairs = pd.DataFrame(
        {
            "name": table.index.astype(str),
            "first": table["feature"] + " = " + table["level"],
            "second": table["other"] + " = " + table["other_level"],
            "correlation": table["correlation"],
        }
    )
    side, x = {**names("name", list(pairs["name"])), "axis": None}, quantitative("correlation", "correlation")
    x["scale"] = {"domain": [-1 if (pairs["correlation"] < 0).any() else 0, 1]}
    label = {"type": "text", "align": "right", "x": -6, "color": INK}
    wholes = list(dict.fromkeys([*pairs["first"], *pairs["second"]]))
    short = dict(zip(wholes, abbreviated(wholes, 200), strict=True))
    pairs = pairs.assign(above=pairs["first"].map(short), below=pairs["second"].map(short))
    layers = [
        layer({"type": "bar", "size": 14}, x=x, y=side),
        layer({**label, "dy": -6}, y=side, text={"field": "above"}, tooltip={"field": "first"}),
        layer({**label, "dy": 6}, y=side, text={"field": "below"}, tooltip={"field": "second"}),
    ]
    return ranking(title, [f"{len(table)} of {len(result.table):,} pairs."], pairs, layers, height=32) | {"width": 260}
