"""The made-up rows that a model is stored with, so that every load can check that it still predicts the same."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.data.cleaning import ISO_DATES, clean
from whybox.data.dataset import Column, Dataset
from whybox.models.encoding import power_of_two
from whybox.tracking.serving import numeric_predictions, predictions_agree

CHECK_ROWS = 16
REPEATS = 32  # of their predictions, to find an estimator that is random only now and then
_EPOCH, _MAX_SECONDS = pd.Timestamp("2000-01-01"), 6e9  # two centuries either way, which any pandas can hold

log = logging.getLogger(__name__)


def check_rows_for(model: Pipeline, sample: Dataset) -> dict[str, Any]:
    """Cells as a file would hold them, and what the model makes of them. `sample` only gives each column's scale."""
    random, schema = np.random.default_rng(0), sample.schema
    sources = clean(sample.written, {name: column.rule() for name, column in schema.sources.items()}, strict=False)
    values = {**dict(sample.X.items()), **dict(sources.items())}
    cells = {name: _cells(column, values[name], random) for name, column in schema.inputs.items()}
    encoded = model[0].transform(schema.features_in(pd.DataFrame(cells)))
    predictions = _repeatable_predictions(model[-1], encoded, bool(schema.classes))
    return {"cells": cells, "encoded": encoded.tolist(), "predictions": predictions}


def _cells(column: Column, values: pd.Series, random: np.random.Generator) -> list[str]:
    if column.kind == "numeric":
        numbers = _near(values.to_numpy(float), random).tolist()
        cells = [repr(number).replace(".", column.decimal or ".") + (column.unit or "") for number in numbers]
    elif column.kind == "datetime":
        seconds = _near(((values - _EPOCH) / pd.Timedelta(seconds=1)).to_numpy(float), random)
        dates = _EPOCH.tz_localize("UTC") + pd.to_timedelta(seconds.clip(-_MAX_SECONDS, _MAX_SECONDS).round(), "s")
        form = "%Y-%m-%d %H:%M:%S" if column.date_format in (None, ISO_DATES) else str(column.date_format)
        cells = [date.strftime(form.replace("%q", str(date.quarter))) for date in dates]
    else:
        unseen = [] if column.kind == "ordinal" and column.levels else ["an unseen level"]
        indices = np.resize(random.permutation(len(column.levels))[: CHECK_ROWS - 3], CHECK_ROWS - 3)
        cells = [*(column.levels[index] for index in indices if column.levels), *unseen]
        cells = (cells * CHECK_ROWS)[:CHECK_ROWS]
    if column.missing:  # and only then, since a user's estimator may refuse missing values
        cells[-2:] = "", (*column.markers, "NA")[0]
    return [cells[index] for index in random.permutation(CHECK_ROWS)]


def _near(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Random numbers of the values' size. The centre and spread are rounded too far to give any row away."""
    values = values[~np.isnan(values)]
    mean, spread = (values.mean(), values.std()) if len(values) else (0.0, 1.0)
    unit = power_of_two(spread if spread > 1e-12 * abs(mean) else abs(mean) or 1.0)
    return unit * (np.round(mean / unit) + random.normal(size=CHECK_ROWS))


def _repeatable_predictions(estimator: Any, encoded: np.ndarray, classify: bool) -> list[Any] | None:
    try:
        first, again = (numeric_predictions(estimator, np.vstack([encoded] * n), classify) for n in (1, REPEATS))
    except Exception as error:  # noqa: BLE001  (a user's estimator may refuse values that training did not have)
        reason = f"raises {type(error).__name__} on made-up rows"
    else:
        declared = hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().non_deterministic
        if not declared and predictions_agree(again, np.concatenate([first] * REPEATS)):
            return list(first.tolist())
        reason = "is not deterministic"
    log.warning("%s %s, so its predictions will not be checked when it is loaded.", type(estimator).__name__, reason)
    return None
