"""A score that the caller brings: a scikit-learn scorer, or a function."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeGuard

import numpy as np

from whybox.core.errors import InputError
from whybox.core.metrics import METRICS, plain_name

Scoring = str | Callable[..., Any] | None

# What scikit-learn's metrics call their second argument where it takes no labels.
_OF_PROBABILITIES = ("y_score", "y_prob", "y_proba")


def is_built_in(scoring: Scoring) -> TypeGuard[str | None]:
    """Unknown names count too, so that their error lists the built-in metrics."""
    if not isinstance(scoring, str):
        return scoring is None
    from sklearn.metrics import get_scorer_names

    return plain_name(scoring) in METRICS or scoring not in get_scorer_names()


@dataclass(frozen=True)
class Scorer:
    name: str
    function: Callable[..., Any]  # of (model, X, y)
    greater_is_better: bool = True
    takes_weights: bool = True
    bounds = (-np.inf, np.inf)

    @classmethod
    def of(cls, scoring: Any, y: np.ndarray, classes: Sequence[Any] | np.ndarray) -> Self:
        """y holds positions among the classes, or amounts where there are none."""
        from sklearn.metrics import get_scorer, make_scorer

        if isinstance(scoring, str):
            return cls(scoring, get_scorer(scoring))
        if not callable(scoring):
            raise InputError(f"A metric is a name, a scorer or a function, and not a {type(scoring).__name__}.")
        parameters = inspect.signature(scoring).parameters
        takes_weights = "sample_weight" in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())
        positional = [one for one in parameters.values() if one.kind <= one.POSITIONAL_OR_KEYWORD]
        name, second = _name_of(scoring), positional[1].name if positional[1:] else "X"
        if second == "X" or sum(one.default is one.empty for one in positional) > 2:
            return cls(name, scoring, True, takes_weights)
        of_probabilities = len(classes) > 0 and (second in _OF_PROBABILITIES or name == "log_loss")
        scorer = make_scorer(scoring, response_method="predict_proba" if of_probabilities else "predict")
        return cls(name, scorer, _rewards_the_truth(scoring, y, classes, of_probabilities), takes_weights)

    @property
    def label(self) -> str:
        return self.name

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1

    def score(self, model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> float:
        if weights is not None and not self.takes_weights:
            raise InputError(f"The metric {self.name} has no argument `sample_weight`, so it cannot weigh the rows.")
        value = self.function(model, X, y, **({} if weights is None else {"sample_weight": weights}))
        if np.ndim(value) or isinstance(value, dict):
            raise InputError(f"The metric {self.name} must give one number, but gives a {type(value).__name__}.")
        return float(value)


def _name_of(scoring: Any) -> str:
    """A scorer that turns a loss round is named as scikit-learn names its own."""
    function = getattr(scoring, "_score_func", scoring)
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "neg_" * (getattr(scoring, "_sign", 1) < 0) + name.replace("<lambda>", "score")


def _rewards_the_truth(function: Callable[..., Any], y: np.ndarray, classes: Any, of_probabilities: bool) -> bool:
    """Whether a function of (y_true, y_pred) gives perfect predictions more than it gives shuffled ones."""
    truth = perfect = np.asarray(classes)[y] if len(classes) else y
    if of_probabilities:
        perfect = np.eye(len(classes))[y, 1 if len(classes) == 2 else slice(None)]
    lead = function(truth, perfect) - function(truth, np.random.default_rng(0).permutation(perfect))
    if np.ndim(lead) or not abs(lead) > 0:
        raise InputError(
            f"{_name_of(function)} does not give one number that tells perfect predictions from shuffled ones. Say "
            "which way is better: sklearn.metrics.make_scorer(function, greater_is_better=...)."
        )
    return bool(lead > 0)
