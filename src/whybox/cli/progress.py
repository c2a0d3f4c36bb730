"""Progress on standard error, without the libraries' noise, secrets or control characters."""

import logging
import re
import sys

from whybox.system import environment
from whybox.system.secrets import redact


def printable(text: object) -> str:
    """Text that a terminal shows and does not obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], redact(str(text)))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def configure_logging(debug: bool) -> None:
    """Must run before the libraries are imported, since they read the environment then."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter("%(message)s"))
    ours = logging.getLogger("whybox")
    ours.handlers, ours.propagate = [handler], False
    ours.setLevel(logging.INFO)
    environment.prepare_command(debug)
    if debug:
        return
    logging.captureWarnings(True)  # a filter would not do: some libraries reset the filters
    logging.getLogger("py.warnings").disabled = True
    logging.lastResort = logging.NullHandler()
