"""Running every check, and turning what they saw into a verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from math import log1p
from typing import Any

from whybox.audit.context import Context, Unchecked, Version, is_same_recipe
from whybox.audit.results import Audit, Check
from whybox.audit.rules import Declared, Evidence, Output, Stage, all_rules, declared_checks
from whybox.audit.settings import AuditSettings, Waiver
from whybox.core.findings import SEVERITIES
from whybox.data.cleaning import normalize_name
from whybox.data.dataset import Dataset
from whybox.models.fitting import fit_model

__all__ = ["Audit", "Version", "judge", "verdict_on"]

_UNREMARKABLE = ("passed", "skipped")
_NOT_MADE = ("crashed", "unchecked")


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
    policy_only: bool = False,
) -> Audit:
    """Judge the challenger on the new `data`, which is split into `train` and `held_out`.

    With `train=None` nothing is trained, and the rows that either version learnt from are left out of the scores.
    Without a champion, only the checks that need none are made.
    """
    recipe = champion.reference.candidate if champion and not is_same_recipe(champion, challenger) else None
    context = Context(
        champion=champion,
        challenger=challenger,
        data=data,
        held_out=held_out,
        is_retrain=train is not None,
        stand_in=fit_model(recipe, train, threads) if recipe and train and _suits(champion, train) else None,
        policy=policy,
        today=today,
    )
    checks = [check for check in declared_checks() if champion or not check.needs_champion]
    method = "retraining audit" if champion else "audit of a first champion, by the checks that need no other"
    if policy_only:
        checks, method = [check for check in checks if check.rules[0].stage == Stage.POLICY], "the policy alone"
    found = [one for check in checks for one in _run(check, context)]
    return verdict_on(
        found,
        policy,
        today,
        added=context.added,
        method=method,
        rows=data.all_rows,
        champion=champion.label if champion else None,
        challenger=challenger.label,
    )


def verdict_on(
    found: Sequence[Output], policy: AuditSettings, today: date, added: Sequence[str] = (), **about: Any
) -> Audit:
    """What the checks gave, under the policy's severities and waivers. `about` holds the audit's other fields."""
    seen = _without_repeats([one for one in found if isinstance(one, Check)])
    checks = _grouped(_ordered([_ruled(check, policy, today) for check in seen], added))
    return Audit(
        scale="each check's own",
        notes=tuple(dict.fromkeys(one for one in found if isinstance(one, str))),
        verdict="fail" if any(check.severity == "error" for check in checks) else "pass",
        checks=checks,
        evidence={one.key: one.result for one in found if isinstance(one, Evidence)},
        **about,
    )


def _suits(champion: Version | None, train: Dataset) -> bool:
    return champion is not None and champion.reference.schema.task == train.schema.task


def _run(declared: Declared, context: Context) -> Iterator[Output]:
    judged = set()
    try:
        for output in declared.function(context):
            judged.add(output.code if isinstance(output, Check) else None)
            yield output  # one by one, so that what was found before a crash still counts
    except Exception as error:  # noqa: BLE001  (a model may raise anything; it fails the audit under the check's code)
        first_line = next(iter(str(error).strip().splitlines()), "")
        for rule in [rule for rule in declared.rules if rule.code not in judged] or declared.rules[-1:]:
            if isinstance(error, Unchecked):
                yield rule.result("unchecked", str(error))
            else:
                yield rule.result("crashed", f"{type(error).__name__}: {first_line[:300]}.")


def _without_repeats(checks: list[Check]) -> list[Check]:
    """Several functions may judge one rule. It has passed only if all of them say so, and then says so once."""
    kept = [check for check in checks if check.status not in _UNREMARKABLE]
    for check in sorted(checks, key=lambda check: (check.status == "skipped", -check.excess)):
        if all(other.code != check.code for other in kept):
            kept.append(check)
    return kept


def _covers(waiver: Waiver, check: Check) -> bool:
    columns = map(normalize_name, check.features)
    return waiver.code == check.code and (waiver.column is None or normalize_name(waiver.column) in columns)


def _ruled(check: Check, policy: AuditSettings, today: date) -> Check:
    """The check with its severity and final status. A waiver covers what a check found, never that it did not run."""
    if check.status in _UNREMARKABLE:
        return check
    if check.status in _NOT_MADE:
        accepted = check.code in policy.accept_unchecked
        what = "crashed" if check.status == "crashed" else "could not be made in full"
        remedy = (
            "None: the config accepts it."
            if accepted
            else f"To go on without it, list {check.code} in `audit.accept_unchecked`."
        )
        message = f'The check "{check.title}" {what}. {check.message}'
        return replace(check, message=message, remedy=remedy, severity="warning" if accepted else "error")
    default = all_rules()[check.code].severity
    severity = policy.severity.get(check.code) or ("warning" if check.status == "warned" else default)
    if severity == "note":
        informs = default == "note"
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


def _ordered(checks: list[Check], added: Sequence[str]) -> list[Check]:
    """Causes first. Among changes of the model, by how much speaks against the column in all checks together."""
    rules = all_rules()

    def stage(check: Check) -> Stage:
        is_new_column = rules[check.code].stage == Stage.GAINS and not set(check.features).isdisjoint(added)
        return Stage.POLICY if is_new_column else rules[check.code].stage  # its gain follows from nothing else

    blame: dict[str, float] = defaultdict(float)
    for check in checks:
        if check.severity and stage(check) <= Stage.EFFECTS:
            for name in check.features:
                blame[name] += log1p(min(check.excess, 100)) / len(check.features)

    def key(check: Check) -> tuple[float, ...]:
        if check.severity is None:
            return 2, list(rules).index(check.code)
        if stage(check) <= Stage.DATA:  # their checks know best which came first
            return check.status in _NOT_MADE, stage(check), check.cause is not None
        most = blame[check.features[0]] if check.features else 0
        return check.status in _NOT_MADE, stage(check), -most, len(check.features), -check.excess

    blamed = (replace(check, features=tuple(sorted(check.features, key=lambda name: -blame[name]))) for check in checks)
    return sorted(blamed, key=key)


def _grouped(checks: list[Check]) -> tuple[Check, ...]:
    """One failure for each cause. What follows from it stays as a note, so that one waiver can cover a column."""
    causes: list[Check] = []
    found = []
    for check in checks:
        cause = next((cause for cause in causes if _explains(cause, check)), None)
        if cause and check.status == "failed":
            about = f" in {cause.features[0]!r}" if cause.features else ""
            message = f"{check.message} This follows from {cause.code}{about}."
            found.append(replace(check, status="warned", severity="note", cause=cause.code, message=message))
            continue
        found.append(replace(check, cause=None))
        if check.status in ("failed", "waived") and not cause:
            causes.append(check)
    return tuple(
        sorted(found, key=lambda check: SEVERITIES.index(check.severity) if check.severity else len(SEVERITIES))
    )


def _explains(cause: Check, check: Check) -> bool:
    stage, later = (all_rules()[one.code].stage for one in (cause, check))
    if Stage.POLICY in (stage, later):
        return False  # the user's own rules stand by themselves
    if not set(cause.features[:1]).isdisjoint(check.features):
        return True
    if cause.status == "waived":
        return False  # or a standing waiver would hide whatever else goes wrong
    return check.cause == cause.code or stage < later or (check.code == cause.code and not check.features)
