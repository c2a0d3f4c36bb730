"""Running a command: its output streams, its errors and its exit status."""

import errno
import gc
import json
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from typing import Any, NoReturn

from whybox.cli.parser import build_parser
from whybox.cli.progress import configure_logging, printable
from whybox.core.errors import Rejected, WhyboxError, was_interrupted
from whybox.core.findings import Finding
from whybox.core.stored import FORMAT_VERSION

# Where each command's function is. It takes the arguments and gives a JSON object, and `show_<command>` prints that.
COMMAND_MODULES = {
    "flow_commands": ("demo", "run", "audit", "explain", "compare", "why", "monitor", "schedule"),
    "data_commands": ("check", "init", "backtest"),
    "store_commands": ("promote", "history", "ui"),
}
INTERRUPTED_STATUS = 130


def main() -> NoReturn:
    # The libraries make millions of objects as they load, and the default threshold has them swept again and again.
    gc.set_threshold(200_000, 20, 100)
    status = execute(sys.argv[1:])
    gc.freeze()  # nor need they be swept at exit
    sys.exit(status)


def execute(words: list[str]) -> int:
    as_json, parser = "--json" in words, build_parser()
    try:
        arguments = parser.parse_args(words)
        if arguments.command is None:
            parser.print_help()
            return 2
        as_json = arguments.json
        configure_logging(arguments.debug)
        answer, status = _answer(arguments)
        if not as_json:
            getattr(import_module("whybox.cli.terminal"), f"show_{arguments.command}")(answer)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001  (every failure becomes a message and a status)
        if "--debug" in words:
            print(printable(traceback.format_exc()), file=sys.stderr)
        finding, status = _describe(error)
        print(f"whybox: {finding.message}", file=sys.stderr)
        answer = {"format_version": FORMAT_VERSION, "error": finding.message, "findings": [asdict(finding)]}
        if words[:1] in (["audit"], ["compare"], ["monitor"]):
            answer["verdict"] = "fail"
    if as_json:
        print(json.dumps(answer, indent=2, allow_nan=False))
    return status


def _answer(arguments: Namespace) -> tuple[dict[str, Any], int]:
    module = next(name for name, commands in COMMAND_MODULES.items() if arguments.command in commands)
    with _stdout_to_stderr():
        try:
            answer = getattr(import_module(f"whybox.cli.{module}"), arguments.command)(arguments)
        except Rejected as rejection:
            answer = rejection.summary
    failed = any(finding["severity"] == "error" for finding in answer.get("findings", ()))
    return answer, Rejected.exit_status if failed else 0


def _describe(error: BaseException) -> tuple[Finding, int]:
    """The error as a finding, and the exit status."""
    notes = getattr(error, "__notes__", [])
    message, remedy = " ".join([str(error), *notes]).strip(), ""
    if was_interrupted(error):
        return Finding("interrupted", "error", printable(" ".join(["Interrupted.", *notes]))), INTERRUPTED_STATUS
    if isinstance(error, WhyboxError):
        return Finding(error.code, "error", printable(message)), error.exit_status
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some space."
        message = f"The disk is full. {remedy} {message}"
    elif isinstance(error, MemoryError):
        remedy = "Use fewer rows or columns, or a larger machine."
        message = f"Out of memory. {remedy} {message}"
    elif not isinstance(error, OSError):
        message = f"{type(error).__name__}: {message} (this is a fault in whybox or a library; --debug shows where)"
    return Finding(WhyboxError.code, "error", printable(message), remedy=remedy), WhyboxError.exit_status


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Native libraries write to the descriptor itself, and standard output is for the answer alone."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
