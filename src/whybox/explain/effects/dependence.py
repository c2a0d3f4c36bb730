"""SHAP values, or a pair's interaction values, against a feature's values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.column_values import as_numbers, has_distance, kind_of, labels_of
from whybox.explain.evaluator import Evaluator, feature_name
from whybox.explain.shapley import ShapInteractions, ShapValues, origin_of, size_of, without_rounding

_SEARCH_ROWS = 5000


@stored("scatter")
@dataclass(frozen=True)
class Scatter:
    """A feature's value in each row."""

    feature: str
    kind: str
    labels: np.ndarray
    positions: np.ndarray  # a number, milliseconds, or the level's place in its order; NaN for a missing value


@stored("shap_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapDependence(Result):
    outputs: tuple[str, ...]
    values: np.ndarray  # (rows, outputs)
    along: Scatter
    colour: Scatter | None  # None where no other feature explains the spread

    @property
    def feature(self) -> str:
        return self.along.feature

    @property
    def partner(self) -> str | None:
        return self.colour.feature if self.colour else None

    def frame(self) -> pd.DataFrame:
        """row, feature, label, position, output, shap, and with a partner: partner, partner_label, partner_position."""
        row, output = np.indices(self.values.shape).reshape(2, -1)
        table = {"row": row, "feature": self.feature, "label": self.along.labels[row]}
        table |= {"position": self.along.positions[row], "output": np.array(self.outputs)[output]}
        table |= {"shap": self.values.ravel()}
        if self.colour:
            table |= {"partner": self.partner, "partner_label": self.colour.labels[row]}
            table |= {"partner_position": self.colour.positions[row]}
        return pd.DataFrame(table)

    def head(self, rows: int) -> Self:
        """The first rows only."""
        if rows >= self.rows:
            return self

        def cut(scatter: Scatter) -> Scatter:
            return replace(scatter, labels=scatter.labels[:rows], positions=scatter.positions[:rows])

        return replace(
            self,
            rows=rows,
            notes=(*self.notes, f"The first {rows:,} of {self.rows:,} rows are kept."),
            values=self.values[:rows],
            along=cut(self.along),
            colour=self.colour and cut(self.colour),
        )


@stored("interaction_dependence")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InteractionDependence(ShapDependence):
    """`values` are the pair's interaction values, both halves together."""


def shap_dependence(
    evaluator: Evaluator, shap: ShapValues, feature: str | int, partner: str | int | None
) -> ShapDependence:
    name = feature_name(shap.feature_names, feature)
    if partner is None:
        return scatter_of(shap, name, Partners(shap, evaluator.weights).of(name))
    return scatter_of(shap, name, str(evaluator.pair(name, partner)[1].name))


def scatter_of(shap: ShapValues, name: str, partner: str | None) -> ShapDependence:
    table = shap.explained_rows()
    return ShapDependence(
        **origin_of(shap),
        outputs=shap.output_names,
        values=without_rounding(shap.values[:, shap.feature_names.index(name)], size_of(shap)),
        along=_scatter(table[name]),
        colour=None if partner is None else _scatter(table[partner]),
    )


def interaction_dependence(shap: ShapInteractions, one: pd.Series, other: pd.Series) -> InteractionDependence:
    half = shap.values[:, shap.feature_names.index(one.name), shap.feature_names.index(other.name)]
    return InteractionDependence(
        **origin_of(shap),
        outputs=shap.output_names,
        values=without_rounding(2 * half, size_of(shap)),
        along=_scatter(one),
        colour=_scatter(other),
    )


class Partners:
    """Finds, for a feature, the other feature that best explains the spread of its SHAP values."""

    def __init__(self, shap: ShapValues, weights: np.ndarray) -> None:
        rows = np.flatnonzero(weights)
        rows = rows[:: -(-len(rows) // _SEARCH_ROWS)]
        self._table, self._values = shap.explained_rows().iloc[rows], without_rounding(shap.values[rows], size_of(shap))
        self._weights = weights[rows] / weights[rows].mean()
        self._coarse = {name: _bins(column, 4) for name, column in self._table.items()}

    def of(self, name: str) -> str | None:
        column, weights = self._table[name], self._weights
        values = self._values[:, self._table.columns.get_loc(name)]
        left = values - self._fitted(values, bins := _bins(column, int(np.clip(len(column) // 20, 2, 100))))
        if has_distance(column):  # or a correlated feature would be credited with the slope inside each bin
            numbers = np.nan_to_num(as_numbers(column))[:, None]
            numbers = numbers - self._fitted(numbers, bins)
            left -= numbers * self._fitted(numbers * left, bins) / np.maximum(self._fitted(numbers**2, bins), 1e-300)
        total = (weights @ left**2).sum()
        if total <= 1e-10 * (weights @ values**2).sum():
            return None
        best, most = None, 0.0
        for other, theirs in self._coarse.items():
            cells = self._coarse[name] * (theirs.max() + 1) + theirs
            explained = (weights @ self._fitted(left, cells) ** 2).sum() / total
            # Any split into so many cells explains some by chance: take off its mean and three deviations.
            count = np.count_nonzero(np.bincount(cells))
            beyond_chance = explained - (count + 3 * np.sqrt(2 * count)) / len(left)
            if other != name and beyond_chance > most:
                best, most = other, beyond_chance
        return best

    def _fitted(self, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """For each row, the mean of its bin."""
        totals = np.column_stack([np.bincount(bins, self._weights * part) for part in values.T])
        return totals[bins] / np.bincount(bins, self._weights)[bins, None]


def _bins(column: pd.Series, count: int) -> np.ndarray:
    """About `count` quantile bins, or twice as many of the most common levels. Missing values have their own."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    if not has_distance(column) or len(distinct) <= count:
        rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        return np.minimum(rank[codes], 2 * count)
    numbers = as_numbers(column)
    edges = np.unique(np.nanquantile(numbers, np.arange(1, count) / count, method="inverted_cdf"))
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))


def _scatter(column: pd.Series) -> Scatter:
    if has_distance(column):
        positions = as_numbers(column)
    else:
        codes, _ = pd.factorize(column, sort=True)
        positions = np.where(codes < 0, np.nan, codes)
    return Scatter(str(column.name), kind_of(column), labels_of(column).astype(str), positions)
