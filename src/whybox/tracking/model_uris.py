"""What a model's URI names, in the store in use. MLflow would look some of them up in its default store instead."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from whybox.core.errors import InputError
from whybox.system.secrets import redact
from whybox.tracking import registry
from whybox.tracking.location import tracking_uri
from whybox.tracking.store import every_page, exists, mlflow_client, names_in, store_name, unless_absent


@dataclass(frozen=True)
class Address:
    uri: str  # as given, but with a version's number in place of an alias or a stage, which may move
    entry: registry.Entry | None

    @property
    def label(self) -> str:
        return f"{self.entry.name} version {self.entry.version}" if self.entry else redact(self.uri)

    def location(self) -> str:
        """Where its files are, as a URI that can be downloaded."""
        if self.entry:
            source = registry.download_uri(self.entry)
            return source if source == self.entry.uri else locate(source).location()
        if match := re.fullmatch(r"models:/([^/@]+)/?", self.uri):
            return str(_found("model with the id", "get_logged_model", match[1]).artifact_location)
        if match := re.fullmatch(r"runs:/([^/]+)/?(.*?)/?", self.uri):
            return _in_run(*match.groups())
        if match := re.fullmatch(r"(models:/[^/@]+[/@][^/@]+)/(.+?)/?", self.uri):  # a folder inside a version
            return f"{locate(match[1]).location()}/{match[2]}"
        if re.match("(models|runs):(?!//)", self.uri):  # with two slashes, it names a Databricks profile
            raise InputError(f"{self.label} is not a model's URI. Name one such as models:/NAME/3.")
        is_path = len(urlsplit(self.uri).scheme) <= 1 or Path(self.uri).exists()  # one letter is a Windows drive
        return Path(self.uri).expanduser().resolve().as_uri() if is_path else self.uri.rstrip("/")


def locate(uri: str | Path) -> Address:
    entry = registry.resolve(str(uri))
    return Address(entry.uri if entry else str(uri), entry)


def _in_run(run_id: str, path: str) -> str:
    """A run's own artifact, or else a model that it logged under that name, which MLflow keeps apart from the run."""
    info = _found("run", "get_run", run_id).info
    name, _, inside = path.partition("/")
    if name and name not in names_in(info.artifact_uri):
        with mlflow_client() as client:
            for model in every_page(client.search_logged_models, [info.experiment_id], f"name = {name!r}"):
                if model.source_run_id == run_id:
                    return f"{model.artifact_location}/{inside}".rstrip("/")
    return f"{info.artifact_uri}/{path}".rstrip("/")


def _found(kind: str, method: str, identifier: str) -> Any:
    if exists(tracking_uri()):
        with mlflow_client() as client:
            if found := unless_absent(getattr(client, method), identifier):
                return found
    raise InputError(
        f"MLflow at {store_name()} has no {kind} {identifier!r}. Check WHYBOX_HOME and MLFLOW_TRACKING_URI, or name a "
        "registered version such as models:/NAME/3."
    )
