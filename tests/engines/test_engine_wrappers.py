"""Wrappers and steps of any origin on the fast paths, against enumeration of the model's own predictions."""

import warnings
from functools import partial

import category_encoders
import numpy as np
import pandas as pd
import pytest
import skrub
from feature_engine.encoding import MeanEncoder
from feature_engine.outliers import Winsorizer
from scipy.special import expit
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, QuantileTransformer, StandardScaler
from sklearn.svm import LinearSVC
from trees import oracle, zoo

from whybox import Explainer, InputError
from whybox.core.rows import WeightedRows
from whybox.explain.importance.shuffling import shuffled_indices

ROW = 150  # among the explained rows, and not in the background


def table(task="regression", columns=4):
    X, y = zoo.table(missing=False, task=task, rows=200)
    extra = np.random.default_rng(1).normal(size=(len(X), columns - 4))
    return zoo.numeric(X).join(pd.DataFrame(extra).add_prefix("x")), y


def booster(task="regression", **parameters):
    return zoo.estimator("lightgbm", task, **parameters)


def forest(task="regression"):
    return zoo.estimator("forest", task, max_depth=4)


def response_of(model, rows):
    if not hasattr(model, "predict_proba"):
        return model.predict(rows).reshape(-1, 1)
    return model.predict_proba(rows)[:, 1 if len(model.classes_) == 2 else 0 :]


def enumerated(predict, X, background):
    return oracle.shapley(oracle.interventional(predict, X[ROW : ROW + 1], background), X.shape[1])


def assert_explained_exactly(model, X, y, adds_up, background_rows=7, tolerance=1e-8):
    """SHAP values are those of `adds_up`. Curves and shuffles are those of the model's response."""
    background, close = X[:background_rows], partial(np.testing.assert_allclose, rtol=0, atol=tolerance)
    explainer = Explainer(model, background)
    base, values, pairs = enumerated(adds_up, X, background)
    assert np.abs(values).max() > 1e-3
    result = explainer.shap(X)
    assert result.method.startswith("exact")
    close(result.base_values, base)
    close(result.values[ROW], values)
    close(explainer.shap_interactions(X[ROW : ROW + 1]).values[0], pairs)
    if explainer.class_names:
        assert explainer.decisions(X).tolist() == model.predict(X).tolist()
        if not hasattr(model, "predict_proba"):
            return explainer

    for name, grid in (("a", [-0.77, X.a[3]]), ("b", [2.0]), ("kind", X.kind[:1].tolist())):
        changed = [X.assign(**{name: pd.Series(value, X.index, X[name].dtype)}) for value in grid]
        close(explainer.partial_dependence(X, name, grid).values, [response_of(model, one).mean(0) for one in changed])

    def loss(rows):
        found = response_of(model, rows)
        return ((found - (y[:, None] if found.shape[1] == 1 else np.eye(3)[y])) ** 2).sum(axis=1).mean()

    sources = shuffled_indices(WeightedRows(X=X), None, 0, 0)
    shuffled = explainer.permutation_importance(X, y, "brier" if explainer.class_names else "mse", repeats=1)
    close(shuffled.values[:, 0], [loss(X.assign(**{name: X[name].array[sources]})) - loss(X) for name in X])
    return explainer


def inside(model, rows):
    return zoo.margin(model.estimator_, rows)


def mean_of_folds(model, rows):
    folds = (fold.estimator for fold in model.calibrated_classifiers_)
    return np.mean(
        [zoo.margin(fold.estimator if isinstance(fold, FrozenEstimator) else fold, rows) for fold in folds], 0
    )


def mean_of_members(model, rows):
    return np.average([zoo.margin(member, rows) for member in model.estimators_], 0, model.weights)


def mean_of_bags(model, rows):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.mean([zoo.margin(member, rows.to_numpy()[:, columns]) for member, columns in pairs], 0)


def each_class(model, rows):
    return np.hstack([zoo.margin(member, rows) for member in model.estimators_])


