"""Fitting one candidate, within what the single precision of tree libraries can hold."""

import re
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.core.findings import Finding
from whybox.data.dataset import Dataset, Schema
from whybox.models.bundling import Bundle
from whybox.models.candidates import FEW_ROUNDS, MAX_ROUNDS, MIN_EARLY_STOPPING_ROWS, ROUNDS, Candidate
from whybox.models.encoding import Encoder, distinct_quantiles, is_flattened, power_of_two, rescaling_for
from whybox.models.settings import BASELINE
from whybox.models.wrappers import RescaledRegressor, without_rescaling
from whybox.system.secrets import kept_out_of_errors

EARLY_STOPPING_ROUNDS = 20  # without gain, before boosting stops
SMALL_EARLY_STOPPING_ROUNDS = 50  # the loss of few rows is noisy, and their rounds are cheap
MAX_SMALL_WORK = 50_000  # columns x trees: on few rows, a tree costs about the same however many they are
VALIDATION_SHARE = 0.1  # of the rows that a model is fitted on, where it is given no others to stop by
# Tree libraries take a gain under about 1e-6 for none, and square the target in single precision.
MIN_TARGET_SPREAD, MAX_TARGET_SPREAD = 2.0**-10, 2.0**40
MAX_MEAN_TO_SPREAD = 2.0**12
_LOSS_KEYS = ("objective", "criterion", "loss_function")
_RELATIVE_LOSS = re.compile("poisson|gamma|tweedie|mape|squaredlog", re.IGNORECASE)

type Encoded = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # X, y and weights


def fit_model(candidate: Candidate, rows: Dataset, threads: int = 1, stop_by: Dataset | None = None) -> Pipeline:
    """The candidate fitted on these rows. It takes cleaned columns, and its classes are positions.

    With `stop_by`, a booster runs until its loss on those rows no longer falls.
    """
    schema = rows.schema
    encoder = Encoder(candidate.encoding, len(schema.classes)).fit(rows.X, rows.y)
    rescaling = target_rescaling(candidate, rows.y)

    def encoded(part: Dataset) -> Encoded:
        y = (part.y - rescaling[0]) / rescaling[1] if rescaling else part.y
        # Penalties are set against the sum of the weights, so their unit must not matter.
        return encoder.transform(part.X), y, None if part.weights is None else part.weights / part.weights.mean()

    X, y, weights = encoded(rows)
    recipe = candidate if stop_by is None else with_rounds(candidate, _max_rounds(X.shape, schema))
    estimator = recipe.build(schema.task, (len(X), X.shape[1]), len(schema.classes), threads)
    with kept_out_of_errors(candidate.secrets.values()):
        if stop_by is not None:
            patience = EARLY_STOPPING_ROUNDS if len(X) >= MIN_EARLY_STOPPING_ROWS else SMALL_EARLY_STOPPING_ROUNDS
            _fit_with_early_stopping(candidate.name, estimator, (X, y, weights), encoded(stop_by), patience)
        elif candidate.stops_early(len(X)):
            fit, valid = _set_aside(X, y, weights, classify=schema.task != "regression")
            _fit_with_early_stopping(candidate.name, estimator, fit, valid, EARLY_STOPPING_ROUNDS)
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


def trees_per_round(schema: Schema) -> int:
    return len(schema.classes) if schema.task == "multiclass" else 1


def _max_rounds(shape: tuple[int, ...], schema: Schema) -> int:
    if shape[0] >= MIN_EARLY_STOPPING_ROWS:
        return MAX_ROUNDS
    return int(np.clip(MAX_SMALL_WORK / (shape[1] * trees_per_round(schema)), FEW_ROUNDS, MAX_ROUNDS))


def _set_aside(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, classify: bool) -> list[Encoded]:
    """The rows to fit on, and those to stop by."""
    # Rows come in a random order, so the last ones are a fair sample.
    valid = np.arange(len(X)) >= len(X) * (1 - VALIDATION_SHARE)
    if classify:
        valid[np.unique(y, return_index=True)[1]] = False  # every class is learnt from
    return [(X[side], y[side], None if weights is None else weights[side]) for side in (~valid, valid)]


def _fit_with_early_stopping(name: str, booster: Any, fit: Encoded, valid: Encoded, patience: int) -> None:
    X, y, weights = valid
    options: dict[str, Any] = {"sample_weight": fit[2]}
    if name == "lightgbm":
        from lightgbm import early_stopping

        if "eval_X" in signature(booster.fit).parameters:  # since LightGBM 4.7, which deprecates `eval_set`
            options |= {"eval_X": X, "eval_y": y}
        else:
            options |= {"eval_set": [(X, y)]}
        options |= {"eval_sample_weight": [weights], "callbacks": [early_stopping(patience, verbose=False)]}
    elif name == "xgboost":
        booster.set_params(early_stopping_rounds=patience)
        options |= {"eval_set": [(X, y)], "sample_weight_eval_set": [weights], "verbose": False}
    else:
        from catboost import Pool

        options |= {"eval_set": Pool(X, y, weight=weights), "early_stopping_rounds": patience}
    booster.fit(fit[0], fit[1], **options)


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
