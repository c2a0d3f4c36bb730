"""Published and independently computed figures, through the public calls."""

import numpy as np
import pandas as pd
import pytest
import reference_setups as setups
from reference_setups import assert_figure, figure
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import whybox
from whybox.explain.correlation import level_correlations


def by(table, key, value):
    return table.set_index(key)[value]


def test_house_coefficients(shared_data):
    house = setups.house(shared_data)
    result = whybox.Explainer(house.model).coefficients(house.X, house.y)
    terms = result.frame().set_index(["feature", "contrast"])
    assert_figure(shared_data, "house.encoded_columns", len(result.encoded))
    assert_figure(shared_data, "house.ridge_coefficients", by(result.encoded, "column", "coefficient"))
    assert_figure(shared_data, "house.lotarea_scale", terms.loc[("LotArea", "per unit"), "sd"])
    assert_figure(shared_data, "house.lotarea_per_sqft", terms.loc[("LotArea", "per unit"), "estimate"])

    published, tolerance = figure(shared_data, "house.ridge_coefficients")
    for name in ("LotArea", "LotFrontage", "PoolArea", "OverallQual", "GrLivArea"):
        assert terms.loc[(name, "per unit"), "per_sd"] == pytest.approx(published[name], abs=tolerance)
    assert terms.loc[("ExterQual", "per step"), "estimate"] == pytest.approx(published["ExterQual"], abs=tolerance)
    assert terms.loc["MoSold"]["level"].notna().all()  # whole numbers that the pipeline treats as labels
    assert terms["se"].isna().all()
    assert "penalised" in " ".join(result.notes)


def test_house_prose_values(shared_data):
    house = setups.house(shared_data, none_is_a_category=True)
    terms = whybox.Explainer(house.model).coefficients(house.X).frame().set_index(["feature", "contrast"])
    found = {
        "ExterQual Gd->Ex": terms.loc[("ExterQual", "per step"), "estimate"],
        "LandSlope Gtl->Mod": terms.loc[("LandSlope", "Mod vs Gtl"), "estimate"],
        "LandSlope Gtl->Sev": terms.loc[("LandSlope", "Sev vs Gtl"), "estimate"],
        **{name: terms.loc[(name, "per unit"), "per_sd"] for name in ("PoolArea", "LotArea", "LotFrontage")},
    }
    assert_figure(shared_data, "house.prose_values_none_is_a_category", found)


def test_house_correlations(shared_data):
    house = setups.house(shared_data)
    pairs = whybox.correlations(house.X, house.y).frame()
    assert_figure(shared_data, "house.correlations", pairs.set_index(pairs.other + "~" + pairs.feature)["pearson"])


def test_house_vif(shared_data):
    X = setups.house(shared_data).X[setups.HOUSE_NUMERIC]
    table = whybox.vif(X).frame()
    assert list(table.feature[np.isinf(table.vif)]) == figure(shared_data, "house.vif_infinite")[0]
    reduced = whybox.vif(X.drop(columns=["TotalBsmtSF", "GrLivArea"])).frame()
    assert_figure(shared_data, "house.vif_reduced", by(reduced, "feature", "vif"))


def test_house_dependencies_stay_legible_among_all_columns(shared_data):
    equations = [each.equation for each in whybox.vif(setups.house(shared_data).X).dependencies]
    assert "TotalBsmtSF = BsmtFinSF1 + BsmtFinSF2 + BsmtUnfSF" in equations
    assert "GrLivArea = 1stFlrSF + 2ndFlrSF + LowQualFinSF" in equations


def test_adult_levels(shared_data):
    pairs = level_correlations(setups.adult(shared_data).X).frame().replace("(missing)", "missing")
    names = [sorted([f"{row.feature}_{row.level}", f"{row.other}_{row.other_level}"]) for row in pairs.itertuples()]
    assert_figure(shared_data, "adult.correlations", dict(zip(map("~".join, names), pairs.correlation, strict=True)))
    assert set(np.ravel(names)) == set(figure(shared_data, "adult.columns_over_0.8")[0])


def test_adult_vif_and_clusters(shared_data):
    adult = setups.adult(shared_data)
    table = adult.table.loc[adult.X.index].drop(columns="income")
    numeric = table[list(figure(shared_data, "adult.vif")[0])]
    assert_figure(shared_data, "adult.vif", by(whybox.vif(numeric).frame(), "feature", "vif"))
    assert whybox.correlations(table).clusters == (("education", "education.num"),)