def frozen(estimator, task):
    return FrozenEstimator(estimator.fit(*table(task)))


def regressors():
    return [("booster", booster()), ("forest", forest()), ("ridge", make_pipeline(StandardScaler(), Ridge()))]


def classifiers(task):
    return [("booster", booster(task)), ("forest", forest(task)), ("logistic", LogisticRegression())]


BEFORE, MEAN_BEFORE = "log-odds before calibration", "mean log-odds before calibration"
# By name: the task, the wrapper, what its SHAP values add up to, and their scale.
WRAPPERS = {
    "threshold": ("binary", lambda: FixedThresholdClassifier(booster("binary"), threshold=0.4), inside, "log-odds"),
    "tuned threshold": ("binary", lambda: TunedThresholdClassifierCV(forest("binary"), cv=2), inside, "probability"),
    "sigmoid": ("binary", lambda: CalibratedClassifierCV(frozen(booster("binary"), "binary")), mean_of_folds, BEFORE),
    "isotonic": (
        "multiclass",
        lambda: CalibratedClassifierCV(booster("multiclass"), method="isotonic", ensemble=False, cv=2),
        mean_of_folds,
        "pre-softmax score before calibration",
    ),
    "calibrated forest": (
        "binary",
        lambda: CalibratedClassifierCV(forest("binary"), ensemble=False, cv=2),
        mean_of_folds,
        "probability before calibration",
    ),
    "folds": ("binary", lambda: CalibratedClassifierCV(booster("binary"), cv=3), mean_of_folds, MEAN_BEFORE),
    "folds of three classes": (
        "multiclass",
        lambda: CalibratedClassifierCV(booster("multiclass"), cv=2),
        mean_of_folds,
        "mean pre-softmax score before calibration",
    ),
    "folds of a linear SVM": (
        "binary",
        lambda: CalibratedClassifierCV(LinearSVC(), cv=2),
        mean_of_folds,
        "mean decision score before calibration",
    ),
    "threshold on calibration": (
        "binary",
        lambda: FixedThresholdClassifier(CalibratedClassifierCV(booster("binary"), cv=2), threshold=0.4),
        lambda model, rows: mean_of_folds(model.estimator_, rows),
        MEAN_BEFORE,
    ),
    "log target": (
        "positive",
        lambda: TransformedTargetRegressor(booster(), func=np.log, inverse_func=np.exp),
        lambda model, rows: np.log(model.predict(rows)),
        "log of prediction",
    ),
    "quantile target": (
        "regression",
        lambda: TransformedTargetRegressor(forest(), transformer=QuantileTransformer(n_quantiles=20)),
        lambda model, rows: model.regressor_.predict(rows),
        "transformed prediction",
    ),
    "scaled target": (
        "regression",
        lambda: TransformedTargetRegressor(booster(), transformer=StandardScaler()),
        response_of,
        "prediction",
    ),
    "voting": (
        "regression",
        lambda: ensemble.VotingRegressor([("gone", "drop"), *regressors()], weights=[9, 1, 2, 3]),
        response_of,
        "prediction",
    ),
    "voting forests": (
        "multiclass",
        lambda: ensemble.VotingClassifier(
            [("forest", forest("multiclass")), ("extra", zoo.estimator("extra", "multiclass", max_depth=4))],
            voting="soft",
        ),
        response_of,
        "probability",
    ),
    "voting in log-odds": (
        "binary",
        lambda: ensemble.VotingClassifier(classifiers("binary")[::2], voting="soft", weights=[3, 1]),
        mean_of_members,
        "mean log-odds",
    ),
    "bagged trees": (
        "multiclass",
        lambda: ensemble.BaggingClassifier(n_estimators=3, max_features=3, bootstrap_features=True, random_state=0),
        response_of,
        "probability",
    ),
    "bagged boosters": (
        "regression",
        lambda: ensemble.BaggingRegressor(zoo.estimator("histogram"), 3, max_features=3, random_state=0),
        response_of,
        "prediction",
    ),
    "bagged logistic": (
        "binary",
        lambda: ensemble.BaggingClassifier(LogisticRegression(), 3, max_features=3, random_state=0),
        mean_of_bags,
        "mean log-odds",
    ),
    "one against the rest": (
        "multiclass",
        lambda: OneVsRestClassifier(booster("binary")),
        each_class,
        "log-odds against the rest",
    ),
    "forests against the rest": (
        "multiclass",
        lambda: OneVsRestClassifier(forest("binary")),
        each_class,
        "probability against the rest",
    ),
    "scores against the rest": ("multiclass", lambda: OneVsRestClassifier(LinearSVC()), each_class, "decision score"),
    "stack": (
        "regression",
        lambda: ensemble.StackingRegressor(regressors(), cv=2, passthrough=True),
        response_of,
        "prediction",
    ),
    "stack of forests": (
        "multiclass",
        lambda: ensemble.StackingClassifier([("forest", forest("multiclass"))], cv=2),
        lambda model, rows: model.decision_function(rows),
        "pre-softmax score",
    ),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_each_wrapper_matches_enumeration_on_a_fast_path(name):
    task, make, adds_up, scale = WRAPPERS[name]
    X, y = table(task.replace("positive", "regression"))
    y = np.exp(y / 4) if task == "positive" else y
    model = make().fit(X, y)
    explainer = assert_explained_exactly(model, X, y, partial(adds_up, model))
    result = explainer.shap(X[:1])
    assert (result.scale, explainer.engine.reason) == (scale, None)
    assert "general" not in result.method


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("family", ["xgboost", "histogram", "forest"])
def test_every_calibration_of_a_confident_model_keeps_the_tree_path(family, method, task):
    X, y = table(task)
    confident = {"xgboost": {"n_estimators": 60}, "histogram": {"learning_rate": 1.0}, "forest": {}}[family]
    inner = FrozenEstimator(zoo.estimator(family, task, **confident).fit(X[:120], y[:120]))
    model = CalibratedClassifierCV(inner, method=method).fit(X[120:], y[120:])
    explainer = Explainer(model, X[::2])
    assert explainer.shap(X).method == "exact interventional SHAP (tree path)"
    np.testing.assert_allclose(explainer.response(X), response_of(model, X), atol=1e-4)


def test_an_isotonic_step_that_rounding_decides_is_left_to_the_model_itself():
    X, y = table("binary")
    model = CalibratedClassifierCV(frozen(booster("binary"), "binary"), method="isotonic").fit(X, y)
    (calibrator,) = model.calibrated_classifiers_[0].calibrators
    at = np.flatnonzero(np.diff(calibrator.y_thresholds_))[0]
    scores = calibrator.X_thresholds_.copy()
    scores[at] = scores[at + 1] - 5e-14 * abs(scores[at + 1])
    calibrator.fit(scores, calibrator.y_thresholds_)
    explainer = assert_explained_exactly(model, X, y, partial(mean_of_folds, model))
    assert "differ only by rounding" in explainer.engine.reason


def test_the_notes_name_what_leads_to_the_response():
    X, y = table("binary")
    for folds, said in ((False, "before isotonic calibration"), (True, "each through isotonic calibration")):
        model = CalibratedClassifierCV(booster("binary"), method="isotonic", cv=2, ensemble=folds).fit(X, y)
        explainer = Explainer(model, X[:5])
        assert said in " ".join(explainer.shap(X[:1]).notes)
        assert explainer.explain_row(X, 9).prediction == pytest.approx(model.predict_proba(X)[9, 1])


MIXED_SCALES = [
    (lambda: ensemble.VotingClassifier(classifiers("binary"), voting="soft"), response_of),
    (lambda: ensemble.StackingClassifier(classifiers("binary"), cv=2), lambda model, X: model.decision_function(X)),
]


@pytest.mark.parametrize(("make", "adds_up"), MIXED_SCALES)
def test_members_on_different_scales_are_enumerated_or_else_called_approximate(make, adds_up):
    X, y = table("binary")
    model = make().fit(X, y)
    assert assert_explained_exactly(model, X, y, partial(adds_up, model)).engine.path == "tree"

    X, y = table("binary", columns=9)
    model = make().fit(X, y)
    result = Explainer(model, X[:7]).shap(X)
    assert result.method == "approximate, rescaled interventional SHAP (tree path)"
    np.testing.assert_allclose((result.base_values + result.values.sum(axis=1)).ravel(), adds_up(model, X).ravel())
    exact = enumerated(partial(adds_up, model), X, X[:7])[1]
    assert np.abs(result.values[ROW] - exact).sum() < 0.1 * np.abs(exact).sum()


class Blend(RegressorMixin, BaseEstimator):
    """Nothing in its attributes tells its weights, or that it works in logs."""

    def __init__(self, cap=np.inf):
        self.cap = cap

    def fit(self, X, y):
        self.models_ = {name: clone(model).fit(X, np.log(y)) for name, model in regressors()}
        return self

    def predict(self, X):
        logs = np.column_stack([model.predict(X) for model in self.models_.values()])
        return np.where(X.c > self.cap, 1.0, np.exp(logs @ [0.5, 0.3, 0.2] + 0.1))


def test_a_wrapper_of_ones_own_is_read_from_its_predictions_until_a_row_contradicts_that():
    X, y = table()
    y = np.exp(y / 4)
    model = Blend(cap=10).fit(X, y)
    explainer = assert_explained_exactly(model, X, y, lambda rows: np.log(model.predict(rows)))
    assert explainer.shap(X[:1]).method.endswith("(tree path)")

    rare = X.assign(c=np.where(X.index == ROW, 11, X.c))
    result = explainer.shap(rare[ROW : ROW + 1])
    assert (result.scale, result.method) == ("prediction", "exact interventional SHAP (general path)")
    np.testing.assert_allclose(result.values[0], enumerated(model.predict, rare, X[:7])[1], atol=1e-12)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ensemble.VotingRegressor([("near", KNeighborsRegressor()), ("ridge", Ridge())]), "KNeighborsRegressor is"),
        (ensemble.StackingRegressor(regressors(), forest(), cv=2), "RandomForestRegressor, is not linear"),
        (ensemble.AdaBoostRegressor(n_estimators=4, random_state=0), "AdaBoostRegressor is no weighted sum"),
        (TransformedTargetRegressor(booster(), func=np.reciprocal, inverse_func=np.reciprocal), "falls where"),
    ],
)
def test_what_is_no_sum_of_fast_models_takes_the_general_path_and_says_why(model, reason):
    X, y = table()
    y = np.exp(y / 4)
    model = clone(model).fit(X, y)
    explainer = assert_explained_exactly(model, X, y, model.predict)
    assert explainer.engine.path == "general"
    assert reason in explainer.engine.reason


