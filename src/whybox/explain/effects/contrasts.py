"""Which changes to a feature a marginal effect compares: two levels, a tiny step, or a finite one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.kinds import MISSING_LABEL
from whybox.explain.column_values import as_numbers, column_of, has_distance, kind_of, label_of
from whybox.explain.engines.input_columns import completed
from whybox.explain.evaluator import Evaluator
from whybox.explain.grids import MAX_GRID_LEVELS, choose_grid, given_values, places

_TINY = 1e-3  # of a standard deviation
_SMOOTHNESS_ROWS = 64
_SHARED_CELLS = 1_000_000  # of the indices and replacements that wait for one call to the pipeline
_DAY = 86_400_000


@dataclass(frozen=True)
class Contrasts:
    """Sets of replaced values for one feature. Each set after the first is compared with the first."""

    feature: str
    replacements: pd.DataFrame  # may hold other features too: see `sharing_replacements`
    indices: np.ndarray  # (sets, rows) or (sets, 1)
    labels: tuple[str, ...]
    weights: np.ndarray  # per row; zero where the contrast does not apply
    run: np.ndarray | float = 1.0  # how far each row moves, in the feature's unit
    span: float = 1.0  # a standard deviation, by which features in different units can be compared


class Planner:
    """Chooses contrasts from the values in `data`, for the rows of `evaluator`."""

    def __init__(self, data: Evaluator, evaluator: Evaluator) -> None:
        self._data, self._evaluator = data, evaluator
        self.notes: list[str] = []

    def of(self, column: pd.Series, step: float | None, reference: Any) -> Iterator[Contrasts]:
        if not has_distance(column) or reference is not None or (step is None and holds_codes(self._data, column)):
            yield from self._between_levels(column, reference)
            return
        numbers, own = as_numbers(column), as_numbers(self._evaluator.column(str(column.name)))
        counted = np.isfinite(numbers) & (self._data.weights > 0)
        weights = self._evaluator.weights * np.isfinite(own)
        observed, first = np.unique(numbers[counted], return_index=True)
        if len(observed) < 3 and step is None:
            yield from self._between_levels(column, column[counted].min() if len(observed) else None)
            return
        if not weights.any() or not len(observed):
            self.notes.append(f"{column.name!r} has no slope, because it is missing in these rows.")
            return
        spread = float(np.sqrt(np.cov(numbers[counted], aweights=self._data.weights[counted], ddof=0)))
        own = np.where(np.isfinite(own), own, observed[0])
        if step is not None:
            if kind_of(column) != "numeric" or not 0 < step < np.inf:
                raise InputError(f"The step of {column.name!r} must be a positive number on a numeric feature: {step}.")
            yield _centred(column, own, step, f"per unit, over a step of {step:g}", weights, spread)
        elif self._is_smooth(column, _TINY * spread):
            yield _centred(column, own, _TINY * spread, "per unit (slope)", weights, spread)
        else:
            yield _between_observed(column[counted].iloc[first], observed, own, weights, spread)
        if column.isna().any():
            yield self._to_missing(column, weights)

    def _between_levels(self, column: pd.Series, reference: Any) -> Iterator[Contrasts]:
        grid = choose_grid(column, self._data.weights, MAX_GRID_LEVELS)
        values = grid.values
        self.notes += grid.notes
        if reference is None:
            held = np.bincount(places(column, values) + 1, self._data.weights, len(values) + 1)[1:]
            base = values.iloc[[int(np.argmax(np.where(values.isna(), -1, held)))]]
        else:
            base = given_values([reference], column)
        others = values[places(values, base) < 0]
        if len(others):
            labels = tuple(f"{label_of(value)} vs {label_of(base.iloc[0])}" for value in others)
            replacements = column_of([*base, *others], column).to_frame()
            yield Contrasts(
                str(column.name), replacements, np.arange(len(replacements))[:, None], labels, self._evaluator.weights
            )

    def _to_missing(self, column: pd.Series, weights: np.ndarray) -> Contrasts:
        own = self._evaluator.column(str(column.name))
        codes, distinct = pd.factorize(own)
        replacements = column_of([*distinct, None], own).to_frame()
        indices = np.array([np.maximum(codes, 0), np.full(len(codes), len(distinct))])
        return Contrasts(str(column.name), replacements, indices, (f"{MISSING_LABEL} vs present",), weights)

    @cached_property
    def _few_rows(self) -> Evaluator:
        X = self._data.X
        return Evaluator.of(self._data.adapter, X.iloc[:: -(-len(X) // _SMOOTHNESS_ROWS)], scale="raw")

    def _is_smooth(self, column: pd.Series, step: float) -> bool:
        """Whether halving a tiny step halves the change. On a step function it changes nothing, or everything."""
        if self._data.adapter.engine.path == "tree" or kind_of(column) != "numeric":
            return False
        own = as_numbers(self._few_rows.column(str(column.name)))
        own = np.where(np.isfinite(own), own, column.median())
        replacements = pd.DataFrame({column.name: (own + step * np.array([[-0.5], [0.5], [-0.25], [0.25]])).ravel()})
        try:
            low, high, half_low, half_high = self._few_rows.each(
                replacements, np.arange(len(replacements)).reshape(4, -1)
            )
        except ValueError:  # how an encoder refuses a number that it took for a level
            self.notes.append(f"The model refuses new values of {column.name!r}, so its steps join observed ones.")
            return False
        return bool(np.abs(high - low - 2 * (half_high - half_low)).sum() < 0.02 * np.abs(high - low).sum())


def sharing_replacements(planned: Iterable[Contrasts]) -> Iterator[Contrasts]:
    """The same contrasts with their replacements side by side, so that one call to a pipeline encodes them all."""
    batch: dict[str, Contrasts] = {}
    longest = 0
    for contrasts in planned:
        size = max(len(contrasts.replacements), len(contrasts.weights))
        if contrasts.feature in batch or max(longest, size) * len(batch) > _SHARED_CELLS:
            yield from _side_by_side(batch)
            batch, longest = {}, 0
        batch[contrasts.feature], longest = contrasts, max(longest, size)
    yield from _side_by_side(batch)


def _side_by_side(batch: dict[str, Contrasts]) -> list[Contrasts]:
    """Shorter columns repeat their values, which no index reaches."""
    rows = np.arange(max((len(each.replacements) for each in batch.values()), default=0))
    replacements = pd.DataFrame(
        {
            name: each.replacements[name].take(rows % len(each.replacements)).reset_index(drop=True)
            for name, each in batch.items()
        }
    )
    return [replace(each, replacements=replacements) for each in batch.values()]


def holds_codes(evaluator: Evaluator, column: pd.Series) -> bool:
    """Whether the pipeline one-hot encodes this numeric column, so that its numbers are only labels."""
    encoding = evaluator.adapter.encoding
    if encoding is None or kind_of(column) != "numeric":
        return False
    owned = encoding.owners == evaluator.X.columns.get_loc(column.name)
    if owned.sum() < 2 or not evaluator.indicators[owned].all():
        return False
    distinct = column.dropna().drop_duplicates().iloc[:1000].to_frame()
    if distinct.empty:
        return False
    encoded = encoding.encode(completed(distinct, list(distinct), evaluator.X))[:, owned]
    # Bins are indicators too, but each is shared by several values. Among codes only the rare ones share.
    return bool(np.isin(encoded, (0, 1)).all() and (np.unique(encoded, axis=0, return_counts=True)[1] > 1).sum() < 2)


def _centred(
    column: pd.Series, own: np.ndarray, step: float, label: str, weights: np.ndarray, spread: float
) -> Contrasts:
    distinct, codes = np.unique(own, return_inverse=True)
    replacements = pd.DataFrame({column.name: np.concatenate([distinct - step / 2, distinct + step / 2])})
    indices = np.array([codes, codes + len(distinct)])
    return Contrasts(str(column.name), replacements, indices, (label,), weights, step, spread or step)


def _between_observed(
    values: pd.Series, observed: np.ndarray, own: np.ndarray, weights: np.ndarray, spread: float
) -> Contrasts:
    """About a standard deviation around each row, moved inside the range and widened to values that occur."""
    start = np.clip(own - spread / 2, observed[0], observed[-1] - spread)
    low = np.clip(np.searchsorted(observed, start, side="right") - 1, 0, len(observed) - 2)
    high = np.clip(np.searchsorted(observed, start + spread), low + 1, len(observed) - 1)
    unit, name = (_DAY, "day") if kind_of(values) == "datetime" else (1, "unit")
    run = (observed[high] - observed[low]) / unit
    label = f"per {name}, over a step of {label_of(float(f'{np.average(run, weights=weights):.3g}'))}"
    replacements = values.reset_index(drop=True).to_frame()
    return Contrasts(str(values.name), replacements, np.array([low, high]), (label,), weights, run, spread / unit)
