"""The `audit` section of the config."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, StringConstraints, field_validator, model_validator

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Severity
from whybox.core.settings import Settings

Figure = Literal["selection_rate", "true_positive_rate", "false_positive_rate", "error", "calibration", "predicted"]


class Waiver(Settings):
    """Lets one check's finding stand without failing the audit, for a time."""

    code: str = Field(description="The check to waive.")
    column: str | None = Field(None, description="Waive it for this column only. Default: for every column.")
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        description="Why the finding is acceptable. Shown in the report."
    )
    expires: date = Field(description="The last day on which the waiver holds, as YYYY-MM-DD.")


class FairnessSettings(Settings):
    """Limits on the fairness figures of the columns in `segments`."""

    columns: tuple[str, ...] = Field((), description="The segment columns that the limits apply to. Default: all.")
    selected: str | None = Field(None, description="The class that counts as selected. Default: the positive one.")
    min_selection_ratio: float | None = Field(
        None, gt=0, le=1, description="The least that the lowest selection rate may be, as a share of the highest."
    )
    max_gap: dict[Figure, NonNegativeFloat] = Field({}, description="By figure, how far two segments may lie apart.")
    min_each: dict[Figure, float] = Field({}, description="By figure, the least that any segment may have.")
    max_each: dict[Figure, float] = Field({}, description="By figure, the most that any segment may have.")

    @field_validator("selected", mode="before")
    @classmethod
    def _as_class_name(cls, given: object) -> object:
        return str(given) if isinstance(given, bool) else given

    @model_validator(mode="after")
    def _refuse_idle_limits(self) -> Self:
        if "calibration" in self.min_each:
            raise ValueError("calibration is best at 0, so it has no minimum. Limit its size under max_each.")
        for figure, limit in (*self.max_gap.items(), *self.min_each.items(), *self.max_each.items()):
            if figure.endswith("_rate") and not 0 <= limit <= 1:
                raise ValueError(f"{figure} goes from 0 to 1, so its limit cannot be {limit:g}. Write 5% as 0.05.")
        return self

    def check_against(self, segments: Sequence[str], classes: Sequence[str]) -> None:
        """Refuse, before any training, the limits that could not be judged."""
        if (self.has_limits and not segments) or not set(self.columns) <= set(segments):
            what = listed(name for name in self.columns if name not in segments) or "the columns to compare by"
            raise InputError(f"`audit.fairness` needs {what} under `segments`. A column may also be in `drop`.")
        if self.selected is not None and self.selected not in classes:
            remedy = suggest(self.selected, classes) if classes else "The target is an amount, so remove it."
            raise InputError(f"`audit.fairness.selected` is {self.selected!r}, which is no class. {remedy}")
        if self.has_limits and self.selected is None and len(classes) > 2:
            raise InputError(f"With more than two classes, `audit.fairness.selected` must name one: {listed(classes)}.")
        rates = ["the selection ratio"] if self.min_selection_ratio else []
        rates += [figure for figure in (*self.max_gap, *self.min_each, *self.max_each) if figure.endswith("_rate")]
        if rates and not classes:
            raise InputError(
                f"`audit.fairness` limits {listed(rates)}, but the target is an amount. "
                "Limit error, calibration or predicted."
            )

    @property
    def has_limits(self) -> bool:
        return any((self.min_selection_ratio, self.max_gap, self.min_each, self.max_each))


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
    fairness: FairnessSettings = Field(FairnessSettings(), description="Limits on how segments are treated.")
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
        rules = (self.forbidden, self.required, self.directions, self.max_share, self.max_vif)
        return any(rules) or self.fairness.has_limits

    @property
    def codes(self) -> list[str]:
        """Those that the settings name."""
        return [*self.severity, *(waiver.code for waiver in self.waivers), *self.accept_unchecked]