def test_adult_logistic_coefficients(shared_data):
    adult = setups.adult(shared_data)
    # Newton's method reaches the same optimum as the recipe's solver, in a fraction of the time.
    model = setups.adult_model(shared_data, LogisticRegression(solver="newton-cholesky", tol=1e-10))
    explainer = whybox.Explainer(model)
    result = explainer.coefficients(adult.X)
    assert_figure(shared_data, "adult.logistic_coefficients_converged", by(result.encoded, "column", "coefficient"))
    assert result.scale == "log-odds"
    assert_figure(shared_data, "adult.positive_share", explainer.curves(adult.X, adult.y).areas["prevalence"][0])


def test_adult_tree(shared_data):
    adult = setups.adult(shared_data)
    explainer = whybox.Explainer(setups.adult_model(shared_data, DecisionTreeClassifier(max_depth=3, random_state=0)))
    own = explainer.model_importance(adult.X)
    assert_figure(shared_data, "adult.tree_importances", by(own.encoded, "column", "importance"))
    assert own.frame()["feature"][0] == "marital.status"
    shuffled = explainer.permutation_importance(adult.X, adult.y, scoring="accuracy", repeats=10, seed=123)
    assert_figure(shared_data, "adult.tree_permutation", by(shuffled.frame(), "feature", "importance"))


def test_adult_forest(shared_data):
    encoded = setups.adult_encoded(shared_data)
    forest = RandomForestClassifier(random_state=2).fit(encoded.X, encoded.y)
    own = whybox.Explainer(forest).model_importance(encoded.X.head())
    assert_figure(shared_data, "adult.forest_importances", by(own.frame(), "feature", "importance"))


@pytest.mark.parametrize(
    ("build", "name"),
    [(setups.movies_python_split, "movies.ols_coefficients"), (setups.movies_r_split, "movies_r.ols_coefficients")],
)
def test_movies_coefficients(shared_data, build, name):
    movies = build(shared_data)
    result = whybox.Explainer(movies.model).coefficients(movies.X, movies.y)
    table = result.frame()
    terms = table.feature.where(table.level.isna(), "genre[T." + table.level + "]")
    assert_figure(shared_data, name, {"Intercept": result.intercept[0], **by(table, terms, "estimate")})
    assert table["se"].notna().all()


def test_movies_shares(shared_data):
    movies = setups.movies_all(shared_data)
    explainer = whybox.Explainer(movies.model, background=movies.X)
    shares = explainer.r2_shares(movies.X, movies.y)
    assert_figure(shared_data, "movies.r2", shares.r2)
    assert_figure(shared_data, "movies.r2", explainer.scores(movies.X, movies.y).values["r2"])
    assert_figure(shared_data, "movies.vif", by(whybox.vif(movies.X).frame(), "feature", "vif"))
    for name in ("lmg", "pratt", "car", "betasq"):
        assert_figure(shared_data, f"movies.{name}", by(shares.frame(), "feature", name))
    overview = explainer.importance(movies.X, movies.y).frame()
    assert_figure(shared_data, "movies.betasq", by(overview, "feature", "standardised_squared"))
    assert_figure(shared_data, "movies.mean_abs_shap", by(overview, "feature", "shap"))


def test_movies_linear_shap(shared_data):
    movies = setups.movies_all(shared_data, ("age", "release_year", "length_minutes"))
    row = pd.DataFrame({"age": [30], "release_year": [2020], "length_minutes": [110]})
    result = whybox.Explainer(movies.model, background=movies.X).shap(row)
    assert_figure(shared_data, "movies.linear_shap", by(result.frame(), "feature", "shap"))
    base = result.base_values[0]
    assert_figure(shared_data, "movies.linear_shap_base", {"base": base, "prediction": base + result.values.sum()})


def test_happiness_vif(shared_data):
    assert_figure(
        shared_data, "happiness.vif", by(whybox.vif(setups.happiness(shared_data).X).frame(), "feature", "vif")
    )


def test_fifa_top_permutation_feature(shared_data):
    fifa = setups.fifa(shared_data)
    result = whybox.Explainer(fifa.model).permutation_importance(fifa.X_test, fifa.y_test, "accuracy", 5, seed=1)
    assert result.frame()["feature"][0] == figure(shared_data, "fifa.top_permutation_feature")[0]
