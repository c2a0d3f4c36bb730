"""What a run hands to the methods: the model, its rows and its refits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.core.metrics import DEFAULT_METRIC, Metric
from whybox.core.rows import Rows
from whybox.core.weighting import effective_rows, weighted_sample
from whybox.data.dataset import Dataset, Schema
from whybox.data.splitting import Split
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import chosen_metric, lacks_probabilities
from whybox.explain.counterfactuals.schema_limits import limits_for
from whybox.explain.counterfactuals.space import Limits
from whybox.explain.settings import ExplainSettings

# With fewer effective held-out rows, scores and importances come from out-of-fold rows.
ENOUGH_ROWS, ENOUGH_PER_CLASS = 200, 10
SHAP_SECONDS = 20  # of one core, by the engine's estimate
MIN_SHAP_ROWS = 30
TRAINING_ROWS_UNKNOWN = Finding(
    "training_rows_unknown",
    "note",
    "whybox cannot tell which of these rows the model was trained on. Any such rows make its scores too good.",
)


@dataclass(frozen=True)
class ExplainContext:
    """Everything that is known about the model that a run explains."""

    adapter: ModelAdapter
    held_out: Rows  # which the model, or else its twin, has never seen
    training: Rows | None  # None for a model trained elsewhere
    folds: tuple[EvaluationSet, ...]  # its cross-validation refits, each with its out-of-fold rows; may be empty
    out_of_fold: bool  # too few held-out rows: scores and importances come from the folds
    metric: Metric
    settings: ExplainSettings
    seed: int
    twin: ModelAdapter | None = None  # stands in for a model that has learnt from `held_out` too, to meet its labels
    costs: tuple[float, float] | None = None  # of a false positive and a false negative
    threshold: float | None = None  # where whybox has set it
    limits: Limits = field(default_factory=Limits)  # of a counterfactual
    nested_folds: bool = False  # each refit learnt from all that the one before did, and more, as with a time split
    row_numbers: np.ndarray | None = None  # by which the user knows the held-out rows; by default their positions

    def shap_rows(self) -> pd.DataFrame:
        return self.held_out.X.iloc[: max(MIN_SHAP_ROWS, self.adapter.affordable_rows("shap", SHAP_SECONDS))]

    def path_findings(self, explained: int, held_out: int) -> Iterator[Finding]:
        if explained < held_out:
            message = f"SHAP values cover a random {explained:,} of the {held_out:,} held-out rows."
            yield Finding("explanation_sampled", "note", message)
        if reason := self.adapter.engine.reason:
            message = f"The model is explained through its predictions, which is slower, because {reason}."
            yield Finding("general_path", "note", message)


def schema_adapter(model: Any, background: pd.DataFrame, schema: Schema) -> ModelAdapter:
    """An adapter that names the classes and the target as the data does."""
    return ModelAdapter.of(model, background, class_names=schema.class_names or None, target=schema.target)


class LazyAdapter:
    """A model and its background to send to workers, each of which builds its own adapter, once."""

    def __init__(self, model: Any, background: pd.DataFrame, schema: Schema) -> None:
        self._parts = model, background, schema

    @cached_property
    def adapter(self) -> ModelAdapter:
        return schema_adapter(*self._parts)


def background_of(train: Dataset, size: int, seed: int) -> pd.DataFrame:
    """A seeded sample of training rows, drawn in proportion to their weights."""
    generator, size = np.random.default_rng(seed), min(size, len(train))
    if train.weights is None:
        indices = generator.choice(len(train), size, replace=False)
    else:
        indices = generator.choice(len(train), size, p=train.weights / train.weights.sum())
    return train.X.iloc[np.sort(indices)].reset_index(drop=True)


def sample_of(rows: Dataset, max_rows: int, seed: int) -> Dataset:
    """A fair sample. Without weights that is the first rows, since those of a split come in a random order."""
    if rows.weights is None:
        return rows if len(rows) <= max_rows else rows.take(np.arange(max_rows))
    positions, weights = weighted_sample(rows.weights, max_rows, seed)
    return replace(rows.take(positions), weights=weights)


def make_context(
    model: Any,
    split: Split,
    refits: Sequence[tuple[Any, Dataset]],
    metric: Metric,
    settings: ExplainSettings,
    seed: int,
) -> ExplainContext:
    """`refits` are the cross-validation models with their out-of-fold rows. A model trained elsewhere has none."""
    schema, held_out = split.train.schema, split.held_out
    background = background_of(split.train, settings.background, seed)
    adapter = schema_adapter(model, background, schema)
    sample = sample_of(held_out, settings.max_rows, seed)
    adapter.table(sample.X)  # these rows may change the path, on which the budgets depend
    if metric.needs_probabilities and lacks_probabilities(adapter):
        metric = chosen_metric(adapter, None if metric.name == DEFAULT_METRIC[schema.task] else metric.name)
    return ExplainContext(
        adapter=adapter,
        held_out=sample,
        training=split.train if refits else None,
        folds=tuple(EvaluationSet(schema_adapter(refit, background, schema), rows) for refit, rows in refits),
        out_of_fold=bool(refits) and _are_scarce(split),
        metric=metric,
        settings=settings,
        seed=seed,
        limits=limits_for(schema, settings.fixed),
        nested_folds=len(split.folds) > 1 and bool(np.isin(split.folds[0][0], split.folds[-1][0]).all()),
        row_numbers=sample.row_numbers,
    )


def effective_held_out(split: Split, position: int | None = None) -> float:
    """What the held-out rows, or those of one class, are worth. That is little too if the heavy rows all train."""

    def weights_of(rows: Dataset) -> np.ndarray:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return weights if position is None else weights[rows.y == position]

    held_out = weights_of(split.held_out)
    whole = np.concatenate([held_out, weights_of(split.train)])
    share_of_whole = effective_rows(len(whole), whole) * len(held_out) / max(len(whole), 1)
    return min(effective_rows(len(held_out), held_out), share_of_whole)


def _are_scarce(split: Split) -> bool:
    return effective_held_out(split) < ENOUGH_ROWS or any(
        effective_held_out(split, position) < ENOUGH_PER_CLASS for position in range(len(split.train.schema.classes))
    )
