"""Inputs on which other tools' tree explainers went wrong. Each test is numbered after its kind of fault."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import Pool
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from trees import oracle, zoo

from whybox import Explainer, InputError


def assert_exact(model, X, rows=None, predict=None):
    """The tree path is taken, predicts `rows` as the model does, and shares out the first as enumeration does."""
    rows, predict = X if rows is None else rows, predict or (lambda mix: zoo.margin(model, mix))
    explainer = Explainer(model, X[:8])
    assert explainer.engine.path == "tree", explainer.engine.reason
    expected = np.reshape(predict(rows), (len(rows), -1))
    zoo.assert_close(explainer.engine.raw(explainer._adapter.table(rows)), expected, model)
    for result in (Explainer(model).shap(rows), explainer.shap(rows)):
        zoo.assert_close(result.values.sum(axis=1) + result.base_values, expected, model)
    _, values, pairs = oracle.shapley(oracle.interventional(predict, rows[:1], X[:8]), X.shape[1])
    zoo.assert_close(result.values[0], values, model)
    zoo.assert_close(explainer.shap_interactions(rows[:1]).values[0], pairs, model)
    return explainer


def numeric_table(**options):
    X, y = zoo.table(**options)
    return zoo.numeric(X), y


def rows_beside_thresholds(model, X, dtype):
    explainer = Explainer(model, X)
    forest = explainer.engine.forest
    at = forest.splits.threshold[: forest.trees.first_split[-1]].astype(dtype)
    columns = forest.columns[forest.splits.column[: len(at)]]
    up, down = np.nextafter(at, dtype(np.inf)), np.nextafter(at, dtype(-np.inf))
    values = np.concatenate([at, up, down, np.nextafter(up, dtype(np.inf)), (at.astype(float) + up) / 2])
    rows = np.repeat(X[:10].to_numpy(), len(values), axis=0)
    rows[np.arange(len(rows)), np.tile(columns, 50)] = np.tile(values, 10)
    return pd.DataFrame(rows, columns=X.columns)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", zoo.FAMILIES)
def test_01_02_rows_on_and_beside_every_threshold_in_both_precisions(family, dtype):
    X, y = numeric_table(missing=False)
    model = zoo.estimator(family, max_depth=3).fit(X, y)
    assert_exact(model, X, rows_beside_thresholds(model, X, dtype))


@pytest.mark.parametrize("sign", [1, -1])
def test_03_the_learned_direction_of_nan(sign):
    X, _ = numeric_table(missing=False)
    y = (sign * X.a > 0).astype(float)
    X.loc[(y > 0) & (X.index % 2 == 0), "a"] = np.nan
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert model.tree_.missing_go_to_left[0] == (sign < 0)
    assert_exact(model, X, X[X.a.isna()])


@pytest.mark.parametrize("family", [name for name in zoo.FAMILIES if name != "boosting"])
def test_04_nan_that_training_never_saw(family):
    X, y = numeric_table(missing=False)
    assert_exact(zoo.estimator(family).fit(X, y), X, X.mask(np.random.default_rng(0).random(X.shape) < 0.4))


def test_04_nan_is_refused_where_the_model_refuses_it():
    X, y = numeric_table(missing=False)
    with pytest.raises(InputError, match="missing values"):
        Explainer(zoo.estimator("boosting").fit(X, y), X).shap(X.assign(a=np.nan))


def test_05_zero_as_missing():
    X, y = numeric_table()
    assert_exact(zoo.estimator("lightgbm", zero_as_missing=True).fit(X, y + 5 * (X.b == 0)), X)


def test_06_a_custom_missing_marker():
    X, y = numeric_table()
    assert_exact(zoo.estimator("xgboost", missing=1e-8).fit(X.fillna(1e-8), y), X.fillna(1e-8))


def test_06_what_a_sparse_matrix_leaves_out_is_missing_for_xgboost():
    X, y = zoo.table()
    model = zoo.one_hot(zoo.estimator("xgboost"), sparse=True).fit(X, y)
    assert sparse.issparse(model[0].transform(X))
    assert_exact(model, X)


NATIVE = {
    "lightgbm": {"min_data_per_group": 1, "cat_smooth": 1, "max_cat_to_onehot": 1},
    "xgboost": {"enable_categorical": True, "max_cat_to_onehot": 1},
    "histogram": {},
    "catboost": {"cat_features": ["kind"], "one_hot_max_size": 255},
}


@pytest.mark.parametrize("family", NATIVE)
def test_07_09_native_categories_are_matched_by_label(family):
    X, y = zoo.table()
    if family != "catboost":
        X.loc[::9, "kind"] = np.nan
    model = zoo.estimator(family, **NATIVE[family]).fit(X, y)
    explainer = assert_exact(model, X)
    rows = X[X.kind.isin(["q", "s"])]
    recast = rows.assign(kind=pd.Categorical(rows.kind.astype(str), ["s", "q"]))
    assert np.abs(explainer.shap(rows).values[:, 1]).max() > 0.01
    np.testing.assert_array_equal(explainer.shap(recast).values, explainer.shap(rows).values)


@pytest.mark.parametrize("family", ["lightgbm", "histogram", "catboost"])
def test_07_a_level_that_training_never_saw(family):
    X, y = zoo.table()
    model = zoo.estimator(family, **NATIVE[family]).fit(X, y)
    rows = X.assign(kind=pd.Categorical(["new"] * len(X)))
    zoo.assert_close(Explainer(model, X).engine.raw(rows), zoo.margin(model, rows), model)


@pytest.mark.parametrize("family", ["lightgbm", "xgboost"])
def test_08_code_zero_and_three_hundred_levels(family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": pd.Categorical(np.arange(3000) % 300), "a": rng.normal(size=3000)})
    y = rng.normal(size=300)[X.kind.cat.codes] * (2 + X.a) + 9 * (X.kind == 0)
    assert_exact(zoo.estimator(family, max_bin=400, **NATIVE[family]).fit(X, y), X)


def test_10_columns_are_matched_by_name():
    X, y = zoo.table()
    explainer = assert_exact(zoo.estimator("histogram").fit(X, y), X)  # which moves `kind` to the front inside
    reordered = explainer.shap(X[X.columns[::-1]].assign(unused=1))
    assert reordered.feature_names == tuple(X.columns)
    np.testing.assert_array_equal(reordered.values, explainer.shap(X).values)


def test_11_an_intercept_for_each_class():
    X, y = numeric_table()
    assert_exact(zoo.estimator("xgboost", "multiclass").fit(X, np.digitize(y, [-2, 3])), X)


@pytest.mark.parametrize("family", ["xgboost", "lightgbm", "catboost"])
def test_12_early_stopping(family):
    X, y = numeric_table(task="multiclass")
    extra = {"xgboost": {"num_parallel_tree": 2}, "lightgbm": {}, "catboost": {}}[family]
    model = zoo.estimator(family, "multiclass", n_estimators=60, learning_rate=0.9, early_stopping_rounds=3, **extra)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])])
    assert len(assert_exact(model, X).engine.forest.trees.output) < 50 * (1 if family == "catboost" else 3)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [("xgboost", {"booster": "dart", "rate_drop": 0.5}), ("lightgbm", {"boosting_type": "dart", "skip_drop": 0})],
)
def test_13_dart(family, parameters):
    X, y = numeric_table()
    assert_exact(zoo.estimator(family, n_estimators=10, **parameters).fit(X, y), X)


def test_14_a_lightgbm_forest_averages():
    X, y = numeric_table()
    model = zoo.estimator("lightgbm", boosting_type="rf", subsample=0.6, subsample_freq=1).fit(X, y)
    assert_exact(model, X, predict=model.predict)


@pytest.mark.parametrize(
    ("family", "parameters", "reason"),
    [
        ("lightgbm", {"linear_tree": True}, "linear leaves"),
        ("catboost", {"cat_features": ["kind"]}, "counter features"),
    ],
)
def test_15_trees_that_cannot_be_reproduced_take_the_general_path(family, parameters, reason):
    X, y = zoo.table(missing=False)
    model = zoo.estimator(family, **parameters).fit(X, y)
    result = Explainer(model, X[:8]).shap(X[10:11])
    assert "general path" in result.method
    assert reason in result.notes[0]
    zoo.assert_close(
        result.values[0], oracle.shapley(oracle.interventional(model.predict, X[10:11], X[:8]), 4)[1], model
    )
    with pytest.raises(InputError, match=reason):
        Explainer(model).shap(X)


@pytest.mark.parametrize(
    ("family", "task", "parameters", "scale"),
    [
        ("lightgbm", "regression", {"objective": "poisson"}, "log of prediction"),
        ("xgboost", "regression", {"objective": "reg:gamma"}, "log of prediction"),
        ("catboost", "regression", {"objective": "Tweedie:variance_power=1.5"}, "log of prediction"),
        ("histogram", "regression", {"loss": "poisson"}, "log of prediction"),
        ("lightgbm", "regression", {"reg_sqrt": True}, "square root of prediction"),
        ("lightgbm", "binary", {"sigmoid": 0.7}, "log-odds / 0.7"),
        ("boosting", "binary", {"loss": "exponential"}, "log-odds / 2"),
        ("catboost", "binary", {"loss_function": "MultiClass"}, "log-odds"),
        ("lightgbm", "binary", {"objective": "multiclass", "num_class": 2}, "log-odds"),
        ("lightgbm", "multiclass", {"objective": "multiclassova"}, "log-odds"),
    ],
)
def test_16_17_the_link_recovers_the_prediction(family, task, parameters, scale):
    X, y = numeric_table(task=task, missing=False)
    model = zoo.estimator(family, task, **parameters).fit(X, np.abs(y) + 0.1 if task == "regression" else y)
    explainer = Explainer(model)
    result = explainer.shap(X)
    assert result.scale == scale
    response = explainer.engine.link.response(result.values.sum(axis=1) + result.base_values)
    expected = model.predict(X)[:, None] if task == "regression" else model.predict_proba(X)[:, -response.shape[1] :]
    np.testing.assert_allclose(response, expected, rtol=1e-5)


@pytest.mark.parametrize("family", zoo.FAMILIES)
@pytest.mark.parametrize(
    ("task", "outputs"), [("regression", ("prediction",)), ("binary", ("1",)), ("multiclass", ("0", "1", "2"))]
)
def test_18_one_shape_for_every_library(family, task, outputs):
    X, y = numeric_table(task=task, missing=False, rows=60)
    result = Explainer(zoo.estimator(family, task).fit(X, y)).shap(X[:3])
    assert (result.values.shape, result.base_values.shape) == ((3, 4, len(outputs)), (len(outputs),))
    assert result.output_names == outputs


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "tree", "histogram"])
def test_19_trees_of_one_leaf(family):
    X, _ = numeric_table()
    result = assert_exact(zoo.estimator(family).fit(X, np.full(len(X), 2.5)), X).shap(X)
    assert not result.values.any()
    np.testing.assert_allclose(result.base_values, 2.5)


def test_20_leaves_that_no_training_row_reached():
    X, y = numeric_table(rows=40)
    model = zoo.estimator("catboost", depth=6, langevin=True, diffusion_temperature=10).fit(X, y)
    assert (model.get_leaf_weights() == 0).any()
    rows = numeric_table(seed=1)[0]
    assert_exact(model, X, rows)
    expected = oracle.shapley(oracle.path_dependent(model, rows.to_numpy()[0], range(4)), 4)[1]
    zoo.assert_close(Explainer(model).shap(rows[:1]).values[0], expected, model)


def test_21_a_path_of_a_hundred_players():
    """One leaf of value 1 behind 100 tests, so the game is a product, whose Shapley values have a closed form."""
    X = np.vstack([np.eye(100), np.zeros((1, 100))])
    model = DecisionTreeRegressor().fit(X, X.sum(axis=1) == 0)
    assert model.get_depth() == 100
    against_ones = Explainer(model, np.ones((1, 100)))
    np.testing.assert_allclose(against_ones.shap(X[-1:]).values, 1 / 100, rtol=1e-9)
    np.testing.assert_allclose(against_ones.shap_interactions(X[-1:]).values[0, 3, 90], 1 / (2 * 99), rtol=1e-9)

    tested = model.tree_.feature[:100]
    shares = [np.polynomial.Polynomial([left / (left + 1), 1 / (left + 1)]) for left in range(100, 0, -1)]
    expected = [np.prod(shares[:n] + shares[n + 1 :]).integ()(1) * shares[n].coef[1] for n in (0, 50, 99)]
    explainer = Explainer(model)
    np.testing.assert_allclose(explainer.shap(X[-1:]).values[0, tested[[0, 50, 99]], 0], expected, rtol=1e-9)
    np.testing.assert_allclose(explainer.shap_interactions(X).values.sum(axis=2), explainer.shap(X).values, atol=1e-9)


def test_21_an_unbounded_tree_on_sparse_data():
    rng = np.random.default_rng(0)
    X = rng.random((165, 100)) * (rng.random((165, 100)) < 0.05)
    model = ExtraTreeRegressor(random_state=0).fit(X, rng.normal(size=165))
    for result in (Explainer(model).shap(X), Explainer(model, X).shap(X)):
        zoo.assert_close(result.values.sum(axis=1) + result.base_values, model.predict(X)[:, None], model)


def test_22_ninety_thousand_columns():
    X = np.zeros((4, 90_000))
    X[:, -1] = np.arange(4)
    model = RandomForestRegressor(3, random_state=0).fit(X, np.arange(4))
    values = Explainer(model, X).shap(X).values[..., 0]
    assert not values[:, :-1].any()
    zoo.assert_close(values[:, -1], model.predict(X) - model.predict(X).mean(), model)


def test_23_the_whole_background_is_used():
    X, y = numeric_table()
    model = zoo.estimator("lightgbm").fit(X, y)
    whole, first, second = (Explainer(model, part).shap(X[:20]) for part in (X, X[:150], X[150:]))
    assert whole.background_rows == 300
    zoo.assert_close(whole.values, (first.values + second.values) / 2, model)


def test_24_catboost_scale_and_bias():
    X, y = numeric_table()
    model = zoo.estimator("catboost").fit(X, y)
    model.set_scale_and_bias(0.5, 3.0)
    assert_exact(model, X)


def test_25_rounding_does_not_trip_the_check_but_a_real_missing_value_does():
    X, y = numeric_table()
    assert (
        Explainer(zoo.estimator("xgboost", n_estimators=200, max_depth=2).fit(X, 1e7 * y + 1e9), X).engine.path
        == "tree"
    )

    class Clipped(DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X).clip(max=2)

    engine = Explainer(Clipped(max_depth=4).fit(X, y), X).engine
    assert engine.path == "general"
    assert "its own prediction is 2 (the worst of 256 checked rows)" in engine.reason


@pytest.mark.parametrize(
    "parameters", [{"grow_policy": "Depthwise"}, {"grow_policy": "Lossguide"}, {"nan_mode": "Max"}]
)
def test_other_catboost_trees(parameters):
    X, y = numeric_table(task="multiclass")
    assert_exact(zoo.estimator("catboost", "multiclass", **parameters).fit(X, y), X)


def test_native_boosters_agree_with_their_libraries_own_contributions():
    X, y = zoo.table(task="binary")
    X = X.rename(columns={"a": "a name"})
    light = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 5)
    matrix = xgboost.DMatrix(X, y, enable_categorical=True)
    boosted = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 5)
    cat = zoo.estimator("catboost", "binary", depth=2).fit(zoo.numeric(X), y)
    for model, rows, own in [
        (light, X, light.predict(X, pred_contrib=True)),
        (boosted, X, boosted.predict(matrix, pred_contribs=True)),
        (cat, zoo.numeric(X), cat.get_feature_importance(Pool(zoo.numeric(X)), type="ShapValues")),
    ]:
        result = Explainer(model).shap(rows)
        assert (result.scale, result.feature_names) == ("log-odds", tuple(X.columns))
        zoo.assert_close(result.values[..., 0], own[:, :-1], model)
        zoo.assert_close(result.base_values, own[0, -1:], model)


def test_labels_that_pass_through_a_pipeline_to_catboost():
    X, y = zoo.table()
    passing = make_column_transformer(("passthrough", ["kind"]), remainder="passthrough")
    assert_exact(make_pipeline(passing, zoo.estimator("catboost", cat_features=[0], one_hot_max_size=9)).fit(X, y), X)
