"""Single levels of different columns that mark nearly the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.kinds import MISSING_LABEL
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.arguments import Sample, plain_table
from whybox.explain.collinearity.design import Levels, indicators, moments, standardised
from whybox.explain.column_values import has_distance

MIN_ROWS = 10
MAX_LEVELS = 1500
MAX_PAIRS = 1000


@stored("level_correlations")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LevelCorrelations(Result):
    table: pd.DataFrame
    threshold: float

    def frame(self) -> pd.DataFrame:
        """Strongest first: feature, level, other, other_level, correlation."""
        return self.table.copy()


def level_correlations(
    X: Any, *, weights: Any = None, threshold: float = 0.8, max_rows: int | None = None, seed: int = 0
) -> LevelCorrelations:
    """The pairs of levels, from different columns, whose indicators have a Pearson correlation beyond ±`threshold`.

    A gap is a level, also in a numeric column. A column with two levels is spoken for by its rarer one.
    """
    table = plain_table(X)
    sample = Sample.of(table, None, weights).at_most(max_rows, seed)
    columns, candidates = {}, []
    for name, column in sample.X.items():
        if has_distance(column):
            gaps = column.isna().to_numpy()
            levels = Levels(gaps.view(np.int8), ("", MISSING_LABEL), np.bincount(gaps, minlength=2))
        else:
            levels = Levels.of(column)
        columns[name] = levels
        for code in range(len(levels.labels) == 2, len(levels.labels)):
            if MIN_ROWS <= levels.counts[code] <= len(sample) - MIN_ROWS:
                candidates.append((name, code, levels.labels[code], levels.counts[code]))
    notes = [*sample.notes, f"Levels with under {MIN_ROWS} rows were left out."]
    if len(candidates) > MAX_LEVELS:
        notes.append(f"Only the {MAX_LEVELS:,} commonest of {len(candidates):,} levels were compared.")
    used = pd.DataFrame(candidates, columns=["feature", "code", "level", "count"])
    used = used.sort_values("count", ascending=False, kind="stable").head(MAX_LEVELS).sort_index()
    codes = {name: group.to_numpy() for name, group in used.groupby("feature", sort=False)["code"]}

    def block(rows: slice) -> np.ndarray:
        return np.vstack([indicators(columns[name], chosen, rows) for name, chosen in codes.items()])

    correlation = standardised(moments(block, len(used), sample.shares)[1])[0] if codes else np.empty((0, 0))
    names, labels = used["feature"].to_numpy(), used["level"].to_numpy()
    first, second = np.nonzero(np.triu(np.abs(correlation) >= threshold, 1))
    pairs = pd.DataFrame(
        {
            "feature": names[first],
            "level": labels[first],
            "other": names[second],
            "other_level": labels[second],
            "correlation": correlation[first, second].clip(-1, 1),
        }
    )[names[first] != names[second]]
    pairs = pairs.sort_values("correlation", key=lambda r: -r.abs().round(9), kind="stable", ignore_index=True)
    if len(pairs) > MAX_PAIRS:
        notes.append(f"Only the {MAX_PAIRS:,} strongest of {len(pairs):,} pairs are kept.")
    return LevelCorrelations(
        method="Pearson correlation of levels",
        scale="correlation",
        rows=len(sample),
        seed=seed if max_rows is not None and max_rows < len(table) else None,
        notes=tuple(notes),
        table=pairs.head(MAX_PAIRS),
        threshold=threshold,
    )
