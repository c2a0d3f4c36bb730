"""Prefect flows, to call as they are or from your own. Each takes a `whybox.Config` or the path of a YAML config."""

import os
from importlib import import_module
from typing import Any

# The default of 20 s is too short on a busy machine.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")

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
