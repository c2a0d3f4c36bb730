"""What whybox has to tell the user about the data, a model or a retrain."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from whybox.core.stored import stored

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@stored("finding")
@dataclass(frozen=True)
class Finding:
    """One observation. `code` is stable, and documented under docs/findings/ with its cause and remedy."""

    code: str
    severity: Severity
    message: str
    features: tuple[str, ...] = ()
    value: float | None = None  # what was seen, where a number was held against a limit
    limit: float | None = None


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)
