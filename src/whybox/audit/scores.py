"""Whether the challenger predicts as well as the champion, on rows that neither was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from whybox.audit.comparison import Comparison, SharedRows
from whybox.audit.reference import class_positions
from whybox.audit.results import AgainstLimits, Check, PairedScores
from whybox.audit.wording import MAX_BARS, breaches, held, number
from whybox.core.errors import listed
from whybox.core.metrics import METRICS, Measured, Metric
from whybox.core.weighting import effective_rows, group_sums
from whybox.explain.adapter import ModelAdapter

CODES = ("score_dropped", "segment_score_dropped", "labels_degraded", "score_not_fair")
MIN_ROWS = 30
MIN_SEGMENT_ROWS = 30
CHANCE = 0.05  # outside the intervals: of each overall one, and of all segments' together
NOISE_MULTIPLE = 2.0
NEAR_EQUAL = 0.05  # of the champion's lead over the baseline, or of its remaining error if that is less
LABEL_ALLOWANCE, LABEL_SIGMAS = 0.1, 3.0  # the allowance is a share of the lead over the baseline


@dataclass(frozen=True)
class _Predicted:
    response: np.ndarray
    decisions: np.ndarray | None  # None where the metric takes none


@dataclass(frozen=True)
class _Scored:
    """Both versions' predictions, which rows count, and why each version may yet have been trained on some."""

    rows: SharedRows
    champion: _Predicted
    challenger: _Predicted
    usable: np.ndarray
    unseen_by_challenger: np.ndarray
    favours_champion: str | None
    favours_challenger: str | None

    @cached_property
    def _groups(self) -> np.ndarray | None:
        return self.rows.dataset.groups

    def measure(self, metric: Metric, predicted: _Predicted, where: np.ndarray) -> Measured:
        """The score, and the influence on it of each independent row or group of rows."""
        weights, decisions, groups = (
            None if each is None else each[where]
            for each in (self.rows.dataset.weights, predicted.decisions, self._groups)
        )
        score, influence = metric.measure(self.rows.y[where], predicted.response[where], weights, decisions)
        return score, group_sums(influence, groups)

    def effective_rows(self, where: np.ndarray) -> float:
        weights = self.rows.dataset.weights
        return effective_rows(int(where.sum()), None if weights is None else weights[where])


@dataclass(frozen=True)
class _Paired:
    name: str
    rows: int
    champion: float
    challenger: float
    gain: float
    error: float
    tolerance: float
    sigmas: float = NormalDist().inv_cdf(1 - CHANCE / 2)

    def check(self, code: str, metric: Metric, picture: str, features: tuple[str, ...] = ()) -> Check:
        reach = self.sigmas * self.error
        message = (
            f"On {self.name} ({self.rows:,}) the {metric.label} goes from {number(self.champion, 4)} to "
            f"{number(self.challenger, 4)}: {'better' if self.gain >= 0 else 'worse'} by {number(abs(self.gain))} "
            f"± {number(reach)}, where the tolerance is {number(self.tolerance)}."
        )
        return held(code, -self.gain, self.tolerance + reach, message, features, picture)


