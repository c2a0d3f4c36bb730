from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, SplineTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import whybox
from whybox.models.encoding import Encoder

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "year": RNG.integers(1990, 2020, 400),
        "size": RNG.normal(size=400),
        "grade": RNG.choice(["low", "mid", "top"], 400),
        "town": RNG.choice(["a", "b", "c"], 400, p=[0.5, 0.3, 0.2]),
    }
)
X["size"] += X.year / 10 - 200
DESIGN = sm.add_constant(
    X[["year", "size"]].assign(grade=X.grade.map({"low": 0, "mid": 1, "top": 2}), b=X.town == "b", c=X.town == "c")
).astype(float)
SIGNAL = DESIGN @ [-60, 0.03, 0.4, -0.3, 0.5, -0.2]
NUMBER, CLASS = SIGNAL + RNG.normal(size=400), (SIGNAL + RNG.logistic(size=400) > 0).astype(int)
COUNT, WEIGHTS = RNG.poisson(np.exp(SIGNAL)), RNG.uniform(0.2, 3, 400)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


def fitted(estimator, y, drop="first", **options):
    encoder = make_column_transformer(
        (StandardScaler(), ["year", "size"]),
        (make_pipeline(OrdinalEncoder(), StandardScaler()), ["grade"]),
        (OneHotEncoder(drop=drop), ["town"]),
    )
    model = make_pipeline(encoder, estimator)
    estimator.fit(encoder.fit_transform(X), y, **options)
    return whybox.Explainer(model)


@pytest.mark.parametrize(
    ("estimator", "y", "drop", "peer"),
    [
        (LinearRegression(), NUMBER, "first", sm.OLS),
        (LinearRegression(), NUMBER, None, sm.OLS),
        (LogisticRegression(C=np.inf, **EXACT), CLASS, "first", sm.Logit),
        (PoissonRegressor(alpha=0, **EXACT), COUNT, "first", sm.Poisson),
    ],
)
def test_estimates_and_tests_equal_statsmodels_in_original_units(estimator, y, drop, peer):
    table, expected = fitted(estimator, y, drop).coefficients(X, y).frame(), peer(y, DESIGN).fit(disp=0)
    assert list(table.contrast) == ["per unit", "per unit", "per step", "b vs a", "c vs a"]
    numbers = np.column_stack([expected.params, expected.bse, expected.pvalues, expected.conf_int()])[1:]
    assert table[["estimate", "se", "p_value", "low", "high"]].to_numpy() == pytest.approx(numbers, rel=1e-5, abs=1e-9)


def test_weights_give_sandwich_errors():
    table = fitted(LinearRegression(), NUMBER, sample_weight=WEIGHTS).coefficients(X, NUMBER, weights=WEIGHTS).frame()
    assert table.se.to_numpy() == pytest.approx(sm.WLS(NUMBER, DESIGN, WEIGHTS).fit(cov_type="HC1").bse[1:].to_numpy())


def test_three_classes_equal_statsmodels_relative_to_their_mean():
    y = pd.qcut(NUMBER, 3, labels=False)
    table = fitted(LogisticRegression(C=np.inf, **EXACT), y).coefficients(X, y).frame().query("feature == 'size'")
    expected, mix = sm.MNLogit(y.to_numpy(), DESIGN.to_numpy()).fit(disp=0), (np.eye(3) - 1 / 3)[:, 1:]
    covariance = expected.cov_params()[np.ix_([2, 8], [2, 8])]
    assert table.estimate.to_numpy() == pytest.approx(mix @ expected.params[2], abs=1e-6)
    assert table.se.to_numpy() == pytest.approx(np.sqrt(np.diag(mix @ covariance @ mix.T)), rel=1e-5)


@pytest.mark.parametrize(
    ("estimator", "rows", "reason"), [(Ridge(), 400, "penalised"), (LinearRegression(), 200, "not the optimum")]
)
def test_no_standard_errors_where_they_are_not_valid(estimator, rows, reason):
    result = fitted(estimator, NUMBER).coefficients(X[:rows], NUMBER[:rows])
    assert result.frame()[["se", "p_value", "low", "high"]].isna().all(axis=None)
    assert reason in result.notes[0]


