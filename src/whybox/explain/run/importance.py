"""What a run computes of collinearity, importance and performance, within a budget of work."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.core.metrics import METRICS
from whybox.core.result import Result
from whybox.core.rows import Rows
from whybox.core.weighting import effective_rows
from whybox.explain import diagnostics, shapley
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import lacks_probabilities
from whybox.explain.correlation import Correlations, correlations, level_correlations
from whybox.explain.decision_costs import cost_curve
from whybox.explain.importance.overview import ShapImportance, every_method, shap_importance
from whybox.explain.importance.permutation import REFIT_REPEATS, PermutationPlan
from whybox.explain.run.context import ExplainContext
from whybox.explain.run.findings import collinearity_findings, importance_findings
from whybox.explain.scores import Predictions, scores, segment_scores
from whybox.explain.shapley import ShapValues
from whybox.explain.vif import vif

ResultsAndFindings = tuple[dict[str, Result], list[Finding]]

MAX_TRAINING_ROWS, MAX_TRAINING_CELLS = 100_000, 5_000_000
MAX_SCORED = 40_000_000  # predictions, over all shuffles: scoring them takes time on any path
ENOUGH_SHUFFLED_ROWS, MIN_SHUFFLED_ROWS = 1000, 200


def compute_collinearity(X: pd.DataFrame, y: pd.Series, weights: np.ndarray | None, seed: int) -> ResultsAndFindings:
    """Keys: "correlations", "vif" and "level_correlations"."""
    most = _max_training_rows(X)
    related = correlations(X, y, weights=weights, seed=seed)
    inflation = vif(X, weights=weights, max_rows=most, seed=seed)
    levels = level_correlations(X, weights=weights, max_rows=most, seed=seed)
    results = {"correlations": related, "vif": inflation, "level_correlations": levels}
    return results, list(collinearity_findings(related, inflation, levels))


def compute_importance(
    context: ExplainContext, shap: ShapValues, clusters: Sequence[Sequence[str]]
) -> ResultsAndFindings:
    """Keys: "importance", "permutation", "permutation_conditional", "typical_value", "shap_importance".

    Where they apply, also "permutation_grouped", "model_importance", "coefficients" and "r2_shares".
    """
    adapter, features = context.adapter, context.adapter.engine.features
    clusters = [kept for cluster in clusters if len(kept := [name for name in cluster if name in features]) > 1]
    plan, notes = _plan(context, len(clusters))
    related = correlations(plan.common.X, weights=plan.common.weights, seed=context.seed)
    training = _prepared(adapter, context.training or context.held_out).at_most(
        _max_training_rows(context.held_out.X), context.seed
    )
    results = every_method(adapter, plan, training, _shap(context, shap, related), related, clusters, notes)
    findings = importance_findings(results["importance"], results["permutation"], results.get("permutation_grouped"))
    return results, list(findings)


def compute_performance(context: ExplainContext) -> dict[str, Result]:
    """Keys: "scores"; "curves", "calibration" and "confusion", or "residuals".

    Also "cost" where there are costs or a threshold, and "segments" where some are named.
    """
    seen, adapter = scored_predictions(context), context.adapter
    results: dict[str, Result] = {"scores": scores(seen, context.metric, context.costs)}
    if adapter.class_names:
        if np.ptp(seen.y) > 0:
            results["curves"] = diagnostics.curves(seen)
        if not lacks_probabilities(adapter):
            rows = effective_rows(len(seen.y), seen.weights, seen.groups)
            results["calibration"] = diagnostics.calibration(seen, int(np.clip(rows // 20, 3, 10)))
        results["confusion"] = diagnostics.confusion(seen)
        if context.costs or context.threshold is not None:
            results["cost"] = cost_curve(seen, context.costs, context.threshold)
    else:
        results["residuals"] = diagnostics.residuals(seen, context.seed)
    if seen.segments is not None and seen.segments.shape[1]:
        results["segments"] = segment_scores(seen, context.metric)
    return results


def scored_predictions(context: ExplainContext) -> Predictions:
    """For the held-out rows, or the out-of-fold ones where those are too few."""
    parts = _scored_sets(context)
    notes = ("The out-of-fold predictions of all refits are pooled, because few rows are held out.",)
    pooled = replace(_pooled(parts), notes=notes if len(parts) > 1 else ())
    prepared = [EvaluationSet(model, _prepared(model, rows)) for model, rows in parts]
    return Predictions(context.adapter, prepared, pooled)


def _max_training_rows(X: pd.DataFrame) -> int:
    return int(np.clip(MAX_TRAINING_CELLS // X.shape[1], 5000, MAX_TRAINING_ROWS))


def _prepared(adapter: ModelAdapter, rows: Rows) -> Rows:
    """The rows that count, in the model's own columns."""
    return _pooled([EvaluationSet(adapter, rows)])


