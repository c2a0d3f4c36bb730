"""Cross-validation as a race: every candidate runs the first folds, the heat, and only the leaders run the rest.

Who goes on depends on scores and on counted work, never on a clock, so any machine picks the same winner.
"""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from whybox.core.metrics import Metric
from whybox.data.dataset import Dataset
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import Folds, FoldScore, is_clearly_behind
from whybox.models.fitting import trees_per_round, with_rounds
from whybox.models.settings import BASELINE

log = logging.getLogger("whybox")

ONE_FOLD_ROWS = 1500  # a random fold that scores so many is a heat by itself
MAX_COSTLY_FINALISTS = 2
MAX_WORK = 200_000_000  # rows x columns x trees of one fold, for the costly finalists together
FOREST_ROUNDS = 500  # of boosting take about as long as the forest

type Fit = tuple[FoldScore, Any]  # with its model
type FitAll = Callable[[list[tuple[Candidate, int]]], list[Fit]]  # for each candidate and fold


@dataclass(frozen=True)
class Race:
    candidates: Sequence[Candidate]
    folds: Folds[Dataset]
    metric: Metric
    fit_all: FitAll
    drops: bool = True
    exempt: Collection[str] = ()  # the models that the user has set up: they are dropped only if clearly behind

    def run(self) -> list[dict[int, Fit]]:
        """Each candidate's fits, by fold. A dropped one has only those of the heat."""
        fits: list[dict[int, Fit]] = [{} for _ in self.candidates]
        self._fit(fits, [(at, fold, None) for at in range(len(fits)) for fold in self.heat])
        waiting = [at for at, one in enumerate(self.candidates) if one.name != BASELINE and not _failed(fits[at])]
        baselines = [at for at, one in enumerate(self.candidates) if one.name == BASELINE]
        # Should every finalist fail on a later fold, the next best get their turn.
        while waiting or baselines:
            finalists = self._finalists(waiting, fits)
            if len(finalists) < len(waiting):
                log.info("Going on with %s", ", ".join(dict.fromkeys(self.candidates[at].name for at in finalists)))
            self._fit(fits, [job for at in baselines + finalists for job in self._remaining(at, fits[at])])
            if not all(_failed(fits[at]) for at in finalists):
                break
            waiting, baselines = [at for at in waiting if at not in finalists], []
        return fits

    @property
    def heat(self) -> range:
        """The last folds, because in a split by time those are the most like the final fit."""
        count = len(self.folds.positions)
        are_random = not {"time", "group", "fold"} & set(self.folds.rows.placement)
        is_one_enough = count <= 2 or (are_random and len(self.folds.positions[-1][1]) >= ONE_FOLD_ROWS)
        return range(count - (1 if is_one_enough else 2), count)

    def _finalists(self, waiting: list[int], fits: list[dict[int, Fit]]) -> list[int]:
        runs = {at: [fits[at][fold][0] for fold in self.heat] for at in waiting}
        scores = np.array([[run.score for run in runs[at]] for at in waiting]).reshape(len(waiting), len(self.heat))
        scores = scores[:, np.isfinite(scores).all(axis=0)]
        if not self.drops or not scores.size:
            return waiting
        ranked = [waiting[place] for place in np.argsort(-self.metric.sign * scores.mean(axis=1), kind="stable")]
        finalists, spent = [], list[float]()
        for at in ranked:
            if is_clearly_behind(runs[at], runs[ranked[0]], self.metric.sign):
                continue
            if work := self._work(self.candidates[at], _rounds(runs[at])):
                if spent and (len(spent) == MAX_COSTLY_FINALISTS or sum(spent) + work > MAX_WORK):
                    continue
                spent.append(work)
            finalists.append(at)
        return sorted(finalists)

    def _work(self, candidate: Candidate, rounds: int | None) -> float:
        """Of one fold. A linear model or a single tree costs too little to count."""
        if candidate.name in self.exempt:
            return 0
        schema = self.folds.rows.schema
        trees = FOREST_ROUNDS if candidate.name == "random_forest" else (rounds or 0) * trees_per_round(schema)
        return len(self.folds.positions[-1][0]) * len(schema.features) * trees

    def _remaining(self, at: int, heat: dict[int, Fit]) -> list[tuple[int, int, int | None]]:
        """A finalist runs the same rounds on every fold. A fit that stopped at its own fold's best would flatter it."""
        rounds = _rounds([run for run, _ in heat.values()])
        done = {fold for fold, (run, _) in heat.items() if run.rounds == rounds}
        return [(at, fold, rounds) for fold in range(len(self.folds.positions)) if fold not in done]

    def _fit(self, fits: list[dict[int, Fit]], jobs: list[tuple[int, int, int | None]]) -> None:
        """A job is a candidate's position, a fold, and the rounds if the heat has found them."""
        # The boosters come last in the list and take longest, so starting with them leaves no core idle at the end.
        jobs = sorted(jobs, key=lambda job: -job[0])
        found = self.fit_all(
            [
                (with_rounds(self.candidates[at], rounds) if rounds else self.candidates[at], fold)
                for at, fold, rounds in jobs
            ]
        )
        for (at, fold, rounds), (run, model) in zip(jobs, found, strict=True):
            earlier = fits[at][fold][0].seconds if fold in fits[at] else 0
            fits[at][fold] = replace(run, rounds=rounds or run.rounds, seconds=run.seconds + earlier), model


def _rounds(runs: Sequence[FoldScore]) -> int | None:
    found = [run.rounds for run in runs if run.rounds]
    return round(sum(found) / len(found)) if found else None


def _failed(fits: dict[int, Fit]) -> bool:
    return any(run.failure for run, _ in fits.values())
