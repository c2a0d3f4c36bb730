"""Reading a wrapper as a weighted sum of the models inside it.

Members are found among its attributes. Whatever is read or fitted here is a guess, until it has reproduced the
wrapper's own predictions.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator

from whybox.core.metrics import all_classes
from whybox.explain.engines import link_functions
from whybox.explain.engines.interface import Engine
from whybox.explain.engines.linear import is_linear
from whybox.explain.engines.link_functions import Curve, Link, chained
from whybox.explain.engines.native import is_native
from whybox.explain.engines.predictor import Predictor, layers_of, members_of
from whybox.explain.engines.sums import OpaqueEngine, Sum, SumEngine, Term, with_mixes
from whybox.models.wrappers import DecidingClassifier, calibrated
from whybox.trees.ensemble import numbers
from whybox.trees.libraries import Unsupported, library_of
from whybox.trees.read import is_trees

Opener = Callable[[Predictor], Engine]  # gives a member's fast engine, or raises Unsupported


def wrapper_engine(predictor: Predictor, rows: pd.DataFrame, opener: Opener) -> Engine:
    wrapper, name = predictor.estimator, type(predictor.estimator).__name__
    method = "predict_proba" if predictor.has_probabilities else "predict"
    if not members_of(wrapper) or (predictor.classes and not (predictor.has_probabilities or predictor.has_margin)):
        raise Unsupported(f"{name} is neither a known tree model nor linear")
    reader = _Reader(predictor, opener)
    read = reader.read()
    known = bool(read) and (is_native(wrapper, method) or isinstance(wrapper, DecidingClassifier))
    rows = rows if known else with_mixes(rows)
    expected = predictor.link.response(predictor.raw(rows))
    for total in read or reader.fitted(rows, expected):
        if not total.errors(rows, expected).any():
            engine = SumEngine(predictor, _simplified(total, rows), _cut(predictor, rows, expected))
            if known and not total.has_sheer_step:
                return engine
            why = "has a step between scores that differ only by rounding" if known else "has code of its own"
            return OpaqueEngine(engine, rows.iloc[:32], f"{name} {why}")
    raise Unsupported(f"{name} is no weighted sum of the models inside it")


class _Subset(BaseEstimator):
    """The columns that a member was given, as an array."""

    def __init__(self, columns: np.ndarray | slice) -> None:
        self.columns = columns

    def get_support(self) -> np.ndarray | slice:
        return self.columns

    def transform(self, X: Any) -> Any:
        return (X.tocsr() if sparse.issparse(X) else numbers(X, np.float64))[:, self.columns]


class _Reader:
    def __init__(self, predictor: Predictor, opener: Opener) -> None:
        self._predictor, self._opener, self._wrapper = predictor, opener, predictor.estimator
        self._outputs = len(predictor.classes) if predictor.task == "multiclass" else 1
        self._plain = link_functions.identity("probability" if predictor.classes else "prediction")

    def read(self) -> list[Sum]:
        """The sums that scikit-learn's fitted attributes may describe, if there are such."""
        if hasattr(self._wrapper, "calibrated_classifiers_"):
            return self._calibrated()
        return [total] if (total := self._described()) else []

    def _described(self) -> Sum | None:
        wrapper = self._wrapper
        if isinstance(wrapper, DecidingClassifier):
            return self._deciding()
        if hasattr(wrapper, "regressor_") and hasattr(wrapper, "transformer_"):
            return self._transformed_target()
        if hasattr(wrapper, "final_estimator_") and hasattr(wrapper, "stack_method_"):
            return self._stack()
        if hasattr(wrapper, "label_binarizer_"):
            return self._one_against_the_rest()
        if hasattr(wrapper, "estimators_features_"):
            pairs = zip(wrapper.estimators_, wrapper.estimators_features_, strict=True)
            return self._mean([self._open(model, _Subset(columns)) for model, columns in pairs])
        if hasattr(wrapper, "named_estimators_"):
            given = np.ones(len(wrapper.estimators)) if wrapper.weights is None else wrapper.weights
            weights = [weight for weight, (_, model) in zip(given, wrapper.estimators, strict=True) if model != "drop"]
            return self._mean([self._open(model) for model in wrapper.estimators_], weights)
        if is_native(wrapper, "predict") and len(members := members_of(wrapper)) == 1:
            return self._mean([self._open(members[0])])
        return None

    def fitted(self, rows: pd.DataFrame, expected: np.ndarray) -> Iterator[Sum]:
        """Sums whose weights are fitted to the wrapper's predictions: of responses or raw ones, under each link."""
        members = [self._open(model) for model in members_of(self._wrapper)]
        raws, same = [member.raw(rows) for member in members], np.eye(self._outputs)
        if any(member.outputs != self._outputs for member in members):
            return
        if len(members) == 1:
            yield self._mean(members)
        for curves in ([member.link.curve for member in members], [None] * len(members)):
            columns = [(curve(raw) if curve else raw).ravel() for curve, raw in zip(curves, raws, strict=True)]
            design = np.column_stack([*columns, np.ones(expected.size)])
            if len(np.unique(design, axis=0)) < 2 * design.shape[1]:  # so few rows would fit anything
                continue
            for link, target in link_functions.undone(expected, self._plain.scale):
                *weights, intercept = np.linalg.lstsq(design, target.ravel())[0]
                intercept *= abs(intercept) > 1e-7 * np.abs(target).max()
                yield Sum(
                    list(map(Term, members, curves, np.multiply.outer(weights, same), strict=True)), link, intercept
                )

    def _open(self, model: Any, *steps: Any) -> Engine:
        nameless = not hasattr(model, "feature_names_in_") and not library_of(model)
        if nameless and not steps and (is_linear(model) or is_trees(model)):
            steps = (_Subset(slice(None)),)  # it would warn of the names that the wrapper takes off
        return self._opener(self._predictor.member(model, steps))

    def _mean(self, members: list[Engine], weights: Sequence[float] | None = None) -> Sum:
        shares = np.ones(len(members)) if weights is None else np.asarray(weights, dtype=float)
        self._require_outputs(members)
        terms = [
            Term(member, member.link.curve, share * np.eye(self._outputs))
            for member, share in zip(members, shares / shares.sum(), strict=True)
        ]
        return Sum(terms, self._plain)

    def _require_outputs(self, members: list[Engine]) -> None:
        if any(member.outputs != self._outputs for member in members):
            raise Unsupported(f"a model inside {type(self._wrapper).__name__} does not know all classes")

    def _calibrated(self) -> list[Sum]:
        """A calibrator takes scores, probabilities or their logits. Which, depends on scikit-learn's version too."""
        folds, method = self._wrapper.calibrated_classifiers_, self._wrapper.method
        sheer = any(_has_sheer_step(calibrator) for fold in folds for calibrator in fold.calibrators)
        mean, jointly = self._mean([self._open(fold.estimator) for fold in folds]), method == "temperature"

        def fed(through: Curve | None) -> Sum:
            terms = []
            for term, fold in zip(mean.terms, folds, strict=True):
                given = None if through is None else chained(term.curve, through)
                terms.append(term._replace(curve=chained(given, partial(_calibrate, fold.calibrators, jointly))))
            return Sum(terms, self._plain, 0.0, "{} before calibration", f"{method} calibration", sheer)

        ways = [_all_classes if jointly else np.asarray, partial(_logits, jointly)]
        return [fed(through) for through in (None, *(ways if hasattr(folds[0].estimator, "predict_proba") else ()))]

    def _deciding(self) -> Sum:
        mean, curves = self._mean([self._open(self._wrapper.estimator)]), self._wrapper.curves
        if not curves:
            return mean
        (term,) = mean.terms
        terms = [term._replace(curve=chained(term.curve, partial(calibrated, curves)))]
        return Sum(terms, self._plain, naming="{} before calibration", last_step="calibration")

    def _transformed_target(self) -> Sum:
        (term,) = self._mean([self._open(self._wrapper.regressor_)]).terms
        inverse = partial(_invert, self._wrapper.transformer_)
        if line := link_functions.line_of(inverse):  # as for a scaled target, which keeps its own unit
            return Sum([term._replace(weights=np.array([[line[0]]]))], self._plain, line[1])
        scale = term.member.scale.replace("the prediction", "prediction").replace("prediction", "{}")
        naming = scale.format(link_functions.name_of(inverse))
        last_step = "the inverse of the target's transformation"
        return Sum([term._replace(curve=chained(term.curve, inverse))], self._plain, naming=naming, last_step=last_step)

    def _one_against_the_rest(self) -> Sum:
        members = [self._open(model) for model in self._wrapper.estimators_]
        if len(members) != self._outputs:
            raise Unsupported(f"{type(self._wrapper).__name__} has no model for each class")
        places = np.eye(self._outputs)[:, None]
        if not self._predictor.has_probabilities:
            terms = [Term(member, None, place) for member, place in zip(members, places, strict=True)]
            return Sum(terms, self._predictor.link)
        terms = [Term(member, member.link.curve, place) for member, place in zip(members, places, strict=True)]
        if self._outputs == 1:
            return Sum(terms, self._plain)
        last_step = "the classes' probabilities are scaled to sum to 1"
        naming = "{} against the rest"
        return Sum(terms, Link(naming.format("probability"), _shares), naming=naming, last_step=last_step)

    def _stack(self) -> Sum:
        wrapper, final = self._wrapper, self._wrapper.final_estimator_
        if not is_linear(final):
            raise Unsupported(f"the stack's last model, {type(final).__name__}, is not linear")
        members = [self._open(model) for model in wrapper.estimators_]
        self._require_outputs(members)
        weights, terms = np.reshape(final.coef_, (self._outputs, -1)).T, []
        for member, method in zip(members, wrapper.stack_method_, strict=True):
            own, weights = weights[: self._outputs], weights[self._outputs :]
            terms.append(Term(member, None if method == "decision_function" else member.link.curve, own))
        if len(weights):  # `passthrough` hands the features themselves to the last model too
            rest = copy(final)
            rest.coef_, rest.intercept_ = final.coef_[..., -len(weights) :], 0 * final.intercept_
            rest.n_features_in_ = len(weights)
            terms.append(Term(self._open(rest, _Subset(np.arange(len(weights)))), None, np.eye(self._outputs)))
        return Sum(terms, self._predictor.link, np.ravel(final.intercept_))


