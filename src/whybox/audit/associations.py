"""How much of the usual association between columns each period has.

A bad join, or a swap of two equally common codes, leaves a column's own distribution as it was, but not the way it goes
with the others. Each period's cross-tables are scored by what the other periods have shown. The score is 1 where the
association is as usual, 0 where values are paired at random, and -1 where two codes have traded places. A mere change
in how common each value is does not move it.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from whybox.audit.history import History, independent
from whybox.audit.limits import Series

ALLOWANCE, SWAP_ALLOWANCE = 0.03, 0.3
MIX_ALLOWANCE = 0.2  # of the share of a column's values that have moved to other bins since the period before
# The usual score under which an association does not carry over between periods, and is not judged.
STEADY, STEADY_FOR_TARGET = 0.6, 0.4
# So much of the usual score is always enough. A fault in a few labels matters more than one in a feature.
ENOUGH, ENOUGH_FOR_TARGET = 0.72, 0.9
# Two levels have traded places if they score between these. Above, they have merely lost their meaning. Below,
# swapping them back would not restore the past either: one of them is coming or going.
TRADED, OVERSHOT = -0.3, -2.0
LOST = 0.35  # a score that no change in the world is taken to explain
PRIOR_ROWS = 3.0  # added to each cell, so that a rare one cannot decide
MAX_PERIODS = 24
MAX_SWAPPED_LEVELS = 6
SHARE_RATIO_DRIFT = 0.25  # of the logarithm of two levels' ratio, from one period to the next


class Associations:
    """Arrays are (earlier periods and then the new rows, pairs, ...)."""

    def __init__(self, past: History, new: History) -> None:
        self.pairs, self.bins = past.pairs, past.bins
        # Misplaced values keep their distribution. Where that has moved as well, it is likelier that the world has.
        before, now = (one.counts[-1] / one.counts[-1].sum(axis=1, keepdims=True).clip(1) for one in (past, new))
        moved = np.abs(now - before).sum(axis=1) / 2 if past.calendar else np.zeros(len(now))
        self.allowances = np.hypot(ALLOWANCE, MIX_ALLOWANCE * np.nan_to_num(moved))
        self.observed = observed = np.concatenate([past.crossed[-MAX_PERIODS:], new.crossed]).astype(float)
        self.counts = np.concatenate([past.counts[len(past.counts) + 1 - len(observed) :], new.counts])
        chance = independent(observed)

        def others(tables: np.ndarray) -> np.ndarray:
            total = tables[:-1].sum(axis=0)
            return np.concatenate([total - tables[:-1], total[None]]) + PRIOR_ROWS

        lift = others(observed) / others(chance)
        self.weights = np.log(lift)
        self.expected = _with_margins(lift, observed)
        # The part of a cell's weight that its row and its column do not explain.
        rows = np.maximum(observed.sum(axis=(2, 3), keepdims=True), 1)
        down, across = observed.sum(axis=3, keepdims=True) / rows, observed.sum(axis=2, keepdims=True) / rows
        centred = self.weights - (self.weights * down).sum(axis=2, keepdims=True)
        centred -= (centred * across).sum(axis=3, keepdims=True)
        self.found = (observed * centred).sum(axis=(2, 3))
        self.usual = (self.expected * centred).sum(axis=(2, 3))
        self.variance = (np.maximum(chance, self.expected) * centred**2).sum(axis=(2, 3))

    def of(self, column: int, partners: Collection[int], detail: str = "") -> Series | None:
        """The score of one column with these others. None if it is crossed with none of them."""
        own = self._pairs_of(column, partners)
        if not own:
            return None
        usual = self.usual[:, own].sum(axis=1)
        usual = np.where(usual > 1e-9, usual, np.nan)
        scores, errors = self.found[:, own].sum(axis=1) / usual, np.sqrt(self.variance[:, own].sum(axis=1)) / usual
        typical, is_target = _typical(scores), column == len(self.bins) - 1
        enough = typical * ENOUGH_FOR_TARGET if is_target else min(typical, 1) * ENOUGH
        series = Series("association", column, scores, errors, self.allowances[column], -1, np.asarray, detail)
        series = replace(series, always=enough, never=LOST, wanders=False)
        return series if typical >= (STEADY_FOR_TARGET if is_target else STEADY) else None

    def companions(self, column: int, partners: Collection[int]) -> set[int]:
        """The partners that the column clearly still goes with."""
        is_kept = self.found[-1] > np.maximum(self.usual[-1] / 2, 3 * np.sqrt(self.variance[-1]))
        return {self.pairs[at].sum() - column for at in self._pairs_of(column, partners) if is_kept[at]}

    def blame(self, column: int, partners: Collection[int]) -> float:
        """How much of all that was lost a fault in this one column would explain."""
        own = self._pairs_of(column, partners)
        return float((self.usual[-1, own] - self.found[-1, own]).sum() ** 2 / max(self.usual[-1, own].sum(), 1e-9))

    def _pairs_of(self, column: int, partners: Collection[int]) -> list[int]:
        return [at for at, pair in enumerate(self.pairs.tolist()) if column in pair and sum(pair) - column in partners]

    def closest(self, column: int, partners: Collection[int]) -> list[int]:
        """The partners with which the new rows have lost most."""
        lost = self.usual[-1] - self.found[-1]
        found = [(lost[at], sum(pair) - column) for at, pair in enumerate(self.pairs.tolist()) if column in pair]
        return [other for _, other in sorted(found, reverse=True) if other in partners][:2]

    def swap(self, column: int, partners: Collection[int]) -> Series | None:
        """The same score for the two levels that look most as if they had traded places, by their rows and shares."""
        own = self._pairs_of(column, partners)
        labels, counts = self.bins[column].labels, self.counts[:, column]
        common = [at for at in np.argsort(-counts[:-1].sum(axis=0), kind="stable") if at < len(labels)]
        if len(common) < 2:
            return None
        observed, expected, weights = (
            np.concatenate(
                [np.zeros_like(counts)[:, :, None]]
                + [tables[:, at] if self.pairs[at, 0] == column else tables[:, at].swapaxes(1, 2) for at in own],
                axis=2,
            )
            for tables in (self.observed, self.expected, self.weights)
        )
        found = []
        for one, other in combinations(common[:MAX_SWAPPED_LEVELS], 2):
            telling, rows = weights[:, one] - weights[:, other], counts[:, [one, other]] + 0.5
            seen, usual = (
                (telling * (tables[:, one] / rows[:, :1] - tables[:, other] / rows[:, 1:])).sum(axis=1)
                for tables in (observed, expected)
            )
            squares = telling**2 * (expected[:, one] / rows[:, :1] ** 2 + expected[:, other] / rows[:, 1:] ** 2)
            by_rows = usual.clip(0) ** 2 / (squares.sum(axis=1) + (SWAP_ALLOWANCE * usual) ** 2 + 1e-300)
            ratios = np.log(rows[:, 0] / rows[:, 1])
            before = np.r_[ratios[1 if len(ratios) > 2 else 0], ratios[:-1]]
            drift = SHARE_RATIO_DRIFT**2 + np.mean(np.diff(ratios[:-1]) ** 2 if len(ratios) > 2 else 0)
            by_shares = before**2 / (2 * (1 / rows).sum(axis=1) + drift + (SWAP_ALLOWANCE * before) ** 2)
            # Each of the two scores is weighted by its precision.
            precision = by_rows + by_shares + 1e-12
            scores = (by_rows * seen / _or_one(usual) + by_shares * ratios / _or_one(before)) / precision
            detail = f"{labels[one]!r} and {labels[other]!r}"
            if _typical(scores) >= STEADY and scores[-1] > OVERSHOT:
                errors = 1 / np.sqrt(precision)
                found.append(Series("swap", column, scores, errors, 0.0, -1, np.asarray, detail, always=TRADED))
        return max(found, key=lambda one: (one.values[-1] < 0, (1 - one.values[-1]) / one.errors[-1]), default=None)


def _typical(scores: np.ndarray) -> float:
    known = scores[:-1][np.isfinite(scores[:-1])]
    return float(np.median(known)) if len(known) else np.nan


def _or_one(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1, values)


def _with_margins(pattern: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """The tables that have the margins of these and the odds ratios of the pattern (Deming and Stephan 1940)."""
    down, across = tables.sum(axis=3, keepdims=True), tables.sum(axis=2)[..., None]
    by_column = across
    for _ in range(12):
        by_row = down / np.maximum(pattern @ by_column, 1e-300)
        by_column = across / np.maximum(pattern.swapaxes(2, 3) @ by_row, 1e-300)
    return pattern * by_row * by_column.swapaxes(2, 3)
