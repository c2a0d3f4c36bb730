"""The `explain` section of the config."""

from collections.abc import Collection

from pydantic import Field

from whybox.core.errors import InputError, suggest
from whybox.core.settings import Settings


class ExplainSettings(Settings):
    features: tuple[str, ...] = Field((), description="Features that get every kind of curve, as the main ones do.")
    pairs: tuple[tuple[str, str], ...] = Field((), description="Pairs drawn together. Default: the strongest.")
    rows: tuple[int, ...] = Field((), description="Positions among the held-out rows to explain one by one.")
    fixed: tuple[str, ...] = Field((), description="Columns that a counterfactual must not change.")
    background: int = Field(100, ge=1, le=10_000, description="Training rows that SHAP values compare against.")
    max_rows: int = Field(20_000, ge=200, description="The most held-out rows that are explained.")
    repeats: int = Field(10, ge=2, le=1000, description="Shuffles per feature in permutation importance.")

    def check_fixed(self, columns: Collection[str]) -> None:
        for name in self.fixed:
            if name not in columns:
                raise InputError(f"`explain.fixed` names {name!r}, which is not a column. {suggest(name, columns)}")
