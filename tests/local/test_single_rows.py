import numpy as np
import pandas as pd
import pytest
import reference_setups as setups
import vl_convert
from reference_setups import assert_figure
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from whybox import Explainer, InputError
from whybox.report.charts import specification

HOUSE_CHANGES = {
    "ExterQual Gd->Ex": {"ExterQual": "Ex"},
    "LandSlope Gtl->Mod": {"LandSlope": "Mod"},
    "LandSlope Gtl->Sev": {"LandSlope": "Sev"},
}


def test_house_what_if(shared_data):
    house = setups.house(shared_data)
    changes = [*HOUSE_CHANGES.values(), {"LotArea": lambda area: area + 1}]
    table = Explainer(house.model).what_if(house.X_test[:1], changes).frame()
    assert_figure(shared_data, "house.prediction", table["before"][0])
    assert_figure(shared_data, "house.what_if", dict(zip(HOUSE_CHANGES, table["difference"], strict=False)))
    assert_figure(shared_data, "house.lotarea_per_sqft", table["difference"][3])
    assert table["change"][0] == "ExterQual: Gd → Ex"


def test_house_prose_values(shared_data):
    house = setups.house(shared_data, none_is_a_category=True)
    row = house.X_test[:1].fillna({"LotFrontage": house.X["LotFrontage"].median()})
    filled = house.X[["PoolArea", "LotArea", "LotFrontage"]].apply(lambda column: column.fillna(column.median()))
    changes = HOUSE_CHANGES | {name: {name: row[name] + column.std(ddof=0)} for name, column in filled.items()}
    table = Explainer(house.model).what_if(row, list(changes.values())).frame()
    found = dict(zip(changes, table["difference"], strict=True))
    assert_figure(shared_data, "house.prose_values_none_is_a_category", found)


def test_happiness_swap(shared_data):
    happiness, countries = setups.happiness(shared_data), ["Russia", "United States"]
    features = ["log_gdp_per_capita", "freedom_to_make_life_choices"]
    table = Explainer(happiness.model).swap(happiness.X.loc[countries], features).frame()
    found = {f"{country} base": value for country, value in zip(countries, table["before"], strict=True)}
    found |= {f"{country} switched": value for country, value in zip(countries, table["after"], strict=True)}
    assert_figure(shared_data, "happiness.counterfactual", found)


@pytest.fixture(scope="module")
def X():
    random = np.random.default_rng(0)
    columns = {
        "hours": random.integers(10, 70, 300),
        "debt": random.normal(size=300),
        "job": random.choice(["a", "b"], 300),
    }
    return pd.DataFrame(columns, index=random.permutation(300) + 7)


def fitted(X, estimator, y):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder="passthrough")
    return make_pipeline(encoder, estimator).fit(X, y)


def score(X):
    return X["hours"] / 10 - 2 * X["debt"] + 3 * (X["job"] == "b")


@pytest.fixture(scope="module")
def linear(X):
    return Explainer(fitted(X, LinearRegression(), score(X)), X, target="pay")


def test_an_account_adds_up_to_the_prediction(X, linear):
    account = linear.explain_row(X, 5)
    assert account.total == account.prediction == pytest.approx(score(X).iloc[5])
    hours = account.frame().set_index("feature").loc["hours"]
    assert (hours["value"], hours["shap"]) == (
        str(X["hours"].iloc[5]),
        pytest.approx((X["hours"].iloc[5] - X["hours"].mean()) / 10),
    )
    with pytest.raises(InputError, match="from 0 to 299"):
        linear.explain_row(X, 300)


def test_the_stack_is_sorted_and_loses_nothing(X, linear):
    stack = linear.stacked_force(X, most=1)
    assert stack.features[1] == "2 other features"
    np.testing.assert_allclose(stack.base_value + stack.values.sum(axis=1), np.sort(score(X)))


def test_what_if_widens_whole_numbers_and_flags_a_misspelt_level(X, linear):
    found = linear.what_if(X[:2], {"hours": [20.5, 30], "job": "bb"})
    np.testing.assert_allclose(found.after[0, :, 0], linear.model.predict(X[:2].assign(hours=[20.5, 30], job="bb")))
    assert "never 'bb'" in found.notes[0]
    for changes, message in (
        ({"hours": [1, 2, 3]}, "3 values for 2 rows"),
        ({}, "at least one"),
        ({"hour": 1}, "'hours'"),
    ):
        with pytest.raises(InputError, match=message):
            linear.what_if(X[:2], changes)


def test_lime_recovers_a_linear_model_and_agrees_with_shap(X, linear):
    surrogate, account = linear.lime(X, 3), linear.explain_row(X, 3)
    assert surrogate.r2 == pytest.approx(1)
    assert surrogate.local_prediction == pytest.approx(account.prediction)
    np.testing.assert_allclose(surrogate.frame()["effect"], account.values)
    assert surrogate.frame().set_index("feature")["slope"][["hours", "debt"]].tolist() == pytest.approx([0.1, -2])


def test_lime_owns_up_to_a_poor_fit_and_repeats_itself(X):
    explainer = Explainer(fitted(X, DecisionTreeRegressor(), X["hours"] % 2), X)
    surrogate = explainer.lime(X)
    assert surrogate.r2 < 0.3
    assert "fits poorly" in surrogate.notes[0]
    assert explainer.lime(X).r2 == surrogate.r2 != explainer.lime(X, seed=1).r2


def test_reasons_in_words(linear):
    rows = pd.DataFrame({"hours": [20, 69], "debt": [3.5, -3], "job": ["b", "b"]})
    reasons = linear.reasons(rows, top=4)
    wide = reasons.wide()
    assert wide.loc[0, ["for_1", "against_1", "against_2"]].tolist() == [
        "job = b raises it",
        "debt = 3.5 lowers it",
        "hours = 20 lowers it",
    ]
    assert wide.loc[1, ["for_4", "against_1", "against_1_size"]].isna().all()
    np.testing.assert_allclose(
        wide.filter(like="_size").sum(axis=1) + score(linear.background).mean(), wide["prediction"]
    )
    assert wide.dtypes.equals(linear.reasons(rows[1:], top=4).wide().dtypes)
    assert reasons.frame().query("row == 0")["feature"].tolist() == ["job", "debt", "hours"]
    assert "debt" in vl_convert.vegalite_to_svg(specification(reasons))


@pytest.mark.parametrize("classes", [["no", "yes"], ["high", "low", "mid"]])
def test_reasons_speak_of_the_class_that_they_name(X, classes, monkeypatch):
    monkeypatch.setattr("whybox.explain.local.reasons.BATCH_CELLS", 500)
    model = fitted(X, LogisticRegression(max_iter=1000), pd.qcut(score(X), len(classes), labels=classes).astype(str))
    explainer = Explainer(model, X)
    wide, rows = explainer.reasons(X).wide(), np.arange(len(X))
    assert wide["prediction"].tolist() == model.predict(X).tolist()
    assert (wide["probability_of"] == ("yes" if len(classes) == 2 else wide["prediction"])).all()
    np.testing.assert_allclose(
        wide["probability"], model.predict_proba(X)[rows, wide["probability_of"].map(classes.index)]
    )
    values = explainer.shap(X).values[rows, :, wide["probability_of"].map(explainer._adapter.outputs.index)]
    np.testing.assert_allclose(wide["against_1_size"].fillna(0), values.min(axis=1).clip(max=0))
