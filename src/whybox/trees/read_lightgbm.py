"""LightGBM's models, from their text form. Treelite's format has no place for `zero_as_missing`."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.trees.ensemble import (
    CATEGORY,
    MISSING_LEFT,
    NEAR_ZERO,
    ZERO_IS_MISSING,
    Ensemble,
    Nodes,
    numbers,
    with_codes,
)
from whybox.trees.libraries import Unsupported


def read_lightgbm(estimator: Any) -> Ensemble:
    booster = getattr(estimator, "booster_", estimator)
    text = booster.model_to_string().partition("\nend of trees")[0]  # up to the best iteration, like `predict`
    if "\nis_linear=1" in text:
        raise Unsupported("its trees have linear leaves")

    def lines(key: str) -> list[str]:
        return re.findall(f"\n{key}=(.*)", text)

    def joined(key: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(lines(key)).split(), dtype=dtype)

    # Each tree's splits come first and its leaves after them.
    leaves = joined("num_leaves", int)
    is_leaf = np.repeat(np.tile([False, True], len(leaves)), np.column_stack([leaves - 1, leaves]).ravel())
    splits_of_tree = np.repeat(leaves - 1, leaves - 1)

    def per_node(at_splits: Any, at_leaves: Any) -> np.ndarray:
        values = np.empty(len(is_leaf))
        values[~is_leaf], values[is_leaf] = at_splits, at_leaves
        return values

    def children(key: str) -> np.ndarray:
        child = joined(key, int)
        return per_node(np.where(child < 0, splits_of_tree + ~child, child), -1)

    threshold, rule = _splits(joined("threshold", float), joined("decision_type", int))
    threshold[rule >= CATEGORY] += np.repeat(np.cumsum(sets := joined("num_cat", int)) - sets, leaves - 1)[
        rule >= CATEGORY
    ]
    categories = []
    for bounds, words in zip(lines("cat_boundaries"), lines("cat_threshold"), strict=True):
        categories += np.split(np.array(words.split(), dtype=np.uint32), np.array(bounds.split(), dtype=int)[1:-1])
    nodes = Nodes(
        left=children("left_child"),
        right=children("right_child"),
        column=per_node(joined("split_feature", int), 0),
        threshold=per_node(threshold, 0),
        rule=per_node(rule, 0),
        cover=per_node(0, np.array(" ".join(line or "1" for line in lines("leaf_count")).split(), dtype=float)),
        value=per_node(0, joined("leaf_value", float))[:, None],
    )
    outputs = booster.num_model_per_iteration()
    return Ensemble.of(
        [nodes],
        sizes=2 * leaves - 1,
        output=np.arange(len(leaves)) % outputs,
        base=np.zeros(outputs),
        divisor=len(leaves) / outputs if "\naverage_output\n" in text else 1.0,
        categories=categories,
        prepare=partial(_prepare, levels=booster.pandas_categorical or []),
    )


def _splits(threshold: np.ndarray, decision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`decision` holds a bit for categorical, one for the default side, and two for what counts as missing."""
    is_category, default_left, missing = decision & 1 > 0, decision & 2 > 0, decision >> 2 & 3
    # A column that had no missing values in training compares NaN as zero.
    missing_left = np.where(missing == 0, threshold >= 0, default_left)
    rule = np.where(is_category, CATEGORY, MISSING_LEFT * missing_left + ZERO_IS_MISSING * (missing == 1))
    # Values next to zero are rounded to zero, so they all go where zero goes.
    beside_zero = np.where(threshold < 0, np.nextafter(-NEAR_ZERO, -1), NEAR_ZERO)
    return np.where(~is_category & (np.abs(threshold) <= NEAR_ZERO), beside_zero, threshold), rule


def _prepare(X: Any, levels: list[list[Any]]) -> np.ndarray:
    if isinstance(X, pd.DataFrame) and levels:
        labelled = [place for place, dtype in enumerate(X.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
        if len(labelled) != len(levels):
            raise InputError(
                f"The model was fitted on {len(levels)} categorical columns, but the table has {len(labelled)}. "
                "Give them the dtype 'category', as in training."
            )
        X = with_codes(X, dict(zip(labelled, levels, strict=True)))
    return numbers(X, np.float32 if isinstance(X, np.ndarray) and X.dtype != np.float64 else np.float64)
