"""Errors that are meant for the user, each with the exit status that it causes."""

from collections.abc import Iterable
from difflib import get_close_matches

from whybox.core.summary_types import MonitorSummary, Summary

_SIGNALS = ("KeyboardInterrupt", "TerminationSignal")  # the second is Prefect's SIGTERM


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


class Rejected(WhyboxError):
    """The data, a retrain or a monitored batch failed. `summary` is what the flow would have returned."""

    exit_status = 1

    def __init__(self, summary: Summary | MonitorSummary) -> None:
        super().__init__(summary)
        self.summary = summary

    @classmethod
    def of(cls, summary: Summary | MonitorSummary) -> Rejected | None:
        return cls(summary) if any(found["severity"] == "error" for found in summary["findings"]) else None

    def __str__(self) -> str:
        errors = [found["message"] for found in self.summary["findings"] if found["severity"] == "error"]
        return errors[0] + (f" (and {len(errors) - 1} more)" if len(errors) > 1 else "")


def was_interrupted(error: BaseException | None) -> bool:
    """Whether a signal is behind this error. One that lands while Prefect starts a task comes out as another."""
    return error is not None and (type(error).__name__ in _SIGNALS or was_interrupted(error.__context__))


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
