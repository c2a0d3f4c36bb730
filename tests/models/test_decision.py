"""Calibration and the threshold: against the truth that made the rows, and against scikit-learn."""

import re

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from commands import loans
from scipy.special import expit, logit
from sklearn.calibration import _sigmoid_calibration, calibration_curve
from sklearn.metrics import confusion_matrix, f1_score

import whybox
from whybox.config import make_config
from whybox.core.metrics import cost_metric
from whybox.core.rows import Rows
from whybox.models.calibration import best_method, curves_of
from whybox.models.decision import fit_decision
from whybox.models.settings import DecisionSettings
from whybox.models.wrappers import calibrated
from whybox.pipeline import preparing, training
from whybox.pipeline.runner import Runner
from whybox.tracking.packaging import read_model, save_model

COSTS = {"costs": {"false_positive": 1, "false_negative": 4}}


def trained(table, model, target="repaid", **settings):
    config = whybox.Config(data=table, target=target, models=[model], split={"folds": 3}, **settings)
    return training.train(preparing.split(preparing.ingest(config)), Runner())


def outcomes(rows=20_000):
    """True probabilities, and labels drawn from them."""
    random = np.random.default_rng(0)
    truth = expit(random.normal(-1, 1.5, rows))
    return truth, (random.random(rows) < truth).astype(int)


class Says:
    """A model whose one feature is its probability."""

    def predict_proba(self, X):
        return np.column_stack([1 - X["p"], X["p"]])


def test_sigmoid_calibration_is_platts():
    truth, y = outcomes(2000)
    said = expit(0.5 * logit(truth) + 1)
    slope, intercept = _sigmoid_calibration(logit(said), y)
    found = calibrated(curves_of("sigmoid", said[:, None], y, np.ones(len(y))), said[:, None])[:, 0]
    np.testing.assert_allclose(found, expit(-slope * logit(said) - intercept), atol=1e-3)


@pytest.mark.parametrize(
    ("distort", "method"), [(lambda p: expit(2 * logit(p) + 1), "sigmoid"), (lambda p: 0.3 + 0.4 * p**3, "isotonic")]
)
def test_calibration_recovers_the_truth_and_keeps_the_order(distort, method):
    truth, y = outcomes()
    said, weights = distort(truth)[:, None], np.ones(len(y))
    assert best_method(said, y, weights) == method
    found = calibrated(curves_of(method, said, y, weights), said)[:, 0]
    assert np.abs(found - truth).mean() < 0.015 < 0.1 < np.abs(said[:, 0] - truth).mean()
    assert (np.diff(found[np.argsort(truth)]) > 0).all()
    assert 0 < found.min() < found.max() < 1


@pytest.mark.parametrize("weight", [1, 3])
def test_costs_give_the_threshold_at_which_the_true_rate_breaks_even(weight):
    truth, y = outcomes()
    rows = Rows(X=pd.DataFrame({"p": expit(2 * logit(truth) + 1)}), y=y, weights=np.where(y, weight, 1.0))
    refits = [(Says(), rows.take(slice(at, None, 4))) for at in range(4)]
    decision, of_folds = fit_decision(DecisionSettings(**COSTS), False, refits)
    assert decision.threshold == pytest.approx(expit(2 * logit(1 / (1 + 4 * weight)) + 1), rel=0.08)
    assert (decision.curves, decision.rows, [one.rows for one in of_folds]) == ((), 20_000, [15_000] * 4)
    assert fit_decision(DecisionSettings(**COSTS), True, refits)[0].threshold == 0.2


def test_cost_counts_each_error():
    truth, y = outcomes(500)
    decided, weights = (truth > 0.3).astype(int), np.linspace(1, 2, 500)
    (_, false_positives), (false_negatives, _) = confusion_matrix(y, decided, sample_weight=weights)
    expected = (2 * false_positives + 7 * false_negatives) / weights.sum()
    assert cost_metric(2, 7).score(y, truth[:, None], weights, decided) == pytest.approx(expected)


def test_candidates_are_ranked_at_the_threshold():
    state = trained(loans(400), "linear", metric="f1", decision={"threshold": 0.15})
    scored = [state.folds.sides(at)[1] for at in range(3)]
    expected = [
        f1_score(rows.y, model[-1].estimator.predict_proba(model[0].transform(rows.X))[:, 1] >= 0.15)
        for model, rows in zip(state.fold_models, scored, strict=True)
    ]
    board = state.choice.leaderboard
    np.testing.assert_allclose(board.scores[board.models.index("linear")], expected)


