"""What a version stores, so that a later one can be judged against it without the old data."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.audit.batches import history_of, with_days
from whybox.audit.effects import Unit, shares_of
from whybox.audit.history import History
from whybox.audit.noise import RefitNoise, measure_noise
from whybox.audit.timed_rows import TimedRows, target_for, timed_rows, with_target
from whybox.core.errors import InputError, listed
from whybox.core.metrics import metric_for
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.core.weighting import group_sums
from whybox.data.cleaning import find_columns
from whybox.data.dataset import Dataset, Schema
from whybox.data.leaks import single_column_scores
from whybox.data.profile import Profile, profile
from whybox.data.splitting import Split
from whybox.data.training_rows import TrainingRowHashes, bloom_filter
from whybox.explain.adapter import ModelAdapter
from whybox.explain.vif import vif
from whybox.explain.wording import Wording
from whybox.models.candidates import Candidate

STORED_ROWS = 5000
SCREENED_ROWS = 20_000  # for single-column scores and VIF
BACKGROUND_ROWS = 100


@stored("ageing")
@dataclass(frozen=True)
class Ageing:
    """How much worse the model's recipe did on rows later than all that it had learnt from."""

    ratio: float  # of the two distances from a perfect score: without, and with, other rows of their time
    ahead: float  # how much later those rows were on average

    def factor(self, ahead: float | None) -> float:
        """The ratio to expect for rows that far ahead. It is damped, since it was seen only once."""
        relative = 1.0 if ahead is None else np.clip(ahead / self.ahead, 0, 2)
        return float(max(self.ratio, 1) ** (0.7 * np.sqrt(relative)))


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
    column_scores: dict[str, float]  # how much of the target each feature predicts alone
    vifs: dict[str, float]
    score: float  # on the held-out rows, with its standard error, and that of a model that ignores every feature
    score_error: float
    baseline: float
    made_on: date | None = None  # None in format 1, like the next two
    history: History | None = None
    ageing: Ageing | None = None  # also None without time, with a split by time, and for a model from elsewhere
    links: dict[str, Any] | None = None  # what format 1 held in its place: correlations between the columns' bins
    # A Bloom filter of every row of its table, the held-out ones too.
    row_keys: np.ndarray = field(default_factory=lambda: bloom_filter(np.empty(0, np.uint64)))
    wordings: dict[str, Wording] = field(default_factory=dict)  # the config's `reasons`
    fixed: tuple[str, ...] = ()  # its `explain.fixed`
    table_rows: int | None = None  # with a label, in the whole table; None where `profile` alone tells
    # These two alone hold single rows, and of those only features, target and weights.
    rows: Rows | None = None  # held out, in a random order
    background: pd.DataFrame | None = None

    @property
    def shares(self) -> dict[str, float]:
        """Each feature's share of the model's reliance on all."""
        return shares_of(self.noise.sizes)

    @property
    def costs(self) -> tuple[float, float] | None:
        """Of a false positive and a false negative, if they set its threshold."""
        return self.candidate.decision.costs if self.candidate and self.candidate.decision else None

    @property
    def past(self) -> History | None:
        """Its history; in format 1, one without time from its stored rows."""
        if self.history or self.rows is None:
            return self.history
        stored = TimedRows(with_target(self.rows.X, self.rows.y, self.schema), None, np.empty(0))
        return history_of(stored, self.schema, self.shares)

    def with_rows(self, dataset: Dataset) -> Self:
        """With rows of the version's own time from elsewhere. Those that it was trained on serve as background."""
        found = find_columns(dataset.schema.columns, self.schema.features)
        if absent := [name for name in self.schema.features if name not in found]:
            raise InputError(f"{dataset.source} lacks {listed(absent)}. Name the data that the version was made from.")
        y = target_for(dataset.y, dataset.schema, self.schema)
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
        return replace(self, rows=_to_store(held_out, held_out.features_for(self.schema), y), background=background)


def _to_store(held_out: Dataset, X: pd.DataFrame, y: np.ndarray) -> Rows:
    segments = None if held_out.segments is None else held_out.segments.filter(items=X.columns)
    return Rows(
        X=X, y=y, weights=held_out.weights, segments=segments if segments is not None and segments.size else None
    )


def make_reference(
    model: Any,
    candidate: Candidate | None,
    data: Dataset,
    split: Split,
    *,
    background: pd.DataFrame,
    clusters: tuple[Unit, ...],
    metric: str,
    seed: int,
    threads: int = 1,
    refit: bool = True,
    memory: TrainingRowHashes | None = None,
    twin: Any = None,
) -> Reference:
    """For a model trained elsewhere, `candidate` is None, and `memory` has its training rows if they are known.

    `refit=False` saves measuring the noise, for a version that will only ever be a challenger. The `twin` is
    scored in place of a model that has learnt from the held-out rows too.
    """
    train, held_out = split.train, split.held_out.take(slice(STORED_ROWS))
    schema, scoring = train.schema, metric_for(train.schema.task, metric)
    adapter = ModelAdapter.of(model, rows=held_out.X)
    noise = measure_noise(adapter, candidate, train, held_out, clusters, scoring, seed, threads, refit)
    scorer = adapter if twin is None else ModelAdapter.of(twin, rows=held_out.X)
    score, influence = scorer.measure(scoring, held_out.X, held_out.y, held_out.weights)
    if candidate is None and memory is None and scoring.sign * (score - noise.refit_score) > 0:
        score = noise.refit_score  # the model may have been trained on these very rows
    typical = np.bincount(train.y, train.weights, len(schema.classes)) if schema.classes else None
    constant = [np.average(train.y, weights=train.weights)] if typical is None else typical / typical.sum()
    ignorant = np.tile(constant[1:] if schema.task == "binary" else constant, (len(held_out), 1))
    sample, rows = spaced(train, SCREENED_ROWS), timed_rows(data, schema)
    return Reference(
        schema=schema,
        candidate=candidate,
        metric=scoring.name,
        clusters=tuple(map(tuple, clusters)),
        profile=profile(train),
        memory=memory or (TrainingRowHashes.of(train) if candidate else None),
        noise=noise,
        column_scores=single_column_scores(sample.X, sample.y, schema.task).to_dict(),
        vifs=vif(sample.X).frame().set_index("feature")["vif_per_df"].dropna().to_dict(),
        score=score,
        score_error=float(np.linalg.norm(group_sums(influence, held_out.groups))),
        baseline=scoring.score(held_out.y, ignorant, held_out.weights),
        made_on=datetime.now(UTC).date(),
        history=with_days(history_of(rows, schema, shares_of(noise.sizes)), rows),
        row_keys=bloom_filter(np.unique(data.keys)),
        table_rows=data.whole.rows if data.whole else None,
        rows=_to_store(held_out, held_out.X, held_out.y),
        background=background,
    )


def spaced(dataset: Dataset, max_rows: int) -> Dataset:
    """All rows, or so many at even steps."""
    return dataset if len(dataset) <= max_rows else dataset.take(np.arange(max_rows) * len(dataset) // max_rows)
