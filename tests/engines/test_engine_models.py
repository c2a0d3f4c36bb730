"""Models with unusual outputs, and tables that are not plain pandas frames."""

from datetime import date
from enum import StrEnum

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from catboost import CatBoostRanker
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from trees import zoo

import whybox
from whybox import Explainer, InputError

LABELLED, AMOUNT = zoo.table(missing=False)
X, YES = LABELLED[["a", "b", "c"]], zoo.table(missing=False, task="binary")[1]
GRADE = zoo.table(missing=False, task="multiclass")[1]


def totals(result):
    return result.base_values + result.values.sum(axis=1)


@pytest.mark.parametrize(
    ("parameters", "y", "scale"),
    [
        ({"objective": "multi:softmax", "num_class": 3}, GRADE, "pre-softmax score"),
        ({"objective": "multi:softmax", "num_class": 2}, YES, "log-odds"),
        ({"objective": "binary:logitraw"}, YES, "log-odds"),
        ({"objective": "binary:hinge"}, YES, "decision score"),
    ],
)
def test_a_booster_that_predicts_no_probabilities_gets_its_true_scale(parameters, y, scale):
    model = xgboost.train({**parameters, "nthread": 1}, xgboost.DMatrix(X, y), 4)
    margin = model.predict(xgboost.DMatrix(X), output_margin=True).reshape(len(X), -1)
    margin = np.diff(margin) if margin.shape[1] == 2 else margin
    explainer = Explainer(model, X[:5])
    assert (explainer.engine.path, explainer._adapter.raw_scale) == ("tree", scale)
    assert (explainer._adapter.response_scale == "probability") == (scale in ("log-odds", "pre-softmax score"))
    np.testing.assert_allclose(totals(explainer.shap(X)), margin, atol=1e-5)
    chances = softmax(margin, axis=1) if margin.shape[1] == 3 else expit(margin)
    np.testing.assert_allclose(explainer.response(X), chances, atol=1e-5)
    own = margin[:, 0] > 0 if "logitraw" in parameters["objective"] else model.predict(xgboost.DMatrix(X))
    assert explainer.scores(X, y).values["accuracy"] == pytest.approx(accuracy_score(y, own))


def logistic_loss(y, margin):
    return expit(margin) - y, expit(margin) * expit(-margin)


@pytest.mark.parametrize(
    ("family", "objective"),
    [("lightgbm", logistic_loss), ("lightgbm", "regression"), ("xgboost", "binary:hinge")],
)
@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities or labels")  # the case that is tested
def test_scores_from_predict_proba_are_not_called_probabilities(family, objective):
    model = zoo.estimator(family, "binary", objective=objective).fit(X, YES)
    explainer = Explainer(model, X[:5])
    assert (explainer._adapter.raw_scale, explainer._adapter.response_scale) == ("decision score", "score from 0 to 1")
    found, own = explainer.scores(X, YES).values, model.predict(X)
    assert "log_loss" not in found
    assert found["accuracy"] == pytest.approx(accuracy_score(YES, own > 0))


def test_a_classifier_whose_probabilities_are_percentages_is_refused():
    class Percent(LogisticRegression):
        def predict_proba(self, X):
            return 100 * super().predict_proba(X)

    with pytest.raises(InputError, match="as probabilities"):
        Explainer(Percent().fit(X, YES), X)


def test_a_subclass_is_followed_also_where_the_checked_rows_do_not_show_it():
    class Floored(lightgbm.LGBMRegressor):
        def predict(self, X):
            return super().predict(X).clip(0.8)

    model = Floored(n_estimators=4, **zoo.LIGHTGBM).fit(X, AMOUNT)
    own = model.predict(X)
    assert (own == 0.8).any()
    np.testing.assert_allclose(totals(Explainer(model, X[own > 0.8][:5]).shap(X))[:, 0], own)


def test_own_importance_counts_only_the_trees_before_the_best_round():
    model = zoo.estimator("xgboost", n_estimators=200, early_stopping_rounds=40)
    model.fit(X[:200], AMOUNT[:200], eval_set=[(X[200:], AMOUNT[200:])], verbose=False)
    splits = model.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    assert splits.Tree.max() > model.best_iteration
    gains = splits[splits.Tree <= model.best_iteration].groupby("Feature").Gain.sum()
    found = Explainer(model).model_importance(X).frame().set_index("feature").importance
    assert found.to_dict() == pytest.approx((gains / gains.sum()).to_dict(), rel=1e-5)


def test_catboost_with_uncertainty_is_explained_by_its_mean():
    model = zoo.estimator("catboost", loss_function="RMSEWithUncertainty").fit(X, AMOUNT)
    explainer = Explainer(model, X[:5])
    assert explainer.engine.path == "tree"
    np.testing.assert_allclose(totals(explainer.shap(X)), model.predict(X)[:, :1])


