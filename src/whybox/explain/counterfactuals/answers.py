"""Counterfactuals as a result: searched for, verified by the model itself, and put into the caller's table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import listed
from whybox.core.formatting import counted
from whybox.core.frames import as_pandas
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import labels_of
from whybox.explain.counterfactuals.goal import Goal, Outcomes
from whybox.explain.counterfactuals.search import Search
from whybox.explain.counterfactuals.space import KEPT, Candidates, Limits, Space
from whybox.explain.counterfactuals.trials import Trials
from whybox.explain.engines.input_columns import stacked

FOUND, NONE_FOUND, ALREADY_MET = "found", "none found", "already met"


@stored("counterfactuals")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Counterfactuals(TableResult):
    """A line for each of `rows`, in their order, and one for each row of X that has no counterfactual.

    Columns: row (its position in X), outcome ("found", "none found" or "already met"), rank, change (in words), changes
    (how many), distance, output, before and after (the prediction for that output), decision_before, decision_after.
    """

    rows: pd.DataFrame  # in X's columns and dtypes, indexed by the row that each came from
    goal: str

    @property
    def row_count(self) -> int:
        return int(self.table["row"].nunique())


def counterfactuals(
    goal: Goal, X: Any, data: Any, limits: Limits, count: int, max_changes: int | None = None
) -> Counterfactuals:
    """Without `data`, values come from X and the background."""
    adapter, count = goal.adapter, checked_count("count", count, 1)
    max_changes = None if max_changes is None else checked_count("max_changes", max_changes, 1)
    table = adapter.table(X)
    if data is None:
        data = table if adapter.background is None else stacked(table, adapter.background)
    X = as_pandas(X)
    space = Space.of(table, adapter.table(data), limits.among(table.columns, getattr(X, "columns", ())))
    before = goal.by_model(table)
    is_open = ~goal.is_met(before, before.decisions)
    found, thinned, most = space.unchanged(np.arange(0)), [], min(max_changes or len(space.free), len(space.free))
    if space.free:
        search = Search(Trials(space, goal, before.decisions), count, most)
        found, thinned = search.run(np.flatnonzero(is_open)), search.fine.thinned

    # The engine matches the model only to within rounding, so the model has the last word.
    after = goal.by_model(space.table(found)) if len(found) else before.take(found.origins)
    holds = goal.is_met(after, before.decisions[found.origins])
    found, after = found.take(holds), after.take(holds)

    notes = list(space.notes)
    if thinned:
        notes.append(f"To save time, only some of the values of {listed(thinned)} were tried.")
    if not holds.all():
        notes.append(f"Left out, because the model itself did not confirm them: {int((~holds).sum()):,}.")
    singles = np.bincount(found.origins[found.changes == 1], minlength=len(table))[is_open]
    is_exact = not thinned and holds.all() and (most <= 1 or (singles == count).all())
    if unsolved := int(is_open.sum()) - len(np.unique(found.origins)):
        doubt = "" if is_exact else " The search is not exhaustive, so one may still exist."
        among = f"among the values of {counted(len(space.data), 'row')} of data"
        notes.append(f"None was found for {counted(unsolved, 'row')}, {among}.{doubt}")
    kind = "exact search over single changes" if is_exact else "heuristic search for the fewest changes"
    changed = space.table(found) if len(found) else table.iloc[:0]
    return Counterfactuals(
        method=f"{kind} ({adapter.engine.path} path), verified by the model",
        scale=adapter.response_scale,
        notes=tuple(notes),
        goal=goal.words,
        rows=_as_given(X, found.origins, changed, [*(one.name for one in space.free), *space.derived]),
        table=_lines(goal, space, found, changed, (before, after), is_open),
    )


def _as_given(X: Any, origins: np.ndarray, changed: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """With the caller's index and labels, and the columns that the model does not take."""
    if not isinstance(X, pd.DataFrame):
        return changed.set_axis(X.index[origins] if isinstance(X, pd.Series) and changed.shape[1] == 1 else origins)
    rows, labels = X.take(origins), [str(label) for label in X.columns]
    labels = labels if set(changed.columns) <= set(labels) else list(changed.columns)  # matched by position
    for name in names:
        rows.isetitem(labels.index(name), changed[name].set_axis(rows.index))
    return rows


def _lines(
    goal: Goal,
    space: Space,
    found: Candidates,
    changed: pd.DataFrame,
    outcomes: tuple[Outcomes, Outcomes],
    is_open: np.ndarray,
) -> pd.DataFrame:
    words: list[list[str]] = [[] for _ in range(len(found))]
    for column, choices in zip(space.free, found.choices.T, strict=True):
        rows = np.flatnonzero(choices != KEPT)
        old, new = space.X[column.name].take(found.origins[rows]), changed[column.name].take(rows)
        for row, text in zip(rows, f"{column.name}: " + labels_of(old) + " → " + labels_of(new), strict=True):
            words[row].append(text)
    rest = np.setdiff1d(np.arange(len(space.X)), found.origins)
    origins, names = np.concatenate([found.origins, rest]), np.array(goal.adapter.class_names, dtype=object)
    before, after = outcomes[0].take(origins), outcomes[1]
    # With several classes, the probability is that of the class which is reached, or else wanted or left.
    outputs = np.zeros(len(origins), dtype=np.intp)
    if after.response.shape[1] > 1:
        outputs[:] = before.decisions if goal.wanted is None else goal.wanted
        outputs[: len(found)] = after.decisions
    lines = pd.DataFrame(
        {
            "row": origins,
            "outcome": [FOUND] * len(found) + np.where(is_open[rest], NONE_FOUND, ALREADY_MET).tolist(),
            "rank": pd.Series(found.origins).groupby(found.origins).cumcount().add(1).astype("Int64"),
            "change": pd.Series(["; ".join(each) for each in words], dtype="str"),
            "changes": pd.Series(found.changes, dtype="Int64"),
            "distance": pd.Series(space.distances(found)),
            "output": np.array(goal.adapter.outputs)[outputs],
            "before": before.response[np.arange(len(origins)), outputs],
            "after": pd.Series(after.response[np.arange(len(found)), outputs[: len(found)]]),
        },
        index=range(len(origins)),
    )
    if len(names):
        lines["decision_before"] = pd.Series(names[before.decisions], dtype="str")
        lines["decision_after"] = pd.Series(names[after.decisions], dtype="str")
    return lines.sort_values("row", kind="stable", ignore_index=True)
