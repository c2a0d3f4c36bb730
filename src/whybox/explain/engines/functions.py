"""A plain prediction function as a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whybox.core.errors import InputError
from whybox.core.frames import as_pandas
from whybox.core.metrics import all_classes, are_probabilities
from whybox.explain.engines.predictor import Predictor


def is_function(model: Any) -> bool:
    return callable(model) and not hasattr(model, "predict") and not hasattr(model, "predict_proba")


class Function:
    """Gives a number for each row."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def predict(self, X: Any) -> Any:
        return as_pandas(self.function(X))


class ProbabilityFunction:
    """Gives a probability for each class, or that of the second of two."""

    def __init__(self, function: Callable[[Any], Any], classes: int) -> None:
        self.function, self.classes_ = function, np.arange(classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        return all_classes(np.asarray(as_pandas(self.function(X)), dtype=float).reshape(np.shape(X)[0], -1))


def model_of(function: Callable[[Any], Any], rows: Any, class_names: Sequence[str] | None) -> Any:
    """A model's own method stands for that model, which may have a fast path."""
    owner: Any = getattr(function, "__self__", None)
    if function == getattr(owner, "predict" if getattr(owner, "classes_", None) is None else "predict_proba", None):
        return owner
    if class_names:
        return ProbabilityFunction(function, len(class_names))
    predictor = Predictor(Function(function))
    predictor.learn_columns(rows)
    answer = np.asarray(predictor.answer(predictor.columns.table(rows).iloc[:16]))
    if answer.dtype.kind not in "biuf":
        raise InputError(
            f"The function gives values such as {answer.ravel()[0]!r}. Make it give a number for each row, or a "
            "probability for each class."
        )
    if answer.ndim == 2 and answer.shape[1] > 1 and are_probabilities(answer) and np.allclose(answer.sum(axis=1), 1):
        return ProbabilityFunction(function, answer.shape[1])
    return predictor.model