def own_encoder(rows):
    return np.column_stack([np.tanh(rows.c), rows.kind == "p", rows.kind.isin(["q", "s"]), rows.a, rows.b**2])


ENCODERS = {
    "target": lambda: [category_encoders.TargetEncoder()],
    "binary": lambda: [category_encoders.BinaryEncoder(), StandardScaler()],
    "feature-engine": lambda: [MeanEncoder(variables=["kind"]), Winsorizer(fold=1, add_indicators=True)],
    "skrub": lambda: [skrub.TableVectorizer()],
    "own": lambda: [FunctionTransformer(own_encoder)],
}


@pytest.mark.parametrize("last", [forest, Ridge])
@pytest.mark.parametrize("name", ENCODERS)
def test_any_step_that_works_column_by_column_is_found_by_probing(name, last):
    X, y = zoo.table(missing=False, rows=200)
    X = X.astype({"kind": "str"})
    with warnings.catch_warnings(action="ignore"):  # feature-engine's own, on pandas 3
        model = make_pipeline(*ENCODERS[name](), last()).fit(X, y)
    explainer = assert_explained_exactly(model, X, y, model.predict, tolerance=1e-5)  # skrub gives float32
    assert explainer.engine.path == ("tree" if last is forest else "linear")
    assert set(explainer.encoding.owners) == {0, 1, 2, 3}