def test_a_ranker_is_explained_by_its_scores():
    model = CatBoostRanker(iterations=3, **zoo.CATBOOST).fit(X, GRADE, group_id=np.arange(len(X)) // 10)
    explainer = Explainer(model, X[:5])
    np.testing.assert_allclose(totals(explainer.shap(X))[:, 0], model.predict(X), atol=1e-9)
    assert explainer.importance(X, GRADE, repeats=2).frame().own.sum() == pytest.approx(1)


@pytest.mark.parametrize("family", ["xgboost", "catboost"])
def test_a_model_of_several_labels_is_refused(family):
    model = zoo.estimator(family, "binary", **({"loss_function": "MultiLogloss"} if family == "catboost" else {}))
    with pytest.raises(InputError, match="targets"):
        Explainer(model.fit(X, np.column_stack([YES, X.a > 0, X.b > 0]).astype(int)), X)


def test_a_tree_with_categorical_features_is_explained_through_its_predictions():
    if "categorical_features" in DecisionTreeRegressor().get_params():
        rows = LABELLED
        model = DecisionTreeRegressor(max_depth=4, categorical_features="from_dtype").fit(rows, AMOUNT)
    else:  # before scikit-learn 1.10 only the mark of such a tree can be had
        rows = zoo.numeric(LABELLED)
        model = DecisionTreeRegressor(max_depth=4).fit(rows, AMOUNT)
        model.is_categorical_ = rows.columns == "kind"
    explainer = Explainer(model, rows[:5])
    np.testing.assert_allclose(totals(explainer.shap(rows))[:, 0], model.predict(rows))
    assert "categorical_features" in explainer.engine.reason
    with pytest.raises(InputError, match="categorical_features"):
        explainer.tree_diagram(rows)


@pytest.mark.parametrize("form", [lambda notes: notes, list, pd.Series.to_frame, pl.from_pandas])
def test_text_alone_is_one_feature(form):
    notes = pd.Series(np.where(YES, "arrived broken ", "arrived fine ") + LABELLED.kind.astype(str) + "x", name="note")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(notes, YES)
    margin = model.decision_function(notes)
    result = Explainer(model, form(notes[:20])).shap(form(notes))
    np.testing.assert_allclose(result.values[:, 0, 0], margin - margin[:20].mean())
    with pytest.raises(InputError, match="one column of text"):
        Explainer(model, X)


def test_a_model_that_cannot_predict_the_rows_says_why():
    model = make_pipeline(SimpleImputer(), LinearRegression()).fit(X, AMOUNT)
    with pytest.raises(InputError, match=r"cannot predict these rows \(ValueError.*as it was trained"):
        Explainer(model, X.assign(a="text"))
    del model[0].statistics_  # as when an older version has not stored what this one reads
    with pytest.raises(InputError, match=r"saved by another scikit-learn than this one, 1\.\d+"):
        Explainer(model, X)


Names = StrEnum("Names", ["a", "b", "c"])


class Selects:
    """Remembers its columns under their own labels."""

    def fit(self, X, y):
        self.feature_names_in_ = X.columns.to_numpy()
        return self

    def predict(self, X):
        return X[list(self.feature_names_in_)].to_numpy() @ [1, 2, 3]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([2, 0, 1]),
        pd.RangeIndex(3),
        pd.MultiIndex.from_tuples([("sum", "a"), ("sum", "b"), ("max", "a")]),
        pd.Index([np.str_("a"), np.str_("b"), np.str_("c")], dtype=object),
        pd.Index(list(Names), dtype=object),
        pd.period_range("2024-01", periods=3, freq="M"),
    ],
    ids=lambda labels: type(labels[0]).__name__ + type(labels).__name__,
)
@pytest.mark.parametrize("family", ["xgboost", "catboost", "tree", "selects"])
def test_column_labels_need_not_be_plain_text(labels, family):
    rows = X.set_axis(labels, axis=1)
    model = (Selects() if family == "selects" else zoo.estimator(family)).fit(rows, AMOUNT)
    explainer = Explainer(model, rows[:5])
    result = explainer.shap(rows.iloc[:, ::-1])
    assert result.feature_names == tuple(map(str, labels))
    np.testing.assert_allclose(totals(result)[:, 0], model.predict(rows), atol=1e-5)
    assert explainer.partial_dependence(rows, labels[1]).feature == str(labels[1])
    assert set(explainer.segment_scores(rows, AMOUNT, labels[1]).frame()["column"]) == {str(labels[1])}


def arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False)


FRAMES = [pl.from_pandas, arrow, lambda table: pl.from_pandas(table).lazy(), lambda table: arrow(table).to_batches()[0]]


