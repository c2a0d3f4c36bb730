"""The `models` section of the config."""

import json
import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_serializer, model_validator

from whybox.core.errors import suggest
from whybox.core.settings import Settings
from whybox.system.secrets import redact_data

BASELINE = "baseline"
BUILT_IN = (BASELINE, "linear", "tree", "random_forest", "lightgbm", "xgboost", "catboost")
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