def ratios(rows):
    return rows.assign(product=rows.a * rows.b, ratio=rows.c / (rows.b + 3))


def triple(rows):
    return rows.assign(product=rows.a * rows.b + rows.kind.isin([0, 3]) * 2, gap=rows.c.where(rows.b > -2))


@pytest.mark.parametrize(
    ("step", "last", "task"),
    [
        (FunctionTransformer(ratios), booster(), "regression"),
        (FunctionTransformer(ratios), booster("multiclass"), "multiclass"),
        (FunctionTransformer(ratios), LogisticRegression(), "multiclass"),
        (FunctionTransformer(triple), zoo.estimator("histogram", "binary"), "binary"),
        (FunctionTransformer(triple), zoo.estimator("forest", "multiclass"), "multiclass"),
        (PolynomialFeatures(3), Ridge(), "regression"),
        (PCA(), zoo.estimator("tree"), "regression"),
    ],
)
def test_steps_that_mix_a_few_columns_keep_the_users_columns_as_players(step, last, task):
    X, y = table(task)
    model = make_pipeline(clone(step), clone(last)).fit(X, y)
    explainer = assert_explained_exactly(model, X, y, partial(zoo.margin, model), background_rows=70)
    assert explainer.engine.path in ("tree", "linear")
    with pytest.raises(InputError, match="without a background"):
        Explainer(model).shap(X)


