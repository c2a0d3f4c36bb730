"""The plan of a run's explanation: which methods run, in which order, and what the record takes from them."""

import logging
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from whybox.audit.forward import Forward, forward_score
from whybox.audit.reference import make_reference
from whybox.core.findings import Finding
from whybox.core.metrics import metric_for
from whybox.core.weighting import effective_rows
from whybox.data.dataset import Dataset, Schema
from whybox.data.profile import profile
from whybox.data.splitting import Split
from whybox.explain import shapley
from whybox.explain.arguments import chosen_metric
from whybox.explain.correlation import Correlations, correlations
from whybox.explain.diagnostics import Calibration
from whybox.explain.run.calibration import calibration_findings
from whybox.explain.run.context import (
    ExplainContext,
    LazyAdapter,
    background_of,
    effective_held_out,
    make_context,
    schema_adapter,
)
from whybox.explain.run.effects import compute_effects
from whybox.explain.run.fairness import compute_fairness
from whybox.explain.run.importance import compute_collinearity, compute_importance, compute_performance
from whybox.explain.run.rows import compute_rows
from whybox.explain.scores import beats_constant
from whybox.explain.shapley import ShapValues
from whybox.models.decision import decision_in
from whybox.pipeline.runner import Runner, Shared
from whybox.pipeline.state import RunState

SHAP_BLOCK_ROWS = 5000
MIN_EFFECTIVE_ROWS = 50

log = logging.getLogger("whybox")


def explain(state: RunState, runner: Runner) -> RunState:
    assert state.split
    config, split, train = state.config, state.split, state.split.train
    refits = [(model, state.folds.sides(at)[1]) for at, model in enumerate(state.fold_models)] if state.folds else []
    metric = metric_for(train.schema.task, config.metric)
    context = make_context(state.model, split, refits, metric, config.explain, config.seed)
    adapter, deciding = context.adapter, decision_in(state.model)
    context = replace(
        context,
        twin=None if state.twin is None else schema_adapter(state.twin, adapter.background, train.schema),
        costs=config.decision.cost_pair if config.decision else None,
        threshold=deciding.threshold if deciding else None,
    )
    # Scores are cheap, so they use every held-out row.
    scores = runner.start(compute_performance, replace(context, held_out=split.held_out))

    log.info("Checking correlation and VIF")
    related, findings = runner.run(compute_collinearity, train.X, _labelled_target(train), train.weights, config.seed)
    clusters = cast(Correlations, related["correlations"]).clusters
    reference = runner.start(
        make_reference,
        state.model,
        state.choice.winner if state.choice else None,
        state.dataset,
        split,
        background=adapter.background,
        clusters=clusters,
        metric=context.metric.name,
        seed=config.seed,
        memory=state.memory,
        twin=state.twin,
    )

    forward = None
    if state.choice and train.schema.time:
        forward = runner.start(forward_score, state.model, state.choice.winner, state.dataset, split, context.metric)

    shap = _shap_values(context, train.schema, runner)
    local = runner.start(compute_rows, context, shap)
    ranked, ranking_findings = runner.run(compute_importance, context, shap, clusters)
    log.info("Working out effects and interactions")
    curves = runner.run(compute_effects, context, shap, list(ranked["importance"].frame()["feature"]), clusters)

    results = {
        **scores.result(),
        **ranked,
        "shap": shap,
        **related,
        **curves,
        **local.result(),
        "profile": profile(state.dataset if state.dataset.whole else train),
    }
    if split.held_out.segments is not None:
        log.info("Comparing the segments")
        whole = replace(context, held_out=split.held_out)
        results |= runner.run(compute_fairness, whole, config.audit.fairness.selected)
    findings = [*split.findings, *findings, *ranking_findings, *_sampling_findings(context, shap, split)]
    is_calibrated = bool(deciding and deciding.curves)
    if isinstance(calibration := results.get("calibration"), Calibration):
        findings += calibration_findings(calibration, is_calibrated)
    by_metric = results["scores"].frame().set_index("metric")
    score = by_metric.loc[context.metric.name]
    background = f"{min(config.explain.background, len(train)):,} training rows, drawn with the seed"
    ageing, flattered = forward.result() if forward else Forward()
    stored = replace(reference.result(), ageing=ageing, wordings=config.reasons, fixed=config.explain.fixed)
    state = replace(state, reference=stored, folds=None, fold_models=()).recording(
        results,
        findings,
        provenance=state.record.provenance | {"split": split.method, "background": background},
        metric=context.metric.name,
        holdout={name: float(value) for name, value in by_metric["value"].items() if np.isfinite(value)},
        baseline=float(score["constant"]),
        beats_baseline=_beats_baseline(state, score),
        out_of_fold=context.out_of_fold,
        refitted=state.twin is not None,
        threshold=context.threshold,
        calibrated=is_calibrated,
    )
    if flattered:
        state = state.recording({}, [flattered], forward_score=flattered.value)
    if choice := state.choice:
        return state.recording({"leaderboard": choice.leaderboard}, choice.findings, winner=choice.leaderboard.winner)
    return state.recording({}, [], winner=state.family)


