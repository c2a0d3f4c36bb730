"""Variance inflation factors, and the exact dependencies that make them infinite."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from whybox.core.errors import listed
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.core.weighting import moments, standardised
from whybox.explain.arguments import checked_limit, plain_table, weighted_rows
from whybox.explain.column_values import Levels, filled, indicators, is_ordered, numbers_of

EXACT = 1e-10  # a column with less of its variance left than this is a sum of others
MAX_VIF_LEVELS = 200
MAX_INDICATORS = 1500
MAX_TERMS_SHOWN = 8


@stored("linear_dependency")
@dataclass(frozen=True)
class Dependency:
    """Features of which one, or one of its levels, is exactly a weighted sum of the others."""

    features: tuple[str, ...]
    equation: str  # in the columns' own units; `[a = b]` is 1 in the rows where column a has level b
    count: int = 1  # how many such equations tie just these features


@stored("vif")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VarianceInflation(TableResult):
    """Columns: feature, vif, df, and vif_per_df, which is vif ** (1 / df) and reads like a VIF."""

    dependencies: tuple[Dependency, ...]
    too_few_rows: bool  # no more rows than columns, which makes factors infinite whatever the columns hold


def vif(X: Any, *, weights: Any = None, max_rows: int | None = None, seed: int = 0) -> VarianceInflation:
    """For each column, 1 / (1 - R²) of its regression on all others and an intercept; infinite where R² is 1.

    A categorical column gets the generalised VIF of its levels together (Fox and Monette 1992), with "missing" as a
    level. An ordinal counts by its steps. Other missing values take the column's median. A constant has no VIF.

    >>> from sklearn import datasets
    >>> X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> vif(X).frame().nlargest(2, "vif")[["feature", "vif"]].round(1)
      feature   vif
    4      s1  59.2
    5      s2  39.2
    """
    table = plain_table(X)
    sample = weighted_rows(table, weights).at_most(checked_limit(max_rows), seed)
    design = _Design(sample.X)
    means, covariance = moments(design.block, len(design.owners), sample.shares)
    correlation, spread = standardised(covariance)
    kept, factor, left = _independent_columns(correlation)
    root = linalg.solve_triangular(factor[kept], np.eye(len(kept)), lower=True)
    inverse = root.T @ root

    infinite: set[str] = set()
    equations: dict[tuple[str, ...], list[str]] = {}
    too_few_rows = len(kept) >= len(sample) - 1 and len(kept) < len(design.owners)
    for column in np.setdiff1d(np.arange(len(left)), kept):
        slopes = factor[column] @ root
        needed = slopes**2 / np.diag(inverse) > max(left[column], 1e-14)  # the fit is lost without these
        involved = tuple(dict.fromkeys(design.owners[at] for at in (*kept[needed], column)))
        infinite.update(involved)
        # Enough columns fit any other, which says nothing about them.
        if not too_few_rows or needed.sum() < (len(sample) - 1) / 2:
            units = np.zeros(len(left))
            units[kept[needed]] = -slopes[needed] / spread[kept[needed]]
            units[column] = 1 / spread[column]
            equations.setdefault(involved, []).append(_equation(units, design, means, spread))

    owners, rows = np.array(design.owners, dtype=object), []
    for name in table.columns:
        df, value = int((owners == name).sum()), np.inf if name in infinite else np.nan
        per_df = value
        if df and name not in infinite:
            own = np.flatnonzero(owners[kept] == name)
            blocks = correlation[np.ix_(kept[own], kept[own])], inverse[np.ix_(own, own)]
            logarithm = max(0.0, sum(np.linalg.slogdet(block)[1] for block in blocks))
            value, per_df = np.exp(min(logarithm, 709)), np.exp(logarithm / df)  # 709 keeps it a finite float
        rows.append((name, value, df, per_df))
    notes = [*sample.notes, *design.notes]
    if too_few_rows:
        notes.append(f"{len(sample):,} rows cannot tell {len(owners):,} columns apart, so factors are infinite.")
    return VarianceInflation(
        method="VIF, and GVIF for categoricals",
        scale="variance inflation",
        rows=len(sample),
        seed=seed if max_rows is not None and max_rows < len(table) else None,
        notes=tuple(notes),
        table=pd.DataFrame(rows, columns=["feature", "vif", "df", "vif_per_df"]),
        dependencies=tuple(Dependency(names, found[0], len(found)) for names, found in equations.items()),
        too_few_rows=too_few_rows,
    )


class _Design:
    """Numbers first, so that their dependencies are stated among themselves; then all levels but the most common."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._rows = len(table)
        numbers = {name: numbers_of(column) for name, column in table.items() if is_ordered(column)}
        incomplete = [name for name, values in numbers.items() if np.isnan(values).any()]
        levels = {name: Levels.of(column) for name, column in table.items() if name not in numbers}
        self._numbers = {name: whole for name in list(numbers) if np.ptp(whole := filled(numbers.pop(name))) > 0}
        # As many levels as rows would explain every other column away.
        sizes, most = np.array([len(column.labels) for column in levels.values()]), MAX_VIF_LEVELS
        room = min(MAX_INDICATORS, max(len(table) // 2 - len(self._numbers), 10))
        while most > 2 and (np.minimum(sizes, most) - 1).sum() > room:
            most -= 1
        self._levels = {name: column.pooled(most) for name, column in levels.items()}
        self.owners, self.terms = list(self._numbers), list(self._numbers)
        for name, column in self._levels.items():
            self.owners += [name] * (len(column.labels) - 1)
            self.terms += [f"[{name} = {label}]" for label in column.labels[1:]]
        notes = {
            "Missing values were filled with the median in": incomplete,
            f"The rarest levels count as one, leaving {most}, in": [n for n in levels if len(levels[n].labels) > most],
            "Constants have no VIF:": list(table.columns.difference(self.owners, sort=False)),
        }
        self.notes = [f"{note} {listed(names)}." for note, names in notes.items() if names]

    def block(self, rows: slice) -> np.ndarray:
        parts = [values[None, rows] for values in self._numbers.values()]
        parts += [indicators(column, np.arange(1, len(column.labels)), rows) for column in self._levels.values()]
        return np.vstack([np.empty((0, len(range(self._rows)[rows]))), *parts])


def _independent_columns(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A Cholesky factorisation that passes over each column which the earlier ones explain.

    Gives the kept columns, every column's coordinates (columns, kept), and the variance that each had left.
    """
    factor, left = np.zeros_like(correlation), np.zeros(len(correlation))
    kept: list[int] = []
    for column in range(len(correlation)):
        rank = len(kept)
        rest = correlation[column, column:] - factor[column:, :rank] @ factor[column, :rank]
        left[column] = abs(rest[0])
        if rest[0] > EXACT:
            factor[column:, rank] = rest / np.sqrt(rest[0])
            kept.append(column)
    return np.array(kept, dtype=int), factor[:, : len(kept)], left


def _equation(units: np.ndarray, design: _Design, means: np.ndarray, spread: np.ndarray) -> str:
    """Write out that `units @ columns` is constant, with the total alone on the left where there is one."""
    used = np.flatnonzero(units)
    if len(used) > MAX_TERMS_SHOWN:
        sources = dict.fromkeys(design.owners[at] for at in used[1:])
        return f"{design.terms[used[0]]} follows exactly from {listed(sources)}"
    alone = [at for at in used if (np.sign(units[used]) == np.sign(units[at])).sum() == 1]
    left = alone[-1] if alone else used[-1]
    slopes, others = -units / units[left], used[used != left]
    parts = [(slopes[at], f"{abs(slopes[at]):.6g} × {design.terms[at]}".removeprefix("1 × ")) for at in others]
    constant = means[left] - slopes[others] @ means[others]
    if abs(constant) > 1e-6 * (spread[left] + abs(means[left])):
        parts.append((constant, f"{abs(constant):.6g}"))
    right = " ".join(f"{'-' if value < 0 else '+'} {text}" for value, text in parts)
    return f"{design.terms[left]} = {right.removeprefix('+ ')}"
