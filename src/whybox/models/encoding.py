"""From the user's cleaned columns to the numbers that an estimator takes.

This file is copied into every registered model and runs there without whybox, so it imports none of whybox. What an
encoder has learnt is plain JSON, which any later version can read.
"""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

Style = Literal["trees", "linear"]
Rule = dict[str, Any]

MAX_ENCODED_LEVELS = 250
MAX_INDICATOR_CELLS = 150_000_000  # of all categoricals together: 1.2 GB
MAX_UNPOOLED_LEVELS = 32  # up to here every level is kept, however rare
# A rank that is learnt from few rows would overfit, but a penalty guards an indicator.
MIN_LEVEL_ROWS = {"trees": 10, "linear": 2}
CYCLES = {"month": 12, "day_of_week": 7, "hour": 24}
MIN_TREE_DIFFERENCE = 1e-6  # scikit-learn's trees take values within a tenth of this as equal
MAX_TREE_MAGNITUDE = 2.0**100  # leaves room for sums in single precision
SAMPLED_VALUES = 4096
MISSING_FLAG = " is missing"  # ends the name of the column that quantiles a number's missing values


class Encoder(TransformerMixin, BaseEstimator):
    """Encodes each column by itself, so that every encoded column has one owner (`encoded_from_`).

    "trees" keeps missing values, and gives a categorical one column: its levels ranked by their mean target, so that
    one split can part them well. It shifts and scales only the numbers that single precision would flatten.
    "linear" fills and flags missing values, standardises, and gives each level a column.
    """

    def __init__(self, style: Style = "trees", classes: int = 0) -> None:
        self.style = style
        self.classes = classes

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        outcome = np.eye(self.classes)[y] if self.classes > 2 else np.asarray(y, float)[:, None]
        room = MAX_INDICATOR_CELLS // (len(X) * max(1, X.select_dtypes("category").shape[1]))
        max_levels = MAX_ENCODED_LEVELS if self.style == "trees" else int(np.clip(room, 10, MAX_ENCODED_LEVELS))
        return self.restore({name: self._learn(column, outcome, max_levels) for name, column in X.items()})

    def restore(self, rules: dict[str, Rule]) -> Self:
        """Take the rules of an earlier fit."""
        self.rules_ = rules
        self.feature_names_in_ = np.array(list(rules), object)
        self.n_features_in_ = len(rules)
        self.encoded_from_ = [name for name, rule in rules.items() for _ in rule["outputs"]]
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array([name + suffix for name, rule in self.rules_.items() for suffix in rule["outputs"]], object)

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        encoded = np.empty((len(X), len(self.encoded_from_)), order="F")
        parts = (part for name, rule in self.rules_.items() for part in self._apply(X[name], rule))
        for position, part in enumerate(parts):
            encoded[:, position] = part
        return encoded

    def _learn(self, column: pd.Series, outcome: np.ndarray, max_levels: int) -> Rule:
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
            return self._learn_levels(column, outcome, max_levels)
        rule: Rule = {"kind": "numeric"}
        if isinstance(column.dtype, pd.CategoricalDtype):
            rule = {"kind": "ordinal", "levels": list(column.cat.categories)}
        elif pd.api.types.is_datetime64_any_dtype(column):
            rule = {"kind": "datetime", "cycles": _repeated_cycles(column)}
        parts = dict(self._numbers(column, rule))
        rule["outputs"] = list(parts)
        if self.style == "linear":
            rule["scaling"] = [_scaling(part) for part in parts.values()]
            rule["outputs"] += [MISSING_FLAG] * bool(column.isna().any())
        elif any(rescalings := [rescaling_for(distinct_quantiles(part)) for part in parts.values()]):
            rule["rescaling"] = rescalings
        return rule

    def _learn_levels(self, column: pd.Series, outcome: np.ndarray, max_levels: int) -> Rule:
        counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        counts = counts[counts >= (1 if (counts > 0).sum() <= MAX_UNPOOLED_LEVELS else MIN_LEVEL_ROWS[self.style])]
        levels = list(counts.index[:max_levels])
        slots = _slots(column, levels)
        sizes = np.bincount(slots, minlength=len(levels) + 2)
        if self.style == "linear":
            # A slot that training never saw gets no column, and so lands between the levels.
            used = np.flatnonzero(sizes).tolist() or [0]
            labels = [*levels, "(other)", "(missing)"]
            return {"kind": "levels", "levels": levels, "slots": used, "outputs": [f" = {labels[at]}" for at in used]}
        return {"kind": "levels", "levels": levels, "ranks": _ranks(slots, sizes, outcome), "outputs": [""]}

    def _apply(self, column: pd.Series, rule: Rule) -> Iterator[np.ndarray]:
        if rule["kind"] == "levels":
            slots = _slots(column, rule["levels"])
            if self.style == "trees":
                yield np.asarray(rule["ranks"])[slots]
            else:
                yield from (slots == slot for slot in rule["slots"])
            return
        parts = [part for _, part in self._numbers(column, rule)]
        if self.style == "trees":
            for part, by in zip(parts, rule.get("rescaling") or [None] * len(parts), strict=True):
                yield np.clip((part - by[0]) / by[1], -MAX_TREE_MAGNITUDE, MAX_TREE_MAGNITUDE) if by else part
            return
        for part, (fill, mean, spread) in zip(parts, rule["scaling"], strict=True):
            yield (np.where(np.isnan(part), fill, part) - mean) / spread
        if MISSING_FLAG in rule["outputs"]:
            yield np.isnan(parts[0])

    def _numbers(self, column: pd.Series, rule: Rule) -> Iterator[tuple[str, np.ndarray]]:
        """The column as floats, each with the ending of its name."""
        if rule["kind"] == "numeric":
            yield "", column.to_numpy(float, na_value=np.nan)
        elif rule["kind"] == "ordinal":
            slots = _slots(column, rule["levels"])
            yield "", np.where(slots < len(rule["levels"]), slots, np.nan)
        else:
            column = pd.to_datetime(column).dt.as_unit("us")
            yield "", ((column - pd.Timestamp("2000-01-01")) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
            for cycle in rule["cycles"]:
                phase = getattr(column.dt, cycle).to_numpy(float, na_value=np.nan)
                if self.style == "trees":
                    yield f" ({cycle})", phase
                else:
                    yield f" ({cycle}, sine)", np.sin(2 * np.pi * phase / CYCLES[cycle])
                    yield f" ({cycle}, cosine)", np.cos(2 * np.pi * phase / CYCLES[cycle])


def _slots(column: pd.Series, levels: list[str]) -> np.ndarray:
    """Each row's position in `levels`, found by label. The next slot is for any other level, the last for NaN."""
    values = (column if isinstance(column.dtype, pd.CategoricalDtype) else column.astype("category")).array
    position = {level: place for place, level in enumerate(levels)}  # far quicker to build than an Index
    positions = [position.get(label, len(levels)) for label in values.categories.tolist()]
    return np.array([*positions, len(levels) + 1])[values.codes]


def _ranks(slots: np.ndarray, sizes: np.ndarray, outcome: np.ndarray) -> list[int]:
    """Slots ranked by mean outcome; for many classes along the first principal axis (Coppersmith et al. 1999)."""
    centred = outcome - outcome.mean(axis=0)
    totals = np.column_stack([np.bincount(slots, part, len(sizes)) for part in centred.T])
    # Shrunk, so that a rare or unseen level ranks in the middle.
    means = totals / (sizes[:, None] + MIN_LEVEL_ROWS["trees"])
    axis = np.linalg.eigh((means.T * sizes) @ means)[1][:, -1]
    axis *= np.sign(axis[np.abs(axis).argmax()])
    return np.argsort(np.argsort(means @ axis, kind="stable")).tolist()


def _repeated_cycles(column: pd.Series) -> list[str]:
    """The calendar cycles that vary, and that the data goes round more than once."""
    days = (column.max() - column.min()) / pd.Timedelta(days=1)
    lengths = {"month": 365, "day_of_week": 7, "hour": 1}
    return [cycle for cycle in CYCLES if days > lengths[cycle] and getattr(column.dt, cycle).nunique() > 1]


def _scaling(values: np.ndarray) -> list[float]:
    """What fills a missing value, and the mean and spread after filling."""
    missing = np.isnan(values)
    fill = 0.0 if missing.all() else float(np.median(values[~missing]))
    if not missing.all() and (extent := np.ptp(values[~missing])) > 0:
        # The median is a row's own value, and these rules are stored.
        spread = (values[~missing] / extent).std() * extent
        fill = round(fill, max(0, 3 - int(np.floor(np.log10(spread)))))
    filled = np.where(missing, fill, values)
    if not np.ptp(filled) > 0:
        return [fill, float(filled.mean()), 1.0]
    unit = power_of_two(np.ptp(filled))  # the squares of tiny values would be zero
    return [fill, float(filled.mean()), float((filled / unit).std() * unit)]


def power_of_two(size: float) -> float:
    """The largest that is no larger than `size`. Dividing by it rounds nothing."""
    return float(2.0 ** np.floor(np.log2(size)))


def distinct_quantiles(values: np.ndarray) -> np.ndarray:
    """Up to 21 of the distinct values, evenly spaced by rank from the smallest to the largest."""
    present = values[~np.isnan(values)]
    if not len(present):
        return present
    nonzero = present[present != 0]  # a sample of a sparse column would hold little but zeros
    distinct = np.unique(np.append(nonzero[:: len(nonzero) // SAMPLED_VALUES + 1], [present.min(), present.max()]))
    quantiles = distinct[np.linspace(0, len(distinct) - 1, min(21, len(distinct))).astype(int)]
    return quantiles[
        np.append(True, np.diff(quantiles) > 1e-15 * np.abs(quantiles[1:]))
    ]  # 0.1 + 0.2 is no other value than 0.3


def is_flattened(quantiles: np.ndarray, min_steps: int) -> bool:
    """Whether a quarter of the quantiles are too close to the next for a tree model."""
    return len(quantiles) > 1 and bool(
        np.mean(_rounded_together(quantiles, min_steps) | (np.diff(quantiles) < MIN_TREE_DIFFERENCE)) >= 0.25
    )


def _rounded_together(quantiles: np.ndarray, min_steps: int) -> np.ndarray:
    """Which quantiles are within so many steps of single precision of the next. Whole numbers may be held exactly."""
    held_exactly = (np.abs(quantiles) <= 2**24) & (quantiles == quantiles.round())
    return (np.diff(quantiles) < min_steps * 2.0**-24 * np.abs(quantiles[1:])) & ~held_exactly.all()


def rescaling_for(quantiles: np.ndarray) -> list[float] | None:
    """The offset and scale that keep values with these quantiles apart in a tree model. None if they need none."""
    if len(quantiles) < 2 or not (
        is_flattened(quantiles, min_steps=64) or np.abs(quantiles).max() > MAX_TREE_MAGNITUDE
    ):
        return None
    offset, steps, close = 0.0, np.diff(quantiles), _rounded_together(quantiles, min_steps=64)
    if close.mean() >= 0.25:
        at = np.flatnonzero(close)[close.sum() // 2]
        unit = 64 * power_of_two(steps[at])
        offset = float(np.round(quantiles[at] / unit) * unit)  # rounded, so that it is no row's own value
    return [offset, power_of_two(max(steps.min(), 16 * np.abs(quantiles - offset).max() / MAX_TREE_MAGNITUDE))]
