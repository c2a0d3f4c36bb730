"""How much worse a model scores when some columns are taken from other rows, or from similar rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.metrics import Metric
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import Levels, indicators, is_ordered, numbers_of
from whybox.explain.correlation import Correlations
from whybox.explain.engines.input_columns import with_replaced
from whybox.explain.scoring import Jackknife, ScoredRows
from whybox.trees import threads

CELLS_PER_BATCH = 4_000_000
MAX_BUCKETS = 2048
MIN_FOR_THREADS = 20_000  # rows; on fewer, scoring is mostly Python
FIRST_FEW = slice(256)  # rows that mostly suffice to see a change
PARTNERS = 4
WEAKEST_PARTNER = 0.1
MAX_STRATA_LEVELS = 24
MAX_STRATA_ROWS = 5000  # to grow a tree on; all rows are then sorted into its leaves
MIN_GAIN = 12  # in rows' worth of variance: about the most that the best split of unrelated columns gains by luck


@dataclass(frozen=True)
class Move:
    """Columns to shuffle together: among all rows, or within `strata`. With a `replacement` they take its one row."""

    columns: tuple[str, ...]
    strata: np.ndarray | None = None
    replacement: pd.DataFrame | None = None


@dataclass(frozen=True)
class Losses:
    """`values` is (moves, repeats), positive where the score got worse.

    `influence` is (moves, buckets): each row's pull on a move's mean, summed over random buckets of rows to bound its
    size. `influence @ influence.T` estimates the means' covariance between samples of rows.
    """

    baseline: float
    values: np.ndarray
    influence: np.ndarray
    rows: int
    effective_rows: float

    @property
    def mean(self) -> np.ndarray:
        return self.values.mean(axis=1)

    def part(self, moves: list[int]) -> Losses:
        return replace(self, values=self.values[moves], influence=self.influence[moves])


def losses(
    adapter: ModelAdapter, sample: Rows, metric: Metric | Scorer, moves: Sequence[Move], repeats: int, seed: int
) -> Losses:
    """Every move uses the same shuffles, so that differences between moves are less noisy than the moves."""
    if isinstance(metric, Scorer):
        return _scorer_losses(adapter, sample, metric, moves, repeats, seed)
    rows, response, count = adapter.engine.bind(sample.X), adapter.engine.link.response, len(sample)
    measure = metric.against(sample.y, sample.weights)
    base_response = response(rows.raw)
    base_decisions = adapter.engine.decisions(base_response, sample.X.take) if metric.uses_decisions else None
    baseline, base_influence = measure(base_response, base_decisions)
    _require_defined(baseline, metric, count)
    width = min(count, MAX_BUCKETS)
    bucket = np.random.default_rng(seed).permutation(count) % width
    if sample.groups is not None:  # the rows of a group err together, so they share a bucket
        bucket = bucket[np.unique(sample.groups, return_inverse=True)[1]]
    values, influence = np.zeros((len(moves), repeats)), np.zeros((len(moves), width))
    rounding = 1e-13 * np.abs(rows.raw).max()

    def decided(raw: np.ndarray, move: Move, sources: np.ndarray) -> np.ndarray | None:
        if not metric.uses_decisions:
            return None
        source_rows = sample.X if move.replacement is None else move.replacement
        return adapter.engine.decisions(
            response(raw), lambda some: with_replaced(sample.X, some, move.columns, source_rows, sources[some])
        )

    def loss(predicted: tuple[np.ndarray, np.ndarray | None]) -> tuple[float, np.ndarray]:
        raw, decisions = predicted
        # An unused column gives exactly zero, and not the rounding of another order of summation.
        if decisions is None and all(
            np.abs(raw[some] - rows.raw[some]).max() <= rounding for some in (FIRST_FEW, slice(None))
        ):
            return 0.0, np.zeros(count)
        score, pull = measure(response(raw), decisions)
        return (
            (baseline - score, base_influence - pull)
            if metric.greater_is_better
            else (score - baseline, pull - base_influence)
        )

    for at, move in enumerate(moves):
        if move.replacement is not None:
            raw = rows.replaced(move.columns, move.replacement, np.zeros((1, 1), dtype=np.intp))[0]
            values[at], pull = loss((raw, decided(raw, move, np.zeros(count, dtype=np.intp))))
            influence[at] = np.bincount(bucket, pull, width)

    step = max(1, CELLS_PER_BATCH // rows.raw.size)
    for start in range(0, repeats, step):
        batch = range(start, min(start + step, repeats))
        among_all = np.array([shuffled_indices(sample, None, seed, repeat) for repeat in batch])
        for at, move in enumerate(moves):
            if move.replacement is not None:
                continue
            indices, pulls = among_all, np.zeros(count)
            if move.strata is not None:
                indices = np.array([shuffled_indices(sample, move.strata, seed, repeat) for repeat in batch])
            raws = rows.replaced(move.columns, None, indices)
            # Decided here, because the model's own code may not be safe on several threads.
            shuffled = [(raw, decided(raw, move, sources)) for raw, sources in zip(raws, indices, strict=True)]
            scored = threads.mapped(loss, shuffled) if count >= MIN_FOR_THREADS else map(loss, shuffled)
            for repeat, sources, (value, pull) in zip(batch, indices, scored, strict=True):
                values[at, repeat] = value
                # A row counts twice: as the one that is changed, and as the one whose values another row takes.
                pulls += pull
                np.add.at(pulls, sources, pull)
            influence[at] += np.bincount(bucket, pulls, width) / repeats
    return Losses(baseline, values, influence, count, sample.effective_rows)


def _scorer_losses(
    adapter: ModelAdapter, sample: Rows, scorer: Scorer, moves: Sequence[Move], repeats: int, seed: int
) -> Losses:
    """A scorer tells no influences, so each part of the rows is left out in turn: as changed rows, and as sources."""
    own, jackknife = ScoredRows(adapter, scorer, sample), Jackknife(sample, seed)
    baseline = own.score()
    _require_defined(baseline, scorer, len(sample))
    values, influence = np.zeros((len(moves), repeats)), np.zeros((len(moves), jackknife.parts))

    def prepared(sources: np.ndarray | None) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        kept = jackknife.kept(sources)
        return np.zeros(len(sample), np.intp) if sources is None else sources, kept, own.scores(kept)

    for repeat in range(repeats):
        among_all = prepared(shuffled_indices(sample, None, seed, repeat))
        for at, move in enumerate(moves):
            sources, kept, before = among_all
            if move.replacement is not None:
                sources, kept, before = prepared(None)
            elif move.strata is not None:
                sources, kept, before = prepared(shuffled_indices(sample, move.strata, seed, repeat))
            source_rows = sample.X if move.replacement is None else move.replacement
            X = with_replaced(sample.X, np.arange(len(sample)), move.columns, source_rows, sources)
            changed = ScoredRows(adapter, scorer, replace(sample, X=X))
            values[at, repeat] = scorer.sign * (baseline - changed.score())
            influence[at] += jackknife.influence(scorer.sign * (before - changed.scores(kept)), kept) / repeats
    return Losses(baseline, values, influence, len(sample), jackknife.effective_rows)


def _require_defined(baseline: float, metric: Metric | Scorer, rows: int) -> None:
    if np.isnan(baseline):
        raise InputError(
            f"{metric.label} is not defined on these {rows:,} rows: a class is absent, the target is constant or "
            "zero, or predictions are missing. Give more rows, or choose another metric."
        )


def shuffled_indices(sample: Rows, strata: np.ndarray | None, seed: int, repeat: int) -> np.ndarray:
    """For each row, the row of its stratum whose values it takes: a permutation, where the weights are equal.

    Otherwise rows are drawn in proportion to their weight (systematic sampling), as if a weight of 2 were two rows.
    """
    rng = np.random.default_rng([seed, repeat])
    sources = rng.permutation(len(sample))
    if strata is None and sample.weights is None:
        return sources
    strata = np.zeros(len(sample), dtype=np.int16) if strata is None else strata
    sources = sources[np.argsort(strata[sources], kind="stable")]
    if sample.weights is not None:
        stratum = strata[sources]
        spacing = (np.bincount(strata, sample.weights) / np.bincount(strata).clip(1))[stratum]
        points = np.cumsum(spacing) - spacing * rng.uniform(0.001, 0.999, strata.max() + 1)[stratum]
        sources = sources[np.searchsorted(np.cumsum(sample.weights[sources]), points).clip(max=len(sample) - 1)]
    targets = rng.permutation(len(sample))
    indices = np.empty_like(sources)
    indices[targets[np.argsort(strata[targets], kind="stable")]] = sources
    return indices


def similar_rows(X: pd.DataFrame, related: Correlations, seed: int) -> list[np.ndarray | None]:
    """For each column, every row's leaf in a tree that predicts it from its closest partners; None if none does."""
    from sklearn.tree import DecisionTreeRegressor

    blocks = [_block(column) for _, column in X.items()]
    grown_on = np.random.default_rng(seed).permutation(len(X))[:MAX_STRATA_ROWS]
    strata: list[np.ndarray | None] = []
    for at, strengths in enumerate(np.nan_to_num(related.association)):
        closest = np.argsort(-strengths, kind="stable")
        partners = closest[(closest != at) & (strengths[closest] >= WEAKEST_PARTNER)][:PARTNERS]
        if not len(partners):
            strata.append(None)
            continue
        inputs, own = np.hstack([blocks[partner] for partner in partners], dtype=np.float32), blocks[at][grown_on]
        tree = DecisionTreeRegressor(
            min_samples_leaf=5,
            max_leaf_nodes=64,
            min_impurity_decrease=MIN_GAIN * float(own.var(axis=0).mean()) / len(own),
            random_state=seed,
        ).fit(inputs[grown_on], own)
        strata.append(tree.apply(inputs).astype(np.int16) if tree.get_n_leaves() > 1 else None)
    return strata


def _block(column: pd.Series) -> np.ndarray:
    """(rows, parts): ranks, with missing values lowest, or an indicator per level."""
    if is_ordered(column):
        return pd.Series(numbers_of(column)).rank(pct=True).fillna(-0.5).to_numpy(np.float32)[:, None]
    levels = Levels.of(column).pooled(MAX_STRATA_LEVELS)
    return indicators(levels, np.arange(len(levels.labels))).T
