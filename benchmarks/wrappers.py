"""What a wrapper costs: `python benchmarks/wrappers.py [cost] [ratios] [rescaling] [--only TEXT]`.

All times are CPU time on one thread. Each call is the first of a new explainer, so nothing is remembered from another.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from category_encoders import TargetEncoder
from common import load, print_row, seconds
from feature_engine.encoding import CountFrequencyEncoder
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from skrub import TableVectorizer

from whybox import Explainer
from whybox.trees import threads

TRAINING_ROWS, ROWS, BACKGROUND_ROWS = 10_000, 5000, 100
GENERAL_ROWS = 100  # the general path takes a sixth of a second for each
TURNS = 5  # of which the best counts; the first may compile
LIGHTGBM = {"verbose": -1, "n_jobs": 1, "random_state": 0}

classifier, regressor = partial(LGBMClassifier, **LIGHTGBM), partial(LGBMRegressor, **LIGHTGBM)


class Case(NamedTuple):
    model: Any
    X: pd.DataFrame
    y: pd.Series


def coded(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(**{name: X[name].cat.codes.astype(float) for name in X.select_dtypes("category")})


def with_ratios(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(gain_per_hour=X["capital.gain"] / X["hours.per.week"], schooling=X["education.num"] / X["age"])


def with_logs(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(**{name: np.log1p(X[name]) for name in ("capital.gain", "capital.loss")})


def fitted(model: Any, X: pd.DataFrame, y: pd.Series) -> Case:
    """With the rows that follow the training rows."""
    held_out = slice(TRAINING_ROWS, TRAINING_ROWS + ROWS)
    return Case(model.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), X[held_out], y[held_out])


def members(pick: Callable[[Any], list[Any]]) -> Callable[[Case], list[Case]]:
    return lambda case: [case._replace(model=model) for model in pick(case.model)]


def last_step(case: Case) -> list[Case]:
    return [Case(case.model[-1], case.model[:-1].transform(case.X), case.y)]


def each_class(case: Case) -> list[Case]:
    return [Case(model, case.X, (case.y == at).astype(int)) for at, model in enumerate(case.model.estimators_)]


def bagged(case: Case) -> list[Case]:
    return [Case(model, case.X.to_numpy(), case.y) for model in case.model.estimators_]


def wrappers() -> Iterator[tuple[str, Any, tuple[pd.DataFrame, pd.Series], Callable[[Case], list[Case]]]]:
    """A name, the unfitted wrapper, its data, and how to get the bare models inside it."""
    (labelled, rich), (stones, price) = load("adult"), load("diamonds")
    adult, diamonds = (coded(labelled), rich), (coded(stones), price)
    text = labelled.astype(dict.fromkeys(labelled.select_dtypes("category"), "str")).fillna("unknown"), rich
    booster = classifier().fit(adult[0][-TRAINING_ROWS:], rich[-TRAINING_ROWS:])
    inside = members(lambda model: model.estimators_)
    folds = members(lambda model: [fold.estimator for fold in model.calibrated_classifiers_])
    forest = {"n_estimators": 30, "max_leaf_nodes": 128, "random_state": 0}
    regressors = [("booster", regressor()), ("forest", ensemble.RandomForestRegressor(**forest)), ("ridge", Ridge())]
    classifiers = [("booster", classifier()), ("forest", ensemble.RandomForestClassifier(**forest))]
    logged = TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp)

    threshold = FixedThresholdClassifier(classifier(), threshold=0.3)
    yield "Threshold", threshold, adult, members(lambda model: [model.estimator_])
    for method in ("sigmoid", "isotonic"):
        calibrated = CalibratedClassifierCV(FrozenEstimator(booster), method=method)
        yield f"Calibration, {method}", calibrated, adult, members(lambda _: [booster])
    yield "Calibration, 5 folds", CalibratedClassifierCV(classifier()), adult, folds
    yield "Log target", logged, diamonds, members(lambda model: [model.regressor_])
    yield "Voting, regressors", ensemble.VotingRegressor(regressors), diamonds, inside
    yield "Voting, classifiers", ensemble.VotingClassifier(classifiers, voting="soft"), adult, inside
    yield "Bagging, 5 boosters", ensemble.BaggingRegressor(regressor(), 5, random_state=0), diamonds, bagged
    thirds = diamonds[0], pd.qcut(price, 3, labels=False)
    yield "One against the rest", OneVsRestClassifier(classifier()), thirds, each_class
    yield "Stack, regressors", ensemble.StackingRegressor(regressors, cv=2), diamonds, inside
    yield "Stack, classifiers", ensemble.StackingClassifier(classifiers, cv=2), adult, inside
    yield "category_encoders", make_pipeline(TargetEncoder(), classifier()), text, last_step
    yield "feature-engine", make_pipeline(CountFrequencyEncoder(), classifier()), text, last_step
    yield "skrub", make_pipeline(TableVectorizer(), classifier()), text, last_step
    yield "Own function", make_pipeline(FunctionTransformer(with_logs), classifier()), adult, last_step
    yield "Two ratios", make_pipeline(FunctionTransformer(with_ratios), classifier()), adult, last_step


METHODS: dict[str, Callable[[Explainer, Case], Any]] = {
    "SHAP": lambda explainer, case: explainer.shap(case.X),
    "Permutation": lambda explainer, case: explainer.permutation_importance(case.X, case.y),
    "PDP": lambda explainer, case: explainer.partial_dependences(case.X),
}


def first_call(method: Callable[[Explainer, Case], Any], cases: list[Case]) -> np.ndarray:
    """The seconds to make an explainer for each case, and to call the method on each."""
    start = time.process_time()
    explainers = [Explainer(case.model, case.X[:BACKGROUND_ROWS]) for case in cases]
    made = time.process_time()
    for explainer, case in zip(explainers, cases, strict=True):
        method(explainer, case)
    return np.array([made - start, time.process_time() - made])


def cost(only: str) -> None:
    """Multiples of the bare models' time; in brackets with the making of the explainers, which probes the model."""
    print_row("Wrapper", "SHAP values", *METHODS, "Bare SHAP", "One `transform`")
    print_row(*["---"] * (4 + len(METHODS)))
    for name, model, data, bare in wrappers():
        if only not in name:
            continue
        case = fitted(model, *data)
        sides = [case], bare(case)
        times = [
            np.min([[first_call(method, cases) for cases in sides] for _ in range(TURNS)], axis=0)
            for method in METHODS.values()
        ]
        cells = [f"{outer[1] / inner[1]:.1f}x ({outer.sum() / inner.sum():.1f}x)" for outer, inner in times]
        kind = Explainer(model, case.X[:BACKGROUND_ROWS]).shap(case.X[:1]).method.split()[0].strip(",")
        steps = f"{1000 * seconds(partial(last_step, case), cpu=True):.0f} ms" if bare is last_step else ""
        print_row(name, kind, *cells, f"{1000 * times[0][1, 1]:.0f} ms", steps)


