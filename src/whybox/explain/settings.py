"""The `explain` section of the config."""

from pydantic import Field

from whybox.core.settings import Settings


class ExplainSettings(Settings):
    features: tuple[str, ...] = Field((), description="Features whose effects are drawn. Default: the main ones.")
    pairs: tuple[tuple[str, str], ...] = Field((), description="Pairs drawn together. Default: the strongest.")
    rows: tuple[int, ...] = Field((), description="Positions among the held-out rows to explain one by one.")
    background: int = Field(100, ge=1, le=10_000, description="Training rows that SHAP values compare against.")
    max_rows: int = Field(20_000, ge=200, description="The most held-out rows that are explained.")
    repeats: int = Field(10, ge=2, le=1000, description="Shuffles per feature in permutation importance.")
