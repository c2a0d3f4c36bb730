"""Changes in how the columns hang together: broken links, leaks, a dominant feature, collinearity."""

from collections.abc import Iterator

import numpy as np

from whybox.audit.associations import MAX_COLUMNS
from whybox.audit.comparison import Comparison
from whybox.audit.effects import shares_of
from whybox.audit.reference import SCREENED_ROWS, spaced, target_for, with_target
from whybox.audit.results import Check
from whybox.audit.wording import against_limits, breaches, held, number, percent
from whybox.core.errors import listed
from whybox.data.leaks import LEAK_SCORES, single_column_scores

# A link must change by this share of its own strength, and by LINK_SIGMAS standard errors of sampling.
LINK_LOSS, LINK_CHANGE = 0.3, 0.3
LINK_SIGMAS = 4.5
MIN_CHANGE = 0.1  # in correlation: with enough rows, any drift is beyond chance
LEAK_LEAST, LEAK_LEAD = 0.4, 0.1  # a new leak predicts this much alone, and this much more than any column did
DOMINANT, DOMINANT_RISE = 0.5, 0.2
HIGH_VIF, VIF_RISE = 10.0, 3.0


def check_links(pair: Comparison) -> Iterator[Check]:
    """The column whose links broke most is named and set aside, so that its partners are not blamed with it."""
    links, schema = pair.old.links, pair.old.schema
    sample = spaced(pair.sample, SCREENED_ROWS)
    table = with_target(sample.features_for(schema), target_for(sample, schema), schema)[list(links.columns)]
    (gaps, losses), strengths = links.differences(table), links.strengths
    variance = 1 + links.rows / len(table)  # of the difference, in units of the champion's own
    names, target = links.columns, len(links.columns) - 1
    if len(pair.old.schema.features) > MAX_COLUMNS:
        pair.notes.append(f"Links were checked among the {MAX_COLUMNS} features that the champion relies on most.")

    def judged(at: int, partners: list[int]) -> Check:
        noise_gaps, noise_losses = links.gaps[:, at, partners].sum(axis=1), links.losses[:, at, partners].sum(axis=1)
        strength = np.sqrt(max(strengths[at, partners].sum(), 1e-12))
        # Sampling noise adds to the champion's strength, and that part no fresh sample has.
        loss = (losses[at, partners].sum() - noise_gaps.mean()) / strength
        loss_limit = max(
            LINK_LOSS * strength, LINK_SIGMAS * np.sqrt(variance) * noise_losses.std() / strength, MIN_CHANGE / 2
        )
        distances = np.sqrt(variance * noise_gaps)
        change = np.sqrt(gaps[at, partners].sum())
        change_limit = np.hypot(
            distances.mean() + LINK_SIGMAS * distances.std(), max(LINK_CHANGE * strength, MIN_CHANGE)
        )
        faded = loss / loss_limit > change / change_limit
        value, limit = (loss, loss_limit) if faded else (change, change_limit)
        most = sorted(partners, key=lambda other: -(losses if faded else gaps)[at, other])[:3]
        whom = "the target" if partners == [target] else f"other columns, above all {listed(names[k] for k in most)},"
        message = (
            f"{names[at]!r} no longer goes with {whom} as it did: the link has {'faded' if faded else 'changed'} by "
            f"{value:.2f}, against a limit of {limit:.2f}. A bad join or swapped codes would do that."
        )
        return held("links_broken", value, limit, message, (names[at],), "links", pair.is_slight(names[at]))

    # A column that has gone, emptied or moved has a finding already, and its old bins no longer fit.
    active = [at for at in range(target) if names[at] not in pair.altered and table[names[at]].nunique() > 0]
    checks: dict[int, Check] = {}
    while active:
        for at in active:
            groups = [[other for other in active if other != at], [target] * bool(table[names[target]].count())]
            if found := [judged(at, partners) for partners in groups if partners]:
                checks[at] = max(found, key=lambda check: check.excess)
        worst = max(active, key=lambda at: checks[at].excess if at in checks else 0)
        if worst not in checks or checks[worst].status == "passed":
            break
        active.remove(worst)
    if checks:
        title = "Change in each column's links"
        pair.evidence["links"] = against_limits(list(checks.values()), title, "change in correlation", len(table))
    yield from breaches("links_broken", checks.values(), "Every column goes with the others as it did.", "links")


def check_leaks(pair: Comparison) -> Iterator[Check]:
    sample = spaced(pair.sample, SCREENED_ROWS)
    scores = single_column_scores(sample.features_for(pair.new.schema), sample.y, sample.schema.task)
    before = pair.old.column_scores if pair.champion else {}
    high = LEAK_SCORES[sample.schema.task]
    if before:
        # Scores from few rows are unsteady.
        lead = LEAK_LEAD + 2 / np.sqrt(min(len(sample), pair.old.profile.rows))
        high = min(high, max(LEAK_LEAST, max(before.values()) + lead))
    checks = []
    for name, score in scores.items():
        limit = max(high, before.get(name, 0) + LEAK_LEAD)
        was = f", up from {percent(before[name])}" if name in before else ""
        message = (
            f"{name!r} alone predicts {percent(score)} of the variation in the target{was}; the limit is "
            f"{percent(limit)}. Check that it is known before the target is."
        )
        checks.append(held("leak_suspected", score, limit, message, (name,), "leaks"))
    title = "How much of the target each column predicts alone"
    pair.evidence["leaks"] = against_limits(checks, title, "share of the variation", len(sample))
    yield from breaches("leak_suspected", checks, "No column newly gives the target away.", "leaks")


def check_dominance(pair: Comparison) -> Iterator[Check]:
    probe, checks = pair.probes[0], []
    for name, share in shares_of({unit: effect.size for unit, effect in probe.challenger.items()}).items():
        # Credit moves freely within a cluster.
        cluster = next((cluster for cluster in pair.old.clusters if name in cluster), (name,))
        limit = max(DOMINANT, sum(pair.old_shares.get(member, 0) for member in cluster) + DOMINANT_RISE)
        message = (
            f"{name!r} now holds {percent(share)} of the model's reliance, against "
            f"{percent(pair.old_shares.get(name, 0))} in the champion. The limit is {percent(limit)}."
        )
        checks.append(held("new_dominant_feature", share, limit, message, (name,), "dominance"))
    pair.evidence["dominance"] = against_limits(checks, "Each feature's share", "share of reliance", len(probe.X))
    yield from breaches("new_dominant_feature", checks, "No feature has taken over the model.", "dominance")


def check_collinearity(pair: Comparison) -> Iterator[Check]:
    checks = []
    for name, value in pair.new.vifs.items():
        limit = max(HIGH_VIF, VIF_RISE * pair.old.vifs.get(name, 1))
        if np.isfinite(limit) and not pair.is_slight(name):
            message = (
                f"Other columns now repeat what {name!r} says, so its credit is unsteady: its VIF is {number(value)}, "
                f"against a limit of {number(limit)}."
            )
            checks.append(held("new_collinearity", value, limit, message, (name,), "collinearity"))
    if checks:
        rows = min(pair.new.profile.rows, SCREENED_ROWS)
        pair.evidence["collinearity"] = against_limits(checks, "Collinearity", "variance inflation factor", rows)
    yield from breaches("new_collinearity", checks, "No feature's VIF has risen sharply.", "collinearity")
