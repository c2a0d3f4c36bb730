"""The effects and interactions that a run records, within a fixed budget of work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from whybox.core.result import Result
from whybox.core.rows import WeightedRows
from whybox.core.weighting import weighted_sample
from whybox.explain.column_values import has_distance
from whybox.explain.effects.ale import Binner, NoCells, ale, pair_ale
from whybox.explain.effects.dependence import Partners, interaction_dependence, scatter_of
from whybox.explain.effects.diagram import is_drawable, tree_diagram
from whybox.explain.effects.interactions import affordable_interaction_rows, interaction_strength
from whybox.explain.effects.marginal import marginal_effects, marginal_means
from whybox.explain.effects.pdp import pair_dependence, partial_dependence
from whybox.explain.evaluator import Evaluator
from whybox.explain.grids import choose_grid
from whybox.explain.run.context import ExplainContext
from whybox.explain.shapley import ShapValues, shap_interactions

MAX_EFFECT_FEATURES, MAX_EFFECT_PAIRS, MAX_CURVE_LEVELS, CURVE_POINTS = 15, 3, 20, 20
MAX_MARGINAL_MEANS = 2  # the features with levels that also get marginal means
_ICE_ROWS, _SCATTER_ROWS = 50, 500
_SECONDS = 0.8  # for each of the curves, the marginal effects, H², SHAP interactions and the pairs
_MIN_EFFECT_ROWS = 30

R = TypeVar("R", bound=Result)


def compute_effects(
    context: ExplainContext, shap: ShapValues, ranking: Sequence[str], clusters: Sequence[Sequence[str]]
) -> dict[str, Result]:
    """Results by key. `shap` covers the first held-out rows, and `ranking` lists the features by importance.

    Keys: "tree", "marginal_effects", "typical_effects"; "pdp/<feature>", "ale/<feature>", "dependence/<feature>" and
    "marginal_means/<feature>", the leading curve first; "interaction_strength"; and from 1 "pair_pdp/<n>",
    "pair_ale/<n>" and "pair_dependence/<n>".
    """
    effects = _Effects(context)
    named = [str(column.name) for column in effects.whole.columns(context.settings.features or ranking)]
    varying = [name for name in named if effects.whole.X[name].nunique(dropna=False) > 1]
    features = named if context.settings.features else varying[:MAX_EFFECT_FEATURES]
    notes = []
    if len(features) < len(ranking):
        which = "those that the config names" if context.settings.features else "the main ones that vary in these rows"
        notes.append(f"Effects are given for {len(features)} of the {len(ranking)} features: {which}.")

    results: dict[str, Result] = {}
    if is_drawable(effects.adapter):
        results["tree"] = tree_diagram(Evaluator.of(context.adapter, (context.training or context.held_out).X))
    if features:
        results |= effects.marginal(features, notes)
        results |= effects.curves(features, shap, {name for names in clusters if len(names) > 1 for name in names})
        categorical = [name for name in features if not has_distance(effects.whole.X[name])]
        results |= {f"marginal_means/{name}": effects.means(name) for name in categorical[:MAX_MARGINAL_MEANS]}
    varying = [name for name in ranking if effects.whole.X[name].nunique(dropna=False) > 1]
    return results | effects.interactions(varying[:MAX_EFFECT_FEATURES])


class _Effects:
    def __init__(self, context: ExplainContext) -> None:
        self.context, self.adapter = context, context.adapter
        rows = context.held_out
        self.whole = Evaluator(
            self.adapter, WeightedRows(X=self.adapter.table(rows.X), weights=rows.weights, groups=rows.groups)
        )
        self.budget = self.adapter.affordable_rows("replace", _SECONDS)

    def sample(self, sets: int, most: int) -> Evaluator:
        """As many held-out rows as can each be predicted `sets` times. They come in a random order."""
        size, weights = min(most, max(_MIN_EFFECT_ROWS, self.budget // sets)), self.context.held_out.weights
        rows, weights = (slice(size), None) if weights is None else weighted_sample(weights, size, self.context.seed)
        return Evaluator(self.adapter, replace(self.whole.rows.take(rows), weights=weights))

    def noted(self, result: R, *notes: str) -> R:
        sampled = f"{result.rows:,} of the {len(self.whole.X):,} held-out rows are used."
        return replace(result, notes=(*[sampled] * (result.rows < len(self.whole.X)), *notes, *result.notes))

    def marginal(self, features: list[str], notes: list[str]) -> dict[str, Result]:
        refits = [fold.adapter for fold in self.context.folds]
        X = self.whole.X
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
        refits = [fold.adapter for fold in self.context.folds]
        evaluator = self.sample(MAX_CURVE_LEVELS * (1 + len(refits)) * MAX_MARGINAL_MEANS, 1000)
        levels = choose_grid(self.whole.X[name], self.whole.weights, CURVE_POINTS, levels=MAX_CURVE_LEVELS)
        means = marginal_means(
            evaluator.using(self.adapter, "response"), name, list(levels.values), "response", None, refits
        )
        return self.noted(means, *levels.notes)

    def curves(self, features: list[str], shap: ShapValues, correlated: set[str]) -> dict[str, Result]:
        # ALE takes two predictions a row where a PDP takes twenty, and needs rows in every bin.
        few, many = self.sample(CURVE_POINTS * len(features), 2000), self.sample(4 * len(features), 10_000)
        binner, shap_weights = Binner(many), self.whole.weights[: shap.rows]
        partners = Partners(shap, shap_weights) if shap_weights.any() else None
        bins = min(CURVE_POINTS, max(2, len(many.X) // 8))
        results: dict[str, Result] = {}
        for name in features:
            grid = choose_grid(self.whole.X[name], self.whole.weights, CURVE_POINTS, levels=MAX_CURVE_LEVELS)
            curves: dict[str, Result] = {
                "pdp": self.noted(partial_dependence(few, few.X[name], grid, _ICE_ROWS)),
                "ale": self.noted(ale(many, many.X[name], binner.of(many.X[name], bins, MAX_CURVE_LEVELS))),
            }
            for kind in ("ale", "pdp") if name in correlated else ("pdp", "ale"):
                results[f"{kind}/{name}"] = curves[kind]
            partner = partners.of(name) if partners else None
            results[f"dependence/{name}"] = scatter_of(shap, name, partner).head(_SCATTER_ROWS)
        return results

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
