"""The `models` and `decision` sections of the config."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, field_serializer, model_validator

from whybox.core.errors import suggest
from whybox.core.settings import Settings
from whybox.system.secrets import redact_data

BASELINE = "baseline"
BUILT_IN = (BASELINE, "linear", "tree", "random_forest", "lightgbm", "xgboost", "catboost")
MAX_COST_RATIO = 1_000_000
MAX_SEARCH_COMBINATIONS = 64


class ModelSettings(Settings):
    """One candidate. A bare name stands for that built-in model with its defaults."""

    name: str = Field(description="A built-in model's name, or your own name for `estimator`.", max_length=100)
    estimator: str | None = Field(None, description="Import path of a scikit-learn estimator, such as sklearn.svm.SVC.")
    params: dict[str, Any] = Field({}, description="Parameters of the estimator.")
    search: dict[str, list[Any]] = Field({}, description="Values to try for each parameter, in every combination.")
    encoding: Literal["trees", "linear"] | None = Field(None, description="How columns reach `estimator`.")
    _folder: Path | None = PrivateAttr(None)  # the config's, where a module of the user's own is looked for first

    @field_serializer("params", "search", when_used="json")
    def _without_secrets(self, values: dict[str, Any]) -> Any:
        return redact_data(values, by_name=True)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given.strip()} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.estimator is None and self.name not in BUILT_IN:
            raise ValueError(f"unknown model {self.name!r}. {suggest(self.name, BUILT_IN)}")
        if self.estimator is not None and self.name in BUILT_IN:
            raise ValueError(f"{self.name!r} is a built-in model's name. Give {self.estimator} another.")
        try:
            json.dumps([self.params, self.search])
        except TypeError as error:
            raise ValueError(f"parameters are stored with the version, so they must be plain data: {error}.") from None
        count = math.prod(map(len, self.search.values()))
        if not 1 <= count <= MAX_SEARCH_COMBINATIONS:
            raise ValueError(
                f"the search of {self.name!r} has {count} combinations. Give it 1 to {MAX_SEARCH_COMBINATIONS}."
            )
        return self


def _no_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"give a number, not {str(given).lower()}.")
    return given


Cost = Annotated[float, BeforeValidator(_no_flag), Field(gt=0, allow_inf_nan=False)]


def _way_to_calibrate(given: Any) -> Any:
    if not isinstance(given, bool) and given not in get_args(Method):
        raise ValueError(f"give true, false, sigmoid or isotonic, not {given!r}.")
    return given


Method = Literal["sigmoid", "isotonic"]
Calibrate = Annotated[bool | Method, BeforeValidator(_way_to_calibrate)]


class Costs(Settings):
    false_positive: Cost = Field(description="The cost of predicting the positive class for a row without it.")
    false_negative: Cost = Field(description="The cost of missing a row of the positive class, in the same unit.")

    @property
    def break_even(self) -> float:
        """The rate of positives at which both decisions cost the same."""
        return 1 / (1 + self.false_negative / self.false_positive)

    @model_validator(mode="after")
    def _leave_a_choice(self) -> Self:
        if not 1 / MAX_COST_RATIO <= self.false_negative / self.false_positive <= MAX_COST_RATIO:
            raise ValueError(f"one error costs over {MAX_COST_RATIO:,} times the other. Give both in the same unit.")
        return self


class DecisionSettings(Settings):
    threshold: float | None = Field(
        default=None, gt=0, lt=1, description="The probability from which the positive class is predicted."
    )
    costs: Costs | None = Field(default=None, description="What each error costs. The threshold is chosen from them.")

    @property
    def cost_pair(self) -> tuple[float, float] | None:
        return (self.costs.false_positive, self.costs.false_negative) if self.costs else None

    @property
    def nominal_threshold(self) -> float:
        """That of a model whose probabilities are true."""
        return self.costs.break_even if self.costs else float(self.threshold or 0.5)

    @model_validator(mode="wrap")
    @classmethod
    def _one_of_them(cls, given: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        settings = read(given) if isinstance(given, dict | cls) else None
        if settings is None or (settings.threshold is None) == (settings.costs is None):
            raise ValueError(
                "set exactly one of `threshold` and `costs`, as in {threshold: 0.2} or "
                "{costs: {false_positive: 1, false_negative: 4}}."
            )
        return settings
