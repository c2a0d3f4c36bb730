"""Where a model goes wrong: curves, calibration and confusion for classes, and residuals for numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_curve

from whybox.core.errors import InputError
from whybox.core.metrics import METRICS
from whybox.core.result import Result, TableResult
from whybox.core.stored import stored
from whybox.core.weighting import Z95
from whybox.explain.arguments import lacks_probabilities
from whybox.explain.column_values import weighted_quantiles
from whybox.explain.scores import Predictions

MAX_THRESHOLDS = 400
MAX_POINTS = 800


@stored("threshold_curves")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ThresholdCurves(TableResult):
    """Columns: output, threshold, false_positive_rate, recall, precision, if predicted from threshold up.

    `areas` has a row per class: output, roc_auc, average_precision, prevalence.
    """

    areas: pd.DataFrame


@stored("calibration")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Calibration(TableResult):
    """A row per class and bin: output, predicted, observed, low, high (Wilson's 95% interval), share, rows."""

    error: float  # the mean distance between predicted and observed, over bins and classes


@stored("confusion")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Confusion(Result):
    """`values` is (actual, predicted), in rows or their weight."""

    values: np.ndarray
    class_names: tuple[str, ...]

    def frame(self) -> pd.DataFrame:
        """Columns: actual, predicted, count, and its share of the actual class."""
        cells = pd.MultiIndex.from_product([self.class_names] * 2, names=["actual", "predicted"]).to_frame(index=False)
        cells["count"] = self.values.ravel()
        return cells.assign(share=cells["count"] / cells.groupby("actual")["count"].transform("sum"))


@stored("residuals")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Residuals(TableResult):
    """A row per bin of predictions: predicted, actual, residual (means), residual_10, residual_90, rows.

    A residual is actual less predicted. `points` has predicted, actual, residual for a sample of rows.
    """

    points: pd.DataFrame


def curves(seen: Predictions) -> ThresholdCurves:
    if undefined := int((~np.isfinite(seen.response)).any(axis=1).sum()):
        raise InputError(f"The model's prediction is not a number in {undefined:,} rows. Leave those rows out.")
    parts, areas, notes = [], [], list(seen.notes)
    for output, is_positive, score in _each_class(seen, "Curves"):
        if is_positive.all() or not is_positive.any():
            notes.append(
                f"{output!r} has no curve, because {'all' if is_positive.any() else 'none'} of the rows have it."
            )
            continue
        *rates, thresholds = roc_curve(is_positive, score, sample_weight=seen.weights, drop_intermediate=False)
        curve = dict(zip(("false_positive_rate", "recall"), rates, strict=True))
        # Turned to fall by threshold as the ROC curve does, and without the last point, which has no threshold.
        precision = precision_recall_curve(is_positive, score, sample_weight=seen.weights)[0][-2::-1]
        part = pd.DataFrame(
            {"output": output, "threshold": thresholds, **curve, "precision": np.append(precision[0], precision)}
        )
        if len(part) > MAX_THRESHOLDS:
            travelled = curve["false_positive_rate"] + curve["recall"]
            part = part.take(np.unique(np.searchsorted(travelled, np.linspace(0, 2, MAX_THRESHOLDS))))
            notes.append(f"Curves keep up to {MAX_THRESHOLDS} evenly spread thresholds; their areas use all.")
        parts.append(part)
        area = [
            METRICS[name].score(is_positive, score[:, None], seen.weights) for name in ("roc_auc", "average_precision")
        ]
        areas.append((output, *area, np.average(is_positive, weights=seen.weights)))
    if not parts:
        raise InputError("Curves need rows of at least two classes, and y holds only one.")
    return ThresholdCurves(
        method="ROC and precision-recall curves",
        scale="share of rows",
        rows=len(seen.y),
        notes=tuple(dict.fromkeys(notes)),
        table=pd.concat(parts, ignore_index=True),
        areas=pd.DataFrame(areas, columns=["output", "roc_auc", "average_precision", "prevalence"]),
    )


def calibration(seen: Predictions, bins: int = 10) -> Calibration:
    if lacks_probabilities(seen.adapter):
        raise InputError("Calibration needs probabilities, which this model does not give.")
    parts = []
    for output, is_positive, score in _each_class(seen, "Calibration curves"):
        code = _bins(score, seen.weights, bins)
        weight = np.bincount(code, seen.weights)
        predicted, observed = (np.bincount(code, seen.weights * values) / weight for values in (score, is_positive))
        pull = Z95**2 * np.bincount(code, seen.weights**2) / weight**2  # z² over the effective number of rows
        centre, margin = observed + pull / 2, np.sqrt(pull * (observed * (1 - observed)).clip(0) + pull**2 / 4)
        interval = {"low": (centre - margin) / (1 + pull), "high": (centre + margin) / (1 + pull)}
        part = pd.DataFrame({"output": output, "predicted": predicted, "observed": observed, **interval})
        parts.append(part.assign(share=weight / weight.sum(), rows=np.bincount(code)))
    table = pd.concat(parts, ignore_index=True)
    return Calibration(
        method="calibration in bins of equal weight",
        scale="probability",
        rows=len(seen.y),
        notes=seen.notes,
        table=table,
        error=float(np.average((table["observed"] - table["predicted"]).abs(), weights=table["share"])),
    )


def confusion(seen: Predictions, threshold: float | None = None) -> Confusion:
    names = seen.adapter.class_names
    if not names:
        raise InputError("A confusion matrix needs classes, and this model predicts numbers. Use residuals.")
    predicted = seen.decided(threshold)
    return Confusion(
        method="the model's own decisions" if threshold is None else f"{names[1]} is predicted from {threshold:g} up",
        scale="rows" if (seen.weights == 1).all() else "weight of rows",
        rows=len(seen.y),
        notes=seen.notes,
        values=confusion_matrix(seen.y, predicted, labels=np.arange(len(names)), sample_weight=seen.weights),
        class_names=names,
    )


def residuals(seen: Predictions, seed: int) -> Residuals:
    if seen.adapter.class_names:
        raise InputError("Residuals need a model that predicts numbers. Use confusion or calibration.")
    points = pd.DataFrame({"predicted": seen.response[:, 0], "actual": seen.y})
    points["residual"] = points["actual"] - points["predicted"]
    code, records = _bins(seen.response[:, 0], seen.weights, int(np.clip(len(points) // 25, 1, 20))), []
    for _, part in points.groupby(code):
        weights = seen.weights[part.index]
        spread = weighted_quantiles(part["residual"].to_numpy(), [0.1, 0.9], weights)
        records.append((*np.average(part, axis=0, weights=weights), *spread, len(part)))
    thinned = len(points) > MAX_POINTS
    notes = [f"The points are a random {MAX_POINTS} of the rows; the bins use all."] * thinned
    return Residuals(
        method="residuals by predicted value",
        scale=seen.adapter.response_scale,
        rows=len(points),
        seed=seed if thinned else None,
        notes=(*seen.notes, *notes),
        table=pd.DataFrame(records, columns=[*points.columns, "residual_10", "residual_90", "rows"]),
        points=points.sample(MAX_POINTS, random_state=seed, ignore_index=True) if thinned else points,
    )


def _each_class(seen: Predictions, what: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if not seen.adapter.class_names:
        raise InputError(f"{what} need classes, and this model predicts numbers. Use residuals.")
    for at, output in enumerate(seen.adapter.outputs):
        yield output, seen.y == at + (len(seen.adapter.outputs) == 1), seen.response[:, at]


def _bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, of about equal weight. Equal values stay together, and no bin is empty."""
    edges = weighted_quantiles(values, np.arange(1, count + 1) / count, weights)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
