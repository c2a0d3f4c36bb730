"""A model in MLflow, loaded with what whybox stored beside it."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from whybox.audit.judge import Version
from whybox.data.dataset import Schema
from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings, ReadSettings
from whybox.errors import InputError, Unavailable, WhyboxError
from whybox.models.foreign import adapted
from whybox.tracking import registry, stored
from whybox.tracking.flavours import Foreign, load_foreign
from whybox.tracking.packaging import is_packaged, read_model, read_schema
from whybox.tracking.store import download, mlflow_client


@cache
def _downloads() -> TemporaryDirectory[str]:
    """Kept until the process ends, since a pyfunc may read its files at any time."""
    return TemporaryDirectory(prefix="whybox-")


def fetch_model(uri: str) -> tuple[Any, Schema] | Foreign:
    """One of whybox's own models with its schema, or one from elsewhere."""
    source = uri
    if entry := registry.resolve(uri):
        with mlflow_client() as client:
            source = client.get_model_version_download_uri(entry.name, str(entry.version))
    try:
        folder = download(source, Path(mkdtemp(dir=_downloads().name)))
    except Unavailable:
        raise
    except (WhyboxError, OSError) as error:
        raise InputError(f"There is no model at {uri} ({error}). Name one such as models:/NAME/3.") from None
    if not (folder / "MLmodel").is_file():
        raise InputError(f"{uri} is not an MLflow model. Name one such as models:/NAME/3.")
    return (read_model(folder), read_schema(folder)) if is_packaged(folder) else load_foreign(folder, uri)


def load_version(uri: str) -> Version | None:
    """The model as a function of cleaned columns, with its reference. None if whybox has never explained it."""
    if entry := registry.resolve(uri):
        uri = entry.uri  # an alias may move between two requests
    run_id = stored.explaining_run(uri)
    if run_id is None:
        return None
    reference, found = stored.read(run_id, stored.REFERENCE), fetch_model(uri)
    if isinstance(found, Foreign):
        model = adapted(found.model, stored.read(run_id, stored.INPUTS), reference.schema, found.is_pyfunc)
    else:
        model = found[0]
    return Version(f"{entry.name} version {entry.version}" if entry else uri, model, reference)


def require_version(uri: str) -> Version:
    version = load_version(uri)
    if version is None:
        raise stored.never_explained(uri)
    return version


def with_reference_rows(version: Version, file: str | None, read: ReadSettings | None) -> Version:
    """The version, with rows from the file if it was stored without any."""
    reference = version.reference
    if reference.rows is not None or file is None:
        return version
    settings = DataSettings(data=file, target=reference.schema.target, read=read or ReadSettings())
    return replace(version, reference=reference.with_rows(ingest(settings, reference.schema)))
