"""The registered model. MLflow copies this file into it, and runs it where whybox is not installed.

whybox reads its models through the same functions.
"""

import hashlib
import io
import json
import os
import pickle
import platform
import re
import runpy
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

ABOUT = "model.json"
MAX_TOP = 1000
CHECKSUMS, SCRIPT, PICKLE, CHECK_ROWS_FILE = "checksums.json", "serving.py", "estimator.pkl", "check_rows.json"
COPIED_MODULES = ("cleaning", "deriving", "encoding", "wrappers", "portable")

Code = Mapping[str, Mapping[str, Any]]  # the namespace of each copied module: the model's own copy, or whybox's


class Damaged(ValueError):
    """A file of the model is not as it was written."""


class Refused(ValueError):
    """The environment forbids loading the model, or lacks something that it needs."""


class Incompatible(Refused):
    """The model cannot be loaded, or predicts otherwise, with what is installed here."""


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
    about = _read_json(parts / ABOUT)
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


def load(parts: Path, about: dict[str, Any], code: Code, columns: Mapping[str, Any]) -> tuple[Any, Any]:
    """The encoder and the estimator, checked on the stored rows. `columns` holds the rules for cleaning."""
    _require_allowed("MLFLOW_ALLOW_MODEL_CODE_EXECUTION", "holds Python code")
    if about.get("estimator") is None:
        _require_allowed("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "holds a pickle, which can run code as it loads")
    if absent := [name for name in about.get("needed_secrets", ()) if name not in os.environ]:
        raise Refused(f"This model predicts with a secret from its `params`, which is not stored. Set {absent[0]}.")
    return restore(parts, about, code, columns)


def restore(parts: Path, about: dict[str, Any], code: Code, columns: Mapping[str, Any]) -> tuple[Any, Any]:
    """As `load`, for a model that is known to be trusted."""
    encoder = code["encoding"]["Encoder"](about["encoding"], len(about["classes"])).restore(about["rules"])
    estimator = _explaining_failure(parts, "cannot be loaded", lambda: _read_estimator(parts, about, code))
    if about["format_version"] > 1:
        rows = _read_json(parts / CHECK_ROWS_FILE)
        cleaned = code["cleaning"]["clean"](pd.DataFrame(rows["cells"]), columns, strict=False)
        encoded = encoder.transform(code["deriving"]["derive"](cleaned, about.get("derived", {})))
        _check(parts, rows, encoded, estimator, bool(about["classes"]))
    return encoder, estimator


def _require_allowed(switch: str, risk: str) -> None:
    if os.environ.get(switch, "true").lower() not in ("true", "1"):
        raise Refused(f"{switch} is false, and this model {risk}. If you trust the model, set that variable to true.")


def _read_estimator(parts: Path, about: dict[str, Any], code: Code) -> Any:
    if stored := about.get("estimator"):
        estimator, rescaling = code["portable"]["read_estimator"](stored, parts), about["target_rescaling"]
        if decision := about.get("decision"):
            return code["wrappers"]["DecidingClassifier"](estimator, **decision)
        return code["wrappers"]["RescaledRegressor"](estimator, *rescaling) if rescaling else estimator
    if bundle := about.get("bundle"):
        code["portable"]["install_bundle"](bundle["package"], bundle["sources"])
    try:
        return Unpickler((parts / PICKLE).read_bytes(), code["wrappers"], os.environ).load()
    except (pickle.UnpicklingError, EOFError, FileNotFoundError) as error:
        raise _damaged(parts / PICKLE, f"cannot be read ({error})") from error


def _check(parts: Path, rows: dict[str, Any], encoded: np.ndarray, estimator: Any, classify: bool) -> None:
    stored = np.array(rows["encoded"])
    if encoded.shape != stored.shape or not np.allclose(encoded, stored, rtol=1e-9, atol=1e-9, equal_nan=True):
        raise _incompatible(parts, "no longer cleans and encodes its stored check rows as it did in training")
    if rows["predictions"] is not None:
        found = _explaining_failure(parts, "cannot predict", lambda: numeric_predictions(estimator, encoded, classify))
        if not predictions_agree(found, np.array(rows["predictions"])):
            raise _incompatible(parts, "no longer predicts for its stored check rows what it did in training")


def numeric_predictions(estimator: Any, encoded: np.ndarray, classify: bool) -> np.ndarray:
    """A classifier gives its probabilities, because mere rounding can flip a label."""
    return np.asarray((estimator.predict_proba if classify else estimator.predict)(encoded.copy()), float)


def predictions_agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """To within what single precision loses when another processor adds the terms in another order."""
    finite = expected[np.isfinite(expected)]
    tolerance = 1e-4 * np.ptp(finite) if len(finite) else 0.0
    return found.shape == expected.shape and np.allclose(found, expected, rtol=1e-6, atol=tolerance, equal_nan=True)


def _explaining_failure(parts: Path, fault: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except (Damaged, MemoryError):
        raise
    except Exception as error:  # another release of a library may raise anything
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise _incompatible(parts, f"{fault} ({cause})") from error


def _incompatible(parts: Path, fault: str) -> Incompatible:
    """Names the releases that the model was stored with, where others are installed."""
    files = [parts.parents[1] / name for name in ("python_env.yaml", "requirements.txt")]
    recorded = "\n".join(file.read_text("utf-8") for file in files if file.is_file())
    wanted, present = [], []
    for python in re.findall(r"^python: (\d+\.\d+)", recorded, re.M):
        if not platform.python_version().startswith(f"{python}."):
            wanted.append(f"Python {python}")
            present.append(f"Python {platform.python_version()}")
    for name, pinned in re.findall(r"^([\w.-]+)==(\S+)", recorded, re.M):
        installed = next((found.version for found in distributions(name=name)), None)
        if installed != pinned and name != "mlflow":
            wanted.append(f"{name}=={pinned}")
            present.append(f"{name} {installed}" if installed else f"no {name}")
    remedy = f"This environment has {', '.join(present)}. Install {', '.join(wanted)}, which the model was stored with"
    if not wanted:
        remedy = "The libraries are those that it was stored with. Use the release of whybox that trained it"
    return Incompatible(f"The model {fault}. {remedy}, or train the model again.")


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
    """Takes raw rows as pandas reads them. The parameter `output` is "prediction", "probability" or "reasons"."""

    def load_context(self, context: Any) -> None:
        parts = Path(context.artifacts["whybox"])
        self.about = read_about(parts, Path(__file__))
        # Run, not imported: two versions in one process must each keep the code that they were trained with.
        code = {name: runpy.run_path(str(parts / f"{name}.py")) for name in COPIED_MODULES}
        self.clean, self.derive = code["cleaning"]["clean"], code["deriving"]["derive"]
        self.folder, self.explainer = parts.parents[1], None
        self.encoder, self.estimator = load(parts, self.about, code, self.about["columns"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        output = (params or {}).get("output", "prediction")
        classes = self.about["classes"]
        if output not in ("prediction", "reasons", *["probability"] * bool(classes)):
            raise ValueError(
                f"`output` cannot be {output!r}. Use 'prediction', 'reasons', or 'probability' for a classifier."
            )
        features = self.derive(self.clean(model_input, self.about["columns"]), self.about["derived"])
        if output == "reasons":
            return self._reasons(model_input, features, (params or {}).get("top", 3))
        encoded = self.encoder.transform(features)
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

    def _reasons(self, given: pd.DataFrame, features: pd.DataFrame, top: int) -> Any:
        """Over HTTP, MLflow makes the message of its own exception that of the answer, and hides any other's."""
        refusal = MlflowException.invalid_parameter_value
        if not 1 <= top <= MAX_TOP:
            raise refusal(f"`top` must be from 1 to {MAX_TOP:,}, not {top}.")
        if self.explainer is None:
            try:
                self.explainer = import_module("whybox.tracking.served_reasons").ServedReasons(self.folder)
            except ImportError as error:
                raise refusal(
                    f"Reasons need the package whybox ({error}). Install it where the model is served, in the release "
                    "that trained the model or a later one. Predictions and probabilities work without it."
                ) from error
            except ValueError as error:
                raise refusal(str(error)) from error
        return self.explainer(given, features, top)


if __name__ != "whybox.tracking.serving":
    set_model(Served())
