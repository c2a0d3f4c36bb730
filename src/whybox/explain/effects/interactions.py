"""Which pairs of features act together: Friedman and Popescu's H² (2008) beside SHAP interaction values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.core.weighting import weighted_sample
from whybox.explain.adapter import ModelAdapter
from whybox.explain.evaluator import Evaluator
from whybox.explain.shapley import ShapInteractions, shap_interactions

_ROUNDING = 1e-6  # of the predictions' size: float32 models add up no better
_MIN_SHAP_ROWS = 20
_SHAP_CELLS = 20_000_000


@stored("interaction_strength")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InteractionStrength(TableResult):
    """Columns: first, second, h2, size, shap; by size. `shap` is NaN where interaction values were not computed."""

    outputs: tuple[str, ...]
    overall: pd.DataFrame  # feature, h2, size: each feature's interaction with all others together
    shap_scale: str

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """The pairs that interact at all, the strongest first."""
        found = self.table[self.table["size"] > 0]
        return tuple(zip(found["first"], found["second"], strict=True))


def interaction_strength(
    whole: Evaluator,
    features: Sequence[str | int] | None,
    most: int,
    max_rows: int,
    shap: ShapInteractions | bool,
    seed: int,
) -> InteractionStrength:
    adapter = whole.adapter
    counted = np.flatnonzero(whole.weights)
    random = np.random.default_rng(seed)
    if np.ptp(whole.weights[counted]) == 0:
        taken, shares = random.permutation(counted)[:max_rows], None
    else:
        taken, shares = weighted_sample(whole.weights, max_rows, seed)
        order = random.permutation(len(taken))  # so that the first rows are a sample too
        taken, shares = taken[order], shares[order]
    evaluator = Evaluator.of(adapter, whole.X.iloc[taken], shares, whole.scale)
    notes = [f"H² uses {len(taken):,} of the {len(counted):,} rows, drawn at random."] * (len(taken) < len(counted))
    names = [str(column.name) for column in evaluator.columns(features)]

    statistic = _Friedman(evaluator)
    overall = pd.DataFrame([(name, *statistic.overall(name)) for name in names], columns=["feature", "h2", "size"])
    overall = overall.sort_values("size", ascending=False, kind="stable", ignore_index=True)
    leading = set(overall["feature"][:most])
    pairs = list(combinations([name for name in names if name in leading], 2))

    by_shap = None
    if isinstance(shap, ShapInteractions):
        by_shap = _pooled(shap, whole.weights[: shap.rows])
    elif shap and (rows := affordable_interaction_rows(adapter, len(taken))):
        shap = shap_interactions(adapter, evaluator.X.iloc[:rows])
        by_shap = _pooled(shap, evaluator.weights[:rows])
    elif shap:
        notes.append("SHAP interaction values are left out: they need a background here, or would take too long.")
    if by_shap is not None and isinstance(shap, ShapInteractions):
        notes.append(f"SHAP interaction values use {shap.rows:,} rows.")
        first, second = np.triu_indices(len(names), 1)
        sizes = by_shap.loc[names, names].to_numpy()[first, second]
        strongest = [at for at in np.argsort(-sizes, kind="stable")[:most] if sizes[at] > 0]
        pairs = list(dict.fromkeys(pairs + [(names[first[at]], names[second[at]]) for at in strongest]))
    every = len(whole.X.columns) * (len(whole.X.columns) - 1) // 2
    if len(pairs) < every:
        notes.append(f"{len(pairs):,} of the {every:,} pairs are measured.")

    records = [(*pair, *statistic.pair(*pair), np.nan if by_shap is None else by_shap.at[pair]) for pair in pairs]
    table = pd.DataFrame(records, columns=["first", "second", "h2", "size", "shap"])
    return InteractionStrength(
        **evaluator.about("Friedman's H²"),
        seed=seed,
        notes=tuple(notes),
        table=table.sort_values("size", ascending=False, kind="stable", ignore_index=True),
        overall=overall,
        shap_scale=adapter.raw_scale,
    )


def affordable_interaction_rows(adapter: ModelAdapter, wanted: int, seconds: float = 4.0) -> int:
    """On how many rows to compute SHAP interaction values; 0 if too few would fit to tell anything."""
    if adapter.background is None and adapter.engine.needs_background:
        return 0
    cells = len(adapter.engine.features) ** 2 * len(adapter.outputs)
    rows = min(wanted, adapter.affordable_rows("interactions", seconds), _SHAP_CELLS // cells)
    return rows if rows >= min(wanted, _MIN_SHAP_ROWS) else 0


def _pooled(shap: ShapInteractions, weights: np.ndarray) -> pd.DataFrame:
    sizes = 2 * shap.mean_abs(weights if weights.any() else None).sum(axis=-1)
    return pd.DataFrame(sizes, index=list(shap.feature_names), columns=list(shap.feature_names))


class _Friedman:
    """Centred partial dependences, each at the rows' own values."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._predicted = evaluator.on_scale(evaluator.bound.raw)
        self._floor = _ROUNDING * np.abs(self._predicted).max()
        if evaluator.adapter.engine.task == "regression":  # a large mean must not hide an interaction
            self._floor = min(self._floor, 1e-4 * self._predicted.std() + 1e-6 * self._floor)
        self._codes: dict[str, np.ndarray] = {}
        self._alone: dict[str, np.ndarray] = {}

    def overall(self, name: str) -> tuple[float, float]:
        self._codes[name], _ = pd.factorize(self._evaluator.X[name], use_na_sentinel=False)
        self._alone[name], others = self._dependence([name], self._codes[name])
        return self._compare(self._centred(self._predicted), self._alone[name] + others)

    def pair(self, first: str, second: str) -> tuple[float, float]:
        joint, _ = self._dependence([first, second], self._codes[first] * len(self._evaluator.X) + self._codes[second])
        return self._compare(joint, self._alone[first] + self._alone[second])

    def _dependence(self, names: list[str], codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On these features, and on all the others: the same predictions, averaged the other way."""
        _, first, place = np.unique(codes, return_index=True, return_inverse=True)
        weights = self._evaluator.weights
        means, others = [], np.zeros(self._predicted.shape)
        replacements = self._evaluator.X[names].iloc[first]
        for share, predicted in zip(np.bincount(place, weights), self._evaluator.each(replacements), strict=True):
            means.append(weights @ predicted)
            others += share * predicted
        return self._centred(np.array(means)[place]), self._centred(others)

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - self._evaluator.weights @ values

    def _compare(self, joint: np.ndarray, summed: np.ndarray) -> tuple[float, float]:
        excess, total = ((self._evaluator.weights @ values**2).sum() for values in (joint - summed, joint))
        if np.sqrt(excess) <= self._floor:
            return 0.0, 0.0
        return float(excess / total) if total else 1.0, float(np.sqrt(excess))
