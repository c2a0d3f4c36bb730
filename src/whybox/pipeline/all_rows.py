"""`fit_all_rows`: the winner's final fit on a cluster, with the rows that the sample leaves out."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.pipeline import Pipeline

from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.data.scanning import Spooled
from whybox.data.training_rows import TrainingRowHashes
from whybox.data.training_side import TrainingSide
from whybox.data.whole_table import ScannedTable
from whybox.models.distributed import BOOSTERS, Encoded, fit_across
from whybox.models.encoding import Encoder
from whybox.models.fitting import assembled, rounds_of
from whybox.models.wrappers import RescaledRegressor, without_decision, without_rescaling
from whybox.pipeline import hyperparameters
from whybox.pipeline.runner import Runner, Shared
from whybox.pipeline.state import RunState

log = logging.getLogger("whybox")


@dataclass(frozen=True, eq=False, repr=False)
class _Encoding:
    """How a worker turns batches into what the booster learns from."""

    side: TrainingSide
    held_out: np.ndarray  # row numbers that the side must not hold
    encoder: Encoder
    offset: float
    scale: float
    mean_weight: float
    anchors: Dataset  # a training row of each class, which every part gets without weight

    def encoded(self, rows: Dataset, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        X, y = (
            self.encoder.transform(rows.X),
            (rows.y - self.offset) / self.scale if not rows.schema.classes else rows.y,
        )
        return np.ascontiguousarray(X, np.float32), y, (weights / self.mean_weight).astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class _Part(Encoded):
    rows: int  # without the anchors
    leaked: int


def fit_all_rows(state: RunState, runner: Runner) -> RunState:
    """Replaces the model, and its twin. The encoder, the number of rounds and the decision stay the sample's."""
    whole, split, choice = state.dataset.whole, state.split, state.choice
    if whole is None or whole.share == 1:
        return state
    assert isinstance(whole, ScannedTable)
    assert split
    assert choice
    if obstacle := _obstacle(state, whole, runner):
        return _declined(state, obstacle)
    side = TrainingSide.of(state.dataset, split, whole.roles, state.config.split.held_out)
    held, placement = split.held_out.row_numbers, split.held_out.placement
    assert held is not None
    held = held[~placement["test"].to_numpy()] if "test" in placement else held
    found = _fitted(state, whole, runner, state.model if state.twin is None else state.twin, side, held)
    if found is None:
        return _declined(
            state,
            "the split of the sample is no rule that other rows could follow, as too many rows or groups are alike. "
            "Name an `id`",
        )
    (model, rows), twin, used = found, None, f"all {found[1]:,} rows of the training side"
    if state.twin is not None:
        refitted = _fitted(state, whole, runner, state.model, TrainingSide(), held[:0])
        assert refitted
        model, twin, used = refitted[0], model, f"all {refitted[1]:,} rows, and its twin on {used}"
    message = (
        f"{choice.winner.name} was fitted on {used}, on {len(runner.cluster.nthreads())} Dask worker(s). Its encoding "
        f"and its number of rounds come from the sample, whose {len(split.train):,} training rows alone it remembers."
    )
    settings = state.record.hyperparameters | {
        choice.winner.name: hyperparameters.of_candidate(choice.winner, _undecided(model))
    }
    memory = replace(TrainingRowHashes.of(split.train), share=min(1.0, len(split.train.evenly_sampled()) / rows))
    return replace(state, model=model, twin=twin, memory=memory).recording(
        {},
        [Finding("fitted_on_all_rows", "note", message, value=rows)],
        hyperparameters=settings,
        provenance=state.record.provenance | {"fitted_on": used},
    )


def _undecided(model: Pipeline) -> Pipeline:
    return assembled(model[0], without_decision(model[-1]), None)


def _obstacle(state: RunState, whole: ScannedTable, runner: Runner) -> str | None:
    assert state.choice
    winner = state.choice.winner
    if runner.cluster is None:
        return "`dask` is not set"
    if not winner.built_in or winner.name not in BOOSTERS:
        return f"the winner is {winner.name}, and only lightgbm and xgboost can be fitted across workers"
    if runner.unseen([str(path) for part in whole.scan.parts if isinstance(part, Spooled) for path, _ in part.files]):
        return "workers on other machines can read a large table only as Parquet"
    return None


def _declined(state: RunState, reason: str) -> RunState:
    message = f"Despite `fit_all_rows`, the model learnt from the sample alone: {reason}."
    return state.recording({}, [Finding("not_fitted_on_all_rows", "warning", message)])


def _fitted(
    state: RunState, whole: ScannedTable, runner: Runner, like: Pipeline, side: TrainingSide, held_out: np.ndarray
) -> tuple[Pipeline, int] | None:
    """The model and its number of rows. None if it would learn from a held-out row."""
    assert state.split
    assert state.choice
    train, winner, client = state.split.train, state.choice.winner, runner.cluster
    like = _undecided(like)
    encoder, plain = like[0], like[-1]
    estimator, offset, scale = without_rescaling(plain)
    weights = train.evenly_sampled().weights
    anchors = train.take(np.unique(train.y, return_index=True)[1] if train.schema.classes else [0])
    how = _Encoding(side, held_out, encoder, offset, scale, 1.0 if weights is None else weights.mean(), anchors)
    shared = runner.share(how)
    parts = runner.place(_encoded, ({"read": read, "how": shared} for read in whole.batch_readers(side.columns)))
    counts = client.gather(client.map(_counts, parts))
    if any(leaked for _, leaked in counts):
        return None
    rows = sum(count for count, _ in counts)
    log.info("Fitting %s on %s rows, across the workers", winner.name, f"{rows:,}")
    filled = [(part, count + len(anchors)) for part, (count, _) in zip(parts, counts, strict=True) if count]
    fitted = fit_across(client, winner.name, estimator, rounds_of(winner, like), filled)
    model = assembled(encoder, fitted if estimator is plain else RescaledRegressor(fitted, offset, scale), None)
    return (winner.decision.around(model) if winner.decision else model), rows


def _encoded(read: Callable[[], Iterator[Dataset]], how: Shared[_Encoding]) -> _Part:
    own = how.value
    pieces, rows, leaked = [own.encoded(own.anchors, np.zeros(len(own.anchors)))], 0, 0
    for batch in read():
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        taken = own.side.holds(batch) & (weights > 0)
        assert batch.row_numbers is not None
        rows += int(taken.sum())
        leaked += int(np.isin(batch.row_numbers[taken], own.held_out).sum())
        pieces.append(own.encoded(batch.take(taken), weights[taken]))
    X, y, weights = map(np.concatenate, zip(*pieces, strict=True))
    return _Part(X, y, weights, rows, leaked)


def _counts(part: _Part) -> tuple[int, int]:
    return part.rows, part.leaked
