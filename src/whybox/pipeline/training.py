"""Comparing the candidates, and refitting the winner."""

import logging
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from whybox.config import Config
from whybox.core.metrics import Metric, metric_for
from whybox.data.dataset import Dataset
from whybox.models.candidates import Candidate, candidates_from
from whybox.models.crossvalidation import Folds, FoldScore, fit_fold, folds_of
from whybox.models.decision import fit_decision
from whybox.models.fitting import fit_model, precision_findings
from whybox.models.leaderboard import Choice, choose
from whybox.models.settings import BASELINE
from whybox.pipeline import hyperparameters
from whybox.pipeline.checkpoints import Checkpoints
from whybox.pipeline.runner import Runner, Shared
from whybox.pipeline.state import RunState
from whybox.privacy.models import model_without_rows
from whybox.system.secrets import without_values
from whybox.trees import threads

log = logging.getLogger("whybox")


def train(state: RunState, runner: Runner, resumable: bool = False) -> RunState:
    """`resumable` keeps each finished fit in WHYBOX_HOME, and skips those that an interrupted run has finished."""
    assert state.split
    config, split = state.config, state.split
    saved = Checkpoints(config, state.dataset.fingerprint, split) if resumable else None
    folds = folds_of(split, config.selection_rows)
    choice, fold_models, settings = _cross_validate(config, folds, runner, saved)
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


def fit(candidate: Candidate, folds: Shared[Folds], fold: int, metric: Metric) -> tuple[FoldScore, Pipeline | None]:
    with threadpool_limits(1, "openmp"):
        score, model = fit_fold(candidate, folds.value, fold, metric)
    failure = score.failure and without_values(score.failure, candidate.secrets.values())
    return replace(score, failure=failure), model


def _cross_validate(
    config: Config, folds: Folds, runner: Runner, saved: Checkpoints | None
) -> tuple[Choice, tuple[Any, ...], dict[str, dict[str, str]]]:
    """A job per candidate and fold. Gives the choice, the winner's model per fold, and each one's hyperparameters."""
    task = folds.rows.schema.task
    candidates, metric = candidates_from(config.models, task, config.seed), metric_for(task, config.metric)
    metric = metric.at_threshold(config.decision.nominal_threshold) if config.decision else metric
    numbers = range(len(folds.positions))
    # The boosters come last in the list and take longest, so starting with them leaves no core idle at the end.
    order = [(at, fold) for at in reversed(range(len(candidates))) for fold in numbers]
    fits: dict[tuple[int, int], Any] = {(at, fold): saved and saved.get(candidates[at], fold) for at, fold in order}
    missing = [key for key, found in fits.items() if found is None]
    log.info(
        "Cross-validating %d candidates on %d folds of %s rows", len(candidates), len(numbers), f"{len(folds.rows):,}"
    )
    if len(missing) < len(fits):
        log.info("Reusing %d fits of an interrupted run", len(fits) - len(missing))

    shared = runner.share(folds)
    jobs = ({"candidate": candidates[at], "folds": shared, "fold": fold, "metric": metric} for at, fold in missing)
    for (at, fold), fitted in zip(missing, runner.map(fit, jobs), strict=True):
        fits[at, fold] = fitted
        if saved and fitted[1] is not None:
            saved.put(fitted, candidates[at], fold)
        if fold == numbers[-1]:
            log.info("  %s done", candidates[at].name)

    scores = [[fits[at, fold][0] for fold in numbers] for at in range(len(candidates))]
    choice = choose(candidates, scores, folds, metric)
    if any(candidate.encoding == "trees" and candidate.name != BASELINE for candidate in candidates):
        choice = replace(choice, findings=[*choice.findings, *precision_findings(folds.rows.X)])
    settings = {
        candidates[at].name: hyperparameters.of_candidate(candidates[at], fits[at, 0][1]) for at in choice.ranked
    }
    return choice, tuple(fits[choice.position, fold][1] for fold in numbers), settings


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
