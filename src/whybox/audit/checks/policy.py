"""The user's own rules. They need no champion, and always apply to the challenger itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whybox.audit import rules
from whybox.audit.checks.reliance import curves
from whybox.audit.context import Context
from whybox.audit.reference import BACKGROUND_ROWS, SCREENED_ROWS, spaced
from whybox.audit.results import Check
from whybox.audit.rules import Evidence, Output, Rule, Stage, against_limits
from whybox.core.formatting import number, percent
from whybox.core.weighting import weighted_sample
from whybox.data.cleaning import find_columns
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import kind_of
from whybox.explain.correlation import correlations
from whybox.explain.shapley import shap

FORBIDDEN_FEATURE = Rule(
    "forbidden_feature",
    "No forbidden feature is used",
    "error",
    Stage.POLICY,
    "`--drop` it, and keep it in the file so that proxies can be found.",
)
FORBIDDEN_PROXY = Rule(
    "forbidden_proxy",
    "No close proxy of a forbidden feature is used",
    "error",
    Stage.POLICY,
    "Drop the proxy too, or waive it with the reason why it is needed.",
)
REQUIRED_FEATURE = Rule(
    "required_feature",
    "Required features are used",
    "error",
    Stage.POLICY,
    "Check the column, or choose a model that uses it.",
)
WRONG_DIRECTION = Rule(
    "wrong_direction",
    "Effects run in the expected direction",
    "error",
    Stage.POLICY,
    "Check the column, or set the booster's monotone constraints.",
)
SHARE_TOO_HIGH = Rule(
    "share_too_high",
    "No feature's share is over the cap",
    "error",
    Stage.POLICY,
    "Look for a leak, or add other sources of signal.",
)
VIF_TOO_HIGH = Rule(
    "vif_too_high",
    "No feature's VIF is over the cap",
    "error",
    Stage.POLICY,
    "Drop one of the columns that repeat each other.",
)
WAIVER_EXPIRED = Rule("waiver_expired", "No waiver has expired", "warning", Stage.INFORMATION, "Renew or remove it.")

NO_RULE = "The policy sets no such rule."
SHARE_ROWS, MIN_SHARE_ROWS, SHARE_SECONDS = 1000, 30, 2.0
WIGGLE = 3.0  # a curve may turn back by this many times its refit noise


def _feature(context: Context, name: str) -> str | None:
    """The challenger's feature of this name, whatever its case and spacing."""
    features = context.new.schema.features
    return next((features[at] for at in find_columns(features, [name]).values()), None)


@rules.check(FORBIDDEN_FEATURE, needs_champion=False)
def check_forbidden(context: Context) -> Iterator[Output]:
    if not context.policy.forbidden:
        yield FORBIDDEN_FEATURE.result("skipped", NO_RULE)
        return
    used = [name for name in (_feature(context, name) for name in context.policy.forbidden) if name]
    checks = [
        FORBIDDEN_FEATURE.result("failed", f"The model takes {name!r}, which is forbidden.", (name,)) for name in used
    ]
    for name, derived in context.new.schema.derived.items():
        for source in find_columns(derived.sources, context.policy.forbidden):
            message = f"The model derives {name!r} from {source!r}, which is forbidden."
            checks.append(FORBIDDEN_FEATURE.result("failed", message, (name, source)))
    yield from FORBIDDEN_FEATURE.breaches(checks, "The model takes none.")


@rules.check(FORBIDDEN_PROXY, needs_champion=False)
def check_proxies(context: Context) -> Iterator[Output]:
    if not context.policy.forbidden:
        yield FORBIDDEN_PROXY.result("skipped", NO_RULE)
        return
    sample, checks = spaced(context.data, SCREENED_ROWS), []
    X, present = sample.features_for(context.new.schema), list(sample.schema.columns)
    found = {name: present[at] for name, at in find_columns(present, context.policy.forbidden).items()}
    for name in found.values():
        used = [other for other in X if other != name and context.new_shares[other] > 0]
        # An id or free text has no association to measure: every row is a level of its own.
        if not used or sample.schema.columns[name].kind in ("id", "text"):
            continue
        related = correlations(X[used], sample.table([name])[name]).with_target
        assert related is not None
        for other, strength in related.set_index("feature")["association"].dropna().items():
            message = (
                f"The model uses {other!r}, a close proxy of the forbidden {name!r}: their association is "
                f"{strength:.2f}, and the limit is {context.policy.max_proxy:.2f}."
            )
            checks.append(FORBIDDEN_PROXY.compare(strength, context.policy.max_proxy, message, (other,), "proxies"))
    if checks:
        title = "Association with a forbidden column"
        yield against_limits("proxies", checks, title, "association, 0 to 1", len(sample))
    if found:
        yield from FORBIDDEN_PROXY.breaches(checks, "No feature in use is a close proxy.", "proxies")
    for name in context.policy.forbidden:
        if name not in found:
            message = (
                f"{name!r} is not in the data, so its proxies cannot be found. Keep it in the file and `--drop` it."
            )
            yield FORBIDDEN_PROXY.result("unchecked", message, (name,))


@rules.check(REQUIRED_FEATURE, needs_champion=False)
def check_required(context: Context) -> Iterator[Output]:
    if not context.policy.required:
        yield REQUIRED_FEATURE.result("skipped", NO_RULE)
        return
    checks = []
    for wanted in context.policy.required:
        name = _feature(context, wanted)
        if name is None or context.new_shares[name] == 0:
            why = "is not among the model's features" if name is None else "changes none of the probed predictions"
            checks.append(REQUIRED_FEATURE.result("failed", f"{wanted!r} is required, but {why}.", (name or wanted,)))
    yield from REQUIRED_FEATURE.breaches(checks, "The model uses them all.")


