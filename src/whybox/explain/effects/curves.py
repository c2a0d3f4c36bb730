"""Results that follow one feature along its grid, or two across theirs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.explain.effects.grids import FeatureAxis
from whybox.explain.effects.probe import Z95


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EffectCurve(Result):
    axis: FeatureAxis
    outputs: tuple[str, ...]
    values: np.ndarray  # (grid, outputs)
    low: np.ndarray  # the 95% band
    high: np.ndarray

    @property
    def feature(self) -> str:
        return self.axis.feature

    @property
    def grid(self) -> np.ndarray:
        return self.axis.values

    def frame(self) -> pd.DataFrame:
        """feature, value, label, share (of rows with that value), output, estimate, low, high."""
        points = self.axis.points
        table = points.loc[points.index.repeat(len(self.outputs)), ["value", "label", "share"]].reset_index(drop=True)
        table.insert(0, "feature", self.feature)
        return table.assign(
            output=list(self.outputs) * len(points),
            estimate=self.values.ravel(),
            low=self.low.ravel(),
            high=self.high.ravel(),
        )


def banded(values: np.ndarray, variance: np.ndarray) -> dict[str, Any]:
    """A curve's fields, with the normal 95% band."""
    margin = Z95 * np.sqrt(variance)
    return {"values": values, "low": values - margin, "high": values + margin}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EffectSurface(Result):
    axes: tuple[FeatureAxis, FeatureAxis]
    outputs: tuple[str, ...]
    values: np.ndarray  # (first grid, second grid, outputs)
    shares: np.ndarray  # (first grid, second grid): the share of rows nearest to each point

    @property
    def features(self) -> tuple[str, str]:
        return self.axes[0].feature, self.axes[1].feature

    @property
    def grids(self) -> tuple[np.ndarray, np.ndarray]:
        return self.axes[0].values, self.axes[1].values

    def frame(self) -> pd.DataFrame:
        """first, first_value, second, second_value, share, output, estimate."""
        first, second, output = np.indices(self.values.shape).reshape(3, -1)
        return pd.DataFrame(
            {
                "first": self.features[0],
                "first_value": self.grids[0][first],
                "second": self.features[1],
                "second_value": self.grids[1][second],
                "share": self.shares[first, second],
                "output": np.array(self.outputs)[output],
                "estimate": self.values.ravel(),
            }
        )
