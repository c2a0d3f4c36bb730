"""What-if: the predictions before and after some values change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from whybox.core.errors import InputError
from whybox.core.frames import as_pandas
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.column_values import kind_of, labels_of
from whybox.explain.evaluator import Evaluator
from whybox.explain.grids import given_values
from whybox.explain.local.contributions import one_row

Changes = Mapping[Any, Any]


@stored("what_if")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WhatIf(Result):
    outputs: tuple[str, ...]
    changes: np.ndarray  # (scenarios, rows): each change in words
    before: np.ndarray  # (rows, outputs)
    after: np.ndarray  # (scenarios, rows, outputs)
    positions: np.ndarray  # (rows,): the rows' positions in X

    def frame(self) -> pd.DataFrame:
        """scenario, row, change, output, before, after, difference."""
        scenario, row, output = np.indices(self.after.shape).reshape(3, -1)
        before, after = self.before[row, output], self.after.ravel()
        table = {"scenario": scenario, "row": self.positions[row], "change": self.changes[scenario, row]}
        table |= {"output": np.array(self.outputs)[output], "before": before, "after": after}
        return pd.DataFrame({**table, "difference": after - before})


def swap(whole: Evaluator, features: Sequence[str | int], rows: tuple[int, int]) -> WhatIf:
    if len(rows) != 2:
        raise InputError(f"A swap takes two rows, but {len(rows)} were given.")
    pair = Evaluator.of(whole.adapter, pd.concat([one_row(whole.X, row) for row in rows]), scale=whole.scale)
    return what_if(pair, [{column.name: column.iloc[::-1] for column in pair.columns(features)}], np.array(rows))


def what_if(evaluator: Evaluator, scenarios: Sequence[Changes], positions: np.ndarray) -> WhatIf:
    if not scenarios or not all(isinstance(changes, Mapping) and changes for changes in scenarios):
        raise InputError('Name at least one change in each scenario, such as {"age": 40}.')
    changed, words, notes = [], [], []
    for changes in scenarios:
        new = pd.concat([_new_column(evaluator.column(name), value) for name, value in changes.items()], axis=1)
        changed.append(new)
        parts = [f"{name}: " + labels_of(evaluator.X[name]) + " → " + labels_of(new[name]) for name in new]
        words.append(["; ".join(row) for row in zip(*parts, strict=True)])
        notes += [note for name in new for note in _unseen(evaluator, new[name])]
    return WhatIf(
        **evaluator.about("what-if"),
        notes=tuple(dict.fromkeys(notes)),
        changes=np.array(words),
        before=evaluator.on_scale(evaluator.bound.raw),
        after=_predicted(evaluator, changed),
        positions=positions,
    )


def _predicted(evaluator: Evaluator, changed: list[pd.DataFrame]) -> np.ndarray:
    """Scenarios that change different features share a table of replacements, and so one call to the pipeline."""
    after, waiting = np.empty((len(changed), *evaluator.bound.raw.shape)), dict(enumerate(changed))
    while waiting:
        batch, taken = {}, set[str]()
        for at in list(waiting):
            if taken.isdisjoint(waiting[at].columns):
                batch[at] = waiting.pop(at)
                taken.update(batch[at].columns)
        replacements = pd.concat(batch.values(), axis=1)
        for at, new in batch.items():
            after[at] = evaluator.on_scale(
                next(evaluator.each_raw(replacements, np.arange(len(new))[None], list(new.columns)))
            )
    return after


def _new_column(column: pd.Series, value: Any) -> pd.Series:
    value = as_pandas(value(column.copy()) if callable(value) else value)
    if not is_list_like(value):
        return given_values([value], column).repeat(len(column)).reset_index(drop=True)
    if len(value) != len(column):
        raise InputError(f"{column.name!r} was given {len(value):,} values for {len(column):,} rows.")
    return given_values(value, column)


def _unseen(evaluator: Evaluator, new: pd.Series) -> list[str]:
    """An encoder may quietly take a misspelt level for an unknown one."""
    background = evaluator.adapter.background
    if background is None or kind_of(new) != "categorical" or isinstance(new.dtype, pd.CategoricalDtype):
        return []
    strange = new[new.notna() & ~new.isin(background[new.name]) & ~new.isin(evaluator.X[new.name])].unique()
    return [f"{new.name!r} is never {value!r} in X or the background. Check its spelling." for value in strange[:5]]
