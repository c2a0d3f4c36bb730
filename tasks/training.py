"""Comparing the candidates, and refitting the winner."""

from dataclasses import dataclass, replace

from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from whybox.config import Config
from whybox.core.metrics import Metric
from whybox.data.splitting import Split
from whybox.models.candidates import Candidate, candidates_from
from whybox.models.crossvalidation import Folds, FoldScore, fit_fold, folds_of
from whybox.models.fitting import fit_model
from whybox.models.leaderboard import Choice, choose
from whybox.models.rescaling import precision_findings
from whybox.models.settings import BASELINE
from whybox.privacy.models import model_without_rows
from whybox.system.secrets import without_values
from whybox.tasks.checkpoints import Checkpoints
from whybox.tasks.stage import log, stage
from whybox.tasks.workers import Shared, Workers
from whybox.trees import threads


@dataclass(frozen=True)
class Comparison:
    choice: Choice
    folds: Folds
    fold_models: list[Pipeline]  # the winner's


@stage
def fit(candidate: Candidate, folds: Shared[Folds], fold: int, metric: Metric) -> tuple[FoldScore, Pipeline | None]:
    with threadpool_limits(1, "openmp"):
        score, model = fit_fold(candidate, folds.value, fold, metric)
    failure = score.failure and without_values(score.failure, candidate.secrets.values())
    return replace(score, failure=failure), model


def cross_validate(config: Config, split: Split, metric: Metric, pool: Workers, saved: Checkpoints) -> Comparison:
    """A task per candidate and fold, less those that an interrupted run has finished."""
    candidates = candidates_from(config.models, split.train.schema.task, config.seed)
    folds = folds_of(split, config.selection_rows)
    numbers = range(len(folds.positions))
    # The boosters come last in the list and take longest, so starting with them leaves no core idle at the end.
    fits = {(at, fold): saved.get(candidates[at], fold) for at in reversed(range(len(candidates))) for fold in numbers}
    missing = [key for key, found in fits.items() if found is None]
    log.info(
        "Cross-validating %d candidates on %d folds of %s rows", len(candidates), len(numbers), f"{len(folds.rows):,}"
    )
    if len(missing) < len(fits):
        log.info("Reusing %d fits of an interrupted run", len(fits) - len(missing))

    shared = pool.share(folds)
    jobs = ({"candidate": candidates[at], "folds": shared, "fold": fold, "metric": metric} for at, fold in missing)
    for (at, fold), fitted in zip(missing, pool.map(fit, jobs), strict=True):
        fits[at, fold] = fitted
        if fitted[1] is not None:
            saved.put(fitted, candidates[at], fold)
        if fold == numbers[-1]:
            log.info("  %s done", candidates[at].name)

    scores = [[fits[at, fold][0] for fold in numbers] for at in range(len(candidates))]
    choice = choose(candidates, scores, folds, metric)
    if any(candidate.encoding == "trees" and candidate.name != BASELINE for candidate in candidates):
        choice = replace(choice, findings=[*choice.findings, *precision_findings(folds.rows.X)])
    return Comparison(choice, folds, [fits[choice.position, fold][1] for fold in numbers])


@stage
def refit(config: Config, winner: Candidate, split: Split, saved: Checkpoints) -> Pipeline:
    train = split.train
    log.info("Refitting %s on %s rows", winner.name, f"{len(train):,}")
    model = saved.get(winner)
    if model is None:
        model = fit_model(winner, train, threads.count())
        saved.put(model, winner)
    return model if config.store_rows else model_without_rows(model, winner.name, train.X, split.held_out.X)
