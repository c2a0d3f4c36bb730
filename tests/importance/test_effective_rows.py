"""Rows count by their weights and groups wherever their number decides something."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import ingest

from whybox import Explainer
from whybox.core.metrics import METRICS
from whybox.core.rows import Rows
from whybox.core.weighting import effective_rows, weighted_sample
from whybox.data.settings import DataSettings
from whybox.data.splitting import split
from whybox.explain import shapley
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.importance.permutation import PermutationPlan
from whybox.explain.run.context import ExplainContext, make_context, sample_of
from whybox.explain.run.effects import compute_effects
from whybox.explain.run.importance import compute_importance, compute_performance
from whybox.explain.scores import Predictions
from whybox.explain.settings import ExplainSettings
from whybox.models.candidates import candidates_from
from whybox.models.crossvalidation import fit_fold, folds_of
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings

ROWS = 3000
RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.normal(size=ROWS), "noise": RANDOM.normal(size=ROWS)})
Y = (2 * X.x + RANDOM.logistic(size=ROWS) > 0).astype(int).to_numpy()
HUGE = np.where(np.arange(ROWS) % 100 == 0, 1e4, 1.0)


def sides_of(weights):
    settings = DataSettings(target="y", weights="w")
    return split(ingest(settings, table=X.assign(y=Y, w=weights)), settings)


def context_of(sides):
    folds, metric = folds_of(sides, ROWS), METRICS["roc_auc"]
    linear = candidates_from([ModelSettings(name="linear")], "binary", 0)[1]
    refits = [(fit_fold(linear, folds, at, metric)[1], folds.sides(at)[1]) for at in range(len(folds.positions))]
    return make_context(fit_model(linear, sides.train), sides, refits, metric, ExplainSettings(), 0)


def test_with_most_weights_zero_the_score_comes_from_the_out_of_fold_rows_that_count():
    weights = (np.arange(ROWS) < 0.03 * ROWS).astype(float)
    context = context_of(sides_of(weights))
    y = np.concatenate([fold.rows.y for fold in context.folds])
    chances = np.concatenate([fold.adapter.model.predict_proba(fold.rows.X)[:, 1] for fold in context.folds])
    scores = compute_performance(context)["scores"]
    assert (context.out_of_fold, scores.rows + len(context.held_out.X)) == (True, 90)
    assert scores.values["roc_auc"] == pytest.approx(roc_auc_score(y, chances))
    assert scores.values["roc_auc"] > 0.75


@pytest.mark.parametrize(
    ("weights", "scarce"),
    [(RANDOM.uniform(1, 2, ROWS), False), (HUGE, True), (np.where(Y == 1, HUGE / 1e4, 1), True)],
    ids=["even", "a few huge", "a few huge within a class"],
)
def test_held_out_rows_are_enough_only_by_their_effective_number(weights, scarce):
    assert context_of(sides_of(weights)).out_of_fold == scarce


def test_heavy_rows_that_all_train_leave_the_held_out_rows_worth_little():
    sides = sides_of(np.ones(ROWS))
    weights = np.where(np.arange(len(sides.train)) < 4, 1e6, 1.0)
    context = context_of(replace(sides, train=replace(sides.train, weights=weights)))
    shap = shapley.shap(context.adapter, context.held_out.X)
    assert context.out_of_fold
    assert compute_importance(context, shap, ())[0]["importance"].frame()[["low", "shap_low"]].isna().all(axis=None)


def test_an_interval_has_the_degrees_of_freedom_of_the_effective_rows():
    explainer, weights = Explainer(LinearRegression().fit(X, Y)), np.where(np.arange(ROWS) < 12, 1e9, 1.0)
    assert effective_rows(ROWS, weights) == pytest.approx(12)
    errors = np.abs(Y - explainer.model.predict(X))[:12]
    found = explainer.scores(X, Y, weights=weights).frame().set_index("metric").loc["mae"]
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, 11) * errors.std() / np.sqrt(12), rel=1e-4)
    curve = explainer.partial_dependence(X, "noise", [0.0], weights=weights)
    error = stats.sem(explainer.model.predict(X[:12].assign(noise=0.0)))
    assert (curve.high - curve.values).item() == pytest.approx(stats.norm.ppf(0.975) * error, rel=1e-4)


def test_two_effective_rows_give_no_interval_and_no_verdict():
    explainer, weights = Explainer(LogisticRegression().fit(X, Y), X[:5]), np.where(np.arange(ROWS) < 2, 1e9, 1.0)
    scores = explainer.scores(X, Y, weights=weights)
    assert scores.frame().low.isna().all()
    assert "3,000 rows count as 2" in scores.notes[-1]
    overview = explainer.importance(X, Y, "log_loss", 2, weights=weights)
    assert overview.frame()[["low", "shap_low"]].isna().all(axis=None)
    assert not overview.frame().above_noise.any()
    assert overview.plot().to_dict()


def test_samples_keep_the_heavy_rows_and_stand_for_the_whole():
    values = X.x.to_numpy() + (HUGE > 1)
    totals = []
    for seed in range(200):
        rows, weights = weighted_sample(HUGE, 100, seed)
        assert (len(rows), (HUGE[rows] > 1).sum()) == (100, 30)
        totals.append(weights[HUGE[rows] == 1].sum())
    assert np.mean(totals) == pytest.approx(ROWS - 30, rel=0.03)
    sample = Rows(X=X, y=values, weights=HUGE).at_most(100, 0)
    assert sample.shares @ sample.y == pytest.approx(np.average(values, weights=HUGE), abs=0.01)
    sides = sides_of(HUGE)
    for drawn in (sample_of(sides.train, 200, 0), folds_of(sides, 200).rows):
        assert (drawn.weights == 1e4).sum() == (sides.train.weights == 1e4).sum()


def test_copies_of_a_row_in_one_group_do_not_narrow_the_intervals():
    adapter, copies = ModelAdapter.of(LogisticRegression().fit(X, Y), X), np.repeat(np.arange(300), 4)
    once, grouped = Rows(X=X[:300], y=Y[:300]), Rows(X=X, y=Y, groups=np.arange(ROWS)).take(copies)
    scores, errors = [], []
    for rows in (once, grouped):
        scores.append(Predictions.of(adapter, rows).measured(METRICS["roc_auc"]))
        errors.append(
            PermutationPlan.of(adapter, rows, "log_loss", 30, 0, ()).shuffled({"x": ["x"]})[0].table.se_rows[0]
        )
    assert scores[1] == pytest.approx(scores[0])
    assert errors[1] == pytest.approx(errors[0], rel=0.15)


def test_a_feature_is_above_noise_only_if_its_interval_is():
    amount = 0.4 * X.x + X.noise.to_numpy()[::-1]
    refits = [LinearRegression().fit(X[:20].drop(range(k, 20, 5)), amount[:20].drop(range(k, 20, 5))) for k in range(5)]
    explainer = Explainer(LinearRegression().fit(X[:20], amount[:20]))
    table = explainer.permutation_importance(X, amount, refits=refits).frame().set_index("feature")
    assert table.importance["x"] > 2 * table.se_rows["x"]
    assert (table.low["x"] < 0, table.above_noise["x"]) == (True, False)


@pytest.mark.parametrize("out_of_fold", [False, True])
def test_copies_in_one_group_do_not_narrow_a_runs_bands_or_shap_intervals(out_of_fold):
    """The reference is the same run on one row of each group, with no groups."""
    table = X[:160].assign(x=X.x[:160].round().clip(-1, 1))  # few values, so that copies cannot move the grid
    adapter = ModelAdapter.of(LogisticRegression().fit(table, Y[:160]), table[:20])
    once = Rows(X=table, y=Y[:160])
    copied = replace(once, groups=np.arange(160)).take(np.repeat(np.arange(160), 4))
    widths = []
    for rows in (once, copied, replace(copied, groups=None)):
        folds = tuple(EvaluationSet(adapter, rows.take(half)) for half in np.split(np.arange(len(rows)), 2))
        context = ExplainContext(adapter, rows, None, folds, out_of_fold, METRICS["log_loss"], ExplainSettings(), 0)
        shap = shapley.shap(adapter, rows.X)
        results = compute_effects(context, shap, ["x"], ()) | compute_importance(context, shap, ())[0]
        frames = [results[key].frame() for key in ("pdp/x", "ale/x", "shap_importance")]
        slope = results["marginal_effects"].frame().row_error
        widths.append(np.concatenate([*(frame.high - frame.low for frame in frames), slope]))
    np.testing.assert_allclose(widths[1], widths[0], rtol=1e-6)
    assert (widths[2] < 0.6 * widths[0]).all()
