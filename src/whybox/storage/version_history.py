"""A registered model's versions, side by side."""

from dataclasses import dataclass

import pandas as pd

from whybox.core.result import Result
from whybox.core.summary_types import VersionSummary


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class History(Result):
    """Score, verdict, SHAP shares and promotions of each version."""

    name: str
    versions: tuple[VersionSummary, ...]  # oldest first

    def frame(self) -> pd.DataFrame:
        """A row per version and feature. A version that whybox has not explained has one row, without a feature."""
        facts = ["version", "created", "champion", "winner", "metric", "score", "verdict"]
        rows = [
            {**version, "feature": feature, "share": share}
            for version in self.versions
            for feature, share in version["reliance"].items() or [(None, None)]
        ]
        return pd.DataFrame(rows, columns=[*facts, "feature", "share"])
