"""Whether the challenger uses each feature as the champion does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.context import NO_OLD_ROWS, Context, PairedEffects
from whybox.audit.effects import Effect, Unit, differences
from whybox.audit.results import Check, OverlaidCurves, RelianceChange
from whybox.audit.rules import MAX_BARS, Evidence, Output, Rule, Stage, against_limits
from whybox.core.errors import listed
from whybox.core.formatting import cell_value
from whybox.explain.column_values import as_numbers, kind_of, label_of

RELIANCE_LOST = Rule(
    "reliance_lost",
    "No feature lost its weight",
    "error",
    Stage.EFFECTS,
    "Look for a shuffled, emptied or constant column.",
)
EFFECT_REVERSED = Rule(
    "effect_reversed", "No effect reversed", "error", Stage.EFFECTS, "Look for swapped codes or a changed sign."
)
EFFECT_CHANGED = Rule(
    "effect_changed",
    "No effect changed shape",
    "error",
    Stage.EFFECTS,
    "Compare the two curves. Look for a changed unit or coding.",
)
RELIANCE_GAINED = Rule(
    "reliance_gained",
    "No feature gained weight",
    "error",
    Stage.GAINS,
    "Look for a leak, or for a related column that broke.",
)
RULES = (RELIANCE_LOST, EFFECT_REVERSED, EFFECT_CHANGED, RELIANCE_GAINED)

MAX_CURVES = 6

# A limit is a multiple of the refit noise, to which two allowances are added in quadrature: one of all features'
# effects together, so that a slight feature cannot fail on a slight change, and one of the unit's own effect.
# The order is that of `differences`: row by row, the curves, the curves' sizes.
MULTIPLES = np.array([3.3, 3.2, 2.7])
GAIN_MULTIPLE = 3.6  # more data lets a model find more, so gains are commoner than losses
# Refits share the champion's rows, so they overlook the same weak features, and understate what fresh rows may add.
OVERLOOKED = 2.0
OF_TOTAL = np.array([0.006, 0.005, 0.004])
OF_OWN = np.array([0.03, 0.03, 0.06])
# Two families differ by more than two refits of one do.
ACROSS_OF_TOTAL, ACROSS_OF_OWN = 0.012, 0.15


@dataclass(frozen=True)
class _Change:
    """One unit's two effects on one set of rows, and how far they may differ."""

    unit: Unit
    probe: PairedEffects
    old: Effect
    new: Effect
    limits: np.ndarray

    @property
    def gain_limit(self) -> float:
        return float(self.limits[2] * GAIN_MULTIPLE / MULTIPLES[2])

    def worst(self) -> tuple[float, float]:
        """The value that lies furthest beyond its limit, and that limit."""
        values = differences(self.old, self.new)
        pairs = [*zip(values, self.limits, strict=True), (-values[2], self.gain_limit)]
        return max(pairs, key=lambda pair: pair[0] / max(pair[1], 1e-300))

    def rule(self) -> Rule:
        old, new = self.old, self.new
        agreement = old.shares @ (old.curve * new.curve).sum(axis=1) / (old.curve_size * new.curve_size or 1)
        flatter = old.curve_size - new.curve_size
        if agreement < -0.5 and 1 / 3 < new.size / old.size < 3:
            return EFFECT_REVERSED
        # A change of size accounts for most of the distance between the curves.
        if abs(flatter) >= 0.6 * differences(old, new)[1] and not 0.9 < new.size / max(old.size, 1e-300) < 1.1:
            return RELIANCE_LOST if flatter > 0 else RELIANCE_GAINED
        return EFFECT_CHANGED


