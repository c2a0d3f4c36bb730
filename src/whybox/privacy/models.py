"""Values of single rows inside a fitted model."""

import io
import json
import pickle
import re
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.core.errors import InputError
from whybox.models.wrappers import without_decision, without_rescaling


def model_without_rows(model: Pipeline, name: str, train: pd.DataFrame, held_out: pd.DataFrame) -> Pipeline:
    """A copy that predicts the same for all these rows, less the values that boosters copy from their data.

    A model that cannot predict without its training rows is refused.
    """
    encoded = model[:-1].transform(train)
    if _keeps_rows(model[-1], encoded):
        raise InputError(
            f"The model {name!r} keeps training rows inside itself, as nearest neighbours and support vector machines "
            "do, so `store_rows: false` cannot be met. Remove it from `models`, or allow rows to be stored."
        )
    model = deepcopy(model)
    estimator = without_rescaling(without_decision(model[-1]))[0]
    if hasattr(estimator, "booster_"):
        _forget_ranges(estimator.booster_)
    elif hasattr(estimator, "get_booster"):
        _split_between_values(estimator.get_booster(), np.vstack([encoded, model[:-1].transform(held_out)]))
    return model


def _keeps_rows(estimator: Any, encoded: np.ndarray) -> bool:
    arrays: list[np.ndarray] = []

    class Collector(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 2:
                arrays.append(value)
            return NotImplemented

    Collector(io.BytesIO()).dump(estimator)
    tables = [array for array in (*arrays, *(array.T for array in arrays)) if array.shape[1] == encoded.shape[1]]
    tables = [table for table in tables if len(table) > 1]
    rows = set(map(bytes, np.ascontiguousarray(encoded, np.float32))) if tables else set()
    return any(
        len(table) == len(encoded) or not rows.isdisjoint(map(bytes, np.ascontiguousarray(table, np.float32)))
        for table in tables
    )


def _forget_ranges(booster: Any) -> None:
    """LightGBM notes each feature's minimum and maximum, and does not use them to predict."""
    text, best = booster.model_to_string(num_iteration=-1), booster.best_iteration
    booster.model_from_string(re.sub(r"(?m)^feature_infos=.*", lambda line: re.sub(r"\[.*?]", "[0:0]", line[0]), text))
    booster.best_iteration = best


def _split_between_values(booster: Any, encoded: np.ndarray) -> None:
    """XGBoost splits at a row's own value. Each split moves halfway to the next value below it."""
    stored = json.loads(booster.save_raw("json"))
    learner = stored["learner"]["gradient_booster"]
    values = [np.unique(column[~np.isnan(column)]) for column in encoded.astype(np.float32).T]
    for tree in learner.get("gbtree", learner)["model"].get("trees", []):
        for node in np.flatnonzero(np.array(tree["left_children"]) >= 0):
            known, split = values[tree["split_indices"][node]], np.float32(tree["split_conditions"][node])
            place = np.searchsorted(known, split)
            # A split beyond all values only parts them from the missing ones, and is derived from the extreme.
            below = known[place - 1] if place else -np.inf
            above = known[place] if place < len(known) else np.inf
            middle = np.float32(np.clip((float(below) + float(above)) / 2, -1e38, 1e38))
            tree["split_conditions"][node] = float(middle if below < middle <= above else split)
    booster.load_model(bytearray(json.dumps(stored).encode()))
