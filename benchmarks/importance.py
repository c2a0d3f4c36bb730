"""Importance and collinearity against the fastest of scikit-learn, statsmodels and dalex, as a Markdown table.

    python benchmarks/importance.py [--quick] [--cpu] [--data adult] [--million]

Each job covers all features, on the same rows and the same Pipeline, with one thread on every side. whybox's time
includes reading the model, and its intervals. statsmodels starts from the encoded table, and has to fit the regression
to give its standard errors. None of the three has a table of correlations, so pandas stands in. dalex needs a
setuptools older than 81, and is left out for groups, where it calls a function that NumPy has removed.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dalex
import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import DATA_SETS, load, print_row, seconds, wide
from sklearn import inspection, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats.outliers_influence import variance_inflation_factor
from threadpoolctl import threadpool_limits

from whybox import Explainer, correlations, level_correlations, vif
from whybox.trees import threads

Jobs = dict[str, dict[str, Callable[[], Any]]]
ROWS, REPEATS = 5000, 10


def fit(estimator: Any, X: pd.DataFrame, y: pd.Series, drop: str | None = None) -> Pipeline:
    one_hot = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")), remainder="passthrough"
    )
    return make_pipeline(encoder, estimator).fit(X, y)


def shuffling_jobs(model: Pipeline, X: pd.DataFrame, y: pd.Series) -> Jobs:
    classes = hasattr(model, "predict_proba")
    scoring, loss = ("roc_auc", "1-auc") if classes else ("neg_root_mean_squared_error", "rmse")
    groups = {f"group {start}": list(X.columns[start : start + 3]) for start in range(0, X.shape[1], 3)}

    def predict(_: Any, rows: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(rows)[:, 1] if classes else model.predict(rows)

    def scikit_replacement() -> list[float]:
        score, losses = metrics.get_scorer(scoring), []
        baseline = score(model, X, y)
        for name, column in X.items():
            typical = column.mode()[0] if column.dtype == "category" else column.median()
            losses.append(baseline - score(model, X.assign(**{name: pd.Series(typical, X.index, column.dtype)}), y))
        return losses

    def scikit_groups() -> list[float]:
        score, rng, losses = metrics.get_scorer(scoring), np.random.default_rng(0), []
        baseline = score(model, X, y)
        for names in list(groups.values()) * REPEATS:
            order = rng.permutation(len(X))
            losses.append(baseline - score(model, X.assign(**{name: X[name].array[order] for name in names}), y))
        return losses

    theirs = dalex.Explainer(model, X, y, predict_function=predict, precalculate=False, verbose=False)
    return {
        "Permutation": {
            "whybox": lambda: Explainer(model).permutation_importance(X, y, scoring, REPEATS),
            "scikit-learn": lambda: inspection.permutation_importance(model, X, y, scoring=scoring, n_repeats=REPEATS),
            "dalex": lambda: theirs.model_parts(loss, N=None, B=REPEATS, random_state=0),
        },
        "Permutation in groups of three": {
            "whybox": lambda: Explainer(model).permutation_importance(X, y, scoring, REPEATS, groups=groups),
            "a loop over scikit-learn's scorer": scikit_groups,
        },
        "Typical value": {
            "whybox": lambda: Explainer(model).replacement_importance(X, y, scoring),
            "a loop over scikit-learn's scorer": scikit_replacement,
        },
        "Conditional permutation": {"whybox": lambda: Explainer(model).conditional_importance(X, y, scoring, REPEATS)},
    }


def booster_jobs(model: Pipeline, X: pd.DataFrame, y: pd.Series) -> Jobs:
    """benchmarks/trees.py times SHAP values against the libraries that have them."""
    return shuffling_jobs(model, X, y) | {
        "Mean absolute SHAP": {"whybox": lambda: Explainer(model).shap_importance(X)},
        "The model's own, by feature": {"whybox": lambda: Explainer(model).model_importance(X)},
        "All side by side": {"whybox": lambda: Explainer(model).importance(X, y, repeats=REPEATS)},
    }


def linear_jobs(X: pd.DataFrame, y: pd.Series) -> Jobs:
    model = fit(LinearRegression(), X, y, drop="first")
    design = sm.add_constant(model[0].transform(X))
    return shuffling_jobs(model, X, y) | {
        "Coefficients with standard errors": {
            "whybox": lambda: Explainer(model).coefficients(X, y),
            "statsmodels": lambda: sm.OLS(y.to_numpy(), design).fit().conf_int(),
        },
        "Shares of R²": {"whybox": lambda: Explainer(model).r2_shares(X, y)},
    }


def collinearity_jobs(X: pd.DataFrame) -> Jobs:
    numbers, labels = X.select_dtypes("number"), X.select_dtypes("category")

    def statsmodels_vif(table: pd.DataFrame) -> Callable[[], list[float]]:
        design = sm.add_constant(pd.get_dummies(table, drop_first=True, dtype=float).to_numpy())
        return lambda: [variance_inflation_factor(design, at) for at in range(1, design.shape[1])]

    jobs: Jobs = {
        "VIF": {"whybox": lambda: vif(X), "statsmodels": statsmodels_vif(X)},
        "Pearson and Spearman of the numbers": {
            "whybox": lambda: correlations(numbers),
            "pandas": lambda: (numbers.corr(), numbers.corr("spearman")),
        },
    }
    if labels.shape[1]:
        jobs["Association of all columns"] = {"whybox": lambda: correlations(X)}
        jobs["Correlated levels"] = {
            "whybox": lambda: level_correlations(labels),
            "pandas": lambda: pd.get_dummies(labels, dtype=float).corr(),
        }
    return jobs


def million(rows: int) -> None:
    X, y = wide(rows, 200)
    print_row("Rows", "Columns", "Metric", "Permutation importance, s")
    print_row(*["---"] * 4)
    cases = {"RMSE": (lightgbm.LGBMRegressor, y), "ROC AUC": (lightgbm.LGBMClassifier, y > 0)}
    for metric, (kind, target) in cases.items():
        explainer = Explainer(kind(verbose=-1, random_state=0).fit(X[:ROWS], target[:ROWS]))
        explainer.permutation_importance(X[:100], target[:100])  # loads the compiled code
        taken = seconds(partial(explainer.permutation_importance, X, target, repeats=REPEATS), repeats=1)
        print_row(f"{rows:,}", X.shape[1], metric, f"{taken:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="few rows and trees of one data set, to see that it runs")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--data", nargs="+", choices=DATA_SETS, default=["adult", "diamonds"])
    parser.add_argument("--million", action="store_true", help="whybox alone, on all cores: a million wide rows")
    options = parser.parse_args()
    if options.million:
        million(ROWS if options.quick else 1_000_000)
        return
    warnings.simplefilter("ignore")  # the peers' own
    threadpool_limits(1)
    threads.set_count(1)
    rows, trees = (300, 10) if options.quick else (ROWS, 100)

    print_row("Data", "Model", "Job", "whybox, s", "Peers, s", "Ratio to the fastest")
    print_row(*["---"] * 6)
    for name in options.data[: 1 if options.quick else None]:
        X, y = load(name)
        kind = lightgbm.LGBMClassifier if y.nunique() == 2 else lightgbm.LGBMRegressor
        booster = fit(kind(n_estimators=trees, n_jobs=1, verbose=-1, random_state=0), X[ROWS:], y[ROWS:])
        X, y = X[:rows], y[:rows]
        Explainer(booster).importance(X[:100], y[:100], repeats=1)  # loads the compiled code
        tables = {"LightGBM": booster_jobs(booster, X, y), "linear": linear_jobs(X, y), "none": collinearity_jobs(X)}
        for model, jobs in tables.items():
            for job, sides in jobs.items():
                repeats = 1 if options.quick else 3
                times = {side: seconds(work, cpu=options.cpu, repeats=repeats) for side, work in sides.items()}
                ours = times.pop("whybox")
                peers = ", ".join(f"{peer} {taken:.3g}" for peer, taken in times.items())
                ratio = f"{min(times.values()) / ours:.3g}x" if times else ""
                print_row(name, model, job, f"{ours:.3g}", peers or "none has it", ratio)


if __name__ == "__main__":
    main()
