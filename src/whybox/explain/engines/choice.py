"""Choosing the fastest engine that reproduces the model's own predictions."""

import math
from typing import Any

import numpy as np
import pandas as pd

from whybox.explain.engines.columns import mixed, telling_rows
from whybox.explain.engines.encoding import Encoding, dense
from whybox.explain.engines.general import GeneralEngine
from whybox.explain.engines.interface import Engine
from whybox.explain.engines.linear import LinearEngine, is_constant, is_linear
from whybox.explain.engines.predictor import Predictor
from whybox.trees.libraries import Unsupported
from whybox.trees.read import is_trees, read

MOST_CELLS = 10_000_000  # of the encoded rows that are checked


def choose(predictor: Predictor, table: pd.DataFrame) -> tuple[Engine, Encoding | None]:
    """The engine, checked on some rows of the table, and the pipeline's encoding if it can be traced."""
    rows = telling_rows(table)
    transformed = predictor.transform(rows)
    if (cells := math.prod(np.shape(transformed))) > MOST_CELLS:  # text can become a million sparse columns
        rows = rows[: max(2, len(rows) * MOST_CELLS // cells)]
        transformed = predictor.transform(rows)
    expected = predictor.settle(rows, transformed)
    encoding = None
    try:
        encoding = _checked_encoding(predictor, rows, transformed)
        return _fast_engine(predictor, encoding, rows, transformed, expected), encoding
    except Unsupported as reason:
        return GeneralEngine(predictor, str(reason)), encoding


def _checked_encoding(predictor: Predictor, rows: pd.DataFrame, transformed: Any) -> Encoding:
    """Shuffling each column by itself must move each encoded column along with its owner."""
    if len(np.shape(transformed)) != 2:
        raise Unsupported("the pipeline does not hand a table to its last step")
    encoding = Encoding(predictor, np.shape(transformed)[1])
    if predictor.steps:
        sources = np.random.default_rng(0).random(rows.shape).argsort(axis=0)
        moved = np.take_along_axis(dense(transformed), sources[:, encoding.owners], axis=0)
        if not np.allclose(encoding.encode(mixed(rows, sources)), moved, rtol=1e-6, atol=1e-9, equal_nan=True):
            raise Unsupported("the pipeline's encoded columns depend on more than their own feature")
    return encoding


def _fast_engine(
    predictor: Predictor, encoding: Encoding, rows: pd.DataFrame, transformed: Any, expected: np.ndarray
) -> Engine:
    estimator = predictor.estimator
    if is_constant(estimator) or is_linear(estimator):
        linear = LinearEngine(predictor, encoding, rows)
        terms = linear.terms(rows)
        _check(terms.sum(axis=1) + linear.intercept, expected, 1e-5, np.abs(terms).max())  # some are fitted in float32
        return linear
    if not is_trees(estimator):
        raise Unsupported(f"{type(estimator).__name__} is neither a known tree model nor linear")
    from whybox.explain.engines.tree import TreeEngine  # which imports Numba

    ensemble = read(estimator)
    engine = TreeEngine(predictor, encoding, ensemble)
    largest = max(np.abs(engine.forest.trees.value).max(), np.abs(ensemble.base).max()) / ensemble.divisor
    _check(engine.replacer.predict(engine.select(transformed)), expected, ensemble.precision, largest)
    return engine


def _check(found: np.ndarray, expected: np.ndarray, precision: float, largest_term: float) -> None:
    """Rounding grows with the terms that are added up, so the tolerance does too."""
    if found.shape != expected.shape:
        raise Unsupported(f"the model gives {expected.shape[1]} outputs where {found.shape[1]} were read")
    gaps = np.abs(found - expected)
    if not gaps.max() <= precision * max(np.abs(expected).max(), largest_term):
        worst = np.unravel_index(gaps.argmax(), gaps.shape)
        raise Unsupported(
            f"the model as read gives {found[worst]:.9g} where its own prediction is {expected[worst]:.9g} "
            f"(the worst of {len(gaps)} checked rows)"
        )
