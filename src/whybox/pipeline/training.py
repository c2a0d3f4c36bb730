"""Comparing the candidates, and refitting the winner."""

import logging
from dataclasses import replace

from sklearn.pipeline import Pipeline

from whybox.config import Config
from whybox.data.dataset import Dataset
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import folds_of
from whybox.models.decision import fit_decision
from whybox.models.fitting import fit_model
from whybox.pipeline import hyperparameters
from whybox.pipeline.checkpoints import Checkpoints
from whybox.pipeline.runner import Runner
from whybox.pipeline.selecting import select
from whybox.pipeline.state import RunState
from whybox.privacy.models import model_without_rows
from whybox.trees import threads

log = logging.getLogger("whybox")


def train(state: RunState, runner: Runner, resumable: bool = False) -> RunState:
    """`resumable` keeps each finished fit in WHYBOX_HOME, and skips those that an interrupted run has finished."""
    assert state.split
    config, split = state.config, state.split
    saved = Checkpoints(config, state.dataset.fingerprint, split) if resumable else None
    folds = folds_of(split, config.selection_rows)
    choice, fold_models, settings = select(config, folds, runner, saved)
    model, twin = runner.run(refit, config, choice.winner, split.train, state.dataset, saved), None
    if config.split.is_refitted:
        model, twin = runner.run(refit, config, choice.winner, state.dataset, state.dataset, saved), model
    state = replace(
        state, model=model, twin=twin, choice=choice, folds=folds, fold_models=fold_models, checkpoints=saved
    )
    settings[choice.winner.name] = hyperparameters.of_candidate(choice.winner, model)
    state = state.recording({}, [], hyperparameters=settings)
    return _deciding(state) if config.decision or config.calibrate else state


def _deciding(state: RunState) -> RunState:
    """Puts calibration and the threshold around every fit of the winner, and into its recipe for later ones."""
    config, choice, folds = state.config, state.choice, state.folds
    assert choice
    assert folds
    refits = [(model, folds.sides(at)[1]) for at, model in enumerate(state.fold_models)]
    decision, of_folds = fit_decision(config.decision, config.calibrate, refits)
    return replace(
        state,
        model=decision.around(state.model),
        twin=state.twin and decision.around(state.twin),
        choice=replace(choice, winner=replace(choice.winner, decision=decision)),
        fold_models=tuple(own.around(model) for own, model in zip(of_folds, state.fold_models, strict=True)),
    )


def refit(config: Config, winner: Candidate, train: Dataset, whole: Dataset, saved: Checkpoints | None) -> Pipeline:
    """`train` is the training rows, or the `whole` table."""
    log.info("Refitting %s on %s rows", winner.name, f"{len(train):,}")
    part = f"{len(train)} rows"
    model = saved.get(winner, part) if saved else None
    if model is None:
        model = fit_model(winner, train, threads.count())
        if saved:
            saved.put(model, winner, part)
    return model if config.store_rows else model_without_rows(model, winner.name, train.X, whole.X)
