"""The training levels that a fitted model stores for its categorical inputs."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from whybox.core.errors import InputError, listed
from whybox.data.cleaning import token
from whybox.explain.engines.predictor import Predictor
from whybox.trees.read_xgboost import stored_levels


def trained_levels(predictor: Predictor, cells: pd.DataFrame) -> dict[int, list[Any]]:
    """The levels by the input's position. `cells` holds the model's inputs in order, as a file gives them."""
    estimator = predictor.estimator
    if predictor.steps:
        # An encoder finds numbers among its levels whatever their type, but not text that merely looks like them.
        found = _of_encoder(predictor.steps, range(cells.shape[1]))
        return {place: levels for place, levels in found.items() if all(isinstance(level, str) for level in levels)}
    if predictor.library == "lightgbm":
        return _of_lightgbm(getattr(estimator, "booster_", estimator), cells)
    if predictor.library == "xgboost":
        return _of_xgboost(estimator.get_booster() if hasattr(estimator, "get_booster") else estimator, cells)
    return _of_encoder([getattr(estimator, "_preprocessor", None)], range(cells.shape[1]))


def _of_encoder(steps: Sequence[Any], inputs: Sequence[int]) -> dict[int, list[Any]]:
    """Those of scikit-learn's encoders that see the inputs as they were given, or only with missing values filled."""
    step = next((step for step in steps if not isinstance(step, SimpleImputer)), None)
    if isinstance(step, Pipeline):
        return _of_encoder([inner for _, inner in step.steps], inputs)
    found: dict[int, list[Any]] = {}
    if isinstance(step, ColumnTransformer) and step.n_features_in_ == len(inputs):
        for name, inner, _ in step.transformers_:
            found |= _of_encoder([inner], [inputs[at] for at in step._transformer_to_input_indices[name]])
    elif len(categories := getattr(step, "categories_", ())) == len(inputs):
        found = {place: pd.Index(levels).dropna().tolist() for place, levels in zip(inputs, categories, strict=True)}
    return {place: levels for place, levels in found.items() if levels}


def _of_xgboost(booster: Any, cells: pd.DataFrame) -> dict[int, list[Any]]:
    levels = stored_levels(booster)
    for place, kind in enumerate(booster.feature_types or ()):
        if kind == "c" and place not in levels and not all(map(_is_code, cells.iloc[:, place].dropna().unique())):
            raise InputError(
                f"The model knows the levels of {cells.columns[place]!r} only by their codes, as XGBoost before 3.1 "
                "saved them. Give that column as the codes of training, or refit the model with a newer XGBoost."
            )
    return levels


def _is_code(value: Any) -> bool:
    return token(value).isdecimal() or token(value) == ""


def _of_lightgbm(booster: Any, cells: pd.DataFrame) -> dict[int, list[Any]]:
    """LightGBM stores the levels of its `category` columns in order, but not which columns those were."""
    stored = booster.pandas_categorical or []
    if not stored:
        return {}
    present = [{token(value) for value in column.dropna().unique()} for _, column in cells.items()]
    fitting = [
        [place for place, values in enumerate(present) if 2 * len(values & known) > len(values) or not values]
        for known in ({token(level) for level in levels} for levels in stored)
    ]
    # The columns that it split as categories are those columns, unless one was ordered or the user named others.
    named = re.search(r"^\[categorical_feature: ([\d,]+)\]", booster.model_to_string(num_iteration=1), re.M)
    places = sorted(map(int, named[1].split(","))) if named else []
    if len(places) != len(stored) or any(own and place not in own for place, own in zip(places, fitting, strict=True)):
        places = _in_order(fitting)
        mirrored = _in_order([[-place for place in reversed(own)] for own in reversed(fitting)])
        if len(places) < len(stored) or places != [-place for place in reversed(mirrored)]:
            examples = "; ".join(listed(levels, 3) for levels in stored)
            raise InputError(
                f"The model has {len(stored)} categorical columns, with the levels {examples}, but the data does not "
                "show which they are. Explain it in Python, with whybox.Explainer on a frame that has its dtypes."
            )
    return dict(zip(places, stored, strict=True))


def _in_order(choices: list[list[int]]) -> list[int]:
    """From each sorted list the first choice that comes after the one before, for as long as there is one."""
    chosen: list[int] = []
    for own in choices:
        later = [place for place in own if not chosen or place > chosen[-1]]
        if not later:
            break
        chosen.append(later[0])
    return chosen
