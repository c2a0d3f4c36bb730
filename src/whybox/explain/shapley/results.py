"""SHAP values and their interactions, as results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.core.stored import stored


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Attribution(Result):
    values: np.ndarray
    base_values: np.ndarray  # (outputs,): with a row's values it adds up to the row's prediction on `scale`
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    data: pd.DataFrame | None  # the explained rows; None where format 1 was stored without rows
    background_rows: int = 0  # 0 for path-dependent values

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

    def _long(self, feature_axes: list[str]) -> pd.DataFrame:
        levels = [range(self.rows), *[self.feature_names] * len(feature_axes), self.output_names]
        index = pd.MultiIndex.from_product(levels, names=["row", *feature_axes, "output"])
        return pd.DataFrame({"shap": self.values.ravel()}, index=index).reset_index()


@stored("shap_values")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapValues(_Attribution):
    """`values` is (rows, features, outputs)."""

    def frame(self) -> pd.DataFrame:
        """Columns: row, feature, output, shap. The features' own values are in `data`."""
        return self._long(["feature"])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapInteractions(_Attribution):
    """`values` is (rows, features, features, outputs). A pair's effect is split evenly between its two cells."""

    def frame(self) -> pd.DataFrame:
        """Columns: row, feature, other, output, shap."""
        return self._long(["feature", "other"])
