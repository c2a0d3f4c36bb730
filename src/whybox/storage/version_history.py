"""A registered model's versions, side by side."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from whybox.core.result import Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class History(Result):
    """Per version: number, created, champion, winner, metric, score, verdict, reliance, promotions and problem.

    Reliance is each feature's share of the version's total mean |SHAP|, which compares across model families.
    The problem is None unless the version's stored summary is missing or damaged.
    """

    name: str
    versions: tuple[dict[str, Any], ...]  # oldest first

    def frame(self) -> pd.DataFrame:
        """A row per version and feature. A version that whybox has not explained has one row, without a feature."""
        facts = ["version", "created", "champion", "winner", "metric", "score", "verdict"]
        rows = [
            (*(version[fact] for fact in facts), feature, share)
            for version in self.versions
            for feature, share in version["reliance"].items() or [(None, None)]
        ]
        return pd.DataFrame(rows, columns=[*facts, "feature", "share"])
