"""Ranking the candidates by their cross-validated scores."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.core.formatting import joined, number
from whybox.core.metrics import Metric
from whybox.core.result import Result
from whybox.core.scorers import Scorer
from whybox.core.stored import stored
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import Folds, FoldScore, is_clearly_behind
from whybox.models.fitting import with_rounds
from whybox.models.settings import BASELINE

ROUNDS_GROWTH = 0.4  # the best number of rounds grows about as this power of the rows
MAX_ROWS_GROWTH = 2.5  # beyond this many times a fold's rows, a refit finds its own rounds


@stored("leaderboard")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Leaderboard(Result):
    """Each model's best combination of parameters, best model first and dropped ones last.

    `scale` is the metric's label.
    """

    models: tuple[str, ...]
    params: tuple[str, ...]  # as JSON: what the config set or the race chose
    scores: np.ndarray  # (models, folds); NaN on the folds that a dropped model did not run
    training_scores: np.ndarray  # (models, folds)
    seconds: np.ndarray  # (models,), all of its fits together
    within_noise: np.ndarray  # (models,), of the winner
    winner: str
    beats_baseline: bool
    greater_is_better: bool

    def frame(self) -> pd.DataFrame:
        scores = pd.DataFrame(self.scores)
        return pd.DataFrame(
            {
                "model": self.models,
                "cv_mean": scores.mean(axis=1),
                "cv_std": scores.std(axis=1, ddof=1 if self.scores.shape[1] > 1 else 0),
                "train_mean": np.nanmean(self.training_scores, axis=1),
                "fit_seconds": self.seconds,
                "within_noise": self.within_noise,
                "params": self.params,
                "folds": scores.count(axis=1),
                "dropped": scores.isna().any(axis=1),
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
    candidates: Sequence[Candidate], fits: Sequence[Mapping[int, FoldScore]], folds: Folds, metric: Metric | Scorer
) -> Choice:
    """The best candidate that ran every fold, other than the baseline. `fits` holds each one's scores by fold."""
    findings = _fit_findings(candidates, fits)
    working = [at for at, runs in enumerate(fits) if not any(run.failure for run in runs.values())]
    if not any(candidates[at].name != BASELINE for at in working) and findings:
        raise InputError("No candidate could be fitted. " + " ".join(finding.message for finding in findings))

    count = len(folds.positions)
    runs = [[by_fold.get(fold, FoldScore()) for fold in range(count)] for by_fold in fits]
    scores = np.array([[run.score for run in row] for row in runs])
    dropped = [at for at in working if len(fits[at]) < count]
    usable = np.isfinite(scores[[at for at in working if at not in dropped]]).all(axis=0)
    if not usable.any():
        raise InputError(f"{metric.label} is undefined on every fold. Use fewer folds, or another `metric`.")
    scores = scores[:, usable]
    best: dict[str, int] = {}
    for at in sorted(working, key=lambda at: (at in dropped, -metric.sign * np.nanmean(scores[at]))):
        best.setdefault(candidates[at].name, at)
    position = next((at for name, at in best.items() if name != BASELINE), next(iter(best.values())))
    ratio = float(np.mean([len(score) / len(fit) for fit, score in folds.positions]))
    leads = metric.sign * (scores[position] - scores)
    beats_baseline = BASELINE in best and clear_lead(leads[best[BASELINE]], ratio, 0.95)
    if beats_baseline:
        best[BASELINE] = best.pop(BASELINE)  # it runs every fold, but belongs below the models that were dropped
    ranked = list(best.values())

    def is_behind(at: int) -> bool:
        if at in dropped:  # too few folds for a test between them
            return is_clearly_behind(runs[at], runs[position], metric.sign)
        return clear_lead(leads[at], ratio, 0.975)

    notes = _notes(folds, usable, searched=len(best) < len(working), metric=metric)
    if names := [name for name, at in best.items() if at in dropped]:
        notes += (_dropped_note(names, scores[position, np.isfinite(scores[dropped[0]])], len(scores[position])),)
    if others := sum(at not in ranked for at in dropped):
        notes += (f"{others} other setting(s) of these models were dropped after the first folds.",)
    leaderboard = Leaderboard(
        method=f"{count}-fold cross-validation",
        scale=metric.label,
        rows=len(folds.rows),
        seed=candidates[position].seed,
        notes=notes + tuple(found.message for found in findings),
        models=tuple(best),
        params=tuple(json.dumps(candidates[at].params, default=str) for at in ranked),
        scores=scores[ranked],
        training_scores=np.array([[run.training_score for run in runs[at]] for at in ranked])[:, usable],
        seconds=np.array(
            [sum(run.seconds for at in working if candidates[at].name == name for run in runs[at]) for name in best]
        ),
        within_noise=np.array([not is_behind(at) for at in ranked]),
        winner=candidates[position].name,
        beats_baseline=beats_baseline,
        greater_is_better=metric.greater_is_better,
    )
    winner = _for_refit(candidates[position], runs[position][-1].rounds, folds)
    return Choice(leaderboard, position, winner, findings + _board_findings(leaderboard, folds), ranked)


def _for_refit(winner: Candidate, rounds: int | None, folds: Folds) -> Candidate:
    """The refit learns from every row, so it has none to stop by. Far beyond a sample, it sets some aside instead."""
    growth = folds.training_rows / len(folds.positions[-1][0])
    if rounds is None or (folds.sampled and growth > MAX_ROWS_GROWTH):
        return winner
    return with_rounds(winner, round(rounds * growth**ROUNDS_GROWTH))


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
        "A model with several settings shows its best, so its score here is slightly optimistic.": searched,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _dropped_note(names: Sequence[str], winner: np.ndarray, folds: int) -> str:
    """`winner` holds the winner's scores on the folds that these models ran."""
    return (
        f"Dropped after {len(winner)} of the {folds} folds: {joined(names, len(names))}. "
        f"A dropped model's score covers only those rows, on which the winner scores {number(winner.mean(), 4)}."
    )


def _fit_findings(candidates: Sequence[Candidate], fits: Sequence[Mapping[int, FoldScore]]) -> list[Finding]:
    findings = []
    for candidate, runs in zip(candidates, fits, strict=True):
        label = f"{candidate.name!r}" + (f" with {candidate.params}" if candidate.params else "")
        if failure := next((run.failure for run in runs.values() if run.failure), None):
            findings.append(Finding("candidate_failed", "warning", f"{label} failed and was left out: {failure}"))
        elif not all(run.converged for run in runs.values()):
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
