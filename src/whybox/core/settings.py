"""The base of every section of the config."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from whybox.core.errors import suggest


class Settings(BaseModel):
    """Frozen, and strict about keys: a misspelt one gets the nearest match."""

    # YAML reads the column name 2024 as a number.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        # A key with nothing after it, as left by commenting out a section's lines, means the default.
        return {key: value for key, value in given.items() if value is not None}
