"""Loading an MLflow model that whybox did not train. This runs its author's code."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from whybox.errors import InputError

NATIVE = ("sklearn", "lightgbm", "xgboost", "catboost")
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

    @property
    def is_pyfunc(self) -> bool:
        return self.flavour == "pyfunc"


def load_foreign(folder: Path, uri: str) -> Foreign:
    """The library's own object where the flavour has one, since only that can take the tree engine."""
    try:
        about = Model.load(folder)
        flavour = next((name for name in NATIVE if name in about.flavors), "pyfunc")
        loader = mlflow.pyfunc if flavour == "pyfunc" else import_module(f"mlflow.{flavour}")
        model = loader.load_model(str(folder))
    except (MlflowException, ImportError) as error:
        raise InputError(f"Cannot load {uri}: {error}. Check the URI, and install the model's requirements.") from None
    inputs = about.get_input_schema()
    named = inputs.inputs if inputs and inputs.has_input_names() and not inputs.is_tensor_spec() else []
    return Foreign(model, flavour, {spec.name: DTYPES.get(getattr(spec.type, "name", "")) for spec in named})
