import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import whybox
from whybox.core.rows import WeightedRows
from whybox.explain.importance import shuffling


def linear(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["big", "twin", "other twin", "noise"])
    return X, X @ [2, 1, 1, 0] + rng.normal(size=rows)


def column(result, name="importance"):
    return result.frame().set_index("feature")[name]


@pytest.mark.parametrize("model", [LogisticRegression(), LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)])
@pytest.mark.parametrize("classes", [2, 3])
def test_each_value_equals_predicting_the_shuffled_table(model, classes):
    X, y = linear(200)
    labels = pd.qcut(y, classes, labels=list("abc")[:classes]).astype(str)
    X.index = labels.index = X.index[::-1] * 3
    model.fit(X, labels)
    result = whybox.Explainer(model).permutation_importance(X, labels, "neg_log_loss", repeats=2, seed=5)
    for (at, repeat), value in np.ndenumerate(result.values):
        shuffled = X.copy()
        shuffled.iloc[:, at] = X.iloc[shuffling.shuffled_indices(WeightedRows(X=X), None, 5, repeat), at].to_numpy()
        losses = [metrics.log_loss(labels, model.predict_proba(table)) for table in (shuffled, X)]
        assert value == pytest.approx(losses[0] - losses[1], abs=1e-9)


def test_it_agrees_with_the_closed_form_and_scikit_learn():
    X, y = linear()
    model = LinearRegression().fit(X, y)
    result = whybox.Explainer(model).permutation_importance(X, y, "neg_mean_squared_error", repeats=30)
    peer = permutation_importance(model, X, y, scoring="neg_mean_squared_error", n_repeats=30, random_state=0)
    assert result.values.mean(axis=1) == pytest.approx(2 * model.coef_**2 * X.var().to_numpy(), rel=0.02, abs=0.002)
    assert result.values.mean(axis=1) == pytest.approx(peer.importances_mean, rel=0.03, abs=0.002)
    typical = column(whybox.Explainer(model).replacement_importance(X, y, "mse"))[X.columns]
    assert typical.to_numpy() == pytest.approx(model.coef_**2 * ((X - X.median()) ** 2).mean().to_numpy(), rel=1e-3)


def test_batches_change_no_number(monkeypatch):
    X, y = linear(100)
    explainer = whybox.Explainer(KNeighborsRegressor().fit(X, y))
    whole = explainer.permutation_importance(X, y, repeats=3)
    monkeypatch.setattr(shuffling, "CELLS_PER_BATCH", 1)
    pd.testing.assert_frame_equal(explainer.permutation_importance(X, y, repeats=3).frame(), whole.frame())


def test_weights_act_as_repeated_rows_also_as_sources_of_values():
    X, y = linear()
    explainer, weights = whybox.Explainer(LinearRegression().fit(X, y)), np.where(X.big.abs() > 1, 6, 1)
    again = X.index.repeat(weights)
    weighted = column(explainer.permutation_importance(X, y, "mse", weights=weights))
    repeated = column(explainer.permutation_importance(X.loc[again], y[again], "mse"))
    assert weighted["big"] == pytest.approx(repeated["big"], rel=0.03)


def test_weighted_replacements_stay_in_their_stratum():
    rng = np.random.default_rng(0)
    strata, weights = rng.choice([0, 2, 5], 50), rng.exponential(size=50)
    sample = WeightedRows(X=pd.DataFrame({"x": range(50)}), weights=weights)
    indices = np.array([shuffling.shuffled_indices(sample, strata, 0, repeat) for repeat in range(400)])
    assert (strata[indices] == strata).all()
    expected = weights / pd.Series(weights).groupby(strata).transform("mean").to_numpy()
    assert np.bincount(indices.ravel(), minlength=50) / 400 == pytest.approx(expected, abs=0.1)


def test_fault_35_rows_target_and_weights_are_subset_together():
    X, y = linear()
    explainer, spoilt = whybox.Explainer(LinearRegression().fit(X, y)), np.arange(len(y)) % 2 == 0
    weights = np.where(spoilt, 1e-12, 1)
    result = explainer.permutation_importance(X, y + 1000 * spoilt, weights=weights, max_rows=600)
    assert result.rows == 600
    assert result.baseline == pytest.approx(1, abs=0.15)
    assert "600 of the 2,000 rows" in result.notes[0]


