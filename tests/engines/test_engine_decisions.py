"""Wherever a predicted class is used, it is the one that the model's own `predict` gives."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.svm import SVC, LinearSVC
from tables import ingest
from trees import zoo

import whybox
from whybox import Explainer, InputError
from whybox.audit.judge import Version, judge
from whybox.audit.reference import make_reference
from whybox.audit.settings import AuditSettings
from whybox.core.metrics import METRICS
from whybox.core.rows import WeightedRows
from whybox.data.settings import DataSettings
from whybox.data.splitting import split
from whybox.explain.engines.predictor import Predictor
from whybox.explain.importance.shuffling import shuffled_indices
from whybox.models.candidates import Candidate
from whybox.models.crossvalidation import fit_fold, folds_of
from whybox.models.fitting import fit_model

X, Y = zoo.table(missing=False, task="binary")
X = zoo.numeric(X)


class Eager(LGBMClassifier):
    def predict(self, X):
        return self.predict_proba(X)[:, 1] > 0.4


class Costly(ClassifierMixin, BaseEstimator):
    """Weighs the last class three times."""

    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)

    def predict(self, X):
        return self.classes_[(self.predict_proba(X) * [*np.ones(len(self.classes_) - 1), 3]).argmax(axis=1)]


class Vetoing(LogisticRegression):
    """Decides by a column that its probabilities may ignore."""

    def predict(self, X):
        return super().predict(X) * (X["c"] < 0.5).to_numpy()


def catboost_with_threshold():
    model = zoo.estimator("catboost", "binary").fit(X, Y)
    model.set_probability_threshold(0.4)
    return model


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(X, Y), "linear"),
        (lambda: Eager(n_estimators=4, **zoo.LIGHTGBM).fit(X, Y), "tree"),
        (catboost_with_threshold, "tree"),
        (lambda: zoo.estimator("xgboost", "binary", objective="binary:logitraw").fit(X, Y), "tree"),
        (lambda: Vetoing().fit(X, Y), "general"),
        (lambda: Costly().fit(X, Y), "general"),
    ],
)
def test_every_use_of_a_class_follows_predict_though_the_background_shows_no_threshold(make, path):
    model = make()
    own = np.asarray(model.predict(X), int)
    likeliest = Explainer(model).response(X)[:, 0] > 0.5
    assert (own != likeliest).any()
    explainer = Explainer(model, X[own == likeliest][:5])
    assert explainer.engine.path == path
    found = explainer.scores(X, Y).values
    for name in ("accuracy", "balanced_accuracy", "f1", "precision", "recall"):
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(Y, own))
    np.testing.assert_array_equal(explainer.confusion(X, Y).values, metrics.confusion_matrix(Y, own))
    assert explainer.reasons(X).wide().prediction.astype(int).tolist() == own.tolist()
    by_segment = [metrics.recall_score(Y[X.kind == kind], own[X.kind == kind]) for kind in range(4)]
    assert explainer.segment_scores(X, Y, "kind", "recall").frame().value.tolist() == pytest.approx(by_segment)

    def loss(**changed):
        return metrics.f1_score(Y, own) - metrics.f1_score(Y, model.predict(X.assign(**changed)))

    sources = shuffled_indices(WeightedRows(X=X), None, 0, 0)
    shuffled = explainer.permutation_importance(X, Y, "f1", repeats=1).values[:, 0]
    assert shuffled == pytest.approx([loss(**{name: X[name].to_numpy()[sources]}) for name in X])
    typical = explainer.replacement_importance(X, Y, "f1").values[:, 0]
    assert typical == pytest.approx([loss(**{name: X[name].quantile(0.5, "lower")}) for name in X])


def test_with_several_classes_the_reasons_are_for_the_decided_one():
    y = np.array(["low", "mid", "top"])[zoo.table(missing=False, task="multiclass")[1]]
    model = Costly().fit(X, y)
    explainer, own, chances = Explainer(model, X[:5]), model.predict(X), model.predict_proba(X)
    row = int(np.argmax(own != model.inner_.predict(X)))
    said = explainer.reasons(X).wide().loc[row]
    assert (said.prediction, said.probability_of, said.probability) == ("top", "top", pytest.approx(chances[row, 2]))
    assert said.probability < chances[row].max()
    assert explainer.explain_row(X, row).output == explainer.lime(X, row, samples=50).output == "top"


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "catboost", "histogram"])
def test_a_plain_classifier_is_not_asked_for_decisions(family, monkeypatch):
    model = zoo.estimator(family, "binary").fit(X, Y)
    explainer = Explainer(model, X[:5])
    monkeypatch.delattr(Predictor, "decide")
    assert explainer.permutation_importance(X, Y, "accuracy", 2).baseline == pytest.approx(model.score(X, Y))


def test_ties_go_as_in_the_model():
    model = zoo.estimator("forest", "binary", n_estimators=4).fit(X[:100], Y[:100])
    assert (model.predict_proba(X) == 0.5).any()
    assert Explainer(model).decisions(X).tolist() == model.predict(X).tolist()


def test_a_decision_that_is_no_class_is_refused():
    class Abstains(Costly):
        def predict(self, X):
            return np.full(len(X), "review")

    with pytest.raises(InputError, match="gives 'review', but its `classes_` are '0', '1'"):
        Explainer(Abstains().fit(X, Y), X)


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.2, pos_label=1), "f1_macro"),
        (LogisticRegression(class_weight={1: 5, 2: 1}), "balanced_accuracy"),
        (SVC(), "accuracy"),
        (LinearSVC(), "roc_auc"),
    ],
)
def test_cross_validation_scores_as_scikit_learn_does(model, metric):
    board = whybox.cross_validate({"m": model}, X, Y + 1, metric=metric, cv=3)
    expected = cross_val_score(model, X, Y + 1, scoring=metric, cv=3)
    assert board.scores[board.models.index("m")] == pytest.approx(expected)


def test_cross_validation_takes_no_scores_for_probabilities():
    with pytest.raises(InputError, match="no probabilities, which log loss needs"):
        whybox.cross_validate({"m": LinearSVC()}, X, Y, metric="log_loss", cv=2)


def test_a_runs_folds_and_the_audit_see_a_change_of_threshold_alone():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=1500)})
    settings = DataSettings(target="y")
    data = ingest(settings, table=table.assign(y=(table.x + random.logistic(size=1500) > 1).astype(int)))
    sides, versions = split(data, settings), []
    held_out, folds = sides.held_out, folds_of(sides, 10**6)
    for threshold in (0.2, 0.6):
        parameters = {"estimator": LogisticRegression(), "threshold": threshold}
        candidate = Candidate("mine", "sklearn.model_selection.FixedThresholdClassifier", "linear", parameters)
        score, refit = fit_fold(candidate, folds, 0, METRICS["recall"])
        scored = folds.sides(0)[1]
        assert score.score == pytest.approx(metrics.recall_score(scored.y, refit.predict(scored.X)))
        model = fit_model(candidate, sides.train)
        reference = make_reference(
            model, candidate, data, sides, background=sides.train.X[:5], clusters=(), metric="recall", seed=0
        )
        versions.append(Version(str(threshold), model, reference))
    old, new = (version.model.predict(held_out.X) for version in versions)
    recalls = [metrics.recall_score(held_out.y, decisions) for decisions in (old, new)]
    assert [version.reference.score for version in versions] == pytest.approx(recalls)
    assert versions[0].reference.noise.refit_score == pytest.approx(recalls[0], abs=0.1)

    options = {"data": data, "held_out": held_out, "train": sides.train, "today": date(2030, 1, 1)}
    audit = judge(*versions, policy=AuditSettings(), **options)
    checks = audit.frame().set_index("code")
    assert checks.loc["score_dropped", "status"] == "failed"
    assert audit.evidence["score"].table.loc[0, ["champion", "challenger"]].tolist() == pytest.approx(recalls)
    assert f"changes for {(old != new).sum()} of {len(held_out)}" in checks.loc["decisions_flipped", "message"]


def test_a_decision_for_a_class_that_the_target_lacks_is_wrong():
    y, response, decisions = np.array([0, 1, 1, 1]), np.full((4, 1), 0.9), np.array([2, 2, 1, 1])
    for name in ("accuracy", "recall", "precision"):
        options = {} if name == "accuracy" else {"labels": [1], "average": "macro"}
        expected = getattr(metrics, f"{name}_score")(y, decisions, **options)
        assert METRICS[name].score(y, response, None, decisions) == pytest.approx(expected)
