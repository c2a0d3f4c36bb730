"""Partial dependence and ALE, with the faults that other tools have had."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression

from whybox import Explainer, InputError


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def correlated(random):
    a = random.uniform(-2, 2, 2000)
    return pd.DataFrame({"a": a, "b": a + random.normal(0, 0.15, len(a)), "c": random.normal(size=len(a))})


@pytest.mark.parametrize("dtype", ["int64", "uint8", "Int32"])
def test_kind_28_whole_numbers_stay_whole_and_distinct(random, explain_formula, dtype):
    X = pd.DataFrame({"n": pd.array(random.poisson(40, 500), dtype=dtype), "x": random.normal(size=500)})

    def model(X):
        assert X["n"].dtype == dtype
        return 2.0 * X["n"] + X["x"]

    explainer = explain_formula(model, X)
    for curve in (explainer.partial_dependence(X, "n"), explainer.ale(X, "n")):
        assert set(curve.grid) <= set(X["n"])
        assert curve.grid.dtype.kind in "iu"
        np.testing.assert_allclose(np.diff(curve.values[:, 0]) / np.diff(curve.grid), 2)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_kind_29_a_missing_value_is_a_point_of_its_own(random, explain_formula, dtype):
    level = pd.Series(random.choice(np.array(["p", "q", "r", None]), 300), dtype=dtype)
    X = pd.DataFrame({"x": np.where(random.random(300) < 0.2, np.nan, random.normal(size=300)), "level": level})
    worth = {"p": 1, "q": 5, "r": 2}
    explainer = explain_formula(lambda X: X["x"].fillna(9) + X["level"].astype(object).map(worth).fillna(-3), X)
    for method in (explainer.partial_dependence, explainer.ale):
        for name, truth in (("x", lambda x: 9 if pd.isna(x) else x), ("level", lambda at: worth.get(at, -3))):
            curve = method(X, name)
            assert pd.isna(curve.grid).tolist() == [False] * (len(curve.grid) - 1) + [True]
            assert np.ptp(curve.values[:, 0] - [truth(value) for value in curve.grid]) < 1e-9
            assert curve.frame()["share"].iloc[-1] == pytest.approx(X[name].isna().mean())


@pytest.mark.parametrize(("classes", "outputs"), [(2, 1), (3, 3)])
def test_kind_30_a_grid_as_long_as_the_classes(random, classes, outputs):
    X = pd.DataFrame({"flag": random.integers(0, classes, 200), "x": random.normal(size=200)})
    model = LogisticRegression().fit(X, np.where(random.random(200) < 0.7, X["flag"], 0))
    curve = Explainer(model).partial_dependence(X, "flag")
    assert curve.ice.shape == (200, classes, outputs)
    expected = [model.predict_proba(X.assign(flag=flag)).mean(axis=0)[-outputs:] for flag in range(classes)]
    np.testing.assert_allclose(curve.values, expected)


def test_kind_31_one_value_fills_most_rows(random, explain_formula):
    X = pd.DataFrame({"gain": np.where(random.random(3000) < 0.97, 0, random.uniform(1, 99, 3000)), "same": 4.0})
    explainer = explain_formula(lambda X: 3 * X["gain"], X)
    for method in (explainer.partial_dependence, explainer.ale):
        curve, constant = method(X, "gain"), method(X, "same")
        assert curve.grid[0] == 0
        assert len(curve.grid) >= 18
        np.testing.assert_allclose(np.diff(curve.values[:, 0]) / np.diff(curve.grid), 3)
        assert constant.grid.tolist() == [4]
        assert "in every row" in constant.notes[0]


def test_kind_32_the_curve_is_the_mean_of_the_rows_also_on_correlated_features(correlated):
    X = correlated[:400].assign(c=lambda X: (X["c"] * 2).abs().round())
    model = HistGradientBoostingRegressor(max_iter=8, categorical_features=["c"]).fit(X, X["a"] * X["b"] + X["c"] % 2)
    weights = np.arange(400.0)
    for name, curve in Explainer(model).partial_dependences(X, points=8, weights=weights).items():
        options = {"method": "brute", "kind": "both", "custom_values": {name: curve.grid}, "sample_weight": weights}
        expected = partial_dependence(model, X, [name], **options)
        np.testing.assert_allclose(curve.ice[..., 0], expected["individual"][0], atol=1e-9)
        np.testing.assert_allclose(curve.values[:, 0], expected["average"][0], atol=1e-9)


def test_kind_33_ale_of_a_linear_model_is_its_line_at_the_edges(correlated):
    X = correlated.assign(a=np.exp(correlated["a"]))
    curve = Explainer(LinearRegression().fit(X, 3 * X["a"] - X["b"])).ale(X, "a")
    assert (curve.grid[0], curve.grid[-1]) == (X["a"].min(), X["a"].max())
    np.testing.assert_allclose(curve.values[:, 0], 3 * (curve.grid - X["a"].mean()), atol=1e-9)


@pytest.mark.parametrize("method", ["pair_ale", "pair_dependence", "ale", "partial_dependence"])
def test_kind_34_the_index_does_not_matter(correlated, explain_formula, random, method):
    X, names = correlated[:200], ["a", "c"][: 1 + method.startswith("pair")]
    explain = getattr(explain_formula(lambda X: X["a"] * X["c"], X), method)
    weights = pd.Series(random.random(200))
    index = random.integers(500, 550, 200)
    shuffled = explain(X.set_axis(index), *names, weights=weights.set_axis(index[::-1]))
    assert np.isfinite(shuffled.values).all()
    np.testing.assert_array_equal(shuffled.values, explain(X, *names, weights=weights).values)


def test_ale_recovers_the_truth_under_correlation_where_the_pdp_does_not(correlated, explain_formula):
    # Right on the data, and wild wherever a and b are far apart, as they never are.
    explainer = explain_formula(
        lambda X: X["a"] ** 2 + X["b"] + 5 * ((X["a"] - X["b"]).abs() - 1).clip(0) * X["a"], correlated
    )
    local, partial = explainer.ale(correlated, "a"), explainer.partial_dependence(correlated, "a")
    assert np.ptp(local.values[:, 0] - local.grid**2) < 1e-9
    assert np.ptp(partial.values[:, 0] - partial.grid**2) > 10


def test_ale_recovers_the_truth_from_a_fitted_model(correlated, random):
    y = np.sin(2 * correlated["a"]) + correlated["c"] + random.normal(0, 0.05, len(correlated))
    curve = Explainer(HistGradientBoostingRegressor(max_iter=60).fit(correlated, y)).ale(correlated, "a")
    assert np.corrcoef(curve.values[:, 0], np.sin(2 * curve.grid))[0, 1] > 0.98


def test_ale_steps_between_levels_whose_rows_are_alike(random, explain_formula):
    place = random.integers(0, 5, 600)
    X = pd.DataFrame({"level": np.array(list("caebd"))[place], "x": place + random.normal(0, 0.3, 600)})
    assert "".join(explain_formula(lambda X: X["x"], X).ale(X, "level").grid) in ("caebd", "dbeac")


def test_the_bands_cover_the_truth(random, explain_formula):
    def draw():
        return pd.DataFrame({"a": random.integers(0, 4, 150), "b": random.normal(1, 1, 150)})

    explainer, covered = explain_formula(lambda X: X["a"] * X["b"], draw()), []
    for _ in range(100):
        X = draw()
        partial, local = explainer.partial_dependence(X, "a"), explainer.ale(X, "a")
        covered.append(
            [partial.low[3, 0] < 3 < partial.high[3, 0], local.low[3, 0] < 3 - X["a"].mean() < local.high[3, 0]]
        )
    assert ((np.mean(covered, axis=0) > 0.88) & (np.mean(covered, axis=0) < 1)).all()


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from(["partial_dependence", "ale", "marginal_effects", "pair_ale"]))
def test_a_weight_acts_as_so_many_copies(explain_formula, seed, method):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.integers(0, 8, 60) / 2, "b": random.integers(0, 5, 60), "c": random.normal(size=60)})
    copies = random.integers(0, 4, 60)
    explain = getattr(explain_formula(lambda X: X["a"] * X["b"] * X["c"], X), method)
    names = {"marginal_effects": [], "pair_ale": ["a", "b"]}.get(method, ["a"])
    weighted, repeated = explain(X, *names, weights=copies), explain(X.loc[X.index.repeat(copies)], *names)
    np.testing.assert_allclose(weighted.frame()["estimate"], repeated.frame()["estimate"], atol=1e-8)


def test_arrays_booleans_and_dates(random, explain_formula):
    array = random.normal(size=(80, 2))
    forest = RandomForestClassifier(5, random_state=0).fit(array, array[:, 1] > 0)
    assert Explainer(forest).partial_dependence(array, 1, [-2, 2]).values[:, 0] == pytest.approx([0, 1], abs=0.2)

    X = pd.DataFrame({"on": array[:, 0] > 0, "day": pd.date_range("2024-01-01", periods=80, tz="Asia/Tokyo")})
    explainer = explain_formula(lambda X: 4 * X["on"] + X["day"].dt.day_of_year, X)
    assert explainer.partial_dependence(X, "on").frame()["label"].tolist() == ["False", "True"]
    assert np.diff(explainer.partial_dependence(X, "day", ["2024-01-01", "2024-01-11"]).values[:, 0]) == pytest.approx(
        10
    )
    assert explainer.marginal_effects(X).frame()["estimate"].abs().tolist() == pytest.approx([4, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feature": "agee"}, "Did you mean 'age'"),
        ({"feature": "age", "grid": ["old"]}, "'age' is numeric"),
        ({"feature": "age", "grid": []}, "at least one"),
        ({"feature": "plan", "grid": ["prro"]}, "Did you mean 'pro'"),
        ({"feature": "age", "weights": [1]}, "weights"),
        ({"feature": "age", "scale": "logit"}, "scale cannot be"),
        ({"feature": "age", "points": 1}, "points"),
    ],
)
def test_bad_arguments_are_named(explain_formula, arguments, message):
    X = pd.DataFrame({"age": [1, 2], "plan": pd.Categorical(["pro", "free"])})
    with pytest.raises(InputError, match=message):
        explain_formula(lambda X: X["age"], X).partial_dependence(X, **arguments)
