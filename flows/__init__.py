"""Prefect flows, to call as they are or from your own. Each takes a `whybox.Config` or the path of a YAML config."""

import typing as _typing

from whybox.flows.prefect_settings import prepare_prefect as _prepare_prefect
from whybox.system.lazy_exports import lazy_exports as _lazy_exports

_prepare_prefect()

if _typing.TYPE_CHECKING:
    from whybox.flows.auditing import audit as audit
    from whybox.flows.auditing import compare as compare
    from whybox.flows.explaining import explain as explain
    from whybox.flows.explaining import why as why
    from whybox.flows.monitoring import monitor as monitor
    from whybox.flows.training import run as run
else:
    # Imported on first use, so that a command can start the server before it imports Prefect.
    _MODULES = {
        "audit": "whybox.flows.auditing",
        "compare": "whybox.flows.auditing",
        "explain": "whybox.flows.explaining",
        "why": "whybox.flows.explaining",
        "monitor": "whybox.flows.monitoring",
        "run": "whybox.flows.training",
    }
    __all__ = list(_MODULES)
    __getattr__, __dir__ = _lazy_exports(__name__, _MODULES)
