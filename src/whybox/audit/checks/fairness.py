"""The policy's limits on fairness figures. A breach fails only if its whole interval lies beyond the limit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.checks.policy import NO_RULE
from whybox.audit.context import Context, Unchecked
from whybox.audit.results import Check, Status
from whybox.audit.rules import Evidence, Output, Rule, Stage
from whybox.audit.timed_rows import target_for
from whybox.core.formatting import counted, number
from whybox.core.rows import Rows
from whybox.data.cleaning import find_columns
from whybox.explain.adapter import ModelAdapter
from whybox.explain.fairness.figures import RATIO, Fairness, fairness
from whybox.explain.scores import Predictions

SELECTION_RATIO_LOW = Rule(
    "selection_ratio_low",
    "No segment is selected too much less often than another",
    "error",
    Stage.POLICY,
    "See in the report which features carry the gap. Drop them, or waive it with the reason why they are needed.",
)
SEGMENT_GAP_WIDE = Rule(
    "segment_gap_wide",
    "No gap between segments is over its limit",
    "error",
    Stage.POLICY,
    "Check those segments' labels and features, and how many training rows they have.",
)
SEGMENT_PAST_LIMIT = Rule(
    "segment_past_limit",
    "Each segment's figures are within their limits",
    "error",
    Stage.POLICY,
    "Check that segment's labels and features, or change the threshold.",
)

MIN_ROWS = 10  # behind a figure; fewer would set off a warning in most audits, and tell of single rows


@rules.check(SELECTION_RATIO_LOW, SEGMENT_GAP_WIDE, SEGMENT_PAST_LIMIT, needs_champion=False)
def check_fairness(context: Context) -> Iterator[Output]:
    policy, ratio = context.policy.fairness, context.policy.fairness.min_selection_ratio
    # Each limit is a figure, a number, and whether that is the most allowed.
    limits: dict[Rule, list[tuple[str, float, bool]]] = {
        SELECTION_RATIO_LOW: [] if ratio is None else [(RATIO, ratio, False)],
        SEGMENT_GAP_WIDE: [(figure, limit, True) for figure, limit in policy.max_gap.items()],
        SEGMENT_PAST_LIMIT: [
            *((figure, limit, False) for figure, limit in policy.min_each.items()),
            *((figure, limit, True) for figure, limit in policy.max_each.items()),
        ],
    }
    yield from (rule.result("skipped", NO_RULE) for rule in limits if not limits[rule])
    if not policy.has_limits:
        return
    if context.new.memory is None:
        yield "The fairness figures may include rows that the challenger was trained on, as it was trained elsewhere."
    found = fairness(_predictions(context), policy.selected)
    yield from found.notes
    table, columns = found.table, found.table["column"].unique()
    few = table["rows"] < MIN_ROWS
    if small := len(table[few].drop_duplicates(["column", "segment"])):
        yield f"Fairness figures from under {MIN_ROWS} rows were not judged, in {counted(small, 'segment')}."
    judged = replace(found, table=table[~few].reset_index(drop=True))
    for column, part in judged.table.groupby("column", sort=False):
        yield Evidence(f"fairness/{column}", replace(judged, table=part.reset_index(drop=True)))
    for rule in filter(limits.__getitem__, limits):
        checks = [_judged(rule, judged, column, *limit) for column in columns for limit in limits[rule]]
        breaches = [check for check in checks if check.status != "passed"]
        yield from breaches or [replace(min(checks, key=_room), features=())]


def _room(check: Check) -> float:
    """How far a figure lies from its limit, as a share of that."""
    return abs(check.excess - 1)


def _predictions(context: Context) -> Predictions:
    """The challenger's own, or its twin's, for the held-out rows that it did not learn from."""
    shared, schema, wanted = context.new_rows, context.new.schema, context.policy.fairness.columns
    rows, segments = shared.rows, shared.rows.segments
    present = [] if segments is None else list(segments.columns)
    found = find_columns(present, wanted or present)
    if segments is None or len(found) < len(set(wanted)):
        raise Unchecked("List the columns to compare by under `segments`. They may also be in `drop`.")
    y = target_for(rows.y, context.held_out.schema, schema)
    usable = ~np.isnan(y) if rows.weights is None else ~np.isnan(y) & (rows.weights > 0)
    if context.new.memory and not context.is_retrain:
        usable &= ~context.new.memory.seen(rows)
    if not usable.any():
        raise Unchecked("The challenger was trained on all of these rows, or lacks their classes. Supply fresh rows.")
    model = context.challenger.model if context.challenger.twin is None else context.challenger.twin
    adapter = ModelAdapter.of(
        model, rows=shared.challenger, class_names=schema.class_names or None, target=schema.target
    )
    X, segments = adapter.table(shared.challenger), segments.iloc[:, list(found.values())]
    every = Rows(X=X, y=y, weights=rows.weights, segments=segments, groups=rows.groups)
    return Predictions.of(adapter, every.take(usable))


def _judged(rule: Rule, found: Fairness, column: str, figure: str, limit: float, is_most: bool) -> Check:
    """By the segment, or the pair, that is most surely beyond the limit; or else by the one that is furthest out."""
    is_single = rule is SEGMENT_PAST_LIMIT
    lines = found.each(column, figure) if is_single else found.pairs(column, figure)
    if lines.empty:
        why = f"too few segments have {MIN_ROWS} rows for it, or the model's answers do not define it"
        return rule.result("unchecked", f"The {found.label(figure)} by {column!r} is unknown: {why}.", (column,))
    sign = pd.Series(1 if is_most else -1, lines.index)
    if is_single and figure == "calibration":  # too low a prediction is as wrong as too high a one
        sign = sign.mask(lines["value"] < 0, -1)
    bound = limit if is_most else -limit
    surely = np.minimum(sign * lines["low"], sign * lines["high"]) - bound
    seemingly = sign * lines["value"] - bound
    status: Status = "failed" if surely.max() > 0 else "warned" if seemingly.max() > 0 else "passed"
    line = lines.loc[(surely if status == "failed" else seemingly).idxmax()]
    of_class = "" if found.selected is None else f" for {found.selected!r}"
    interval = f" ({number(line.low)} to {number(line.high)})" if np.isfinite(line.high) else ""
    size = f"{number(line.value)}{interval}"
    if is_single:
        seen = f"Where {column!r} is {line.segment}, the {found.label(figure)}{of_class} is {size}"
    else:
        label, relation = ("selection rate", "times that") if figure == RATIO else (found.label(figure), "below that")
        seen = f"Where {column!r} is {line.lower}, the {label}{of_class} is {size} {relation} of {line.higher}"
    doubt = " With these rows that may be chance." if status == "warned" else ""
    message = f"{seen}, and the policy allows {'at most' if is_most else 'no less than'} {limit:g}.{doubt}"
    value = abs(line.value) if figure == "calibration" else line.value
    return rule.result(status, message, (column,), f"fairness/{column}").measuring(value, limit)
