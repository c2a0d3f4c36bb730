"""Making a counterfactual smaller while it stays one."""

import numpy as np

from whybox.explain.counterfactuals.space import KEPT, Candidates, Space
from whybox.explain.counterfactuals.trials import Trials

STEPS = 12  # values tried at a time between a row's own and the changed one


def shrunk(trials: Trials, found: Candidates) -> Candidates:
    """Undo the changes that are not needed, and move the others back towards the row's own values."""
    found = found.take(np.arange(len(found)))
    for steps in (0, STEPS):
        active = np.arange(len(found))
        while len(active):
            parents, smaller = _smaller(trials.space, found.take(active), steps)
            if not len(smaller):
                break
            met, progress = trials.each(smaller)
            # Undoing the change that is missed least leaves the most room to undo another.
            cost = trials.space.distances(smaller) if steps else -progress
            order = np.lexsort((cost, smaller.changes, parents))
            order = order[met[order]]
            improved, first = np.unique(parents[order], return_index=True)
            active = active[improved]
            found.choices[active] = smaller.choices[order[first]]
    return found


def _smaller(space: Space, found: Candidates, steps: int) -> tuple[np.ndarray, Candidates]:
    """Each one's versions with one change undone or made shorter, and the position of the one that they came from."""
    moves, several = [np.empty((0, 3), dtype=np.intp)], found.changes > 1
    for at, column in enumerate(space.free):
        rows = np.flatnonzero(found.choices[:, at] != KEPT)
        moves.append(np.column_stack(np.broadcast_arrays(rows[several[rows]], at, KEPT)))
        if steps and column.unit:
            rows = rows[~np.isnan(column.own[found.origins[rows]])]
            own, now = column.own[found.origins[rows]], found.choices[rows, at]
            above, below = np.searchsorted(column.numbers, own, "right"), np.searchsorted(column.numbers, own) - 1
            nearest = np.where(now >= above, above, below)
            # The steps are finer near the changed value, so that a few rounds find the very boundary.
            back = np.round(np.abs(now - nearest) ** np.linspace(0, 1, steps)[:, None]).astype(np.intp)
            between = np.stack(np.broadcast_arrays(rows, at, now + np.sign(nearest - now) * back), axis=-1)
            is_new = (np.diff(back, axis=0, prepend=0) > 0) & (now != nearest)
            moves.append(between[is_new])
    parents, columns, values = np.concatenate(moves).T
    return parents, found.moved(parents, columns, values)
