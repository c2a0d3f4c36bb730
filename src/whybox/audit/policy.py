"""The user's own rules. They need no champion, and always apply to the challenger itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whybox.audit.comparison import Comparison
from whybox.audit.reference import BACKGROUND_ROWS, SCREENED_ROWS, spaced
from whybox.audit.reliance import curves
from whybox.audit.results import Check
from whybox.audit.wording import against_limits, breaches, held, number, percent
from whybox.core.weighting import weighted_sample
from whybox.data.cleaning import find_columns
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import kind_of
from whybox.explain.correlation import correlations
from whybox.explain.shapley import shap

NO_RULE = "The policy sets no such rule."
SHARE_ROWS, MIN_SHARE_ROWS, SHARE_SECONDS = 1000, 30, 2.0
WIGGLE = 3.0  # a curve may turn back by this many times its refit noise


def _feature(pair: Comparison, name: str) -> str | None:
    """The challenger's feature of this name, whatever its case and spacing."""
    features = pair.new.schema.features
    return next((features[at] for at in find_columns(features, [name]).values()), None)


def check_forbidden(pair: Comparison) -> Iterator[Check]:
    used = [name for name in (_feature(pair, name) for name in pair.policy.forbidden) if name]
    checks = [
        Check("forbidden_feature", "failed", f"The model takes {name!r}, which is forbidden. `--drop` it.", (name,))
        for name in used
    ]
    yield from breaches("forbidden_feature", checks, "The model takes none." if pair.policy.forbidden else NO_RULE)


def check_proxies(pair: Comparison) -> Iterator[Check]:
    if not pair.policy.forbidden:
        yield Check("forbidden_proxy", "passed", NO_RULE)
        return
    sample, checks = spaced(pair.sample, SCREENED_ROWS), []
    X, present = sample.features_for(pair.new.schema), list(sample.schema.columns)
    found = {name: present[at] for name, at in find_columns(present, pair.policy.forbidden).items()}
    for name in found.values():
        used = [other for other in X if other != name and pair.new_shares[other] > 0]
        # An id or free text has no association to measure: every row is a level of its own.
        if not used or sample.schema.columns[name].kind in ("id", "text"):
            continue
        related = correlations(X[used], sample.table([name])[name]).with_target
        assert related is not None
        for other, strength in related.set_index("feature")["association"].dropna().items():
            message = (
                f"The model uses {other!r}, a close proxy of the forbidden {name!r}: their association is "
                f"{strength:.2f}, and the limit is {pair.policy.max_proxy:.2f}."
            )
            checks.append(held("forbidden_proxy", strength, pair.policy.max_proxy, message, (other,), "proxies"))
    if checks:
        title = "Association with a forbidden column"
        pair.evidence["proxies"] = against_limits(checks, title, "association, 0 to 1", len(sample))
    if found:
        yield from breaches("forbidden_proxy", checks, "No feature in use is a close proxy.", "proxies")
    for name in pair.policy.forbidden:
        if name not in found:
            message = (
                f"{name!r} is not in the data, so its proxies cannot be found. Keep it in the file and `--drop` it."
            )
            yield Check("forbidden_proxy", "unchecked", message, (name,))


def check_required(pair: Comparison) -> Iterator[Check]:
    checks = []
    for wanted in pair.policy.required:
        name = _feature(pair, wanted)
        if name is None or pair.new_shares[name] == 0:
            why = "is not among the model's features" if name is None else "changes none of the probed predictions"
            checks.append(Check("required_feature", "failed", f"{wanted!r} is required, but {why}.", (name or wanted,)))
    yield from breaches("required_feature", checks, "The model uses them all." if pair.policy.required else NO_RULE)


def check_directions(pair: Comparison) -> Iterator[Check]:
    checks = [_direction(pair, name, direction) for name, direction in pair.policy.directions.items()]
    picture = checks[0].picture if len(checks) == 1 else None
    yield from breaches("wrong_direction", checks, "Every effect runs as expected." if checks else NO_RULE, picture)


