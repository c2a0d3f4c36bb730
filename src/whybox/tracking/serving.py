"""The registered model. MLflow copies this file into it, and runs it where whybox is not installed.

whybox reads its models through the same functions.
"""

import hashlib
import io
import json
import os
import pickle
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.environment_variables import MLFLOW_ALLOW_MODEL_CODE_EXECUTION, MLFLOW_ALLOW_PICKLE_DESERIALIZATION
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

OUTPUTS = ("prediction", "probability")
CHECKSUMS, SCRIPT = "checksums.json", "serving.py"


class Damaged(ValueError):
    """A file of the model is not as it was written."""


class Refused(ValueError):
    """The environment forbids loading the model, or lacks something that it needs."""


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def read_about(parts: Path, script: Path) -> dict[str, Any]:
    """The content of model.json, once every file has matched its checksum. Format 1 has no checksums."""
    if (parts / CHECKSUMS).exists():
        for name, expected in _read_json(parts / CHECKSUMS).items():
            file = script if name == SCRIPT else parts / name
            if not file.is_file() or checksum(file) != expected:
                raise _damaged(file, "does not match its checksum")
    about = _read_json(parts / "model.json")
    if about["format_version"] > 1 and not (parts / CHECKSUMS).exists():
        raise _damaged(parts / CHECKSUMS, "")
    return about


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        raise _damaged(file, "is not valid JSON") from None


def _damaged(file: Path, fault: str) -> Damaged:
    fault = fault if file.exists() else "is missing"
    return Damaged(f"The model's file {file.name} {fault}. Restore it from a backup, or train the model again.")


def read_estimator(
    parts: Path, about: dict[str, Any], wrappers: Mapping[str, Any], install: Callable[[str, dict[str, str]], None]
) -> Any:
    """The fitted estimator. `wrappers` is the namespace of wrappers.py, and `install` is that of bundles.py."""
    for switch in (MLFLOW_ALLOW_MODEL_CODE_EXECUTION, MLFLOW_ALLOW_PICKLE_DESERIALIZATION):
        if not switch.get():
            raise Refused(
                f"{switch.name} is false, and this model holds a pickle, which can run code as it loads. "
                "If you trust the model, set that variable to true."
            )
    if absent := [name for name in about.get("needed_secrets", ()) if name not in os.environ]:
        raise Refused(f"This model predicts with a secret from its `params`, which is not stored. Set {absent[0]}.")
    if bundle := about.get("bundle"):
        install(bundle["package"], bundle["sources"])
    try:
        return Unpickler((parts / "estimator.pkl").read_bytes(), wrappers, os.environ).load()
    except ImportError as error:
        raise Refused(f"The model cannot be loaded: {error}. Install what its requirements.txt lists.") from error
    except (pickle.UnpicklingError, EOFError) as error:
        raise _damaged(parts / "estimator.pkl", f"cannot be read ({error})") from error


class Unpickler(pickle.Unpickler):
    """Finds whybox's wrappers without whybox, and puts secrets back where they were taken out."""

    def __init__(self, content: bytes, wrappers: Mapping[str, Any], secrets: Mapping[str, str]) -> None:
        super().__init__(io.BytesIO(content))
        self.wrappers, self.secrets = wrappers, secrets

    def find_class(self, module: str, name: str) -> Any:
        return self.wrappers[name] if module == "whybox.models.wrappers" else super().find_class(module, name)

    def persistent_load(self, pid: Any) -> Any:
        variable, before, after = pid
        if before is None:
            return int(self.secrets.get(variable, 0))
        secret = self.secrets.get(variable, "***")
        return before + (secret.encode() if isinstance(before, bytes) else secret) + after


class Served(PythonModel):
    """Takes raw rows as pandas reads them. `params={"output": "probability"}` gives a column per class."""

    def load_context(self, context: Any) -> None:
        parts = Path(context.artifacts["whybox"])
        self.about = read_about(parts, Path(__file__))
        # Run, not imported: two versions in one process must each keep the code that they were trained with.
        cleaning, encoding, wrappers, bundles = (
            runpy.run_path(str(parts / f"{name}.py")) for name in ("cleaning", "encoding", "wrappers", "bundles")
        )
        self.clean = cleaning["clean"]
        self.encoder = encoding["Encoder"](self.about["encoding"]).restore(self.about["rules"])
        self.estimator = read_estimator(parts, self.about, wrappers, bundles["install"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        output = (params or {}).get("output", "prediction")
        classes = self.about["classes"]
        if output not in OUTPUTS[: 2 if classes else 1]:
            raise ValueError(f"`output` cannot be {output!r}. Use 'prediction', or 'probability' for a classifier.")
        encoded = self.encoder.transform(self.clean(model_input, self.about["columns"]))
        method = self.estimator.predict_proba if output == "probability" else self.estimator.predict
        answer = np.asarray(method(encoded) if len(encoded) else [], float)
        if output == "probability":
            names = self.about["class_names"]
            return pd.DataFrame(answer.reshape(-1, len(names)), index=model_input.index, columns=names)
        if not classes:
            return answer.ravel()
        if len(strays := np.setdiff1d(answer, range(len(classes)))):
            raise ValueError(f"The estimator predicted {strays[0]:g}, but its classes are 0 to {len(classes) - 1}.")
        return pd.Series(classes).to_numpy()[answer.ravel().astype(int)]


if __name__ != "whybox.tracking.serving":
    set_model(Served())
