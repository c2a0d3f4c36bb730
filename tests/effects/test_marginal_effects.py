import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, OrdinalEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from whybox import Explainer, InputError
from whybox.models.encoding import Encoder


@pytest.fixture
def X():
    random = np.random.default_rng(0)
    level = random.choice(["a", "b", "c"], 900, p=[0.5, 0.3, 0.2])
    return pd.DataFrame({"level": level, "x": random.uniform(0, 10, 900), "n": random.integers(0, 30, 900)})


def test_kind_36_raw_columns_are_changed_and_the_whole_pipeline_is_called(X):
    y = X["x"] ** 2 + 2 * X["x"] * (X["level"] == "b") + 7 * (X["level"] == "c")
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["level"]), remainder="passthrough")
    model = make_pipeline(encoder, PolynomialFeatures(), LinearRegression()).fit(X, y)
    table = Explainer(model).marginal_effects(X, ["level", "x"]).frame()
    assert table["contrast"].tolist() == ["b vs a", "c vs a", "per unit (slope)"]
    expected = [2 * X["x"].mean(), 7, 2 * X["x"].mean() + 2 * (X["level"] == "b").mean()]
    np.testing.assert_allclose(table["estimate"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "steps", [[DecisionTreeRegressor(max_depth=8)], [KBinsDiscretizer(25, strategy="uniform"), LinearRegression()]]
)
def test_a_staircase_gets_a_finite_step_by_name(X, steps):
    X = X[["x", "n"]]
    table = Explainer(make_pipeline(*steps).fit(X, 3 * X["x"] - X["n"])).marginal_effects(X).frame()
    assert table["contrast"][0].startswith("per unit, over a step of 2.")
    np.testing.assert_allclose(table["estimate"], [3, -1], rtol=0.08)


def test_rows_at_the_end_of_the_range_take_a_whole_step(X, explain_formula):
    X["x"] = X["x"].where(X["n"] < 6, 0)
    threshold = 0.75 * X["x"].std()
    (row,) = explain_formula(lambda X: X["x"] > threshold, X).marginal_effects(X, ["x"]).frame().itertuples()
    assert row.estimate * row.span > 0.75


def test_a_named_step_is_a_central_difference(X, explain_formula):
    (row,) = explain_formula(lambda X: X["x"] ** 3, X).marginal_effects(X, ["x"], steps={"x": 2}).frame().itertuples()
    assert row.contrast == "per unit, over a step of 2"
    assert row.estimate == pytest.approx(3 * (X["x"] ** 2).mean() + 1)
    assert row.row_error == pytest.approx((3 * X["x"] ** 2).sem())


def test_an_encoder_that_refuses_new_numbers_is_given_observed_ones(X):
    X = X[["n"]]
    effects = Explainer(make_pipeline(OrdinalEncoder(), LinearRegression()).fit(X, 2 * X["n"])).marginal_effects(X)
    assert effects.frame()["estimate"][0] == pytest.approx(2)
    assert "refuses new values" in effects.notes[-1]


def test_a_missing_value_is_compared_with_the_rows_own_value(X, explain_formula):
    X["x"] = X["x"].mask(X["n"] < 5)
    table = explain_formula(lambda X: X["x"].fillna(20), X).marginal_effects(X, ["x"]).frame()
    assert table["contrast"][1] == "(missing) vs present"
    np.testing.assert_allclose(table["estimate"], [1, 20 - X["x"].mean()])


def test_refits_give_the_spread_of_the_fit(X):
    X, random, errors = X[["x"]][:200], np.random.default_rng(1), []
    for _ in range(12):
        y = X["x"] + random.normal(0, 2, len(X))
        model = Ridge().fit(X, y)
        refits = [Explainer(clone(model).fit(X.iloc[rows], y.iloc[rows])) for rows, _ in KFold(5).split(X)]
        errors.append(Explainer(model).marginal_effects(X, refits=refits).frame()["fit_error"][0])
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(2 / X["x"].std() / len(X) ** 0.5, rel=0.25)


def test_a_trees_conditions_select_its_rows():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1400, 1500), unit="D"),
            "town": pd.Categorical(random.choice(list("abcde"), 1500)),
            "x": np.where(random.random(1500) < 0.2, np.nan, random.integers(0, 9, 1500) * 1000.0),
        }
    )
    y = 9 * (X["day"].dt.month > 10) + 3 * X["town"].isin(["a", "d"]) + (X["x"].fillna(0) > 4200)
    model = make_pipeline(Encoder(), DecisionTreeRegressor(max_depth=3)).fit(X, y)
    nodes = Explainer(model).tree_diagram(X).frame()
    assert nodes["condition"][1:5].tolist() == [
        "day (month) not in 11, 12",
        "town not in a, d",
        "x ≤ 4500 (or missing)",
        "x > 4500",
    ]
    assert nodes["value"][4] == 1
    assert nodes["share"][4] == pytest.approx((y == 1).mean())
    assert "top 1 of" in Explainer(model).tree_diagram(X, depth=1).notes[0]


def test_only_a_tree_is_drawn(X):
    with pytest.raises(InputError, match="decision tree"):
        Explainer(Ridge().fit(X[["x"]], X["n"])).tree_diagram(X)
