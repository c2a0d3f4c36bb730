import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import whybox

VALUES, CODES = make_classification(300, 4, n_informative=3, n_redundant=0, n_classes=3, flip_y=0.2, random_state=0)
X, WEIGHTS = pd.DataFrame(VALUES, columns=list("abcd")), np.random.default_rng(0).integers(0, 4, 300)
THREE, TWO = np.array(["x", "y", "z"])[CODES], np.where(CODES == 0, "yes", "no")
BINARY = LogisticRegression().fit(X, TWO)
P = BINARY.predict_proba(X)[:, 1]


def test_the_interval_of_auc_is_delongs():
    row = whybox.Explainer(BINARY).scores(X, TWO).frame().iloc[0]
    wins = P[TWO == "yes"][:, None] > P[TWO == "no"]
    error = np.sqrt(wins.mean(axis=1).var() / wins.shape[0] + wins.mean(axis=0).var() / wins.shape[1])
    assert (row.value, row.constant) == pytest.approx((wins.mean(), 0.5))
    assert row.high - row.value == pytest.approx(stats.t.ppf(0.975, 299) * error)


def test_curves_equal_a_count_at_each_threshold():
    found = whybox.Explainer(BINARY).curves(X, TWO, weights=WEIGHTS).frame()
    thresholds = np.unique(P[WEIGHTS > 0])[::-1]
    assert found.threshold.tolist() == pytest.approx([np.inf, *thresholds])
    predicted = (thresholds[:, None] <= P) * WEIGHTS
    true, false = predicted @ (TWO == "yes"), predicted @ (TWO == "no")
    expected = np.column_stack([false / false[-1], true / true[-1], true / (true + false)])
    assert found[["false_positive_rate", "recall", "precision"]][1:].to_numpy() == pytest.approx(expected)


def test_calibration_equals_scikit_learns_with_wilsons_interval():
    found = whybox.Explainer(BINARY).calibration(X, TWO, bins=4).frame()
    expected = calibration_curve(TWO == "yes", P, n_bins=4, strategy="quantile")
    assert pytest.approx(np.array(expected)) == found[["observed", "predicted"]].to_numpy().T
    wilson = stats.binomtest(round(found.observed[1] * 75), 75).proportion_ci(method="wilson")
    assert (found.low[1], found.high[1]) == pytest.approx(wilson)


def test_confusion_equals_a_cross_table():
    model = LogisticRegression().fit(X, THREE)
    found = whybox.Explainer(model).confusion(X, THREE, weights=WEIGHTS)
    assert found.values == pytest.approx(pd.crosstab(THREE, model.predict(X), WEIGHTS, aggfunc="sum").to_numpy())
    assert whybox.Explainer(BINARY).confusion(X, TWO, threshold=0.2).values[:, 1].sum() == (P >= 0.2).sum()


def test_residuals_are_actual_less_predicted():
    explainer = whybox.Explainer(LinearRegression().fit(X, X.a))
    result = explainer.residuals(X, X.a + 3)
    assert result.frame()[["residual", "residual_10", "residual_90"]].to_numpy() == pytest.approx(3)
    with pytest.raises(whybox.InputError, match="predicts numbers"):
        explainer.curves(X, X.a)


def test_segments_by_columns_that_the_model_does_not_use():
    table = X.assign(shop=np.where(X.a > 0, "north", None), truth=TWO, age=np.arange(300))
    explainer = whybox.Explainer(BINARY)
    found = explainer.segment_scores(table, TWO, ["shop", "truth"], weights=WEIGHTS).frame().set_index("segment")
    for segment, rows in (("north", X.a > 0), ("(missing)", X.a <= 0)):
        assert found.value[segment] == pytest.approx(
            metrics.roc_auc_score(TWO[rows], P[rows], sample_weight=WEIGHTS[rows])
        )
    assert found.value[["yes", "no"]].isna().all()
    assert list(explainer.segment_scores(X, TWO, table.age).frame().segment[:2]) == ["0 to 59", "60 to 119"]
    with pytest.raises(whybox.InputError, match="Did you mean 'shop'"):
        explainer.segment_scores(table, TWO, "shops")


def test_a_column_that_is_nearly_always_zero_still_has_segments():
    gain = pd.Series(np.arange(300.0).clip(270) - 270, name="gain")
    assert list(whybox.Explainer(BINARY).segment_scores(X, TWO, gain).frame().segment) == ["0", "1 to 29"]


def test_a_model_without_probabilities_gets_no_score_that_needs_them():
    model = LinearSVC().fit(X, THREE)
    explainer = whybox.Explainer(model)
    values = explainer.scores(X, THREE).values
    assert values["accuracy"] == pytest.approx(model.score(X, THREE))
    assert "log_loss" not in values
    assert explainer.permutation_importance(X, THREE).metric == "accuracy"
    with pytest.raises(whybox.InputError, match="probabilities"):
        explainer.calibration(X, THREE)


def test_curves_refuse_predictions_that_are_not_numbers():
    class Failing:
        classes_ = (0, 1)

        def predict_proba(self, X):
            chance = np.where(X.x > 8, np.nan, X.x / 10)
            return np.column_stack([1 - chance, chance])

    X = pd.DataFrame({"x": np.arange(10.0)})
    with pytest.raises(whybox.InputError, match="not a number in 1 rows"):
        whybox.Explainer(Failing(), X[:5]).curves(X, np.arange(10) % 2)
