"""The effects and interactions that a run records, within a fixed budget of work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from whybox.core.result import Result
from whybox.core.weighting import weighted_sample
from whybox.explain.case import Case
from whybox.explain.column_values import has_distance
from whybox.explain.effects.ale import Bins, accumulate
from whybox.explain.effects.dependence import Partners, scatter_of
from whybox.explain.effects.diagram import is_drawable
from whybox.explain.effects.grids import choose_grid
from whybox.explain.effects.interactions import affordable_interaction_rows
from whybox.explain.effects.pairs import NoCells
from whybox.explain.effects.pdp import dependence_on
from whybox.explain.effects.probe import Probe
from whybox.explain.shapley import ShapValues

FEATURES, PAIRS, LEVELS, POINTS = 15, 3, 20, 20
MEANS = 2  # the features with levels that also get marginal means
_ICE_ROWS, _SCATTER_ROWS = 50, 500
_SECONDS = 0.8  # for each of the curves, the marginal effects, H², SHAP interactions and the pairs
_MIN_ROWS = 30

R = TypeVar("R", bound=Result)


def survey_effects(
    case: Case, shap: ShapValues, ranking: Sequence[str], clusters: Sequence[Sequence[str]]
) -> dict[str, Result]:
    """Results by key. `shap` covers the first held-out rows, and `ranking` lists the features by importance.

    Keys: "tree", "marginal_effects", "typical_effects"; "pdp/<feature>", "ale/<feature>", "dependence/<feature>" and
    "marginal_means/<feature>", the leading curve first; "interaction_strength"; and from 1 "pair_pdp/<n>",
    "pair_ale/<n>" and "pair_dependence/<n>".
    """
    survey = _Survey(case)
    named = [str(column.name) for column in survey.whole.columns(case.settings.features or ranking)]
    varying = [name for name in named if survey.whole.X[name].nunique(dropna=False) > 1]
    features = named if case.settings.features else varying[:FEATURES]
    notes = []
    if len(features) < len(ranking):
        which = "those that the config names" if case.settings.features else "the main ones that vary in these rows"
        notes.append(f"Effects are given for {len(features)} of the {len(ranking)} features: {which}.")

    results: dict[str, Result] = {}
    if is_drawable(survey.explainer):
        results["tree"] = survey.explainer.tree_diagram((case.training or case.held_out).X)
    if features:
        results |= survey.marginal(features, notes)
        results |= survey.curves(features, shap, {name for names in clusters if len(names) > 1 for name in names})
        levelled = [name for name in features if not has_distance(survey.whole.X[name])]
        results |= {f"marginal_means/{name}": survey.means(name) for name in levelled[:MEANS]}
    varying = [name for name in ranking if survey.whole.X[name].nunique(dropna=False) > 1]
    return results | survey.interactions(varying[:FEATURES])


class _Survey:
    def __init__(self, case: Case) -> None:
        self.case, self.explainer = case, case.held_out.explainer
        self.whole = Probe(self.explainer, case.held_out.X, case.held_out.weights)
        self.budget = self.explainer.affordable_rows("replace", _SECONDS)

    def sample(self, sets: int, most: int) -> Probe:
        """As many held-out rows as can each be predicted `sets` times. They come in a random order."""
        size, weights = min(most, max(_MIN_ROWS, self.budget // sets)), self.case.held_out.weights
        rows, weights = (slice(size), None) if weights is None else weighted_sample(weights, size, self.case.seed)
        return Probe(self.explainer, self.whole.X.iloc[rows], weights)

    def noted(self, result: R, *notes: str) -> R:
        sampled = f"{result.rows:,} of the {len(self.whole.X):,} held-out rows are used."
        return replace(result, notes=(*[sampled] * (result.rows < len(self.whole.X)), *notes, *result.notes))

    def marginal(self, features: list[str], notes: list[str]) -> dict[str, Result]:
        refits = [fold.explainer for fold in self.case.folds]
        X = self.whole.X
        sets = sum(3 if has_distance(X[name]) else min(X[name].nunique(), 50) + 1 for name in features)
        probe = self.sample(sets * (1 + len(refits)), 2000)
        effects = partial(self.explainer.marginal_effects, probe.X, features, weights=probe.weights, refits=refits)
        return {
            "marginal_effects": self.noted(effects(), *notes),
            "typical_effects": self.noted(effects(at="median"), *notes),
        }

    def means(self, name: str) -> Result:
        refits = [fold.explainer for fold in self.case.folds]
        probe = self.sample(LEVELS * (1 + len(refits)) * MEANS, 1000)
        levels = choose_grid(self.whole.X[name], self.whole.weights, POINTS, levels=LEVELS)
        means = self.explainer.marginal_means(probe.X, name, list(levels.values), weights=probe.weights, refits=refits)
        return self.noted(means, *levels.notes)

    def curves(self, features: list[str], shap: ShapValues, correlated: set[str]) -> dict[str, Result]:
        # ALE takes two predictions a row where a PDP takes twenty, and needs rows in every bin.
        few, many = self.sample(POINTS * len(features), 2000), self.sample(4 * len(features), 10_000)
        stairs, shap_weights = Bins(many), self.whole.weights[: shap.rows]
        partners = Partners(shap, shap_weights) if shap_weights.any() else None
        bins = min(POINTS, max(2, len(many.X) // 8))
        results: dict[str, Result] = {}
        for name in features:
            grid = choose_grid(self.whole.X[name], self.whole.weights, POINTS, levels=LEVELS)
            curves: dict[str, Result] = {
                "pdp": self.noted(dependence_on(few, few.X[name], grid, _ICE_ROWS)),
                "ale": self.noted(accumulate(many, many.X[name], stairs.of(many.X[name], bins, LEVELS))),
            }
            for kind in ("ale", "pdp") if name in correlated else ("pdp", "ale"):
                results[f"{kind}/{name}"] = curves[kind]
            partner = partners.of(name) if partners else None
            results[f"dependence/{name}"] = scatter_of(shap, name, partner).head(_SCATTER_ROWS)
        return results

    def interactions(self, candidates: list[str]) -> dict[str, Result]:
        explainer, results = self.explainer, dict[str, Result]()
        pairs = list(self.case.settings.pairs)
        if len(candidates) < 2 and not pairs:
            return results
        rows = affordable_interaction_rows(explainer, min(len(self.whole.X), _SCATTER_ROWS), _SECONDS)
        values = explainer.shap_interactions(self.whole.X.iloc[:rows]) if rows else None
        if len(candidates) > 1:
            most = min(6, len(candidates))
            sweeps = len(candidates) + most * (most + 1) // 2
            strength = explainer.interaction_strength(
                self.whole.X,
                candidates,
                most=most,
                max_rows=min(200, max(_MIN_ROWS, int((self.budget / sweeps) ** 0.5))),
                weights=self.whole.weights,
                shap=values or False,
                seed=self.case.seed,
            )
            left_out = ("SHAP interaction values would take too long on this model.",) * (values is None)
            results["interaction_strength"] = replace(strength, notes=strength.notes + left_out)
            pairs = pairs or list(strength.pairs[:PAIRS])
        for number, pair in enumerate(pairs, 1):
            # The feature on a line goes along the axis, and the other into the colour.
            first, second = sorted(pair, key=lambda name: not has_distance(self.whole.column(name)))
            few, many = self.sample(120 * len(pairs), 1000), self.sample(8 * len(pairs), 10_000)
            joint = self.noted(explainer.pair_dependence(few.X, first, second, weights=few.weights))
            results[f"pair_pdp/{number}"] = joint
            try:
                local = explainer.pair_ale(many.X, first, second, weights=many.weights)
                results[f"pair_ale/{number}"] = self.noted(local)
            except NoCells:
                note = "The pair has no ALE: one feature has a single value apart from its gaps, or they never meet."
                results[f"pair_pdp/{number}"] = replace(joint, notes=(*joint.notes, note))
            if values is not None:
                results[f"pair_dependence/{number}"] = self.noted(
                    explainer.interaction_dependence(values, first, second)
                )
        return results
