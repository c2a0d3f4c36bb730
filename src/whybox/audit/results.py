"""What an audit returns: its checks, its verdict, and the evidence that the pictures are drawn from."""

from dataclasses import asdict, dataclass, fields, replace
from datetime import date
from typing import Literal

import pandas as pd

from whybox.core.findings import Finding, Severity
from whybox.core.result import Result
from whybox.core.stored import stored

Status = Literal["passed", "failed", "warned", "waived", "crashed", "unchecked", "skipped"]


@stored("check")
@dataclass(frozen=True)
class Check:
    """One check's outcome. A code has one check for each thing at fault, or a single one that passed.

    It is "skipped" where it does not apply, as a rule that the policy does not set; "unchecked" where it lacks inputs.
    """

    code: str
    status: Status
    message: str
    features: tuple[str, ...] = ()
    value: float | None = None
    limit: float | None = None
    picture: str | None = None  # a key of `Audit.evidence`
    severity: Severity | None = None  # of its finding; None if it has none. Exactly the errors fail the audit.
    waiver_reason: str | None = None
    waiver_expires: date | None = None
    title: str = ""
    remedy: str = ""
    cause: str | None = None  # the code of the failure that this follows from

    def measuring(self, value: float | None, limit: float | None) -> Check:
        return self if value is None or limit is None else replace(self, value=float(value), limit=float(limit))

    @property
    def excess(self) -> float:
        """The value as a multiple of its limit."""
        if self.value is None or self.limit is None:
            return 1.0
        return self.value / self.limit if self.limit else float("inf") if self.value > 0 else 0.0


@stored("audit")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Result):
    verdict: Literal["pass", "fail"]
    champion: str | None  # None for a first champion
    challenger: str
    checks: tuple[Check, ...]  # in the order of the findings, then those that passed
    evidence: dict[str, Result]

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Worst first, and among those the likeliest cause first."""
        return tuple(
            Finding(check.code, check.severity, check.message, check.features, check.value, check.limit, check.remedy)
            for check in self.checks
            if check.severity
        )

    def frame(self) -> pd.DataFrame:
        """A row for each check: its title and its fields."""
        columns = dict.fromkeys(["code", "title", *(field.name for field in fields(Check))])
        return pd.DataFrame(map(asdict, self.checks), columns=list(columns))

    def waivers(self, expires: date) -> list[dict[str, str]]:
        """The entries of `audit.waivers` that would let the failures stand, each still without its reason."""
        causes = [check for check in self.checks if check.status == "failed"]
        named = {name for check in self.checks if check.status in ("failed", "waived") for name in check.features}
        # What follows from a waived failure is covered with it only if it concerns the same column.
        rest = [check for check in self.checks if check.cause and named.isdisjoint(check.features)] if causes else []
        found = dict.fromkeys((check.code, *check.features[:1]) for check in [*causes, *rest])
        return [dict(zip(("code", "column"), one, strict=False), reason="", expires=str(expires)) for one in found]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditEvidence(Result):
    title: str
    table: pd.DataFrame

    def frame(self) -> pd.DataFrame:
        return self.table.copy()


@stored("against_limits")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AgainstLimits(AuditEvidence):
    """Columns: name, value, limit. The nearest to its limit, or furthest over it, comes first."""


@stored("reliance_change")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RelianceChange(AuditEvidence):
    """Columns: name, champion, challenger, and low and high, between which the challenger may lie."""

    judged: str = "challenger"  # or "stand-in", if the column "challenger" is about that


@stored("overlaid_curves")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OverlaidCurves(AuditEvidence):
    """Columns: version, label, position, effect. `position` is the feature's value, or NaN for a level."""

    feature: str


@stored("paired_scores")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairedScores(AuditEvidence):
    """Columns: name, rows, champion, challenger, gain with its low and high, tolerance. A gain above 0 is better."""


@stored("overlaid_shares")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OverlaidShares(AuditEvidence):
    """Columns: label, champion, challenger: the share of each version's rows that has a value."""


@stored("by_period")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ByPeriod(AuditEvidence):
    """Columns: period, value, is_new. `low` and `high` bound what the new rows may show, and are NaN where open."""

    low: float
    high: float
