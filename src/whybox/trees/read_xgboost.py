"""XGBoost's models, through Treelite, which knows each objective's intercept and DART's weights."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, Ensemble, Nodes, category_bits, numbers, with_codes
from whybox.trees.libraries import Unsupported


def used_booster(estimator: Any) -> Any:
    """The trees that `predict` uses. The scikit-learn wrapper stops at the best round, and a bare Booster does not."""
    if not hasattr(estimator, "get_booster"):
        return estimator
    booster = estimator.get_booster()
    return booster if booster.attr("best_iteration") is None else booster[: booster.best_iteration + 1]


def read_xgboost(estimator: Any) -> Ensemble:
    import treelite

    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        raise Unsupported("its booster is not made of trees")
    levels, booster = stored_levels(booster), used_booster(estimator)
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
    nodes, sizes, categories = _nodes([model.get_tree_accessor(number) for number in range(model.num_tree)])
    missing = getattr(estimator, "missing", None)
    return Ensemble.of(
        [nodes],
        sizes=sizes,
        output=np.maximum(header.get_field("class_id"), header.get_field("target_id")),
        base=np.array(header.get_field("base_scores"), dtype=np.float64),
        categories=categories,
        prepare=partial(_prepare, missing=np.nan if missing is None else missing, levels=levels),
        precision=1e-5,
    )


def _nodes(trees: list[Any]) -> tuple[Nodes, list[int], list[np.ndarray]]:
    """All trees' nodes, each tree's size, and the sets of categories."""
    names = "cleft", "cright", "split_index", "threshold", "default_left", "sum_hess", "leaf_value", "node_type"
    fields = [[tree.get_field(name) for tree in trees] for name in names]
    left, right, column, threshold, missing_left, cover, value, kind = map(np.concatenate, fields)
    # XGBoost tests `value < threshold`, which is `<=` the next number below.
    threshold = np.nextafter(threshold.astype(np.float64), -np.inf)
    rule, sizes, categories = missing_left * np.uint8(MISSING_LEFT), list(map(len, fields[0])), []
    if (is_set := kind == 2).any():  # here members go right, so the sides swap
        left[is_set], right[is_set] = right[is_set], left[is_set]
        rule[is_set], threshold[is_set] = CATEGORY + (rule[is_set] ^ MISSING_LEFT), np.arange(is_set.sum())
        for tree, kinds in zip(trees, fields[-1], strict=True):
            codes, starts, ends = (tree.get_field(f"category_list{part}") for part in ("", "_begin", "_end"))
            categories += [category_bits(codes[starts[node] : ends[node]]) for node in np.flatnonzero(kinds == 2)]
    return Nodes(left, right, column, threshold, rule, cover, value[:, None]), sizes, categories


def stored_levels(booster: Any) -> dict[int, list[Any]]:
    """The training levels of the categorical columns, by position. XGBoost stores them since version 3.1."""
    if "c" not in (booster.feature_types or ()):
        return {}
    stored = booster.get_categories(export_to_arrow=True)
    pairs = [] if stored.empty() else stored.to_arrow()
    return {
        place: list(levels.to_numpy(zero_copy_only=False))
        for place, (_, levels) in enumerate(pairs)
        if levels is not None
    }


def _prepare(X: Any, missing: float, levels: dict[int, list[Any]]) -> np.ndarray:
    if sparse.issparse(X):  # what a sparse matrix leaves out is missing, not zero
        stored = X.tocoo()
        X = np.full(X.shape, np.nan, dtype=np.float32)
        X[stored.row, stored.col] = stored.data
    elif isinstance(X, pd.DataFrame) and levels:
        X = with_codes(X, levels)
    X = numbers(X, np.float32)
    return X if np.isnan(missing) else np.where(np.float32(missing) == X, np.nan, X)
