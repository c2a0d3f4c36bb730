"""Whether the challenger predicts as well as the champion, on rows that neither was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.checks.periods import LABELS_DEGRADED
from whybox.audit.context import NO_OLD_ROWS, Context, SharedRows, Unchecked
from whybox.audit.results import Check, PairedScores
from whybox.audit.rules import MAX_BARS, Evidence, Output, Rule, Stage, against_limits
from whybox.audit.timed_rows import class_positions
from whybox.core.formatting import number
from whybox.core.metrics import METRICS, Measured, Metric, cost_metric
from whybox.core.weighting import effective_rows, group_sums
from whybox.explain.adapter import ModelAdapter

SCORE_DROPPED = Rule(
    "score_dropped",
    "The score holds",
    "error",
    Stage.SCORES,
    "Fix the findings above it, or set `audit.score_tolerance`.",
)
SEGMENT_SCORE_DROPPED = Rule(
    "segment_score_dropped",
    "The score holds in each segment",
    "error",
    Stage.SCORES,
    "Look at that segment's rows in the new data.",
)
SCORE_NOT_FAIR = Rule(
    "score_not_fair",
    "Scores come from rows that neither was trained on",
    "warning",
    Stage.SCORES,
    "Name an `id` column, or supply fresh rows.",
)
COST_ROSE = Rule(
    "cost_rose",
    "Wrong decisions cost no more",
    "error",
    Stage.SCORES,
    "Check that `decision` is still set, and look at the findings above it.",
)
CALIBRATION_CHANGED = Rule(
    "calibration_changed",
    "Predictions are as true to the outcomes as before",
    "error",
    Stage.SCORES,
    "Look for changed class weights, sampling, loss or label coding. Thresholds set on the predictions would shift.",
)

MIN_SCORED_ROWS = 30
MIN_SEGMENT_ROWS = 30
CHANCE = 0.05  # outside the intervals: of each overall one, and of all segments' together
NOISE_MULTIPLE = 2.0
NEAR_EQUAL = 0.05  # of the champion's lead over the baseline, or of its remaining error if that is less
CALIBRATION_ALLOWANCE = 0.1  # of the standard deviation of the outcome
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
        return self.rows.rows.groups

    def measure(self, metric: Metric, predicted: _Predicted, where: np.ndarray) -> Measured:
        """The score, and the influence on it of each independent row or group of rows."""
        weights, decisions, groups = (
            None if each is None else each[where]
            for each in (self.rows.rows.weights, predicted.decisions, self._groups)
        )
        score, influence = metric.measure(self.rows.y[where], predicted.response[where], weights, decisions)
        return score, group_sums(influence, groups)

    def effective_rows(self, where: np.ndarray) -> float:
        weights = self.rows.rows.weights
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

    def check(self, rule: Rule, metric: Metric, picture: str, features: tuple[str, ...] = ()) -> Check:
        reach = self.sigmas * self.error
        message = (
            f"On {self.name} ({self.rows:,}) the {metric.label} goes from {number(self.champion, 4)} to "
            f"{number(self.challenger, 4)}: {'better' if self.gain >= 0 else 'worse'} by {number(abs(self.gain))} "
            f"± {number(reach)}, where the tolerance is {number(self.tolerance)}."
        )
        return rule.compare(-self.gain, self.tolerance + reach, message, features, picture)


@rules.check(SCORE_DROPPED, SEGMENT_SCORE_DROPPED, SCORE_NOT_FAIR)
def check_scores(context: Context) -> Iterator[Output]:
    context.require_same_task()
    metric, tolerance = METRICS[context.old.metric], _tolerance(context)
    new, old = _both_scored(context)
    doubts, verdicts, shown = [], [], []
    if context.has_twins:
        yield "A version that was refitted on all its rows is scored by its twin, which has not seen the latest."
    if context.old_rows and not old:
        why = "Time has moved on" if context.over_time else "The champion's rows lack a new feature"
        yield f"{why}, so only the new table's held-out rows were scored."
    for scored in filter(None, (new, old)):
        paired = _paired(f"the {scored.rows.name}", scored, metric, scored.usable, tolerance)
        effective = scored.effective_rows(scored.usable)
        if paired is None or effective < min(MIN_SCORED_ROWS, len(scored.usable) / 2):
            weighted = "" if scored.rows.rows.weights is None else f", which by their weights count as {effective:.0f}"
            doubts.append(f"Too few of the {scored.rows.name} are left to score: {scored.usable.sum():,}{weighted}.")
            continue
        check = paired.check(SCORE_DROPPED, metric, "score")
        doubts += [
            f"On the {scored.rows.name}: {why}" for why in (scored.favours_champion, scored.favours_challenger) if why
        ]
        shown.append(paired)
        # Rows that favour one version still settle the matter if it loses on them.
        if not (scored.favours_challenger if check.status == "passed" else scored.favours_champion):
            verdicts.append(check)
    doubts += [
        f"{version.label} was trained elsewhere, so any of these rows may be among those that it learnt from."
        for version in (context.champion, context.challenger)
        if version and version.reference.memory is None
    ]
    if shown:
        yield Evidence("score", _evidence(shown, metric, "Score of the challenger against the champion"))
    if verdicts:
        yield max(verdicts, key=lambda check: (check.status != "passed", check.excess))
    else:
        yield SCORE_DROPPED.result("unchecked", f"There is no fair score. {' '.join(doubts)} Supply fresh rows.")
    if context.old.rows is None and not context.over_time:
        yield SCORE_DROPPED.result("unchecked", NO_OLD_ROWS)
    left_out = sum(int((~scored.usable).sum()) for scored in filter(None, (new, old)))
    fair = f"{left_out:,} rows were left out of the scores, because a version was trained on them or lacks their class."
    yield SCORE_NOT_FAIR.result("failed" if doubts else "passed", " ".join([*doubts, fair]))
    yield from _check_segments(context, [scored for scored in (new, old) if scored], metric, tolerance)


def _both_scored(context: Context) -> tuple[_Scored, _Scored | None]:
    """The new rows, and the champion's own unless the challenger is meant to forget them or cannot predict them."""
    metric = METRICS[context.old.metric]
    new, old = _scored(context, context.new_rows, metric), context.old_rows
    if old is None or context.over_time or not all(map(context.is_slight, context.added)):
        return new, None
    return new, _scored(context, old, metric)


