"""Retrain a tabular model, explain it, and stop a retrain whose reasons changed."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from whybox.system.telemetry import switch_off_telemetry

if TYPE_CHECKING:
    from whybox.explain.explainer import Explainer as Explainer

__version__ = "0.1.0"

switch_off_telemetry()
# Prefect reads this as it is imported. Its default of 20 s is too short on a busy machine.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")

# Imported on first use, so that `whybox --help` does not wait for NumPy and scikit-learn.
_PUBLIC = {
    "Config": "whybox.config",
    "Explainer": "whybox.explain.explainer",
    "InputError": "whybox.core.errors",
    "Rejected": "whybox.core.errors",
    "correlations": "whybox.explain.importance",
    "cross_validate": "whybox.models.comparing",
    "history": "whybox.tracking.history",
    "level_correlations": "whybox.explain.importance",
    "load": "whybox.tracking.stored",
    "vif": "whybox.explain.importance",
}
__all__ = [name for name, module in _PUBLIC.items() if ".tracking" not in module]  # `import *` needs no MLflow


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'whybox' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
