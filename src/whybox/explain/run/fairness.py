"""What a run computes of fairness, where it has segments."""

from dataclasses import replace

from whybox.core.result import Result
from whybox.core.rows import WeightedRows
from whybox.explain.fairness.figures import fairness
from whybox.explain.fairness.parts import gap_parts
from whybox.explain.run.context import MIN_SHAP_ROWS, ExplainContext
from whybox.explain.run.importance import scored_predictions

GAP_SECONDS = 5  # of one core, by the engine's estimate


def compute_fairness(context: ExplainContext, selected: str | None) -> dict[str, Result]:
    """Keys: "fairness" and "gap_parts"."""
    adapter, held_out = context.twin or context.adapter, context.held_out
    if held_out.segments is None or not held_out.segments.shape[1]:
        return {}
    most = min(context.settings.max_rows, max(MIN_SHAP_ROWS, adapter.affordable_rows("shap", GAP_SECONDS)))
    rows = WeightedRows(X=held_out.X, weights=held_out.weights, segments=held_out.segments, groups=held_out.groups)
    rows = rows.with_positive_weights().at_most(most, context.seed)
    if context.out_of_fold:
        rows = replace(rows, notes=(*rows.notes, "This is the final model on the few held-out rows."))
    return {
        "fairness": fairness(scored_predictions(context), selected),
        "gap_parts": gap_parts(adapter, rows, selected=selected, seed=context.seed),
    }
