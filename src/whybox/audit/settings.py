"""The `audit` section of the config."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from whybox.core.errors import listed
from whybox.core.findings import Severity
from whybox.core.settings import Settings


class Waiver(Settings):
    """Lets one check's finding stand without failing the audit, for a time."""

    code: str = Field(description="The check to waive.")
    column: str | None = Field(None, description="Waive it for this column only. Default: for every column.")
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="Why the finding is acceptable. Shown in the report."
    )
    expires: date = Field(description="The last day on which the waiver holds, as YYYY-MM-DD.")


class AuditSettings(Settings):
    """What a new version must meet, beyond agreeing with the champion."""

    forbidden: tuple[str, ...] = Field((), description="Columns that the model must not use, nor close proxies of.")
    max_proxy: float = Field(
        0.6, gt=0, le=1, description="Association with a forbidden column, 0 to 1, over which a feature is its proxy."
    )
    required: tuple[str, ...] = Field((), description="Columns that the model must use.")
    directions: dict[str, Literal["up", "down"]] = Field(
        {}, description="For a column, whether the prediction must go up or down as the column rises."
    )
    max_share: float | None = Field(None, gt=0, le=1, description="Cap on one feature's share of importance, 0 to 1.")
    max_vif: float | None = Field(None, gt=1, description="Cap on any feature's variance inflation factor.")
    score_tolerance: float | None = Field(
        None, ge=0, description="How far the score may fall, in the metric's unit. Default: from retraining noise."
    )
    false_alarm_rate: float = Field(
        0.02, ge=1e-6, le=0.5, description="The share of sound batches of new rows that the data checks may fail."
    )
    severity: dict[str, Severity] = Field({}, description="A check's severity, by code. Only an error fails.")
    waivers: tuple[Waiver, ...] = Field((), description="Findings to let stand, each with a reason and an expiry date.")
    accept_unchecked: tuple[str, ...] = Field(
        (), description="Checks that may crash or lack their inputs without failing the audit."
    )

    @model_validator(mode="after")
    def _refuse_contradiction(self) -> Self:
        if both := [name for name in self.forbidden if name in self.required or name in self.directions]:
            raise ValueError(f"{listed(both)} cannot be forbidden and also be required or have a direction.")
        return self

    def active_waivers(self, today: date) -> tuple[Waiver, ...]:
        return tuple(waiver for waiver in self.waivers if today <= waiver.expires)

    @property
    def has_policy(self) -> bool:
        return any((self.forbidden, self.required, self.directions, self.max_share, self.max_vif))

    @property
    def codes(self) -> list[str]:
        """Those that the settings name."""
        return [*self.severity, *(waiver.code for waiver in self.waivers), *self.accept_unchecked]
