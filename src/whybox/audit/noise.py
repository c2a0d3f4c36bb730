"""How much a model's effects and score differ between two honest retrains.

The candidate is refitted on random halves of its training rows. Two such halves share half their rows, and so differ
as two fresh samples of the whole size would: the halved size doubles the variance, and the overlap halves it again.
Where the rows have a time, the halves are windows that slide over it, so the noise also holds what drift does.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from whybox.audit.effects import Unit, differences, effects_of, grid_of, probe_size, units_of
from whybox.core.metrics import Metric
from whybox.core.stored import stored
from whybox.data.dataset import Dataset
from whybox.explain.adapter import ModelAdapter
from whybox.models.candidates import ESTIMATORS, ROUNDS, Candidate, candidates_from
from whybox.models.fitting import fit_model, with_rounds
from whybox.models.settings import ModelSettings

REFITS = 6
LINEAR_REFITS = 12  # a slope is one number, so each refit tells less about its noise than about a curve's
MAX_REFIT_ROWS = 6500  # in one refit
MAX_SLOW_REFIT_ROWS = 3000  # for CatBoost and the user's own estimators
MAX_REFIT_CELLS = 250_000
MIN_REFIT_ROWS = 1000
# The noise of a smooth model falls with the square root of its rows. That of trees falls more slowly.
DECAY = 0.25


@stored("refit_noise")
@dataclass(frozen=True)
class RefitNoise:
    sizes: dict[Unit, float]  # of the model's own effects
    spreads: dict[Unit, tuple[float, ...]]  # the root mean square of `differences` between refits
    points: int  # how the effects were probed, which an audit repeats
    probed_rows: int
    score_spread: float  # the standard deviation of the refits' scores on the same rows
    refit_score: float
    note: str


def measure_noise(
    adapter: ModelAdapter,
    candidate: Candidate | None,
    train: Dataset,
    held_out: Dataset,
    clusters: tuple[Unit, ...],
    metric: Metric,
    seed: int,
    threads: int,
    refit: bool = True,
) -> RefitNoise:
    X = adapter.table(held_out.X)
    units = units_of(list(X.columns), clusters)
    points, count = probe_size(adapter, len(units))
    grids, rows = {unit: grid_of(X, unit, points) for unit in units}, np.arange(min(count, len(X)))
    own = effects_of(adapter, X, grids, rows)
    sizes = {unit: own[unit].size for unit in units}
    if not refit:
        return RefitNoise(sizes, {}, points, len(rows), np.nan, np.nan, "Retraining noise was not measured.")

    refitted, share, rescale = _plan(candidate or _stand_in(adapter, train, seed), train)
    random, effects, scores = np.random.default_rng(seed), [], []
    refits = LINEAR_REFITS if refitted.name == "linear" else REFITS
    for at in range(refits):
        part = train.take(_draw(train, share, at / (refits - 1), random))
        model = fit_model(replace(refitted, seed=seed + at + 1), part, threads)
        refit_adapter = ModelAdapter.of(model, rows=held_out.X)
        effects.append(effects_of(refit_adapter, held_out.X, grids, rows))
        # A model trained elsewhere is explained on all rows, so the two sides may be the same.
        fresh = slice(None) if candidate else ~np.isin(held_out.keys, part.keys)
        weights = None if held_out.weights is None else held_out.weights[fresh]
        response = refit_adapter.response(X)
        decisions = refit_adapter.decisions(X, response)[fresh] if metric.uses_decisions else None
        scores.append(metric.score(held_out.y[fresh], response[fresh], weights, decisions))

    def spread(unit: Unit) -> tuple[float, ...]:
        among = _root_mean_square([differences(a[unit], b[unit]) for a, b in combinations(effects, 2)])
        # The model may be rougher than its refits, and what it alone has learnt is noise as well.
        beyond = _root_mean_square([differences(own[unit], other[unit]) for other in effects])
        return tuple(np.maximum(rescale * among, (rescale if candidate else 1) * beyond).tolist())

    size = "halves of" if share == 0.5 else f"samples of about {share * len(train):,.0f} rows, rescaled to all"
    windows = "" if train.times is None else ", from earlier and later windows"
    note = f"Retraining noise is that of {len(effects)} refits on {size} the training rows{windows}."
    if candidate is None:
        note = (
            f"The champion was trained elsewhere, so its retraining noise is a stand-in: {len(effects)} fits of "
            f"{refitted.name} to samples of the data that it was explained on, and its own distance from those."
        )
    return RefitNoise(
        sizes=sizes,
        spreads={unit: spread(unit) for unit in units},
        points=points,
        probed_rows=len(rows),
        score_spread=float(np.nan_to_num(rescale * np.std(scores, ddof=1))),
        refit_score=float(np.mean(scores)),
        note=note,
    )


def _plan(candidate: Candidate, train: Dataset) -> tuple[Candidate, float, float]:
    """What to refit, on what share of the rows, and the factor from the refits' noise to that of the whole size."""
    slow = candidate.name == "catboost" or candidate.name not in ESTIMATORS
    max_rows = min(
        MAX_SLOW_REFIT_ROWS if slow else MAX_REFIT_ROWS, max(MIN_REFIT_ROWS, MAX_REFIT_CELLS // train.X.shape[1])
    )
    share = min(0.5, max_rows / len(train))
    shrink = (2 * share) ** DECAY
    if candidate.name in ROUNDS and (rounds := candidate.params.get(ROUNDS[candidate.name][0])):
        candidate = with_rounds(candidate, max(1, round(rounds * shrink)))  # fewer rows bear fewer rounds
    # Smaller samples also overlap less than halves do.
    return candidate, share, shrink * np.sqrt(0.5 / (1 - share))


def _root_mean_square(values: list[np.ndarray]) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values), axis=0))


def _stand_in(adapter: ModelAdapter, train: Dataset, seed: int) -> Candidate:
    name = "linear" if adapter.engine.path == "linear" else "lightgbm"
    return candidates_from([ModelSettings.model_validate(name)], train.schema.task, seed)[-1]


def _draw(train: Dataset, share: float, when: float, random: np.random.Generator) -> np.ndarray:
    """A random share of the rows. Those with one key go together, and every class keeps a few.

    Where time is known they come from one half of it: the earliest if `when` is 0, and the latest if it is 1.
    """
    codes, distinct = pd.factorize(train.keys)
    if len(distinct) < 100:  # a few kinds of row, each many times: leaving a kind out is no honest retrain
        codes = np.arange(len(codes))
    luck = random.permutation(codes.max() + 1)[codes] / (codes.max() + 1)
    drawn = luck < share
    if train.times is not None:
        order = np.argsort(np.lexsort((random.permutation(codes.max() + 1)[codes], train.times))) / len(train)
        drawn = (luck < 2 * share) & (np.abs(order - 0.25 - when / 2) <= 0.25)
    if train.schema.task != "regression":
        drawn |= pd.Series(luck).groupby(train.y).rank(method="first").to_numpy() <= 3
    return np.flatnonzero(drawn)
