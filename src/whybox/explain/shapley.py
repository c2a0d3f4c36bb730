"""SHAP values and SHAP interaction values, with each of the user's columns as one player."""

from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter, Scale
from whybox.explain.engines.interface import Game

MAX_INTERACTION_BYTES = 8 * 2**30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Attribution(Result):
    values: np.ndarray
    base_values: np.ndarray  # (outputs,): with a row's values it adds up to the row's prediction on `scale`
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    data: pd.DataFrame | None  # the explained rows; None where format 1 was stored without rows
    background_rows: int = 0  # 0 for path-dependent values

    def __len__(self) -> int:
        return self.rows

    def _positions(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple | str):
            raise InputError("SHAP values are indexed by row alone. For one feature, use `shap_dependence`.")
        positions = np.atleast_1d(np.arange(self.rows)[rows if isinstance(rows, slice) else np.asarray(rows)])
        if not len(positions):
            raise InputError("That selects no rows.")
        return positions

    def _taken(self, positions: np.ndarray) -> Self:
        data = None if self.data is None else self.data.take(positions).reset_index(drop=True)
        return replace(self, values=self.values[positions], data=data, rows=len(positions))

    def mean_abs(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The mean over rows of the absolute values: the shape of `values` without its first axis."""
        return np.average(np.abs(self.values), axis=0, weights=weights)

    def to_shap(self) -> Any:
        """A `shap.Explanation` for that package's plots. With one output, the last axis is dropped as it expects."""
        import shap

        single = len(self.output_names) == 1
        base = np.tile(self.base_values, (self.rows, 1))
        return shap.Explanation(
            self.values[..., 0] if single else self.values,
            base_values=base[:, 0] if single else base,
            data=None if self.data is None else self.data.to_numpy(),
            feature_names=list(self.feature_names),
            output_names=None if single else list(self.output_names),
        )

    def explained_rows(self) -> pd.DataFrame:
        if self.data is None:
            raise InputError("These SHAP values were stored without their rows. Pass the rows themselves.")
        return self.data

    def _long(self, feature_axes: list[str]) -> pd.DataFrame:
        levels = [range(self.rows), *[self.feature_names] * len(feature_axes), self.output_names]
        index = pd.MultiIndex.from_product(levels, names=["row", *feature_axes, "output"])
        return pd.DataFrame({"shap": self.values.ravel()}, index=index).reset_index()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapRow(Result):
    """One row of `ShapValues`. `values` is (features, outputs)."""

    row: int  # its position there
    alone: ShapValues  # that hold just this row

    @property
    def values(self) -> np.ndarray:
        return self.alone.values[0]

    @property
    def base_values(self) -> np.ndarray:
        return self.alone.base_values

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.alone.feature_names

    @property
    def data(self) -> pd.Series:
        return self.alone.explained_rows().astype(object).iloc[0].rename(self.row)

    def frame(self) -> pd.DataFrame:
        """Columns: row, feature, output, shap."""
        return self.alone.frame().assign(row=self.row)

    def to_shap(self) -> Any:
        return self.alone.to_shap()[0]


@stored("shap_values")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapValues(_Attribution):
    """`values` is (rows, features, outputs). A position gives one row, and a slice, list or mask gives several."""

    @overload
    def __getitem__(self, rows: int | np.integer) -> ShapRow: ...
    @overload
    def __getitem__(self, rows: slice | list[int] | np.ndarray | pd.Series) -> Self: ...
    def __getitem__(self, rows: Any) -> ShapRow | Self:
        positions = self._positions(rows)
        taken = self._taken(positions)
        if isinstance(rows, int | np.integer):
            return ShapRow(**origin_of(taken), row=int(positions[0]), alone=taken)
        return taken

    def frame(self) -> pd.DataFrame:
        """Columns: row, feature, output, shap. The features' own values are in `data`."""
        return self._long(["feature"])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapInteractions(_Attribution):
    """`values` is (rows, features, features, outputs). A pair's effect is split evenly between its two cells."""

    def __getitem__(self, rows: Any) -> Self:
        return self._taken(self._positions(rows))

    def frame(self) -> pd.DataFrame:
        """Columns: row, feature, other, output, shap."""
        return self._long(["feature", "other"])


def shap(adapter: ModelAdapter, X: Any, *, seed: int = 0, scale: Scale = "raw") -> ShapValues:
    table = adapter.table(X)
    game = adapter.game(seed, scale)
    return ShapValues(
        values=game.values(table),
        method=game.method,
        scale=adapter.raw_scale if scale == "raw" else adapter.response_scale,
        seed=game.seed,
        notes=_path_notes(adapter) + adapter.engine.notes * (scale == "raw") + game.notes,
        **_shared_fields(adapter, game, table),
    )


def shap_interactions(adapter: ModelAdapter, X: Any) -> ShapInteractions:
    table = adapter.table(X)
    row_bytes = 8 * table.shape[1] ** 2 * len(adapter.outputs)
    if len(table) * row_bytes > MAX_INTERACTION_BYTES:
        raise InputError(
            f"Interaction values of {len(table):,} rows and {table.shape[1]:,} features would take "
            f"{len(table) * row_bytes / 2**30:,.0f} GB. Give at most {MAX_INTERACTION_BYTES // row_bytes:,} rows."
        )
    game = adapter.game()
    definition = "path-dependent" if adapter.background is None else "interventional"
    return ShapInteractions(
        values=game.interactions(table),
        method=f"exact {definition} SHAP interactions ({game.path if game.exact else 'general'} path)",
        scale=adapter.raw_scale,
        notes=_path_notes(adapter) + adapter.engine.notes,
        **_shared_fields(adapter, game, table),
    )


def _path_notes(adapter: ModelAdapter) -> tuple[str, ...]:
    reason = adapter.engine.for_shap.reason
    return (f"The slower general path was taken, because {reason}.",) if reason else ()


def _shared_fields(adapter: ModelAdapter, game: Game, table: pd.DataFrame) -> dict[str, Any]:
    return {
        "base_values": game.base.copy(),
        "feature_names": adapter.engine.features,
        "output_names": adapter.outputs,
        "data": table,
        "background_rows": 0 if adapter.background is None else len(adapter.background),
        "rows": len(table),
    }


def size_of(shap: ShapValues | ShapInteractions) -> float:
    """Roughly how large the predictions are."""
    return float(np.abs(shap.base_values).max() + np.abs(shap.values[:100]).max())


def origin_of(shap: ShapValues | ShapInteractions) -> dict[str, Any]:
    """The fields that a result takes over from the SHAP values that it shows."""
    return {name: getattr(shap, name) for name in ("method", "scale", "rows", "seed", "notes")}


def without_rounding(values: np.ndarray, size: float) -> np.ndarray:
    """Zero where a value is only what rounding leaves of numbers of this size."""
    return np.where(np.abs(values) > 1e-12 * size, values, 0.0)
