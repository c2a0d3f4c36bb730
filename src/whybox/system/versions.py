"""The versions of whybox and of the libraries that its numbers depend on."""

from functools import cache

__version__ = "0.1.0"

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "lightgbm", "xgboost", "xgboost-cpu", "catboost", "shap", "mlflow")


@cache
def library_versions() -> dict[str, str]:
    from importlib.metadata import distributions  # too slow for `whybox --help`
    from platform import python_version

    installed = {name: found.version for name in _LIBRARIES for found in distributions(name=name)}
    return {"whybox": __version__, "python": python_version(), **installed}