@rules.check(*RULES)
def check_reliance(context: Context) -> Iterator[Output]:
    """A unit is judged once, on the rows where it changed most, under the code that describes the change best."""
    changes = [
        _Change(unit, probe, old, probe.challenger[unit], _limits(context, unit))
        for probe in context.effects
        for unit, old in probe.champion.items()
        # Each family shares out the credit within a cluster in its own way.
        if not (context.across_families and len(unit) == 1 and any(unit[0] in group for group in context.old.clusters))
    ]
    # One changed curve moves every row to another stretch of the other features' effects, which is no fault of theirs.
    by_curves = [replace(change, limits=np.r_[np.inf, change.limits[1:]]) for change in changes]
    if any(_check(context, change).status == "failed" for change in by_curves):
        changes = by_curves
    worst: dict[Unit, tuple[Check, _Change]] = {}
    for change in changes:
        check = _check(context, change)
        if change.unit not in worst or check.excess > worst[change.unit][0].excess:
            worst[change.unit] = check, change
    ranked = sorted(worst.values(), key=lambda found: -found[0].excess)
    scale, rows = context.response_scale, len(context.effects[0].X)
    yield against_limits(
        "effects",
        [check for check, _ in ranked],
        "Change in each feature's effect" + ", in the stand-in" * (context.stand_in is not None),
        f"change of effect ({scale})",
        rows,
    )
    yield Evidence("reliance", _reliance(context, [change for _, change in ranked]))

    checks, drawn = [], 0
    for check, change in ranked:
        if len(change.unit) == 1 and drawn < (2 if check.status == "passed" else MAX_CURVES):
            key, drawn = f"curves/{change.unit[0]}", drawn + 1
            effects = {"champion": change.old, _judged(context): change.new}
            yield Evidence(key, curves(context, change.probe, change.unit[0], effects))
            check = replace(check, picture=key)
        checks.append(check)
    for rule in RULES:
        own = [check for check in checks if check.code == rule.code]
        yield from rule.breaches(own, "None did by more than retraining explains.", _picture(rule))
    if context.old.rows is None:
        yield from (rule.result("unchecked", NO_OLD_ROWS) for rule in RULES)
    yield from _notes(context)


def _picture(rule: Rule) -> str:
    return "reliance" if rule in (RELIANCE_LOST, RELIANCE_GAINED) else "effects"


def _judged(context: Context) -> str:
    return "challenger" if context.stand_in is None else "stand-in"


def _stand_in(context: Context) -> str:
    recipe = context.old.candidate
    return "" if context.stand_in is None or not recipe else f"the champion's {recipe.name}, refitted to the new data"


def _notes(context: Context) -> Iterator[str]:
    noise = context.old.noise
    if context.across_families:
        yield "The versions are different kinds of model, so their effects were given wider limits."
    if stand_in := _stand_in(context):
        yield (
            f"The challenger is another kind of model, so reliance and effects are those of a stand-in: {stand_in}. "
            "Score and policy are the challenger's own."
        )
    rows = min(noise.probed_rows, len(context.effects[0].X))
    yield f"Effects were probed on {rows} rows, at up to {noise.points} values of each feature. {noise.note}"


def _limits(context: Context, unit: Unit) -> np.ndarray:
    noise = context.old.noise
    total = sum(size for other, size in noise.sizes.items() if len(other) == 1)
    size = noise.sizes.get(unit, 0.0)
    if unit in noise.spreads:
        spread = np.array(noise.spreads[unit])
        spread[2] = np.hypot(spread[2], spread[1] / 2)  # a few refits can agree on a size by luck
    else:  # a new column may add as much as the noisiest old one varies
        spread = np.full(3, np.max(list(noise.spreads.values()), axis=0)[:2].mean())
    across = context.across_families * np.hypot(ACROSS_OF_TOTAL * total, ACROSS_OF_OWN * size)
    return MULTIPLES * np.sqrt(spread**2 + (OF_TOTAL * total) ** 2 + (OF_OWN * size) ** 2 + across**2)