def _simplified(total: Sum, rows: pd.DataFrame) -> Sum:
    """Where each output comes from one member alone, the curves belong to the link, and the members' scale is kept."""
    terms = total.terms
    for member, curve, _ in terms:
        if curve and member.outputs == 1:
            raw = member.raw(rows)
            lowest, highest = curve(np.array([[raw.min()], [raw.max()]]))[:, 0]
            if highest < lowest:  # a value would seem to raise what it lowers
                raise Unsupported("its prediction falls where that of the model inside rises")
    outputs, first = terms[0].weights.shape[1], terms[0].member
    weights = np.vstack([term.weights for term in terms])
    if len(weights) > outputs or (weights < 0).any() or not any(term.curve for term in terms):
        return total
    places = np.split(np.eye(outputs), len(terms))
    return replace(
        total,
        terms=[Term(term.member, None, place) for term, place in zip(terms, places, strict=True)],
        link=Link(total.naming.format(first.link.scale), partial(_respond, total)),
        intercept=0.0,
    )


def _respond(total: Sum, raw: np.ndarray) -> np.ndarray:
    return total.link.response(total.raw(np.split(raw, len(total.terms), axis=-1)))


def _cut(predictor: Predictor, rows: pd.DataFrame, response: np.ndarray) -> float | None:
    """The probability from which the wrapper decides for the second class. None if it has to be asked."""
    wrapper = predictor.estimator
    if isinstance(wrapper, DecidingClassifier):
        return 0.5 if wrapper.threshold is None else wrapper.threshold
    threshold = getattr(wrapper, "best_threshold_", getattr(wrapper, "threshold", None))
    if threshold is None:
        return 0.5 if predictor.picks_likeliest else None
    on_probability = predictor.has_probabilities and getattr(wrapper, "response_method", None) != "decision_function"
    if isinstance(threshold, str) or not on_probability:
        return None
    native = all(is_native(layer, "predict") for layer in layers_of(predictor.model))
    agrees = predictor.task == "binary" and (predictor.decide(rows, response) == (response[:, 0] >= threshold)).all()
    # With the first class as the positive one, the threshold is on the other probability.
    return float(threshold) if native and agrees and 0 < (response >= threshold).mean() < 1 else None


