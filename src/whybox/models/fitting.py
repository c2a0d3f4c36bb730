"""Fitting one candidate, within what the single precision of tree libraries can hold."""

import re
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.models.bundling import Bundle
from whybox.models.candidates import ROUNDS, Candidate
from whybox.models.encoding import Encoder, distinct_quantiles, is_flattened, power_of_two, rescaling_for
from whybox.models.settings import BASELINE
from whybox.models.wrappers import RescaledRegressor, without_rescaling
from whybox.system.secrets import kept_out_of_errors

EARLY_STOPPING_ROUNDS = 20  # without gain, before boosting stops
VALIDATION_SHARE = 0.1  # of the rows that a model is fitted on; never of those that it is scored on
# Tree libraries take a gain under about 1e-6 for none, and square the target in single precision.
MIN_TARGET_SPREAD, MAX_TARGET_SPREAD = 2.0**-10, 2.0**40
MAX_MEAN_TO_SPREAD = 2.0**12
_LOSS_KEYS = ("objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile("poisson|gamma|tweedie|mape|squaredlog", re.IGNORECASE)


def fit_model(candidate: Candidate, rows: Dataset, threads: int = 1) -> Pipeline:
    """The candidate fitted on these rows. It takes cleaned columns, and its classes are positions."""
    y, weights, schema = rows.y, rows.weights, rows.schema
    encoder = Encoder(candidate.encoding, len(schema.classes)).fit(rows.X, y)
    X = encoder.transform(rows.X)
    # Penalties are set against the sum of the weights, so their unit must not matter.
    weights = None if weights is None else weights / weights.mean()
    estimator = candidate.build(schema.task, (len(X), X.shape[1]), len(schema.classes), threads)
    if rescaling := target_rescaling(candidate, y):
        y = (y - rescaling[0]) / rescaling[1]
    with kept_out_of_errors(candidate.secrets.values()):
        if candidate.stops_early(len(X)):
            _fit_with_early_stopping(candidate.name, estimator, X, y, weights, classify=schema.task != "regression")
        elif weights is None:
            estimator.fit(X, y)
        else:
            estimator.fit(X, y, sample_weight=weights)
    if candidate.name == "random_forest":
        estimator.set_params(n_jobs=1)  # threads would add the trees up in another order each time
    model = assembled(encoder, RescaledRegressor(estimator, *rescaling) if rescaling else estimator, candidate.bundle)
    return candidate.decision.around(model) if candidate.decision else model


def assembled(encoder: Encoder, estimator: Any, bundle: Bundle | None) -> Pipeline:
    # The first step carries the bundle, so that a worker unpickles the estimator's code before the estimator.
    encoder.bundle_ = bundle
    return Pipeline([("encode", encoder), ("model", estimator)])


def bundle_in(model: Pipeline) -> Bundle | None:
    return getattr(model[0], "bundle_", None)


def _fit_with_early_stopping(
    name: str, booster: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, classify: bool
) -> None:
    # Rows come in a random order, so the last ones are a fair sample.
    valid = np.arange(len(X)) >= len(X) * (1 - VALIDATION_SHARE)
    if classify:
        valid[np.unique(y, return_index=True)[1]] = False  # every class is learnt from
    fit_weights, valid_weights = (None, None) if weights is None else (weights[~valid], weights[valid])
    options: dict[str, Any] = {"sample_weight": fit_weights}
    if name == "lightgbm":
        from lightgbm import early_stopping

        if "eval_X" in signature(booster.fit).parameters:  # since LightGBM 4.7, which deprecates `eval_set`
            options |= {"eval_X": X[valid], "eval_y": y[valid]}
        else:
            options |= {"eval_set": [(X[valid], y[valid])]}
        stopping = early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)
        options |= {"eval_sample_weight": [valid_weights], "callbacks": [stopping]}
    elif name == "xgboost":
        booster.set_params(early_stopping_rounds=EARLY_STOPPING_ROUNDS)
        options |= {"eval_set": [(X[valid], y[valid])], "sample_weight_eval_set": [valid_weights], "verbose": False}
    else:
        from catboost import Pool

        options |= {
            "eval_set": Pool(X[valid], y[valid], weight=valid_weights),
            "early_stopping_rounds": EARLY_STOPPING_ROUNDS,
        }
    booster.fit(X[~valid], y[~valid], **options)


def rounds_of(candidate: Candidate, model: Pipeline) -> int:
    """How many rounds of a fitted booster its predictions use."""
    booster = without_rescaling(model[-1])[0]
    if candidate.name == "lightgbm":
        return int(booster.best_iteration_ or booster.n_estimators_)
    if candidate.name == "xgboost":
        return int(getattr(booster, "best_iteration", booster.get_booster().num_boosted_rounds() - 1)) + 1
    return int(booster.tree_count_)


def with_rounds(candidate: Candidate, rounds: int) -> Candidate:
    return replace(candidate, params={**candidate.params, ROUNDS[candidate.name][0]: rounds})


def target_rescaling(candidate: Candidate, y: np.ndarray) -> tuple[float, float] | None:
    """The offset and scale with which a built-in tree model can learn this target. None if it can as it is."""
    if not candidate.built_in or candidate.name in (BASELINE, "linear") or not np.ptp(y):
        return None
    mean, spread = float(y.mean()), float((y / np.ptp(y)).std() * np.ptp(y))
    # A loss of ratios would be another loss after a shift.
    relative = any(_RELATIVE_LOSS.search(str(candidate.params.get(key))) for key in _LOSS_KEYS)
    shifted = abs(mean) > MAX_MEAN_TO_SPREAD * spread and not relative
    if not shifted and MIN_TARGET_SPREAD <= spread <= MAX_TARGET_SPREAD:
        return None
    scale = power_of_two(spread)
    return round(mean / scale) * scale if shifted else 0.0, scale


def precision_findings(X: pd.DataFrame) -> list[Finding]:
    """The numeric features whose values no single shift and scale keeps apart for tree models."""
    findings = []
    for name in X.select_dtypes("float"):
        quantiles = distinct_quantiles(X[name].to_numpy())
        rescaling = rescaling_for(quantiles)
        if rescaling and is_flattened((quantiles - rescaling[0]) / rescaling[1], min_steps=1):
            message = (
                f"Many values of {name!r} differ by too little for their size, so tree models, which compute in "
                "single precision, take them as equal. Transform the column, or split it in two."
            )
            findings.append(Finding("precision_lost", "warning", message, (name,)))
    return findings