def _check(context: Context, change: _Change) -> Check:
    unit, rule, (value, limit) = change.unit, change.rule(), change.worst()
    if rule is RELIANCE_GAINED and unit in context.old.noise.sizes:
        limit *= OVERLOOKED
    name = listed(unit) if len(unit) == 1 else f"the related columns {listed(unit)}"
    amount = context.amount
    sizes = f"{amount(change.new.curve_size)} where the champion's move by {amount(change.old.curve_size)}"
    stand_in = _stand_in(context)
    who = f"The stand-in ({stand_in})" if stand_in else "The challenger"
    effect = f"In the stand-in ({stand_in}), the effect" if stand_in else "The effect"
    what = {
        RELIANCE_LOST: f"{who} relies less on {name}: its predictions typically move by {sizes}",
        RELIANCE_GAINED: f"{who} relies more on {name}: its predictions typically move by {sizes}",
        EFFECT_REVERSED: f"{effect} of {name} has reversed: what raised the champion's prediction now lowers it",
        EFFECT_CHANGED: f"{effect} of {name} has changed shape",
    }[rule]
    message = (
        f"{what}. On the {change.probe.name} the effects differ by {amount(value)}; "
        f"retraining explains at most {amount(limit)}."
    )
    # Each retrain learns a later stretch of time, and a forbidden column is meant to go.
    minor = (
        not context.time_columns.isdisjoint(unit)
        or (rule is RELIANCE_LOST and any(name in context.policy.forbidden for name in unit))
        or (rule is RELIANCE_GAINED and all(map(context.may_gain, unit)))
        # The champion's held-out rows had only levels that it does not tell apart, so its refits measured no noise.
        or (context.over_time and context.old.noise.sizes.get(unit) == 0 < change.old.size)
    )
    return rule.compare(value, limit, message, unit, _picture(rule), minor)


def _reliance(context: Context, changes: list[_Change]) -> RelianceChange:
    shown = sorted(changes[:MAX_BARS], key=lambda change: -change.old.curve_size)
    table = pd.DataFrame(
        {
            "name": [" + ".join(change.unit) for change in shown],
            "champion": [change.old.curve_size for change in shown],
            "challenger": [change.new.curve_size for change in shown],
            "low": [max(0.0, change.old.curve_size - change.limits[2]) for change in shown],
            "high": [
                change.old.curve_size
                + change.gain_limit * (OVERLOOKED if change.unit in context.old.noise.sizes else 1)
                for change in shown
            ],
        }
    )
    return RelianceChange(
        method="root mean square of the centred partial dependence",
        scale=context.response_scale,
        rows=len(context.effects[0].X),
        notes=(f"The {MAX_BARS} of {len(changes)} that changed most.",) if len(changes) > MAX_BARS else (),
        title="Reliance on each feature",
        judged=_judged(context),
        table=table,
    )


def curves(context: Context, probe: PairedEffects, name: str, effects: dict[str, Effect]) -> OverlaidCurves:
    """Each version's curve of one feature; for several classes, that of the class on which they differ most."""
    values = probe.X[name].iloc[probe.grids[(name,)].replacements]
    first, *others = (effect.curve for effect in effects.values())
    output = int(np.abs(first - others[0] if others else first).sum(axis=0).argmax())
    positions = np.full(len(values), np.nan)
    if kind_of(values) == "numeric":
        # Rounded, since a grid point is some row's own value.
        positions = np.array([float(f"{value:.4g}") for value in as_numbers(values)])
        labels = [label_of(value) if np.isnan(value) else cell_value(value) for value in positions]
    else:
        labels = [label_of(value) for value in (values.dt.floor("D") if kind_of(values) == "datetime" else values)]
    parts = [
        pd.DataFrame({"version": version, "label": labels, "position": positions, "effect": effect.curve[:, output]})
        for version, effect in effects.items()
    ]
    return OverlaidCurves(
        method="centred partial dependence",
        scale=context.output_scale(output),
        rows=len(probe.X),
        title=f"Effect of {name}, on the {probe.name}",
        feature=name,
        table=pd.concat(parts, ignore_index=True),
    )