def leading(values: np.ndarray) -> np.ndarray:
    """Each row's four largest contributions, in order."""
    return np.argsort(-np.abs(values[..., 0]), axis=1, kind="stable")[:, :4]


def ratios() -> None:
    """A function hides the Pipeline, and so takes the general path."""
    X, y = load("adult")
    model, X, _ = fitted(make_pipeline(FunctionTransformer(with_ratios), classifier()), coded(X), y)
    print_row("Two ratios", "Rows", "Time per row", "Same top four reasons with another seed")
    print_row(*["---"] * 4)
    for given, rows in ((model, X), (partial(model.predict, raw_score=True), X[-GENERAL_ROWS:])):
        explainer = Explainer(given, X[:BACKGROUND_ROWS])
        first, second = (leading(explainer.shap(rows, seed=seed).values) for seed in (0, 1))
        took = seconds(partial(explainer.shap, rows), cpu=True) / len(rows)
        same = (first == second).all(axis=1).mean()
        print_row(f"{explainer.engine.path} path", f"{len(rows):,}", f"{1000 * took:.2f} ms", f"{same:.1%}")


def rescaling() -> None:
    """Against enumeration of all coalitions, which eight features allow."""
    X, y = load("adult")
    model, X, _ = fitted(classifier(), coded(X).drop(columns=["native.country", "workclass", "sex"]), y)
    background, rows = X[:BACKGROUND_ROWS], X[-GENERAL_ROWS:]
    found = Explainer(model, background).shap(rows, scale="response").values
    exact = Explainer(lambda rows: model.predict_proba(rows), background).shap(rows).values
    print_row("Rows", "Mean error / mean size", "Largest error", "Same first reason", "Same top four")
    print_row(*["---"] * 5)
    errors, same = np.abs(found - exact), leading(found) == leading(exact)
    shares = errors.mean() / np.abs(exact).mean(), same[:, 0].mean(), same.all(axis=1).mean()
    print_row(len(rows), f"{shares[0]:.1%}", f"{errors.max():.3f}", f"{shares[1]:.0%}", f"{shares[2]:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cost", "ratios", "rescaling"])
    parser.add_argument("--only", default="", help="the wrappers whose name holds this text")
    arguments = parser.parse_args()
    threads.set_count(1)
    warnings.filterwarnings("ignore", module="feature_engine")
    for part in arguments.parts:
        {"cost": partial(cost, arguments.only), "ratios": ratios, "rescaling": rescaling}[part]()
        print()
