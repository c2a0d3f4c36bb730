"""Published figures on how features act."""

import numpy as np
import pytest
import reference_setups as setups
import statsmodels.formula.api as smf
from reference_setups import assert_figure
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from whybox import Explainer

SPLITS = {"movies": setups.movies_python_split, "movies_r": setups.movies_r_split}


def by_label(curve):
    return curve.frame().set_index("label")["estimate"]


def test_house_per_square_foot(shared_data):
    house = setups.house(shared_data)
    table = Explainer(house.model).marginal_effects(house.X, ["LotArea", "MoSold"]).frame()
    assert_figure(shared_data, "house.lotarea_per_sqft", table["estimate"][0])
    assert table["contrast"][1] == f"1 vs {house.X['MoSold'].mode()[0]}"  # numbers that the pipeline takes for levels


def test_movies_average_marginal_effect(shared_data):
    movies = setups.movies_python_split(shared_data, "rating_good")
    table = Explainer(movies.model).marginal_effects(movies.X).frame().set_index("feature")
    assert_figure(shared_data, "movies.ame_word_count", table["estimate"]["word_count_sc"])


def test_movies_delta_method_interval(shared_data):
    movies = setups.movies_r_split(shared_data, "rating_good")
    (row,) = Explainer(movies.model).marginal_effects(movies.X, ["word_count_sc"]).frame().itertuples()
    found = {"estimate": row.estimate, "se": row.fit_error, "ci_low": row.low, "ci_high": row.high}
    assert_figure(shared_data, "movies_r.ame_word_count", found)


@pytest.mark.parametrize(("at", "theirs"), [("rows", "overall"), ("mean", "mean")])
def test_slopes_and_their_errors_match_statsmodels(shared_data, at, theirs):
    movies = setups.movies_r_split(shared_data, "rating_good")
    X = movies.X.drop(columns="genre")
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, movies.y)
    expected = smf.logit("y ~ " + " + ".join(X), X.assign(y=movies.y)).fit(disp=0).get_margeff(at=theirs)
    table = Explainer(model).marginal_effects(X, at=at).frame()
    np.testing.assert_allclose(table["estimate"], expected.margeff, rtol=1e-5)
    np.testing.assert_allclose(table["fit_error"], expected.margeff_se, rtol=1e-5)


def test_least_squares_contrasts_have_the_coefficients_errors(shared_data):
    movies = setups.movies_r_split(shared_data)
    fit = smf.ols("y ~ " + " + ".join(movies.X), movies.X.assign(y=movies.y)).fit()
    effects = Explainer(movies.model).marginal_effects(
        movies.X_test, ["genre"], references={"genre": "Action/Adventure"}, training=(movies.X, movies.y)
    )
    np.testing.assert_allclose(effects.frame()["estimate"], fit.params.filter(like="genre"), atol=1e-9)
    np.testing.assert_allclose(effects.frame()["fit_error"], fit.bse.filter(like="genre"), rtol=1e-6)


@pytest.mark.parametrize("split", SPLITS)
def test_the_typical_row_is_not_the_average_row(shared_data, split):
    movies = SPLITS[split](shared_data, "rating_good")
    explainer = Explainer(movies.model)
    found = {
        "typical": explainer.marginal_effects(movies.X, at="mean").prediction[0],
        "pdp_at_0": explainer.partial_dependence(movies.X, "word_count_sc", [0]).values[0, 0],
    }
    assert_figure(shared_data, f"{split}.typical_vs_pdp", found)
    assert movies.model.predict_proba(explainer.typical_row(movies.X))[0, 1] == pytest.approx(found["typical"])


@pytest.mark.parametrize(
    ("split", "average", "name"),
    [("movies", "response", "marginal_means"), ("movies_r", "link", "marginal_means_link_scale")],
)
def test_marginal_means(shared_data, split, average, name):
    movies = SPLITS[split](shared_data, "rating_good")
    means = Explainer(movies.model).marginal_means(movies.X, "genre", average=average)
    assert_figure(shared_data, f"{split}.{name}", by_label(means))
    assert (means.low < means.values).all()


def test_fifa_goals(shared_data):
    fifa = setups.fifa(shared_data, 10)
    tree = DecisionTreeClassifier(random_state=0, max_depth=5, min_samples_split=5).fit(fifa.X, fifa.y)
    curve = Explainer(tree).partial_dependence(fifa.X_test, "Goal Scored", grid=[0, 1, 2, 3])
    assert_figure(shared_data, "fifa.pdp_goal_scored", by_label(curve))


def test_the_adult_tree_is_told_in_original_units(shared_data):
    adult = setups.adult(shared_data)
    model = setups.adult_model(shared_data, DecisionTreeClassifier(max_depth=3, random_state=0))
    conditions = Explainer(model).tree_diagram(adult.X).frame().set_index("node")["condition"]
    assert conditions[1] == "marital.status is not Married-civ-spouse"
    scaler = model[0].named_transformers_["numeric"][-1]
    dollars = model[-1].tree_.threshold[1] * scaler.scale_[1] + scaler.mean_[1]
    assert float(conditions[2].removeprefix("capital.gain ≤ ")) == pytest.approx(dollars, abs=0.1)
