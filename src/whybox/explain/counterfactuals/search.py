"""The search: every change of one column, then a beam over more columns, and last the nearest rows of the data."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from whybox.explain.counterfactuals.shrinking import shrunk
from whybox.explain.counterfactuals.space import KEPT, Candidates
from whybox.explain.counterfactuals.trials import Grid, Scan, Trials
from whybox.explain.evaluator import BATCH_CELLS

BEAM = 12  # partly changed rows that are followed for each row
FEW_CHANGES = 3  # the beam goes deeper only for a row that has no counterfactual yet
MAX_DEPTH = 8
SPARE = 2  # more are shrunk than are wanted, as shrinking changes their order
DATA_ROWS, NEAREST_ROWS = 2000, 3
ROW_SECONDS = 0.05  # for one row's step of the search, by the engine's estimate
MIN_POINTS, BEAM_POINTS, MAX_POINTS = 8, 32, 50_000
MAX_BLOCK_ROWS = 256


class Moves(NamedTuple):
    """One more change each, to the candidate at the position `state`."""

    state: np.ndarray
    column: np.ndarray
    value: np.ndarray
    cost: np.ndarray  # the lowest is taken first


class Search:
    """Up to `count` counterfactuals for a row, none of which changes all the columns that a better one changes."""

    def __init__(self, trials: Trials, count: int, max_changes: int) -> None:
        self.trials, self.space, self.count, self.max_changes = trials, trials.space, count, max_changes
        points = trials.goal.adapter.affordable_rows("replace", ROW_SECONDS) // len(self.space.free)
        self.fine = Grid(self.space, int(np.clip(points, 4 * MIN_POINTS, MAX_POINTS)))
        self.coarse = Grid(self.space, int(np.clip(points // BEAM, MIN_POINTS, BEAM_POINTS)))

    def run(self, rows: np.ndarray) -> Candidates:
        """In the order of the rows, and for each row by fewest changes and then by distance."""
        widest = max(*map(len, self.fine.positions), BEAM * BEAM_POINTS)
        step = int(np.clip(BATCH_CELLS // (widest * self.trials.engine.outputs), 1, MAX_BLOCK_ROWS))
        blocks = [self._block(rows[start : start + step]) for start in range(0, len(rows), step)]
        return sum(blocks, self.space.unchanged(rows[:0]))

    def _block(self, rows: np.ndarray) -> Candidates:
        states, found = self.space.unchanged(rows), self.space.unchanged(rows[:0])
        for depth in range(1, min(self.max_changes, MAX_DEPTH) + 1):
            arrivals, advances = self._moves(states, self.fine if depth == 1 else self.coarse)
            is_final = depth == 1 and not self.fine.thinned  # every nearer value has been tried
            new = self._picked(states, arrivals, found, self.count + SPARE, by_columns=True)
            found = self._best(found + (new if is_final else shrunk(self.trials, new)))
            have = np.bincount(found.origins, minlength=len(self.space.X))[states.origins[advances.state]]
            wanted = have < (self.count if depth < FEW_CHANGES else 1)
            states = self._picked(states, Moves(*(part[wanted] for part in advances)), found, BEAM, by_columns=False)
            if not len(states):
                break
        # The beam stalls where no single change brings the goal nearer, as in one tree.
        hard = np.setdiff1d(rows, found.origins[found.changes < FEW_CHANGES])
        if len(hard) and self.max_changes > 1:
            found = self._best(found + shrunk(self.trials, sum(self._borrowed(hard), found.take(slice(0)))))
        return found

    def _moves(self, states: Candidates, grid: Grid) -> tuple[Moves, Moves]:
        """For each candidate and column: the nearest value that meets the goal, and values that come closer to it."""
        scan, own = Scan(self.trials, states, grid), self.trials.each(states).progress
        arrivals, advances, travelled = [], [], self.space.distances(states)

        def nearest(at: int, distances: np.ndarray, among: np.ndarray, cost: np.ndarray) -> Moves:
            best = np.where(among, distances, np.inf).argmin(axis=0)
            state = np.flatnonzero(among.any(axis=0))
            return Moves(state, np.full(len(state), at), grid.positions[at][best[state]], cost[best[state], state])

        for at in range(len(self.space.free)):
            (met, progress), distances = scan.column(at)
            allowed = np.isfinite(distances)
            arrivals.append(nearest(at, distances, met & allowed, distances + travelled))
            helps = allowed & ~met & (progress > own)
            gain = np.where(helps, progress - own, 0)
            # The largest gain tends to lie far away, where half of it may be near and enough.
            for share in (1, 0.5):
                advances.append(nearest(at, distances, helps & (gain >= share * gain.max(axis=0)), -progress))
        return _joined(arrivals), _joined(advances)

    def _picked(self, states: Candidates, moves: Moves, found: Candidates, most: int, by_columns: bool) -> Candidates:
        """Each row's cheapest moves that differ, in their columns or else in their values, and repeat no answer."""
        taken: dict[int, set[frozenset]] = defaultdict(set)
        answers, picked = defaultdict(list), []
        for origin, changes in zip(found.origins.tolist(), _changes(found), strict=True):
            answers[origin].append(frozenset(changes))
        so_far, order = _changes(states), np.argsort(moves.cost, kind="stable")
        parts = (order, states.origins[moves.state[order]], *(part[order] for part in moves[:3]))
        for place, origin, state, column, value in zip(*(part.tolist() for part in parts), strict=True):
            if len(taken[origin]) < most:
                changes = so_far[state] | {column: value}
                key = frozenset(changes if by_columns else changes.items())
                if key not in taken[origin] and not any(answer <= changes.keys() for answer in answers[origin]):
                    taken[origin].add(key)
                    picked.append(place)
        return states.moved(moves.state[picked], moves.column[picked], moves.value[picked])

    def _best(self, found: Candidates) -> Candidates:
        found = found.take(np.lexsort((self.space.distances(found), found.changes, found.origins)))
        answers: dict[int, list[frozenset[int]]] = defaultdict(list)
        kept = []
        for place, (origin, changes) in enumerate(zip(found.origins.tolist(), _changes(found), strict=True)):
            better = answers[origin]
            fits = len(better) < self.count and len(changes) <= self.max_changes
            if fits and not any(answer <= changes.keys() for answer in better):
                better.append(frozenset(changes))
                kept.append(place)
        return found.take(kept)

    def _borrowed(self, rows: np.ndarray) -> Iterator[Candidates]:
        """For each row, the nearest that meet the goal when it takes all that it may from a row of the data."""
        for row in rows:
            choices = self._data_choices.copy()
            for at, column in enumerate(self.space.free):
                choices[np.isinf(column.distances(row, choices[:, at])), at] = KEPT
            every = Candidates(np.full(len(choices), row), choices)
            met = every.take(self.trials.each(every).met & (every.changes > 0))
            yield met.take(np.argsort(self.space.distances(met), kind="stable")[:NEAREST_ROWS])

    @cached_property
    def _data_choices(self) -> np.ndarray:
        """Evenly spaced rows of the data as choices. A value that is missing or not allowed is KEPT."""
        data = self.space.data
        most = np.clip(self.trials.goal.adapter.affordable_rows("replace", ROW_SECONDS), 200, DATA_ROWS)
        data = data.take(np.linspace(0, len(data) - 1, min(most, len(data))).astype(np.intp))
        choices = [pd.Index(column.values).get_indexer(data[column.name]) for column in self.space.free]
        return np.unique(np.column_stack(choices).astype(np.int32), axis=0)


def _joined(parts: list[Moves]) -> Moves:
    return Moves(*map(np.concatenate, zip(*parts, strict=True)))


def _changes(candidates: Candidates) -> list[dict[int, int]]:
    """For each candidate, its changed columns with their values."""
    changes: list[dict[int, int]] = [{} for _ in range(len(candidates))]
    rows, columns = np.nonzero(candidates.choices != KEPT)
    for row, column, value in zip(
        rows.tolist(), columns.tolist(), candidates.choices[rows, columns].tolist(), strict=True
    ):
        changes[row][column] = value
    return changes
