"""The new table's columns against the champion's."""

from collections.abc import Iterator
from typing import Literal

import pandas as pd

from whybox.audit import rules
from whybox.audit.context import Context
from whybox.audit.rules import Output, Rule, Stage
from whybox.audit.timed_rows import class_positions
from whybox.core.errors import listed
from whybox.core.formatting import percent
from whybox.data.column_profile import PROBABILITIES

TARGET_CHANGED = Rule(
    "target_changed",
    "Same target, task and classes",
    "error",
    Stage.TARGET,
    "Check the target. A different problem needs a model name of its own.",
)
COLUMN_DROPPED = Rule(
    "column_dropped",
    "The champion's columns are there",
    "error",
    Stage.DATA,
    "Restore it, or waive it if that was meant.",
)
KIND_CHANGED = Rule(
    "kind_changed",
    "Columns keep their kind",
    "error",
    Stage.DATA,
    "Look for a default fill, or for text in a column of numbers.",
)
COLUMN_ADDED = Rule(
    "column_added", "No new columns", "note", Stage.INFORMATION, "None. Its effect is judged under `reliance_gained`."
)

MIN_CLASS_ROWS = 5


@rules.check(TARGET_CHANGED, COLUMN_DROPPED, KIND_CHANGED, COLUMN_ADDED)
def check_schema(context: Context) -> Iterator[Output]:
    old, new = context.old.schema, context.new.schema
    classes_differ = len(old.classes) != len(new.classes) or (class_positions(old, new) < 0).any()
    if old.target != new.target or classes_differ:
        before, after = (f"{s.target!r} ({listed(s.class_names) if s.classes else 'a number'})" for s in (old, new))
        status: Literal["warned", "failed"] = "warned" if _only_rare_classes_left(context) else "failed"
        yield TARGET_CHANGED.result(status, f"The champion predicts {before}, the challenger {after}.", (new.target,))
    else:
        yield TARGET_CHANGED.result("passed", f"Both versions predict {old.target!r}.")

    dropped, changed = [], []
    for name in old.features:
        was, column = old.columns[name].kind, new.columns.get(name)
        now = column.kind if column else None
        values = context.data.X.get(name)
        # Read with the champion's kinds, a constant column is still a feature. A nearly constant one may be so by luck.
        if values is not None and values.nunique(dropna=False) == 1 and _varied(context, name) * len(values) > 10:
            now = "constant"
        minor = context.is_slight(name) or name in context.policy.forbidden
        minor = minor or (now == "constant" and _had_stopped(context, name))
        share = f"It held {percent(context.old_shares[name])} of the champion's reliance."
        if now and now != was and (name in new.features or now in ("constant", "id", "text")):
            message = f"{name!r} was {was} and is now {now}. {share}"
            reordered = {was, now} == {"categorical", "ordinal"}
            changed.append(KIND_CHANGED.result("warned" if minor or reordered else "failed", message, (name,)))
        elif name not in new.features:
            message = f"{name!r} is {'left out of the challenger' if column else 'missing from the new data'}. {share}"
            dropped.append(COLUMN_DROPPED.result("warned" if minor else "failed", message, (name,)))
    yield from COLUMN_DROPPED.breaches(dropped, f"All {len(old.features)} of the champion's features are there.")
    yield from KIND_CHANGED.breaches(changed, "Every column has the kind that it had.")
    added = [COLUMN_ADDED.result("failed", f"{name!r} is a new feature.", (name,)) for name in context.added]
    yield from COLUMN_ADDED.breaches(added, "The challenger has no feature that the champion lacks.")


def _varied(context: Context, name: str) -> float:
    """The share of the champion's rows that did not have the column's commonest value."""
    column = context.old.profile.columns[name]
    commonest = max(column.shares, default=0.0)
    if column.quantiles:
        commonest = pd.Series(column.quantiles).value_counts().max() / (len(PROBABILITIES) - 1)
    return 1 - max(column.missing_rate, commonest * (1 - column.missing_rate))


def _had_stopped(context: Context, name: str) -> bool:
    """A column that was empty or stuck in the champion's last period is constant once the window has moved on."""
    past = context.new_data.past
    if not (context.over_time and past and name in past.names):
        return False
    at = past.names.index(name)
    return bool(past.sum("commonest")[-1, at] == past.sum("present")[-1, at])


def _only_rare_classes_left(context: Context) -> bool:
    """A class of a few rows goes by chance, as when a rolling window moves past them."""
    old, new, profile = context.old.schema, context.new.schema, context.old.profile
    if old.target != new.target or not old.task == new.task == "multiclass" or (class_positions(new, old) < 0).any():
        return False
    target = profile.columns[profile.target]
    shares = dict(zip(target.levels, target.shares, strict=True))
    lost = [name for name, place in zip(old.class_names, class_positions(old, new), strict=True) if place < 0]
    return all(shares.get(name, 0) * profile.rows < MIN_CLASS_ROWS for name in lost)
