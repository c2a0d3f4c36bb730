"""How good the model is: its scores with intervals, over all rows and segment by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from whybox.errors import InputError, listed, suggest
from whybox.explain.columns import has_distance, label_of
from whybox.explain.importance.design import Levels, numbers_of
from whybox.explain.importance.inputs import (
    NEED_PROBABILITIES,
    Sample,
    checked_weights,
    chosen_metric,
    lacks_probabilities,
    plain_table,
)
from whybox.explain.subject import Subject
from whybox.kinds import MISSING_LABEL
from whybox.metrics import METRICS, Metric
from whybox.result import Result

LEAST_ROWS = 10  # for an interval
MOST_SEGMENTS = 20
BINS = 5


@dataclass(frozen=True)
class Predictions:
    """What a model said of some rows, beside the truth."""

    subject: Subject
    y: np.ndarray
    response: np.ndarray
    weights: np.ndarray
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, subject: Subject, X: Any, y: Any, weights: Any) -> Self:
        sample = Sample.for_model(subject, X, y, weights)
        given = np.ones(len(sample)) if sample.weights is None else sample.weights
        return cls(subject, sample.y, subject.engine.response(sample.X), given, sample.notes)

    def measured(self, metric: Metric, rows: Any = slice(None)) -> dict[str, float]:
        """The score with its 95% interval. Few rows, or rows that all agree, give no honest interval."""
        value, influence = metric.measure(self.y[rows], self.response[rows], self.weights[rows])
        error = np.sqrt(influence @ influence)
        margin = special.stdtrit(len(influence) - 1, 0.975) * error
        if len(influence) < LEAST_ROWS or not error > 1e-12 * abs(value):
            margin = np.nan
        low, high = np.clip([value - margin, value + margin], *metric.bounds)
        return {"value": value, "low": low, "high": high}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(Result):
    table: pd.DataFrame

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.table["metric"], self.table["value"], strict=True))

    def frame(self) -> pd.DataFrame:
        """Columns: metric, label, value, low, high, constant (the score of predicting the mean), greater_is_better."""
        return self.table.copy()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SegmentScores(Result):
    metric: str
    overall: float
    table: pd.DataFrame

    def frame(self) -> pd.DataFrame:
        """Columns: column, segment, rows, value, low, high, actual, predicted.

        actual and predicted are the mean target and the mean prediction; NaN for more than two classes.
        """
        return self.table.copy()


def scores(subject: Subject, X: Any, y: Any, *, weights: Any = None) -> Scores:
    """Every metric of the model's task, with a 95% interval for the sampling of rows."""
    return scores_of(Predictions.of(subject, X, y, weights), chosen_metric(subject, None))


def scores_of(seen: Predictions, first: Metric) -> Scores:
    task, outputs = seen.subject.engine.task, seen.response.shape[1]
    skipped = {"f1_macro"} if task == "multiclass" else set()  # there it is f1
    skipped |= set(NEED_PROBABILITIES if lacks_probabilities(seen.subject) else ())
    metrics = [first, *(m for m in METRICS.values() if task in m.tasks and m.name not in {first.name, *skipped})]
    truth = seen.y[:, None] if outputs == 1 else seen.y[:, None] == np.arange(outputs)
    constant = np.broadcast_to(np.average(truth, axis=0, weights=seen.weights), seen.response.shape)
    table = pd.DataFrame(
        {
            "metric": metric.name,
            "label": metric.label,
            **seen.measured(metric),
            "constant": metric.score(seen.y, constant, seen.weights),
            "greater_is_better": metric.greater_is_better,
        }
        for metric in metrics
    )
    undefined = list(table["label"][table["value"].isna()])
    notes = [f"These rows do not define {listed(undefined)}."] if undefined else []
    return Scores(method="scores", scale="score", rows=len(seen.y), notes=(*seen.notes, *notes), table=table)


def segment_scores(
    subject: Subject,
    X: Any,
    y: Any,
    by: str | Sequence[str] | pd.Series | pd.DataFrame,
    scoring: str | None = None,
    *,
    weights: Any = None,
) -> SegmentScores:
    """The score within each level of some columns, or within each fifth of a numeric one.

    `by` names columns of X, also ones that the model does not use, or holds the columns themselves, row for row.
    """
    table = subject.table(X)
    if isinstance(by, pd.Series | pd.DataFrame):
        segments = plain_table(pd.DataFrame(by))
    else:
        known = plain_table(X) if isinstance(X, pd.DataFrame) else table
        names = [by] if isinstance(by, str) else list(map(str, by))
        for name in names:
            if name not in known:
                raise InputError(f"X has no column {name!r} to score by. {suggest(name, known.columns)}")
        segments = known[names]
    if len(segments) != len(table):
        raise InputError(f"The segments have {len(segments):,} rows, and X has {len(table):,}.")
    seen = Predictions.of(subject, table, y, weights)
    return segments_of(seen, weighted_rows(segments, weights), chosen_metric(subject, scoring))


def weighted_rows(segments: pd.DataFrame, weights: Any) -> pd.DataFrame:
    """The rows that `Predictions` keeps."""
    given = checked_weights(weights, len(segments))
    return segments if given is None else segments[given > 0]


def segments_of(seen: Predictions, segments: pd.DataFrame, metric: Metric) -> SegmentScores:
    records, notes = [], list(seen.notes)
    for name, column in segments.items():
        levels = _segments(column)
        pooled = levels.pooled(MOST_SEGMENTS)
        if pooled is not levels:
            notes.append(f"In {name!r}, all but the {MOST_SEGMENTS - 1} commonest levels count as one.")
        for code in np.flatnonzero(pooled.counts):
            rows, means = np.flatnonzero(pooled.codes == code), [np.nan, np.nan]
            if seen.response.shape[1] == 1:
                means = list(np.average([seen.y[rows], seen.response[rows, 0]], axis=1, weights=seen.weights[rows]))
            records.append((name, pooled.labels[code], len(rows), *seen.measured(metric, rows).values(), *means))
    table = pd.DataFrame(records, columns=["column", "segment", "rows", "value", "low", "high", "actual", "predicted"])
    if undefined := int(table["value"].isna().sum()):
        notes.append(f"{metric.label} is not defined in {undefined} of the segments.")
    return SegmentScores(
        method="scores by segment",
        scale=metric.label,
        rows=len(seen.y),
        notes=tuple(notes),
        metric=metric.name,
        overall=metric.score(seen.y, seen.response, seen.weights),
        table=table,
    )


def _segments(column: pd.Series) -> Levels:
    """Levels as they are. Numbers and dates in order: each value if they are few, else ranges with equal rows."""
    if not has_distance(column):
        return Levels.of(column)
    numbers = numbers_of(column)
    present = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(present)
    if len(edges) > 2 * BINS:
        edges = np.unique(np.quantile(present, np.arange(1, BINS + 1) / BINS, method="inverted_cdf"))
        if len(edges) > 1 and edges[0] == edges[-2] > present[0]:  # one value holds nearly all rows
            edges = np.insert(edges, 0, present[present < edges[0]][-1])
    codes = np.searchsorted(edges, numbers)  # NaN sorts last
    labels = []
    for code in range(len(edges)):
        rows = np.flatnonzero(codes == code)
        ends = column.iloc[rows[[numbers[rows].argmin(), numbers[rows].argmax()]]]
        labels.append(" to ".join(dict.fromkeys(map(label_of, ends))))
    return Levels(codes, (*labels, MISSING_LABEL), np.bincount(codes, minlength=len(edges) + 1))