def _remaining(metric: Metric, score: float) -> float:
    return abs(metric.bounds[metric.greater_is_better] - score)


def _lead(context: Context) -> float:
    return float(np.nan_to_num(abs(context.old.score - context.old.baseline)))


def _tolerance(context: Context) -> float:
    if context.policy.score_tolerance is not None:
        return context.policy.score_tolerance
    near = NEAR_EQUAL * np.fmin(_lead(context), _remaining(METRICS[context.old.metric], context.old.score))
    return float(np.hypot(NOISE_MULTIPLE * context.old.noise.score_spread, near))


def _scored(context: Context, rows: SharedRows, metric: Metric) -> _Scored:
    """Rows that a version held out itself need no search of its memory, which can match by coincidence."""
    is_new = rows is context.new_rows
    memories = (
        context.old.memory if is_new else None,
        context.new.memory if not context.is_retrain or not is_new else None,
    )
    known, altered = (
        ~np.isnan(rows.y),
        context.absent | {one.column for one in context.readings if one.is_alarm and one.column},
    )
    by_champion, by_challenger = (memory.seen(rows.rows) if memory else np.False_ for memory in memories)
    doubts = [memory.doubt(rows.rows, altered) if memory else None for memory in memories]
    decisions = decisions_on(context, rows, context.scorers) if metric.uses_decisions else (None, None)
    old, new = map(_Predicted, context.scored_responses(rows), decisions, strict=True)
    return _Scored(rows, old, new, known & ~by_champion & ~by_challenger, known & ~by_challenger, *doubts)


