"""Prefect flows, to call as they are or from your own. Each takes a `whybox.Config` or the path of a YAML config."""

import os
import sys
from importlib import import_module
from typing import Any

from whybox.system.proxies import bypass_for_loopback


def _keep_startup_timeout() -> None:
    """If Prefect was imported before whybox, it has read its settings without the timeout that whybox sets."""
    from prefect.settings import get_current_settings

    ephemeral = get_current_settings().server.ephemeral
    if "startup_timeout_seconds" not in ephemeral.model_fields_set:
        ephemeral.startup_timeout_seconds = int(os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"])


bypass_for_loopback()
if "prefect.context" in sys.modules:
    _keep_startup_timeout()

# Imported on first use, so that a command can start the server before it imports Prefect.
_FLOWS = {
    "run": "whybox.flows.training",
    "audit": "whybox.flows.auditing",
    "compare": "whybox.flows.auditing",
    "explain": "whybox.flows.explaining",
    "why": "whybox.flows.explaining",
}
__all__ = list(_FLOWS)


def __getattr__(name: str) -> Any:
    if name not in _FLOWS:
        raise AttributeError(f"module 'whybox.flows' has no attribute {name!r}")
    return getattr(import_module(_FLOWS[name]), name)
