"""How a check declares itself, and what it gives back."""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from importlib import import_module

import pandas as pd

from whybox.audit.context import Context
from whybox.audit.results import AgainstLimits, Check, Status
from whybox.core.findings import Severity
from whybox.core.result import Result

MAX_BARS = 15


class Stage(IntEnum):
    """Causes before their consequences: a fault in the data explains what the model then does."""

    TARGET = 0
    DATA = 1
    POLICY = 2
    EFFECTS = 3
    GAINS = 4  # a feature gains when another is lost
    SCORES = 5
    INFORMATION = 6


@dataclass(frozen=True)
class Rule:
    code: str  # never changes: users' waivers and scripts name it
    title: str  # what holds when the check passes
    severity: Severity
    stage: Stage
    remedy: str

    def result(self, status: Status, message: str, features: Sequence[str] = (), picture: str | None = None) -> Check:
        return Check(self.code, status, message, tuple(features), picture=picture, title=self.title, remedy=self.remedy)

    def compare(
        self,
        value: float,
        limit: float,
        message: str,
        features: Sequence[str] = (),
        picture: str | None = None,
        minor: bool = False,
    ) -> Check:
        """Fails if the value is over the limit. A minor breach only warns, unless the policy sets a severity."""
        if pd.isna(value) or pd.isna(limit):
            raise ArithmeticError(f"{self.code} has the value {value} and the limit {limit}")
        status: Status = "passed" if value <= limit else "warned" if minor else "failed"
        return self.result(status, message, features, picture).measuring(value, limit)

    def breaches(self, checks: Iterable[Check], if_none: str, picture: str | None = None) -> Iterator[Check]:
        """The checks that did not pass; or, if all did, the one that came nearest, to speak for them."""
        checks = list(checks)
        if found := [check for check in checks if check.status != "passed"]:
            yield from found
        elif checks:
            nearest = max(checks, key=lambda check: check.excess)
            yield self.result("passed", if_none, picture=picture).measuring(nearest.value, nearest.limit)
        else:
            yield self.result("passed", if_none)


@dataclass(frozen=True)
class Evidence:
    """What a picture is drawn from. A check's `picture` is its key."""

    key: str
    result: Result


Output = Check | Evidence | str  # text is a note on how the audit was made
Function = Callable[[Context], Iterator[Output]]


@dataclass(frozen=True)
class Declared:
    function: Function
    rules: tuple[Rule, ...]
    needs_champion: bool


_DECLARED: list[Declared] = []


def check(*rules: Rule, needs_champion: bool = True) -> Callable[[Function], Function]:
    """Declares a function in `checks/` that judges these rules. If it raises, they all count as not checked."""

    def declare(function: Function) -> Function:
        _DECLARED.append(Declared(function, rules, needs_champion))
        return function

    return declare


@cache
def declared_checks() -> list[Declared]:
    package = import_module("whybox.audit.checks")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
    return sorted(_DECLARED, key=lambda declared: (declared.rules[0].stage, declared.function.__module__))


@cache
def all_rules() -> dict[str, Rule]:
    """By code, in the order in which they are listed."""
    rules = [rule for declared in declared_checks() for rule in declared.rules]
    return {rule.code: rule for rule in sorted(rules, key=lambda rule: rule.stage)}


def against_limits(key: str, checks: Sequence[Check], title: str, scale: str, rows: int) -> Evidence:
    nearest = sorted(checks, key=lambda check: -check.excess)[:MAX_BARS]
    table = pd.DataFrame(
        [(" + ".join(check.features), check.value, check.limit) for check in nearest],
        columns=["name", "value", "limit"],
    )
    notes = (f"The {MAX_BARS} of {len(checks)} that come nearest to their limits.",) if len(checks) > MAX_BARS else ()
    table = table.drop_duplicates("name")
    return Evidence(
        key, AgainstLimits(method="value against limit", scale=scale, rows=rows, notes=notes, title=title, table=table)
    )
