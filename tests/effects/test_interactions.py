import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from xgboost import XGBRegressor

from whybox import Explainer, InputError


@pytest.fixture
def X():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4)), columns=list("abcd"))
    return X.assign(d=X["a"] + X["d"] / 3)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LGBMClassifier(num_leaves=2, n_estimators=40, verbose=-1, n_jobs=1),
        XGBRegressor(max_depth=1, n_estimators=40, n_jobs=1),
    ],
)
def test_additive_models_show_no_interaction(X, model):
    explainer = Explainer(model.fit(X, (X["a"] * X["b"] + X["a"] + X["c"] > 0).astype(int)), X[:10])
    strength = explainer.interaction_strength(X[:60])
    assert strength.pairs == ()
    assert (strength.frame()["h2"] == 0).all()
    assert (strength.overall["h2"] == 0).all()
    assert strength.frame()["shap"].max() < 1e-5
    assert np.abs(explainer.pair_ale(X, "a", "d").values).max() < 1e-5


def test_an_additive_model_has_no_partner(X, explain_formula):
    explainer = explain_formula(lambda X: np.sin(2 * X["a"]) + X["b"] + X["d"] ** 2, X)
    shap = explainer.shap(X)
    assert [explainer.shap_dependence(shap, name).partner for name in X] == [None] * 4


def test_h2_matches_its_definition(X, explain_formula):
    def model(X):
        return X["a"] * X["b"] + np.sin(X["a"] * X["c"] * X["d"]) + X["c"]

    X, weights = X[:25].round(1), np.arange(1.0, 26)

    def centred(values):
        return values - np.average(values, weights=weights)

    def dependence(names):
        return centred(np.array([np.average(model(X.assign(**X.loc[at, names])), weights=weights) for at in X.index]))

    def share(joint, summed):
        return weights @ (joint - summed) ** 2 / (weights @ joint**2)

    strength = explain_formula(model, X).interaction_strength(X, weights=weights)
    assert len(strength.frame()) == 6
    for row in strength.frame().itertuples():
        summed = dependence([row.first]) + dependence([row.second])
        assert row.h2 == pytest.approx(share(dependence([row.first, row.second]), summed), abs=1e-9)
    overall = strength.overall.set_index("feature")["h2"]["b"]
    assert overall == pytest.approx(share(centred(model(X)), dependence(["b"]) + dependence(list("acd"))))


def test_a_pure_interaction_is_found_among_stronger_features(X, explain_formula):
    explainer = explain_formula(lambda X: 20 * X["a"] + 10 * X["d"] + X["b"] * X["c"], X)
    strength = explainer.interaction_strength(X, most=2, max_rows=80)
    assert strength.pairs == (("b", "c"),)
    assert strength.frame()["shap"][0] > 0.3
    assert explainer.shap_dependence(X, "b").partner == "c"


def test_interaction_dependence_of_a_product(X, explain_formula):
    found = explain_formula(lambda X: X["b"] * X["c"], X).interaction_dependence(X[:30], "b", "c")
    b, c = X["b"].to_numpy(), X["c"].to_numpy()
    expected = b * c - b * c[:20].mean() - c * b[:20].mean() + (b * c)[:20].mean()
    np.testing.assert_allclose(found.frame()["shap"], expected[:30], atol=1e-9)


def test_pair_dependence_matches_a_loop(X, explain_formula):
    def model(X):
        return X["a"] * X["b"] * X["c"].abs() + X["a"]

    surface = explain_formula(model, X).pair_dependence(X, "a", "b", ([-1, 0, 2], [1, 3]))
    expected = [[model(X.assign(a=a, b=b)).mean() for b in (1, 3)] for a in (-1, 0, 2)]
    np.testing.assert_allclose(surface.values[..., 0], expected)
    assert surface.shares.sum() == pytest.approx(1)
    assert surface.shares[2, 0] == pytest.approx(((X["a"] > 1) & (X["b"] <= 2)).mean())


def test_pair_ale_of_a_product_is_the_centred_product(explain_formula):
    X = pd.MultiIndex.from_product([np.linspace(0, 1, 41), np.linspace(2, 6, 41)], names=["a", "b"]).to_frame()
    surface = explain_formula(lambda X: X["a"] * X["b"] + np.exp(X["a"]), X).pair_ale(X, "a", "b")
    a, b = surface.grids
    np.testing.assert_allclose(surface.values[..., 0], np.outer(a - 0.5, b - 4), atol=0.06)


def test_a_pair_needs_two_features(X, explain_formula):
    with pytest.raises(InputError, match="given twice"):
        explain_formula(lambda X: X["a"], X).pair_dependence(X, "a", 0)
