"""Writing a fitted model as an MLflow model that needs no whybox, and reading it back."""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import AnyType
from sklearn.pipeline import Pipeline

from whybox.core.errors import InputError, WhyboxError
from whybox.core.stored import FORMAT_VERSION
from whybox.data import cleaning, deriving
from whybox.data.cleaning import find_columns, normalize_name
from whybox.data.dataset import Dataset, Schema
from whybox.explain.wording import Wording
from whybox.models import encoding, portable, wrappers
from whybox.models.bundling import Bundle, distributions_of
from whybox.models.fitting import assembled, bundle_in
from whybox.storage import archive
from whybox.storage.migrations import migrated_schema
from whybox.tracking import serving
from whybox.tracking.check_rows import check_rows_for
from whybox.tracking.pickling import Pickled, trees_of_format_1

PARTS = "whybox"  # the folder among the model's artifacts
TWIN = "twin"  # a folder in that one
EXPLAINING = f"artifacts/{PARTS}/explaining.zip"  # what reasons need beyond the model
SAMPLE_ROWS = 256  # which give the check rows their scale, and show whether a model needs its secrets
_CODE = dict(zip(serving.COPIED_MODULES, map(vars, (cleaning, deriving, encoding, wrappers, portable)), strict=True))
_ALWAYS_IMPORTED = {"builtins", "copyreg", "numpy", "pandas", "scipy", "sklearn", "whybox"}
_OUTPUT_TYPES = {"b": "boolean", "i": "long", "f": "double"}


class DamagedModel(WhyboxError):
    """A file of a stored model is missing or has changed."""


def save_model(
    model: Pipeline,
    train: Dataset,
    folder: Path,
    secrets: dict[str, Any] | None = None,
    *,
    twin: Pipeline | None = None,
    background: pd.DataFrame | None = None,
    wordings: Mapping[str, Wording] | None = None,
) -> None:
    """None of the `secrets` is stored, and no row but those of the `background`, without which it gives no reasons."""
    schema, sample = train.schema, train.take(slice(SAMPLE_ROWS))
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        # MLflow asks for an input example, which would be a real person's row.
        warnings.filterwarnings("ignore", message=".*An input example was not provided")
        parts, script = Path(scratch, PARTS), Path(serving.__file__)
        modules = _write_fit(model, sample, parts, secrets or {})
        if twin is not None:
            _write_fit(twin, sample, parts / TWIN, secrets or {})
        if background is not None:
            archive.save({"background": background, "wordings": dict(wordings or {})}, parts / Path(EXPLAINING).name)
        for module in _CODE.values():
            shutil.copy(module["__file__"], parts)
        files = {file.relative_to(parts).as_posix(): file for file in sorted(parts.rglob("*")) if file.is_file()}
        checksums = {name: serving.checksum(file) for name, file in (files | {script.name: script}).items()}
        (parts / serving.CHECKSUMS).write_text(json.dumps(checksums, indent=1), "utf-8")
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(script),
            artifacts={PARTS: str(parts)},
            signature=_signature(schema, train.headers),
            pip_requirements=requirements_of(modules),
        )


def _write_fit(model: Pipeline, sample: Dataset, parts: Path, secrets: dict[str, Any]) -> set[str]:
    """Returns the top-level modules that it needs."""
    encoder, schema = model[0], sample.schema
    parts.mkdir()
    stored, modules = _write_estimator(model, parts, secrets, sample.X)
    about = {
        "format_version": FORMAT_VERSION,
        "schema": schema.model_dump(mode="json"),
        "columns": schema.cleaning(),
        "derived": schema.deriving(),
        "encoding": encoder.style,
        "rules": encoder.rules_,
        "classes": schema.classes,
        "class_names": schema.class_names,
        **stored,
    }
    (parts / serving.ABOUT).write_text(json.dumps(about), "utf-8")
    (parts / serving.CHECK_ROWS_FILE).write_text(json.dumps(check_rows_for(model, sample)), "utf-8")
    if "estimator" in about:  # so that no version is registered that could not be loaded
        with _own_errors():
            serving.restore(parts, json.loads(json.dumps(about)), _CODE, schema.cleaning())
    return modules


