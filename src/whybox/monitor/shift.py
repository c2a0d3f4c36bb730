"""Why the predictions moved: the change in their mean, split among the features.

A row's SHAP values add up to its prediction less one constant. So the change in each feature's mean SHAP value adds up
to the change in the mean prediction.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.formatting import number, percent
from whybox.core.result import TableResult
from whybox.data.labels import MIN_SHOWN_ROWS
from whybox.explain.adapter import ModelAdapter
from whybox.explain.shapley import shap

SECONDS = 2.0  # of one core for each side, by the engine's estimate
MIN_EXPLAINED_ROWS = 30
NOTABLE_MISSING = 0.1  # a change in the share of missing values that tells more than one in the mean


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shift(TableResult):
    """Columns: feature, part, and change, which says in the feature's own terms how it moved. Largest part first."""

    output: str  # the target, or the class whose probability moved most
    before: float  # the mean prediction on `scale`
    after: float


def shift_of(adapter: ModelAdapter, known: pd.DataFrame, batch: pd.DataFrame, rows: int, output: int) -> Shift:
    """From the version's held-out rows to a batch of so many `rows`. Both tables are in a random order."""
    count = max(MIN_EXPLAINED_ROWS, adapter.affordable_rows("shap", SECONDS))
    before, after = (shap(adapter, X.iloc[:count]) for X in (known, batch))
    was, now = (values.values[:, :, output].mean(axis=0) for values in (before, after))
    table = pd.DataFrame({"feature": before.feature_names, "part": now - was})
    table["change"] = [_change(known[name], batch[name]) for name in table["feature"]]
    sampled = (f"It is from a random {after.rows:,} of the {rows:,} rows.",) * (after.rows < rows)
    return Shift(
        method=f"change in mean {after.method}",
        scale=after.scale,
        rows=after.rows,
        seed=after.seed,
        notes=(*sampled, *after.notes),
        table=table.sort_values("part", key=np.abs, ascending=False, kind="stable", ignore_index=True),
        output=after.output_names[output],
        before=float(before.base_values[output] + was.sum()),
        after=float(after.base_values[output] + now.sum()),
    )


def _change(was: pd.Series, now: pd.Series) -> str:
    before, after = was.isna().mean(), now.isna().mean()
    if abs(after - before) > NOTABLE_MISSING or min(was.count(), now.count()) < MIN_SHOWN_ROWS:
        return f"missing in {percent(before, 0)} → {percent(after, 0)}"
    if was.dtype.kind == "M":
        return f"on average {was.mean():%Y-%m-%d} → {now.mean():%Y-%m-%d}"
    if was.dtype != "category":
        return f"mean {number(was.mean())} → {number(now.mean())}"
    counts = pd.DataFrame({"was": was.value_counts().to_dict(), "now": now.value_counts().to_dict()}).fillna(0)
    shares = (counts / counts.sum())[counts.max(axis=1) >= MIN_SHOWN_ROWS]
    if shares.empty:
        return "no level is common"
    level = (shares["now"] - shares["was"]).abs().idxmax()
    return f"{level!r} in {percent(shares.at[level, 'was'], 0)} → {percent(shares.at[level, 'now'], 0)}"
