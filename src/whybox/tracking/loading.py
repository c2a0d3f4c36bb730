"""A model in MLflow, loaded with what whybox stored beside it."""

import os
from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

from whybox.audit.judge import Version
from whybox.core.errors import InputError, WhyboxError
from whybox.data.dataset import Schema
from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings, ReadSettings
from whybox.models.foreign import adapted
from whybox.system.folders import process_folder
from whybox.system.secrets import redact
from whybox.tracking import runs
from whybox.tracking.flavours import Foreign, load_foreign
from whybox.tracking.location import local_path
from whybox.tracking.model_uris import Address, locate
from whybox.tracking.packaging import is_packaged, read_model, read_schema, read_twin
from whybox.tracking.results import INPUTS, REFERENCE, Damaged, never_explained, results_of
from whybox.tracking.store import download, names_in


class Own(NamedTuple):
    """A model that whybox has trained."""

    model: Any
    schema: Schema
    twin: Any


def fetch_model(uri: str) -> Own | Foreign:
    return _fetch(locate(uri))


def _fetch(address: Address) -> Own | Foreign:
    # Kept until the process ends, since a pyfunc may read its files at any time.
    folder = download(_model_location(address), Path(mkdtemp(dir=process_folder())))
    try:
        if is_packaged(folder):
            return Own(read_model(folder), read_schema(folder), read_twin(folder))
        return load_foreign(folder, address.uri)
    except WhyboxError as error:
        if address.label in str(error):
            raise
        raise type(error)(f"{address.label}: {error}") from error
    except (FileNotFoundError, EOFError, UnpicklingError, JSONDecodeError) as error:  # of a model without checksums
        cause = str(error).replace(f"{folder}{os.sep}", "")
        raise Damaged(
            f"{address.label}: A file of the model is missing or damaged ({cause}). Restore it from a backup."
        ) from error


def _model_location(address: Address) -> str:
    location = address.location()
    if location.startswith("models:"):
        return location
    names = names_in(location)
    if "MLmodel" in names:
        return location
    if {"stored", "model"} <= names:  # a whole run, or what `--out` wrote
        return f"{location}/model"
    if address.entry:
        place = redact(str(local_path(location) or location))
        raise Damaged(f"MLmodel of {address.label} is missing. Restore {place} from a backup.")
    raise InputError(f"There is no MLflow model at {address.label}. Name one such as models:/NAME/3.")


def model_tag(uri: str) -> dict[str, str]:
    """The tag by which a run that explains this model is found again, under any of the model's URIs."""
    with TemporaryDirectory() as scratch:
        return runs.model_tag(download(f"{_model_location(locate(uri))}/MLmodel", Path(scratch)))


def load_version(uri: str) -> Version | None:
    """The model as a function of cleaned columns, with its reference. None if whybox has never explained it."""
    address = locate(uri)
    results = results_of(address)
    if results is None:
        return None
    reference, found = results.read(REFERENCE), _fetch(address)
    if isinstance(found, Foreign):
        model = adapted(found.model, results.read(INPUTS), reference.schema, found.is_pyfunc)
        return Version(address.label, model, reference)
    return Version(address.label, found.model, reference, found.twin)


def require_version(uri: str) -> Version:
    version = load_version(uri)
    if version is None:
        raise never_explained(uri)
    return version


def with_reference_rows(version: Version, file: str | None, read: ReadSettings | None) -> Version:
    """The version, with rows from the file if it was stored without any."""
    reference = version.reference
    if reference.rows is not None or file is None:
        return version
    settings = DataSettings(data=file, target=reference.schema.target, read=read or ReadSettings())
    return replace(version, reference=reference.with_rows(ingest(settings, reference.schema)))