def _write_estimator(
    model: Pipeline, parts: Path, secrets: dict[str, Any], sample: pd.DataFrame
) -> tuple[dict[str, Any], set[str]]:
    """Returns its entries for model.json, and the top-level modules that it needs."""
    last, inner = model[-1], wrappers.without_decision(model[-1])
    (bare, *rescaling), bundle = wrappers.without_rescaling(inner), bundle_in(model)
    if portable.portable_kind(bare) and not bundle and not secrets:  # only a pickle can leave secrets out
        stored = {
            "estimator": portable.write_estimator(bare, parts),
            "target_rescaling": None if bare is inner else rescaling,
            "decision": None if inner is last else {"curves": last.curves, "threshold": last.threshold},
        }
        return stored, {type(bare).__module__.partition(".")[0]} - _ALWAYS_IMPORTED
    pickled = Pickled(model[-1], secrets)
    (parts / serving.PICKLE).write_bytes(pickled.content)
    needed = pickled.needed_secrets(model[-1], model[0].transform(sample))
    modules = (pickled.modules - _ALWAYS_IMPORTED).union(bundle.libraries if bundle else ())
    return {"bundle": bundle and asdict(bundle), "needed_secrets": needed}, modules


def _signature(schema: Schema, headers: Iterable[str]) -> ModelSignature:
    """The model's inputs come first, in their order. `headers` are the training data's column names as written."""
    others = _other_spellings(schema, headers)
    respelt = set(others.values())
    # Any narrower type refuses whole numbers either with missing values or without. The model checks values itself.
    inputs = [ColSpec(AnyType(), name, required=name not in respelt) for name in schema.inputs]
    ids = [name for name in schema.ids if name not in schema.inputs]  # which come back beside the reasons
    inputs += [ColSpec(AnyType(), name, required=False) for name in [*others, *ids]]
    output = _OUTPUT_TYPES.get(pd.Series(schema.classes).dtype.kind, "string") if schema.classes else "double"
    return ModelSignature(
        inputs=MlflowSchema(inputs),
        outputs=MlflowSchema([ColSpec(output)]),
        params=ParamSchema([ParamSpec("output", "string", "prediction"), ParamSpec("top", "long", 3)]),
    )


def _other_spellings(schema: Schema, headers: Iterable[str]) -> dict[str, str]:
    """Each with its feature. MLflow hands the model only the columns that its signature names, letter for letter."""
    by_normal_name: dict[str, list[str]] = {}
    for name in schema.columns:
        by_normal_name.setdefault(normalize_name(name), []).append(name)
    features = set(schema.inputs)
    spellings: dict[str, str] = {}
    for written in [*headers, *schema.inputs]:
        alike = by_normal_name.get(normalize_name(written), [])
        # Where only the letter case tells columns apart, no other case can stand for any of them.
        cases = (str, str.lower, str.upper, str.title, str.capitalize) if len(alike) == 1 else (str,)
        feature = next(iter(find_columns([written], alike)), "")
        if feature in features:
            spellings |= {case(written): feature for case in cases}
    return {spelling: name for spelling, name in spellings.items() if spelling not in schema.columns}


def requirements_of(modules: set[str]) -> list[str]:
    names = {"mlflow", "numpy", "pandas", "scikit-learn", "scipy"}
    names.update(name for module in modules for name in distributions_of().get(module, ()))
    return [f"{name}=={version(name)}" for name in sorted(names)]


def is_packaged(folder: Path) -> bool:
    """Whether whybox trained the MLflow model in this folder."""
    return any((folder / "artifacts" / PARTS / name).is_file() for name in (serving.ABOUT, serving.PICKLE))


def read_schema(folder: Path) -> Schema:
    return _schema_in(_read_about(folder))


def _schema_in(about: dict[str, Any]) -> Schema:
    return Schema.model_validate(migrated_schema(about["schema"], about["format_version"]))


def read_model(folder: Path) -> Pipeline:
    """The model under today's cleaning and encoding, which the check rows hold to what the model's own copies do."""
    return _read_fit(_read_about(folder), folder / "artifacts" / PARTS)


def read_twin(folder: Path) -> Pipeline | None:
    """The fit without the held-out rows, if the model itself was refitted on all."""
    parts = folder / "artifacts" / PARTS / TWIN
    if not parts.is_dir():
        return None
    _read_about(folder)  # its checksums cover the twin
    return _read_fit(json.loads((parts / serving.ABOUT).read_bytes()), parts)


def _read_fit(about: dict[str, Any], parts: Path) -> Pipeline:
    with _own_errors():
        try:
            encoder, estimator = serving.load(parts, about, _CODE, _schema_in(about).cleaning())
        except serving.Incompatible:
            if about["format_version"] > 1 or (estimator := trees_of_format_1(parts / serving.PICKLE)) is None:
                raise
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
