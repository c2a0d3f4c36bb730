"""Model versions, and the page that each has in the MLflow UI."""

import json
import logging
import re
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from whybox.core.errors import InputError, Unavailable, WhyboxError, suggest
from whybox.core.summary_types import Promotion
from whybox.system.secrets import redact
from whybox.tracking import descriptions
from whybox.tracking.location import is_server, local_path, registry_uri, tracking_uri
from whybox.tracking.runs import Run
from whybox.tracking.store import every_page, exists, mlflow_client, store_name, unless_absent, unless_present

CHAMPION = "champion"
EXPLANATION = "whybox.run_id"  # the run that holds a version's results
VERDICT = "whybox.verdict"
TRIAL_TAG = "whybox.probe"
PROMOTION_TAG = "whybox.promotion."

log = logging.getLogger("whybox")


@dataclass(frozen=True)
class Entry:
    """A registered version."""

    name: str
    version: int
    tags: dict[str, str]
    created: int  # milliseconds

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"

    @property
    def verdict(self) -> str | None:
        return self.tags.get(VERDICT)

    @property
    def promotions(self) -> list[Promotion]:
        """Who promoted it, when, why and over which other version, oldest first."""
        return [json.loads(value) for key, value in sorted(self.tags.items()) if key.startswith(PROMOTION_TAG)]


def _entry(found: ModelVersion) -> Entry:
    return Entry(found.name, int(found.version), dict(found.tags), found.creation_timestamp)


def effective_uri() -> str:
    """The registry in use. On Databricks, MLflow's default is Unity Catalog."""
    return registry_uri() or re.sub(r"^databricks", "databricks-uc", tracking_uri())


def is_unity_catalog() -> bool:
    return effective_uri().startswith("databricks-uc")


def _search(client: MlflowClient, condition: str) -> list[ModelVersion]:
    return list(every_page(client.search_model_versions, condition, max_results=1000))


def _whole(client: MlflowClient, found: ModelVersion) -> Entry:
    """Unity Catalog's search results lack their tags."""
    return _entry(client.get_model_version(found.name, str(found.version)) if is_unity_catalog() else found)


def require_registry(name: str, run: Run) -> None:
    """Refuse, before any training, a registry that could not hold a version of this run's model."""
    uri = effective_uri()
    if is_unity_catalog():
        _require_catalog(name)
    elif is_server(uri) and uri != tracking_uri():
        _require_shared_files(uri, run)


def _require_catalog(name: str) -> None:
    if name.count(".") != 2 or " " in name:
        raise InputError(f"Unity Catalog cannot name a model {name!r}. Give --name CATALOG.SCHEMA.MODEL.")
    # Its rules for the keys of tags are the server's, so the only way to know is to ask.
    try:
        with mlflow_client() as client:
            unless_present(client.create_registered_model, name)
            client.set_registered_model_tag(name, TRIAL_TAG, "")
            client.delete_registered_model_tag(name, TRIAL_TAG)
    except Unavailable:
        raise
    except WhyboxError as error:
        raise InputError(
            f"This Unity Catalog does not take the model {name!r} with whybox's tags. {error} "
            "Name another registry in MLFLOW_REGISTRY_URI."
        ) from None


def _require_shared_files(uri: str, run: Run) -> None:
    """A registry's server takes files on a disk, or behind a tracking server, only from runs of its own."""
    if local_path(run.artifact_uri) or run.artifact_uri.startswith("mlflow-artifacts:"):
        with mlflow_client():
            if unless_absent(MlflowClient(uri).get_run, run.id) is None:
                raise InputError(
                    f"The registry at {redact(uri)} cannot reach the files of runs in {redact(tracking_uri())}. "
                    "Set MLFLOW_TRACKING_URI to that server, or keep artifacts in storage that both can reach."
                )


def register(name: str, run: Run, tags: dict[str, str], description: str) -> Entry:
    """Make the run's model a version, with its page, in one request."""
    with mlflow_client() as client:
        unless_present(client.create_registered_model, name)
        # An earlier try may have succeeded, and only its answer been lost.
        for earlier in _search(client, f"name = {name!r}"):  # not every registry can search by run
            if earlier.run_id == run.id:
                return _whole(client, earlier)
        tags = {**tags, EXPLANATION: run.id}
        return _entry(
            client.create_model_version(
                name, f"{run.artifact_uri}/model", run.id, tags, description=descriptions.merged("", description)
            )
        )