def with_reference(state: RunState, *, refit: bool = True) -> RunState:
    """The part of `explain` that an audit needs, for a model that is judged but not reported on."""
    assert state.split
    config, train = state.config, state.split.train
    background = background_of(train, config.explain.background, config.seed)
    reference = make_reference(
        state.model,
        state.choice.winner if state.choice else None,
        state.dataset,
        state.split,
        background=background,
        clusters=correlations(train.X).clusters,
        metric=chosen_metric(schema_adapter(state.model, background, train.schema), config.metric).name,
        seed=config.seed,
        refit=refit,
        twin=state.twin,
    )
    return replace(state, reference=reference)


def _beats_baseline(state: RunState, score: pd.Series) -> bool:
    """Cross-validation decides. A model from elsewhere has none, so the whole interval of its score must be better."""
    if state.choice:
        return state.choice.leaderboard.beats_baseline
    return beats_constant(score)


def shap_block(model: Shared[LazyAdapter], X: pd.DataFrame, seed: int) -> ShapValues:
    return shapley.shap(model.value.adapter, X, seed=seed)


def _shap_values(context: ExplainContext, schema: Schema, runner: Runner) -> ShapValues:
    adapter = context.adapter
    X = context.shap_rows()
    log.info("Explaining %s held-out rows (%s path)", f"{len(X):,}", adapter.engine.path)
    model = LazyAdapter(adapter.model, adapter.background, schema)
    if runner.is_local:
        model.adapter = adapter  # its background is prepared only once
    shared = runner.share(model)
    blocks = (X.iloc[start : start + SHAP_BLOCK_ROWS] for start in range(0, len(X), SHAP_BLOCK_ROWS))
    parts = list(runner.map(shap_block, ({"model": shared, "X": block, "seed": context.seed} for block in blocks)))
    return replace(
        parts[0], values=np.concatenate([part.values for part in parts]), data=X.reset_index(drop=True), rows=len(X)
    )


def _labelled_target(rows: Dataset) -> pd.Series:
    names = rows.schema.class_names
    return pd.Series(pd.Categorical.from_codes(rows.y, list(names)) if names else rows.y, name=rows.schema.target)


def _sampling_findings(context: ExplainContext, shap: ShapValues, split: Split) -> list[Finding]:
    rows = split.held_out
    findings, held_out, effective = [], len(rows), effective_held_out(split)
    counted = f", which by their weights count as {effective:,.0f}," if effective < held_out - 0.5 else ""
    if context.out_of_fold:
        message = (
            f"The {held_out:,} held-out rows{counted} are too few, in all or of one class, so scores and importances "
            "come from out-of-fold rows. Those also chose the winner, so the score is slightly optimistic."
        )
        findings.append(Finding("out_of_fold", "note", message))
    if context.twin:
        scored_by = "the folds" if context.out_of_fold else "its twin, which did not see those"
        message = (
            f"The registered model was refitted on all rows, the {held_out:,} held-out ones too. So scores and "
            f"permutation importance come from {scored_by}."
        )
        findings.append(Finding("refitted_on_all_rows", "note", message))
    scored = [fold.rows.weights for fold in context.folds] if context.out_of_fold else [rows.weights]
    if rows.weights is not None:
        weights = np.concatenate([np.asarray(part) for part in scored])
        if (worth := effective_rows(len(weights), weights)) < min(MIN_EFFECTIVE_ROWS, len(weights) / 2):
            message = (
                f"A few rows hold most of the weight, so the {len(weights):,} scored rows count as {worth:.0f}, and "
                "scores and importances say little. Check the weights, or cap them."
            )
            findings.append(Finding("few_effective_rows", "warning", message, value=worth, limit=MIN_EFFECTIVE_ROWS))
    return [*findings, *context.path_findings(shap.rows, held_out)]
