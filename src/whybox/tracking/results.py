"""Reading back what runs stored: one model's results, and the history of all its versions."""

import json
import struct
import zipfile
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whybox.core.errors import InputError, WhyboxError
from whybox.core.findings import Finding
from whybox.core.summary_types import Summary, VersionSummary
from whybox.storage import archive
from whybox.storage.record import Record
from whybox.storage.version_history import History
from whybox.system.secrets import redact
from whybox.tracking import registry, runs
from whybox.tracking.location import local_path, tracking_uri
from whybox.tracking.model_uris import Address, locate
from whybox.tracking.store import download, exists, names_in, store_name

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


def read_summary(run_id: str, owner: str | None = None) -> Summary:
    owner = owner or f"run {run_id}"
    run = _run(run_id, owner)
    summary: Summary = Results(run.artifact_uri, owner).read(SUMMARY)
    # The store may have moved since it was written, and earlier releases wrote fewer keys.
    summary["report"], summary["tracking_uri"] = run.report, redact(tracking_uri())
    summary.setdefault("refitted", False)
    summary.setdefault("threshold", None)
    summary.setdefault("calibrated", False)
    for found in summary["findings"]:
        found.setdefault("remedy", Finding(found["code"], found["severity"], found["message"]).remedy)
    return summary


def _run(run_id: str, owner: str) -> runs.Run:
    found = runs.find_run(run_id)
    if found is None:
        raise Damaged(f"The results of {owner} are in the run {run_id}, which MLflow at {store_name()} does not have.")
    return found


def history(name: str | Path) -> History:
    """Score, verdict, SHAP shares and promotions of every version of a model, given by its name or a version's URI."""
    name, entries = _versions(str(name))
    champion = registry.aliased(name)
    versions = tuple(_describe(entry, champion) for entry in entries)
    return History(name=name, versions=versions, method="history", scale="share of mean |SHAP|", rows=len(versions))


def _versions(given: str) -> tuple[str, list[registry.Entry]]:
    name = given.removeprefix("models:/")
    if "/" not in name:
        try:
            return name, registry.versions(name)
        except InputError:
            if not (name.startswith("m-") or "@" in name or Path(given).is_dir()):  # nor is it a URI or a folder
                raise
    address = locate(given)
    entry = address.entry or next(iter(registry.made_from(given)), None)
    name = entry.name if entry else require_results(address).read(SUMMARY)["name"]
    return name, registry.versions(name)


def _describe(entry: registry.Entry, champion: registry.Entry | None) -> VersionSummary:
    summary, problem = None, None
    if run_id := entry.tags.get(registry.EXPLANATION):
        try:
            summary = read_summary(run_id, f"{entry.name} version {entry.version}")
        except Damaged as error:
            problem = str(error)
    sizes = {row["feature"]: row["shap"] or 0.0 for row in summary["importance"]} if summary else {}
    total = sum(sizes.values()) or 1.0
    return {
        "version": entry.version,
        "created": datetime.fromtimestamp(entry.created / 1000, UTC).isoformat(timespec="seconds"),
        "champion": champion is not None and champion.version == entry.version,
        "winner": summary["winner"] if summary else None,
        "metric": summary["metric"] if summary else None,
        "score": summary["holdout"].get(str(summary["metric"])) if summary else None,
        "verdict": entry.verdict if entry.verdict in ("pass", "fail") else None,
        "reliance": {feature: sizes[feature] / total for feature in sorted(sizes, key=lambda name: -sizes[name])},
        "promotions": entry.promotions,
        "problem": problem,
    }
