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

MAX_LEVELS = 250
MAX_INDICATOR_CELLS = 150_000_000  # of all categoricals together: 1.2 GB
FEW_LEVELS = 32  # up to here every level is kept, however rare
RARE = {"trees": 10, "linear": 2}  # rows: a rank learnt from few would overfit, but a penalty guards an indicator
CYCLES = {"month": 12, "day_of_week": 7, "hour": 24}
MIN_DIFFERENCE = 1e-6  # scikit-learn's trees take values within a tenth of this as equal
MAX_MAGNITUDE = 2.0**100  # leaves room for sums in single precision
SAMPLED_VALUES = 4096


class Encoder(TransformerMixin, BaseEstimator):
    """Encodes each column by itself, so that every encoded column has one owner (`encoded_from_`).

    "trees" leaves gaps in place, and gives a categorical one column: its levels ranked by their mean target, so that
    one split can part them well. It shifts and scales only the numbers that single precision would flatten.
    "linear" fills and flags gaps, standardises, and gives each level a column.
    """

    def __init__(self, style: Style = "trees", classes: int = 0) -> None:
        self.style = style
        self.classes = classes

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Self:
        outcome = np.eye(self.classes)[y] if self.classes > 2 else np.asarray(y, float)[:, None]
        room = MAX_INDICATOR_CELLS // (len(X) * max(1, X.select_dtypes("category").shape[1]))
        most = MAX_LEVELS if self.style == "trees" else int(np.clip(room, 10, MAX_LEVELS))
        return self.restore({name: self._learn(column, outcome, most) for name, column in X.items()})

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

    def _learn(self, column: pd.Series, outcome: np.ndarray, most_levels: int) -> Rule:
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:
            return self._learn_levels(column, outcome, most_levels)
        rule: Rule = {"kind": "numeric"}
        if isinstance(column.dtype, pd.CategoricalDtype):
            rule = {"kind": "ordinal", "levels": list(column.cat.categories)}
        elif pd.api.types.is_datetime64_any_dtype(column):
            rule = {"kind": "datetime", "cycles": _repeated_cycles(column)}
        parts = dict(self._numbers(column, rule))
        rule["outputs"] = list(parts)
        if self.style == "linear":
            rule["scaling"] = [_scaling(part) for part in parts.values()]
            rule["flag_gaps"] = bool(column.isna().any())
            rule["outputs"] += [" is missing"] * rule["flag_gaps"]
        elif any(rescalings := [rescaling_for(landmarks(part)) for part in parts.values()]):
            rule["rescaling"] = rescalings
        return rule

    def _learn_levels(self, column: pd.Series, outcome: np.ndarray, most_levels: int) -> Rule:
        counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        counts = counts[counts >= (1 if (counts > 0).sum() <= FEW_LEVELS else RARE[self.style])]
        levels = list(counts.index[:most_levels])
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
                yield np.clip((part - by[0]) / by[1], -MAX_MAGNITUDE, MAX_MAGNITUDE) if by else part
            return
        for part, (fill, mean, spread) in zip(parts, rule["scaling"], strict=True):
            yield (np.where(np.isnan(part), fill, part) - mean) / spread
        if rule["flag_gaps"]:
            yield np.isnan(parts[0])

    def _numbers(self, column: pd.Series, rule: Rule) -> Iterator[tuple[str, np.ndarray]]:
        """The column as floats with gaps, each with the ending of its name."""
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
    """Each row's position in `levels`, found by label. The next slot is for any other level, the last for gaps."""
    values = column.astype("category").array
    positions = pd.Index(levels, dtype=object).get_indexer(values.categories.astype(object))
    return np.append(np.where(positions < 0, len(levels), positions), len(levels) + 1)[values.codes]


