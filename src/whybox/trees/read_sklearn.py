"""scikit-learn's tree models, which already hold their nodes as arrays."""

from functools import partial
from typing import Any

import numpy as np

from whybox.core.errors import InputError
from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, Ensemble, Nodes, numbers
from whybox.trees.libraries import Unsupported

_FAMILIES = ("DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")


def _family(estimator: Any) -> str | None:
    ancestors = {kind.__name__ for kind in type(estimator).__mro__ if kind.__module__.startswith("sklearn.")}
    return next((name for name in _FAMILIES if ancestors & {f"{name}Classifier", f"{name}Regressor"}), None)


def is_sklearn_trees(estimator: Any) -> bool:
    return _family(estimator) is not None or _is_bagged_trees(estimator)


def _is_bagged_trees(estimator: Any) -> bool:
    """scikit-learn's bagging of its own decision trees, which is a forest if each of them knows every class."""
    classes = len(getattr(estimator, "classes_", ()))
    return type(estimator).__module__ == "sklearn.ensemble._bagging" and all(
        type(member).__module__.startswith("sklearn.tree.")
        and len(getattr(member, "classes_", ())) == classes
        and not splits_categories(member)
        for member in getattr(estimator, "estimators_", [None])
    )


def splits_categories(estimator: Any) -> bool:
    """Whether it was fitted with `categorical_features`, which classic trees take since scikit-learn 1.10."""
    return getattr(estimator, "is_categorical_", None) is not None


def read_sklearn(estimator: Any) -> Ensemble:
    family = _family(estimator)
    if family == "HistGradientBoosting":
        return _histogram_boosting(estimator)
    if splits_categories(estimator):
        raise Unsupported("its trees split on sets of levels (`categorical_features`)")
    prepare = partial(_prepare, allow_missing=estimator.__sklearn_tags__().input_tags.allow_nan)
    if family == "GradientBoosting":
        if estimator.init not in (None, "zero"):
            raise Unsupported("its boosting starts from another model")
        stages = estimator.estimators_
        return Ensemble.of(
            [_tree(member.tree_, estimator.learning_rate) for member in stages.ravel()],
            output=np.arange(stages.size) % stages.shape[1],
            base=estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_)))[0].astype(np.float64),
            prepare=prepare,
        )
    trees = [_tree(member.tree_, 1.0) for member in getattr(estimator, "estimators_", [estimator])]
    for at, columns in enumerate(getattr(estimator, "estimators_features_", ())):
        trees[at] = trees[at]._replace(column=columns[np.maximum(trees[at].column, 0)])
    return Ensemble.of(trees, base=np.zeros(trees[0].value.shape[1]), divisor=len(trees), prepare=prepare)


def _tree(tree: Any, scale: float) -> Nodes:
    value = tree.value[:, 0]
    return Nodes(
        left=tree.children_left,
        right=tree.children_right,
        column=tree.feature,
        threshold=tree.threshold,
        rule=tree.missing_go_to_left * MISSING_LEFT,
        cover=tree.weighted_n_node_samples,
        value=scale * (value[:, 1:] if value.shape[1] == 2 else value),
    )


def _prepare(X: Any, allow_missing: bool) -> np.ndarray:
    X = numbers(X, np.float32)
    if not allow_missing and np.isnan(X).any():
        raise InputError("The rows have missing values, which this model cannot predict. Fill them, as in training.")
    return X


def _histogram_boosting(estimator: Any) -> Ensemble:
    # The estimator moves its categorical columns to the front.
    is_category = estimator.is_categorical_
    order = np.arange(estimator.n_features_in_) if is_category is None else np.argsort(~is_category, kind="stable")
    trees: list[Nodes] = []
    categories: list[np.ndarray] = []
    for stage in estimator._predictors:
        for predictor in stage:
            nodes = predictor.nodes
            is_set = nodes["is_categorical"] > 0
            trees.append(
                Nodes(
                    left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
                    right=np.where(nodes["is_leaf"], -1, nodes["right"].astype(np.int64)),
                    column=order[nodes["feature_idx"]],
                    threshold=np.where(is_set, len(categories) + nodes["bitset_idx"], nodes["num_threshold"]),
                    rule=CATEGORY * is_set + MISSING_LEFT * nodes["missing_go_to_left"],
                    cover=nodes["count"],
                    value=nodes["value"][:, None],
                )
            )
            categories.extend(predictor.raw_left_cat_bitsets)
    return Ensemble.of(
        trees,
        output=np.arange(len(trees)) % estimator.n_trees_per_iteration_,
        base=estimator._baseline_prediction.ravel(),
        categories=categories,
        prepare=partial(numbers, dtype=np.float64) if is_category is None else partial(_recode, estimator, order),
    )


def _recode(estimator: Any, order: np.ndarray, X: Any) -> np.ndarray:
    return estimator._preprocess_X(X, reset=False)[:, np.argsort(order)]
