"""Calling a fitted model of any library: its task, its classes, its predictions and the scale on which it adds up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from whybox.core.decisions import decisions_in, likeliest_class
from whybox.core.errors import InputError
from whybox.core.formatting import number
from whybox.core.frames import as_pandas
from whybox.core.kinds import Task
from whybox.core.metrics import are_probabilities
from whybox.explain.engines import link_functions
from whybox.explain.engines.input_columns import Columns
from whybox.explain.engines.link_functions import Link
from whybox.explain.engines.native import Native, is_native, is_overridden
from whybox.trees.libraries import library_of

# XGBoost's objectives whose predictions are class numbers or log-odds, although the model has probabilities.
MARGIN_IS_LOG_ODDS = ("multi:softmax", "binary:logitraw")


class CannotPredict(InputError):
    """The model's own code failed on the first rows that it was given."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"The model cannot predict these rows ({self.cause}). {self.remedy}"


def layers_of(model: Any) -> list[Any]:
    """The model, then each model that the one before wraps, down to the bare estimator."""
    if hasattr(model, "best_estimator_"):
        return [model, *layers_of(model.best_estimator_)]
    if type(model).__name__ == "FrozenEstimator":
        return [model, *layers_of(model.estimator)]
    return [model, *layers_of(model.steps[-1][1])] if isinstance(model, Pipeline) else [model]


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers that a model applies in turn, and its final bare estimator."""
    layers = layers_of(model)
    steps = [step for layer in layers if isinstance(layer, Pipeline) for _, step in layer.steps[:-1]]
    return [step for step in steps if hasattr(step, "transform")], layers[-1]


def chain(steps: Sequence[Any], estimator: Any) -> Any:
    """The reverse of `unwrap`."""
    return Pipeline([(str(at), step) for at, step in enumerate([*steps, estimator])]) if steps else estimator


def members_of(wrapper: Any) -> list[Any]:
    """The models among a wrapper's attributes. By scikit-learn's convention, the fitted ones end in an underscore."""
    if folds := getattr(wrapper, "calibrated_classifiers_", None):
        return [fold.estimator for fold in folds]
    held = {name: _models_in(value) for name, value in getattr(wrapper, "__dict__", {}).items()}
    if "estimators_" in held:
        held.pop("estimator_", None)  # in scikit-learn's ensembles, the unfitted pattern of the others
    fitted = [model for name, models in held.items() if name.endswith("_") for model in models]
    found = fitted or [model for models in held.values() for model in models]
    return list({id(model): model for model in found}.values())


def _models_in(value: Any, depth: int = 2) -> list[Any]:
    if isinstance(value, list | tuple | dict) and depth:
        items = value.values() if isinstance(value, dict) else value
        return [model for item in items for model in _models_in(item, depth - 1)]
    return [value] if (isinstance(value, BaseEstimator) or library_of(value)) and hasattr(value, "predict") else []


class _Kept(NamedTuple):
    """Rows that went through some steps to be checked, which need not do so again to be explained."""

    steps: int
    table: pd.DataFrame
    transformed: Any


class Predictor:
    """A model as a function of tables. `settle` must see some rows before `raw`, `link` and `decide` are used.

    Only this class runs the model's code, and always on a copy, because a step may write into its input.
    """

    columns: Columns
    link: Link
    has_margin: bool  # raw predictions come from `margin`; otherwise they are the response itself
    picks_likeliest: bool  # `predict` is known to give the likeliest class, so it need not be asked

    def __init__(self, model: Any) -> None:
        self.model, self._settled = model, False
        self._kept: _Kept | None = None
        self.steps, self.estimator = unwrap(model)
        self.native = Native(self.estimator)
        self.library = self.native.library
        with self._first_calls():
            _require_fitted(model, self.estimator, self.library)
            self.classes = self._classes()
            self.has_probabilities = bool(self.classes) and (self.native.is_booster or hasattr(model, "predict_proba"))
        self.task: Task = {0: "regression", 2: "binary"}.get(len(self.classes), "multiclass")  # type: ignore[assignment]
        # The user's version of a library's method may agree with it on the checked rows, and differ on others.
        self.is_customised = is_overridden(self.estimator, "predict_proba" if self.has_probabilities else "predict")

    def learn_columns(self, X: Any) -> None:
        self.columns = Columns.learn(self.steps[0] if self.steps else self.estimator, X)
        if (given := self.columns.frame_kind) is None:
            return
        rows = self.columns.table(X).iloc[:2]
        for kind in [replace(given, lazy=False), *[given] * given.lazy, None]:
            self.columns = replace(self.columns, frame_kind=kind)
            if kind is not None and self._takes_own_frame(rows):
                return

    def member(self, model: Any, steps: Sequence[Any]) -> Predictor:
        """A model inside the final estimator, as a function of the same tables. It gets them through `steps` too."""
        own_steps, estimator = unwrap(model)
        member = Predictor(chain([*self.steps, *steps, *own_steps], estimator))
        member.columns = self.columns
        return member

    def answer(self, table: pd.DataFrame) -> Any:
        """What the model gives for these rows, as it gives it."""
        with self._first_calls():
            return self._answer(self.model, self.columns.for_model(table))

    def _takes_own_frame(self, rows: pd.DataFrame) -> bool:
        """Whether to give the model the caller's kind of frame. No model records which kind it learnt from."""
        if self.library and not self.steps and is_native(self.estimator, "predict"):
            return False  # the boosting libraries take pandas whatever they were fitted on
        try:
            self.answer(rows)
        except CannotPredict:
            return False
        return True

    def settle(self, table: pd.DataFrame, transformed: Any) -> np.ndarray:
        """Find the model's scale and how it decides, from its own predictions on these rows; return the raw ones."""
        with self._first_calls():
            # What the final estimator receives, so that a slow pipeline does not run for each question.
            X = transformed if self.columns.frame_kind is None else self.transformed(table)
            plain = type(self.model) is Pipeline and self.model.steps[-1][1] is self.estimator
            model, given = (self.estimator, X) if plain else (self.model, self.columns.for_model(table))
            raw = self._find_link(self._margin(deepcopy(X), len(table)), model, given, len(table))
            self.picks_likeliest = False
            if self.classes:
                response = self.link.response(raw)
                own = self._decisions(model, given, response)
                self.picks_likeliest = self._is_plain_classifier() and bool((own == likeliest_class(response)).all())
        self._settled = True
        return raw

    def _find_link(self, margin: np.ndarray | None, model: Any, X: Any, rows: int) -> np.ndarray:
        """Trying the links needs no list of objectives, and cannot pick one that the model does not follow."""
        self.has_margin = margin is not None
        if (
            margin is not None
            and self.classes
            and self.native.objective in MARGIN_IS_LOG_ODDS
            and not self.is_customised
        ):
            self.link = link_functions.log_odds(margin.shape[1])
            return margin
        if self.has_probabilities or margin is None or not self.classes:
            try:
                response = self._response(model, deepcopy(X), rows)
            except NotImplementedError:  # how a wrapper says that the model inside has no probabilities
                self.has_probabilities = False
                return self._find_link(margin, model, X, rows)
            name = "probability" if self.has_probabilities else "predicted class" if self.classes else "prediction"
            link = None if self.is_customised else link_functions.between(margin, response, name, self.native.slope)
            if self.has_probabilities and not self._are_probabilities(response, link):
                self.has_probabilities = False
                if margin is None or self.is_customised:
                    raise _not_probabilities(response)
            elif link is None or margin is None:
                self.link, self.has_margin = link_functions.identity(name), False
                return response
            else:
                self.link = link
                return margin
        self.link = link_functions.squashed(margin.shape[1])
        return margin

    def _are_probabilities(self, response: np.ndarray, link: Link | None) -> bool:
        """A booster with another loss has a `predict_proba` too, whose scores may lie between 0 and 1 by luck."""
        bounded = ("log-odds", link_functions.BEFORE_SOFTMAX)
        unbounded = self.library is not None and link is not None and not link.scale.startswith(bounded)
        return are_probabilities(response) and not unbounded and self.native.objective != "binary:hinge"

    def _is_plain_classifier(self) -> bool:
        """Agreement on some rows proves little: a threshold of 0.45 changes few. So the code must be known too."""
        if self.native.is_booster:
            return True
        return (
            all(is_native(layer, "predict") for layer in layers_of(self.model))
            and self.has_probabilities == hasattr(self.model, "predict_proba")
            and self.native.objective != "binary:logitraw"  # which XGBoost cuts at log-odds of 0.5
            and not self.native.has_threshold
        )

    def transform(self, table: pd.DataFrame) -> Any:
        """What the final estimator receives, for the engines to read. Without steps it shares the table's memory."""
        if not self.steps:
            return self.columns.view(table)
        X = self.after(len(self.steps), table)
        if np.shape(X)[:1] != (len(table),):
            raise InputError(
                f"The pipeline turns {len(table):,} rows into shape {np.shape(X)}. Its steps must keep one row for "
                "each; a text vectoriser needs a ColumnTransformer that names its column."
            )
        return X

    def after(self, steps: int, table: pd.DataFrame, keep: int = 0) -> Any:
        """What so many of the first steps give. The first `keep` rows are about to be asked for again."""
        with self._first_calls():
            X = self.transformed(table, steps)
        if keep:
            self._kept = _Kept(steps, table.iloc[:keep], deepcopy((X.tocsr() if sparse.issparse(X) else X)[:keep]))
        return as_pandas(X)

    def transformed(self, table: pd.DataFrame, steps: int | None = None) -> Any:
        """As the steps give it, which need not be in pandas."""
        wanted, kept = self.steps[:steps], self._kept
        if kept and kept.steps <= len(wanted) and kept.table.equals(table) and kept.table.dtypes.equals(table.dtypes):
            X, wanted = deepcopy(kept.transformed), wanted[kept.steps :]
        else:
            X = self.columns.for_model(table)
        for step in wanted:
            X = step.transform(X)
        return X

    def raw(self, table: pd.DataFrame) -> np.ndarray:
        if self.has_margin and (margin := self._margin(self.transformed(table), len(table))) is not None:
            return margin
        response = self._response(self.model, self.columns.for_model(table), len(table))
        if self.has_probabilities and not are_probabilities(response):
            raise _not_probabilities(response)
        return response

    def decide(self, table: pd.DataFrame, response: np.ndarray) -> np.ndarray:
        """The model's own decisions for these rows, which have this response."""
        return self._decisions(self.model, self.columns.for_model(table), response)

    def _decisions(self, model: Any, X: Any, response: np.ndarray) -> np.ndarray:
        if self.native.is_booster or not hasattr(model, "predict"):
            return likeliest_class(response)
        return decisions_in(model.predict(X), self.classes, len(response), response)

    def _answer(self, model: Any, X: Any) -> Any:
        if self.native.is_booster:
            return model.predict(self.native.input(X))
        return model.predict_proba(X) if self.has_probabilities else self.native.without_variance(model.predict(X))

    def _response(self, model: Any, X: Any, rows: int) -> np.ndarray:
        answer = self._answer(model, X)
        if self.classes and not self.has_probabilities:
            answer = np.eye(len(self.classes))[decisions_in(answer, self.classes, rows)]
        answer = _numbers(answer, rows)
        if answer.shape[1] not in (len(self.classes), 1 if self.task != "multiclass" else 0):
            raise InputError(f"The model predicts {answer.shape[1]} targets. Explain a model of one target.")
        return answer[:, -1:] if self.task == "binary" else answer

    def _margin(self, X: Any, rows: int) -> np.ndarray | None:
        """The final estimator's score before its link, where it offers one."""
        if (score := self.native.margin(X, len(self.classes))) is None:
            return None
        score = _numbers(score, rows)
        return score[:, 1:] - score[:, :1] if self.task == "binary" and score.shape[1] == 2 else score

    def _classes(self) -> tuple[Any, ...]:
        if self.native.is_booster:
            return tuple(range(self.native.booster_classes))
        classes = getattr(self.model, "classes_", None)
        if classes is None or len(classes) == 0:
            return ()
        if np.ndim(classes[0]) > 0:
            raise InputError(f"The model predicts {len(classes)} targets. Explain a model of one target.")
        if len(classes) == 1:
            raise InputError(f"The model knows only the class {classes[0]!r}, so there is nothing to explain.")
        return tuple(np.asarray(classes, dtype=object).tolist())

    @contextmanager
    def _first_calls(self) -> Iterator[None]:
        """A model that fails before it has ever predicted was given the wrong rows, or is broken itself."""
        try:
            yield
        except InputError, MemoryError:
            raise
        except Exception as error:  # the model's own code may raise anything
            if self._settled:
                raise
            cause = " ".join(str(error).partition("Stack trace")[0].split())[-300:]
            remedy = "Give it the columns as it was trained on them."
            if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("sklearn."):
                remedy = (
                    f"If it was saved by another scikit-learn than this one, {sklearn.__version__}, refit it here or "
                    "install that version."
                )
            raise CannotPredict(f"{type(error).__name__}: {cause}", remedy) from error


def _numbers(answer: Any, rows: int) -> np.ndarray:
    """A copy, since a model may write its next answer into the same array."""
    if isinstance(answer, list) and answer and np.ndim(answer[0]) == 2:
        raise InputError("The model predicts several targets. Explain a model of one target.")
    try:
        return np.array(answer, dtype=np.float64).reshape(rows, -1)
    except ValueError as error:
        raise InputError(
            f"The model must predict a number for each row ({error}). A classifier needs the attribute `classes_`."
        ) from error


def _not_probabilities(response: np.ndarray) -> InputError:
    return InputError(
        f"The model gives values from {number(np.nanmin(response))} to {number(np.nanmax(response))} as "
        "probabilities. Make its `predict_proba` give numbers from 0 to 1, or offer scores as `decision_function`."
    )


def _require_fitted(model: Any, estimator: Any, library: str | None) -> None:
    name = type(estimator).__name__
    if not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
        raise InputError(f"A {name} has neither `predict` nor `predict_proba`. Give a fitted model or a function.")
    try:
        if library == "catboost" and not estimator.is_fitted():
            raise NotFittedError
        if isinstance(estimator, BaseEstimator) and (library or type(estimator).__module__.startswith("sklearn.")):
            check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Call its `fit` first.") from None