def check_scores(pair: Comparison) -> Iterator[Check]:
    pair.require_same_task()
    metric, tolerance = METRICS[pair.old.metric], _tolerance(pair)
    new = _scored(pair, pair.new_rows, pair.new_responses)
    old = _scored(pair, pair.old_rows, pair.responses(pair.old_rows)) if pair.old_rows else None
    doubts, verdicts, shown = [], [], []
    if old and (needed := [name for name in pair.added if not pair.is_slight(name)]):
        pair.notes.append(f"The champion's rows lack {listed(needed)}, so only the new rows were scored.")
        old = None
    for scored in filter(None, (new, old)):
        paired = _paired(f"the {scored.rows.name}", scored, metric, scored.usable, tolerance)
        effective = scored.effective_rows(scored.usable)
        if paired is None or effective < min(MIN_ROWS, len(scored.usable) / 2):
            weighted = (
                "" if scored.rows.dataset.weights is None else f", which by their weights count as {effective:.0f}"
            )
            doubts.append(f"Too few of the {scored.rows.name} are left to score: {scored.usable.sum():,}{weighted}.")
            continue
        check = paired.check("score_dropped", metric, "score")
        doubts += [
            f"On the {scored.rows.name}: {why}" for why in (scored.favours_champion, scored.favours_challenger) if why
        ]
        shown.append(paired)
        # Rows that favour one version still settle the matter if it loses on them.
        if not (scored.favours_challenger if check.status == "passed" else scored.favours_champion):
            verdicts.append(check)
    doubts += [
        f"{version.label} was trained elsewhere, so any of these rows may be among those that it learnt from."
        for version in (pair.champion, pair.challenger)
        if version and version.reference.memory is None
    ]
    if shown:
        pair.evidence["score"] = _evidence(shown, metric, "Score of the challenger against the champion")
    if verdicts:
        yield max(verdicts, key=lambda check: (check.status != "passed", check.excess))
    else:
        yield Check("score_dropped", "unchecked", f"There is no fair score. {' '.join(doubts)} Supply fresh rows.")
    if pair.old.rows is None:
        yield Check("score_dropped", "unchecked", pair.NO_OLD_ROWS)
    left_out = sum(int((~scored.usable).sum()) for scored in filter(None, (new, old)))
    fair = f"{left_out:,} rows were left out of the scores, because a version was trained on them or lacks their class."
    yield Check("score_not_fair", "failed" if doubts else "passed", " ".join([*doubts, fair]))
    yield from _check_segments(pair, [scored for scored in (new, old) if scored], metric, tolerance)
    yield _check_labels(pair, new, old, metric)


def _remaining(metric: Metric, score: float) -> float:
    return abs(metric.bounds[metric.greater_is_better] - score)


def _lead(pair: Comparison) -> float:
    return float(np.nan_to_num(abs(pair.old.score - pair.old.baseline)))


def _tolerance(pair: Comparison) -> float:
    if pair.policy.score_tolerance is not None:
        return pair.policy.score_tolerance
    near = NEAR_EQUAL * np.fmin(_lead(pair), _remaining(METRICS[pair.old.metric], pair.old.score))
    return float(np.hypot(NOISE_MULTIPLE * pair.old.noise.score_spread, near))


def _scored(pair: Comparison, rows: SharedRows, responses: tuple[np.ndarray, np.ndarray]) -> _Scored:
    """Rows that a version held out itself need no search of its memory, which can match by coincidence."""
    is_new = rows is pair.new_rows
    memories = pair.old.memory if is_new else None, pair.new.memory if pair.train is None or not is_new else None
    known = ~np.isnan(rows.y)
    by_champion, by_challenger = (memory.seen(rows.dataset) if memory else np.False_ for memory in memories)
    doubts = [memory.doubt(rows.dataset, pair.altered) if memory else None for memory in memories]
    decisions = decisions_on(pair, rows) if METRICS[pair.old.metric].uses_decisions else (None, None)
    old, new = map(_Predicted, responses, decisions)
    return _Scored(rows, old, new, known & ~by_champion & ~by_challenger, known & ~by_challenger, *doubts)


def decisions_on(pair: Comparison, rows: SharedRows) -> tuple[np.ndarray, np.ndarray]:
    """Each version's own decisions, among the champion's classes. A class that it lacks comes after its last."""
    positions = class_positions(pair.new.schema, pair.old.schema)
    positions = np.where(positions < 0, len(pair.old.schema.classes), positions)
    challenger = ModelAdapter.of(pair.challenger.model, rows=rows.challenger).decisions(rows.challenger)
    return ModelAdapter.of(pair.old_model, rows=rows.champion).decisions(rows.champion), positions[challenger]


def _paired(name: str, scored: _Scored, metric: Metric, where: np.ndarray, tolerance: float) -> _Paired | None:
    """None where the rows do not define the score."""
    (old, old_influence), (new, new_influence) = (
        scored.measure(metric, predicted, where) for predicted in (scored.champion, scored.challenger)
    )
    if np.isnan(old) or np.isnan(new):
        return None
    error = float(np.linalg.norm(new_influence - old_influence))
    return _Paired(name, int(where.sum()), old, new, metric.sign * (new - old), error, tolerance)