def test_an_exact_dependency_leaves_only_its_own_coefficients_untested():
    table = DESIGN[["year", "size", "grade"]].assign(double=2 * X["size"])
    found = whybox.Explainer(LinearRegression().fit(table, NUMBER)).coefficients(table, NUMBER).frame()
    assert list(found.se.isna()) == [False, True, False, True]


def test_a_chosen_reference_level():
    explainer = fitted(LinearRegression(), NUMBER)
    against_a, against_c = (explainer.coefficients(X, reference={"town": level}).frame() for level in "ac")
    assert against_c.set_index("contrast").estimate["a vs c"] == pytest.approx(-against_a.estimate.iloc[-1])
    with pytest.raises(whybox.InputError, match="no level 'z'"):
        explainer.coefficients(X, reference={"town": "z"})


def test_missing_values_dates_and_ordinals_behind_the_runs_encoder():
    table = pd.DataFrame(
        {
            "size": X["size"].mask(X.town == "c"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(X.year % 5, "D"),
            "grade": pd.Categorical(X.grade, ["top", "mid", "low"], ordered=True),
        }
    )
    y = (2 * table["size"]).fillna(7) + 3 * (X.year % 5) + 5 * table.grade.cat.codes
    model = make_pipeline(Encoder("linear"), LinearRegression()).fit(table, y)
    found = whybox.Explainer(model).coefficients(table).frame()
    assert found.estimate.to_numpy() == pytest.approx([2, 7 - 2 * float(found.reference[1]), 3, 5], abs=1e-4)
    assert list(found.contrast[2:]) == ["per day", "per step"]


def test_mixed_columns_are_probed_and_curves_are_named():
    table = X[["year", "size"]]
    through_pca = whybox.Explainer(make_pipeline(PCA(), LinearRegression()).fit(table, NUMBER)).coefficients(table)
    assert through_pca.frame().estimate.to_numpy() == pytest.approx(LinearRegression().fit(table, NUMBER).coef_)
    splines = whybox.Explainer(make_pipeline(SplineTransformer(), Ridge()).fit(table, NUMBER)).coefficients(table)
    assert "curved in 'year', 'size'" in " ".join(splines.notes)
    with pytest.raises(whybox.InputError, match="not linear"):
        whybox.Explainer(DecisionTreeRegressor(max_depth=3).fit(table, NUMBER)).coefficients(table)


def test_lmg_is_the_mean_gain_over_all_orders_whatever_the_coding(monkeypatch):
    columns = {"year": ["year"], "size": ["size"], "grade": ["grade"], "town": ["b", "c"]}
    expected = pd.Series(0.0, list(columns))
    for order in permutations(columns):
        used, before = ["const"], 0
        for name in order:
            used += columns[name]
            r2 = sm.WLS(NUMBER, DESIGN[used], WEIGHTS).fit().rsquared
            expected[name] += (r2 - before) / 24
            before = r2
    dropped, full = (fitted(Ridge(), NUMBER, drop).r2_shares(X, NUMBER, weights=WEIGHTS) for drop in ("first", None))
    pd.testing.assert_frame_equal(dropped.frame(), full.frame())
    table = full.frame().set_index("feature").loc[expected.index]
    assert table.lmg.to_numpy() == pytest.approx(expected, abs=1e-8)
    assert table[["lmg", "pratt", "car"]].sum().to_numpy() == pytest.approx(before)

    monkeypatch.setattr("whybox.explain.linear.r2_shares.MAX_EXACT", 0)
    sampled = fitted(Ridge(), NUMBER).r2_shares(X, NUMBER, weights=WEIGHTS).frame().set_index("feature")
    assert ((sampled.lmg - expected).abs() < 4 * sampled.lmg_se[expected.index.sort_values()]).all()
