"""Reading any supported model into the one tree format."""

from typing import Any

import numpy as np

from whybox.trees.ensemble import Ensemble
from whybox.trees.libraries import Unsupported, library_of
from whybox.trees.read_catboost import read_catboost
from whybox.trees.read_lightgbm import read_lightgbm
from whybox.trees.read_sklearn import is_sklearn_trees, read_sklearn
from whybox.trees.read_xgboost import read_xgboost

_READERS = {"lightgbm": read_lightgbm, "xgboost": read_xgboost, "catboost": read_catboost, None: read_sklearn}


def is_trees(estimator: Any) -> bool:
    return library_of(estimator) is not None or is_sklearn_trees(estimator)


def read(estimator: Any) -> Ensemble:
    """Exactly the trees that the estimator's `predict` uses. A binary model gets one output, for its second class."""
    if not is_trees(estimator):
        raise Unsupported(f"{type(estimator).__name__} is not a known tree model")
    ensemble = _READERS[library_of(estimator)](estimator)
    if not np.isfinite(ensemble.nodes.value[ensemble.nodes.left < 0]).all():
        raise Unsupported("some of its leaves are not finite numbers")
    return ensemble.as_difference() if len(ensemble.base) == 2 else ensemble
