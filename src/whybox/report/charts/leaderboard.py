"""The candidates' cross-validated scores."""

import numpy as np
import pandas as pd

from whybox.models.leaderboard import Leaderboard
from whybox.models.settings import BASELINE
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import BLUE, GREY, SKY, WIDTH, data, names, number

STANDINGS = {"winner": BLUE, "within noise of it": SKY, "clearly behind": GREY}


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
        subtitle += f"; the baseline scores {baseline.cv_mean.iloc[0]:,.5g}"
        table = table[table.model != BASELINE]
    folds = pd.DataFrame(
        {"model": np.repeat(table.model, result.scores.shape[1]), "score": result.scores[table.index].ravel()}
    )
    better = "higher" if result.greater_is_better else "lower"
    axis = number("score", f"{result.scale} ({better} is better)", zero=False)
    colours = {"domain": list(STANDINGS), "range": list(STANDINGS.values())}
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
                "encoding": {"color": {"field": "standing", "type": "nominal", "scale": colours, "title": None}},
            },
        ],
    }
