"""What a model does in each segment, and how far the segments lie apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.metrics import all_classes
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import class_position, lacks_probabilities
from whybox.explain.fairness.estimates import TAIL, Bounds, Estimate, mean_of, rate_of
from whybox.explain.scores import Predictions
from whybox.explain.segments import segments_of

RATIO = "selection_ratio"
_PAIR_COLUMNS = ["lower", "higher", "value", "low", "high"]


@stored("fairness")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fairness(TableResult):
    """Columns: column, segment, figure, rows (behind that figure), value, low, high, effective_rows, standard_error.

    The figures are selection_rate, true_positive_rate, false_positive_rate and error (the share of wrong decisions, or
    the mean absolute error); the means of actual and predicted; and calibration, which is predicted less actual.
    """

    selected: str | None  # the class that counts as positive; None for amounts

    def label(self, figure: str) -> str:
        """A figure's name in words."""
        words = {
            "error": "mean absolute error" if self.selected is None else "error rate",
            "actual": "mean outcome" if self.selected is None else "actual rate",
            "predicted": "mean prediction",
            "calibration": "calibration error",
            RATIO: "ratio of selection rates",
        }
        return words.get(figure, figure.replace("_", " "))

    def gaps(self) -> pd.DataFrame:
        """Columns: column, figure, lower and higher (the two segments furthest apart), value, low, high.

        The value is the highest segment's less the lowest's. For selection_ratio it is the lowest over the highest.
        `high` is infinite where a segment has too few rows for an interval.
        """
        records = []
        for column, part in self.table.groupby("column", sort=False):
            figures = list(part["figure"].unique())
            for figure in [RATIO] * ("selection_rate" in figures) + figures:
                if len(pairs := self.pairs(str(column), figure)):
                    ends = pairs[["low", "high"]]
                    low, high = ends.min().clip(upper=1) if figure == RATIO else ends.max().clip(lower=0)
                    records.append((column, figure, *pairs.iloc[0, :3], low, high))
        return pd.DataFrame(records, columns=["column", "figure", *_PAIR_COLUMNS])

    def pairs(self, column: str, figure: str) -> pd.DataFrame:
        """Every two segments, the furthest apart first, with intervals that hold for all pairs at once."""
        part = self._defined(column, "selection_rate" if figure == RATIO else figure)
        lower, higher = np.triu_indices(len(part), 1)
        bounds = _bounds(part, TAIL / max(len(lower), 1))
        under, over = bounds.take(lower), bounds.take(higher)
        compared, labels = under.over(over) if figure == RATIO else over.minus(under), part["segment"].to_numpy()
        table = pd.DataFrame(dict(zip(_PAIR_COLUMNS, (labels[lower], labels[higher], *compared), strict=True)))
        return table.dropna(subset="value").sort_values("value", ascending=figure == RATIO, kind="stable")

    def each(self, column: str, figure: str) -> pd.DataFrame:
        """Every segment, the lowest first, with intervals that hold for all segments at once."""
        part = self._defined(column, figure)
        return pd.DataFrame({"segment": part["segment"], **_bounds(part, TAIL / max(len(part), 1))._asdict()})

    def _defined(self, column: str, figure: str) -> pd.DataFrame:
        table = self.table
        part = table[(table["column"] == column) & (table["figure"] == figure) & table["value"].notna()]
        return part.sort_values("value", kind="stable")


def _bounds(table: pd.DataFrame, tail: float) -> Bounds:
    value, rows, error = table[list(Estimate._fields)].to_numpy(dtype=float).T
    return Bounds.of(value, rows, error, tail)


def selected_class(adapter: ModelAdapter, selected: Any) -> tuple[int | None, tuple[str, ...]]:
    """The position of the class that counts as positive, by default the last; and a note where that is arbitrary."""
    names = adapter.class_names
    if selected is not None:
        return class_position(adapter, selected), ()
    if len(names) > 2:
        return len(names) - 1, (f"This is for {names[-1]!r} against the other classes. `selected` names another.",)
    return 1 if names else None, ()


def fairness(seen: Predictions, selected: Any = None, threshold: float | None = None) -> Fairness:
    assert seen.segments is not None
    adapter, everywhere = seen.adapter, np.ones(len(seen.y), dtype=bool)
    position, about_class = selected_class(adapter, selected)
    decisions = seen.decided(threshold) if position is not None or threshold is not None else None
    # By figure: a value for each row, of which booleans make a rate, and the rows that count.
    if decisions is None:
        actual, predicted = seen.y, seen.response[:, 0]
        figures = {"error": (np.abs(predicted - actual), everywhere)}
    else:
        actual, predicted, chosen = seen.y == position, all_classes(seen.response)[:, position], decisions == position
        figures = {
            "selection_rate": (chosen, everywhere),
            "true_positive_rate": (chosen, actual),
            "false_positive_rate": (chosen, ~actual),
            "error": (chosen != actual, everywhere),
        }
    figures |= {"actual": (actual, everywhere), "predicted": (predicted, everywhere)}
    if not lacks_probabilities(adapter):
        figures["calibration"] = (predicted - actual, everywhere)

    records, notes = [], [*seen.notes, *about_class]
    for name, column in seen.segments.items():
        segments, pooling = segments_of(column)
        notes += pooling
        for label, members in segments.items():
            for figure, (values, counts) in figures.items():
                rows, estimate = members[counts[members]], rate_of if values.dtype == bool else mean_of
                groups = None if seen.groups is None else seen.groups[rows]
                records.append((name, label, figure, len(rows), *estimate(values[rows], seen.weights[rows], groups)))
    table = pd.DataFrame(records, columns=["column", "segment", "figure", "rows", *Estimate._fields])
    for place, (end, values) in enumerate(zip(("low", "high"), _bounds(table, TAIL)[1:], strict=True), 5):
        table.insert(place, end, np.where(np.isfinite(values), values, np.nan))
    decided_by = "the model's own decisions" if threshold is None else f"a threshold of {threshold:g}"
    return Fairness(
        method="fairness figures by segment" + ("" if decisions is None else f", for {decided_by}"),
        scale=adapter.response_scale,
        rows=len(seen.y),
        notes=tuple(notes),
        selected=None if position is None else adapter.class_names[position],
        table=table,
    )
