import numpy as np
import pytest
from commands import loans
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import ingest

import whybox
from whybox.core.metrics import metric_for
from whybox.data.splitting import split
from whybox.models.candidates import candidates_from
from whybox.models.crossvalidation import fit_fold, folds_of
from whybox.models.fitting import fit_model
from whybox.models.leaderboard import choose, clear_lead
from whybox.models.settings import BUILT_IN, ModelSettings


def sides(table, **settings):
    config = whybox.Config(**{"data": "-", "target": "repaid"} | settings)
    return split(ingest(config, table=table), config)


def compared(found, *models, rows=10**6):
    task = found.train.schema.task
    candidates = candidates_from([ModelSettings.model_validate(model) for model in models], task, 0)
    folds, metric = folds_of(found, rows), metric_for(task)
    fits = [{at: fit_fold(one, folds, at, metric)[0] for at in range(len(folds.positions))} for one in candidates]
    return choose(candidates, fits, folds, metric)


def test_a_fold_is_scored_by_a_model_and_encoder_that_never_saw_it():
    found = sides(loans())
    folds, linear = folds_of(found, 10**6), candidates_from([ModelSettings(name="linear")], "binary", 0)[1]
    score, model = fit_fold(linear, folds, 0, metric_for("binary"))
    fitted, scored = folds.sides(0)
    assert not set(fitted.keys) & set(scored.keys)
    assert model[0].rules_["income"]["scaling"][0][1] == pytest.approx(fitted.X.income.mean())
    assert score.score == pytest.approx(roc_auc_score(scored.y, model.predict_proba(scored.X)[:, 1]))
    converged = LogisticRegression(tol=1e-12, max_iter=10_000).fit(model[0].transform(fitted.X), fitted.y)
    np.testing.assert_allclose(model[-1].coef_, converged.coef_, atol=1e-3)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("name", BUILT_IN[1:])
def test_every_built_in_model_learns_with_missing_values_and_weights_and_takes_a_fast_path(name, task):
    table = loans(2800).assign(weight=lambda rows: 1 + rows.age % 3)
    value = table.income + 20 * (table.plan == "plus")
    table["repaid"] = {
        "binary": value > 60,
        "multiclass": (value // 25).clip(1, 3).map("class {}".format),
        "regression": value,
    }[task]
    table.loc[::9, ["age", "plan"]] = None
    found = sides(table, weights="weight")
    baseline, candidate = candidates_from([ModelSettings(name=name)], task, 0)
    metric, held_out = metric_for(task), found.held_out

    def score(one):
        explainer = whybox.Explainer(fit_model(one, found.train), found.train.X[:20])
        return metric.sign * metric.score(
            held_out.y, explainer.engine.response(held_out.X), None
        ), explainer.engine.path

    (floor, _), (reached, path) = score(baseline), score(candidate)
    assert reached - floor > 0.4 * abs(floor)
    assert path == ("linear" if name == "linear" else "tree")


def test_a_weight_of_two_counts_as_two_rows():
    table = loans(400).assign(weight=lambda rows: 1.0 + (rows.repaid == "yes"))
    train = sides(table, weights="weight").train
    baseline = fit_model(candidates_from([], "binary", 0)[0], train)
    assert baseline.predict_proba(train.X[:1])[0, 1] == pytest.approx(2 * train.y.sum() / (len(train) + train.y.sum()))


def test_a_search_keeps_the_best_combination_and_a_failure_is_a_finding():
    broken = {"name": "broken", "estimator": "sklearn.svm.SVC", "params": {"C": -1}}
    choice = compared(sides(loans()), {"name": "tree", "search": {"max_depth": [1, 4]}}, broken)
    assert choice.leaderboard.models == ("tree", "baseline")
    assert choice.winner.params == {"max_depth": 4}
    assert [found.code for found in choice.findings] == ["candidate_failed"]
    with pytest.raises(whybox.InputError, match="No candidate could be fitted"):
        compared(sides(loans()), broken)


def test_a_model_of_noise_does_not_beat_the_baseline():
    choice = compared(sides(loans()[["noise", "repaid"]]), "linear")
    assert not choice.leaderboard.beats_baseline
    assert "no_better_than_baseline" in [found.code for found in choice.findings]


def test_a_sample_keeps_a_rare_class_in_every_fold_and_is_recorded():
    table = loans(3000)
    table.loc[:7, "repaid"] = "disputed"
    found = sides(table)
    folds = folds_of(found, 300)
    assert len(folds.rows) < 700
    assert all(len(set(folds.sides(at)[0].y)) == 3 for at in range(5))
    assert "selection_sampled" in [note.code for note in compared(found, "tree", rows=300).findings]


def test_the_noise_test_is_the_corrected_t_test():
    random = np.random.default_rng(0)
    for leads in random.normal(0.8, 1, (200, 5)):
        t = stats.ttest_1samp(leads, 0).statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 4))
        assert clear_lead(leads, 1 / 4, 0.95) == (stats.t.sf(t, 4) < 0.05)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ({"name": "tree", "params": {"max_dept": 3}}, "Did you mean 'max_depth'"),
        ({"name": "mine", "estimator": "sklearn.svm.SVX"}, "Did you mean 'SV"),
        ({"name": "mine", "estimator": "sklearn.svm.SVR"}, "Name a classifier"),
        ({"name": "mine", "estimator": "os.system"}, "has no estimator"),
    ],
)
def test_slips_in_a_model_are_refused_before_training(model, remedy):
    with pytest.raises(whybox.InputError, match=remedy):
        candidates_from([ModelSettings(**model)], "binary", 0)
