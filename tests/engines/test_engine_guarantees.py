"""What holds for every method on every kind of model: nothing is changed, and the numbers are the model's own."""

import pickle
from copy import deepcopy
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from trees import zoo

import whybox
from whybox import Explainer, InputError


def square_a(rows):
    rows["a"] = rows["a"] ** 2
    return rows


def add_column(rows):
    rows["ratio"] = rows["a"] * rows["b"]
    return rows


class Scribbler(RegressorMixin, BaseEstimator):
    """Wipes the array beneath its input."""

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        cells = np.asarray(X)
        answer = cells[:, 0] * cells[:, 1] + cells[:, 2]
        cells.flags.writeable = True
        cells[:] = 0
        return answer


class Shielded:
    """The same model behind a copy, which makes it harmless."""

    def __init__(self, model):
        self.model = model

    def predict(self, X):
        return self.model.predict(deepcopy(X))


def in_place(estimator):
    return make_pipeline(StandardScaler(copy=False), estimator)


MODELS = {
    "overwrites": ("regression", lambda: make_pipeline(FunctionTransformer(square_a), LinearRegression())),
    "adds a column": ("regression", lambda: make_pipeline(FunctionTransformer(add_column), LinearRegression())),
    "scribbles": ("regression", Scribbler),
    "linear in place": ("regression", lambda: in_place(LinearRegression())),
    "tree in place": ("binary", lambda: in_place(zoo.estimator("tree", "binary", max_depth=3))),
    "threshold in place": ("binary", lambda: FixedThresholdClassifier(in_place(LogisticRegression()), threshold=0.3)),
    "lightgbm": ("multiclass", lambda: zoo.estimator("lightgbm", "multiclass")),
    "xgboost": ("binary", lambda: zoo.estimator("xgboost", "binary")),
    "catboost": ("multiclass", lambda: zoo.estimator("catboost", "multiclass")),
}


def fitted(name, seed, as_array=False):
    task, make = MODELS[name]
    X, y = zoo.table(seed, rows=90, missing=False, task=task)
    X = pd.DataFrame(X[["a", "b", "c"]].to_numpy() * 3 + 1, columns=["a", "b", "c"])  # one block, which NumPy can view
    X = X.to_numpy().copy() if as_array else X
    return make().fit(deepcopy(X), y), X, y.copy()


def calls(X, y, weights, report=None):
    """The arguments for every public method."""
    weighted, halves = {"weights": weights}, pd.Series(np.arange(len(y)) % 2)
    return {
        **dict.fromkeys(
            ("response", "decisions", "shap", "shap_interactions", "explain_row", "stacked_force", "reasons"),
            ((X,), {}),
        ),
        **dict.fromkeys(("model_importance", "tree_diagram"), ((X,), {})),
        **dict.fromkeys(("shap_importance", "ales", "typical_row", "marginal_effects"), ((X,), weighted)),
        **dict.fromkeys(("partial_dependence", "ale", "marginal_means", "shap_dependence"), ((X, 0), weighted)),
        **dict.fromkeys(("pair_dependence", "pair_ale"), ((X, 0, 1), weighted)),
        **dict.fromkeys(
            ("scores", "curves", "calibration", "confusion", "residuals", "coefficients", "r2_shares"),
            ((X, y), weighted),
        ),
        **dict.fromkeys(
            ("importance", "permutation_importance", "conditional_importance"), ((X, y), {"repeats": 2, **weighted})
        ),
        "replacement_importance": ((X, y), weighted),
        "partial_dependences": ((X,), {"points": 3, **weighted}),
        **dict.fromkeys(("segment_scores", "fairness"), ((X, y, halves), weighted)),
        "gap_parts": ((X, halves), weighted),
        "counterfactuals": ((X,), {"count": 1, "to": y[0] if len(set(y)) <= 3 else (np.median(y), None)}),
        "interaction_strength": ((X,), {"max_rows": 10, **weighted}),
        "interaction_dependence": ((X, 0, 1), {}),
        "what_if": ((X, {0: lambda column: np.negative(column, out=column)}), {}),
        "swap": ((X, [0]), {}),
        "lime": ((X,), {"samples": 50}),
        "affordable_rows": (("shap",), {}),
        "after": (("standardscaler", X), {}),
        "report": ((X, y, report), weighted),
    }


def test_every_public_method_is_covered():
    properties = {"model", "background", "class_names", "engine", "encoding"}
    assert set(calls(None, np.zeros(2), None)) | properties == {
        name for name in dir(Explainer(LinearRegression().fit([[0], [1]], [0, 1]))) if not name.startswith("_")
    }


