"""Do the 95% intervals of permutation importance hold what they claim to?

Each draw makes a fresh table, fits a learner and its five cross-validation refits, and takes the importances as a run
does. The truth is the learner's expected importance at that training size. It comes from separate fits, scored on many
fresh rows with scikit-learn's metrics and a plain shuffle, so that whybox has no part in it.

    python benchmarks/interval_coverage.py [--quick] [--draws 200] [--only NAME]
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import whybox
from whybox.core.metrics import metric_for
from whybox.explain.adapter import EvaluationSet, ModelAdapter
from whybox.explain.arguments import labelled_rows
from whybox.explain.importance.permutation import PermutationPlan, grouping

FEATURES = ["strong", "partner", "curved", "weak", "noise"]
FOLDS = 5
MIN_COVERAGE, MAX_WIDTH, MAX_FALSE_CALLS = 0.90, 2.0, 0.08
BOOSTER = {"n_estimators": 40, "num_leaves": 8, "learning_rate": 0.15, "verbose": -1, "n_jobs": 1}


@dataclass(frozen=True)
class Setting:
    learner: Callable[[], Any]
    classes: bool
    training: int
    held_out: int  # 0: too few rows to hold out, so each refit is scored on its own fold


SETTINGS = {
    "linear": Setting(LinearRegression, False, 1000, 250),
    "logistic": Setting(LogisticRegression, True, 1600, 400),
    "tree": Setting(lambda: DecisionTreeRegressor(min_samples_leaf=10, random_state=0), False, 1000, 250),
    "booster": Setting(lambda: LGBMClassifier(**BOOSTER), True, 1600, 400),
    "booster, few training rows": Setting(lambda: LGBMRegressor(**BOOSTER), False, 400, 1000),
    "linear, out of fold": Setting(LinearRegression, False, 300, 0),
    "booster, out of fold": Setting(lambda: LGBMClassifier(**BOOSTER), True, 400, 0),
}


def table(rng: np.random.Generator, rows: int, classes: bool) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(rows, len(FEATURES)))
    X[:, 1] = 0.7 * X[:, 0] + np.sqrt(0.51) * X[:, 1]
    signal = X[:, 0] + 0.5 * X[:, 1] + np.sin(1.5 * X[:, 2]) + 0.25 * X[:, 3] + 0.3 * X[:, 0] * X[:, 2]
    return X, (signal + rng.logistic(size=rows) > 0).astype(int) if classes else signal + rng.normal(size=rows)


def expected_importance(setting: Setting, fits: int) -> np.ndarray:
    def loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
        if setting.classes:
            return -metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
        return metrics.root_mean_squared_error(y, model.predict(X))

    rng, rises = np.random.default_rng(1), np.zeros((fits, len(FEATURES)))
    size = setting.training if setting.held_out else setting.training * (FOLDS - 1) // FOLDS
    for rise in rises:
        model = setting.learner().fit(*table(rng, size, setting.classes))
        X, y = table(rng, 4000, setting.classes)
        before = loss(model, X, y)
        for at in range(len(FEATURES)):
            shuffled = X.copy()
            shuffled[:, at] = rng.permutation(X[:, at])
            rise[at] = loss(model, shuffled, y) - before
    return rises.mean(axis=0)


def one_draw(setting: Setting, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([2, seed])
    X, y = table(rng, setting.training, setting.classes)
    fold = np.arange(len(y)) % FOLDS
    refits = [whybox.Explainer(setting.learner().fit(X[fold != k], y[fold != k])) for k in range(FOLDS)]
    if setting.held_out:
        explainer = whybox.Explainer(setting.learner().fit(X, y))
        held_out = table(rng, setting.held_out, setting.classes)
        result = explainer.permutation_importance(*held_out, seed=seed, refits=refits)
    else:
        adapters = [ModelAdapter.of(refit.model, rows=X) for refit in refits]
        rows, engine = labelled_rows(adapters[0], X, y), adapters[0].engine
        parts = [EvaluationSet(adapter, rows.take(fold == k)) for k, adapter in enumerate(adapters)]
        plan = PermutationPlan(parts, adapters, rows, metric_for(engine.task), 10, seed)
        (result,) = plan.shuffled(grouping(engine.features, ()))
    return result.frame().set_index("feature").loc[list(result.feature_names)].set_axis(FEATURES)


def judge(setting: Setting, draws: int) -> pd.DataFrame:
    """Width is the mean width over that of an interval which knew the true spread."""
    truth = pd.Series(expected_importance(setting, draws), FEATURES)
    found = pd.concat([one_draw(setting, seed).assign(truth=truth) for seed in range(draws)])
    rank = truth.rank(ascending=False).reindex(found.index)
    found = found.assign(
        coverage=found["truth"].between(found["low"], found["high"]),
        rank_coverage=rank.between(found["rank_low"], found["rank_high"]),
        width=found["high"] - found["low"],
    ).groupby(level=0, sort=False)
    summary = found[["truth", "coverage", "width", "rank_coverage", "above_noise"]].mean()
    return summary.assign(width=summary["width"] / (2 * 1.96 * found["importance"].std()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="5 draws, to see that it runs; judges nothing")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", choices=list(SETTINGS), action="append")
    options = parser.parse_args()
    draws, misses = 5 if options.quick else options.draws, []
    for name in options.only or SETTINGS:
        start = time.process_time()
        with threadpool_limits(1):
            summary = judge(SETTINGS[name], draws)
        print(f"\n{name}: {draws} draws, {time.process_time() - start:.0f} CPU seconds\n{summary.round(3)}", flush=True)
        checks = {
            "coverage": summary["coverage"].min() >= MIN_COVERAGE,
            "width": summary["width"].max() <= MAX_WIDTH,
            "noise": summary.loc["noise", "above_noise"] <= MAX_FALSE_CALLS,
        }
        misses += [f"{name}: {check}" for check, holds in checks.items() if not holds]
    if options.quick:
        return 0
    print("\nMissed: " + "; ".join(misses) if misses else "\nEvery feature in every setting is within the limits.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
