"""Saving and loading an MLflow model that whybox did not train. Loading runs its author's code."""

import pickletools
import re
import sys
import warnings
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pickle import PicklingError
from typing import Any

import cloudpickle
import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from sklearn.exceptions import InconsistentVersionWarning

from whybox.core.errors import InputError
from whybox.system.versions import library_versions
from whybox.tracking.packaging import requirements_of

NATIVE = ("sklearn", "lightgbm", "xgboost", "catboost")
# Where each flavour records the version of its library.
VERSION_FIELDS = {
    "scikit-learn": ("sklearn", "sklearn_version"),
    "lightgbm": ("lightgbm", "lgb_version"),
    "xgboost": ("xgboost", "xgb_version"),
    "catboost": ("catboost", "catboost_version"),
}
DTYPES = {
    "boolean": "bool",
    "integer": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "string": "object",
    "datetime": "datetime64[ns]",
}


@dataclass(frozen=True)
class Foreign:
    model: Any
    flavour: str
    signature: dict[str, str | None]  # each named input's dtype; empty if it was logged without names
    mismatch: str = ""  # sentences on the libraries that saved it, where other versions are installed

    @property
    def is_pyfunc(self) -> bool:
        return self.flavour == "pyfunc"


def save_foreign(model: Any, folder: Path) -> None:
    """In its library's flavour, with no example row. A plain function becomes a pyfunc."""
    library = type(model).__module__.partition(".")[0]
    flavour = library if library in NATIVE else "sklearn" if hasattr(model, "predict") else "pyfunc"
    if flavour == "pyfunc" and not callable(model):
        raise InputError(
            f"A {type(model).__name__} is no model. Pass a fitted estimator, a function, or a model's URI."
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # MLflow asks for an example row, and for type hints
            options: dict[str, Any] = {"path": str(folder), "pip_requirements": _requirements(model)}
            if flavour == "pyfunc":
                mlflow.pyfunc.save_model(python_model=model, **options)
            else:
                options |= {"serialization_format": "cloudpickle"} if flavour in ("sklearn", "lightgbm") else {}
                import_module(f"mlflow.{flavour}").save_model(model, **options)
    except (TypeError, PicklingError, MlflowException) as error:
        raise InputError(
            f"The {type(model).__name__} cannot be saved ({error}). Is it fitted, and does it pickle?"
        ) from None


def _requirements(model: Any) -> list[str]:
    """Those of the modules that its pickle names. MLflow would take many seconds over them, in another process."""
    texts = {text for _, text, _ in pickletools.genops(cloudpickle.dumps(model)) if isinstance(text, str)}
    return requirements_of({text.partition(".")[0] for text in texts & sys.modules.keys()} | {"cloudpickle"})


def load_foreign(folder: Path, uri: str) -> Foreign:
    """The library's own object where the flavour has one, since only that can take the tree engine."""
    about, failure = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InconsistentVersionWarning)
        try:
            about = Model.load(folder)
            flavour = next((name for name in NATIVE if name in about.flavors), "pyfunc")
            loader = mlflow.pyfunc if flavour == "pyfunc" else import_module(f"mlflow.{flavour}")
            model = loader.load_model(str(folder))
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001  (unpickling runs the code of the model's author)
            failure = f"{type(error).__name__}: {error}"
    mismatch = _mismatch(folder, about, caught)
    if failure or about is None:
        remedy = mismatch or "Check the URI, and install the model's requirements."
        raise InputError(f"Cannot load {uri} ({failure}). {remedy}")
    inputs = about.get_input_schema()
    named = inputs.inputs if inputs and inputs.has_input_names() and not inputs.is_tensor_spec() else []
    return Foreign(model, flavour, {spec.name: DTYPES.get(getattr(spec.type, "name", "")) for spec in named}, mismatch)


def _mismatch(folder: Path, about: Model | None, caught: list[warnings.WarningMessage]) -> str:
    """Later sources are the surer ones: the requirements, the flavour, and what scikit-learn found in the pickle."""
    requirements = folder / "requirements.txt"
    text = requirements.read_text("utf-8", errors="replace") if requirements.is_file() else ""
    saved = dict(re.findall(r"^([\w-]+)==([\w.]+)", text, re.M))
    for library, (flavour, field) in VERSION_FIELDS.items():
        if about and (version := about.flavors.get(flavour, {}).get(field)):
            saved[library] = str(version)
    for each in caught:
        if isinstance(each.message, InconsistentVersionWarning):
            saved["scikit-learn"] = each.message.original_sklearn_version
    here = library_versions()
    differing = [
        f"{library} {saved[library]}, but {here[library]} is installed"
        for library in VERSION_FIELDS
        if library in saved and library in here and saved[library].split(".")[:2] != here[library].split(".")[:2]
    ]
    if not differing:
        return ""
    return f"It was saved by {' and by '.join(differing)}. Refit it with the installed version, and log it again."
