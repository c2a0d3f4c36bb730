"""Cross-validating the candidates, and choosing one."""

import logging
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from whybox.config import Config
from whybox.core.metrics import Metric, metric_for
from whybox.models.candidates import Candidate, candidates_from
from whybox.models.crossvalidation import Folds, FoldScore, fit_fold
from whybox.models.fitting import precision_findings
from whybox.models.leaderboard import Choice, choose
from whybox.models.settings import BASELINE
from whybox.pipeline import hyperparameters
from whybox.pipeline.checkpoints import Checkpoints
from whybox.pipeline.runner import Runner, Shared
from whybox.system.secrets import without_values

log = logging.getLogger("whybox")


def fit(candidate: Candidate, folds: Shared[Folds], fold: int, metric: Metric) -> tuple[FoldScore, Pipeline | None]:
    with threadpool_limits(1, "openmp"):
        score, model = fit_fold(candidate, folds.value, fold, metric)
    failure = score.failure and without_values(score.failure, candidate.secrets.values())
    return replace(score, failure=failure), model


def select(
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
