"""Whether a model that was trained on a sample would be better for more of the table's rows."""

import logging
from itertools import pairwise

import numpy as np

from whybox.core.findings import Finding
from whybox.core.formatting import joined, number
from whybox.core.metrics import metric_for
from whybox.core.weighting import Z95, group_sums
from whybox.explain.adapter import ModelAdapter
from whybox.models.fitting import fit_model
from whybox.pipeline.state import RunState
from whybox.trees import threads

STEP = 4  # each point of the curve has so many times the rows of the one before
SCORED_ROWS = 200_000
MIN_GAIN = 0.005  # of the score's distance from perfection

log = logging.getLogger("whybox")


def learning_curve(state: RunState) -> RunState:
    """The winner is fitted again to two smaller parts of its training rows, and all three score the same rows."""
    whole = state.dataset.whole
    if whole is None or whole.share == 1:
        return state
    assert state.split
    assert state.choice
    log.info("Checking whether more rows would help")
    train, scored = state.split.train, state.split.held_out.take(slice(SCORED_ROWS))
    metric = metric_for(train.schema.task, state.config.metric)
    parts = [state.split.first_training_rows(len(train) // STEP**power) for power in (2, 1)]
    models = [fit_model(state.choice.winner, part, threads.count()) for part in parts]
    measured = [
        ModelAdapter.of(model, rows=scored.X).measure(metric, scored.X, scored.y, scored.weights)
        for model in (*models, state.model if state.twin is None else state.twin)
    ]
    scores = [score for score, _ in measured]
    if np.isnan(scores).any():
        message = f"Whether more rows would help is unknown: the held-out rows do not define the {metric.label}."
        return state.recording({}, [Finding("learning_curve", "note", message)])
    earlier, latest = (metric.sign * (after - before) for before, after in pairwise(scores))
    error = Z95 * float(np.linalg.norm(group_sums(measured[2][1] - measured[1][1], scored.groups)))
    # Gains shrink by about the same factor with each step, so the next one follows from the last two.
    expected = max(latest, 0) * (min(1.0, latest / earlier) if earlier > 0 else 1.0)
    helps = latest > error and expected > MIN_GAIN * abs(metric.bounds[metric.greater_is_better] - scores[2])
    sizes = [*map(len, parts), len(train)]
    curve = joined([f"{number(score, 4)} with {size:,} rows" for score, size in zip(scores, sizes, strict=True)])
    answer = (
        f"More rows would probably help: {STEP} times as many should gain about {number(expected, 2)}."
        if helps
        else "More rows would hardly help this model."
    )
    message = f"{answer} Its held-out {metric.label} is {curve}; the last step is uncertain by {number(error, 2)}."
    return state.recording({}, [Finding("learning_curve", "note", message, value=float(expected) if helps else 0.0)])
