"""Columns that tell too much: a leak of the target, a dominant feature, a copy of other columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.context import Context
from whybox.audit.effects import shares_of
from whybox.audit.reference import SCREENED_ROWS, spaced
from whybox.audit.results import Check
from whybox.audit.rules import Output, Rule, Stage, against_limits
from whybox.core.formatting import number, percent
from whybox.data.dataset import Dataset
from whybox.data.leaks import LEAK_SCORES, single_column_scores

LEAK_SUSPECTED = Rule(
    "leak_suspected",
    "No new leak of the target",
    "error",
    Stage.DATA,
    "`--drop` it unless it is known before the target is.",
)
NEW_DOMINANT_FEATURE = Rule(
    "new_dominant_feature",
    "No new dominant feature",
    "error",
    Stage.GAINS,
    "Look for a leak, or for other columns that broke.",
)
NEW_COLLINEARITY = Rule(
    "new_collinearity", "No new collinearity", "warning", Stage.GAINS, "Drop one of the columns that repeat each other."
)

MIN_LEAK, LEAK_LEAD = 0.4, 0.1  # an old column that leaks predicts this much, and this much more than any did
NEW_COLUMN_LEAK = 0.7  # so much is suspect in a column that the champion lacked, however good its best one was
MIN_NEW_ROWS = 100
DOMINANT, DOMINANT_RISE = 0.5, 0.2
HIGH_VIF, VIF_RISE = 10.0, 3.0


@rules.check(LEAK_SUSPECTED, needs_champion=False)
def check_leaks(context: Context) -> Iterator[Output]:
    before = context.old.column_scores if context.champion else {}
    rows = min(len(context.data), context.old.profile.rows)
    checks = _leaks(context, _scores(context, context.data), before, rows, LEAK_LEAD * (1 + context.over_time), "")
    if context.champion and MIN_NEW_ROWS <= (is_new := context.new_data.is_new).sum() <= 0.8 * len(is_new):
        # Within one period an honest column may predict better than over many, so like is compared with like.
        times = context.data.times if context.over_time else None
        older = np.flatnonzero(~is_new)
        older = older if times is None else older[np.argsort(-times[older], kind="stable")]
        recent = _scores(context, context.data.take(older[: is_new.sum()]))
        known = {name: max(score, recent.get(name, 0)) for name, score in before.items()}
        new = _scores(context, context.data.take(is_new))
        checks += _leaks(context, new, known, int(is_new.sum()), 2 * LEAK_LEAD, " in the new rows")
    checks = sorted(checks, key=lambda check: check.excess)
    checks = list({check.features: check for check in checks}.values())  # the worse of the two for each column
    title = "How much of the target each column predicts alone"
    yield against_limits("leaks", checks, title, "share of the variation", min(len(context.data), SCREENED_ROWS))
    yield from LEAK_SUSPECTED.breaches(checks, "No column newly gives the target away.", "leaks")


def _scores(context: Context, rows: Dataset) -> dict[str, float]:
    sample = spaced(rows, SCREENED_ROWS)
    X = sample.features_for(context.new.schema)
    scores = single_column_scores(X, sample.y, sample.schema.task).to_dict()
    if not sample.schema.classes:  # ranks hide a noisy copy of a target whose values lie in tight clusters
        for name, values in X[context.added].select_dtypes("number").items():
            if values.count() >= MIN_NEW_ROWS and values.std() > 0 and sample.y[values.notna()].std() > 0:
                scores[name] = max(scores[name], values.corr(pd.Series(sample.y, X.index)) ** 2 * values.notna().mean())
    return scores


def _leaks(
    context: Context, scores: dict[str, float], before: dict[str, float], rows: int, lead: float, where: str
) -> list[Check]:
    # Scores from few rows are unsteady.
    leading = max(before.values()) + LEAK_LEAD + 2 / np.sqrt(rows) if before else np.inf
    checks = []
    for name, score in scores.items():
        high = max(leading, MIN_LEAK) if name in context.old.schema.columns else leading
        high = min(high, NEW_COLUMN_LEAK) if name in context.added else high
        limit = max(min(high, LEAK_SCORES[context.data.schema.task]), before.get(name, 0) + lead)
        was = f", up from {percent(before[name])}" if name in before else ""
        message = (
            f"{name!r} alone predicts {percent(score)} of the variation in the target{where}{was}. "
            f"The limit is {percent(limit)}."
        )
        minor = name in before and name in context.time_columns
        checks.append(LEAK_SUSPECTED.compare(score, limit, message, (name,), "leaks", minor))
    return checks


@rules.check(NEW_DOMINANT_FEATURE)
def check_dominance(context: Context) -> Iterator[Output]:
    probe, checks, whose = context.effects[0], [], "model" if context.stand_in is None else "stand-in"
    for name, share in shares_of({unit: effect.size for unit, effect in probe.challenger.items()}).items():
        # Credit moves freely within a cluster.
        cluster = next((cluster for cluster in context.old.clusters if name in cluster), (name,))
        limit = max(DOMINANT, sum(context.old_shares.get(member, 0) for member in cluster) + DOMINANT_RISE)
        message = (
            f"{name!r} now holds {percent(share)} of the {whose}'s reliance, against "
            f"{percent(context.old_shares.get(name, 0))} in the champion. The limit is {percent(limit)}."
        )
        minor = name in context.time_columns or context.may_gain(name)
        checks.append(NEW_DOMINANT_FEATURE.compare(share, limit, message, (name,), "dominance", minor))
    yield against_limits("dominance", checks, f"Each feature's share in the {whose}", "share of reliance", len(probe.X))
    yield from NEW_DOMINANT_FEATURE.breaches(checks, "No feature has taken over the model.", "dominance")


@rules.check(NEW_COLLINEARITY)
def check_collinearity(context: Context) -> Iterator[Output]:
    checks = []
    for name, value in context.new.vifs.items():
        limit = max(HIGH_VIF, VIF_RISE * context.old.vifs.get(name, 1))
        if np.isfinite(limit) and not context.is_slight(name):
            message = (
                f"Other columns now repeat what {name!r} says, so its credit is unsteady: its VIF is {number(value)}, "
                f"against a limit of {number(limit)}."
            )
            checks.append(NEW_COLLINEARITY.compare(value, limit, message, (name,), "collinearity"))
    if checks:
        rows = min(context.new.profile.rows, SCREENED_ROWS)
        yield against_limits("collinearity", checks, "Collinearity", "variance inflation factor", rows)
    yield from NEW_COLLINEARITY.breaches(checks, "No feature's VIF has risen sharply.", "collinearity")