def _pooled(parts: Sequence[EvaluationSet]) -> Rows:
    each = [
        Rows(X=model.table(rows.X), y=rows.y, weights=rows.weights, segments=rows.segments, groups=rows.groups)
        for model, rows in parts
    ]
    return Rows.concat(each).with_positive_weights()


def _refits(context: ExplainContext) -> list[EvaluationSet]:
    """The folds whose models can be compared with the final one: a fold may never have seen a rare class."""
    folds = [fold for fold in context.folds if len(fold.adapter.class_names) == len(context.adapter.class_names)]
    return folds if len(folds) > 1 else []


def _scored_sets(context: ExplainContext) -> list[EvaluationSet]:
    return (context.out_of_fold and _refits(context)) or [
        EvaluationSet(context.twin or context.adapter, context.held_out)
    ]


def _plan(context: ExplainContext, clusters: int) -> tuple[PermutationPlan, list[str]]:
    """Cut the work to the budget: first rows, then repeats, then the refits."""
    adapter, scored, folds, notes = context.adapter, _scored_sets(context), _refits(context), []
    if folds and context.nested_folds:
        # Their spread is mostly the learning curve, which the jackknife would scale up and call noise.
        folds = []
        notes.append("The refits were not compared, because those of a time split learnt from far fewer rows.")
    features, available = len(adapter.engine.features), sum(len(part.rows) for part in scored)
    budget = min(adapter.affordable_rows("replace"), MAX_SCORED // len(adapter.outputs))

    def affordable(repeats: int) -> int:
        shuffles = (features + clusters) * (repeats + len(folds) * min(repeats, REFIT_REPEATS))
        return budget // (shuffles + features * (repeats + 1))

    repeats = context.settings.repeats
    while repeats > 2 and affordable(repeats) < min(available, ENOUGH_SHUFFLED_ROWS):
        repeats -= 1
    if repeats < context.settings.repeats:
        notes.append(f"To save time each feature was shuffled {repeats} times, not {context.settings.repeats}.")
    if folds and affordable(repeats) < min(available, MIN_SHUFFLED_ROWS):
        folds = []
        notes.append("To save time the refits were not compared.")
    rows = min(max(affordable(repeats), MIN_SHUFFLED_ROWS), context.settings.max_rows)

    parts = []
    for model, own in scored:
        share = max(2, rows * len(own) // available) if rows < available else None
        parts.append(EvaluationSet(model, _prepared(model, own).at_most(share, context.seed)))
    common = parts[0].rows if len(parts) == 1 else _pooled(scored).at_most(rows, context.seed)
    metric = context.metric
    if any(np.isnan(model.measure(metric, part.X, part.y, part.weights)[0]) for model, part in parts):
        metric = METRICS[
            "rmse" if not adapter.class_names else "accuracy" if lacks_probabilities(adapter) else "log_loss"
        ]
        notes.append(f"{context.metric.label} is not defined on these rows, so {metric.label} is used.")
    refits = [fold.adapter for fold in folds]
    # A refit may predict no row as positive, which leaves it without a precision.
    if metric.name == "precision":
        refits = [fit for fit in refits if fit.measure(metric, common.X, common.y, common.weights)[0] >= 0]
    totals = [float(own.weights.sum()) for _, own in scored if own.weights is not None] or None
    return PermutationPlan(
        parts, refits if len(refits) > 1 else [], common, metric, repeats, context.seed, totals
    ), notes


def _shap(context: ExplainContext, given: ShapValues, related: Correlations) -> ShapImportance:
    """From each fold's own rows where importances are out of fold, and its values are of the same definition."""
    scored = _scored_sets(context)
    if len(scored) == 1 or any((model.background is None) != (not given.background_rows) for model, _ in scored):
        first = context.held_out.take(slice(given.rows))
        weights = first.weights if first.weights is not None and first.weights.any() else None
        return shap_importance(given, weights, related, first.groups)
    values, weights_of, groups = [], [], []
    for model, own in scored:
        most = max(10, model.affordable_rows("shap") // len(scored))
        rows = _prepared(model, own).at_most(min(most, context.settings.max_rows), context.seed)
        values.append(shapley.shap(model, rows.X, seed=context.seed).values)
        weights_of.append(rows.shares * (len(rows) if own.weights is None else np.sum(own.weights)))
        groups += [] if rows.groups is None else [rows.groups]
    notes = (*given.notes, f"Measured out of fold, over {len(scored)} refits.")
    pooled = replace(given, values=np.concatenate(values), rows=sum(map(len, values)), data=None, notes=notes)
    return shap_importance(pooled, np.concatenate(weights_of), related, np.concatenate(groups) if groups else None)
