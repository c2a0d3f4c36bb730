"""Cross-validating the candidates, and choosing one."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from whybox.config import Config
from whybox.core.metrics import Metric, metric_for
from whybox.models.candidates import Candidate, candidates_from
from whybox.models.crossvalidation import Folds, FoldScore, fit_fold
from whybox.models.fitting import precision_findings
from whybox.models.leaderboard import Choice, choose
from whybox.models.portfolio import with_portfolio
from whybox.models.racing import Fit, Race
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
    """Races the candidates. Gives the choice, the winner's model per fold, and each one's hyperparameters."""
    task = folds.rows.schema.task
    candidates, metric = candidates_from(config.models, task, config.seed), metric_for(task, config.metric)
    metric = metric.at_threshold(config.decision.nominal_threshold) if config.decision else metric
    candidates, count = with_portfolio(candidates, folds.training_rows), len(folds.positions)
    log.info("Cross-validating %d candidates on %d folds of %s rows", len(candidates), count, f"{len(folds.rows):,}")
    fitter = _Fitter(runner, runner.share(folds), metric, saved)
    fits = Race(
        candidates,
        folds,
        metric,
        fitter.fit_all,
        drops=config.race,
        exempt=[model.name for model in config.models if model.params or model.search],
    ).run()
    if fitter.reused:
        log.info("Reusing %d fits of an interrupted run", fitter.reused)
    choice = choose(candidates, [{fold: run for fold, (run, _) in own.items()} for own in fits], folds, metric)
    if any(candidate.encoding == "trees" and candidate.name != BASELINE for candidate in candidates):
        choice = replace(choice, findings=[*choice.findings, *precision_findings(folds.rows.X)])
    settings = {
        candidates[at].name: hyperparameters.of_candidate(candidates[at], fits[at][count - 1][1])
        for at in choice.ranked
    }
    return choice, tuple(fits[choice.position][fold][1] for fold in range(count)), settings


@dataclass
class _Fitter:
    """Runs a job per candidate and fold, unless an interrupted run has finished it."""

    runner: Runner
    folds: Shared[Folds]
    metric: Metric
    saved: Checkpoints | None
    reused: int = 0

    def fit_all(self, jobs: list[tuple[Candidate, int]]) -> list[Fit]:
        fits: list[Any] = [self.saved and self.saved.get(*job) for job in jobs]
        missing = [at for at, found in enumerate(fits) if found is None]
        self.reused += len(fits) - len(missing)
        last, shared = {jobs[at][0].name: at for at in missing}, {"folds": self.folds, "metric": self.metric}
        arguments = ({"candidate": jobs[at][0], "fold": jobs[at][1], **shared} for at in missing)
        for at, fitted in zip(missing, self.runner.map(fit, arguments), strict=True):
            fits[at], name = fitted, jobs[at][0].name
            if self.saved and fitted[1] is not None:
                self.saved.put(fitted, *jobs[at])
            if at == last[name]:
                log.info("  %s done", name)
        return fits
