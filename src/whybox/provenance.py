"""What it takes to reproduce a run."""

import platform
from functools import cache
from importlib.metadata import distributions

import whybox

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost", "shap", "mlflow")


@cache
def library_versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    return {"whybox": whybox.__version__, "python": platform.python_version(), **installed}
