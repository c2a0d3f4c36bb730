"""Retrain a tabular model, explain it, and stop a retrain whose reasons changed."""

import typing as _typing

from whybox.system.environment import prepare_imports as _prepare_imports
from whybox.system.lazy_exports import lazy_exports as _lazy_exports

_prepare_imports()

if _typing.TYPE_CHECKING:
    from whybox import conf as conf
    from whybox import flows as flows
    from whybox import trees as trees
    from whybox.config import Config as Config
    from whybox.core.errors import InputError as InputError
    from whybox.core.errors import Rejected as Rejected
    from whybox.core.summary_types import Summary as Summary
    from whybox.explain.correlation import correlations as correlations
    from whybox.explain.correlation import level_correlations as level_correlations
    from whybox.explain.explainer import Explainer as Explainer
    from whybox.explain.vif import vif as vif
    from whybox.models.comparing import cross_validate as cross_validate
    from whybox.system.versions import __version__ as __version__
    from whybox.tracking.promotion import promote as promote
    from whybox.tracking.results import history as history
    from whybox.tracking.results import load as load
else:
    # Imported on first use, so that `whybox --help` does not wait for NumPy and scikit-learn.
    _MODULES = {
        "Config": "whybox.config",
        "Explainer": "whybox.explain.explainer",
        "InputError": "whybox.core.errors",
        "Rejected": "whybox.core.errors",
        "Summary": "whybox.core.summary_types",
        "__version__": "whybox.system.versions",
        "conf": "whybox.conf",
        "correlations": "whybox.explain.correlation",
        "cross_validate": "whybox.models.comparing",
        "flows": "whybox.flows",
        "history": "whybox.tracking.results",
        "level_correlations": "whybox.explain.correlation",
        "load": "whybox.tracking.results",
        "promote": "whybox.tracking.promotion",
        "trees": "whybox.trees",
        "vif": "whybox.explain.vif",
    }
    # `import *` loads no MLflow, and hides no module of the user's own.
    __all__ = sorted(_MODULES.keys() - {"history", "load", "promote", "conf", "flows", "trees", "__version__"})
    __getattr__, __dir__ = _lazy_exports(__name__, _MODULES)
