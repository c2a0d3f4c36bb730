"""For information: what the change of version would mean for single rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.audit.comparison import Comparison
from whybox.audit.results import Check, OverlaidShares
from whybox.audit.scores import decisions_on
from whybox.audit.wording import MAX_BARS, held, number, percent
from whybox.explain.adapter import ModelAdapter
from whybox.explain.shapley import shap

BACKGROUND_ROWS = 32
MIN_ROWS, MAX_ROWS, SECONDS = 5, 300, 0.2
LARGE_MOVE = 0.25  # of the spread of the champion's predictions


def check_decisions(pair: Comparison) -> Iterator[Check]:
    pair.require_same_task()
    old, new = pair.new_responses
    if names := pair.old.schema.class_names:
        labels = np.array([*names, "(a new class)"])
        before, after = (labels[decisions] for decisions in decisions_on(pair, pair.new_rows))
        changed, what = before != after, "The predicted class changes"
        pair.evidence["decisions"] = _shares(before, after, "Predicted classes")
    else:
        step = LARGE_MOVE * old.std()
        changed, what = np.abs(new - old)[:, 0] > step, f"The prediction moves by more than {number(step)}"
    message = f"{what} for {changed.sum():,} of {len(changed):,} new rows ({percent(changed.mean())})."
    yield held("decisions_flipped", changed.mean(), 0, message, (), "decisions" if names else None)


def check_reasons(pair: Comparison) -> Iterator[Check]:
    """A row's main reason is its feature with the largest SHAP value, against a background that both share."""
    pair.require_same_task()
    rows, stored = pair.new_rows, pair.old.rows
    background = pair.shared("", stored.dataset(pair.old.schema, background=True)) if stored else rows
    subjects = (
        ModelAdapter.of(pair.old_model, background.champion.iloc[-BACKGROUND_ROWS:]),
        ModelAdapter.of(pair.challenger.model, background.challenger.iloc[-BACKGROUND_ROWS:]),
    )
    count = int(np.clip(min(adapter.affordable_rows("shap", SECONDS) for adapter in subjects), MIN_ROWS, MAX_ROWS))
    before, after = (
        np.array(values.feature_names)[np.abs(values.values).sum(axis=2).argmax(axis=1)]
        for values in map(shap, subjects, (rows.champion.iloc[:count], rows.challenger.iloc[:count]))
    )
    changed = before != after
    pair.evidence["reasons"] = _shares(before, after, "Each row's main reason")
    message = f"The main reason changes for {changed.sum():,} of {len(changed):,} new rows ({percent(changed.mean())})."
    yield held("main_reason_changed", changed.mean(), 0, message, (), "reasons")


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
