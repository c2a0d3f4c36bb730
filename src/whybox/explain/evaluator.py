"""Rows bound to a model once, to be asked many questions in batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.rows import WeightedRows
from whybox.core.weighting import group_sums
from whybox.explain.adapter import ModelAdapter, Scale
from whybox.explain.arguments import checked_weights, require_choice
from whybox.explain.engines.interface import BoundRows
from whybox.explain.grids import MAX_GRID_LEVELS, FeatureGrid, choose_grid, given_values

BATCH_CELLS = 2_000_000  # predictions held at once


class Evaluator:
    """A model, the rows that it is evaluated on, and the scale on which to answer."""

    def __init__(self, adapter: ModelAdapter, rows: WeightedRows, scale: Scale = "response") -> None:
        require_choice("scale", scale, ("response", "raw"))
        self.adapter, self.rows, self.scale = adapter, rows, scale
        self.X, self.weights = rows.X, rows.shares
        self.scale_name = adapter.response_scale if scale == "response" else adapter.link_scale

    @classmethod
    def of(cls, adapter: ModelAdapter, X: Any, weights: Any = None, scale: Scale = "response") -> Self:
        """Rows of weight 0 stay, so that results with an entry per row still match X."""
        table = adapter.table(X)
        return cls(adapter, WeightedRows(X=table, weights=checked_weights(weights, len(table))), scale)

    def using(self, adapter: ModelAdapter, scale: Scale) -> Self:
        """The same rows under this model and scale."""
        return type(self)(adapter, replace(self.rows, X=adapter.table(self.X), weights=self.weights), scale)

    @cached_property
    def bound(self) -> BoundRows:
        return self.adapter.engine.bind(self.X)

    @cached_property
    def indicators(self) -> np.ndarray:
        """Which encoded columns are 0 or 1 in the first rows."""
        assert self.adapter.encoding is not None
        return np.asarray(np.isin(self.adapter.encoding.encode(self.X.iloc[:64]), (0, 1)).all(axis=0))

    @property
    def gives_probabilities(self) -> bool:
        return self.scale == "response" and bool(self.adapter.class_names)

    def column(self, feature: str | int) -> pd.Series:
        return self.X[feature_name(self.adapter.engine.features, feature)]

    def columns(self, features: Sequence[str | int] | None) -> list[pd.Series]:
        """The named columns, or all."""
        features = [features] if isinstance(features, str) else features
        return [self.column(name) for name in dict.fromkeys(self.X.columns if features is None else features)]

    def pair(self, first: str | int, second: str | int) -> tuple[pd.Series, pd.Series]:
        columns = self.column(first), self.column(second)
        if columns[0].name == columns[1].name:
            raise InputError(f"A pair needs two different features, but {columns[0].name!r} was given twice.")
        return columns

    def grid(self, column: pd.Series, given: Any, points: int, levels: int = MAX_GRID_LEVELS) -> FeatureGrid:
        """The given values, or else about so many of those that the column holds."""
        if given is None:
            return choose_grid(column, self.weights, points, levels=levels)
        return FeatureGrid(given_values(given, column))

    def on_scale(self, raw: np.ndarray) -> np.ndarray:
        return self.adapter.engine.link.response(raw) if self.scale == "response" else raw

    def each_raw(
        self, replacements: pd.DataFrame, indices: np.ndarray | None = None, columns: Sequence[str] = ()
    ) -> Iterator[np.ndarray]:
        """Raw predictions (rows, outputs), set by set. Without `indices`, set s gives replacement s to every row.

        The rows take all the replacements' columns, unless `columns` names some.
        """
        indices = np.arange(len(replacements))[:, None] if indices is None else indices
        step = max(1, BATCH_CELLS // self.bound.raw.size)
        for start in range(0, len(indices), step):
            yield from self.bound.replaced(
                columns or list(replacements.columns), replacements, indices[start : start + step]
            )

    def each(self, replacements: pd.DataFrame, indices: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """As `each_raw`, on this evaluator's scale."""
        return map(self.on_scale, self.each_raw(replacements, indices))

    def about(self, method: str) -> dict[str, Any]:
        """The fields that every result has."""
        return {
            "method": f"{method}, {self.adapter.engine.path} path",
            "scale": self.scale_name,
            "rows": len(self.X),
            "outputs": self.adapter.outputs,
        }


def feature_name(features: Sequence[str], feature: str | int) -> str:
    """The feature with this name, or else at this position."""
    if str(feature) in features:
        return str(feature)
    if isinstance(feature, int | np.integer) and 0 <= feature < len(features):
        return features[feature]
    raise InputError(f"The model has no feature {feature!r}. {suggest(str(feature), features)}")


def mean_and_variance(
    values: np.ndarray, shares: np.ndarray, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of (rows, outputs), and that mean's variance over samples of rows, or of their groups."""
    mean, squares = shares @ values, shares**2
    if groups is not None:
        return mean, (group_influences(values, shares, groups) ** 2).sum(axis=0)
    # One over the sum of the squares is the effective number of rows, of which the mean uses up one.
    return mean, squares @ (values - mean) ** 2 / max(1 - squares.sum(), 1e-12)


def group_influences(values: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's influence on the weighted mean, (groups, outputs). Their squares sum to the mean's variance."""
    left = max(1 - (group_sums(shares, groups) ** 2).sum(), 1e-12)
    return group_sums(shares[:, None] * (values - shares @ values), groups) / np.sqrt(left)
