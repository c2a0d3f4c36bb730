import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trees import oracle, zoo

from whybox import Explainer

random_models = given(
    seed=st.integers(0, 10_000),
    task=st.sampled_from(["regression", "binary", "multiclass"]),
    depth=st.integers(1, 9),
)


def fitted(family, grouped, seed, task, depth):
    X, y = zoo.table(seed, missing=family != "boosting", task=task)
    model = zoo.estimator(family, task, max_depth=min(depth, 7) if family == "catboost" else depth, random_state=seed)
    if grouped:
        return zoo.one_hot(model).fit(X, y), X
    X = zoo.numeric(X).set_axis(["x0", "x1", "x2", "x3"], axis=1)
    return model.fit(X, y), X


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("family", zoo.FAMILIES)
@settings(max_examples=6)
@random_models
def test_both_definitions_match_the_enumeration_of_coalitions(family, grouped, seed, task, depth):
    model, X = fitted(family, grouped, seed, task, depth)
    background, rows = X[:70], X[100:]  # more than one word of background, and more than one set of lanes
    row = int(rows.isna().any(axis=1).argmax())

    explainer = Explainer(model, background)
    assert explainer.engine.path == "tree", explainer.engine.reason
    game = oracle.interventional(lambda mix: zoo.margin(model, mix), rows.iloc[[row]], background)
    base, values, pairs = oracle.shapley(game, 4)
    result = explainer.shap(rows)
    zoo.assert_close(result.base_values, base, model)
    zoo.assert_close(result.values[row], values, model)
    zoo.assert_close(explainer.shap_interactions(rows).values[row], pairs, model)
    zoo.assert_close(result.values.sum(axis=1) + result.base_values, zoo.margin(model, rows), model)

    explainer = Explainer(model)
    result, interactions = explainer.shap(rows), explainer.shap_interactions(rows)
    encoded = model[0].transform(rows) if grouped else rows.to_numpy()
    owners = [1, 1, 1, 1, 0, 2, 3] if grouped else range(4)
    for position in (row, len(rows) - 1):
        game = oracle.path_dependent(model[-1] if grouped else model, encoded[position], owners)
        _, values, pairs = oracle.shapley(game, 4)
        zoo.assert_close(result.values[position], values, model)
        zoo.assert_close(interactions.values[position], pairs, model)
    zoo.assert_close(result.values.sum(axis=1) + result.base_values, zoo.margin(model, rows), model)


@pytest.mark.parametrize("family", zoo.FAMILIES)
@settings(max_examples=4)
@random_models
def test_replacing_columns_matches_predicting_the_changed_rows(family, seed, task, depth):
    model, X = fitted(family, True, seed, task, depth + 4)
    explainer = Explainer(model, X)
    rows = X[:40]
    bound, rng = explainer.engine.bind(rows), np.random.default_rng(seed)
    zoo.assert_close(bound.raw, zoo.margin(model, rows), model)
    for columns, replacements, indices in [
        (["kind"], None, rng.integers(40, size=(3, 40))),
        (["c", "a"], X[["a", "c"]], rng.integers(len(X), size=(2, 40))),
        (["a", "kind"], X[["kind", "a"]][50:120], np.arange(70)[:, None]),
    ]:
        changed = rows.iloc[np.tile(np.arange(40), len(indices))].reset_index(drop=True)
        for name in columns:
            source = (rows if replacements is None else replacements)[name]
            changed[name] = source.array.take(np.broadcast_to(indices, (len(indices), 40)).ravel())
        expected = zoo.margin(model, changed).reshape(len(indices), 40, -1)
        zoo.assert_close(bound.replaced(columns, replacements, indices), expected, model)