def numbers_in(result):
    if isinstance(result, dict | tuple):
        return [n for part in (result.values() if isinstance(result, dict) else result) for n in numbers_in(part)]
    if is_dataclass(result):
        return numbers_in(tuple(getattr(result, field.name) for field in fields(result)))
    if isinstance(result, pd.DataFrame):
        result = result.select_dtypes("number").to_numpy(float)
    return np.ravel(result).tolist() if isinstance(result, np.ndarray) and result.dtype.kind in "fi" else []


@pytest.mark.parametrize(
    ("seed", "name", "as_array"),
    [*((seed, name, False) for seed, name in enumerate(MODELS)), (9, "scribbles", True), (10, "tree in place", True)],
)
def test_no_method_changes_its_inputs_or_what_the_explainer_keeps(seed, name, as_array, tmp_path):
    model, X, y = fitted(name, seed, as_array)
    background, weights = X[:6], np.random.default_rng(seed).integers(0, 4, len(y)).astype(float)
    given = (X, y, weights, background)
    before, stored = deepcopy(given), pickle.dumps(model)
    explainer = Explainer(model, background)
    first, refused = explainer.shap(X), set()
    for method, (arguments, options) in calls(X, y, weights, tmp_path / "report.html").items():
        try:
            getattr(explainer, method)(*arguments, **options)
        except InputError:
            refused.add(method)
        for now, then in zip((*given, explainer.background, first.data), (*before, before[3], before[0]), strict=True):
            np.testing.assert_array_equal(now, then, err_msg=method)
    of_some_models = {"coefficients", "r2_shares", "model_importance", "tree_diagram", "after"}
    of_other_task = {"residuals"} if explainer.class_names else {"decisions", "curves", "calibration", "confusion"}
    assert refused - of_some_models == of_other_task
    np.testing.assert_array_equal(explainer.shap(X).values, first.values)
    assert pickle.dumps(model) == stored
    assert all(array.flags.writeable for array in given if isinstance(array, np.ndarray))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["overwrites", "adds a column", "scribbles"])))
def test_a_model_that_writes_into_its_input_is_explained_as_one_that_does_not(seed, name):
    model, X, y = fitted(name, seed)
    shielded = Shielded(model)
    direct, behind = Explainer(model, X[:6]), Explainer(shielded, X[:6])
    for method in ("shap", "partial_dependences", "ales", "permutation_importance", "lime", "scores", "reasons"):
        arguments, options = calls(X, y, None)[method]
        found, expected = (numbers_in(getattr(each, method)(*arguments, **options)) for each in (direct, behind))
        assert found
        np.testing.assert_allclose(found, expected, atol=1e-9, err_msg=method)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS, 20)))
def test_scale_and_decisions_are_those_of_the_models_own_predict(seed, name):
    model, X, y = fitted(name, seed)
    explainer, own = Explainer(model, X[:6]), model.predict(X.copy()).ravel()
    values, reasons = explainer.shap(X), explainer.reasons(X).wide()
    added_up = explainer.engine.link.response(values.base_values + values.values.sum(axis=1))
    if not explainer.class_names:
        np.testing.assert_allclose([added_up[:, 0], reasons.prediction], [own, own], atol=1e-9)
        return
    np.testing.assert_allclose(
        added_up, model.predict_proba(X.copy())[:, -len(explainer._adapter.outputs) :], atol=1e-6
    )
    assert reasons.prediction.astype(int).tolist() == own.tolist()
    np.testing.assert_array_equal(explainer.confusion(X, y).values, metrics.confusion_matrix(y, own))


def test_rows_that_the_caller_changes_later_do_not_reach_the_explainer():
    model, X, _ = fitted("tree in place", 0)
    cells = X.to_numpy().copy()
    X, rows = pd.DataFrame(cells, columns=X.columns, copy=False), X.copy()
    explainer = Explainer(model, X)
    base = explainer.partial_dependence(X, "a", [0.0]).values
    cells *= -1
    assert not X.equals(rows)
    pd.testing.assert_frame_equal(explainer.background, rows)
    expected = model.predict_proba(X.assign(a=0.0).copy())[:, 1].mean()
    assert explainer.partial_dependence(X, "a", [0.0]).values[0, 0] == pytest.approx(expected) != base[0, 0]


def test_cross_validation_gives_each_call_its_own_rows():
    _, X, y = fitted("overwrites", 0)
    before = X.copy()
    models = {
        "writes": make_pipeline(FunctionTransformer(square_a), LinearRegression()),
        "copies": make_pipeline(FunctionTransformer(lambda rows: square_a(rows.copy())), LinearRegression()),
    }
    table = whybox.cross_validate(models, X, y, cv=2).frame().set_index("model")[["cv_mean", "train_mean"]]
    assert table.loc["writes"].tolist() == table.loc["copies"].tolist()
    pd.testing.assert_frame_equal(X, before)
