"""How good the model is: its scores with intervals, over all rows and segment by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from whybox.core.errors import listed
from whybox.core.metrics import METRICS, Metric, cost_metric
from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer
from whybox.core.stored import stored
from whybox.core.weighting import MIN_INTERVAL_ROWS, effective_rows, group_sums
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import checked_threshold, lacks_probabilities
from whybox.explain.scoring import Jackknife, ScoredRows
from whybox.explain.segments import segments_of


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

    def decided(self, threshold: float | None) -> np.ndarray:
        """The model's own decisions, or the second class from `threshold` up."""
        threshold = checked_threshold(self.adapter, threshold)
        return self.decisions if threshold is None else (self.response[:, 0] >= threshold).astype(np.intp)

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


def scores(seen: Predictions, first: Metric, costs: tuple[float, float] | None = None) -> Scores:
    task, outputs = seen.adapter.engine.task, seen.response.shape[1]
    skipped = {"f1_macro"} if task == "multiclass" else set()  # there it is f1
    skipped |= {m.name for m in METRICS.values() if m.needs_probabilities and lacks_probabilities(seen.adapter)}
    metrics = [first, *(m for m in METRICS.values() if task in m.tasks and m.name not in {first.name, *skipped})]
    truth = seen.y[:, None] if outputs == 1 else seen.y[:, None] == np.arange(outputs)
    constant = np.broadcast_to(np.average(truth, axis=0, weights=seen.weights), seen.response.shape)
    baselines = {metric.name: metric.score(seen.y, constant, seen.weights) for metric in metrics}
    if costs:  # the baseline takes the cheaper of the two decisions, which need not be the likelier
        metrics.insert(1, cost_metric(*costs))
        baselines["cost"] = min(costs[0] * (1 - constant[0, 0]), costs[1] * constant[0, 0])
    table = pd.DataFrame(
        {
            "metric": metric.name,
            "label": metric.label,
            **seen.measured(metric),
            "constant": baselines[metric.name],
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


def segment_scores(seen: Predictions, metric: Metric | Scorer) -> SegmentScores:
    assert seen.segments is not None
    records, notes = [], list(seen.notes)
    for name, column in seen.segments.items():
        segments, pooling = segments_of(column)
        notes += pooling
        for label, rows in segments.items():
            means = [np.nan, np.nan]
            if seen.response.shape[1] == 1:
                means = list(np.average([seen.y[rows], seen.response[rows, 0]], axis=1, weights=seen.weights[rows]))
            records.append((name, label, len(rows), *seen.measured(metric, rows).values(), *means))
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