def _check_segments(pair: Comparison, sets: list[_Scored], metric: Metric, tolerance: float) -> Iterator[Check]:
    found, skipped = [], 0
    for scored in sets:
        segments = scored.rows.dataset.segments
        for name, column in () if segments is None else segments.items():
            counts = column[scored.usable].value_counts()
            skipped += int(counts.between(1, MIN_SEGMENT_ROWS - 1).sum())
            for level in counts.index[counts >= MIN_SEGMENT_ROWS]:
                where = scored.usable & (column == level).to_numpy()
                paired = None
                if scored.effective_rows(where) >= MIN_SEGMENT_ROWS:
                    title = f"the {scored.rows.name} where {name} is {level}"
                    paired = _paired(title, scored, metric, where, tolerance)
                skipped += paired is None
                if paired:
                    found.append((str(name), paired, scored))
    if skipped:
        pair.notes.append(
            f"{skipped:,} segments have under {MIN_SEGMENT_ROWS} fair rows, or no score, and were skipped."
        )
    if not found:
        named = pair.held_out.segments is not None
        message = f"No segment has {MIN_SEGMENT_ROWS} fair rows to score." if named else "No segments are named."
        yield Check("segment_score_dropped", "unchecked" if named else "passed", message)
        return
    sigmas, overall = NormalDist().inv_cdf(1 - CHANCE / 2 / len(found)), _remaining(metric, pair.old.score)
    judged = []
    for name, paired, scored in found:
        # A part is learnt from fewer rows than the whole, and may have larger errors to begin with.
        harder = np.fmax(1, _remaining(metric, paired.champion) / (overall or np.nan))
        paired = replace(paired, tolerance=2 * tolerance * harder, sigmas=sigmas)
        check = paired.check("segment_score_dropped", metric, "segments", (name,))
        unfair = scored.favours_champion and check.status == "failed"
        judged.append((replace(check, status="warned") if unfair else check, paired))
    judged.sort(key=lambda one: -one[0].excess)
    pair.evidence["segments"] = _evidence([paired for _, paired in judged], metric, "Score in each segment")
    checks = [check for check, _ in judged]
    yield from breaches("segment_score_dropped", checks, f"It holds in all {len(checks)} segments.", "segments")


def _check_labels(pair: Comparison, new: _Scored, old: _Scored | None, metric: Metric) -> Check:
    """Wrong labels hurt both versions alike, so a paired score misses them. Each is scored on its own time's rows."""
    score, influence = new.measure(metric, new.challenger, new.unseen_by_challenger)
    if np.isnan(score) or np.isnan(pair.old.score):
        if pair.train is None and not new.unseen_by_challenger.any():
            return Check("labels_degraded", "unchecked", "The challenger was trained on every row. Supply fresh rows.")
        return Check("labels_degraded", "unchecked", f"The held-out rows do not define the {metric.label}. Add rows.")
    fall = metric.sign * (pair.old.score - score)
    # What the challenger also loses on the old rows is its own doing, and not that of the labels.
    paired = _paired("", old, metric, old.usable, 0) if old else None
    fall += min(0, paired.gain) if paired else 0
    error = np.linalg.norm([pair.old.score_error, float(np.linalg.norm(influence)), pair.old.noise.score_spread])
    limit = LABEL_ALLOWANCE * _lead(pair) + LABEL_SIGMAS * error
    message = (
        f"The {metric.label} is {number(score, 4)} for the challenger on the new rows, and was "
        f"{number(pair.old.score, 4)} for the champion on its own."
    )
    if fall > limit:
        message += " The new rows are harder to predict for any model: check their labels."
    pair.evidence["labels"] = AgainstLimits(
        method="unpaired difference",
        scale=f"loss in {metric.label}",
        rows=int(new.unseen_by_challenger.sum()),
        title="How much harder the new rows are to predict",
        table=pd.DataFrame({"name": [pair.old.schema.target], "value": fall, "limit": limit}),
    )
    return held("labels_degraded", fall, limit, message, (), "labels")


def _evidence(scores: list[_Paired], metric: Metric, title: str) -> PairedScores:
    table = pd.DataFrame(scores[:MAX_BARS])
    reach = table.pop("error") * table.pop("sigmas")
    return PairedScores(
        method="paired difference, with an interval from each row's influence",
        scale=metric.label,
        rows=int(table["rows"].max()),
        notes=(f"The worst {MAX_BARS} of {len(scores)}.",) if len(scores) > MAX_BARS else (),
        title=title,
        table=table.assign(
            name=table["name"].str.removeprefix("the "), low=table["gain"] - reach, high=table["gain"] + reach
        ),
    )