def attach(entry: Entry, run: Run, tags: dict[str, str], description: str) -> None:
    """Link a run's explanation to a version that was registered elsewhere."""
    with mlflow_client() as client:
        written = client.get_model_version(entry.name, str(entry.version)).description or ""
        link = f"[Open the report]({run.report_path})"
        longest_first = [
            descriptions.merged(written, description),
            descriptions.merged(written, f"{description.splitlines()[0]}\n\n{link}"),
            f"{descriptions.without_ours(written)}\n\n{link}",
        ]
        if text := next((text for text in longest_first if len(text) <= descriptions.MAX_LENGTH), None):
            client.update_model_version(entry.name, str(entry.version), text)
        else:
            log.warning(
                "The description of %s has no room for a link. Its tag %s names the run.", entry.uri, EXPLANATION
            )
    set_tags(entry, {**tags, EXPLANATION: run.id})


def set_tags(entry: Entry, tags: dict[str, str]) -> None:
    with mlflow_client() as client:
        for key, value in tags.items():
            client.set_model_version_tag(entry.name, str(entry.version), key, value)


def aliased(name: str, alias: str = CHAMPION) -> Entry | None:
    with mlflow_client() as client:
        model = unless_absent(client.get_registered_model, name)
        number = model.aliases.get(alias) if model else None
        return None if number is None else _entry(client.get_model_version(name, str(number)))


def versions(name: str) -> list[Entry]:
    """Every version of a model, oldest first."""
    found = _versions_found(name)
    with mlflow_client() as client:
        return [_whole(client, version) for version in found]


def _versions_found(name: str) -> list[ModelVersion]:
    known = []
    if exists(effective_uri()):
        with mlflow_client() as client:
            if unless_absent(client.get_registered_model, name):
                return sorted(_search(client, f"name = {name!r}"), key=lambda found: int(found.version))
            known = [model.name for model in client.search_registered_models(max_results=1000)]
    hint = suggest(name, known) if known else "It holds no models: check WHYBOX_HOME and MLFLOW_TRACKING_URI."
    raise InputError(f"There is no model {name!r} in MLflow at {store_name()}. {hint}")


def made_from(source: str) -> list[Entry]:
    """The versions that were registered from a URI such as models:/MODEL_ID, newest first."""
    if not source.startswith(("models:/", "runs:/")) or is_unity_catalog():
        return []
    with mlflow_client() as client:
        return sorted(map(_entry, _search(client, f"source_path = {source!r}")), key=lambda entry: -entry.created)


def find(name: str, which: int | str) -> Entry:
    """One version: by its number, as "latest", or as the newest in a stage."""
    if str(which).isdecimal() and exists(effective_uri()):
        with mlflow_client() as client:
            if found := unless_absent(client.get_model_version, name, str(which)):
                return _entry(found)
    known = _versions_found(name)
    for found in reversed(known):
        if str(which).lower() in ("latest", (found.current_stage or "none").lower()):
            return find(name, found.version)
    newest = f"Its newest is {known[-1].version}." if known else "It has none yet."
    wanted = which if str(which).isdecimal() or not known else f"in the stage {which!r}"
    raise InputError(f"The model {name!r} has no version {wanted}. {newest}")


def download_uri(entry: Entry) -> str:
    if effective_uri().startswith("databricks"):
        return entry.uri  # only through this URI does MLflow fetch the credentials for its files
    with mlflow_client() as client:
        return str(client.get_model_version_download_uri(entry.name, str(entry.version)))


def resolve(uri: str) -> Entry | None:
    """The version behind models:/NAME/VERSION, /STAGE, /latest or @ALIAS. None for any other kind of URI."""
    match = re.fullmatch(r"models:/([^/]+)([/@])([^/@]+)/?", uri)
    if match is None:
        return None
    name, mark, which = match.groups()
    if mark == "/":
        return find(name, which)
    if exists(effective_uri()) and (entry := aliased(name, which)):
        return entry
    newest = find(name, "latest")
    raise InputError(f"The model {name!r} has no @{which}. Name a version instead, such as {newest.uri}.")