@pytest.mark.parametrize(
    ("model", "classes", "calibrate", "scale"),
    [
        ("lightgbm", 2, False, "log-odds"),
        ("lightgbm", 3, True, "pre-softmax score before calibration"),
        ("xgboost", 2, "isotonic", "log-odds before calibration"),
        ("tree", 2, True, "probability before calibration"),
        ("linear", 2, True, "log-odds before calibration"),
    ],
)
def test_explanations_stay_exact_and_follow_the_model(model, classes, calibrate, scale):
    table = loans(400)
    table.loc[(table.age > 65) & (classes == 3), "repaid"] = "early"
    params = {"n_estimators": 10} if model in ("lightgbm", "xgboost") else {}
    decision = COSTS if classes == 2 else None
    state = trained(table, {"name": model, "params": params}, calibrate=calibrate, decision=decision)
    X, fitted = state.split.held_out.X, state.model
    bare = type(fitted)([fitted.steps[0], ("model", fitted[-1].estimator)])
    explainer = whybox.Explainer(fitted, X[:20])
    found, expected = explainer.shap(X), whybox.Explainer(bare, X[:20]).shap(X)
    assert (found.scale, found.method) == (scale, expected.method)
    assert found.method.startswith("exact")
    assert "general" not in found.method
    np.testing.assert_allclose(found.values, expected.values, atol=1e-12)

    said, chances = explainer.reasons(X).wide(), fitted.predict_proba(X)
    own = chances[:, 1] >= state.choice.winner.decision.threshold if decision else chances.argmax(axis=1)
    assert said.prediction.astype(int).tolist() == own.astype(int).tolist() == fitted.predict(X).tolist()
    np.testing.assert_allclose(said.probability, chances[:, 1] if decision else chances.max(axis=1), atol=1e-6)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    if model == "tree":
        drawn = explainer.tree_diagram(X).frame()
        assert set(chances[:, 1].round(9)) <= set(drawn.value[drawn.leaf].round(9))


def test_a_pickled_estimator_keeps_its_decision(tmp_path):
    model = {"name": "mine", "estimator": "sklearn.naive_bayes.GaussianNB"}
    state = trained(loans(300), model, calibrate=True, decision={"threshold": 0.8})
    save_model(state.model, state.split.train, tmp_path / "model")
    X, served = state.dataset.X, mlflow.pyfunc.load_model(tmp_path / "model")
    chances = state.model.predict_proba(X)
    np.testing.assert_array_equal(read_model(tmp_path / "model").predict_proba(X), chances)
    np.testing.assert_array_equal(served.predict(X) == "yes", chances[:, 1] >= 0.8)
    with pytest.raises(mlflow.MlflowException, match="stored without any"):
        served.predict(X, params={"output": "reasons"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decision": {"threshold": 20}}, "in `decision.threshold`, input should be less than 1, not 20"),
        ({"decision": {"threshold": 0.2, **COSTS}}, "exactly one of `threshold` and `costs`"),
        ({"decision": 0.2}, "{threshold: 0.2}"),
        ({"decision": {"costs": {"false_positive": 1}}}, "`decision.costs.false_negative` is required"),
        ({"decision": {"costs": {"false_positive": -1, "false_negative": 4}}}, "greater than 0, not -1"),
        ({"decision": {"costs": {"false_positive": np.inf, "false_negative": 4}}}, "finite number"),
        ({"decision": {"costs": {"false_positive": 1e-9, "false_negative": 4}}}, "in the same unit"),
        ({"calibrate": "platt"}, "give true, false, sigmoid or isotonic, not 'platt'"),
        ({"target": "income", "calibrate": True}, "`calibrate` needs classes, but 'income' holds amounts"),
        ({"target": "income", "decision": COSTS}, "`decision` needs two classes"),
        ({"reasons": {"age": {"code": 1}}}, "Put a number in quotes"),
        ({"reasons": {"age": {"code": ""}}}, "in `reasons.age.code`, '' is no code"),
        ({"reasons": {"age": {"code": "R1", "omit": True}}}, "or else `omit: true`"),
        ({"reasons": {"age": {"code": "R1", "text": "Old"}, "plan": {"code": "R1", "text": "Dear"}}}, "share the code"),
        ({"reasons": {"agee": {"code": "R1"}}}, "Did you mean 'age'"),
        ({"reasons": {name: {"omit": True} for name in ("income", "age", "plan", "noise")}}, "omits every feature"),
    ],
)
def test_a_bad_setting_is_refused_before_any_training(settings, message):
    with pytest.raises(whybox.InputError, match=re.escape(message)):
        preparing.ingest(make_config({"data": loans(100), "target": "repaid", **settings}))


def test_on_fresh_rows_of_adult_a_skewed_forest_is_repaired(shared_data):
    table = pd.read_csv(shared_data / "adult.csv.gz").sample(frac=1, random_state=0)
    forest = {"name": "random_forest", "params": {"class_weight": "balanced", "n_estimators": 30}}
    state = trained(table[:12_000], forest, "income", calibrate=True, decision=COSTS)
    X, y = state.dataset.schema.features_in(table[12_000:]), (table.income[12_000:] == ">50K").to_numpy()
    before, after = state.model[-1].estimator.predict_proba(state.model[0].transform(X)), state.model.predict_proba(X)
    errors = [
        np.abs(np.subtract(*calibration_curve(y, p[:, 1], n_bins=10, strategy="quantile"))) for p in (before, after)
    ]
    assert errors[1].mean() < errors[0].mean() / 2

    def cost(decided):
        return (decided & ~y).sum() + 4 * (~decided & y).sum()

    assert cost(state.model.predict(X) == 1) < 1.03 * min(cost(after[:, 1] >= cut) for cut in np.linspace(0, 1, 1001))
