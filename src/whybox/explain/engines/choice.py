"""Choosing the fastest engine that reproduces the model's own predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.explain.engines.encoding import Encoding, dense
from whybox.explain.engines.general import GeneralEngine
from whybox.explain.engines.input_columns import mixed, rows_to_check
from whybox.explain.engines.interface import Engine
from whybox.explain.engines.linear import LinearEngine, is_constant, is_linear
from whybox.explain.engines.predictor import Predictor
from whybox.models.wrappers import without_rescaling
from whybox.trees.libraries import Unsupported
from whybox.trees.read import is_trees, read

MAX_CHECKED_CELLS = 5_000_000  # of the encoded rows that are checked


def choose_engine(predictor: Predictor, table: pd.DataFrame) -> tuple[Engine, Encoding | None]:
    """The engine, checked on some rows of the table, and the pipeline's encoding if it can be traced."""
    rows = rows_to_check(table)
    try:
        encoding = Encoding(predictor, rows)
        rows = rows[
            : max(2, MAX_CHECKED_CELLS // max(1, len(encoding.owners)))
        ]  # text can become a million sparse columns
        transformed = _checked_transform(predictor, encoding, rows)
    except Unsupported as reason:
        predictor.settle(rows, predictor.transform(rows))
        return GeneralEngine(predictor, str(reason)), None
    expected = predictor.settle(rows, transformed)
    try:
        engine = _fast_engine(predictor, encoding, rows, transformed, expected)
        if predictor.is_customised:
            raise Unsupported(f"{type(predictor.estimator).__name__} replaces its library's way of predicting")
        return engine, encoding
    except Unsupported as reason:
        return GeneralEngine(predictor, str(reason)), encoding


def _checked_transform(predictor: Predictor, encoding: Encoding, rows: pd.DataFrame) -> Any:
    """The transformed rows. Shuffling each column by itself must move each encoded column along with its owner."""
    if not predictor.steps:
        return predictor.transform(rows)
    count = len(rows)
    sources = np.random.default_rng(0).random(rows.shape).argsort(axis=0)
    # One call serves both tables, because a pipeline is slow to start.
    both = predictor.transform(mixed(rows, np.vstack([np.indices(rows.shape)[0], sources])))
    if len(np.shape(both)) != 2:
        raise Unsupported("the pipeline does not hand a table to its last step")
    if np.shape(both)[1] != len(encoding.owners):
        raise Unsupported(f"the pipeline gives {np.shape(both)[1]} columns where {len(encoding.owners)} were traced")
    encoded = dense(both)
    moved = np.take_along_axis(encoded, sources[:, encoding.owners], axis=0)
    if not np.allclose(encoded[count:], moved, rtol=1e-6, atol=1e-9, equal_nan=True):
        raise Unsupported("the pipeline's encoded columns depend on more than their own feature")
    return (both.tocsr() if sparse.issparse(both) else both)[:count]


def _fast_engine(
    predictor: Predictor, encoding: Encoding, rows: pd.DataFrame, transformed: Any, expected: np.ndarray
) -> Engine:
    estimator = predictor.estimator
    if is_constant(estimator) or is_linear(estimator):
        linear = LinearEngine(predictor, encoding, rows)
        terms = linear.terms(rows)
        _check(terms.sum(axis=1) + linear.intercept, expected, 1e-5, np.abs(terms).max())  # some are fitted in float32
        return linear
    estimator, offset, scale = without_rescaling(estimator)
    if not is_trees(estimator):
        raise Unsupported(f"{type(estimator).__name__} is neither a known tree model nor linear")
    from whybox.explain.engines.tree import TreeEngine  # which imports Numba

    ensemble = read(estimator)
    if estimator is not predictor.estimator:
        nodes = ensemble.nodes._replace(value=scale * ensemble.nodes.value)
        ensemble = replace(ensemble, nodes=nodes, base=scale * ensemble.base + offset * ensemble.divisor)
    engine = TreeEngine(predictor, encoding, ensemble)
    largest = max(np.abs(engine.forest.trees.value).max(), np.abs(ensemble.base).max()) / ensemble.divisor
    _check(engine.replacer.predict(engine.select(transformed)), expected, ensemble.precision, largest)
    return engine


def _check(found: np.ndarray, expected: np.ndarray, precision: float, largest_term: float) -> None:
    """Rounding grows with the terms that are added up, so the tolerance does too."""
    if found.shape != expected.shape:
        raise Unsupported(f"the model gives {expected.shape[1]} outputs where {found.shape[1]} were read")
    errors = np.abs(found - expected)
    if not errors.max() <= precision * max(np.abs(expected).max(), largest_term):
        worst = np.unravel_index(errors.argmax(), errors.shape)
        raise Unsupported(
            f"the model as read gives {found[worst]:.9g} where its own prediction is {expected[worst]:.9g} "
            f"(the worst of {len(errors)} checked rows)"
        )
