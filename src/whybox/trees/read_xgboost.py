"""XGBoost's models, through Treelite, which knows each objective's intercept and DART's weights."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, Ensemble, Nodes, category_bits, numbers, with_codes
from whybox.trees.libraries import Unsupported


def read_xgboost(estimator: Any) -> Ensemble:
    import treelite

    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        raise Unsupported("its booster is not made of trees")
    levels = _levels(booster)
    # The scikit-learn wrapper stops at the best round. A bare Booster predicts with all of them.
    if booster is not estimator and booster.attr("best_iteration") is not None:
        booster = booster[: booster.best_iteration + 1]
    try:
        if levels:  # Treelite refuses a model that carries its levels, which `_prepare` applies instead
            document = json.loads(booster.save_raw("json"))
            boosting = document["learner"]["gradient_booster"]
            boosting.get("gbtree", boosting)["model"].pop("cats", None)
            model = treelite.frontend.from_xgboost_json(json.dumps(document))
        else:
            model = treelite.frontend.from_xgboost(booster)
    except treelite.TreeliteError as error:
        raise Unsupported(f"Treelite cannot read it ({str(error).splitlines()[0]})") from error
    header: Any = model.get_header_accessor()
    if header.get_field("leaf_vector_shape").prod() > 1:
        raise Unsupported("its trees have a vector in each leaf")
    categories: list[np.ndarray] = []
    trees = [_tree(model.get_tree_accessor(number), categories) for number in range(model.num_tree)]
    missing = getattr(estimator, "missing", None)
    return Ensemble.of(
        trees,
        output=np.maximum(header.get_field("class_id"), header.get_field("target_id")),
        base=np.array(header.get_field("base_scores"), dtype=np.float64),
        categories=categories,
        prepare=partial(_prepare, missing=np.nan if missing is None else missing, levels=levels),
        precision=1e-5,
    )


def _tree(tree: Any, categories: list[np.ndarray]) -> Nodes:
    left, right = tree.get_field("cleft"), tree.get_field("cright")
    # XGBoost tests `value < threshold`, which is `<=` the next number below.
    threshold = np.nextafter(tree.get_field("threshold").astype(np.float64), -np.inf)
    rule = tree.get_field("default_left") * np.uint8(MISSING_LEFT)
    if len(codes := tree.get_field("category_list")):
        left, right = left.copy(), right.copy()
        starts, ends = tree.get_field("category_list_begin"), tree.get_field("category_list_end")
        for node in np.flatnonzero(tree.get_field("node_type") == 2):  # here members go right, so the sides swap
            left[node], right[node] = right[node], left[node]
            rule[node], threshold[node] = CATEGORY + (rule[node] ^ MISSING_LEFT), len(categories)
            categories.append(category_bits(codes[starts[node] : ends[node]]))
    column, cover, value = (tree.get_field(name) for name in ("split_index", "sum_hess", "leaf_value"))
    return Nodes(left, right, column, threshold, rule, cover, value[:, None])


def _levels(booster: Any) -> dict[int, list[Any]]:
    if "c" not in (booster.feature_types or ()):
        return {}
    stored = booster.get_categories(export_to_arrow=True)
    pairs = [] if stored.empty() else stored.to_arrow()
    return {place: levels.to_pylist() for place, (_, levels) in enumerate(pairs) if levels is not None}


def _prepare(X: Any, missing: float, levels: dict[int, list[Any]]) -> np.ndarray:
    if sparse.issparse(X):  # what a sparse matrix leaves out is missing, not zero
        stored = X.tocoo()
        X = np.full(X.shape, np.nan, dtype=np.float32)
        X[stored.row, stored.col] = stored.data
    elif isinstance(X, pd.DataFrame) and levels:
        X = with_codes(X, levels)
    X = numbers(X, np.float32)
    return X if np.isnan(missing) else np.where(np.float32(missing) == X, np.nan, X)
