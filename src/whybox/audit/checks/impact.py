"""For information: what the change of version would mean for single rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.checks.scores import decisions_on
from whybox.audit.context import Context
from whybox.audit.results import OverlaidShares
from whybox.audit.rules import MAX_BARS, Evidence, Output, Rule, Stage
from whybox.core.formatting import number, percent
from whybox.core.rows import Rows
from whybox.explain.adapter import ModelAdapter
from whybox.explain.shapley import shap

DECISIONS_FLIPPED = Rule("decisions_flipped", "Decisions that flipped", "note", Stage.INFORMATION, "None needed.")
MAIN_REASON_CHANGED = Rule(
    "main_reason_changed", "Rows whose main reason changed", "note", Stage.INFORMATION, "None needed."
)

BACKGROUND_ROWS = 32
MIN_EXPLAINED_ROWS, MAX_EXPLAINED_ROWS, SECONDS = 5, 300, 0.2
LARGE_MOVE = 0.25  # of the spread of the champion's predictions


@rules.check(DECISIONS_FLIPPED)
def check_decisions(context: Context) -> Iterator[Output]:
    context.require_same_task()
    old, new = context.new_responses
    if names := context.old.schema.class_names:
        labels = np.array([*names, "(a new class)"])
        before, after = (labels[decisions] for decisions in decisions_on(context, context.new_rows))
        changed, what = before != after, "The predicted class changes"
        yield Evidence("decisions", _shares(before, after, "Predicted classes"))
    else:
        step = LARGE_MOVE * old.std()
        changed, what = np.abs(new - old)[:, 0] > step, f"The prediction moves by more than {number(step)}"
    message = f"{what} for {changed.sum():,} of {len(changed):,} new rows ({percent(changed.mean())})."
    yield DECISIONS_FLIPPED.compare(changed.mean(), 0, message, (), "decisions" if names else None)


@rules.check(MAIN_REASON_CHANGED)
def check_reasons(context: Context) -> Iterator[Output]:
    """A row's main reason is its feature with the largest SHAP value, against a background that both share."""
    context.require_same_task()
    rows, stored = context.new_rows, context.old.background
    background = rows if stored is None else context.shared("", Rows(X=stored, y=np.zeros(len(stored))))
    adapters = (
        ModelAdapter.of(context.old_model, background.champion.iloc[-BACKGROUND_ROWS:]),
        ModelAdapter.of(context.challenger.model, background.challenger.iloc[-BACKGROUND_ROWS:]),
    )
    count = int(
        np.clip(
            min(adapter.affordable_rows("shap", SECONDS) for adapter in adapters),
            MIN_EXPLAINED_ROWS,
            MAX_EXPLAINED_ROWS,
        )
    )
    before, after = (
        np.array(values.feature_names)[np.abs(values.values).sum(axis=2).argmax(axis=1)]
        for values in map(shap, adapters, (rows.champion.iloc[:count], rows.challenger.iloc[:count]), strict=True)
    )
    changed = before != after
    yield Evidence("reasons", _shares(before, after, "Each row's main reason"))
    message = f"The main reason changes for {changed.sum():,} of {len(changed):,} new rows ({percent(changed.mean())})."
    yield MAIN_REASON_CHANGED.compare(changed.mean(), 0, message, (), "reasons")


def _shares(before: np.ndarray, after: np.ndarray, title: str) -> OverlaidShares:
    sides = {"champion": before, "challenger": after}
    table = pd.DataFrame({name: pd.Series(side).value_counts(normalize=True) for name, side in sides.items()}).fillna(0)
    shown = table.loc[table.sum(axis=1).nlargest(MAX_BARS).index]
    return OverlaidShares(
        method="counts",
        scale="share of rows",
        rows=len(before),
        notes=(f"The commonest {MAX_BARS} of {len(table)}.",) if len(table) > MAX_BARS else (),
        title=title,
        table=shown.rename_axis("label").reset_index(),
    )
