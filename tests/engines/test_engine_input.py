"""What an Explainer takes, what it refuses, and what its SHAP results offer."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import vl_convert
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from trees import zoo

from whybox import Explainer, InputError, cross_validate
from whybox.report.charts import specification

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "c"], index=np.arange(40)[::-1])
MODEL = LinearRegression().fit(X, X @ [1, 2, 3])


@pytest.mark.parametrize(
    ("fitted_on", "given", "names"),
    [
        (X, X.to_numpy(), ("a", "b", "c")),
        (X.to_numpy(), X, ("a", "b", "c")),
        (X.to_numpy(), X.to_numpy().tolist(), ("x0", "x1", "x2")),
        (X.set_axis([5, 6, 7], axis=1), X.set_axis([5, 6, 7], axis=1), ("5", "6", "7")),
    ],
)
def test_frames_and_arrays_in_any_combination(fitted_on, given, names):
    result = Explainer(LinearRegression().fit(fitted_on, X @ [1, 2, 3]), given).shap(given)
    assert result.feature_names == names
    np.testing.assert_allclose(result.values[..., 0], (X - X.mean()) * [1, 2, 3])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Explainer(LinearRegression(), X), "not fitted"),
        (lambda: Explainer("model", X), "neither `predict`"),
        (lambda: Explainer(LinearRegression().fit(X, X), X), "3 targets"),
        (lambda: Explainer(MODEL).shap(X), "background=X_train"),
        (lambda: Explainer(MODEL, X).shap(X[["a", "c"]]), "needs the columns 'b'"),
        (lambda: Explainer(MODEL, X).shap(X[:0]), "no rows"),
        (lambda: Explainer(MODEL, X).shap(np.ones(3)), "shape"),
        (lambda: Explainer(MODEL, X).shap(np.ones((2, 4))), "takes 3 columns"),
        (lambda: Explainer(MODEL, X).shap(X[["a", "b", "c", "a"]]), "more than one column named 'a'"),
        (lambda: Explainer(MODEL, X).shap(X.assign(b=np.nan)), "'b'"),
        (lambda: Explainer(MODEL, X)._adapter.encoded_target([1, None]), "missing in 1 rows"),
        (lambda: Explainer(MODEL, X).affordable_rows("shop"), "Did you mean 'shap'"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


def test_truth_takes_the_models_classes_or_their_display_names():
    explainer = Explainer(LogisticRegression().fit(X, (X.a > 0) * 7), X, class_names=["stay", "leave"])
    assert explainer._adapter.outputs == ("leave",)
    assert (
        explainer._adapter.encoded_target([7, 0]).tolist()
        == explainer._adapter.encoded_target(pd.Series(["leave", "stay"])).tolist()
        == [1, 0]
    )
    with pytest.raises(InputError, match="y holds '3'"):
        explainer._adapter.encoded_target([0, 3])


def test_the_result_as_a_table_and_for_the_shap_package():
    explainer = Explainer(MODEL, X)
    result = explainer.shap(X)
    assert result.frame().set_index(["row", "feature"]).shap[4, "c"] == result.values[4, 2, 0]
    assert len(explainer.shap_interactions(X).frame()) == 40 * 9
    np.testing.assert_allclose(result.mean_abs(np.eye(40)[3]), np.abs(result.values[3]))
    explanation = result.to_shap()
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, MODEL.predict(X))


def test_charts_draw_hostile_names_and_stay_small():
    rows, y = zoo.table(rows=3000, task="multiclass")
    rows = rows.rename(columns={"a": "a.b[0]", "b": "<b>\"$x$'"}).assign(
        **{f"noise {n}": rows.c * n for n in range(20)}
    )
    explainer = Explainer(zoo.one_hot(zoo.estimator("lightgbm", "multiclass")).fit(rows, y))
    values = explainer.shap(rows)
    for result, kind in [
        (values, "bar"),
        (values, "beeswarm"),
        (replace(values, data=None), "beeswarm"),
        (explainer.shap_interactions(rows[:50]), "matrix"),
    ]:
        spec = specification(result, kind)
        assert len(json.dumps(spec)) < 60_000
        assert "a.b[0]" in vl_convert.vegalite_to_svg(spec)


def test_without_a_background_the_first_rows_that_the_model_takes_choose_the_engine():
    explainer = Explainer(MODEL)
    with pytest.raises(InputError, match="not known yet"):
        explainer.affordable_rows("shap")
    with pytest.raises(InputError, match="needs the columns 'b'"):
        explainer.response(X[["a", "c"]])
    assert not hasattr(explainer, "engine")
    np.testing.assert_allclose(explainer.response(X)[:, 0], MODEL.predict(X))
    engine = explainer.engine
    explainer.response(X[:2])
    assert (explainer.engine, engine.path, explainer.background) == (engine, "linear", None)


def test_refits_may_be_models_or_their_explainers():
    refits = [LinearRegression().fit(X[k::2], X.a[k::2] ** 2) for k in range(2)]
    bare, wrapped = (
        Explainer(MODEL).marginal_effects(X, refits=given).frame() for given in (refits, list(map(Explainer, refits)))
    )
    pd.testing.assert_frame_equal(bare, wrapped)
    assert (bare.fit_error > 0).all()


def test_cross_validation_keeps_the_callers_index():
    rows = X.set_axis(np.arange(len(X)) ** 2)
    model = make_pipeline(FunctionTransformer(lambda part: part.index.to_frame()), LinearRegression())
    board = cross_validate({"index": model}, rows, 2.0 * rows.index, cv=2).frame().set_index("model")
    assert board.cv_mean["index"] == pytest.approx(0, abs=1e-6)
