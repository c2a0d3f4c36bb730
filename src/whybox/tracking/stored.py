"""Reading back what a run stored."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whybox import archive
from whybox.errors import InputError
from whybox.record import Record
from whybox.tracking import registry
from whybox.tracking.store import download, mlflow_client, unless_absent

RECORD, REFERENCE, SUMMARY = "stored/record.zip", "stored/reference.zip", "summary.json"
INPUTS = "stored/inputs.zip"  # only for a model trained elsewhere


def load(uri: str | Path) -> Record:
    """The stored results of models:/NAME/VERSION, models:/NAME@ALIAS, runs:/RUN_ID, or a folder that `--out` wrote."""
    record: Record
    if Path(uri).is_dir():
        if not Path(uri, RECORD).is_file():
            raise InputError(f"The folder {str(uri)!r} has no {RECORD}. Name one that `--out` wrote.")
        record = archive.load(Path(uri, RECORD))
    elif run_id := explaining_run(str(uri)):
        record = read(run_id, RECORD)
    else:
        raise never_explained(str(uri))
    return record


def never_explained(uri: str) -> InputError:
    return InputError(
        f"whybox has stored nothing for {uri}. Name a registered version, such as models:/NAME/3. If it was trained "
        "elsewhere, first run `whybox explain MODEL_URI DATA --target COL` on it."
    )


def explaining_run(uri: str) -> str | None:
    """The id of the run that holds this model's results."""
    if entry := registry.resolve(uri):
        return entry.tags.get(registry.EXPLANATION)
    if match := re.fullmatch(r"runs:/(\w+)(/model)?/?", uri):
        with mlflow_client() as client:
            if unless_absent(client.get_run, match[1]) is None:
                raise InputError(f"MLflow has no run {match[1]!r}. Check WHYBOX_HOME and MLFLOW_TRACKING_URI.")
            return match[1] if client.list_artifacts(match[1], "stored") else None
    return None


def read(run_id: str, artifact: str) -> Any:
    with mlflow_client() as client:
        root = client.get_run(run_id).info.artifact_uri
    with TemporaryDirectory() as scratch:
        file = download(f"{root}/{artifact}", Path(scratch))
        return json.loads(file.read_text("utf-8")) if artifact == SUMMARY else archive.load(file)
