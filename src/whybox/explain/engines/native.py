"""What the supported libraries offer beyond `predict`: raw scores, objectives, and whose code answers a call."""

import json
import re
from functools import cached_property
from typing import Any

import numpy as np

from whybox.trees.libraries import library_of
from whybox.trees.read_catboost import predicts_variance

PACKAGES = ("sklearn", "lightgbm", "xgboost", "catboost")


def is_native(model: Any, method: str) -> bool:
    """Whether this method of the model is the code of a supported library, and not the user's."""
    owners = _owners(model, method)
    return bool(owners) and _is_library(owners[0]) and method not in getattr(model, "__dict__", ())


def is_overridden(model: Any, method: str) -> bool:
    """Whether the user's code has replaced a library's method."""
    return any(map(_is_library, _owners(model, method))) and not is_native(model, method)


def _owners(model: Any, method: str) -> list[type]:
    return [kind for kind in type(model).__mro__ if method in vars(kind)]


def _is_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in PACKAGES


class Native:
    """A bare estimator, as its library knows it."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.library = estimator, library_of(estimator)
        self.is_booster = self.library is not None and type(estimator).__name__ == "Booster"

    def margin(self, X: Any, classes: int) -> Any:
        """The score before the link, or None where the estimator offers none."""
        estimator = self.estimator
        if self.library == "lightgbm":
            score = self._predict(X, raw_score=True)
            booster = getattr(estimator, "booster_", estimator)
            if "\naverage_output\n" in self._lightgbm_header:  # a forest's raw score is its sum, not its mean
                score = score / (booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration())
            return score
        if self.library == "xgboost":
            return self._predict(self.input(X), output_margin=True)
        if self.library == "catboost":
            return self.without_variance(self._predict(X, prediction_type="RawFormulaVal"))
        if classes and hasattr(estimator, "decision_function"):
            by_pairs = classes > 2 and getattr(estimator, "decision_function_shape", None) == "ovo"
            return None if by_pairs else estimator.decision_function(X)
        loss = getattr(estimator, "_base_loss", getattr(estimator, "_loss", None))
        return np.log(estimator.predict(X)) if type(getattr(loss, "link", None)).__name__ == "LogLink" else None

    def _predict(self, X: Any, **options: Any) -> Any:
        """Through the library's base class, because a ranker or a user's subclass may not take these options."""
        base = [kind for kind in _owners(self.estimator, "predict") if _is_library(kind)][-1]
        return vars(base)["predict"](self.estimator, X, **options)

    def input(self, X: Any) -> Any:
        if self.is_booster and self.library == "xgboost":
            import xgboost

            return xgboost.DMatrix(X, enable_categorical=True)
        return X

    def without_variance(self, answer: Any) -> Any:
        return answer[:, 0] if self._predicts_variance and np.ndim(answer) == 2 else answer

    @cached_property
    def _predicts_variance(self) -> bool:
        return self.library == "catboost" and predicts_variance(self.estimator)

    @cached_property
    def objective(self) -> str:
        """That of LightGBM or XGBoost, by its name there; otherwise empty."""
        if self.library == "xgboost":
            return str(self._xgboost_learner["objective"]["name"])
        found = re.search(r"^objective=(\S+)", self._lightgbm_header, re.M)
        return found[1] if found else ""

    @property
    def slope(self) -> float:
        """Of the model's logistic curve."""
        found = re.search(r"^objective=.* sigmoid:(\S+)", self._lightgbm_header, re.M)
        return float(found[1]) if found else 2.0  # that of scikit-learn's exponential loss

    @property
    def has_threshold(self) -> bool:
        return self.library == "catboost" and "binclass_probability_threshold" in self.estimator.get_metadata()

    @property
    def booster_classes(self) -> int:
        if self.library == "lightgbm":
            count = self.estimator.num_model_per_iteration()
        else:
            count = int(self._xgboost_learner["learner_model_param"]["num_class"])
        binary = self.objective.startswith("binary") or self.objective == "cross_entropy"
        return count if count > 1 else 2 if binary else 0

    @cached_property
    def _xgboost_learner(self) -> dict[str, Any]:
        booster = self.estimator if self.is_booster else self.estimator.get_booster()
        return dict(json.loads(booster.save_config())["learner"])

    @cached_property
    def _lightgbm_header(self) -> str:
        if self.library != "lightgbm":
            return ""
        booster = getattr(self.estimator, "booster_", self.estimator)
        return str(booster.model_to_string(num_iteration=1).partition("\nTree=")[0])
