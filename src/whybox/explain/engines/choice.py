"""Choosing the fastest engine that reproduces the model's own predictions."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.core.errors import InputError
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.general import GeneralEngine
from whybox.explain.engines.input_columns import dense, mixed, rows_to_check, stacked
from whybox.explain.engines.interface import Engine
from whybox.explain.engines.linear import LinearEngine, is_constant, is_linear
from whybox.explain.engines.predictor import Predictor
from whybox.explain.engines.wrappers import wrapper_engine
from whybox.models.wrappers import without_rescaling
from whybox.trees.libraries import Unsupported
from whybox.trees.read import is_trees, read

MAX_CHECKED_CELLS = 5_000_000  # of the encoded rows that are checked
MAX_ROUNDS = 6  # of learning from counterexamples


class Choice(NamedTuple):
    engine: Engine
    encoding: Encoding | None  # where each of the final estimator's columns is known to come from one feature
    rows: pd.DataFrame  # that it was checked on


def choose_engine(predictor: Predictor, table: pd.DataFrame) -> Choice:
    """The engine, checked on some rows of the table. What was found by probing holds on all of them."""
    return revised(_chosen(predictor, rows_to_check(table).copy()), table)


def revised(choice: Choice, table: pd.DataFrame) -> Choice:
    """The same choice if these rows agree with it, and otherwise one that has learnt from them."""
    predictor = copy(choice.engine.predictor)  # another thread may be using the old engine
    try:
        for _ in range(MAX_ROUNDS):
            found = choice.engine.counterexamples(table)
            if not len(found):
                return choice
            choice = _chosen(predictor, stacked(found, choice.rows))
        raise Unsupported("probing keeps finding new ways in which its columns depend on each other")
    except Unsupported as reason:
        predictor.transform(table)  # rows that the model refuses by themselves are no reason for a slower path
        return Choice(GeneralEngine(predictor, str(reason)), None, choice.rows)


def _chosen(predictor: Predictor, rows: pd.DataFrame) -> Choice:
    try:
        encoding = Encoding(predictor, rows)
        # Text can become a million sparse columns.
        few = rows[: max(2, MAX_CHECKED_CELLS // max(1, len(encoding.owners)))]
        transformed = _checked_transform(predictor, encoding, few)
    except Unsupported as reason:
        predictor.settle(rows, predictor.transform(rows))
        return Choice(GeneralEngine(predictor, str(reason)), None, rows)
    expected = predictor.settle(few, transformed)
    try:
        engine = _fast_engine(predictor, encoding, few, transformed, expected)
        if predictor.is_customised:
            raise Unsupported(f"{type(predictor.estimator).__name__} replaces its library's way of predicting")
    except Unsupported as reason:
        engine = GeneralEngine(predictor, str(reason))
    # The general path does not check a probed encoding on later rows.
    trusted = encoding.by_column and (engine.path != "general" or encoding.probe is None)
    return Choice(engine, encoding if trusted else None, rows)


def _member_engine(rows: pd.DataFrame, member: Predictor) -> Engine:
    engine = _chosen(member, rows).engine
    if engine.path == "general":
        raise Unsupported(f"one of the models inside it needs that path: {engine.reason}")
    return engine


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
    if encoding.probe is None:  # which has a check of its own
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
        try:
            return wrapper_engine(predictor, rows, partial(_member_engine, rows))
        except InputError as error:  # the wrapper itself predicts, so it must give its members something else
            raise Unsupported(f"the models inside {type(estimator).__name__} do not take its own rows") from error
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
