"""How checks are made, and the phrases that they share."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from whybox.audit.results import AgainstLimits, Check

MAX_BARS = 15


def held(
    code: str,
    value: float,
    limit: float,
    message: str,
    features: Sequence[str] = (),
    picture: str | None = None,
    minor: bool = False,
) -> Check:
    """A value held against its limit. A minor breach only warns, unless the policy sets the code's severity."""
    if pd.isna(value) or pd.isna(limit):
        raise ArithmeticError(f"{code} has the value {value} and the limit {limit}")
    status = "passed" if value <= limit else "warned" if minor else "failed"
    return Check(code, status, message, tuple(features), float(value), float(limit), picture)  # type: ignore[arg-type]


def breaches(code: str, checks: Iterable[Check], if_none: str, picture: str | None = None) -> Iterator[Check]:
    """The checks that did not pass; or, if all did, the one that came nearest, to speak for them."""
    checks = list(checks)
    found = [check for check in checks if check.status != "passed"]
    if found:
        yield from found
    elif checks:
        nearest = max(checks, key=lambda check: check.excess)
        yield Check(code, "passed", if_none, (), nearest.value, nearest.limit, picture)
    else:
        yield Check(code, "passed", if_none)


def against_limits(checks: Sequence[Check], title: str, scale: str, rows: int) -> AgainstLimits:
    nearest = sorted(checks, key=lambda check: -check.excess)[:MAX_BARS]
    table = pd.DataFrame(
        [(" + ".join(check.features), check.value, check.limit) for check in nearest],
        columns=["name", "value", "limit"],
    )
    notes = (f"The {MAX_BARS} of {len(checks)} that come nearest to their limits.",) if len(checks) > MAX_BARS else ()
    return AgainstLimits(
        method="value against limit",
        scale=scale,
        rows=rows,
        notes=notes,
        title=title,
        table=table.drop_duplicates("name"),
    )


def number(value: float, digits: int = 3) -> str:
    if value == float("inf"):
        return "infinite"
    return f"{value:,.0f}" if 999 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
