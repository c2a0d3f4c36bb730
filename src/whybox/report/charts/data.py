"""Charts of the data: its columns and its validation."""

import pandas as pd

from whybox.data.profile import Profile
from whybox.data.validation import Validation
from whybox.report.charts.registry import Spec, chart
from whybox.report.charts.style import BLUE, GREY, INK, ORANGE, ROW_HEIGHT, VERMILION, data, names

_MAX_BARS = 80
_BAR_WIDTH = 120
_SHARE = {
    "field": "share",
    "type": "quantitative",
    "scale": {"domain": [0, 1]},
    "axis": {"format": "%", "tickCount": 2},
}
_BESIDE = {"type": "text", "align": "left", "x": _BAR_WIDTH + 8, "limit": 235, "fontSize": 11, "color": INK}


def _bars_with_text(table: pd.DataFrame, title: str, subtitle: str, axis: str, colour: Spec) -> Spec:
    """A row for each `label`, with a bar for its `share` and its `text` beside it."""
    return {
        "title": {"text": title, "subtitle": subtitle},
        "data": data(table),
        "width": _BAR_WIDTH,
        "height": ROW_HEIGHT * len(table),
        "encoding": {"y": names("label", table["label"].tolist())},
        "layer": [
            {"mark": "bar", "encoding": {"x": {**_SHARE, "title": axis}, "color": colour}},
            {"mark": _BESIDE, "encoding": {"text": {"field": "text"}}},
        ],
    }


@chart(Profile, "columns", "A bar is the share of rows that have a value; beside it is the range or the main levels.")
def columns(result: Profile) -> Spec:
    everything = result.frame()
    # The target first, then the columns with the most missing values.
    shown = everything.sort_values(["role", "missing_rate"], ascending=False, kind="stable").head(_MAX_BARS)
    table = pd.DataFrame(
        {
            "label": shown["column"],
            "share": 1 - shown["missing_rate"],
            "text": shown["summary"].str.slice(0, 80),
            "role": shown["role"],
        }
    )
    cut = f"; the target and the {len(shown) - 1} of {len(everything) - 1} features with the most missing values"
    colour = {"field": "role", "title": None, "scale": {"domain": ["target", "feature"], "range": [ORANGE, BLUE]}}
    subtitle = f"{result.rows:,} rows{cut if len(shown) < len(everything) else ''}"
    return _bars_with_text(table, "The columns", subtitle, "Rows with a value", colour)


@chart(
    Validation,
    "expectations",
    "A bar is the share of rows that meet a check; a check of a whole column is all or nothing.",
)
def expectations(result: Validation) -> Spec:
    everything = result.frame()
    shown = everything.sort_values("passed", kind="stable").head(_MAX_BARS).reset_index(drop=True)
    check = shown["expectation"].str.replace(r"^expect_(column_|table_)?(values_)?|to_(be_)?", "", regex=True)
    prefix = shown["columns"].where(shown["columns"] == "", shown["columns"].str.slice(0, 40) + ": ")
    status = shown["severity"].map({"error": "failed", "warning": "warning"}).where(~shown["passed"], "passed")
    table = pd.DataFrame(
        {
            # Numbered, because two checks may read alike.
            "label": (shown.index + 1).astype("str") + ". " + prefix + check.str.replace("_", " "),
            "share": (1 - shown["unexpected_share"]).fillna(shown["passed"].astype(float)),
            "text": (status + ": " + shown["observed"].str.slice(0, 80)).str.removesuffix(": "),
            "status": status,
        }
    )
    scale = {"domain": ["passed", "warning", "failed"], "range": [GREY, ORANGE, VERMILION]}
    cut = f"; the first {len(shown)} are shown" if len(shown) < len(everything) else ""
    subtitle = f"{everything['passed'].sum()} of {len(everything)} checks passed on {result.rows:,} rows{cut}"
    colour = {"field": "status", "title": None, "scale": scale}
    return _bars_with_text(table, "Validation", subtitle, "Rows that meet it", colour)
