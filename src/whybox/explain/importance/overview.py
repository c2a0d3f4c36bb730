"""Mean |SHAP| as an importance, and every measure of importance side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import TableResult
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.core.weighting import effective_rows, group_sums
from whybox.explain.adapter import ModelAdapter
from whybox.explain.correlation import Correlations, correlations
from whybox.explain.importance.builtin import NoOwnImportance, model_importance
from whybox.explain.importance.permutation import PermutationPlan, grouping
from whybox.explain.importance.uncertainty import Estimate
from whybox.explain.linear.coefficients import coefficients, has_coefficients
from whybox.explain.linear.r2_shares import TooWide, r2_shares
from whybox.explain.shapley import ShapValues, shap

METHODS = {
    "permutation": "permutation",
    "shap": "mean |SHAP|",
    "typical": "typical value",
    "own": "model's own",
    "standardised": "std. coefficient",
    "lmg": "lmg",
    "conditional": "conditional",
}
# Conditional permutation asks another question, so it is expected to differ.
COMPARED = [method for method in METHODS if method != "conditional"]
# Measures disagree on a feature that one puts among the leaders, and another some places lower with far less share.
LEADING, MIN_SHARE, MIN_PLACES, MIN_RATIO = 5, 0.05, 3, 3


@stored("shap_importance")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapImportance(TableResult):
    """Summed over the outputs, largest first: feature, importance, low, high, rank, rank_low, rank_high, ...

    `values` is (features, outputs). `linkage` is the features' clustering, as in `Correlations`.
    """

    values: np.ndarray
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    linkage: np.ndarray


def shap_importance(
    values: ShapValues, weights: np.ndarray | None, related: Correlations, groups: np.ndarray | None = None
) -> ShapImportance:
    means = values.mean_abs(weights)
    shares = np.full(values.rows, 1 / values.rows) if weights is None else weights / weights.sum()
    influence = group_sums((np.abs(values.values).sum(axis=2) - means.sum(axis=1)) * shares[:, None], groups)
    of_rows = influence.T @ influence
    rows = effective_rows(values.rows, weights, groups)
    table = Estimate(means.sum(axis=1), of_rows, 0 * of_rows, rows, 0).table(values.feature_names)
    return ShapImportance(
        method=f"mean absolute value of {values.method}",
        scale=values.scale,
        rows=values.rows,
        seed=values.seed,
        notes=(*values.notes, "SHAP intervals reflect the sampling of rows alone."),
        values=means,
        feature_names=values.feature_names,
        output_names=values.output_names,
        linkage=related.linkage,
        # A model leans on noise too, so |SHAP| above zero is no evidence of anything.
        table=table.drop(columns=["above_noise", "se_refit"]).assign(low=table["low"].clip(lower=0)),
    )


@stored("importance")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Importance(TableResult):
    """One row per feature, by permutation importance; NaN where a method does not apply.

    feature, shap, permutation, then for permutation: low, high, rank, rank_low, rank_high, above_noise, tied_with. Then
    shap_low, shap_high, typical, conditional, own, standardised, standardised_squared, lmg, pratt, car, cluster,
    cluster_permutation and methods_disagree. `scale` is that of the permutation columns. `by_method` has feature,
    method, value, share, rank.
    """

    metric: str
    baseline: float
    refits: int
    shap_scale: str | None
    by_method: pd.DataFrame


def importance(adapter: ModelAdapter, plan: PermutationPlan) -> Importance:
    sample, seed = plan.common, plan.seed
    related = correlations(sample.X, weights=sample.weights, seed=seed)
    by_shap, notes = None, ["There are no SHAP values, because this model needs a background for them."]
    if adapter.background is not None or not adapter.engine.needs_background:
        explained = sample.at_most(max(50, adapter.affordable_rows("shap", 10.0)), seed)
        by_shap, notes = shap_importance(shap(adapter, explained.X, seed=seed), explained.weights, related), []
    return every_method(adapter, plan, sample, by_shap, related, related.clusters, notes)["importance"]


def every_method(
    adapter: ModelAdapter,
    plan: PermutationPlan,
    training: Rows,
    by_shap: ShapImportance | None,
    related: Correlations,
    clusters: Sequence[Sequence[str]],
    notes: Sequence[str],
) -> dict[str, Any]:
    """Each result that applies by its key, with all of them side by side under "importance"."""
    features, notes = adapter.engine.features, list(notes)
    single, grouped = plan.shuffled(grouping(features, ()), grouping(features, clusters))
    without_refits = replace(plan, refits=())
    results: dict[str, Any] = {
        "permutation": single,
        "permutation_grouped": grouped if clusters else None,
        "permutation_conditional": without_refits.conditional(related),
        "typical_value": without_refits.typical(),
        "shap_importance": by_shap,
    }
    if has_coefficients(adapter):
        rows = Rows(X=training.X, y=training.y, weights=training.weights).with_positive_weights()
        results["coefficients"] = coefficients(adapter, rows)
        if adapter.engine.task == "regression" and np.ptp(rows.y) > 0:
            try:
                results["r2_shares"] = r2_shares(adapter, rows, plan.seed)
            except TooWide as reason:
                notes.append(str(reason))
    else:
        try:
            results["model_importance"] = model_importance(adapter)
        except NoOwnImportance as reason:
            notes.append(str(reason))
    results = {key: result for key, result in results.items() if result is not None}
    return {"importance": _side_by_side(results, clusters, notes), **results}


def _side_by_side(results: dict[str, Any], clusters: Sequence[Sequence[str]], notes: list[str]) -> Importance:
    def column(key: str, name: str = "importance") -> Any:
        return results[key].table.set_index("feature")[name] if key in results else np.nan

    single, by_shap = results["permutation"], results.get("shap_importance")
    table = single.table.set_index("feature").drop(columns=["se_rows", "se_refit"])
    table = table.rename(columns={"importance": "permutation"})
    table.insert(0, "shap", column("shap_importance"))
    squared: Any = np.nan
    if "coefficients" in results:
        squared = results["coefficients"].by_feature.groupby("feature")["squared"].sum()
    cluster_of = {member: " + ".join(cluster) for cluster in clusters for member in cluster}
    table = table.assign(
        shap_low=column("shap_importance", "low"),
        shap_high=column("shap_importance", "high"),
        typical=column("typical_value"),
        conditional=column("permutation_conditional"),
        own=column("model_importance"),
        standardised=np.sqrt(squared),
        standardised_squared=squared,
        **{share: column("r2_shares", share) for share in ("lmg", "pratt", "car")},
        cluster=[cluster_of.get(name, "") for name in table.index],
    ).sort_values(["permutation", "shap"], ascending=False, kind="stable")
    table["cluster_permutation"] = table["cluster"].map(column("permutation_grouped")) if clusters else np.nan

    values = table[list(METHODS)].dropna(axis=1, how="all")
    shares = values.clip(lower=0) / values.clip(lower=0).sum().replace(0, 1)
    ranks = values.rank(method="min", ascending=False)
    compared = ranks.columns.intersection(COMPARED)
    best = ranks[compared].where(shares[compared] >= MIN_SHARE).min(axis=1)
    places = ranks[compared].max(axis=1) - best
    apart = shares[compared].max(axis=1) >= MIN_RATIO * shares[compared].min(axis=1)
    table["methods_disagree"] = (best <= LEADING) & (places >= np.maximum(MIN_PLACES, best)) & apart
    parts = {"value": values, "share": shares, "rank": ranks}
    by_method = pd.DataFrame({name: part.rename(columns=METHODS).stack() for name, part in parts.items()})
    if by_shap is not None:
        notes = [*notes, f"Mean |SHAP| is in {by_shap.scale}, over {by_shap.rows:,} rows."]
    return Importance(
        method=f"{single.method}, beside other measures",
        scale=single.scale,
        rows=single.rows,
        seed=single.seed,
        notes=(*single.notes, *notes),
        metric=single.metric,
        baseline=single.baseline,
        refits=single.refits,
        shap_scale=None if by_shap is None else by_shap.scale,
        table=table.reset_index(),
        by_method=by_method.rename_axis(["feature", "method"]).reset_index(),
    )
