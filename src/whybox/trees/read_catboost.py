"""CatBoost's models, from their JSON form."""

import tempfile
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, Ensemble, Nodes, category_bits, numbers
from whybox.trees.libraries import Unsupported


def read_catboost(estimator: Any) -> Ensemble:
    model = _export(estimator)
    info = model["features_info"]
    if info.get("ctrs"):
        raise Unsupported("it uses CatBoost's counter features (set one_hot_max_size above the number of levels)")
    if info.get("text_features") or info.get("embedding_features"):
        raise Unsupported("it uses CatBoost's text or embedding features")
    splits = _Splits(info)
    scale, bias = model["scale_and_bias"]
    if "oblivious_trees" in model:
        by_depth = groupby(model["oblivious_trees"], key=lambda tree: len(tree["splits"] or ()))
        trees = [_symmetric(list(group), depth, splits) for depth, group in by_depth]
        sizes = [2 * len(tree["leaf_weights"]) - 1 for tree in model["oblivious_trees"]]
    else:
        trees = [_nested(tree, splits) for tree in model["trees"]]
        sizes = [len(tree.left) for tree in trees]
    return Ensemble.of(
        [tree._replace(value=scale * tree.value) for tree in trees],
        sizes=sizes,
        base=np.zeros(trees[0].value.shape[1]) + (bias or 0.0),
        categories=splits.categories,
        prepare=_Input(estimator, splits.codes),
    )


def _export(estimator: Any, pool: Any = None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        estimator.save_model(str(path), format="json", pool=pool)
        return from_json(path.read_bytes())


class _Splits:
    """CatBoost's splits as (column, threshold, rule), with the side that it calls false on the left."""

    def __init__(self, info: dict[str, Any]) -> None:
        self._floats = {feature["feature_index"]: feature for feature in info.get("float_features", ())}
        self._labelled = {feature["feature_index"]: feature for feature in info.get("categorical_features", ())}
        # A level is known by its hash. Code 0 stands for all levels that no split names.
        hashes = sorted({value for feature in self._labelled.values() for value in feature.get("values", ())})
        self.codes = {value % 2**32: code for code, value in enumerate(hashes, start=1)}
        every = np.arange(len(hashes) + 1)
        self.categories = [category_bits(every[every != code]) for code in every]

    def __call__(self, split: dict[str, Any]) -> tuple[int, float, int]:
        if split["split_type"] == "OneHotFeature":
            column = self._labelled[split["cat_feature_index"]]["flat_feature_index"]
            return column, self.codes[split["value"] % 2**32], CATEGORY
        feature = self._floats[split["float_feature_index"]]
        rule = 0 if feature["nan_value_treatment"] == "AsTrue" else MISSING_LEFT
        return feature["flat_feature_index"], float(np.float32(split["border"])), rule


def _symmetric(trees: list[dict[str, Any]], depth: int, splits: _Splits) -> Nodes:
    """Trees of one depth, each laid out level by level. The last split gives the highest bit of a leaf's number."""
    inner, number = 2**depth - 1, len(trees)
    levels = np.array([splits(split) for tree in trees for split in reversed(tree["splits"] or ())])
    tests = np.zeros((number, 2 * inner + 1, 3))
    tests[:, :inner] = np.repeat(levels.reshape(number, depth, 3), 2 ** np.arange(depth), axis=1)
    position = np.tile(np.arange(2 * inner + 1), number)
    is_leaf = position >= inner
    leaf_values = np.array([tree["leaf_values"] for tree in trees]).reshape(number * (inner + 1), -1)
    cover, value = np.zeros(len(position)), np.zeros((len(position), leaf_values.shape[1]))
    cover[is_leaf], value[is_leaf] = np.ravel([tree["leaf_weights"] for tree in trees]), leaf_values
    column, threshold, rule = tests.reshape(-1, 3).T
    left, right = np.where(is_leaf, -1, 2 * position + 1), np.where(is_leaf, -1, 2 * position + 2)
    return Nodes(left, right, column, threshold, rule, cover, value)


def _nested(root: dict[str, Any], splits: _Splits) -> Nodes:
    nodes, fields = [root], []
    for node in nodes:  # grows as children are found
        if "split" in node:
            fields.append((len(nodes), len(nodes) + 1, *splits(node["split"]), 0))
            nodes += [node["left"], node["right"]]
        else:
            fields.append((-1, -1, 0, 0, 0, node["weight"]))
    value = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for position, node in enumerate(nodes):
        value[position] = node.get("value", 0)
    left, right, column, threshold, rule, cover = np.array(fields).T
    return Nodes(left, right, column, threshold, rule, cover, value)


class _Input:
    """Turns labels into the codes of `_Splits`. CatBoost tells a label's hash only when it exports a model."""

    def __init__(self, estimator: Any, codes: dict[int, int]) -> None:
        self._codes = codes
        self._labelled = estimator.get_cat_feature_indices()
        self._known: dict[str, int] = {}
        if self._labelled:
            self._stump = estimator.copy()
            self._stump.shrink(1)

    def __call__(self, X: Any) -> np.ndarray:
        if not self._labelled:
            return numbers(X, np.float32)
        X = pd.DataFrame(X)
        labels = {position: X.iloc[:, position].astype(str) for position in self._labelled}
        if not all(self._known.keys() >= set(column.unique()) for column in labels.values()):
            from catboost import Pool

            exported = _export(self._stump, Pool(X, cat_features=self._labelled))
            for entry in exported["features_info"]["cat_features_hash"]:
                self._known[entry["value"]] = self._codes.get(entry["hash"] % 2**32, 0)
        for position, column in labels.items():
            X.isetitem(position, column.map(self._known))
        return numbers(X, np.float32)
