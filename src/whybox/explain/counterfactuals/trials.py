"""Trying changed rows on the model's engine, many at a time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from whybox.explain.counterfactuals.goal import Goal
from whybox.explain.counterfactuals.space import KEPT, Candidates, Space
from whybox.explain.engines.interface import CELLS_PER_CALL, BoundRows

SHARED_VALUES = 256


class Tried(NamedTuple):
    met: np.ndarray
    progress: np.ndarray


class Trials:
    """`before` has the decision for each row of X."""

    def __init__(self, space: Space, goal: Goal, before: np.ndarray) -> None:
        self.space, self.goal, self.before, self.engine = space, goal, before, goal.adapter.engine

    def each(self, candidates: Candidates) -> Tried:
        """By building every candidate's row."""
        step = max(1, CELLS_PER_CALL // self.space.X.shape[1])
        parts = (candidates.take(slice(start, start + step)) for start in range(0, len(candidates), step))
        raw = np.concatenate([self.engine.raw(self.space.table(part)) for part in parts])
        outcomes = self.goal.by_engine(raw, lambda rows: self.space.table(candidates.take(rows)))
        before = self.before[candidates.origins]
        return Tried(self.goal.is_met(outcomes, before), self.goal.progress(outcomes.response, before))


class Grid:
    """The values to try in each free column, by their positions."""

    def __init__(self, space: Space, points: int) -> None:
        self._space, self.positions = space, [column.spread(points) for column in space.free]

    @property
    def thinned(self) -> list[str]:
        each = zip(self._space.free, self.positions, strict=True)
        return [column.name for column, positions in each if len(positions) < len(column.values)]

    def replacements(self, at: int) -> pd.DataFrame:
        if len(self.positions[at]) <= SHARED_VALUES:
            return self._shared
        column = self._space.free[at]
        return column.values.take(self.positions[at]).reset_index(drop=True).to_frame(column.name)

    @cached_property
    def _shared(self) -> pd.DataFrame:
        """One table for all short columns, so that a pipeline encodes them in one call."""
        length = min(SHARED_VALUES, max(map(len, self.positions)))
        return pd.DataFrame(
            {
                column.name: column.values.take(np.resize(positions, length)).reset_index(drop=True)
                for column, positions in zip(self._space.free, self.positions, strict=True)
            }
        )


class Scan:
    """Some candidates, each to be tried with every value of a column."""

    def __init__(self, trials: Trials, states: Candidates, grid: Grid) -> None:
        self._trials, self._states, self._grid = trials, states, grid

    @cached_property
    def _bound(self) -> BoundRows:
        return self._trials.engine.bind(self._trials.space.table(self._states))

    def column(self, at: int) -> tuple[Tried, np.ndarray]:
        """What comes of each value and how far it is, all as (values, candidates). No column changes twice."""
        trials, states, positions = self._trials, self._states, self._grid.positions[at]
        column, count = trials.space.free[at], len(states)

        def moved(cells: np.ndarray) -> Candidates:
            return states.moved(cells % count, at, positions[cells // count])

        if trials.space.derived:  # more than this column changes, so the engine's short cuts do not apply
            met, progress = trials.each(moved(np.arange(len(positions) * count)))
        else:
            raw = self._bound.replaced([column.name], self._grid.replacements(at), np.arange(len(positions))[:, None])
            outcomes = trials.goal.by_engine(
                raw.reshape(-1, raw.shape[2]), lambda rows: trials.space.table(moved(rows))
            )
            before = np.tile(trials.before[states.origins], len(positions))
            met, progress = trials.goal.is_met(outcomes, before), trials.goal.progress(outcomes.response, before)
        distances = column.distances(states.origins, positions[:, None])
        distances[:, states.choices[:, at] != KEPT] = np.inf
        return Tried(met.reshape(-1, count), progress.reshape(-1, count)), distances
