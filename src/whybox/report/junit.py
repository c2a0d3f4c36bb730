"""A verdict as JUnit XML, which CI systems show as a list of tests."""

from collections import Counter
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from whybox.audit.results import Audit
from whybox.core.findings import Finding
from whybox.data.validation import Validation
from whybox.report.escaping import xml_text
from whybox.report.sentences import remedy, result_of
from whybox.storage.record import Record

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    finding: Finding
    outcome: str | None  # the element that marks it; None for a pass


def junit_xml(record: Record) -> str:
    """A suite of the audit's checks, and one of the run's other findings. Exactly what is an error fails.

    A check that could not be made is an error, or skipped if the config accepts that. A waived one is skipped,
    as is one that does not apply.
    """
    audit = result_of(record, "audit", Audit)
    remedies = {(finding.code, finding.message): finding.remedy for finding in (audit.findings if audit else ())}
    others = [finding for finding in record.findings if (finding.code, finding.message) not in remedies]
    run = [_Case(finding, "failure" if finding.severity == "error" else None) for finding in others]
    if (validation := result_of(record, "validation", Validation)) and validation.passed:
        run.append(_Case(Finding("validation", "note", "The data passed validation."), None))

    checks = []
    outcome: str | None
    for check in audit.checks if audit else ():
        unmade = check.status in ("crashed", "unchecked")
        if check.severity == "error":
            outcome = "error" if unmade else "failure"
        else:
            outcome = "skipped" if unmade or check.status in ("waived", "skipped") else None
        finding = Finding(check.code, check.severity or "note", check.message, check.features, check.value, check.limit)
        checks.append(_Case(replace(finding, remedy=remedies.get((check.code, check.message), "")), outcome))

    root = Element("testsuites", _totals([*checks, *run]), name=f"whybox: {record.name}")
    for name, cases in {"audit": checks, "run": run}.items():
        if cases:
            root.append(_suite(f"{record.name}.{name}", cases))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + xml_text(tostring(root, encoding="unicode")) + "\n"


def _totals(cases: list[_Case]) -> dict[str, str]:
    outcomes = Counter(case.outcome for case in cases)
    return {"tests": str(len(cases))} | {name: str(outcomes[tag]) for name, tag in _COUNTS.items()}


def _suite(name: str, cases: list[_Case]) -> Element:
    suite, seen = Element("testsuite", _totals(cases), name=name), Counter[str]()
    for case in cases:
        finding = case.finding
        title = finding.code + (f" [{', '.join(finding.features[:5])}]" if finding.features else "")
        seen[title] += 1  # GitLab drops a case that repeats a name
        test = SubElement(
            suite, "testcase", classname=name, name=title + f" ({seen[title]})" * (seen[title] > 1), time="0"
        )
        numbers = {"value": finding.value, "limit": finding.limit}
        lines = [finding.message, *(f"{key}: {each:.6g}" for key, each in numbers.items() if each is not None)]
        detail = "\n".join(filter(None, [*lines, remedy(finding)]))
        if case.outcome:
            SubElement(test, case.outcome, message=finding.message).text = detail
        else:
            SubElement(test, "system-out").text = detail
    return suite
