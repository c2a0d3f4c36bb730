"""The caller's own scorers and functions as metrics."""

import numpy as np
import pytest
from sklearn import metrics, model_selection
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from trees import zoo

import whybox
from whybox import Explainer, InputError
from whybox.core.rows import WeightedRows
from whybox.explain.importance.shuffling import shuffled_indices


def case(task, estimator, rows=200):
    X, y = zoo.table(missing=False, task=task, rows=rows)
    X, y = zoo.numeric(X), y if task == "regression" else np.array(["low", "mid", "top"])[y]
    return estimator.fit(X, y), X, y


def profit(model, X, y):
    """Reads the rows, asks about others, and uses an attribute of the model."""
    return (
        np.mean((model.predict(X) == y) * X.c**2) + model.predict_proba(X.assign(a=0.0))[:, 0].mean() * model.max_iter
    )


def missed(actual, predicted):
    return np.mean(np.abs(actual - predicted) > 1)


@pytest.mark.parametrize(
    ("task", "estimator", "scoring", "scorer", "scale"),
    [
        ("multiclass", LogisticRegression(), "f1_weighted", None, "drop in f1_weighted"),
        ("multiclass", LinearSVC(), "top_k_accuracy", None, "drop in top_k_accuracy"),
        ("regression", LinearRegression(), "neg_median_absolute_error", None, "drop in neg_median_absolute_error"),
        ("binary", LinearSVC(), metrics.get_scorer("roc_auc"), None, "drop in roc_auc_score"),
        (
            "binary",
            LogisticRegression(),
            metrics.make_scorer(metrics.average_precision_score, response_method="predict_proba", pos_label="low"),
            None,
            "drop in average_precision_score",
        ),
        ("binary", LogisticRegression(), profit, None, "drop in profit"),
        ("regression", LinearRegression(), lambda model, X, y=None: model.score(X, y), "r2", "drop in score"),
        ("binary", LogisticRegression(), metrics.matthews_corrcoef, "matthews_corrcoef", "drop in matthews_corrcoef"),
        ("binary", LogisticRegression(), metrics.roc_auc_score, "roc_auc", "drop in roc_auc_score"),
        ("multiclass", LogisticRegression(), metrics.log_loss, "neg_log_loss", "rise in log_loss"),
        (
            "regression",
            LinearRegression(),
            missed,
            metrics.make_scorer(missed, greater_is_better=False),
            "rise in missed",
        ),
    ],
)
def test_importance_is_the_loss_that_scikit_learn_scores(task, estimator, scoring, scorer, scale):
    model, X, y = case(task, estimator)
    scorer, sources = metrics.get_scorer(scorer or scoring), shuffled_indices(WeightedRows(X=X), None, 0, 0)
    expected = [scorer(model, X, y) - scorer(model, X.assign(**{name: X[name].array[sources]}), y) for name in X]
    result = Explainer(model).permutation_importance(X, y, scoring, repeats=1)
    assert result.scale == scale
    np.testing.assert_allclose(result.values[:, 0], expected, atol=1e-12)
    board = whybox.cross_validate({"own": estimator}, X, y, metric=scoring, cv=2)
    own = board.scores[board.models.index("own")] * (1 if board.greater_is_better else -1)
    np.testing.assert_allclose(own, model_selection.cross_val_score(estimator, X, y, scoring=scorer, cv=2))


def squared_error(actual, predicted, sample_weight=None):
    return np.average((actual - predicted) ** 2, weights=sample_weight)


def test_the_jackknife_agrees_with_the_influences_of_a_built_in_metric():
    model, X, y = case("regression", zoo.estimator("tree", max_depth=5), rows=600)
    explainer, weights = Explainer(model), 1 + np.arange(len(X)) % 3
    for method in ("permutation_importance", "conditional_importance", "replacement_importance"):
        options = {"weights": weights} | ({} if method.startswith("replacement") else {"repeats": 3})
        own, built_in = (getattr(explainer, method)(X, y, each, **options).frame() for each in (squared_error, "mse"))
        np.testing.assert_allclose(own.importance, built_in.importance)
        assert 0.8 < (own.se_rows / built_in.se_rows).mean() < 1.25
    own, built_in = (explainer.segment_scores(X, y, "b", each).frame() for each in (squared_error, "mse"))
    np.testing.assert_allclose(own.value, built_in.value)
    assert 0.8 < ((own.high - own.value) / (built_in.high - built_in.value)).mean() < 1.3


def test_a_metric_that_cannot_serve_is_refused():
    model, X, y = case("regression", LinearRegression())
    for scoring, options, message in (
        (missed, {"weights": 1 + np.arange(len(X))}, "no argument `sample_weight`"),
        (lambda actual, predicted: 1.0, {}, "which way is better"),
        (lambda model, X, y: {"r2": 1.0}, {}, "one number"),
        (["r2", "mae"], {}, "not a list"),
        ("rsme", {}, "Did you mean"),
    ):
        with pytest.raises(InputError, match=message):
            Explainer(model).permutation_importance(X, y, scoring, **options)
