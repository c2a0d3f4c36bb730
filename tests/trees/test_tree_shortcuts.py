"""The engine picks among several ways by the size of the job. Each must give what the model itself gives."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor
from trees import oracle, zoo

from whybox import Explainer
from whybox.explain.engines import input_columns, tree
from whybox.explain.importance import shuffling
from whybox.trees import paths, prediction, replacements, threads

ROWS = 333  # several words, and a part of one
MODELS = {
    "small": ("lightgbm", {"n_estimators": 12}),
    "large": ("forest", {}),
    "small and large": ("xgboost", {"n_estimators": 12, "max_depth": 9, "gamma": 0.05, "min_child_weight": 0}),
    "symmetric": ("catboost", {"n_estimators": 6, "max_depth": 8}),
    "stumps": ("lightgbm", {"n_estimators": 13, "num_leaves": 2}),  # symmetric too, but with a tree for each class
    "levels": ("lightgbm", {"n_estimators": 12, "min_data_per_group": 1, "max_cat_to_onehot": 1}),
    "zero is missing": ("lightgbm", {"n_estimators": 12, "zero_as_missing": True}),
}
LIMITS = {
    "blocks": (tree, {"REPLACED_ROWS": 100}),
    "packed and thinned": (
        tree,
        {"REPLACED_ROWS": 100, "UNPACKED_BYTES": 0, "THINNED_BYTES": 0, "REPLACEMENT_BYTES": 0},
    ),
    "no kept starts": (tree, {"START_BYTES": 0, "START_BYTES_PER_CELL": 0}),
    "no scans": (prediction, {"MAX_SCANNED_LEAVES": 0}),
    "few sets at once": (prediction, {"SETS_AT_ONCE": 3}),
    "no merged replacements": (replacements, {"MAX_CODES": 0}),
}


def fitted(name, task, seed=0):
    family, parameters = MODELS[name]
    X, y = zoo.table(seed, rows=1200, task=task)
    X = X if name == "levels" else zoo.numeric(X)
    return zoo.estimator(family, task, **parameters).fit(X, y), X


def changed(rows, names, sources, indices):
    table = rows.iloc[np.tile(np.arange(len(rows)), len(indices))].reset_index(drop=True)
    for name in names:
        table[name] = sources[name].array.take(np.broadcast_to(indices, (len(indices), len(rows))).ravel())
    return table


def questions(X, rng):
    """Shuffles, grids and other rows, of one column and of several."""
    for names in (["a"], ["c"], ["kind"], ["b", "kind"], ["c", "a"]):
        yield names, None, rng.integers(ROWS, size=(1, ROWS))
        yield names, None, rng.integers(ROWS, size=(11, ROWS))
        yield names, X[names][ROWS:], rng.integers(len(X) - ROWS, size=(2, ROWS))
        yield names, X[names][-70:], rng.permutation(70)[:, None]


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000), task=st.sampled_from(["regression", "multiclass"]))
def test_every_way_to_replace_columns_gives_the_same_bits_and_the_models_answer(name, seed, task):
    model, X = fitted(name, task, seed)
    asked = list(questions(X, np.random.default_rng(seed)))

    def answers():
        bound = Explainer(model, X).engine.bind(X[:ROWS])
        return [bound.replaced(*question) for question in asked]

    usual = answers()
    for (names, sources, indices), found in zip(asked, usual, strict=True):
        expected = zoo.margin(model, changed(X[:ROWS], names, X if sources is None else sources, indices))
        zoo.assert_close(found.reshape(expected.shape), expected, model)
    for label, (module, limits) in LIMITS.items():
        with mock.patch.multiple(module, **limits):
            for found, wanted in zip(answers(), usual, strict=True):
                np.testing.assert_array_equal(found, wanted, err_msg=label)


@pytest.mark.parametrize(
    ("name", "one_by_one"), [("small", "add_by_words"), ("symmetric", "add_by_words"), ("large", "add_by_walking")]
)
def test_the_questions_above_take_every_way(name, one_by_one, monkeypatch):
    model, X = fitted(name, "regression")
    bound = Explainer(model, X).engine.bind(X[:ROWS])
    ways = {way: mock.Mock(wraps=getattr(prediction, way)) for way in ("scan", one_by_one)}
    for way, watched in ways.items():
        monkeypatch.setattr(prediction, way, watched)
    for question in questions(X, np.random.default_rng(0)):
        bound.replaced(*question)
    assert all(watched.called for watched in ways.values())


@pytest.mark.parametrize("name", ["small", "symmetric", "zero is missing"])
def test_infinite_replacements_are_not_taken_for_missing_values(name):
    model, X = fitted(name, "regression")
    sources = pd.DataFrame({"c": [np.inf, np.nan, -np.inf, 0.0, 1e-40, 1e30, -0.0]})
    indices = np.arange(len(sources))[:, None]
    found = Explainer(model, X).engine.bind(X[:ROWS]).replaced(["c"], sources, indices)
    zoo.assert_close(found.reshape(-1, 1), zoo.margin(model, changed(X[:ROWS], ["c"], sources, indices)), model)


def test_a_huge_leaf_does_not_round_the_small_ones_away():
    X = pd.DataFrame({"a": np.arange(200.0), "b": np.arange(200) % 7.0})
    y = np.where(X.a == 199, 1e18, (1 + X.a + X.b) / 3000)
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    engine, indices = Explainer(model, X).engine, np.random.default_rng(0).integers(200, size=(4, 200))
    assert engine.path == "tree"
    np.testing.assert_allclose(engine.raw(X)[:, 0], model.predict(X), rtol=1e-12)
    found = engine.bind(X).replaced(["a"], None, indices)
    np.testing.assert_allclose(found.ravel(), model.predict(changed(X, ["a"], X, indices)), rtol=1e-12)


def test_an_infinite_leaf_takes_the_general_path():
    X = np.arange(600.0)[:, None]
    model = DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0])
    model.tree_.value[-1] = np.inf
    assert "not finite" in Explainer(model, X[:100]).engine.reason


@pytest.mark.parametrize("background_rows", [1, 100, 300])
def test_dropping_rows_in_deep_trees_loses_no_credit(background_rows):
    X, y = zoo.table(rows=1500)
    X = zoo.numeric(X)
    model = zoo.estimator("forest", n_estimators=2).fit(X, y)
    assert min(member.get_n_leaves() for member in model.estimators_) > paths.MANY_LEAVES
    background, rows = X[-background_rows:], X[:200]
    explainer = Explainer(model, background)
    values, pairs = explainer.shap(rows).values, explainer.shap_interactions(rows).values
    for row in (0, 77, 199):
        _, *expected = oracle.shapley(oracle.interventional(model.predict, rows.iloc[[row]], background), 4)
        zoo.assert_close(values[row], expected[0], model)
        zoo.assert_close(pairs[row], expected[1], model)
    zoo.assert_close(values.sum(axis=1)[:, 0], model.predict(rows) - model.predict(background).mean(), model)


def test_shuffles_scored_on_threads_give_the_same_importance(monkeypatch):
    model, X = fitted("small", "binary")
    y = zoo.table(rows=1200, task="binary")[1]
    expected = Explainer(model).permutation_importance(X, y).frame()
    monkeypatch.setattr(shuffling, "MIN_FOR_THREADS", 0)
    monkeypatch.setattr(threads, "_chosen", 3)
    pd.testing.assert_frame_equal(Explainer(model).permutation_importance(X, y).frame(), expected, check_exact=True)


@pytest.mark.parametrize("rows", [10, 2 * input_columns.COPIED_ROWS + 1])
def test_a_result_keeps_its_own_copy_of_an_array(rows):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    before = X.copy()
    result = Explainer(DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0])).shap(X)
    X[:] = 0
    np.testing.assert_array_equal(result.data, before)
