"""Errors that are meant for the user, each with the exit status that it causes."""

from collections.abc import Iterable
from difflib import get_close_matches


class WhyboxError(Exception):
    """A server, the disk or whybox itself failed."""

    exit_status = 3
    code = "system_failure"


class InputError(WhyboxError, ValueError):
    """Bad input, config or usage. The message names the file, column, value and remedy."""

    exit_status = 2
    code = "bad_input"


class Unavailable(WhyboxError):
    """A server did not answer. The fault may pass, so tasks retry it."""

    code = "unavailable"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices when none is near."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(str(word).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {listed(by_folded.values(), most=20)}."


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
