"""Fairness figures against Fairlearn and statsmodels, and the parts of a gap against a closed form."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from statsmodels.stats import proportion, weightstats

from whybox import Explainer, InputError
from whybox.core.rows import Rows
from whybox.explain.adapter import ModelAdapter
from whybox.explain.fairness.figures import fairness
from whybox.explain.scores import Predictions
from whybox.privacy.results import KEPT
from whybox.report.charts import specification

RANDOM = np.random.default_rng(0)
GROUP = pd.Series(RANDOM.choice(["a", "b", "c"], 900, p=[0.6, 0.3, 0.1]), name="group")
X = pd.DataFrame(RANDOM.normal(size=(900, 3)), columns=["proxy", "skill", "noise"])
X["proxy"] += GROUP.map({"a": 0, "b": -1, "c": 0.5})
AMOUNT = X.proxy + 2 * X.skill + RANDOM.normal(size=900)
Y, THREE, WEIGHTS = (AMOUNT > 0).astype(int), np.digitize(AMOUNT, [-1, 1]), RANDOM.gamma(2, size=900)
TABLE = X.assign(group=GROUP)
LOGISTIC = LogisticRegression().fit(X, Y)
RATES = {
    "selection_rate": fairlearn.selection_rate,
    "true_positive_rate": fairlearn.true_positive_rate,
    "false_positive_rate": fairlearn.false_positive_rate,
    "error": metrics.zero_one_loss,
}


def by_figure(found, key="value"):
    return found.frame().pivot(index="segment", columns="figure", values=key)


@pytest.mark.parametrize(
    ("model", "y", "selected", "weights"),
    [
        (LOGISTIC, Y, None, None),
        (LOGISTIC, Y, 0, WEIGHTS),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, Y), Y, None, WEIGHTS),
        (LogisticRegression().fit(X, THREE), THREE, 1, None),
    ],
)
def test_figures_equal_fairlearns(model, y, selected, weights):
    found = Explainer(model).fairness(TABLE, y, "group", selected=selected, weights=weights)
    positive = 1 if selected is None else selected
    given = {"y_true": (y == positive) * 1, "y_pred": (model.predict(X) == positive) * 1, "sensitive_features": GROUP}
    each = {name: {"sample_weight": weights} for name in RATES}
    theirs = fairlearn.MetricFrame(metrics=RATES, sample_params=each, **given)
    np.testing.assert_allclose(by_figure(found)[list(RATES)], theirs.by_group, rtol=1e-12)
    gaps = found.gaps().set_index("figure").value
    np.testing.assert_allclose(gaps[list(RATES)], theirs.difference(), rtol=1e-10)
    assert gaps.selection_ratio == pytest.approx(fairlearn.demographic_parity_ratio(**given, sample_weight=weights))
    odds = fairlearn.equalized_odds_difference(**given, sample_weight=weights)
    assert max(gaps.true_positive_rate, gaps.false_positive_rate) == pytest.approx(odds)
    given["y_pred"] = model.predict_proba(X)[:, positive] - given["y_true"]
    bias = fairlearn.MetricFrame(metrics=fairlearn.mean_prediction, sample_params={"sample_weight": weights}, **given)
    np.testing.assert_allclose(by_figure(found).calibration, bias.by_group, atol=1e-12)


def test_a_threshold_replaces_the_models_own():
    found = Explainer(LOGISTIC).fairness(X, Y, GROUP, threshold=0.8)
    expected = pd.Series(LOGISTIC.predict_proba(X)[:, 1] >= 0.8).groupby(GROUP).mean()
    np.testing.assert_allclose(by_figure(found).selection_rate, expected)


def test_amounts_have_errors_and_means_with_students_interval():
    model = LinearRegression().fit(X, AMOUNT)
    found = Explainer(model).fairness(X, AMOUNT, GROUP).frame().set_index(["segment", "figure"]).loc["c"]
    miss = (model.predict(X) - AMOUNT)[GROUP == "c"]
    assert list(found.index) == ["error", "actual", "predicted", "calibration"]
    assert found.value.error == pytest.approx(miss.abs().mean())
    assert tuple(found.loc["calibration", ["low", "high"]]) == pytest.approx(
        weightstats.DescrStatsW(miss).tconfint_mean()
    )


@pytest.mark.parametrize("counts", [(30, 100, 45, 90), (0, 12, 5, 40), (3, 7, 20, 20)])
def test_intervals_of_rates_equal_statsmodels(counts):
    few, first, many, second = counts
    rows = pd.DataFrame({"x": np.r_[np.arange(first) < few, np.arange(second) < many] * 2.0 - 1})
    model, group = LogisticRegression().fit(rows, rows.x > 0), pd.Series(["a"] * first + ["b"] * second)
    found = Explainer(model).fairness(rows, rows.x > 0, group)
    ends = [by_figure(found, end).selection_rate for end in ("low", "high")]
    wilson = proportion.proportion_confint([few, many], [first, second], method="wilson")
    np.testing.assert_allclose(ends, wilson, atol=1e-12)
    newcombe = proportion.confint_proportions_2indep(many, second, few, first, method="newcomb")
    gaps = found.gaps().set_index("figure")[["low", "high"]]
    np.testing.assert_allclose(gaps.loc["selection_rate"], np.clip(newcombe, 0, 1))
    # At each end of the ratio's interval, that of `a` less so many times `b` just reaches 0.
    a, b, (low, high) = few / first, many / second, gaps.loc["selection_ratio"]
    assert a - low * b == pytest.approx(np.hypot(a - wilson[0][0], low * (wilson[1][1] - b)), abs=1e-12)
    assert high == 1 or high * b - a == pytest.approx(np.hypot(wilson[1][0] - a, high * (b - wilson[0][1])))


def test_segments_that_differ_only_by_chance_are_seldom_told_apart():
    explainer, random = Explainer(LOGISTIC), np.random.default_rng(1)
    labels = pd.DataFrame(random.choice(list("abcdef"), (900, 150), p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02]))
    found = explainer.fairness(X, Y, labels)
    pairs = [found.pairs(str(column), "selection_ratio") for column in labels]
    assert np.mean([each.value.min() < 0.8 for each in pairs]) > 0.4
    assert np.mean([each.high.min() < 1 for each in pairs]) <= 0.07


def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval():
    adapter, once = ModelAdapter.of(LOGISTIC, rows=X), Rows(X=X, y=Y.to_numpy(), segments=GROUP.to_frame())
    copies = Rows.concat([Rows(**vars(once) | {"groups": np.arange(900)})] * 4)
    single, copied = (fairness(Predictions.of(adapter, rows)).frame() for rows in (once, copies))
    np.testing.assert_allclose(copied[["low", "high"]], single[["low", "high"]], atol=1e-9)


def test_a_rate_without_rows_is_undefined_and_small_groups_are_not_stored():
    group = GROUP.mask(GROUP.index == Y.idxmin(), "alone")
    found = Explainer(LOGISTIC).fairness(X, Y, group)
    assert np.isnan(by_figure(found).true_positive_rate.alone)
    assert np.isnan(by_figure(found, "low").calibration.alone)
    assert found.gaps().value.notna().all()
    parts = Explainer(LOGISTIC, X[:30]).gap_parts(X, group)
    assert "alone" in set(parts.frame().segment)
    kept, kept_parts = (KEPT[type(result)](result) for result in (found, parts))
    assert "alone" not in kept.frame().to_csv() + kept.gaps().to_csv() + kept_parts.frame().to_csv()


def test_the_parts_of_a_linear_model_are_its_slopes_times_the_differences_in_means():
    model = LinearRegression().fit(X, AMOUNT)
    found = Explainer(model, X[:30]).gap_parts(TABLE, "group", "c").frame().set_index(["segment", "feature"]).loc["b"]
    b, c = (X[name == GROUP] * model.coef_ for name in "bc")
    np.testing.assert_allclose(found.part[X.columns], b.mean() - c.mean())
    welch = weightstats.CompareMeans.from_data(b.proxy, c.proxy).tconfint_diff(usevar="unequal")
    np.testing.assert_allclose(found.loc["proxy", ["low", "high"]].astype(float), welch, rtol=0.005)


@pytest.mark.parametrize(
    ("y", "selected", "background"), [(Y, None, X[:30]), (Y, 0, None), (THREE, 1, X[:30]), (THREE, None, X[:30])]
)
def test_the_parts_add_up_to_the_gap_in_the_models_own_probabilities(y, selected, background):
    model = LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1).fit(X, y)
    found = Explainer(model, background).gap_parts(TABLE, "group", selected=selected, weights=WEIGHTS)
    chances = model.predict_proba(X)[:, -1 if selected is None else selected]
    a, b, c = (np.average(chances[name == GROUP], weights=WEIGHTS[name == GROUP]) for name in "abc")
    each = found.frame().groupby("segment")
    np.testing.assert_allclose([each.part.sum(), each.gap.first()], [[b - a, c - a]] * 2, atol=1e-9)
    assert not found.method.startswith("exact")
    assert any("against the other classes" in note for note in found.notes) == (y is THREE and selected is None)
    drawn = specification(found, segment="b", top=1)["data"]["values"]
    assert sum(bar["part"] for bar in drawn) == pytest.approx(b - a, abs=1e-6)


def test_bad_arguments_are_named():
    explainer = Explainer(LOGISTIC, X[:30])
    with pytest.raises(InputError, match="no class 'yes'"):
        explainer.fairness(X, Y, GROUP, selected="yes")
    with pytest.raises(InputError, match="Did you mean 'group'"):
        explainer.fairness(TABLE, Y, "groups")
    with pytest.raises(InputError, match="'group' has no segment 'z'"):
        explainer.gap_parts(X, GROUP, "z")
    with pytest.raises(InputError, match="A threshold needs two classes"):
        Explainer(LinearRegression().fit(X, AMOUNT)).fairness(X, AMOUNT, GROUP, threshold=0.5)


def test_the_report_shows_fairness_and_a_counterfactual_with_users_text_as_text(tmp_path):
    group = GROUP.replace({"b": "<i>b</i>"})
    page = Explainer(LOGISTIC, X[:20]).report(X, Y, tmp_path / "report.html", by=group).read_text()
    assert "The model does not use “group”" in page
    assert "The largest parts of that come from “proxy”" in page
    assert "What would change the decision" in page
    assert "&lt;i&gt;b&lt;/i&gt;" in page
    assert "<i>b</i>" not in page
