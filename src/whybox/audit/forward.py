"""How a model does on rows that are later than all it learnt from, which a random split cannot show."""

from typing import Any, NamedTuple

import numpy as np

from whybox.audit.reference import Ageing, spaced
from whybox.core.findings import Finding
from whybox.core.formatting import number
from whybox.core.metrics import Metric
from whybox.core.weighting import group_sums
from whybox.data.dataset import Dataset
from whybox.data.splitting import Split
from whybox.explain.adapter import ModelAdapter
from whybox.models.candidates import Candidate
from whybox.models.fitting import fit_model

LATEST_SHARE = 0.2
MAX_FORWARD_ROWS = 40_000
MIN_COMPARED_ROWS = 50
SIGMAS, MIN_LOSS = 3.0, 0.05  # the loss is a share of the score's distance from perfection


class Forward(NamedTuple):
    ageing: Ageing | None = None
    finding: Finding | None = None  # only if the held-out score flatters the model. Its value is the forward score


def forward_score(model: Any, winner: Candidate, data: Dataset, split: Split, metric: Metric) -> Forward:
    """The winner is fitted again without the latest fifth of the rows. Both fits score its held-out rows."""
    held_out = split.held_out
    if data.times is None or held_out.times is None or {"time", "test", "fold"} & set(data.placement):
        return Forward()
    cut = np.nanquantile(data.times, 1 - LATEST_SHARE, method="lower")
    earlier, compared = data.take(data.times <= cut), spaced(held_out.take(held_out.times > cut), MAX_FORWARD_ROWS)
    is_cut_down, earlier = len(earlier) > MAX_FORWARD_ROWS, spaced(earlier, MAX_FORWARD_ROWS)
    if len(compared) < MIN_COMPARED_ROWS or len(np.unique(earlier.y)) < len(data.schema.classes):
        return Forward()
    if is_cut_down:  # or the gain from more rows would pass for an effect of time
        model = fit_model(winner, split.first_training_rows(len(earlier)))
    shipped, forward = (ModelAdapter.of(one, rows=compared.X) for one in (model, fit_model(winner, earlier)))
    (known, of_known), (unknown, of_unknown) = (
        one.measure(metric, compared.X, compared.y, compared.weights) for one in (shipped, forward)
    )
    error = np.linalg.norm(group_sums(of_known - of_unknown, compared.groups))
    was, now = (abs(metric.bounds[metric.greater_is_better] - score) for score in (known, unknown))
    assert compared.times is not None
    ageing = Ageing(now / was, float(compared.times.mean() - cut)) if was > 0 else None
    if not now - was > max(SIGMAS * error, MIN_LOSS * was):
        return Forward(ageing)
    latest = spaced(data.take(data.times > cut), MAX_FORWARD_ROWS)
    score = forward.measure(metric, latest.X, latest.y, latest.weights)[0]
    everything = spaced(held_out, MAX_FORWARD_ROWS)
    if metric.sign * (score - shipped.measure(metric, everything.X, everything.y, everything.weights)[0]) >= 0:
        return Forward(ageing)  # the latest rows are the easier ones, so the held-out score is not too good
    assert data.schema.time
    message = (
        f"A random split flatters this model. Fitted without the latest {len(latest):,} rows, its {metric.label} on "
        f"them is {number(score, 4)}. On the held-out rows among them it scores {number(unknown, 4)}, and "
        f"{number(known, 4)} when it has seen other rows of their time."
    )
    return Forward(ageing, Finding("random_split_flatters", "warning", message, data.schema.time.names, score))
