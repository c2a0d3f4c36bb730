"""Assembling what the methods need from a fitted model and its data."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whybox.data.dataset import Dataset, Schema
from whybox.data.splitting import Split
from whybox.explain.case import Case, Trial
from whybox.explain.explainer import Explainer
from whybox.explain.settings import ExplainSettings
from whybox.metrics import Metric

# With fewer held-out rows, scores and importances come from out-of-fold rows.
ENOUGH_ROWS, ENOUGH_PER_CLASS = 200, 10


class SchemaExplainer(Explainer):
    """Explains a model of a `Dataset`, whose y holds positions among the classes whatever the model calls them."""

    def __init__(self, model: Any, background: pd.DataFrame | None, schema: Schema) -> None:
        super().__init__(model, background, class_names=schema.class_names or None, target=schema.target)

    def truth(self, y: Any) -> np.ndarray:
        return np.asarray(y)


class Portable:
    """A model and its background, from which each worker builds its own explainer, once."""

    def __init__(self, model: Any, background: pd.DataFrame, schema: Schema) -> None:
        self.parts = model, background, schema

    @cached_property
    def explainer(self) -> Explainer:
        return SchemaExplainer(*self.parts)


def background_of(train: Dataset, size: int, seed: int) -> pd.DataFrame:
    """A seeded sample of training rows, drawn in proportion to their weights."""
    generator, size = np.random.default_rng(seed), min(size, len(train))
    if train.weights is None:
        picks = generator.choice(len(train), size, replace=False)
    else:
        picks = generator.choice(len(train), size, p=train.weights / train.weights.sum())
    return train.X.iloc[np.sort(picks)].reset_index(drop=True)


def first_rows(rows: Dataset, most: int) -> Dataset:
    """A fair sample, since a split's rows come in a random order."""
    return rows if len(rows) <= most else rows.take(np.arange(most))


def make_case(
    model: Any,
    split: Split,
    refits: Sequence[tuple[Any, Dataset]],
    metric: Metric,
    settings: ExplainSettings,
    seed: int,
) -> Case:
    """`refits` are the cross-validation models with their out-of-fold rows. A model trained elsewhere has none."""
    schema, held_out = split.train.schema, split.held_out
    background = background_of(split.train, settings.background, seed)
    explainer = SchemaExplainer(model, background, schema)
    scarce = len(held_out) < ENOUGH_ROWS or (
        bool(schema.classes) and np.bincount(held_out.y, minlength=len(schema.classes)).min() < ENOUGH_PER_CLASS
    )
    return Case(
        held_out=trial(explainer, first_rows(held_out, settings.max_rows)),
        training=trial(explainer, split.train) if refits else None,
        folds=tuple(trial(SchemaExplainer(refit, background, schema), rows) for refit, rows in refits),
        out_of_fold=bool(scarce and refits),
        metric=metric,
        settings=settings,
        seed=seed,
    )


def trial(explainer: Explainer, rows: Dataset) -> Trial:
    return Trial(explainer, rows.X, rows.y, rows.weights, rows.segments)
