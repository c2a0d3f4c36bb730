"""How good the model is: its scores with intervals, over all rows and segment by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import special

from whybox.core.errors import InputError, listed, suggest
from whybox.core.frames import as_pandas
from whybox.core.kinds import MISSING_LABEL
from whybox.core.metrics import METRICS, Metric
from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer
from whybox.core.stored import stored
from whybox.core.weighting import MIN_INTERVAL_ROWS, effective_rows, group_sums
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import (
    lacks_probabilities,
    plain_table,
)
from whybox.explain.column_values import Levels, has_distance, label_of, numbers_of
from whybox.explain.scoring import Jackknife, ScoredRows

MAX_SEGMENTS = 20
BINS = 5


class Predictions:
    """What models predicted for their own rows, beside the target. The parts' rows, in turn, make up `whole`."""

    def __init__(self, adapter: ModelAdapter, parts: Sequence[EvaluationSet], whole: Rows) -> None:
        self.adapter, self._parts = adapter, parts
        self.y, self.segments, self.groups, self.notes = whole.y, whole.segments, whole.groups, whole.notes
        self.weights = np.ones(len(whole)) if whole.weights is None else whole.weights
        self.response = np.concatenate([model.engine.response(rows.X) for model, rows in parts])

    @classmethod
    def of(cls, adapter: ModelAdapter, rows: Rows) -> Self:
        return cls(adapter, [EvaluationSet(adapter, rows)], rows)

    @cached_property
    def decisions(self) -> np.ndarray:
        responses = np.split(self.response, np.cumsum([len(rows) for _, rows in self._parts])[:-1])
        each = zip(self._parts, responses, strict=True)
        return np.concatenate([model.decisions(rows.X, response) for (model, rows), response in each])

    def measured(self, metric: Metric | Scorer, rows: Any = slice(None)) -> dict[str, float]:
        """The score with its 95% interval. Few effective rows, or rows that all agree, give no honest interval."""
        value, error, effective = (
            self._by_scorer(metric, rows) if isinstance(metric, Scorer) else self._by_metric(metric, rows)
        )
        margin = special.stdtrit(effective - 1, 0.975) * error
        if effective < MIN_INTERVAL_ROWS or not error > 1e-12 * abs(value):
            margin = np.nan
        low, high = np.clip([value - margin, value + margin], *metric.bounds)
        return {"value": value, "low": low, "high": high}

    def _by_metric(self, metric: Metric, rows: Any) -> tuple[float, float, float]:
        """The score, its standard error, and the effective rows behind that."""
        decisions = self.decisions[rows] if metric.uses_decisions else None
        groups = None if self.groups is None else self.groups[rows]
        value, influence = metric.measure(self.y[rows], self.response[rows], self.weights[rows], decisions)
        error = float(np.linalg.norm(group_sums(influence, groups)))
        return value, error, effective_rows(len(influence), self.weights[rows], groups)

    def _by_scorer(self, scorer: Scorer, rows: Any) -> tuple[float, float, float]:
        ((model, whole),) = self._parts  # only a run pools several models, and its metrics are built in
        some = whole.take(rows)
        scored, jackknife = ScoredRows(model, scorer, some), Jackknife(some, 0)
        if jackknife.effective_rows < MIN_INTERVAL_ROWS:
            return scored.score(), np.nan, jackknife.effective_rows
        kept = jackknife.kept()
        error = float(np.linalg.norm(jackknife.influence(scored.scores(kept), kept)))
        return scored.score(), error, jackknife.effective_rows


@stored("scores")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scores(TableResult):
    """Columns: metric, label, value, low, high, constant (the score of predicting the mean), greater_is_better."""

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.table["metric"], self.table["value"], strict=True))


@stored("segment_scores")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SegmentScores(TableResult):
    """Columns: column, segment, rows, value, low, high, actual, predicted.

    actual and predicted are the mean target and the mean prediction; NaN for more than two classes.
    """

    metric: str
    overall: float


def scores(seen: Predictions, first: Metric) -> Scores:
    task, outputs = seen.adapter.engine.task, seen.response.shape[1]
    skipped = {"f1_macro"} if task == "multiclass" else set()  # there it is f1
    skipped |= {m.name for m in METRICS.values() if m.needs_probabilities and lacks_probabilities(seen.adapter)}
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
    if (effective := effective_rows(len(seen.y), seen.weights)) < len(seen.y) / 2:
        notes.append(f"The weights are so unequal that the {len(seen.y):,} rows count as {effective:,.0f}.")
    return Scores(method="scores", scale="score", rows=len(seen.y), notes=(*seen.notes, *notes), table=table)


def beats_constant(score: pd.Series) -> bool:
    """Whether the whole interval, in one row of `Scores`, is better than predicting the mean."""
    return bool(score["low"] > score["constant"] if score["greater_is_better"] else score["high"] < score["constant"])


def segment_columns(X: Any, table: pd.DataFrame, by: Any) -> pd.DataFrame:
    """The columns that `by` names or holds. `table` is X in the model's columns."""
    X, by = as_pandas(X), as_pandas(by)
    if isinstance(by, pd.Series | pd.DataFrame):
        segments = plain_table(pd.DataFrame(by))
    else:
        known = plain_table(X) if isinstance(X, pd.DataFrame) else table
        names = [str(by)] if str(by) in known or not is_list_like(by) else list(map(str, by))
        for name in names:
            if name not in known:
                raise InputError(f"X has no column {name!r} to score by. {suggest(name, known.columns)}")
        segments = known[names]
    if len(segments) != len(table):
        raise InputError(f"The segments have {len(segments):,} rows, and X has {len(table):,}.")
    return segments


def segment_scores(seen: Predictions, metric: Metric | Scorer) -> SegmentScores:
    assert seen.segments is not None
    records, notes = [], list(seen.notes)
    for name, column in seen.segments.items():
        levels = _segments(column)
        pooled = levels.pooled(MAX_SEGMENTS)
        if pooled is not levels:
            notes.append(f"In {name!r}, all but the {MAX_SEGMENTS - 1} most common levels count as one.")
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
        overall=seen.measured(metric)["value"],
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
