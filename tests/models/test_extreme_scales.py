"""The unit and origin of a column must not decide whether a model can learn from it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from tables import ingest

import whybox
from whybox.models.candidates import candidates_from
from whybox.models.encoding import Encoder
from whybox.models.fitting import fit_model, precision_findings, rounds_of, target_rescaling
from whybox.models.settings import BUILT_IN, ModelSettings

UNITS = {"tiny": (0, 1e-12), "huge": (0, 1e36), "offset": (1e9, 1), "tiny beside one": (1, 1e-9)}


def measured(offset, unit, rows=500):
    x, other, noise = np.random.default_rng(0).normal(size=(3, rows))
    table = pd.DataFrame({"x": offset + unit * x, "other": other, "y": offset + unit * (3 * x + 0.1 * noise)})
    return ingest(whybox.Config(data="-", target="y", task="regression", columns={"x": "numeric"}), table=table)


def candidate(name, **params):
    return candidates_from([ModelSettings(name=name, params=params)], "regression", 0)[-1]


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("name", BUILT_IN[1:])
def test_a_feature_and_target_of_any_size_are_learnt_and_explained_in_their_own_unit(name, units):
    offset, unit = UNITS[units]
    rows = measured(offset, unit)
    model, fresh = fit_model(candidate(name), rows.take(slice(400))), rows.take(slice(400, None))
    predicted, background = model.predict(fresh.X), rows.X[:30]
    assert r2_score((fresh.y - offset) / unit, (predicted - offset) / unit) > 0.9

    shap = whybox.Explainer(model, background).shap(fresh.X)
    assert shap.method == f"exact interventional SHAP ({'linear' if name == 'linear' else 'tree'} path)"
    # With two features, a Shapley value is the mean of two differences between the model's own predictions.
    row = fresh.X.iloc[0]
    none, x, other, both = (
        ((model.predict(background.assign(**row[names])) - offset) / unit).mean()
        for names in ([], ["x"], ["other"], ["x", "other"])
    )
    assert shap.values[0, 0, 0] / unit == pytest.approx((x - none + both - other) / 2, abs=1e-4)


def test_a_rescaled_tree_is_drawn_and_ranked_in_the_users_units():
    rows = measured(1e9, 1)
    explainer = whybox.Explainer(fit_model(candidate("tree"), rows), rows.X[:30])
    nodes = explainer.tree_diagram(rows.X, depth=1).frame()
    left = float(nodes.condition[1].removeprefix("x ≤ ")) >= rows.X.x
    assert nodes.value.tolist() == pytest.approx([rows.y.mean(), rows.y[left].mean(), rows.y[~left].mean()], abs=1e-4)
    assert explainer.model_importance().frame().feature[0] == "x"


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_boosting_stops_early_on_a_tiny_target_too(name):
    rows, booster = measured(0, 1e-12, rows=2000), candidate(name, learning_rate=0.5)
    model = fit_model(booster, rows)
    assert 3 < rounds_of(booster, model) < 1000
    assert r2_score(rows.y * 1e12, model.predict(rows.X) * 1e12) > 0.95


def test_ordinary_columns_reach_the_estimator_unchanged():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "year": random.integers(2019, 2025, 3000),
            "longitude": random.normal(-74, 0.05, 3000),
            "price": random.lognormal(12, 2, 3000),
            "return": random.normal(0, 0.01, 3000),
            "sparse": (random.random(3000) < 0.002) * random.random(3000),
            "rounding": random.choice([0.3, 0.1 + 0.2, 0.5], 3000),
            "constant": 1e9,
            "empty": np.nan,
        }
    ).astype(float)
    np.testing.assert_array_equal(Encoder("trees").fit(X, X.price).transform(X), X)
    assert [name for name in X.columns[:4] if target_rescaling(candidate("xgboost"), X[name].to_numpy())] == []
    assert precision_findings(X) == []


def test_single_precision_keeps_the_values_apart_or_a_finding_names_the_column():
    random = np.random.default_rng(0)
    noise = random.normal(size=1000)
    X = pd.DataFrame(
        {
            "epoch": 1.7e9 + random.integers(0, 3600, 1000),
            "day_code": 20240101.0 + random.integers(0, 4, 1000),
            "p_value": 10 ** random.uniform(-20, -3, 1000),
            "sparse": np.where(noise > 2, noise * 1e-12, 0),
            "zero_or_offset": np.where(noise > 1, 0, 1e9 + noise),
            "moment": pd.Timestamp("2024-05-01") + pd.to_timedelta(random.integers(0, 60, 1000), "s"),
            "two_clusters": noise + 1e12 * (noise > 0),
        }
    )
    encoded = Encoder("trees").fit(X, noise).transform(X).astype(np.float32)
    kept = [(np.diff(np.unique(column)) > 1e-7).sum() + 1 for column in encoded.T] / X.nunique()
    assert list(X.columns[kept < 0.99]) == ["two_clusters"]
    assert [(found.code, found.features) for found in precision_findings(X)] == [("precision_lost", ("two_clusters",))]


def test_a_linear_model_standardises_values_whose_squares_underflow():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100) * 1e-200})
    assert Encoder("linear").fit(X, np.zeros(100)).transform(X).std() == pytest.approx(1)
