"""The effects and interactions that a run records, within a fixed budget of work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from whybox.core.errors import listed
from whybox.core.result import Result
from whybox.core.rows import WeightedRows
from whybox.core.weighting import weighted_sample
from whybox.explain.column_values import has_distance
from whybox.explain.correlation import correlations
from whybox.explain.effects.ale import Binner, LocalEffects, NoCells, ale, pair_ale
from whybox.explain.effects.dependence import Partners, interaction_dependence, scatter_of
from whybox.explain.effects.diagram import is_drawable, tree_diagram
from whybox.explain.effects.interactions import affordable_interaction_rows, interaction_strength
from whybox.explain.effects.joint import joint_effect
from whybox.explain.effects.marginal import marginal_effects, marginal_means
from whybox.explain.effects.pdp import pair_dependence, partial_dependence
from whybox.explain.effects.scouting import scouted_grids
from whybox.explain.evaluator import Evaluator
from whybox.explain.grids import bin_edges, choose_grid
from whybox.explain.run.context import ExplainContext
from whybox.explain.shapley import ShapValues, shap_interactions

MAX_EFFECT_FEATURES, MAX_EFFECT_PAIRS, MAX_CURVE_LEVELS = 15, 3, 20
MAX_CURVES = 500  # more would make the report too large to open
CURVE_POINTS, MINOR_POINTS, ALE_BINS = 24, 16, 20
NEAR_COPY = 0.95  # the association from which a feature cannot move by even one bin without its partner
MAX_MARGINAL_MEANS = 2  # the features with levels that also get marginal means
_ICE_ROWS, _SCATTER_ROWS = 50, 500
_SECONDS = 0.8  # for each of the curves, the marginal effects, H², SHAP interactions and the pairs
_MIN_EFFECT_ROWS = 30


def compute_effects(
    context: ExplainContext, shap: ShapValues, ranking: Sequence[str], clusters: Sequence[Sequence[str]]
) -> dict[str, Result]:
    """Results by key. `shap` covers the first held-out rows, and `ranking` lists the features by importance.

    Keys: "tree", "marginal_effects", "typical_effects"; "pdp/<feature>", "ale/<feature>", "joint/<feature>",
    "dependence/<feature>" and "marginal_means/<feature>", the leading curve first; "interaction_strength"; and from 1
    "pair_pdp/<n>", "pair_ale/<n>" and "pair_dependence/<n>".
    """
    effects = _Effects(context, clusters)
    named = [str(column.name) for column in effects.whole.columns(context.settings.features)]
    varying = [name for name in ranking if effects.whole.X[name].nunique(dropna=False) > 1]
    features = list(dict.fromkeys([*named, *varying[:MAX_EFFECT_FEATURES]]))
    minor = [name for name in varying[:MAX_CURVES] if name not in features]
    notes = []
    if len(features) < len(ranking):
        which = "the main ones that vary in these rows" + ", and those that the config names" * bool(named)
        notes.append(f"Marginal effects are given for {len(features)} of the {len(ranking)} features: {which}.")

    results: dict[str, Result] = {}
    if is_drawable(effects.adapter):
        results["tree"] = tree_diagram(Evaluator.of(context.adapter, (context.training or context.held_out).X))
    if features:
        results |= effects.marginal(features, notes)
        results |= effects.curves(features, are_main=True) | effects.scatters(features, shap)
        categorical = [name for name in features if not has_distance(effects.whole.X[name])]
        results |= {f"marginal_means/{name}": effects.means(name) for name in categorical[:MAX_MARGINAL_MEANS]}
    if minor:
        results |= effects.curves(minor, are_main=False)
    results |= effects.rare([name for name in ranking[:MAX_CURVES] if f"pdp/{name}" not in results])
    return results | effects.interactions(varying[:MAX_EFFECT_FEATURES])


class _Effects:
    def __init__(self, context: ExplainContext, clusters: Sequence[Sequence[str]]) -> None:
        self.context, self.adapter = context, context.adapter
        rows = context.held_out
        self.whole = Evaluator(
            self.adapter, WeightedRows(X=self.adapter.table(rows.X), weights=rows.weights, groups=rows.groups)
        )
        self.budget = self.adapter.affordable_rows("replace", _SECONDS)
        self.refits = [] if context.nested_folds else [fold.adapter for fold in context.folds]
        known = [[name for name in cluster if name in self.whole.X] for cluster in clusters]
        self.partners = {name: [other for other in one if other != name] for one in known if one[1:] for name in one}

    @cached_property
    def near_copies(self) -> set[str]:
        if not self.partners:
            return set()
        related = correlations(self.whole.X[list(self.partners)], weights=self.whole.rows.weights).matrix()
        return {name for name, others in self.partners.items() if related.loc[name, others].max() >= NEAR_COPY}

    def sample(self, sets: int, most: int) -> Evaluator:
        """As many held-out rows as can each be predicted `sets` times. They come in a random order."""
        size, weights = min(most, max(_MIN_EFFECT_ROWS, self.budget // sets)), self.context.held_out.weights
        rows, weights = (slice(size), None) if weights is None else weighted_sample(weights, size, self.context.seed)
        return Evaluator(self.adapter, replace(self.whole.rows.take(rows), weights=weights))

    def noted[R: Result](self, result: R, *notes: str) -> R:
        sampled = f"{result.rows:,} of the {len(self.whole.X):,} held-out rows are used."
        return replace(result, notes=(*[sampled] * (result.rows < len(self.whole.X)), *notes, *result.notes))

    def marginal(self, features: list[str], notes: list[str]) -> dict[str, Result]:
        X, refits = self.whole.X, self.refits
        if alone := [name for name in features if name in self.near_copies]:
            notes = [*notes, f"Near-copies are moved alone here, through rows that do not occur: {listed(alone)}."]
        sets = sum(3 if has_distance(X[name]) else min(X[name].nunique(), 50) + 1 for name in features)
        evaluator = self.sample(sets * (1 + len(refits)), 2000)
        effects = partial(
            marginal_effects, evaluator.using(self.adapter, "response"), features, training=None, refits=refits
        )
        return {
            "marginal_effects": self.noted(effects(at="rows"), *notes),
            "typical_effects": self.noted(effects(at="median"), *notes),
        }

    def means(self, name: str) -> Result:
        refits = self.refits
        evaluator = self.sample(MAX_CURVE_LEVELS * (1 + len(refits)) * MAX_MARGINAL_MEANS, 1000)
        levels = choose_grid(self.whole.X[name], self.whole.weights, CURVE_POINTS, levels=MAX_CURVE_LEVELS)
        means = marginal_means(
            evaluator.using(self.adapter, "response"), name, list(levels.values), "response", None, refits
        )
        return self.noted(means, *levels.notes)

    def curves(self, features: list[str], are_main: bool) -> dict[str, Result]:
        """Each feature's PDP, after its ALE or its cluster's joint effect if it is correlated.

        Only the main features keep single rows' curves, and get an ALE that does not lead.
        """
        whole, points = self.whole, CURVE_POINTS if are_main else MINOR_POINTS
        # ALE takes two predictions a row where a PDP takes one for each point, and needs rows in every bin.
        # Scouting costs about as much again, and so does a joint effect.
        passes = 2 * len(features) + 2 * len(self.near_copies.intersection(features))
        few = self.sample(points * passes, 1000 if are_main else 200)
        many = self.sample(4 * len(features), 10_000 if are_main else 2000)
        binner, results = Binner(many), dict[str, Result]()
        grids = scouted_grids(few, whole.columns(features), whole.weights, points, MAX_CURVE_LEVELS)
        for name, grid in zip(features, grids, strict=True):
            curves: dict[str, Result] = {"pdp": partial_dependence(few, grid, _ICE_ROWS * are_main, whole)}
            local = self.local(many, binner, name) if are_main or name in self.partners else None
            if name not in self.partners:
                curves |= {"ale": local} if local else {}
            elif local:
                curves = {"ale": local, **curves}
            else:
                cells = bin_edges(whole.X[name], whole.weights, _bins(whole), MAX_CURVE_LEVELS)
                joint = joint_effect(few, whole, name, self.partners[name], cells, self.context.seed)
                curves = {"joint": joint, **curves}
            results |= {f"{kind}/{name}": self.noted(curve) for kind, curve in curves.items()}
        return results

    def rare(self, features: list[str]) -> dict[str, Result]:
        """The PDPs of features that have one value in the held-out rows, and more in the training rows."""
        training = self.context.training
        features = [name for name in features if training and training.X[name].nunique(dropna=False) > 1]
        if training is None or not features:
            return {}
        known = Evaluator(self.adapter, WeightedRows(X=training.X[features], weights=training.weights))
        few = self.sample(2 * MINOR_POINTS * len(features), 200)
        grids = scouted_grids(few, known.columns(features), known.weights, MINOR_POINTS, MAX_CURVE_LEVELS)
        note = "The values are those of the training rows, because the held-out rows have only one."
        return {f"pdp/{grid.values.name}": self.noted(partial_dependence(few, grid, 0, known), note) for grid in grids}

    def local(self, rows: Evaluator, binner: Binner, name: str) -> LocalEffects | None:
        """None where its steps leave the data, so that they add up to an effect that no row has."""
        if name in self.near_copies:
            return None
        curve = ale(rows, rows.X[name], binner.of(rows.X[name], _bins(rows), MAX_CURVE_LEVELS))
        # Two features that offset each other can truly each move an amount further than any prediction goes.
        possible = np.ptp(rows.on_scale(rows.bound.raw), axis=0) * (1 if rows.gives_probabilities else 2)
        return curve if (np.ptp(curve.values, axis=0) <= possible * (1 + 1e-6)).all() else None

    def scatters(self, features: list[str], shap: ShapValues) -> dict[str, Result]:
        weights = self.whole.weights[: shap.rows]
        partners = Partners(shap, weights) if weights.any() else None
        return {
            f"dependence/{name}": scatter_of(shap, name, partners.of(name) if partners else None).head(_SCATTER_ROWS)
            for name in features
        }

    def interactions(self, candidates: list[str]) -> dict[str, Result]:
        adapter, results = self.adapter, dict[str, Result]()
        pairs = list(self.context.settings.pairs)
        if len(candidates) < 2 and not pairs:
            return results
        rows = affordable_interaction_rows(adapter, min(len(self.whole.X), _SCATTER_ROWS), _SECONDS)
        values = shap_interactions(adapter, self.whole.X.iloc[:rows]) if rows else None
        if len(candidates) > 1:
            most = min(6, len(candidates))
            passes = len(candidates) + most * (most + 1) // 2
            strength = interaction_strength(
                self.whole.using(adapter, "raw"),
                candidates,
                most=most,
                max_rows=min(200, max(_MIN_EFFECT_ROWS, int((self.budget / passes) ** 0.5))),
                shap=values or False,
                seed=self.context.seed,
            )
            left_out = ("SHAP interaction values would take too long on this model.",) * (values is None)
            results["interaction_strength"] = replace(strength, notes=strength.notes + left_out)
            pairs = pairs or list(strength.pairs[:MAX_EFFECT_PAIRS])
        for number, pair in enumerate(pairs, 1):
            # The feature on a line goes along the axis, and the other into the colour.
            first, second = sorted(pair, key=lambda name: not has_distance(self.whole.column(name)))
            few, many = self.sample(120 * len(pairs), 1000), self.sample(8 * len(pairs), 10_000)
            joint = self.noted(pair_dependence(few.using(adapter, "response"), first, second))
            results[f"pair_pdp/{number}"] = joint
            try:
                local = pair_ale(many.using(adapter, "raw"), first, second)
                results[f"pair_ale/{number}"] = self.noted(local)
            except NoCells:
                note = "The pair has no ALE: one feature is constant where present, or no row has both."
                results[f"pair_pdp/{number}"] = replace(joint, notes=(*joint.notes, note))
            if values is not None:
                columns = Evaluator.of(adapter, values.data).pair(first, second)
                results[f"pair_dependence/{number}"] = self.noted(interaction_dependence(values, *columns))
        return results


def _bins(rows: Evaluator) -> int:
    return min(ALE_BINS, max(2, len(rows.X) // 8))
