"""What a version stores, so that a later one can be judged against it without the old data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.audit import associations
from whybox.audit.associations import Associations
from whybox.audit.effects import Unit, shares_of
from whybox.audit.noise import RefitNoise, measure_noise
from whybox.core.errors import InputError, listed
from whybox.core.metrics import metric_for
from whybox.core.stored import stored
from whybox.data.cleaning import find_columns, find_levels
from whybox.data.dataset import Dataset, Schema
from whybox.data.leaks import single_column_scores
from whybox.data.profile import Profile, profile
from whybox.data.splitting import Split
from whybox.data.training_rows import TrainingRowHashes
from whybox.explain.adapter import ModelAdapter
from whybox.explain.vif import vif
from whybox.models.candidates import Candidate

STORED_ROWS = 5000
SCREENED_ROWS = 20_000  # for single-column scores and VIF
BACKGROUND_ROWS = 100


@stored("stored_rows")
@dataclass(frozen=True, eq=False)
class StoredRows:
    """The only part of a reference that holds single rows. Of those it has features, target and weights alone."""

    background: pd.DataFrame
    X: pd.DataFrame  # held-out rows, in a random order
    y: np.ndarray
    weights: np.ndarray | None
    segments: pd.DataFrame | None  # only those that are features

    @classmethod
    def of(cls, held_out: Dataset, X: pd.DataFrame, y: np.ndarray, background: pd.DataFrame) -> Self:
        segments = None if held_out.segments is None else held_out.segments.filter(items=X.columns)
        return cls(background, X, y, held_out.weights, segments if segments is not None and segments.size else None)

    def dataset(self, schema: Schema, *, background: bool = False) -> Dataset:
        X = self.background.reset_index(drop=True) if background else self.X
        blank, nothing = np.zeros(len(X), dtype=np.uint64), pd.DataFrame(index=X.index)
        columns = {name: schema.columns[name] for name in (*schema.features, schema.target) if name in schema.columns}
        return Dataset(
            source="the stored rows",
            schema=schema.model_copy(update={"id": None, "columns": columns}),
            X=X,
            y=np.zeros(len(X), dtype=self.y.dtype) if background else self.y,
            weights=None if background else self.weights,
            segments=None if background else self.segments,
            keys=blank,
            digests=blank,
            findings=(),
            placement=nothing,
            written=nothing,
        )


@stored("reference")
@dataclass(frozen=True, kw_only=True, eq=False)
class Reference:
    schema: Schema
    candidate: Candidate | None  # None for a model that was trained elsewhere
    metric: str
    clusters: tuple[Unit, ...]
    profile: Profile
    memory: TrainingRowHashes | None  # None where the training rows are unknown
    noise: RefitNoise
    links: Associations
    column_scores: dict[str, float]  # how much of the target each feature predicts alone
    vifs: dict[str, float]
    score: float  # on the held-out rows, with its standard error, and that of a model that ignores every feature
    score_error: float
    baseline: float
    rows: StoredRows | None

    def with_rows(self, dataset: Dataset) -> Self:
        """With rows of the version's own time from elsewhere. Those that it was trained on serve as background."""
        found = find_columns(dataset.schema.columns, self.schema.features)
        if absent := [name for name in self.schema.features if name not in found]:
            raise InputError(f"{dataset.source} lacks {listed(absent)}. Name the data that the version was made from.")
        y = target_for(dataset, self.schema)
        seen = self.memory.seen(dataset) if self.memory else np.zeros(len(dataset), dtype=bool)
        random = np.random.default_rng(0)
        fresh = random.permutation(np.flatnonzero(~seen & ~np.isnan(y)))[:STORED_ROWS]
        if not len(fresh):
            raise InputError(
                f"{dataset.source} has no row with the version's target that it was not trained on. "
                "Name all the data that the version was made from."
            )
        trained = random.permutation(np.flatnonzero(seen) if seen.sum() >= BACKGROUND_ROWS else len(dataset))
        background = dataset.take(trained[:BACKGROUND_ROWS]).features_for(self.schema)
        held_out, y = dataset.take(fresh), y[fresh].astype(int if self.schema.classes else float)
        return replace(self, rows=StoredRows.of(held_out, held_out.features_for(self.schema), y, background))