def _has_sheer_step(calibrator: Any) -> bool:
    if not hasattr(calibrator, "X_thresholds_"):
        return False
    scores, rises = calibrator.X_thresholds_, np.diff(calibrator.y_thresholds_) > 0
    return bool((rises & (np.diff(scores) < 1e-13 * np.abs(scores[1:]))).any())


def _all_classes(response: np.ndarray) -> np.ndarray:
    return all_classes(response.reshape(-1, response.shape[-1])).reshape(*response.shape[:-1], -1)


def _logits(jointly: bool, response: np.ndarray) -> np.ndarray:
    """A forest's probability is often 0 or 1, where the logit would magnify rounding."""
    chances, smallest = _all_classes(response) if jointly else response, np.finfo(float).eps
    chances = np.where(chances < 1e-13, smallest, np.where(chances > 1 - 1e-13, 1 - smallest, chances))
    if not jointly:
        return logit(chances)
    return np.log(chances) - np.log(chances).mean(axis=-1, keepdims=True)


def _calibrate(calibrators: list[Any], jointly: bool, scores: np.ndarray) -> np.ndarray:
    flat = scores.reshape(-1, scores.shape[-1])
    if jointly:
        chances = calibrators[0].predict(flat)
        return (chances[:, 1:] if chances.shape[1] == 2 else chances).reshape(*scores.shape[:-1], -1)
    each = [
        # An isotonic regression's own `predict` spends most of its time on checks.
        np.interp(own, one.X_thresholds_, one.y_thresholds_) if hasattr(one, "X_thresholds_") else one.predict(own)
        for one, own in zip(calibrators, flat.T, strict=True)
    ]
    return (each[0] if len(each) == 1 else _shares(np.column_stack(each))).reshape(scores.shape)


def _shares(each: np.ndarray) -> np.ndarray:
    total = each.sum(axis=-1, keepdims=True)
    return np.divide(each, total, out=np.full(each.shape, 1 / each.shape[-1]), where=total != 0)


def _invert(transformer: Any, raw: np.ndarray) -> np.ndarray:
    return np.asarray(transformer.inverse_transform(raw.reshape(-1, 1).copy()), dtype=float).reshape(raw.shape)
