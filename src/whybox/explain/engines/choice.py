"""Choosing the fastest engine that reproduces the model's own predictions."""

import numpy as np
import pandas as pd

from whybox.explain.engines.columns import telling_rows
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.general import GeneralEngine
from whybox.explain.engines.interface import Engine
from whybox.explain.engines.linear import LinearEngine, is_linear
from whybox.explain.engines.predictor import Predictor
from whybox.trees.libraries import Unsupported


def choose(predictor: Predictor, table: pd.DataFrame) -> tuple[Engine, Encoding | None]:
    rows = telling_rows(table)
    transformed = predictor.transform(rows)
    expected = predictor.settle(rows, transformed)
    encoding = None
    try:
        encoding = Encoding(predictor, np.shape(transformed)[1])
        if not is_linear(predictor.estimator):
            raise Unsupported(f"{type(predictor.estimator).__name__} is neither a known tree model nor linear")
        engine = LinearEngine(predictor, encoding, rows)
        _check(engine.raw(rows), expected, 1e-5)
    except Unsupported as reason:
        return GeneralEngine(predictor, str(reason)), encoding
    return engine, encoding


def _check(found: np.ndarray, expected: np.ndarray, precision: float) -> None:
    if found.shape != expected.shape:
        raise Unsupported(f"the model gives {expected.shape[1]} outputs where {found.shape[1]} were read")
    gaps = np.abs(found - expected).max(axis=1)
    if not gaps.max() <= precision * np.abs(expected).max():
        raise Unsupported(f"the model as read misses its own prediction by {gaps.max():.3g} on a checked row")
