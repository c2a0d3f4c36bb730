"""Shapley values by their definition, over games that are evaluated without any of whybox's code."""

import json
import tempfile
from itertools import combinations
from math import factorial
from pathlib import Path

import numpy as np
import pandas as pd


def subsets(players):
    return [frozenset(chosen) for size in range(len(players) + 1) for chosen in combinations(players, size)]


def shapley(worth, count):
    """(base, values, interactions) of one row, from the worth of each coalition as an array over outputs."""
    everyone = frozenset(range(count))
    v = {coalition: np.atleast_1d(worth(coalition)) for coalition in subsets(everyone)}
    base = v[frozenset()]
    values, pairs = np.zeros((count, len(base))), np.zeros((count, count, len(base)))
    for i in everyone:
        for S in subsets(everyone - {i}):
            values[i] += factorial(len(S)) * factorial(count - len(S) - 1) / factorial(count) * (v[S | {i}] - v[S])
        for j in everyone - {i}:
            for S in subsets(everyone - {i, j}):
                weight = factorial(len(S)) * factorial(count - len(S) - 2) / (2 * factorial(count - 1))
                pairs[i, j] += weight * (v[S | {i, j}] - v[S | {i}] - v[S | {j}] + v[S])
        pairs[i, i] = values[i] - pairs[i].sum(axis=0)
    return base, values, pairs


def interventional(predict, row, background):
    """The game that asks the model itself. `row` is a frame of one row."""
    coalitions = subsets(range(background.shape[1]))
    own = row.iloc[[0] * len(background)].reset_index(drop=True)
    background = background.reset_index(drop=True)
    mixes = [
        pd.DataFrame({name: (own if place in known else background)[name] for place, name in enumerate(background)})
        for known in coalitions
    ]
    means = np.asarray(predict(pd.concat(mixes, ignore_index=True)), dtype=float)
    return dict(zip(coalitions, means.reshape(len(coalitions), len(background), -1).mean(axis=1), strict=True)).get


def path_dependent(estimator, encoded_row, owners):
    """The game that follows the row at known players' splits and the cover at the others, less any intercept."""
    trees = nested_trees(estimator)

    def expect(node, known):
        if "value" in node:
            return node["value"]
        left, right = node["children"]
        if owners[node["column"]] in known:
            return expect(left if node["goes_left"](encoded_row[node["column"]]) else right, known)
        share = left["cover"] / node["cover"] if node["cover"] else 0.5
        return share * expect(left, known) + (1 - share) * expect(right, known)

    return lambda known: sum(expect(tree, known) for tree in trees)


def _split(column, goes_left, left, right):
    return {
        "column": column,
        "goes_left": goes_left,
        "children": (left, right),
        "cover": left["cover"] + right["cover"],
    }


def _test(threshold, missing_left, cast=float, strict=False):
    def goes_left(x):
        x = float(cast(x))
        return bool(missing_left) if np.isnan(x) else x < threshold if strict else x <= threshold

    return goes_left


def nested_trees(estimator):
    """From each library's own dump, by other routes than whybox's readers take. Numeric splits only."""
    name = type(estimator).__name__
    classes = len(getattr(estimator, "classes_", ()))
    unit = np.eye(classes if classes > 2 else 1)
    if name.startswith("LGBM"):
        dumped = estimator.booster_.dump_model()["tree_info"]
        return [_lightgbm(tree["tree_structure"], unit[n % len(unit)]) for n, tree in enumerate(dumped)]
    if name.startswith("XGB"):
        dumped = estimator.get_booster().get_dump(with_stats=True, dump_format="json")
        return [_xgboost(json.loads(tree), unit[n % len(unit)]) for n, tree in enumerate(dumped)]
    if name.startswith("CatBoost"):
        with tempfile.TemporaryDirectory() as folder:
            estimator.save_model(f"{folder}/m.json", format="json")
            dumped = json.loads(Path(folder, "m.json").read_text())["oblivious_trees"]
        return [_catboost(tree, len(tree["splits"] or ()), 0) for tree in dumped]
    if name.startswith("Hist"):
        return [_histogram(tree.nodes, 0, unit[k]) for stage in estimator._predictors for k, tree in enumerate(stage)]
    if name.startswith("Gradient"):
        scaled = estimator.learning_rate * unit
        return [_sklearn(tree.tree_, 0, scaled[[k]]) for stage in estimator.estimators_ for k, tree in enumerate(stage)]
    members = getattr(estimator, "estimators_", [estimator])
    outputs = np.array([[0.0], [1.0]]) if classes == 2 else unit
    return [_sklearn(member.tree_, 0, outputs / len(members)) for member in members]


def _lightgbm(node, unit):
    if "leaf_value" in node:
        return {"value": node["leaf_value"] * unit, "cover": node.get("leaf_count", 1)}
    missing_left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
    children = _lightgbm(node["left_child"], unit), _lightgbm(node["right_child"], unit)
    return _split(node["split_feature"], _test(node["threshold"], missing_left), *children)


def _xgboost(node, unit):
    if "leaf" in node:
        return {"value": node["leaf"] * unit, "cover": node["cover"]}
    children = {child["nodeid"]: _xgboost(child, unit) for child in node["children"]}
    test = _test(float(np.float32(node["split_condition"])), node["missing"] == node["yes"], np.float32, strict=True)
    return _split(int(node["split"].lstrip("fx")), test, children[node["yes"]], children[node["no"]])


def _catboost(tree, level, leaf):
    if level == 0:
        values = np.reshape(tree["leaf_values"], (len(tree["leaf_weights"]), -1))
        return {"value": values[leaf], "cover": tree["leaf_weights"][leaf]}
    split = tree["splits"][level - 1]
    children = _catboost(tree, level - 1, leaf), _catboost(tree, level - 1, leaf + 2 ** (level - 1))
    return _split(split["float_feature_index"], _test(float(np.float32(split["border"])), True, np.float32), *children)


def _histogram(nodes, position, unit):
    node = nodes[position]
    if node["is_leaf"]:
        return {"value": node["value"] * unit, "cover": int(node["count"])}
    children = _histogram(nodes, node["left"], unit), _histogram(nodes, node["right"], unit)
    return _split(node["feature_idx"], _test(node["num_threshold"], node["missing_go_to_left"]), *children)


def _sklearn(tree, node, outputs):
    if tree.children_left[node] < 0:
        return {"value": tree.value[node, 0] @ outputs, "cover": tree.weighted_n_node_samples[node]}
    children = _sklearn(tree, tree.children_left[node], outputs), _sklearn(tree, tree.children_right[node], outputs)
    return _split(tree.feature[node], _test(tree.threshold[node], tree.missing_go_to_left[node], np.float32), *children)