def decisions_on(
    context: Context, rows: SharedRows, adapters: tuple[ModelAdapter, ModelAdapter] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each version's own decisions, among the champion's classes. A class that it lacks comes after its last."""
    positions = class_positions(context.new.schema, context.old.schema)
    positions = np.where(positions < 0, len(context.old.schema.classes), positions)
    old, new = adapters or (context.old_adapter, context.new_adapter)
    return old.decisions(rows.champion), positions[new.decisions(rows.challenger)]


def _paired(name: str, scored: _Scored, metric: Metric, where: np.ndarray, tolerance: float) -> _Paired | None:
    """None where the rows do not define the score."""
    (old, old_influence), (new, new_influence) = (
        scored.measure(metric, predicted, where) for predicted in (scored.champion, scored.challenger)
    )
    if np.isnan(old) or np.isnan(new):
        return None
    error = float(np.linalg.norm(new_influence - old_influence))
    return _Paired(name, int(where.sum()), old, new, metric.sign * (new - old), error, tolerance)


def _check_segments(context: Context, sets: list[_Scored], metric: Metric, tolerance: float) -> Iterator[Output]:
    found, skipped = [], 0
    for scored in sets:
        segments = scored.rows.rows.segments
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
        yield (f"{skipped:,} segments have under {MIN_SEGMENT_ROWS} fair rows, or no score, and were skipped.")
    if not found:
        named = context.held_out.segments is not None
        message = f"No segment has {MIN_SEGMENT_ROWS} fair rows to score." if named else "No segments are named."
        yield SEGMENT_SCORE_DROPPED.result("unchecked" if named else "skipped", message)
        return
    sigmas, overall = NormalDist().inv_cdf(1 - CHANCE / 2 / len(found)), _remaining(metric, context.old.score)
    judged = []
    for name, paired, scored in found:
        # A part is learnt from fewer rows than the whole, and may have larger errors to begin with.
        harder = np.fmax(1, _remaining(metric, paired.champion) / (overall or np.nan))
        paired = replace(paired, tolerance=2 * tolerance * harder, sigmas=sigmas)
        check = paired.check(SEGMENT_SCORE_DROPPED, metric, "segments", (name,))
        unfair = scored.favours_champion and check.status == "failed"
        judged.append((replace(check, status="warned") if unfair else check, paired))
    judged.sort(key=lambda one: -one[0].excess)
    yield Evidence("segments", _evidence([paired for _, paired in judged], metric, "Score in each segment"))
    checks = [check for check, _ in judged]
    yield from SEGMENT_SCORE_DROPPED.breaches(checks, f"It holds in all {len(checks)} segments.", "segments")


@rules.check(COST_ROSE)
def check_cost(context: Context) -> Iterator[Output]:
    """Each version decides by its own threshold. The costs are the challenger's, or else those that it has lost."""
    costs, old, new = context.new.costs or context.old.costs, context.old.schema, context.new.schema
    if costs is None or not old.task == new.task == "binary":
        yield COST_ROSE.result("skipped", "Neither version has costs.")
        return
    context.require_same_task()
    is_turned = context.new.costs and class_positions(old, new)[0] == 1  # rows are scored in the champion's classes
    metric = cost_metric(*(costs[::-1] if is_turned else costs))
    scored = _scored(context, context.new_rows, metric)
    paired = _paired("the new rows", scored, metric, scored.usable, 0)
    if paired is None or scored.effective_rows(scored.usable) < MIN_SCORED_ROWS:
        yield COST_ROSE.result("skipped", "There are too few fair rows.")
        return
    paired = replace(paired, tolerance=NEAR_EQUAL * paired.champion)
    check = paired.check(COST_ROSE, metric, "cost")
    yield Evidence("cost", _evidence([paired], metric, "Cost of the challenger against the champion"))
    yield replace(check, status="warned") if scored.favours_champion and check.status == "failed" else check


@rules.check(LABELS_DEGRADED)
def check_labels(context: Context) -> Iterator[Output]:
    """Wrong labels hurt both versions alike, so a paired score misses them. Each is scored on its own time's rows.

    Over time a score moves for many reasons, and the labels are judged against earlier periods instead.
    """
    if context.over_time:
        return
    context.require_same_task()
    metric, (new, old) = METRICS[context.old.metric], _both_scored(context)
    score, influence = new.measure(metric, new.challenger, new.unseen_by_challenger)
    if np.isnan(score) or np.isnan(context.old.score):
        if not context.is_retrain and not new.unseen_by_challenger.any():
            raise Unchecked("The challenger was trained on every row. Supply fresh rows.")
        raise Unchecked(f"The held-out rows do not define the {metric.label}. Add rows.")
    fall = metric.sign * (context.old.score - score)
    # What the challenger also loses on the old rows is its own doing, and not that of the labels.
    paired = _paired("", old, metric, old.usable, 0) if old else None
    fall += min(0, paired.gain) if paired else 0
    error = np.linalg.norm([context.old.score_error, float(np.linalg.norm(influence)), context.old.noise.score_spread])
    limit = LABEL_ALLOWANCE * _lead(context) + LABEL_SIGMAS * error
    message = (
        f"The {metric.label} is {number(score, 4)} for the challenger on the new rows, and was "
        f"{number(context.old.score, 4)} for the champion on its own."
    )
    if fall > limit:
        message += " The new rows are harder to predict for any model."
    found = LABELS_DEGRADED.compare(fall, limit, message, (context.old.schema.target,), "labels")
    rows = int(new.unseen_by_challenger.sum())
    yield against_limits(
        "labels", [found], "How much harder the new rows are to predict", f"loss in {metric.label}", rows
    )
    yield found


@rules.check(CALIBRATION_CHANGED)
def check_calibration(context: Context) -> Iterator[Output]:
    """A ranking score such as ROC AUC sees neither a jump in the mean prediction nor one in its spread."""
    context.require_same_task()
    scored, names = _both_scored(context)[0], context.old.schema.class_names
    where = scored.usable
    if where.sum() < MIN_SCORED_ROWS or "score from 0 to 1" in (
        context.old_adapter.response_scale,
        context.new_adapter.response_scale,
    ):
        yield CALIBRATION_CHANGED.result("skipped", "There are too few fair rows, or a model gives no probabilities.")
        return
    old, new = scored.champion.response[where], scored.challenger.response[where]
    truth = scored.rows.y[where, None]
    truth = (truth == np.arange(len(names) == 2, len(names))).astype(float) if names else truth
    weights = scored.rows.rows.take(where).shares
    checks = []
    for output in range(truth.shape[1]):
        y = truth[:, output]
        spread = np.sqrt(weights @ (y - weights @ y) ** 2)
        spread = max(spread, 1 / np.sqrt(len(y))) if names else spread  # a class that no row has counts as one row
        (was, _), (now, noise) = (_calibration_error(y, each[:, output], weights) for each in (old, new))
        actual, before, after = (number(weights @ each) for each in (y, old[:, output], new[:, output]))
        message = (
            f"The challenger's {context.output_scale(output)} averages {after} on the new rows, where the champion's "
            f"averages {before} and the outcome {actual}. Within each tenth of its predictions it is typically off by "
            f"{context.amount(now)}, and the champion by {context.amount(was)}."
        )
        limit = was + np.hypot(CALIBRATION_ALLOWANCE * spread, 2 * noise)
        checks.append(CALIBRATION_CHANGED.compare(now, limit, message))
    worst = max(checks, key=lambda check: check.excess)
    yield from CALIBRATION_CHANGED.breaches([worst], "The challenger's predictions match the outcomes as well.")


def _calibration_error(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The root mean square of the mean residual in each tenth of the predictions, and how much of it chance gives."""
    tenth = np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted)
    mass = np.maximum(np.bincount(tenth, weights), 1e-300)
    bias = np.bincount(tenth, weights * (y - predicted)) / mass
    variance = np.bincount(tenth, (weights * (y - predicted - bias[tenth])) ** 2) / mass
    return float(np.sqrt(mass @ bias**2)), float(np.sqrt(variance.sum()))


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
