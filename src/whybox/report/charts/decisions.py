"""The chart of cost against threshold."""

import pandas as pd

from whybox.core.formatting import number
from whybox.explain.decision_costs import CostCurve
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import BLUE, INK, ORANGE, SKY, WIDE, colours, data, heading, layer, quantitative

PARTS = {"cost": "in all", "false_positives": "false positives", "false_negatives": "false negatives"}


@chart(CostCurve, "cost", "The dot is the model's own threshold. The nearer the bottom of the curve, the better.")
def cost(result: CostCurve) -> Spec:
    table = result.table.rename(columns=PARTS).melt("threshold", var_name="part", value_name="cost")
    x = {**quantitative("threshold", f"threshold on the probability of {result.output}"), "scale": {"domain": [0, 1]}}
    y, colour = quantitative("cost", result.scale), colours("part", list(PARTS.values()), [BLUE, SKY, ORANGE])
    width = {"condition": {"test": "datum.part == 'in all'", "value": 2.5}, "value": 1.2}
    layers = [layer("line", x=x, y=y, color=colour, strokeWidth=width)]
    if result.threshold is not None:
        own = pd.DataFrame({"threshold": [result.threshold], "cost": [result.cost]})
        layers.append(
            {"data": data(own), **layer({"type": "circle", "size": 70, "opacity": 1, "color": INK}, x=x, y=y)}
        )
    best = result.table.loc[result.table["cost"].idxmin()]
    at = "as it decides" if result.threshold is None else f"at its threshold of {number(result.threshold)}"
    notes = [
        f"The model has {number(result.cost)} {at}. The lowest is {number(best['cost'])}, at {best['threshold']:g}.",
        "A false positive costs {:g}, and a false negative {:g}.".format(*result.costs) if result.costs else "",
    ]
    title = heading("Cost against threshold" if result.costs else "Errors against threshold", *notes)
    return {"title": title, "width": WIDE, "height": 240, "data": data(table), "layer": layers}
