"""What a run computes, on a table with every kind of column and awkward names, and the charts of it."""

import inspect
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import vl_convert
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from xgboost import XGBRegressor

import whybox
from whybox.core.metrics import metric_for
from whybox.core.rows import Rows
from whybox.explain import shapley
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.run.context import ExplainContext
from whybox.explain.run.findings import importance_findings
from whybox.explain.run.importance import compute_collinearity, compute_importance, compute_performance
from whybox.explain.settings import ExplainSettings
from whybox.models.encoding import Encoder
from whybox.report.charts import charts_of, specification

MAIN, COPY, KIND = 'a.b[0] "x"', "<b>$y$</b> 收入", "a very long name " * 6
MODELS = {
    "regression": (Ridge, "linear"),
    "binary": (lambda: LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1), "trees"),
    "multiclass": (LogisticRegression, "linear"),
    "baseline": (DummyRegressor, "trees"),
}


@cache
def make_context(name, rows=900):
    rng, task = np.random.default_rng(0), "regression" if name == "baseline" else name
    X = pd.DataFrame({MAIN: rng.normal(size=rows), KIND: pd.Categorical(rng.choice(["datum.x", "'", None], rows))})
    X[COPY] = X[MAIN] * 2
    X["noise"] = pd.Series(rng.normal(size=rows)).mask(X[KIND].isna())
    X["grade"] = pd.Categorical(rng.choice(["lo", "hi"], rows), ["lo", "hi"], ordered=True)
    X["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 5, rows), "D")
    y = (2 * X[MAIN] + 2 * (X[KIND] == "'") + rng.normal(size=rows)).to_numpy()
    if task != "regression":
        y = pd.qcut(y, 2 if task == "binary" else 3, labels=False)
    weights, (learner, style) = rng.integers(0, 4, rows).astype(float), MODELS[name]

    def adapter(chosen):
        return ModelAdapter.of(make_pipeline(Encoder(style), learner()).fit(X.iloc[chosen], y[chosen]), X[:20])

    whole = Rows(X=X, y=y, weights=weights, segments=X[[KIND, "when"]])

    train = np.arange(rows * 2 // 3)
    final, folds = (
        adapter(train),
        [EvaluationSet(adapter(train[train % 3 != k]), whole.take(train[k::3])) for k in range(3)],
    )
    held_out = whole.take(np.arange(len(train), rows))
    return ExplainContext(
        final, held_out, whole.take(train), tuple(folds), False, metric_for(task), ExplainSettings(repeats=4), 0
    )


@cache
def computed_once(name, out_of_fold):
    return computed(replace(make_context(name), out_of_fold=out_of_fold))


def computed(context):
    X, y = context.held_out.X, pd.Series(context.held_out.y, name=COPY)
    data, of_data = compute_collinearity(X, y, context.held_out.weights, 0)
    model, of_model = compute_importance(context, shapley.shap(context.adapter, X[:100]), data["correlations"].clusters)
    return {**data, **model, **compute_performance(context)}, of_data + of_model


@pytest.mark.parametrize("out_of_fold", [False, True])
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_a_run_finds_what_was_planted(task, out_of_fold):
    context, (results, findings) = make_context(task), computed_once(task, out_of_fold)
    headline, found = results["importance"], {finding.code: finding.features for finding in findings}
    table = headline.frame()
    assert set(table.feature[:2]) < {MAIN, COPY, KIND}
    assert table.permutation.is_monotonic_decreasing
    assert ((table.rank_low <= table["rank"]) & (table["rank"] <= table.rank_high)).all()
    assert table[["shap", "low", "high", "typical", "conditional"]].notna().all(axis=None)
    assert found["exact_dependency"] == found["correlated_features"] == (MAIN, COPY)
    assert found["correlated_levels"] == (KIND, "noise")
    assert {MAIN, COPY, KIND}.isdisjoint(found["noise_features"])
    assert ("shared_credit" in found) == (task != "binary")  # the booster takes one copy and leaves the other
    assert headline.refits == 3
    judged = context.training if out_of_fold else context.held_out
    assert headline.rows == results["scores"].rows == np.count_nonzero(judged.weights)
    assert any("out of fold" in note for note in headline.notes) == out_of_fold


def test_a_model_from_elsewhere_says_that_it_has_no_refits():
    results, _ = computed(replace(make_context("regression"), folds=(), training=None))
    assert any("rows alone" in note for note in results["importance"].notes)


def test_a_model_that_ignores_its_input_has_no_clear_feature():
    assert "no_clear_feature" in [finding.code for finding in computed(make_context("baseline"))[1]]


def test_a_slow_model_is_kept_within_its_budget(monkeypatch):
    context, asked = make_context("regression"), []
    model = make_pipeline(Encoder("linear"), SVR()).fit(context.training.X[:50], context.training.y[:50])
    adapter, predict = ModelAdapter.of(model, context.training.X[:2]), SVR.predict
    shap = shapley.shap(adapter, context.held_out.X[:5])
    monkeypatch.setattr(ModelAdapter, "affordable_rows", lambda self, job: 9000)
    monkeypatch.setattr(SVR, "predict", lambda self, X: asked.append(len(X)) or predict(self, X))
    context = replace(context, adapter=adapter, training=None, folds=())
    results, _ = compute_importance(context, shap, ())
    assert 0 < sum(asked) <= 9000
    assert any("shuffled 2 times, not 4" in note for note in results["importance"].notes)


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1),
        XGBRegressor(n_estimators=10, n_jobs=1),
        CatBoostRegressor(iterations=20, verbose=0, allow_writing_files=False, thread_count=1),
    ],
)
def test_a_boosters_own_importance_is_its_gain_and_not_its_count_of_splits(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=500), "flag": rng.integers(0, 2, 500), "flat": 0})
    table = whybox.Explainer(estimator.fit(X, 10 * X.flag + rng.normal(size=500))).model_importance(X).frame()
    assert list(table.feature) == ["flag", "noise", "flat"]
    assert table.importance[0] > 0.9


