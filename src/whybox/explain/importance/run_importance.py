"""What a run computes of collinearity, importance and performance, within a budget of work."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.core.metrics import METRICS
from whybox.core.result import Result
from whybox.explain.arguments import Sample, lacks_probabilities
from whybox.explain.case import Case, Trial
from whybox.explain.collinearity.association import Correlations, correlations
from whybox.explain.collinearity.level_correlations import level_correlations
from whybox.explain.collinearity.vif import vif
from whybox.explain.evaluation import diagnostics
from whybox.explain.evaluation.scores import Predictions, scores_of, segments_of, weighted_rows
from whybox.explain.importance import importance_findings
from whybox.explain.importance.magnitudes import ShapImportance, magnitudes
from whybox.explain.importance.overview import every_method
from whybox.explain.importance.permutation import REFIT_REPEATS, Study
from whybox.explain.shapley import ShapValues

Survey = tuple[dict[str, Result], list[Finding]]

MAX_ROWS, MAX_CELLS = 100_000, 5_000_000  # of the training rows
MAX_SCORED = 40_000_000  # predictions, over all shuffles: scoring them takes time on any path
GOOD_ROWS, MIN_ROWS = 1000, 200


def survey_collinearity(X: pd.DataFrame, y: pd.Series, weights: np.ndarray | None, seed: int) -> Survey:
    """Keys: "correlations", "vif" and "level_correlations"."""
    most = _most_training_rows(X)
    related = correlations(X, y, weights=weights, seed=seed)
    inflation = vif(X, weights=weights, max_rows=most, seed=seed)
    levels = level_correlations(X, weights=weights, max_rows=most, seed=seed)
    results = {"correlations": related, "vif": inflation, "level_correlations": levels}
    return results, list(importance_findings.of_collinearity(related, inflation, levels))


def survey_importance(case: Case, shap: ShapValues, clusters: Sequence[Sequence[str]]) -> Survey:
    """Keys: "importance", "permutation", "permutation_conditional", "typical_value", "shap_importance".

    Where they apply, also "permutation_grouped", "model_importance", "coefficients" and "r2_shares".
    """
    adapter = case.held_out.explainer
    features = adapter.table(case.held_out.X).columns
    clusters = [kept for cluster in clusters if len(kept := [name for name in cluster if name in features]) > 1]
    study, notes = _study(case, len(clusters))
    related = correlations(study.common.X, weights=study.common.weights, seed=case.seed)
    training = _sample(case.training or case.held_out).at_most(_most_training_rows(case.held_out.X), case.seed)
    results = every_method(adapter, study, training, _shap(case, shap, related), related, clusters, notes)
    return results, list(importance_findings.of_importance(results["importance"], results.get("permutation_grouped")))


def survey_performance(case: Case) -> dict[str, Result]:
    """Keys: "scores"; "curves", "calibration" and "confusion", or "residuals"; "segments" where some are named."""
    trials, adapter = _judged(case), case.held_out.explainer
    notes = ("The out-of-fold predictions of all refits are pooled, because few rows are held out.",)
    pooled = replace(_pooled(trials), notes=notes if len(trials) > 1 else ())
    seen = Predictions.pooled(adapter, [(trial.explainer, _sample(trial).X) for trial in trials], pooled)
    results: dict[str, Result] = {"scores": scores_of(seen, case.metric)}
    if adapter.class_names:
        if np.ptp(seen.y) > 0:
            results["curves"] = diagnostics.curves_of(seen)
        if not lacks_probabilities(adapter):
            results["calibration"] = diagnostics.calibration_of(seen, int(np.clip(pooled.effective_rows // 20, 3, 10)))
        results["confusion"] = diagnostics.confusion_of(seen)
    else:
        results["residuals"] = diagnostics.residuals_of(seen, case.seed)
    if all(trial.segments is not None and trial.segments.shape[1] for trial in trials):
        segments = pd.concat([weighted_rows(trial.segments, trial.weights) for trial in trials], ignore_index=True)
        results["segments"] = segments_of(seen, segments, case.metric)
    return results


def _most_training_rows(X: pd.DataFrame) -> int:
    return int(np.clip(MAX_CELLS // X.shape[1], 5000, MAX_ROWS))


def _sample(trial: Trial) -> Sample:
    return Sample.of(trial.explainer.table(trial.X), np.asarray(trial.y), trial.weights, trial.groups)


def _pooled(trials: Sequence[Trial]) -> Sample:
    weights = None if trials[0].weights is None else np.concatenate([np.asarray(trial.weights) for trial in trials])
    groups = None if trials[0].groups is None else np.concatenate([np.asarray(trial.groups) for trial in trials])
    X = pd.concat([trial.explainer.table(trial.X) for trial in trials], ignore_index=True)
    return Sample.of(X, np.concatenate([trial.y for trial in trials]), weights, groups)


def _refits(case: Case) -> list[Trial]:
    """The folds whose models can be compared with the final one: a fold may never have seen a rare class."""
    folds = [fold for fold in case.folds if len(fold.explainer.class_names) == len(case.held_out.explainer.class_names)]
    for fold in folds:
        fold.explainer.table(fold.X)
    return folds if len(folds) > 1 else []


def _judged(case: Case) -> list[Trial]:
    return (case.out_of_fold and _refits(case)) or [case.held_out]


def _study(case: Case, clusters: int) -> tuple[Study, list[str]]:
    """Cut the work to the budget: first rows, then repeats, then the refits."""
    adapter, trials, folds, notes = case.held_out.explainer, _judged(case), _refits(case), []
    features, available = len(adapter.engine.features), sum(len(trial.X) for trial in trials)
    budget = min(adapter.affordable_rows("replace"), MAX_SCORED // len(adapter.outputs))

    def affordable(repeats: int) -> int:
        shuffles = (features + clusters) * (repeats + len(folds) * min(repeats, REFIT_REPEATS))
        return budget // (shuffles + features * (repeats + 1))

    repeats = case.settings.repeats
    while repeats > 2 and affordable(repeats) < min(available, GOOD_ROWS):
        repeats -= 1
    if repeats < case.settings.repeats:
        notes.append(f"To save time each feature was shuffled {repeats} times, not {case.settings.repeats}.")
    if folds and affordable(repeats) < min(available, MIN_ROWS):
        folds = []
        notes.append("To save time the refits were not compared.")
    rows = min(max(affordable(repeats), MIN_ROWS), case.settings.max_rows)

    parts = []
    for trial in trials:
        share = max(2, rows * len(trial.X) // available) if rows < available else None
        parts.append((trial.explainer, _sample(trial).at_most(share, case.seed)))
    common = parts[0][1] if len(parts) == 1 else _pooled(trials).at_most(rows, case.seed)
    metric = case.metric
    if any(np.isnan(model.measure(metric, part.X, part.y, part.weights)[0]) for model, part in parts):
        metric = METRICS[
            "rmse" if not adapter.class_names else "accuracy" if lacks_probabilities(adapter) else "log_loss"
        ]
        notes.append(f"{case.metric.label} is not defined on these rows, so {metric.label} is used.")
    refits = [fold.explainer for fold in folds]
    # A refit may call no row positive, which leaves it without a precision.
    if metric.name == "precision":
        refits = [fit for fit in refits if fit.measure(metric, common.X, common.y, common.weights)[0] >= 0]
    totals = None if trials[0].weights is None else [float(np.sum(np.asarray(trial.weights))) for trial in trials]
    return Study(parts, refits if len(refits) > 1 else [], common, metric, repeats, case.seed, totals), notes


def _shap(case: Case, given: ShapValues, related: Correlations) -> ShapImportance:
    """From each fold's own rows where importances are out of fold, and its values are of the same definition."""
    trials = _judged(case)
    if len(trials) == 1 or any((trial.explainer.background is None) != (not given.background_rows) for trial in trials):
        weights = None if case.held_out.weights is None else case.held_out.weights[: given.rows]
        return magnitudes(given, weights if weights is not None and weights.any() else None, related)
    values, weights_of = [], []
    for trial in trials:
        most = max(10, trial.explainer.affordable_rows("shap") // len(trials))
        rows = _sample(trial).at_most(min(most, case.settings.max_rows), case.seed)
        values.append(trial.explainer.shap(rows.X, seed=case.seed).values)
        weights_of.append(rows.shares * (len(rows) if trial.weights is None else np.sum(trial.weights)))
    notes = (*given.notes, f"Measured out of fold, over {len(trials)} refits.")
    pooled = replace(given, values=np.concatenate(values), rows=sum(map(len, values)), data=None, notes=notes)
    return magnitudes(pooled, np.concatenate(weights_of), related)
