"""Ranking the candidates by their cross-validated scores."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.core.metrics import Metric
from whybox.core.result import Result
from whybox.core.scorers import Scorer
from whybox.core.stored import stored
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import Folds, FoldScore
from whybox.models.fitting import with_rounds
from whybox.models.settings import BASELINE


@stored("leaderboard")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Leaderboard(Result):
    """Each model's best combination of parameters, best model first. `scale` is the metric's label."""

    models: tuple[str, ...]
    params: tuple[str, ...]  # as JSON: what the config set or the search chose
    scores: np.ndarray  # (models, folds)
    training_scores: np.ndarray  # (models, folds)
    seconds: np.ndarray  # (models,), all folds together
    within_noise: np.ndarray  # (models,), of the winner
    winner: str
    beats_baseline: bool
    greater_is_better: bool

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "model": self.models,
                "cv_mean": self.scores.mean(axis=1),
                "cv_std": self.scores.std(axis=1, ddof=1 if self.scores.shape[1] > 1 else 0),
                "train_mean": self.training_scores.mean(axis=1),
                "fit_seconds": self.seconds,
                "within_noise": self.within_noise,
                "params": self.params,
            }
        )


@dataclass(frozen=True)
class Choice:
    leaderboard: Leaderboard
    position: int  # of the winner among the candidates
    winner: Candidate  # ready to be refitted
    findings: list[Finding]
    ranked: Sequence[int] = ()  # the position among the candidates of each row of the leaderboard


def choose(
    candidates: Sequence[Candidate], fits: Sequence[Sequence[FoldScore]], folds: Folds, metric: Metric | Scorer
) -> Choice:
    """The best candidate other than the baseline. `fits` holds each candidate's score on each fold."""
    findings = _fit_findings(candidates, fits)
    working = [at for at, runs in enumerate(fits) if not any(run.failure for run in runs)]
    if not any(candidates[at].name != BASELINE for at in working) and findings:
        raise InputError("No candidate could be fitted. " + " ".join(finding.message for finding in findings))

    scores = np.array([[run.score for run in runs] for runs in fits])
    usable = np.isfinite(scores[working]).all(axis=0)
    if not usable.any():
        raise InputError(f"{metric.label} is undefined on every fold. Use fewer folds, or another `metric`.")
    scores = scores[:, usable]
    best: dict[str, int] = {}
    for at in sorted(working, key=lambda at: -metric.sign * scores[at].mean()):
        best.setdefault(candidates[at].name, at)
    ranked = list(best.values())
    position = next((at for name, at in best.items() if name != BASELINE), ranked[0])

    ratio = float(np.mean([len(score) / len(fit) for fit, score in folds.positions]))
    leads = metric.sign * (scores[position] - scores)
    leaderboard = Leaderboard(
        method=f"{len(folds.positions)}-fold cross-validation",
        scale=metric.label,
        rows=len(folds.rows),
        seed=candidates[position].seed,
        notes=_notes(folds, usable, searched=len(best) < len(working), metric=metric)
        + tuple(found.message for found in findings),
        models=tuple(best),
        params=tuple(json.dumps(candidates[at].params, default=str) for at in ranked),
        scores=scores[ranked],
        training_scores=np.array([[run.training_score for run in fits[at]] for at in ranked])[:, usable],
        seconds=np.array([sum(run.seconds for run in fits[at]) for at in ranked]),
        within_noise=np.array([not clear_lead(leads[at], ratio, 0.975) for at in ranked]),
        winner=candidates[position].name,
        beats_baseline=BASELINE in best and clear_lead(leads[best[BASELINE]], ratio, 0.95),
        greater_is_better=metric.greater_is_better,
    )
    winner = candidates[position]
    rounds: list[Any] = [run.rounds for run in fits[position]]
    if None not in rounds and not folds.sampled:
        # The refit learns from every row, so it has none to stop by. After sampling it stops by itself instead.
        winner = with_rounds(winner, round(1.1 * float(np.median(rounds))))
    return Choice(leaderboard, position, winner, findings + _board_findings(leaderboard, folds), ranked)


def clear_lead(leads: np.ndarray, score_to_fit_rows: float, confidence: float) -> bool:
    """Whether per-fold leads are more than noise, by the corrected paired t-test of Nadeau and Bengio (2003).

    Folds share most of their training rows, which the plain t-test ignores. One fold cannot show noise, so its lead
    counts as it stands.
    """
    if len(leads) == 1:
        return bool(leads[0] > 0)
    error = leads.std(ddof=1) * np.sqrt(1 / len(leads) + score_to_fit_rows)
    return bool(leads.mean() > stdtrit(len(leads) - 1, confidence) * error)


def _notes(folds: Folds, usable: np.ndarray, searched: bool, metric: Metric | Scorer) -> tuple[str, ...]:
    notes = {
        f"Candidates were compared on {len(folds.rows):,} of the {folds.training_rows:,} training rows.": folds.sampled,
        f"{metric.label} is undefined on {(~usable).sum()} of the folds, which are left out.": not usable.all(),
        "A searched model shows its best combination, so its score here is slightly optimistic.": searched,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _fit_findings(candidates: Sequence[Candidate], fits: Sequence[Sequence[FoldScore]]) -> list[Finding]:
    findings = []
    for candidate, runs in zip(candidates, fits, strict=True):
        label = f"{candidate.name!r}" + (f" with {candidate.params}" if candidate.params else "")
        if failure := next((run.failure for run in runs if run.failure), None):
            findings.append(Finding("candidate_failed", "warning", f"{label} failed and was left out: {failure}"))
        elif not all(run.converged for run in runs):
            message = f"{label} did not converge. Raise its `max_iter`, or lower its `C`."
            findings.append(Finding("not_converged", "warning", message))
    return findings


def _board_findings(board: Leaderboard, folds: Folds) -> list[Finding]:
    findings = []
    if folds.sampled:
        message = f"{board.notes[0]} The winner was refitted on all of them; `selection_rows` sets the sample."
        findings.append(Finding("selection_sampled", "note", message))
    if not board.beats_baseline:
        message = (
            f"{board.winner!r} does not clearly beat a baseline that ignores every feature, "
            "so its importances say little about the data."
        )
        findings.append(Finding("no_better_than_baseline", "warning", message))
    return findings