def test_a_forests_bias_shows_as_a_disagreement():
    from sklearn.ensemble import RandomForestRegressor

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (1200, 4)), columns=list("abcd")).assign(noise=rng.normal(size=1200))
    y = X[list("abcd")].sum(axis=1) + rng.normal(size=1200)
    forest = RandomForestRegressor(10, random_state=0).fit(X[:600], y[:600])
    table = whybox.Explainer(forest).importance(X[600:], y[600:]).frame().set_index("feature")
    assert table.own.idxmax() == table.index[-1] == "noise"
    assert table.methods_disagree["noise"]


@pytest.mark.parametrize("name", ["regression", "binary", "multiclass"])
def test_every_chart_draws_and_fits(name):
    results = computed_once(name, False)[0]
    wanted = {
        "binary": ["model_importance", "curves"],
        "multiclass": ["coefficients", "shap_importance", "curves", "calibration", "confusion"],
    }
    for key in wanted.get(name, results.keys() - {"permutation_conditional", "permutation_grouped", "typical_value"}):
        assert len(results[key].frame())
        for kind in charts_of(results[key]):
            spec = specification(results[key], kind)
            assert len(json.dumps(spec, allow_nan=False)) < 65_000
            width = re.search(r'width="([\d.]+)"', vl_convert.vegalite_to_svg(spec))
            assert 100 < float(width[1]) <= 560, (key, kind)
            results[key].plot(kind)  # Altair checks it against Vega-Lite's schema


def test_every_code_is_documented():
    codes = re.findall(
        r'(?:Finding|_few)\(\s*"(\w+)",\s*"(\w+)"',
        Path(inspect.getfile(importance_findings)).read_text(encoding="utf-8"),
    )
    docs = Path(__file__).parents[2] / "docs/findings"
    own, of_data = (
        set(re.findall(r"^\| `(\w+)` \| (\w+) \|", (docs / page).read_text(encoding="utf-8"), re.MULTILINE))
        for page in ("importance.md", "data.md")
    )
    assert set(codes) - of_data == own
