"""The linear and general paths, and the look through pipelines."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from trees import oracle, zoo

from whybox import Explainer


def encoded(estimator):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    return make_pipeline(
        make_column_transformer((preprocessing.OneHotEncoder(), ["kind"]), remainder=numbers), estimator
    )


def assert_matches_enumeration(model, X, predict):
    explainer = Explainer(model, X[:7])
    base, values, pairs = oracle.shapley(oracle.interventional(predict, X[10:11], X[:7]), X.shape[1])
    result = explainer.shap(X[9:11])
    zoo.assert_close(result.base_values, base, None)
    zoo.assert_close(result.values[1], values, None)
    zoo.assert_close(explainer.shap_interactions(X[9:11]).values[1], pairs, None)

    names, indices = list(X.columns[:2]), np.array([[2, 0, 1], [1, 1, 1]])
    bound = explainer.engine.bind(X[:3])
    for replacements in (None, X[20:23][names]):
        changed = X.iloc[[0, 1, 2] * 2].reset_index(drop=True)
        for name in names:
            changed[name] = (X if replacements is None else replacements)[name].array.take(indices.ravel())
        zoo.assert_close(bound.replaced(names, replacements, indices), np.reshape(predict(changed), (2, 3, -1)), None)
    return explainer


@pytest.mark.parametrize(
    ("estimator", "task", "path", "scale"),
    [
        (linear_model.Ridge(), "regression", "linear", "prediction"),
        (linear_model.LogisticRegression(), "binary", "linear", "log-odds"),
        (linear_model.LogisticRegression(), "multiclass", "linear", "pre-softmax score"),
        (LinearSVC(), "binary", "linear", "decision score"),
        (DummyRegressor(), "regression", "linear", "prediction"),
        (DummyClassifier(), "multiclass", "linear", "probability"),
        (SVC(), "binary", "general", "decision score"),
        (SVC(kernel="linear"), "multiclass", "general", "decision score"),  # its coefficients are for pairs of classes
        (KNeighborsClassifier(), "multiclass", "general", "probability"),
    ],
)
def test_each_model_takes_its_path_and_matches_enumeration(estimator, task, path, scale):
    X, y = zoo.table(task=task, rows=100)
    model = encoded(estimator).fit(X, y)
    explainer = assert_matches_enumeration(model, X, lambda mix: zoo.margin(model, mix))
    assert (explainer.engine.path, explainer._adapter.raw_scale) == (path, scale)


def test_a_glm_adds_up_on_the_log_scale():
    X, y = zoo.table()
    model = encoded(linear_model.PoissonRegressor()).fit(X, np.abs(y))
    assert assert_matches_enumeration(model, X, lambda mix: np.log(model.predict(mix))).engine.path == "linear"
    assert Explainer(model, X, target="claims").shap(X).scale == "log of claims"


def test_any_object_that_predicts_gets_its_dtypes_back():
    X = zoo.table(rows=30)[0].assign(
        a=pd.date_range("2020-01-01", periods=30, freq="41D", tz="UTC"), b=pd.array([1, None, 3] * 10, dtype="Int64")
    )

    class Duck:
        classes_ = ("no", "yes")

        def predict_proba(self, rows):
            assert rows.dtypes.equals(X.dtypes)
            yes = (rows.a.dt.month / 12 * (rows.kind == "p") + rows.b.fillna(0) / 3).to_numpy(dtype=float) / 2
            return np.column_stack([1 - yes, yes])

    explainer = assert_matches_enumeration(Duck(), X, lambda mix: Duck().predict_proba(mix)[:, 1])
    assert explainer._adapter.outputs == ("yes",)


def test_many_features_are_estimated_by_seeded_permutations():
    class Pairs:
        """An order and its reverse give exact values where no more than two features interact."""

        def predict(self, rows):
            return rows[:, 0] * rows[:, 1] + rows[:, 2] + rows[:, 3] * rows[:, 4] * rows[:, 5]

    X = np.random.default_rng(0).normal(size=(3, 14))
    explainer = Explainer(Pairs(), np.zeros((2, 14)))
    np.random.seed(5)  # noqa: NPY002
    result = explainer.shap(X, seed=1)
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002
    assert ("estimated by permutation" in result.method, result.seed) == (True, 1)
    half = X[:, 0] * X[:, 1] / 2
    np.testing.assert_allclose(result.values[:, :3, 0], np.column_stack([half, half, X[:, 2]]))
    np.testing.assert_allclose(result.values.sum(axis=(1, 2)), Pairs().predict(X))
    np.testing.assert_array_equal(explainer.shap(X[::-1], seed=1).values[::-1], result.values)
    assert not np.array_equal(explainer.shap(X, seed=2).values, result.values)
    assert explainer.affordable_rows("interactions") == 0 < explainer.affordable_rows("shap")
    with pytest.raises(ValueError, match="limit is 12 features"):
        explainer.shap_interactions(X)


@pytest.mark.parametrize(
    ("transformer", "owners"),
    [
        (preprocessing.KBinsDiscretizer(2, strategy="uniform"), [0, 0, 1, 1, 2, 2]),
        (preprocessing.SplineTransformer(n_knots=2, degree=1), [0, 0, 1, 1, 2, 2]),
        (make_union(preprocessing.FunctionTransformer(np.tanh), preprocessing.RobustScaler()), [0, 1, 2, 0, 1, 2]),
        (make_column_transformer((preprocessing.PolynomialFeatures(), ["c"]), ("passthrough", ["a"])), [2, 2, 2, 0]),
        (make_pipeline("passthrough", SelectKBest(f_regression, k=1)), [1]),
        (PCA(2), None),
        (preprocessing.Normalizer(), None),
        (preprocessing.PolynomialFeatures(), None),
        (preprocessing.FunctionTransformer(lambda X: X.assign(a=X.a * X.b)), None),
    ],
)
def test_looking_through_transformers(transformer, owners):
    X = zoo.table(missing=False)[0].drop(columns="kind")
    model = make_pipeline(transformer, DecisionTreeRegressor(max_depth=4)).fit(X, 3 * X.b + X.a * X.c)
    explainer = assert_matches_enumeration(model, X, model.predict)
    assert explainer.engine.path == "tree"
    assert owners == (explainer.encoding and explainer.encoding.owners.tolist())


class Declaring(TransformerMixin, BaseEstimator):
    def __init__(self, claim):
        self.claim = claim

    def fit(self, X, y=None):
        self.encoded_from_ = self.claim
        return self

    def transform(self, X):
        return np.column_stack([X.c, X.kind == "p", X.kind == "s", X.a])


@pytest.mark.parametrize(
    ("claim", "path"), [(["c", "kind", "kind", "a"], "tree"), (["a", "kind", "kind", "c"], "general")]
)
def test_a_transformer_can_declare_its_columns_and_is_checked(claim, path):
    X, y = zoo.table()
    model = make_pipeline(Declaring(claim), DecisionTreeRegressor(max_depth=4)).fit(X, y)
    explainer = assert_matches_enumeration(model, X, model.predict)
    assert explainer.engine.path == path
    if path == "tree":
        assert explainer.encoding.names == ("c", "kind[0]", "kind[1]", "a")


def test_a_search_is_explained_by_its_best_model():
    X, y = zoo.table()
    search = GridSearchCV(encoded(linear_model.Ridge()), {"ridge__alpha": [1, 9]}, cv=2).fit(X, y)
    assert assert_matches_enumeration(search, X, search.predict).engine.path == "linear"


def test_levels_of_the_rows_and_the_background_may_differ():
    X, y = zoo.table(missing=False, task="binary")
    model = encoded(SVC()).fit(X, y)
    explainer, rows = Explainer(model, X[:5]), X[X.kind == "s"][:2]
    recast = rows.assign(kind=pd.Categorical(["s", "s"]))
    np.testing.assert_array_equal(explainer.shap(recast).values, explainer.shap(rows).values)