def test_wrappers_and_mixing_steps_nest_in_either_order():
    X, y = table("binary")
    outside = CalibratedClassifierCV(make_pipeline(FunctionTransformer(ratios), booster("binary")), cv=2).fit(X, y)
    assert assert_explained_exactly(outside, X, y, partial(mean_of_folds, outside)).engine.path == "tree"
    steps = make_pipeline(FunctionTransformer(ratios), CalibratedClassifierCV(booster("binary"), cv=2))
    search = GridSearchCV(steps, {}, cv=2).fit(X, y)
    explainer = assert_explained_exactly(
        search, X, y, lambda mix: mean_of_folds(search.best_estimator_[-1], ratios(mix))
    )
    assert explainer.engine.path == "tree"


@pytest.mark.parametrize("last", [forest, Ridge])
def test_a_dependence_that_only_a_later_row_shows_is_learnt_from_it(last):
    X, y = table()
    X.loc[ROW, "c"] = 9
    model = make_pipeline(FunctionTransformer(lambda rows: rows.assign(a=rows.a - 5 * (rows.c > 8))), last()).fit(X, y)
    explainer = Explainer(model, X[:7])
    assert explainer.encoding.owners.tolist() == [0, 1, 2, 3]
    # A value that no row holds is not trusted to stay in its own column either.
    found = explainer.partial_dependence(X[:20], "c", [9.0]).values[0, 0]
    assert found == pytest.approx(model.predict(X[:20].assign(c=9.0)).mean())
    values = explainer.shap(X[ROW : ROW + 1]).values[0]
    np.testing.assert_allclose(values, enumerated(model.predict, X, X[:7])[1], atol=1e-9)
    assert explainer.encoding is None