def make_reference(
    model: Any,
    candidate: Candidate | None,
    split: Split,
    *,
    background: pd.DataFrame,
    clusters: tuple[Unit, ...],
    metric: str,
    seed: int,
    threads: int = 1,
    refit: bool = True,
) -> Reference:
    """`candidate` is None for a model trained elsewhere, and `split` is then of the data that it is explained on.

    `refit=False` saves measuring the noise, for a version that will only ever be a challenger.
    """
    train, held_out = split.train, split.held_out.take(slice(STORED_ROWS))
    schema, scoring = train.schema, metric_for(train.schema.task, metric)
    adapter = ModelAdapter.of(model, rows=held_out.X)
    noise = measure_noise(adapter, candidate, train, held_out, clusters, scoring, seed, threads, refit)
    score, influence = adapter.measure(scoring, held_out.X, held_out.y, held_out.weights)
    if candidate is None and scoring.sign * (score - noise.refit_score) > 0:
        score = noise.refit_score  # the model may have been trained on these very rows
    typical = np.bincount(train.y, train.weights, len(schema.classes)) if schema.classes else None
    constant = [np.average(train.y, weights=train.weights)] if typical is None else typical / typical.sum()
    ignorant = np.tile(constant[1:] if schema.task == "binary" else constant, (len(held_out), 1))

    sample = spaced(train, SCREENED_ROWS)
    shares = shares_of(noise.sizes)
    linked = [name for name in sorted(shares, key=lambda name: -shares[name]) if train.X[name].dtype.kind != "M"]
    return Reference(
        schema=schema,
        candidate=candidate,
        metric=scoring.name,
        clusters=tuple(map(tuple, clusters)),
        profile=profile(train),
        memory=TrainingRowHashes.of(train) if candidate else None,
        noise=noise,
        links=Associations.of(
            with_target(sample.X[linked[: associations.MAX_COLUMNS]], sample.y, schema), sample.keys, seed
        ),
        column_scores=single_column_scores(sample.X, sample.y, schema.task).to_dict(),
        vifs=vifs_of(sample.X),
        score=score,
        score_error=float(np.linalg.norm(influence)),
        baseline=scoring.score(held_out.y, ignorant, held_out.weights),
        rows=StoredRows.of(held_out, held_out.X, held_out.y, background),
    )


def spaced(dataset: Dataset, most: int) -> Dataset:
    """All rows, or so many at even steps."""
    return dataset if len(dataset) <= most else dataset.take(np.arange(most) * len(dataset) // most)


def vifs_of(X: pd.DataFrame) -> dict[str, float]:
    return vif(X).frame().set_index("feature")["vif_per_df"].dropna().to_dict()


def class_positions(wanted: Schema, among: Schema) -> np.ndarray:
    """Where each class of one schema stands in another, or -1."""
    return np.array(find_levels(wanted.class_names, among.class_names), dtype=np.intp)


def target_for(dataset: Dataset, schema: Schema) -> np.ndarray:
    """The target as another version knows it, in floats: NaN for a class or a task that it does not have."""
    if bool(schema.classes) != bool(dataset.schema.classes):
        return np.full(len(dataset), np.nan)
    if not schema.classes:
        return dataset.y
    positions = class_positions(dataset.schema, schema)[dataset.y]
    return np.where(positions < 0, np.nan, positions)


def with_target(X: pd.DataFrame, y: np.ndarray, schema: Schema) -> pd.DataFrame:
    codes = np.nan_to_num(y, nan=-1).astype(int) if schema.classes else None
    target = y if codes is None else pd.Categorical.from_codes(codes, schema.class_names)
    return pd.concat([X, pd.Series(target, X.index, name=schema.target)], axis=1)
