"""Writing a fitted model as an MLflow model that needs no whybox, and reading it back."""

import json
import pickle
import shutil
import warnings
from importlib.metadata import packages_distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import AnyType
from sklearn.pipeline import Pipeline

from whybox.archive import FORMAT_VERSION, require_known_format
from whybox.data import cleaning
from whybox.data.dataset import Schema
from whybox.models import encoding

PARTS = "whybox"  # the folder among the model's artifacts


def save_model(model: Pipeline, schema: Schema, folder: Path) -> None:
    encoder, estimator = model[0], model[-1]
    about = {
        "format_version": FORMAT_VERSION,
        "schema": schema.model_dump(mode="json"),
        "columns": schema.cleaning(),
        "encoding": encoder.style,
        "rules": encoder.rules_,
        "classes": schema.classes,
        "class_names": schema.class_names,
    }
    with TemporaryDirectory() as scratch, warnings.catch_warnings():
        # MLflow asks for an input example, which would be a real person's row.
        warnings.filterwarnings("ignore", message="(?s).*input example")
        parts = Path(scratch, PARTS)
        parts.mkdir()
        (parts / "model.json").write_text(json.dumps(about), "utf-8")
        (parts / "estimator.pkl").write_bytes(pickle.dumps(estimator))
        for module in (cleaning, encoding):
            shutil.copy(str(module.__file__), parts)
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts={PARTS: str(parts)},
            signature=_signature(schema),
            pip_requirements=_requirements(estimator),
        )


def _signature(schema: Schema) -> ModelSignature:
    # Any narrower type refuses whole numbers either with gaps or without. The model checks values itself.
    inputs = MlflowSchema([ColSpec(AnyType(), name) for name in schema.features])
    return ModelSignature(inputs=inputs, params=ParamSchema([ParamSpec("output", "string", "prediction")]))


def _requirements(estimator: object) -> list[str]:
    names = {"mlflow", "numpy", "pandas", "scikit-learn", "scipy"}
    library = type(getattr(estimator, "estimator", None) or estimator).__module__.partition(".")[0]
    if library != "sklearn":
        names.update(packages_distributions().get(library, []))
    return [f"{name}=={version(name)}" for name in sorted(names)]


def is_packaged(folder: Path) -> bool:
    """Whether whybox trained the MLflow model in this folder."""
    return (folder / "artifacts" / PARTS / "model.json").is_file()


def read_schema(folder: Path) -> Schema:
    return Schema.model_validate(json.loads((folder / "artifacts" / PARTS / "model.json").read_text("utf-8"))["schema"])


def read_model(folder: Path) -> Pipeline:
    parts = folder / "artifacts" / PARTS
    about = json.loads((parts / "model.json").read_text("utf-8"))
    require_known_format(about, "This model")
    encoder = encoding.Encoder(about["encoding"], len(about["classes"])).restore(about["rules"])
    return Pipeline([("encode", encoder), ("model", pickle.loads((parts / "estimator.pkl").read_bytes()))])