def _direction(pair: Comparison, wanted: str, direction: str) -> Check:
    name, own = _feature(pair, wanted), replace(pair, champion=None)  # speaks of the challenger's classes
    if name is None:
        return Check("wrong_direction", "unchecked", f"{wanted!r} is not among the model's features.", (wanted,))
    if pair.new.schema.task == "multiclass":
        message = f"With more than two classes, {name!r} has no single direction."
        return Check("wrong_direction", "unchecked", message, (name,))
    probe = pair.own_probe
    values = probe.X[name].iloc[probe.grids[(name,)].replacements]
    if kind_of(values) == "categorical":
        message = f"The levels of {name!r} have no order. Give one under `columns.{name}.order`."
        return Check("wrong_direction", "unchecked", message, (name,))
    effect, present = probe.challenger[(name,)], values.notna().to_numpy()
    curve, shares = effect.curve[present, 0] * (1 if direction == "up" else -1), effect.shares[present]
    against = float(np.max(np.maximum.accumulate(curve) - curve, initial=0))
    # The champion's noise where there is one, so that broken data cannot widen its own limit.
    noise = pair.old.noise.spreads.get((name,)) or pair.new.noise.spreads[(name,)]
    limit = WIGGLE * noise[1]
    if against and np.cov(np.cumsum(shares) - shares / 2, curve, aweights=shares)[0, 1] < 0:
        limit = min(limit, noise[1])  # no mere wiggle: the curve as a whole runs the wrong way
    key = f"direction/{name}"
    pair.evidence[key] = curves(own, probe, name, {"challenger": effect})
    message = (
        f"The prediction should go {direction} as {name!r} rises, but moves {own.amount(against)} the other way. "
        f"Noise explains at most {own.amount(limit)}."
    )
    return held("wrong_direction", against, limit, message, (name,), key)


def check_share(pair: Comparison) -> Iterator[Check]:
    """By mean absolute SHAP value, which is what the report ranks features by."""
    cap = pair.policy.max_share
    if cap is None:
        yield Check("share_too_high", "passed", NO_RULE)
        return
    stored, X = pair.new.rows, pair.new_rows.challenger
    adapter = ModelAdapter.of(pair.challenger.model, stored.background if stored else X.iloc[-BACKGROUND_ROWS:])
    count = int(np.clip(adapter.affordable_rows("shap", SHARE_SECONDS), MIN_SHARE_ROWS, SHARE_ROWS))
    weights = pair.new_rows.dataset.weights
    rows, weights = (slice(count), None) if weights is None else weighted_sample(weights, count, 0)
    values = shap(adapter, X.iloc[rows])
    sizes = values.mean_abs(weights).sum(axis=1)
    checks = []
    for name, share in zip(values.feature_names, sizes / (sizes.sum() or 1), strict=True):
        message = f"{name!r} holds {percent(share)} of the model's importance, and the cap is {percent(cap)}."
        checks.append(held("share_too_high", share, cap, message, (name,), "shares"))
    pair.evidence["shares"] = against_limits(checks, "Each feature's importance", "share of mean |SHAP|", values.rows)
    yield from breaches("share_too_high", checks, "Every feature is under the cap.", "shares")


def check_vif(pair: Comparison) -> Iterator[Check]:
    cap = pair.policy.max_vif
    if cap is None:
        yield Check("vif_too_high", "passed", NO_RULE)
        return
    checks = []
    for name, value in pair.new.vifs.items():
        message = f"Other columns repeat what {name!r} says: its VIF is {number(value)}, and the cap is {number(cap)}."
        checks.append(held("vif_too_high", value, cap, message, (name,), "vif"))
    rows = min(pair.new.profile.rows, SCREENED_ROWS)
    pair.evidence["vif"] = against_limits(checks, "Collinearity against the cap", "variance inflation factor", rows)
    yield from breaches("vif_too_high", checks, "Every feature is under the cap.", "vif")
