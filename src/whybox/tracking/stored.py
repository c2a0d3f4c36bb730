"""Reading back what a run stored."""

import json
import struct
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whybox.core.errors import InputError, WhyboxError
from whybox.storage import archive
from whybox.storage.record import Record
from whybox.system.secrets import redact
from whybox.tracking import registry, runs
from whybox.tracking.addresses import Address, locate
from whybox.tracking.location import local_path, tracking_uri
from whybox.tracking.store import download, exists, mlflow_client, names_in, store_name, unless_absent

RECORD, REFERENCE, SUMMARY = "stored/record.zip", "stored/reference.zip", "summary.json"
INPUTS = "stored/inputs.zip"  # only for a model trained elsewhere

# What json and zipfile raise, depending on which bytes are wrong.
_UNREADABLE = (ValueError, KeyError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error, struct.error)


class Damaged(WhyboxError):
    """A stored file is absent, or is not what was written."""


@dataclass(frozen=True)
class Results:
    """A run's artifacts, or the copy of them that `--out` wrote."""

    location: str
    owner: str  # for messages, such as "loans version 3"

    def read(self, artifact: str) -> Any:
        source = f"{self.location}/{artifact}"
        folder, _, name = source.rpartition("/")
        place = redact(str(local_path(source) or source))
        if name not in names_in(folder):
            raise Damaged(f"{artifact} of {self.owner} is missing. Restore {place} from a backup.")
        with TemporaryDirectory() as scratch:
            file = download(source, Path(scratch))
            try:
                return json.loads(file.read_text("utf-8")) if artifact == SUMMARY else archive.load(file)
            except InputError as error:
                raise InputError(f"Cannot open {self.owner}: {error}") from None
            except _UNREADABLE as error:
                raise Damaged(f"{artifact} of {self.owner} is damaged. Restore {place} from a backup.") from error


def load(uri: str | Path) -> Record:
    """The stored results of a model, by any of MLflow's model URIs, runs:/RUN_ID, or a folder that `--out` wrote."""
    record: Record = require_results(locate(uri)).read(RECORD)
    return record


def require_results(address: Address) -> Results:
    if results := results_of(address):
        return results
    raise never_explained(address.uri)


def never_explained(uri: str) -> InputError:
    return InputError(
        f"whybox has stored nothing for {redact(uri)}. Name a registered version, such as models:/NAME/3, or a folder "
        "that `--out` wrote. If it was trained elsewhere, first run `whybox explain MODEL_URI DATA --target COL` on it."
    )


def results_of(address: Address) -> Results | None:
    """None if whybox has never explained this model."""
    run_id = address.entry and address.entry.tags.get(registry.EXPLANATION)
    if not run_id:
        location = address.location()
        for folder in dict.fromkeys([location, location.removesuffix("/model")]):
            if "stored" in names_in(folder):
                return Results(folder, address.label)
        run_id = _run_by_content(address, location)
    return Results(_run(run_id, address.label).artifact_uri, address.label) if run_id else None


def _run_by_content(address: Address, location: str) -> str | None:
    """A model has many URIs, and may be downloaded. Its MLmodel file is the same under all of them."""
    if exists(tracking_uri()) and "MLmodel" in names_in(location):
        with TemporaryDirectory() as scratch:
            if run_id := runs.last_run_of_model(download(f"{location}/MLmodel", Path(scratch))):
                return run_id
    linked = (entry.tags.get(registry.EXPLANATION) for entry in registry.made_from(address.uri))
    return next(filter(None, linked), None)


def read(run_id: str, artifact: str, owner: str | None = None) -> Any:
    owner = owner or f"run {run_id}"
    run = _run(run_id, owner)
    found = Results(run.artifact_uri, owner).read(artifact)
    if artifact == SUMMARY:  # the store may have moved since it was written
        found |= {"report": run.report, "tracking_uri": redact(tracking_uri())}
    return found


def _run(run_id: str, owner: str) -> runs.Run:
    with mlflow_client() as client:
        found = unless_absent(client.get_run, run_id)
    if found is None:
        raise Damaged(f"The results of {owner} are in the run {run_id}, which MLflow at {store_name()} does not have.")
    return runs.Run(run_id, found.info.experiment_id, found.info.artifact_uri, found.data.tags.get(runs.ATTEMPT, ""))
