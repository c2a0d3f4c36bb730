"""Where on a line a feature's rows lie: its bulk, its tails, its outliers and the gaps between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

TAIL_SHARE, MAX_TAIL_SHARE, TAIL_ROWS = 0.01, 0.05, 10  # on each side of the bulk
FENCE, GAP = 0.5, 0.1  # in widths of the bulk
MIN_FAR_ROWS = 5  # fewer beyond the fence are outliers


@dataclass(frozen=True)
class Extent:
    """The distinct numbers in rising order. `bulk` and `reach` are places among them, both ends included."""

    values: np.ndarray
    rows: np.ndarray  # one that holds each value
    counts: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray | None = None) -> Self:
        weights = np.ones(len(numbers)) if weights is None else weights
        counted = np.flatnonzero(np.isfinite(numbers) & (weights > 0))
        values, first, codes = np.unique(numbers[counted], return_index=True, return_inverse=True)
        return cls(values, counted[first], np.bincount(codes), np.bincount(codes, weights[counted]))

    @cached_property
    def bulk(self) -> tuple[int, int]:
        """The middle 98% of the rows; on a small table less, so that neither end rests on a few."""
        share = min(max(TAIL_SHARE, TAIL_ROWS / self.counts.sum()), MAX_TAIL_SHARE)
        return self._inside(self.mass / self.mass.sum(), share)

    @cached_property
    def reach(self) -> tuple[int, int]:
        """All but the outliers."""
        low, high = self.values[list(self.bulk)]
        fence = FENCE * (high - low)
        near = np.flatnonzero((self.values >= low - fence) & (self.values <= high + fence))
        first, last = self._inside(self.counts, MIN_FAR_ROWS)
        return min(first, int(near[0])), max(last, int(near[-1]))

    @property
    def outliers(self) -> int:
        return int(self.counts.sum() - self.counts[self.reach[0] : self.reach[1] + 1].sum())

    @cached_property
    def gaps(self) -> np.ndarray:
        """The places after which a wide stretch holds no rows. The even steps of a count or a rating are no gaps."""
        steps = np.diff(self.values)
        if not len(steps):
            return np.empty(0, dtype=int)
        usual = np.quantile(steps, 0.5, method="lower")
        if np.isclose(steps, usual, rtol=0.15, atol=0).sum() < 2:
            usual = float((self.values % 1 == 0).all())
        width = np.ptp(self.values[list(self.bulk)]) or np.ptp(self.values)
        return np.flatnonzero(steps > max(GAP * width, 1.5 * usual))

    @property
    def unbroken(self) -> tuple[int, int]:
        """How far the rows go on from their middle 80% before a gap."""
        low, high = self._inside(self.mass / self.mass.sum(), 0.1)
        below, above = self.gaps[self.gaps < low] + 1, self.gaps[self.gaps >= high]
        return int(below.max(initial=self.reach[0])), int(above.min(initial=self.reach[1]))

    def tails(self, share: float, min_rows: int) -> np.ndarray:
        """Places ever further out on both sides: with half this share of the rows beyond them, a quarter, and so on."""
        places, rows = [], share * self.counts.sum() / 2
        while rows >= min_rows:
            places.append(self._inside(self.counts, rows))
            rows /= 2
        return np.array(places, dtype=int).reshape(-1, 2).clip(*self.reach)

    def describe(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that `FeatureAxis.points` has for a feature on a line."""
        up_to = np.append(0, np.cumsum(self.counts))
        low, high = self.values[list(self.bulk)]
        return {
            "in_bulk": (positions >= low) & (positions <= high),
            "stretch": np.searchsorted(self.values[self.gaps], positions),
            "rows_to": up_to[np.searchsorted(self.values, positions, side="right")],
            "rows_from": up_to[-1] - up_to[np.searchsorted(self.values, positions)],
        }

    def _inside(self, amounts: np.ndarray, least: float) -> tuple[int, int]:
        """The outermost places that have at least so much at or beyond them."""
        first, last = (np.searchsorted(np.cumsum(each), least * (1 - 1e-9)) for each in (amounts, amounts[::-1]))
        return min(int(first), len(amounts) - 1), max(len(amounts) - 1 - int(last), 0)