@pytest.mark.parametrize("frame", FRAMES)
def test_other_frames_are_matched_by_name(frame):
    model, backwards = zoo.estimator("lightgbm").fit(LABELLED, AMOUNT), frame(LABELLED.iloc[:, ::-1].assign(y=AMOUNT))
    explainer = Explainer(model, frame(LABELLED.iloc[:5, ::-1]))
    found, expected = explainer.shap(backwards), Explainer(model, LABELLED[:5]).shap(LABELLED)
    assert (found.feature_names, explainer.engine.path) == (expected.feature_names, "tree")
    np.testing.assert_array_equal(found.values, expected.values)
    y, weights = pl.Series("y", AMOUNT), pa.chunked_array([np.arange(1.0, 301)])
    pd.testing.assert_frame_equal(
        explainer.segment_scores(backwards, y, "y", weights=weights).frame(),
        explainer.segment_scores(LABELLED, AMOUNT, y, weights=np.arange(1.0, 301)).frame(),
    )
    for call in (whybox.correlations, whybox.vif, whybox.level_correlations):
        pd.testing.assert_frame_equal(call(frame(LABELLED)).frame(), call(LABELLED).frame())
    pd.testing.assert_frame_equal(
        whybox.correlations(frame(X), y).with_target, whybox.correlations(X, y.to_pandas()).with_target
    )
    by_name = {"m": make_pipeline(make_column_transformer(("passthrough", ["b", "a"])), LinearRegression())}
    np.testing.assert_allclose(
        whybox.cross_validate(by_name, frame(X), y, cv=2).scores, whybox.cross_validate(by_name, X, AMOUNT, cv=2).scores
    )


def polars_rows():
    """With missing text and missing whole numbers, which pandas holds in other ways."""
    rows = pl.from_pandas(LABELLED.astype({"kind": str, "b": int}))
    return rows.with_columns(pl.col("kind").replace("p", None), pl.col("b").replace(2, None))


@pytest.mark.parametrize(
    ("steps", "path"),
    [
        (
            [make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough")],
            "tree",
        ),
        ([FunctionTransformer(lambda rows: rows.select(pl.col("a") * 2, pl.col("b", "kind").is_null()))], "tree"),
    ],
)
def test_a_pipeline_that_was_fitted_on_polars_is_given_polars(steps, path):
    rows = polars_rows()
    model = make_pipeline(*steps, zoo.estimator("tree", max_depth=5)).fit(rows, AMOUNT)
    explainer = Explainer(model, rows[:5, ::-1])
    assert explainer.engine.path == path
    np.testing.assert_allclose(totals(explainer.shap(rows[:, ::-1]))[:, 0], model.predict(rows))
    change = model.predict(rows.with_columns(b=pl.lit(0.5)))
    np.testing.assert_allclose(explainer.what_if(rows, {"b": 0.5}).after[0, :, 0], change)
    assert whybox.cross_validate({"m": model}, rows, AMOUNT, cv=2).notes == ()


@pytest.mark.parametrize("frame", [pl.from_pandas, arrow])
@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "histogram"])
def test_an_estimator_that_was_fitted_on_another_frame_takes_the_tree_path(family, frame):
    model = zoo.estimator(family).fit(frame(X), AMOUNT)
    explainer = Explainer(model)
    np.testing.assert_allclose(totals(explainer.shap(frame(X.iloc[:, ::-1])))[:, 0], model.predict(frame(X)), atol=1e-5)
    assert explainer.engine.features == ("a", "b", "c")


@pytest.mark.parametrize("convert", [lambda rows: rows, pl.DataFrame.to_arrow])
def test_a_model_gets_the_column_types_of_the_callers_frame(convert):
    rows = convert(
        pl.DataFrame(
            {
                "level": pl.Series(["p", None, "q"], dtype=pl.Enum(["q", "p"])),
                "day": [date(2024, 1, 1), date(2024, 2, 1), None],
                "flag": [True, None, False],
                "count": pl.Series([1, None, 3], dtype=pl.Int16),
                "share": pl.Series([0.5, np.nan, 1], dtype=pl.Float32),
            }
        )
    )

    class Strict:
        def predict(self, given):
            assert (type(given), given.schema) == (type(rows), rows.schema)
            table = pl.DataFrame(given)
            return (table["count"].fill_null(7) + table["share"].is_nan() + table["flag"].is_null()).to_numpy()

    np.testing.assert_allclose(totals(Explainer(Strict(), rows).shap(rows))[:, 0], [1, 9, 3])


def test_a_pipeline_that_needs_pandas_is_given_pandas():
    model = make_pipeline(FunctionTransformer(lambda rows: rows.assign(d=rows.a * rows.b)), LinearRegression())
    model.fit(X, AMOUNT)
    np.testing.assert_allclose(Explainer(model).response(pl.from_pandas(X))[:, 0], model.predict(X))