def _ranks(slots: np.ndarray, sizes: np.ndarray, outcome: np.ndarray) -> list[int]:
    """Slots ranked by mean outcome; for many classes along the first principal axis (Coppersmith et al. 1999)."""
    centred = outcome - outcome.mean(axis=0)
    totals = np.column_stack([np.bincount(slots, part, len(sizes)) for part in centred.T])
    # Shrunk, so that a rare or unseen level ranks in the middle.
    means = totals / (sizes[:, None] + RARE["trees"])
    axis = np.linalg.eigh((means.T * sizes) @ means)[1][:, -1]
    axis *= np.sign(axis[np.abs(axis).argmax()])
    return np.argsort(np.argsort(means @ axis, kind="stable")).tolist()


def _repeated_cycles(column: pd.Series) -> list[str]:
    """The calendar cycles that vary, and that the data goes round more than once."""
    days = (column.max() - column.min()) / pd.Timedelta(days=1)
    lengths = {"month": 365, "day_of_week": 7, "hour": 1}
    return [cycle for cycle in CYCLES if days > lengths[cycle] and getattr(column.dt, cycle).nunique() > 1]


def _scaling(values: np.ndarray) -> list[float]:
    """What fills a gap, and the mean and spread after filling."""
    gaps = np.isnan(values)
    fill = 0.0 if gaps.all() else float(np.median(values[~gaps]))
    if not gaps.all() and (extent := np.ptp(values[~gaps])) > 0:
        # The median is a row's own value, and these rules are stored.
        spread = (values[~gaps] / extent).std() * extent
        fill = round(fill, max(0, 3 - int(np.floor(np.log10(spread)))))
    filled = np.where(gaps, fill, values)
    if not np.ptp(filled) > 0:
        return [fill, float(filled.mean()), 1.0]
    unit = power_of_two(np.ptp(filled))  # the squares of tiny values would be zero
    return [fill, float(filled.mean()), float((filled / unit).std() * unit)]


def power_of_two(size: float) -> float:
    """The largest that is no larger than `size`. Dividing by it rounds nothing."""
    return float(2.0 ** np.floor(np.log2(size)))


def landmarks(values: np.ndarray) -> np.ndarray:
    """Up to 21 of the distinct values, evenly spaced by rank from the smallest to the largest."""
    present = values[~np.isnan(values)]
    if not len(present):
        return present
    nonzero = present[present != 0]  # a sample of a sparse column would hold little but zeros
    distinct = np.unique(np.append(nonzero[:: len(nonzero) // SAMPLED_VALUES + 1], [present.min(), present.max()]))
    marks = distinct[np.linspace(0, len(distinct) - 1, min(21, len(distinct))).astype(int)]
    return marks[np.append(True, np.diff(marks) > 1e-15 * np.abs(marks[1:]))]  # 0.1 + 0.2 is no other value than 0.3


def is_flattened(marks: np.ndarray, min_steps: int) -> bool:
    """Whether a quarter of the landmarks are too close to the next for a tree model."""
    return len(marks) > 1 and bool(
        np.mean(_rounded_together(marks, min_steps) | (np.diff(marks) < MIN_DIFFERENCE)) >= 0.25
    )


def _rounded_together(marks: np.ndarray, min_steps: int) -> np.ndarray:
    """Which landmarks are within so many steps of single precision of the next. Whole numbers may be held exactly."""
    held_exactly = (np.abs(marks) <= 2**24) & (marks == marks.round())
    return (np.diff(marks) < min_steps * 2.0**-24 * np.abs(marks[1:])) & ~held_exactly.all()


def rescaling_for(marks: np.ndarray) -> list[float] | None:
    """The offset and scale that keep values with these landmarks apart in a tree model. None if they need none."""
    if len(marks) < 2 or not (is_flattened(marks, min_steps=64) or np.abs(marks).max() > MAX_MAGNITUDE):
        return None
    offset, steps, close = 0.0, np.diff(marks), _rounded_together(marks, min_steps=64)
    if close.mean() >= 0.25:
        at = np.flatnonzero(close)[close.sum() // 2]
        unit = 64 * power_of_two(steps[at])
        offset = float(np.round(marks[at] / unit) * unit)  # rounded, so that it is no row's own value
    return [offset, power_of_two(max(steps.min(), 16 * np.abs(marks - offset).max() / MAX_MAGNITUDE))]