def test_copies_matter_together_and_add_nothing_to_each_other():
    X, y = linear()
    X = X.assign(copy=X.big)
    explainer = whybox.Explainer(Ridge().fit(X, y))
    single = column(explainer.permutation_importance(X, y, "mse"))
    grouped = column(explainer.permutation_importance(X, y, "mse", groups=whybox.correlations(X).clusters))
    conditional = column(explainer.conditional_importance(X, y, "mse"))
    assert (single["big"], grouped["big + copy"]) == pytest.approx((2, 8), rel=0.1)
    assert conditional["big"] < 0.1 * single["big"]
    assert conditional["twin"] == single["twin"] == grouped["twin"]


def test_ties_noise_and_unused_features():
    model = LinearRegression().fit(*linear(20_000))
    table = whybox.Explainer(model).permutation_importance(*linear(500, 1)).frame().set_index("feature")
    assert table[["rank_low", "rank_high"]].to_numpy().tolist() == [[1, 1], [2, 3], [2, 3], [4, 4]]
    assert table.loc["twin", "tied_with"] == "other twin"
    assert list(table.index[~table.above_noise]) == ["noise"]
    stump = DecisionTreeRegressor(max_depth=1).fit(*linear())
    unused = whybox.Explainer(stump).permutation_importance(*linear(500, 1)).frame()[1:]
    assert (unused[["importance", "low", "high"]] == 0).all(axis=None)
    assert list(unused["rank"]) == [2, 2, 2]


def test_intervals_cover_the_expected_importance_only_with_refits():
    """Few training rows and many held out, so that most of the spread comes from the fit.

    The rise in MSE is 2 * slope * fitted slope, so 8 on average. It varies by about 0.9 between fits and 0.22 between
    samples of rows, so an interval for the rows alone should cover about 36% of the time.
    """
    truth, covered, called = 8, [], 0
    for seed in range(40):
        X, y = (part.to_numpy() for part in linear(25, seed))
        folds = [np.arange(25) % 5 != k for k in range(5)]
        explainer, held_out = whybox.Explainer(LinearRegression().fit(X, y)), linear(4000, 1000 + seed)
        refits = [LinearRegression().fit(X[rows], y[rows]) for rows in folds]
        both = [explainer.permutation_importance(*held_out, "mse", 2, refits=each).frame() for each in (refits, ())]
        covered.append([table.low[0] <= truth <= table.high[0] for table in both])
        called += both[0].set_index("feature").above_noise["noise"]
    with_refits, without = np.mean(covered, axis=0)
    assert with_refits >= 0.85 > 0.6 > without
    assert called <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats must be"),
        ({"groups": [["big", "twn"]]}, "Did you mean 'twin'"),
        ({"groups": {"noise": ["big", "twin"]}}, "names both"),
        ({"y": np.ones(3)}, "3 values for 50 rows"),
        ({"y": np.ones(50), "scoring": "r2"}, "not defined"),
        ({"refits": [LinearRegression().fit(*linear(50))]}, "only one"),
    ],
)
def test_bad_input(options, message):
    X, y = linear(50)
    with pytest.raises(whybox.InputError, match=message):
        whybox.Explainer(LinearRegression().fit(X, y)).permutation_importance(X, **{"y": y, **options})


def test_a_column_with_few_values_is_shuffled_as_the_model_itself_would_have_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"few": rng.integers(0, 4, 300), "many": rng.normal(size=300)})
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(X, (X["few"] + (X["many"] > 0)) % 3)
    explainer, indices = whybox.Explainer(model), rng.integers(0, 300, (5, 300))
    table = explainer._adapter_for(X).table(X)
    expected = [model.predict(X.assign(few=X["few"].to_numpy()[pick]), raw_score=True) for pick in indices]
    np.testing.assert_allclose(explainer.engine.bind(table).replaced(["few"], None, indices), expected, atol=1e-12)
