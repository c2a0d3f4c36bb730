"""Effects against the fastest of scikit-learn, statsmodels, PyALE and dalex, as a Markdown table.

    python benchmarks/effects.py [--quick] [--cpu] [--threads N] [--data adult]

Each job covers all features, or three pairs, on the same rows and the same Pipeline, and whybox's time includes reading
the model. Partial dependence uses the same grids on every side, and ALE the same number of bins. statsmodels starts
from the encoded table. dalex needs a setuptools older than 81.
"""

import argparse
import logging
import resource
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import dalex
import lightgbm
import numpy as np
import pandas as pd
import PyALE
import statsmodels.api as sm
from common import load, print_row, seconds
from sklearn import inspection
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from whybox import Explainer
from whybox.trees import threads

Sides = dict[str, Callable[[], Any]]


def fit_booster(X: pd.DataFrame, y: pd.Series, cores: int) -> Pipeline:
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_include="category")), remainder="passthrough"
    )
    kind = lightgbm.LGBMClassifier if y.nunique() == 2 else lightgbm.LGBMRegressor
    return make_pipeline(encoder, kind(n_jobs=cores, verbose=-1, random_state=0)).fit(X, y)


def booster_jobs(model: Pipeline, X: pd.DataFrame) -> dict[str, Sides]:
    def predict(rows: pd.DataFrame) -> np.ndarray:
        return model.predict_proba(rows)[:, 1] if hasattr(model, "predict_proba") else model.predict(rows)

    numeric = list(X.select_dtypes("number"))
    levelled = [name for name in X if name not in numeric]
    pairs = list(pairwise(numeric[:4]))
    grids = {name: curve.grid for name, curve in Explainer(model).partial_dependences(X).items()}
    pair_grids = {pair: Explainer(model).pair_dependence(X[:500], *pair).grids for pair in pairs}
    theirs = dalex.Explainer(
        model, X, predict_function=lambda _, rows: predict(rows), precalculate=False, verbose=False
    )
    py_ale = partial(PyALE.ale, X, SimpleNamespace(predict=predict), plot=False)

    def scikit(grids: dict[str, np.ndarray], kind: str) -> None:
        inspection.partial_dependence(model, X, list(grids), custom_values=grids, kind=kind, method="brute")

    def profile(kind: str) -> None:
        for names, variable_type in ((numeric, "numerical"), (levelled, "categorical")):
            if names:
                splits = {name: grids[name] for name in names}
                theirs.model_profile(kind, None, names, variable_type, variable_splits=splits, verbose=False)

    def each_pair(method: str, **arguments: Any) -> None:
        explain = getattr(Explainer(model), method)
        for pair in pairs:
            explain(X, *pair, **{name: values[pair] for name, values in arguments.items()})

    return {
        "PDP with ICE": {
            "whybox": lambda: Explainer(model).partial_dependences(X),
            "scikit-learn": lambda: [scikit({name: grid}, "both") for name, grid in grids.items()],
            "dalex": lambda: profile("partial"),
        },
        "ALE": {
            "whybox": lambda: Explainer(model).ales(X),
            "PyALE": lambda: [py_ale([name], encode_fun=lambda column: column, predictors=X.columns) for name in X],
            "dalex": lambda: profile("accumulated"),
        },
        "PDP of pairs": {
            "whybox": lambda: each_pair("pair_dependence", grids=pair_grids),
            "scikit-learn": lambda: [scikit(dict(zip(*item, strict=True)), "average") for item in pair_grids.items()],
        },
        "ALE of pairs": {
            "whybox": lambda: each_pair("pair_ale"),
            "PyALE": lambda: [py_ale(list(pair), grid_size=9) for pair in pairs],
        },
        "Marginal effects": {"whybox": lambda: Explainer(model).marginal_effects(X)},
        "H²": {"whybox": lambda: Explainer(model).interaction_strength(X, shap=False)},
        "LIME, one row": {"whybox": lambda: Explainer(model).lime(X)},
    }


def logistic_job(X: pd.DataFrame, y: pd.Series) -> Sides:
    """Slopes and contrasts with delta-method errors. Rare levels are merged, as they would separate the classes."""
    X, y = X.copy(), (y > y.median()).astype(int)
    for name in X.select_dtypes("category"):
        X[name] = (
            X[name].astype(str).where(X[name].map(X[name].value_counts(normalize=True)).astype(float) > 0.05, "rare")
        )
    one_hot = OneHotEncoder(drop="first", sparse_output=False)
    encoder = make_column_transformer((one_hot, list(X.select_dtypes(exclude="number"))), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression(C=np.inf, solver="newton-cholesky")).fit(X, y)
    start = np.append(model[-1].intercept_, model[-1].coef_)
    fit = sm.Logit(y.to_numpy(), sm.add_constant(encoder.transform(X))).fit(start, disp=0)
    return {
        "whybox": lambda: Explainer(model).marginal_effects(X),
        "statsmodels": lambda: fit.get_margeff(dummy=True),
    }


def stream_reasons(model: Pipeline, X: pd.DataFrame, rows: int) -> None:
    explainer, chunk = Explainer(model, X[:100]), X.sample(min(rows, 50_000), replace=True, random_state=0)
    for _ in range(rows // len(chunk)):
        explainer.reasons(chunk).wide()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rows and CPU time, to see that it runs")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--data", nargs="+", default=["adult", "diamonds"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers' own
    logging.disable(logging.INFO)
    threadpool_limits(options.threads)
    threads.set_count(options.threads)
    clock = partial(seconds, cpu=options.cpu or options.quick, repeats=1 if options.quick else 3)

    models = {}
    for name in options.data:
        X, y = load(name)
        models[name] = fit_booster(X[5000:], y[5000:], options.threads), X[:5000], y[:5000]
    # First, so that the process's peak memory is not a peer's.
    (model, X, _), rows = models[options.data[0]], 5000 if options.quick else 1_000_000
    stream_reasons(model, X, 100)
    taken = clock(partial(stream_reasons, model, X, rows))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"Reasons for {rows:,} rows of {options.data[0]}: {taken:.1f} s, at most {peak:,.0f} MB in the process.\n")

    print_row("Data", "Job", "whybox, s", "Peers, s", "Ratio to the fastest")
    print_row(*["---"] * 5)
    for name, (model, X, y) in models.items():
        jobs = booster_jobs(model, X[:300] if options.quick else X)
        jobs["Marginal effects, logistic regression"] = logistic_job(X, y)
        for job, sides in jobs.items():
            times = {side: clock(work) for side, work in sides.items()}
            ours = times.pop("whybox")
            peers = ", ".join(f"{peer} {taken:.3g}" for peer, taken in times.items())
            print_row(
                name, job, f"{ours:.3g}", peers or "none has it", f"{min(times.values()) / ours:.1f}x" if times else ""
            )


if __name__ == "__main__":
    main()
