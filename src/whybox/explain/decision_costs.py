"""What a binary model's wrong decisions cost, at each threshold that it could have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.metrics import cost_metric
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.explain.scores import Predictions

THRESHOLDS = np.linspace(0, 1, 101).round(2)


@stored("cost_curve")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CostCurve(TableResult):
    """Columns: threshold, and the cost per row from there up with its parts false_positives and false_negatives."""

    output: str  # the positive class
    costs: tuple[float, float] | None  # of a false positive and a false negative. None: each counts as 1
    threshold: float | None  # the model's own, where it is known
    cost: float  # per row, of the model's own decisions


def cost_curve(seen: Predictions, costs: tuple[float, float] | None, threshold: float | None) -> CostCurve:
    each, shares = costs or (1.0, 1.0), seen.weights / seen.weights.sum()
    reached = np.searchsorted(THRESHOLDS, seen.response[:, 0].clip(0, 1), side="right")  # so many thresholds
    negatives, positives = (
        np.bincount(reached, shares * (seen.y == label), len(THRESHOLDS) + 1).cumsum() for label in (0, 1)
    )
    parts = {"false_positives": each[0] * (negatives[-1] - negatives[:-1]), "false_negatives": each[1] * positives[:-1]}
    return CostCurve(
        method="cost by threshold",
        scale="cost per row" if costs else "errors per row",
        rows=len(seen.y),
        notes=seen.notes,
        table=pd.DataFrame({"threshold": THRESHOLDS, "cost": sum(parts.values()), **parts}),
        output=seen.adapter.outputs[0],
        costs=costs,
        threshold=threshold,
        cost=seen.measured(cost_metric(*each))["value"],
    )
