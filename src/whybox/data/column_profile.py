"""What one column looks like. One batch gives exact figures, and the sketches of many add up in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.core.kinds import ColumnKind
from whybox.core.pooling import pooled
from whybox.core.stored import stored
from whybox.data.hashing import mix

PROBABILITIES = tuple(step / 100 for step in range(101))
MAX_LEVELS = 1_000
KEPT_POINTS = 8192  # of a column whose batches are added up: ranks are then off by about 0.01%, distinct counts by 1%


@stored("column_profile")
@dataclass(frozen=True)
class ColumnProfile:
    """Dates are given in seconds since 1970. Shares are of the rows that have a value."""

    kind: ColumnKind
    missing_rate: float
    distinct: int
    quantiles: tuple[float, ...] = ()  # at PROBABILITIES, so from the minimum to the maximum; each a value that occurs
    mean: float | None = None
    std: float | None = None
    whole: bool = False  # whether every value is a whole number
    levels: tuple[str, ...] = ()  # in their order if ordinal, else the commonest first
    shares: tuple[float, ...] = ()  # their sum is under 1 where rare levels were cut

    @property
    def low(self) -> float | None:
        return self.quantiles[0] if self.quantiles else None

    @property
    def high(self) -> float | None:
        return self.quantiles[-1] if self.quantiles else None

    def quantile(self, probability: float) -> float:
        return float(np.interp(probability, PROBABILITIES, self.quantiles))

    def show(self, value: float) -> str:
        if self.kind == "datetime":
            return str(np.datetime64(round(value), "s").astype("datetime64[D]"))
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class ColumnSketch:
    """Of one cleaned column."""

    kind: ColumnKind
    missing: int
    values: np.ndarray  # its distinct levels, or its distinct numbers in order
    rows: np.ndarray  # for which each of those stands
    spread: np.ndarray  # the numbers' count, total and sum of squares
    whole: bool = False
    hashes: np.ndarray | None = None  # the lowest of the distinct numbers', once `values` may lack some

    @classmethod
    def of(cls, values: pd.Series) -> ColumnSketch:
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels = values.array
            rows = np.bincount(levels.codes.astype(np.intp) + 1, minlength=len(levels.categories) + 1)
            kind: ColumnKind = "ordinal" if levels.ordered else "categorical"
            return cls(kind, int(rows[0]), levels.categories.to_numpy(object), rows[1:], np.zeros(3))
        present, kind = values.dropna().to_numpy(), "datetime" if values.dtype.kind == "M" else "numeric"
        numbers = np.sort((present - np.datetime64(0, "s")) / np.timedelta64(1, "s") if kind == "datetime" else present)
        starts = np.flatnonzero(np.diff(numbers, prepend=-np.inf))
        distinct = numbers[starts]
        spread = np.array([len(numbers), numbers.sum(), numbers.var() * len(numbers) if len(numbers) else 0])
        whole = bool((distinct == np.floor(distinct)).all())
        return cls(kind, len(values) - len(numbers), distinct, np.diff(starts, append=len(numbers)), spread, whole)

    @classmethod
    def added(cls, parts: Sequence[ColumnSketch]) -> ColumnSketch:
        first, parts = parts[0], [part.thinned() for part in parts]
        values, hashes = np.concatenate([part.values for part in parts]), None
        if first._has_levels:
            place, values = pd.factorize(values)
        else:
            values, place = np.unique(values, return_inverse=True)
            hashes = np.sort(np.concatenate([part._lowest_hashes() for part in parts]))
            hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]][:KEPT_POINTS]
        return cls(
            first.kind,
            sum(part.missing for part in parts),
            values,
            np.bincount(place, np.concatenate([part.rows for part in parts])).astype(np.int64),
            pooled(np.column_stack([part.spread for part in parts]), np.zeros(len(parts), np.intp), 1)[:, 0],
            all(part.whole for part in parts),
            hashes,
        )

    def thinned(self) -> ColumnSketch:
        """Neighbouring numbers are merged into the middle one. The extremes and common numbers stay as they are."""
        if self._has_levels or len(self.values) <= KEPT_POINTS:
            return self
        ends = np.cumsum(self.rows)
        cuts = np.searchsorted(ends, np.linspace(0, ends[-1], KEPT_POINTS // 2)[:-1])
        heavy = cuts[self.rows[cuts] > 2 * ends[-1] / KEPT_POINTS]
        starts = np.unique(np.concatenate([cuts, heavy + 1, [1, len(ends) - 1]]).clip(max=len(ends) - 1))
        rows = np.add.reduceat(self.rows, starts)
        middles = np.searchsorted(ends, np.cumsum(rows) - rows / 2)
        return replace(self, values=self.values[middles], rows=rows, hashes=self._lowest_hashes())

    def profile(self) -> ColumnProfile:
        count = int(self.rows.sum())
        missing = self.missing / (count + self.missing) if count + self.missing else np.nan
        if self._has_levels:
            counts = pd.Series(self.rows, self.values).loc[lambda rows: rows > 0]
            ordered = self.kind == "ordinal"
            listed = counts if ordered else counts.sort_values(ascending=False, kind="stable").iloc[:MAX_LEVELS]
            shares = tuple((listed / count).tolist())
            return ColumnProfile(self.kind, missing, len(counts), levels=tuple(listed.index), shares=shares)
        if not count:
            return ColumnProfile(self.kind, missing, 0)
        distinct = len(self.values)
        if self.hashes is not None and len(self.hashes) == KEPT_POINTS:  # they are spread evenly over all there are
            distinct = min(count, round((KEPT_POINTS - 1) * 2.0**64 / float(self.hashes[-1])))
        places = np.searchsorted(np.cumsum(self.rows), np.rint(np.array(PROBABILITIES) * (count - 1)), "right")
        return ColumnProfile(
            self.kind,
            missing,
            distinct,
            quantiles=tuple(self.values[places].tolist()),
            mean=float(self.spread[1] / count),
            std=float(np.sqrt(self.spread[2] / count)),
            whole=self.whole,
        )

    @property
    def _has_levels(self) -> bool:
        return self.kind in ("categorical", "ordinal")

    def _lowest_hashes(self) -> np.ndarray:
        if self.hashes is not None:
            return self.hashes
        hashes = mix((self.values + 0.0).view(np.uint64))
        return np.partition(hashes, KEPT_POINTS)[:KEPT_POINTS] if len(hashes) > KEPT_POINTS else hashes
