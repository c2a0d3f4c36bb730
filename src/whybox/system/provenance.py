"""What it takes to reproduce a run."""

import platform
from functools import cache
from importlib.metadata import distributions, version

import whybox
from whybox.models.bundling import distributions_of
from whybox.models.candidates import Candidate

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost", "shap", "mlflow")


@cache
def library_versions() -> dict[str, str]:
    installed = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    return {"whybox": whybox.__version__, "python": platform.python_version(), **installed}


def recipe_of(candidate: Candidate) -> str:
    """All that decides a candidate's fit beyond the data, its code and secrets included. Store only a digest of it."""
    modules = candidate.bundle.libraries if candidate.bundle else [candidate.estimator.partition(".")[0]]
    names = [] if candidate.built_in else [name for module in modules for name in distributions_of().get(module, ())]
    return repr((candidate, candidate.secrets, {name: version(name) for name in names}))
