"""Importance as the loss of score when a feature is shuffled, shuffled among similar rows, or made typical."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.metrics import Metric
from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.scorers import Scorer, Scoring
from whybox.core.stored import stored
from whybox.core.weighting import MIN_INTERVAL_ROWS
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import checked_count, chosen_scoring
from whybox.explain.column_values import column_of, typical_value
from whybox.explain.correlation import Correlations
from whybox.explain.importance.shuffling import Losses, Move, losses, similar_rows
from whybox.explain.importance.uncertainty import Estimate

REFIT_REPEATS = 5
SURE = 3  # standard errors, which hardly any column of noise reaches
Groups = Mapping[str, Sequence[str]] | Sequence[Sequence[str]]


@stored("permutation_importance")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PermutationImportance(TableResult):
    """Largest first, with 95% intervals.

    Columns: feature, importance, low, high, se_rows, se_refit, above_noise, rank, rank_low, rank_high, tied_with.
    `values` is (features, repeats) in the order of `feature_names`, and positive where the score got worse.
    """

    title: str
    values: np.ndarray
    feature_names: tuple[str, ...]  # features, or groups of them
    metric: str
    baseline: float  # the score with nothing changed
    refits: int  # how many the intervals draw on; with 0 they reflect the rows alone

    @property
    def unsteady(self) -> tuple[str, ...]:
        """Those that this fit surely relies on, and whose intervals reach zero only because the refits differ."""
        table = self.table
        is_sure = (table["importance"] > SURE * table["se_rows"]) & (table["se_refit"] > table["se_rows"])
        return tuple(table["feature"][is_sure & (table["low"] <= 0)])


@dataclass(frozen=True)
class PermutationPlan:
    """What is scored on which rows: one model on held-out rows, or each fold's model on its own."""

    parts: Sequence[EvaluationSet]
    refits: Sequence[ModelAdapter]  # K-fold refits, which are compared with each other on the rows `common`
    common: Rows
    metric: Metric | Scorer
    repeats: int
    seed: int
    part_weights: Sequence[float] | None = None  # each part's total weight, where rows have weights

    @classmethod
    def of(
        cls,
        adapter: ModelAdapter,
        sample: Rows,
        scoring: Scoring,
        repeats: int,
        seed: int,
        refits: Sequence[ModelAdapter],
    ) -> PermutationPlan:
        if len(refits) == 1:
            raise InputError("refits must hold the models of all folds of a cross-validation, but has only one.")
        for other in refits:
            if (other.engine.features, other.engine.classes) != (adapter.engine.features, adapter.engine.classes):
                raise InputError("Every refit must have the same features and classes as the model itself.")
        metric = chosen_scoring(adapter, scoring, sample.y)
        return cls([EvaluationSet(adapter, sample)], refits, sample, metric, checked_count("repeats", repeats, 1), seed)

    def shuffled(self, *groupings: Mapping[str, Sequence[str]]) -> list[PermutationImportance]:
        """A result for each grouping of the features. A group that several have in common is shuffled once."""
        groups = list(dict.fromkeys(tuple(group) for grouping in groupings for group in grouping.values()))
        moves = [Move(group) for group in groups]
        own = [losses(model, rows, self.metric, moves, self.repeats, self.seed) for model, rows in self.parts]
        refitted, results = self._refitted(moves), []
        for grouping in groupings:
            chosen = [groups.index(tuple(group)) for group in grouping.values()]
            grouped = any(len(group) > 1 for group in grouping.values())
            title = "Permutation importance of groups" if grouped else "Permutation importance"
            picked = [[each.part(chosen) for each in kind] for kind in (own, refitted)]
            results.append(self._result(title, list(grouping), *picked))
        return results

    def conditional(self, related: Correlations) -> PermutationImportance:
        def moves(rows: Rows) -> list[Move]:
            strata = similar_rows(rows.X, related, self.seed)
            return [Move((name,), strata=within) for name, within in zip(rows.X.columns, strata, strict=True)]

        own = [losses(model, rows, self.metric, moves(rows), self.repeats, self.seed) for model, rows in self.parts]
        refitted = self._refitted(moves(self.common)) if self.refits else []
        return self._result("Conditional permutation importance", related.features, own, refitted)

    def typical(self) -> PermutationImportance:
        X, weights = self.common.X, self.common.weights
        replacement = pd.DataFrame({name: column_of([typical_value(X[name], weights)], X[name]) for name in X.columns})
        moves = [Move((name,), replacement=replacement) for name in X.columns]
        own = [losses(model, rows, self.metric, moves, 1, self.seed) for model, rows in self.parts]
        return self._result("Replacement by the typical value", list(X.columns), own, self._refitted(moves))

    def _refitted(self, moves: list[Move]) -> list[Losses]:
        repeats = min(self.repeats, REFIT_REPEATS)
        return [losses(refit, self.common, self.metric, moves, repeats, self.seed) for refit in self.refits]

    def _result(
        self, title: str, names: Sequence[str], own: list[Losses], refitted: list[Losses]
    ) -> PermutationImportance:
        engine, sizes = self.parts[0].adapter.engine, [each.rows for each in own]
        weights = self.part_weights or sizes
        notes = [note for _, rows in self.parts for note in rows.notes]
        if len(own) == 1:
            estimate = Estimate.on_held_out_rows(own[0], refitted)
        else:
            estimate = Estimate.out_of_fold(own, refitted, self.part_weights)
            notes.append(f"Measured out of fold: each of {len(own)} refits on the rows that it did not see.")
        if estimate.rows < MIN_INTERVAL_ROWS:
            notes.append(f"The rows count as only {estimate.rows:.1f}, which is too few for intervals.")
        elif refitted:
            notes.append(f"Intervals reflect the sampling of rows and {len(refitted)} refits.")
        else:
            notes.append("Intervals reflect the sampling of rows alone: they hold for this fit, not for a retrain.")
        if undefined := [name for name, mean in zip(names, estimate.mean, strict=True) if np.isnan(mean)]:
            notes.append(f"{self.metric.label} is not defined once these are changed: {listed(undefined)}.")
        if engine.reason:
            notes.append(f"The slower general path was taken, because {engine.reason}.")
        return PermutationImportance(
            title=title,
            method=f"{title.lower()} ({engine.path} path)",
            scale=f"{'drop' if self.metric.greater_is_better else 'rise'} in {self.metric.label}",
            rows=sum(sizes),
            seed=self.seed,
            notes=tuple(dict.fromkeys(notes)),
            values=np.average([each.values for each in own], axis=0, weights=weights) if own[1:] else own[0].values,
            feature_names=tuple(names),
            metric=self.metric.name,
            baseline=float(np.average([each.baseline for each in own], weights=weights)),
            refits=len(refitted),
            table=estimate.table(names),
        )


def grouping(features: Sequence[str], groups: Groups) -> dict[str, tuple[str, ...]]:
    """The groups by name, then every feature that is in none."""
    given = groups.items() if isinstance(groups, Mapping) else [(None, group) for group in groups]
    pairs = []
    for name, group in given:
        members = (group,) if isinstance(group, str) else tuple(dict.fromkeys(map(str, group)))
        if not members:
            raise InputError("A group must hold at least one feature.")
        for member in members:
            if member not in features:
                raise InputError(f"The model has no feature {member!r}. {suggest(member, features)}")
        pairs.append((" + ".join(members) if name is None else str(name), members))
    taken = {member for _, members in pairs for member in members}
    pairs += [(name, (name,)) for name in features if name not in taken]
    names = pd.Index([name for name, _ in pairs])
    if not names.is_unique:
        raise InputError(f"{listed(names[names.duplicated()])} names both a group and a feature or group. Rename it.")
    return dict(pairs)