def test_a_rule_for_one_combination_of_common_values_is_found_among_many_rows():
    X = pd.DataFrame(np.random.default_rng(0).integers(10, size=(3000, 4)), columns=list("abcd"))
    rare = (X[["a", "b", "c"]] == 3).all(axis=1)
    X = pd.concat([X[~rare][:1500], X[rare][:1], X[~rare][1500:]], ignore_index=True)
    step = FunctionTransformer(lambda rows: rows.assign(d=rows.d + 50 * (rows[["a", "b", "c"]] == 3).all(axis=1)))
    model = make_pipeline(step, Ridge()).fit(X, step.transform(X).d)
    values = Explainer(model, X[:3]).shap(X).values[1500]
    expected = oracle.shapley(oracle.interventional(model.predict, X[1500:1501], X[:3]), 4)[1]
    np.testing.assert_allclose(values, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("step", "reason"),
    [(PCA(3), "PCA mixes 6 columns"), (FunctionTransformer(lambda rows: rows - rows.mean()), "on the other rows")],
)
def test_the_columns_of_a_named_step_are_exact_where_the_users_own_are_slow(step, reason):
    X, y = table("binary", columns=6)
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), clone(step), forest("binary")).fit(X, y)
    explainer, name = Explainer(model, X[:7], class_names=["no", "yes"]), model.steps[1][0]
    assert reason in explainer.engine.reason
    inner, rows = explainer.after(name, X)
    result = inner.shap(rows)
    assert (result.method, result.output_names) == ("exact interventional SHAP (tree path)", ("yes",))
    assert result.feature_names == (("pca0", "pca1", "pca2") if name == "pca" else tuple(X))

    def predict(mix):
        return model[-1].predict_proba(mix.to_numpy() if name == "pca" else mix)[:, 1]

    given, background = (pd.DataFrame(model[:-1].transform(each)) for each in (X, X[:7]))
    np.testing.assert_allclose(result.values[ROW], enumerated(predict, given, background)[1], atol=1e-9)
    with pytest.raises(InputError, match="Did you mean 'standardscaler'"):
        explainer.after("standardscale", X)
    with pytest.raises(InputError, match="no Pipeline"):
        inner.after(name, rows)


def test_a_plain_function_is_a_model():
    X, y = table("binary")

    def amount(rows):
        return rows.a * rows.b + rows.c

    def chances(rows):
        return np.column_stack([1 - expit(amount(rows)), expit(amount(rows))])

    np.testing.assert_allclose(
        Explainer(amount, X[:7]).shap(X).values[ROW], enumerated(amount, X, X[:7])[1], atol=1e-12
    )
    assert Explainer(amount).partial_dependence(X, "c", [1.0]).values[0, 0] == pytest.approx((X.a * X.b).mean() + 1)
    accuracy = np.mean((amount(X) > 0) == y)
    for explainer in (Explainer(chances), Explainer(lambda rows: expit(amount(rows)), class_names=["0", "1"])):
        assert explainer.scores(X, y).values["accuracy"] == pytest.approx(accuracy)
        assert explainer.class_names == ("0", "1")
    assert Explainer(booster("binary").fit(X, y).predict_proba, X[:7]).engine.path == "tree"
    with pytest.raises(InputError, match="a number for each row"):
        Explainer(lambda rows: np.where(rows.a > 0, "yes", "no"), X[:7])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_values_on_the_probability_scale_add_up_and_say_whether_they_are_exact(task):
    X, y = table(task)
    for model, is_exact in (
        (booster(task, n_estimators=20), False),
        (LogisticRegression(), False),
        (forest(task), True),
    ):
        result = Explainer(model.fit(X, y), X[:30]).shap(X, scale="response")
        assert (result.scale, result.method.startswith("exact")) == ("probability", is_exact)
        np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), response_of(model, X), atol=1e-6)
        exact = enumerated(partial(response_of, model), X, X[:30])[1]
        assert np.abs(result.values[ROW] - exact).sum() < (1e-9 if is_exact else 0.25) * np.abs(exact).sum()


def test_rescaled_values_follow_the_rule_for_each_background_row():
    X, y = table("binary")
    model = LogisticRegression().fit(X, y)
    steps = model.coef_ * (X[ROW : ROW + 1].to_numpy() - X[:7].to_numpy())
    rises = response_of(model, X[ROW : ROW + 1]) - response_of(model, X[:7])
    expected = (steps * rises / steps.sum(axis=1, keepdims=True)).mean(axis=0)
    np.testing.assert_allclose(Explainer(model, X[:7]).shap(X, scale="response").values[ROW, :, 0], expected)
