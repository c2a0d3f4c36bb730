"""Everything that a run learnt about one model: what the report shows, and what a version stores."""

from dataclasses import dataclass, field

from whybox.core.findings import Finding
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.data.dataset import Schema


@stored("record")
@dataclass(frozen=True, kw_only=True)
class Record:
    """`record["shap"]` gives a result. A run that stopped at validation has no model, and few results."""

    name: str
    schema: Schema
    rows: int
    findings: tuple[Finding, ...]  # worst first
    results: dict[str, Result]  # "validation", "leaderboard", "importance", "pdp/age", "audit", ...
    provenance: dict[str, str]  # how to reproduce it: source, fingerprint, split, seed, library versions
    config: str  # as YAML, without secrets
    metric: str | None = None
    winner: str | None = None  # the model's name; for one trained elsewhere, its class
    holdout: dict[str, float] | None = None  # by metric name
    forward_score: float | None = (
        None  # `metric` on rows later than all that were learnt from, if that is clearly worse
    )
    baseline: float | None = None  # `metric` for a model that ignores every feature, on the same rows
    beats_baseline: bool = False
    out_of_fold: bool = False  # too few held-out rows: scores and importances are from out-of-fold rows
    refitted: bool = False  # on all rows, so that scores are those of its twin, which did not see the held-out ones
    threshold: float | None = None  # where whybox has set one
    calibrated: bool = False
    verdict: str | None = None  # "pass" or "fail"; None unless it was audited
    hyperparameters: dict[str, dict[str, str]] = field(default_factory=dict)  # of the winner and each other candidate
    card: dict[str, str] = field(default_factory=dict)  # what the config's `card` states

    def __getitem__(self, key: str) -> Result:
        return self.results[key]
