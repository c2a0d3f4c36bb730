"""Calling a fitted model of any library: its task, its classes, its predictions and the scale on which it adds up."""

import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from whybox.errors import InputError
from whybox.explain.engines import links
from whybox.explain.engines.columns import Columns
from whybox.explain.engines.interface import Link
from whybox.kinds import Task
from whybox.trees.libraries import library_of


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers that a model applies in turn, and its final bare estimator."""
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)
    if type(model).__name__ == "FrozenEstimator":
        return unwrap(model.estimator)
    if not isinstance(model, Pipeline):
        return [], model
    inner, estimator = unwrap(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + inner, estimator


class Predictor:
    """A model as a function of tables. `settle` must see some rows before `raw` and `link` are used."""

    columns: Columns
    link: Link
    has_margin: bool  # raw predictions come from `margin`; otherwise they are the response itself

    def __init__(self, model: Any) -> None:
        self.model = model
        self.steps, self.estimator = unwrap(model)
        self.library = library_of(self.estimator)
        self.is_booster = self.library is not None and type(self.estimator).__name__ == "Booster"
        _require_fitted(model, self.estimator, self.library)
        self.classes = self._classes()
        self.task: Task = {0: "regression", 2: "binary"}.get(len(self.classes), "multiclass")  # type: ignore[assignment]
        self.has_probabilities = bool(self.classes) and (self.is_booster or hasattr(model, "predict_proba"))

    def learn_columns(self, X: Any) -> None:
        self.columns = Columns.learn(self.steps[0] if self.steps else self.estimator, X)

    def settle(self, table: pd.DataFrame, transformed: Any) -> np.ndarray:
        """Find the link that takes the model's margin to its own predictions on these rows; return the raw ones.

        Trying the links needs no list of objectives, and cannot pick one that the model does not follow.
        """
        margin = self.margin(transformed)
        self.has_margin = margin is not None
        if margin is not None and self.classes and not self.has_probabilities:
            self.link = links.squashed(margin.shape[1])
            return margin
        response = self.response(table, transformed)
        plain = "probability" if self.has_probabilities else "predicted class" if self.classes else "prediction"
        if margin is not None and margin.shape == response.shape:
            for link in links.candidates(plain, self._slope()):
                with np.errstate(over="ignore", invalid="ignore"):
                    if np.allclose(link.response(margin), response, rtol=1e-5, atol=1e-6 * np.abs(response).max()):
                        self.link = link
                        return margin
        self.link, self.has_margin = links.identity(plain), False
        return response

    def transform(self, table: pd.DataFrame) -> Any:
        """What the final estimator receives."""
        X = self.columns.for_model(table)
        for step in self.steps:
            X = step.transform(X)
        return X

    def raw(self, table: pd.DataFrame) -> np.ndarray:
        margin = self.margin(self.transform(table)) if self.has_margin else None
        return self.response(table) if margin is None else margin

    def response(self, table: pd.DataFrame, transformed: Any = None) -> np.ndarray:
        """The model's own prediction. A plain Pipeline's is its last step's, so it need not transform rows twice."""
        if transformed is not None and type(self.model) is Pipeline and self.model.steps[-1][1] is self.estimator:
            model, X = self.estimator, transformed
        else:
            model, X = self.model, self.columns.for_model(table)
        if self.is_booster:
            answer = self.estimator.predict(self._booster_input(self.transform(table)))
        elif self.has_probabilities:
            answer = model.predict_proba(X)
        elif self.classes:
            answer = np.asarray(model.predict(X)).reshape(-1, 1) == np.asarray(self.classes)
        else:
            answer = model.predict(X)
        answer = _numbers(answer, len(table))
        if self.task == "regression" and answer.shape[1] > 1:
            raise InputError(f"The model predicts {answer.shape[1]} targets. Explain a model of one target.")
        return answer[:, -1:] if self.task == "binary" else answer

    def margin(self, X: Any) -> np.ndarray | None:
        """The final estimator's score before its link, where it offers one."""
        estimator = self.estimator
        if self.library == "lightgbm":
            score = estimator.predict(X, raw_score=True)
            booster = getattr(estimator, "booster_", estimator)
            if "\naverage_output\n" in self._lightgbm_header():  # a forest's raw score is its sum, not its mean
                score = score / (booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration())
        elif self.library == "xgboost":
            score = estimator.predict(self._booster_input(X), output_margin=True)
        elif self.library == "catboost":
            score = estimator.predict(X, prediction_type="RawFormulaVal")
        elif self.classes and hasattr(estimator, "decision_function"):
            if self.task == "multiclass" and getattr(estimator, "decision_function_shape", None) == "ovo":
                return None
            score = estimator.decision_function(X)
        elif (
            type(getattr(getattr(estimator, "_base_loss", getattr(estimator, "_loss", None)), "link", None)).__name__
            == "LogLink"
        ):
            score = np.log(estimator.predict(X))
        else:
            return None
        score = _numbers(score, len(score))
        return score[:, 1:] - score[:, :1] if self.task == "binary" and score.shape[1] == 2 else score

    def _booster_input(self, X: Any) -> Any:
        if self.is_booster and self.library == "xgboost":
            import xgboost

            return xgboost.DMatrix(X, enable_categorical=True)
        return X

    def _lightgbm_header(self) -> str:
        if not hasattr(self, "_header"):
            booster = getattr(self.estimator, "booster_", self.estimator)
            self._header: str = booster.model_to_string(num_iteration=1).partition("\nTree=")[0]
        return self._header

    def _slope(self) -> float:
        found = (
            re.search(r"^objective=.* sigmoid:(\S+)", self._lightgbm_header(), re.M)
            if self.library == "lightgbm"
            else None
        )
        return float(found[1]) if found else 2.0  # that of scikit-learn's exponential loss

    def _classes(self) -> tuple[Any, ...]:
        if self.is_booster:
            return tuple(range(self._booster_classes()))
        classes = getattr(self.model, "classes_", None)
        if classes is None or len(classes) == 0:
            return ()
        if np.ndim(classes[0]) > 0:
            raise InputError(f"The model predicts {len(classes)} targets. Explain a model of one target.")
        if len(classes) == 1:
            raise InputError(f"The model knows only the class {classes[0]!r}, so there is nothing to explain.")
        return tuple(np.asarray(classes, dtype=object).tolist())

    def _booster_classes(self) -> int:
        if self.library == "lightgbm":
            binary = re.search(r"^objective=(binary|cross_entropy)\b", self._lightgbm_header(), re.M)
            count = self.estimator.num_model_per_iteration()
        else:
            config = self.estimator.save_config()
            binary = re.search(r'"binary:logistic"', config)
            count = max(map(int, re.findall(r'"num_class":"(\d+)"', config)))
        return count if count > 1 else 2 if binary else 0


def _numbers(answer: Any, rows: int) -> np.ndarray:
    if isinstance(answer, list) and answer and np.ndim(answer[0]) == 2:
        raise InputError("The model predicts several targets. Explain a model of one target.")
    try:
        return np.asarray(answer, dtype=np.float64).reshape(rows, -1)
    except ValueError as error:
        raise InputError(
            f"The model must predict a number for each row ({error}). A classifier needs the attribute `classes_`."
        ) from error


def _require_fitted(model: Any, estimator: Any, library: str | None) -> None:
    name = type(estimator).__name__
    if not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
        raise InputError(f"A {name} has neither `predict` nor `predict_proba`. Give a fitted model.")
    try:
        if library == "catboost" and not estimator.is_fitted():
            raise NotFittedError
        if isinstance(estimator, BaseEstimator) and (library or type(estimator).__module__.startswith("sklearn.")):
            check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The {name} is not fitted. Call its `fit` first.") from None
