import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from whybox.core.errors import InputError
from whybox.core.metrics import METRICS, all_classes, metric_for

CASES = [(task, metric.name) for metric in METRICS.values() for task in metric.tasks]


def draw(task, seed, rows=40):
    """Few distinct predictions, so that ties are common."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 5, rows) / 3
    if task == "regression":
        return rng.normal(3, 1, rows), rng.normal(3, 1, (rows, 1)), weights
    odds = rng.integers(1, 5, (rows, 2 if task == "binary" else 3))
    p = odds / odds.sum(axis=1, keepdims=True)
    return rng.permutation(rows) % odds.shape[1], p[:, 1:] if task == "binary" else p, weights


def by_scikit_learn(task, name, y, p, w):
    called, given = all_classes(p).argmax(axis=1), p[:, 0] if p.shape[1] == 1 else p
    function, predictions, options = {
        "roc_auc": (sk.roc_auc_score, given, {"multi_class": "ovr"}),
        "average_precision": (sk.average_precision_score, given, {}),
        "log_loss": (sk.log_loss, given, {}),
        "brier": (sk.brier_score_loss, given, {}),
        "accuracy": (sk.accuracy_score, called, {}),
        "balanced_accuracy": (sk.balanced_accuracy_score, called, {}),
        "f1": (sk.f1_score, called, {"average": "binary" if task == "binary" else "macro"}),
        "f1_macro": (sk.f1_score, called, {"average": "macro"}),
        "precision": (sk.precision_score, called, {}),
        "recall": (sk.recall_score, called, {}),
        "rmse": (sk.root_mean_squared_error, given, {}),
        "mse": (sk.mean_squared_error, given, {}),
        "mae": (sk.mean_absolute_error, given, {}),
        "mape": (sk.mean_absolute_percentage_error, given, {}),
        "r2": (sk.r2_score, given, {}),
    }[name]
    return function(y, predictions, sample_weight=w, **options)


@pytest.mark.parametrize(("task", "name"), CASES)
@settings(max_examples=6)
@given(seed=st.integers(0, 10_000), weighted=st.booleans())
def test_scores_equal_scikit_learns(task, name, seed, weighted):
    y, p, w = draw(task, seed)
    w = w * (np.arange(len(w)) > 2) if weighted else None
    assert METRICS[name].score(y, p, w) == pytest.approx(by_scikit_learn(task, name, y, p, w), abs=1e-12)


@pytest.mark.parametrize(("task", "name"), CASES)
def test_influence_is_the_derivative_by_a_rows_log_weight(task, name):
    y, p, w = draw(task, 1)
    score, step = METRICS[name].score, 1e-5 * np.eye(len(y))
    numeric = [(score(y, p, w * np.exp(row)) - score(y, p, w * np.exp(-row))) / 2e-5 for row in step]
    assert METRICS[name].measure(y, p, w)[1] == pytest.approx(numeric, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "y", "p"),
    [
        ("roc_auc", [1, 1, 1], [[0.2], [0.4], [0.9]]),
        ("roc_auc", [0, 0, 0], [[0.2], [0.4], [0.9]]),
        ("roc_auc", [0, 1, 1], [[0.2], [np.nan], [0.9]]),
        ("roc_auc", [0, 1], [[0.5, 0.3, 0.2], [0.1, 0.8, 0.1]]),
        ("average_precision", [0, 0], [[0.2], [0.9]]),
        ("precision", [0, 1], [[0.2], [0.3]]),
        ("r2", [0.1] * 7, [[0.2]] * 7),
        ("mape", [0.0, 1.0], [[0.2], [0.3]]),
        ("rmse", [], np.empty((0, 1))),
    ],
)
def test_an_undefined_score_is_nan(name, y, p):
    assert np.isnan(METRICS[name].score(np.array(y), np.array(p), None))


def test_scikit_learns_spellings_and_clear_refusals():
    assert metric_for("binary", "neg_log_loss").name == "log_loss"
    assert metric_for("regression", "neg_root_mean_squared_error").name == "rmse"
    with pytest.raises(InputError, match="Did you mean 'roc_auc'"):
        metric_for("binary", "rocauc")
    with pytest.raises(InputError, match="regression task"):
        metric_for("regression", "roc_auc")
    with pytest.raises(InputError, match="by its name"):
        metric_for("binary", sk.make_scorer(sk.f1_score))