@rules.check(WRONG_DIRECTION, needs_champion=False)
def check_directions(context: Context) -> Iterator[Output]:
    if not context.policy.directions:
        yield WRONG_DIRECTION.result("skipped", NO_RULE)
        return
    found = [
        one for name, direction in context.policy.directions.items() for one in _direction(context, name, direction)
    ]
    checks = [one for one in found if isinstance(one, Check)]
    yield from (one for one in found if isinstance(one, Evidence))
    yield from WRONG_DIRECTION.breaches(
        checks, "Every effect runs as expected.", checks[0].picture if len(checks) == 1 else None
    )


def _direction(context: Context, wanted: str, direction: str) -> list[Check | Evidence]:
    name, own = _feature(context, wanted), replace(context, champion=None)  # speaks of the challenger's classes
    if name is None:
        return [WRONG_DIRECTION.result("unchecked", f"{wanted!r} is not among the model's features.", (wanted,))]
    if context.new.schema.task == "multiclass":
        message = f"With more than two classes, {name!r} has no single direction."
        return [WRONG_DIRECTION.result("unchecked", message, (name,))]
    probe = context.own_effects
    values = probe.X[name].iloc[probe.grids[(name,)].replacements]
    if kind_of(values) == "categorical":
        message = f"The levels of {name!r} have no order. Give one under `columns.{name}.order`."
        return [WRONG_DIRECTION.result("unchecked", message, (name,))]
    effect, present = probe.challenger[(name,)], values.notna().to_numpy()
    curve, shares = effect.curve[present, 0] * (1 if direction == "up" else -1), effect.shares[present]
    against = float(np.max(np.maximum.accumulate(curve) - curve, initial=0))
    # The champion's noise where there is one, so that broken data cannot widen its own limit.
    noise = context.old.noise.spreads.get((name,)) or context.new.noise.spreads[(name,)]
    limit = WIGGLE * noise[1]
    if against and np.cov(np.cumsum(shares) - shares / 2, curve, aweights=shares)[0, 1] < 0:
        limit = min(limit, noise[1])  # no mere wiggle: the curve as a whole runs the wrong way
    key = f"direction/{name}"
    message = (
        f"The prediction should go {direction} as {name!r} rises, but moves {own.amount(against)} the other way. "
        f"Noise explains at most {own.amount(limit)}."
    )
    return [
        WRONG_DIRECTION.compare(against, limit, message, (name,), key),
        Evidence(key, curves(own, probe, name, {"challenger": effect})),
    ]


@rules.check(SHARE_TOO_HIGH, needs_champion=False)
def check_share(context: Context) -> Iterator[Output]:
    """By mean absolute SHAP value, which is what the report ranks features by."""
    cap = context.policy.max_share
    if cap is None:
        yield SHARE_TOO_HIGH.result("skipped", NO_RULE)
        return
    stored, X = context.new.background, context.new_rows.challenger
    adapter = ModelAdapter.of(context.challenger.model, X.iloc[-BACKGROUND_ROWS:] if stored is None else stored)
    count = int(np.clip(adapter.affordable_rows("shap", SHARE_SECONDS), MIN_SHARE_ROWS, SHARE_ROWS))
    weights = context.new_rows.rows.weights
    rows, weights = (slice(count), None) if weights is None else weighted_sample(weights, count, 0)
    values = shap(adapter, X.iloc[rows])
    sizes = values.mean_abs(weights).sum(axis=1)
    checks = []
    for name, share in zip(values.feature_names, sizes / (sizes.sum() or 1), strict=True):
        message = f"{name!r} holds {percent(share)} of the model's importance, and the cap is {percent(cap)}."
        checks.append(SHARE_TOO_HIGH.compare(share, cap, message, (name,), "shares"))
    yield against_limits("shares", checks, "Each feature's importance", "share of mean |SHAP|", values.rows)
    yield from SHARE_TOO_HIGH.breaches(checks, "Every feature is under the cap.", "shares")


@rules.check(VIF_TOO_HIGH, needs_champion=False)
def check_vif(context: Context) -> Iterator[Output]:
    cap = context.policy.max_vif
    if cap is None:
        yield VIF_TOO_HIGH.result("skipped", NO_RULE)
        return
    checks = []
    for name, value in context.new.vifs.items():
        message = f"Other columns repeat what {name!r} says: its VIF is {number(value)}, and the cap is {number(cap)}."
        checks.append(VIF_TOO_HIGH.compare(value, cap, message, (name,), "vif"))
    rows = min(context.new.profile.rows, SCREENED_ROWS)
    yield against_limits("vif", checks, "Collinearity against the cap", "variance inflation factor", rows)
    yield from VIF_TOO_HIGH.breaches(checks, "Every feature is under the cap.", "vif")


@rules.check(WAIVER_EXPIRED, needs_champion=False)
def check_waivers(context: Context) -> Iterator[Output]:
    waivers, active = context.policy.waivers, context.policy.active_waivers(context.today)
    expired = [
        WAIVER_EXPIRED.result(
            "failed",
            f"The waiver of {waiver.code} ran out on {waiver.expires}, and no longer counts.",
            (waiver.column,) if waiver.column else (),
        )
        for waiver in waivers
        if waiver not in active
    ]
    yield from expired or [
        WAIVER_EXPIRED.result("passed" if waivers else "skipped", f"Waivers in force: {len(waivers)}.")
    ]
