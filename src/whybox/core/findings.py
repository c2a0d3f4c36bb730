"""What whybox has to tell the user about the data, a model or a retrain."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from whybox.core.finding_codes import CODES
from whybox.core.stored import stored

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@stored("finding")
@dataclass(frozen=True)
class Finding:
    """One observation, and what to do about it. `code` is stable, and documented under docs/findings/."""

    code: str
    severity: Severity
    message: str
    features: tuple[str, ...] = ()
    value: float | None = None  # what was seen, where a number was compared with a limit
    limit: float | None = None
    remedy: str = ""  # left empty, it is the code's usual remedy

    def __post_init__(self) -> None:
        if not self.remedy and self.code in CODES:
            object.__setattr__(self, "remedy", CODES[self.code].remedy)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)
