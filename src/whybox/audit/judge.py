"""Running every check, and turning what they saw into a verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from math import log1p

from whybox.audit import contract, impact, reliance, scores, structure
from whybox.audit import policy as rules
from whybox.audit.codes import CHECKS
from whybox.audit.comparison import Comparison, Unchecked, Version
from whybox.audit.results import Audit, Check
from whybox.audit.settings import AuditSettings, Waiver
from whybox.core.findings import SEVERITIES
from whybox.data.cleaning import normalize_name
from whybox.data.dataset import Dataset

__all__ = ["Audit", "Version", "judge"]

Group = tuple[Callable[[Comparison], Iterator[Check]], tuple[str, ...]]  # a function, and the codes that it yields

# The data comes first, because later checks allow for the columns that it finds altered.
ON_DATA: tuple[Group, ...] = (
    (contract.check_schema, contract.SCHEMA_CODES),
    (contract.check_suite, contract.SUITE_CODES),
    (contract.check_shift, contract.SHIFT_CODES),
    (structure.check_links, ("links_broken",)),
)
ON_MODELS: tuple[Group, ...] = (
    (scores.check_scores, scores.CODES),
    (reliance.check_reliance, reliance.CODES),
    (structure.check_dominance, ("new_dominant_feature",)),
    (structure.check_collinearity, ("new_collinearity",)),
    (impact.check_decisions, ("decisions_flipped",)),
    (impact.check_reasons, ("main_reason_changed",)),
)
WITHOUT_CHAMPION: tuple[Group, ...] = (
    (structure.check_leaks, ("leak_suspected",)),
    (rules.check_forbidden, ("forbidden_feature",)),
    (rules.check_proxies, ("forbidden_proxy",)),
    (rules.check_required, ("required_feature",)),
    (rules.check_directions, ("wrong_direction",)),
    (rules.check_share, ("share_too_high",)),
    (rules.check_vif, ("vif_too_high",)),
)
# Causes before their consequences. What is not listed follows from others: a feature gains when another is lost.
CAUSES_FIRST = (
    {"target_changed"},
    {"leak_suspected", "column_dropped", "kind_changed", *contract.SUITE_CODES, "column_shifted"},
    {code for _, codes in WITHOUT_CHAMPION for code in codes},
    {"labels_degraded"},
    {"links_broken", "reliance_lost", "effect_reversed", "effect_changed"},
)


def judge(
    champion: Version | None,
    challenger: Version,
    *,
    data: Dataset,
    held_out: Dataset,
    train: Dataset | None,
    policy: AuditSettings,
    today: date,
    threads: int = 1,
) -> Audit:
    """Judge the challenger on the new `data`, which is split into `train` and `held_out`.

    With `train=None` nothing is trained, and the rows that either version learnt from are left out of the scores.
    Without a champion, only the checks that need none are made.
    """
    pair = Comparison(champion, challenger, data, held_out, train, policy, threads)
    seen: list[Check] = []
    for group in (*ON_DATA, *ON_MODELS, *WITHOUT_CHAMPION) if champion else WITHOUT_CHAMPION:
        found = _run(group, pair)
        seen += found
        if group in ON_DATA:
            pair.altered |= {name for check in found if check.status != "passed" for name in check.features}
    seen += _check_waivers(policy, today)
    checks = _ordered([_ruled(check, policy, today) for check in seen], pair.added)
    return Audit(
        method="retraining audit" if champion else "audit of a first champion, by the checks that need no other",
        scale="each check's own",
        rows=len(data),
        notes=tuple(dict.fromkeys(pair.notes)),
        verdict="fail" if any(check.severity == "error" for check in checks) else "pass",
        champion=champion.label if champion else None,
        challenger=challenger.label,
        checks=checks,
        evidence=pair.evidence,
    )


def _run(group: Group, pair: Comparison) -> list[Check]:
    function, codes = group
    found: list[Check] = []
    try:
        for check in function(pair):
            found.append(check)  # one by one, so that what was found before a crash still counts
    except Exception as error:  # noqa: BLE001  (a model may raise anything; it fails the audit under the check's code)
        first_line = next(iter(str(error).strip().splitlines()), "")
        rest = [code for code in codes if all(check.code != code for check in found)] or codes[-1:]
        if isinstance(error, Unchecked):
            return found + [Check(code, "unchecked", str(error)) for code in rest]
        return found + [Check(code, "crashed", f"{type(error).__name__}: {first_line[:300]}.") for code in rest]
    return found


def _check_waivers(policy: AuditSettings, today: date) -> list[Check]:
    expired = [
        Check(
            "waiver_expired",
            "failed",
            f"The waiver of {waiver.code} ran out on {waiver.expires}, and no longer counts. Renew or remove it.",
            (waiver.column,) if waiver.column else (),
        )
        for waiver in policy.waivers
        if waiver not in policy.active_waivers(today)
    ]
    return expired or [Check("waiver_expired", "passed", f"Waivers in force: {len(policy.waivers)}.")]


def _covers(waiver: Waiver, check: Check) -> bool:
    return waiver.code == check.code and (
        waiver.column is None or normalize_name(waiver.column) in map(normalize_name, check.features)
    )


def _ruled(check: Check, policy: AuditSettings, today: date) -> Check:
    """The check with its severity and final status. A waiver covers what a check found, never that it did not run."""
    if check.status == "passed":
        return check
    if check.status in ("crashed", "unchecked"):
        accepted = check.code in policy.accept_unchecked
        what = "crashed" if check.status == "crashed" else "could not be made in full"
        remedy = (
            "The config accepts that."
            if accepted
            else f"To go on without it, list {check.code} in `audit.accept_unchecked`."
        )
        message = f'The check "{check.title}" {what}. {check.message} {remedy}'
        return replace(check, message=message, severity="warning" if accepted else "error")
    severity = policy.severity.get(check.code) or ("warning" if check.status == "warned" else CHECKS[check.code][1])
    if severity == "note":
        informs = CHECKS[check.code][1] == "note"
        return replace(
            check, status="passed" if informs else "warned", severity="note", limit=None if informs else check.limit
        )
    for waiver in policy.active_waivers(today):
        if _covers(waiver, check):
            return replace(
                check,
                status="waived",
                severity="note",
                message=f"{check.message} Waived until {waiver.expires}: {waiver.reason}",
                waiver_reason=waiver.reason,
                waiver_expires=waiver.expires,
            )
    return replace(check, status="failed" if severity == "error" else "warned", severity=severity)


def _ordered(checks: list[Check], added: list[str]) -> tuple[Check, ...]:
    """By severity, then causes first, then by how much speaks against the column in all checks together."""

    def stage(check: Check) -> int:
        if check.status in ("crashed", "unchecked"):
            return len(CAUSES_FIRST) + 2
        if check.code in ("reliance_gained", "new_dominant_feature") and set(check.features) & set(added):
            return 2  # a new column's gain follows from nothing else
        otherwise = len(CAUSES_FIRST) + (check.code in scores.CODES)
        return next((at for at, codes in enumerate(CAUSES_FIRST) if check.code in codes), otherwise)

    blame: dict[str, float] = defaultdict(float)
    for check in checks:
        if check.severity and stage(check) < len(CAUSES_FIRST):
            for name in check.features:
                blame[name] += log1p(min(check.excess, 100)) / len(check.features)

    def key(check: Check) -> tuple[float, ...]:
        position = list(CHECKS).index(check.code)
        if check.severity is None:
            return len(SEVERITIES), position
        most = blame[check.features[0]] if check.features else 0
        return SEVERITIES.index(check.severity), stage(check), -most, len(check.features), position, -check.excess

    blamed = (replace(check, features=tuple(sorted(check.features, key=lambda name: -blame[name]))) for check in checks)
    return tuple(sorted(blamed, key=key))
