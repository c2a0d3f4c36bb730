"""Writing a fitted model as an MLflow model that needs no whybox, and reading it back."""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from sklearn.pipeline import Pipeline

from whybox.core.errors import InputError, WhyboxError
from whybox.core.stored import FORMAT_VERSION
from whybox.data import cleaning
from whybox.data.dataset import Schema
from whybox.models import bundles, encoding, wrappers
from whybox.models.bundling import Bundle, distributions_of
from whybox.models.fitting import assembled, bundle_in
from whybox.storage.migrations import migrated_schema
from whybox.tracking import serving
from whybox.tracking.pickling import Pickled
from whybox.tracking.signature import signature_of

PARTS = "whybox"  # the folder among the model's artifacts
_ALWAYS_IMPORTED = {"builtins", "copyreg", "numpy", "pandas", "scipy", "sklearn", "whybox"}


class DamagedModel(WhyboxError):
    """A file of a stored model is missing or has changed."""


def save_model(
    model: Pipeline,
    schema: Schema,
    folder: Path,
    headers: Iterable[str] = (),
    secrets: dict[str, Any] | None = None,
    rows: pd.DataFrame | None = None,
) -> None:
    """`secrets` are left out of the estimator, and `rows`, which are not stored, show whether it predicts without."""
    encoder, estimator, bundle = model[0], model[-1], bundle_in(model)
    pickled = Pickled(estimator, secrets or {})
    about = {
        "format_version": FORMAT_VERSION,
        "schema": schema.model_dump(mode="json"),
        "columns": schema.cleaning(),
        "encoding": encoder.style,
        "rules": encoder.rules_,
        "classes": schema.classes,
        "class_names": schema.class_names,
        "bundle": bundle and asdict(bundle),
        "needed_secrets": pickled.needed_secrets(estimator, None if rows is None else encoder.transform(rows)),
    }
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        # MLflow asks for an input example, which would be a real person's row.
        warnings.filterwarnings("ignore", message="(?s).*input example")
        parts, script = Path(scratch, PARTS), Path(serving.__file__)
        parts.mkdir()
        (parts / "model.json").write_text(json.dumps(about), "utf-8")
        (parts / "estimator.pkl").write_bytes(pickled.content)
        for module in (cleaning, encoding, wrappers, bundles):
            shutil.copy(str(module.__file__), parts)
        checksums = {file.name: serving.checksum(file) for file in [*sorted(parts.iterdir()), script]}
        (parts / serving.CHECKSUMS).write_text(json.dumps(checksums, indent=1), "utf-8")
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(script),
            artifacts={PARTS: str(parts)},
            signature=signature_of(schema, headers),
            pip_requirements=_requirements(
                (pickled.modules - _ALWAYS_IMPORTED).union(bundle.libraries if bundle else ())
            ),
        )


def _requirements(modules: set[str]) -> list[str]:
    names = {"mlflow", "numpy", "pandas", "scikit-learn", "scipy"}
    names.update(name for module in modules for name in distributions_of().get(module, ()))
    return [f"{name}=={version(name)}" for name in sorted(names)]


def is_packaged(folder: Path) -> bool:
    """Whether whybox trained the MLflow model in this folder."""
    return any((folder / "artifacts" / PARTS / name).is_file() for name in ("model.json", "estimator.pkl"))


def read_schema(folder: Path) -> Schema:
    about = _read_about(folder)
    return Schema.model_validate(migrated_schema(about["schema"], about["format_version"]))


def read_model(folder: Path) -> Pipeline:
    about = _read_about(folder)
    with _own_errors():
        estimator = serving.read_estimator(folder / "artifacts" / PARTS, about, vars(wrappers), bundles.install)
    encoder = encoding.Encoder(about["encoding"], len(about["classes"])).restore(about["rules"])
    return assembled(encoder, estimator, Bundle(**about["bundle"]) if about.get("bundle") else None)


def _read_about(folder: Path) -> dict[str, Any]:
    with _own_errors():
        about = serving.read_about(folder / "artifacts" / PARTS, folder / serving.SCRIPT)
    if about["format_version"] > FORMAT_VERSION:
        raise InputError(f"This model was stored by a newer whybox (format {about['format_version']}). Upgrade whybox.")
    return about


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except serving.Damaged as error:
        raise DamagedModel(str(error)) from None
    except serving.Refused as error:
        raise InputError(str(error)) from None
