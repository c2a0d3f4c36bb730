"""Checking what a caller hands to a method."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError, listed, suggest
from whybox.core.frames import as_pandas
from whybox.core.metrics import Metric, metric_for
from whybox.core.rows import Rows, WeightedRows
from whybox.core.scorers import Scorer, Scoring, is_built_in
from whybox.explain.adapter import ModelAdapter


def weighted_rows(X: pd.DataFrame, weights: Any, segments: pd.DataFrame | None = None) -> WeightedRows:
    return WeightedRows(X=X, weights=checked_weights(weights, len(X)), segments=segments).with_positive_weights()


def labelled_rows(
    adapter: ModelAdapter, X: Any, y: Any, weights: Any = None, segments: pd.DataFrame | None = None
) -> Rows:
    table, target = adapter.table(X), adapter.encoded_target(y)
    if len(target) != len(table):
        raise InputError(f"y has {len(target):,} values for {len(table):,} rows.")
    return Rows(
        X=table, y=target, weights=checked_weights(weights, len(table)), segments=segments
    ).with_positive_weights()


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")


def lacks_probabilities(adapter: ModelAdapter) -> bool:
    return bool(adapter.class_names) and adapter.response_scale != "probability"


def chosen_metric(adapter: ModelAdapter, scoring: str | None) -> Metric:
    metric = metric_for(adapter.engine.task, scoring)
    if metric.needs_probabilities and lacks_probabilities(adapter):
        if scoring is not None:
            raise InputError(f"{metric.label} needs probabilities, which this model does not give. Use 'accuracy'.")
        return metric_for(adapter.engine.task, "accuracy")
    return metric


def chosen_scoring(adapter: ModelAdapter, scoring: Scoring, y: np.ndarray) -> Metric | Scorer:
    """y is as `encoded_target` gives it."""
    if is_built_in(scoring):
        return chosen_metric(adapter, scoring)
    return Scorer.of(scoring, y, adapter.engine.classes)


def checked_count(name: str, value: Any, minimum: int) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def checked_threshold(adapter: ModelAdapter, threshold: Any) -> float | None:
    """The probability from which a row gets the second of two classes."""
    if threshold is None:
        return None
    if len(adapter.class_names) != 2 or not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise InputError(f"A threshold needs two classes and a value from 0 to 1, not {threshold!r}.")
    return float(threshold)


def class_position(adapter: ModelAdapter, label: Any) -> int:
    """The class with this name, or with this label in the model."""
    if not adapter.class_names:
        raise InputError(f"The model predicts numbers, so it has no class {label!r}.")
    if str(label) in adapter.class_names:
        return adapter.class_names.index(str(label))
    if label in list(adapter.engine.classes):
        return list(adapter.engine.classes).index(label)
    raise InputError(f"The model has no class {label!r}. {suggest(str(label), adapter.class_names)}")


def checked_limit(max_rows: Any) -> int | None:
    return None if max_rows is None else checked_count("max_rows", max_rows, 2)


def checked_weights(weights: Any, rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    try:
        values = np.array(as_pandas(weights), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must hold one number per row: {error}.") from error
    if values.shape != (rows,):
        raise InputError(f"weights must hold one number for each of {rows:,} rows, but has shape {values.shape}.")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("weights must be finite and not negative, and at least one must be positive.")
    return values


def plain_table(X: Any) -> pd.DataFrame:
    """Any table as a DataFrame with distinct text names and a default index, where no model names the columns."""
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        array = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if array.ndim != 2:
            raise InputError(f"Expected a table of rows and columns, but got shape {array.shape}.")
        X = pd.DataFrame(array).add_prefix("x")
    table = X.set_axis([str(name) for name in X.columns], axis=1).reset_index(drop=True)
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"The table has more than one column named {listed(repeated)}. Rename them.")
    if len(table) < 2 or table.shape[1] == 0:
        raise InputError(f"The table needs at least two rows and one column, but has shape {table.shape}.")
    return table
