"""Model versions, and the page that each has in the MLflow UI."""

import re
from dataclasses import dataclass
from typing import Any

from whybox.errors import InputError, suggest
from whybox.secrets import redact
from whybox.tracking.runs import Run
from whybox.tracking.store import mlflow_client, unless_absent, unless_present

CHAMPION = "champion"
EXPLANATION = "whybox.run_id"  # the run that holds a version's results
# Markdown that shows as nothing. What stands outside these two lines is a person's.
OPENING, CLOSING = "[//]: # (whybox rewrites from here)", "[//]: # (whybox rewrites up to here)"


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
        return self.tags.get("whybox.verdict")


def _entry(found: Any) -> Entry:
    return Entry(found.name, int(found.version), dict(found.tags), found.creation_timestamp)


def register(name: str, run: Run, tags: dict[str, str], description: str) -> Entry:
    """Make the run's model a version, with its page, in one request."""
    with mlflow_client() as client:
        unless_present(client.create_registered_model, name)
        # An earlier try may have succeeded, and only its answer been lost.
        earlier = client.search_model_versions(f"run_id = '{run.id}'")
        if earlier:
            return _entry(earlier[0])
        tags = {**tags, EXPLANATION: run.id}
        return _entry(
            client.create_model_version(
                name, f"{run.artifact_uri}/model", run.id, tags, description=merge_description("", description)
            )
        )


def attach(entry: Entry, run: Run, tags: dict[str, str], description: str) -> None:
    """Link a run's explanation to a version that was registered elsewhere."""
    with mlflow_client() as client:
        written = client.get_model_version(entry.name, str(entry.version)).description or ""
        client.update_model_version(entry.name, str(entry.version), merge_description(written, description))
        for key, value in {**tags, EXPLANATION: run.id}.items():
            client.set_model_version_tag(entry.name, str(entry.version), key, value)


def merge_description(written: str, ours: str) -> str:
    block = f"{OPENING}\n\n{ours.strip()}\n\n{CLOSING}"
    before, opened, rest = written.partition(OPENING)
    _, closed, after = rest.partition(CLOSING)
    if opened and closed:
        return before + block + after
    return f"{written.replace(OPENING, '').replace(CLOSING, '')}\n\n{block}".lstrip("\n")


def aliased(name: str, alias: str = CHAMPION) -> Entry | None:
    with mlflow_client() as client:
        model = unless_absent(client.get_registered_model, name)
        number = model.aliases.get(alias) if model else None
        return None if number is None else _entry(client.get_model_version(name, str(number)))


def versions(name: str) -> list[Entry]:
    """Every version of a model, oldest first."""
    with mlflow_client() as client:
        if unless_absent(client.get_registered_model, name) is None:
            known = [model.name for model in client.search_registered_models(max_results=1000)]
            hint = suggest(name, known) if known else "It holds no models: check WHYBOX_HOME and MLFLOW_TRACKING_URI."
            raise InputError(f"There is no model {name!r} in MLflow at {redact(client.tracking_uri)}. {hint}")
        found: list[Entry] = []
        token = None
        while True:
            page = client.search_model_versions(f"name = {name!r}", max_results=1000, page_token=token)
            found += map(_entry, page)
            if not (token := page.token):
                return sorted(found, key=lambda entry: entry.version)


def find(name: str, number: int | str) -> Entry:
    """One version, by number or as "latest"."""
    if str(number).isdecimal():
        with mlflow_client() as client:
            if found := unless_absent(client.get_model_version, name, str(number)):
                return _entry(found)
    known = versions(name)
    if known and str(number).lower() == "latest":
        return known[-1]
    newest = f"Its newest is {known[-1].version}." if known else "It has none yet."
    raise InputError(f"The model {name!r} has no version {number}. {newest}")


def resolve(uri: str) -> Entry | None:
    """The version behind models:/NAME/VERSION or models:/NAME@ALIAS. None for any other kind of URI."""
    match = re.fullmatch(r"models:/([^/]+)([/@])([^/@]+)", uri)
    if match is None:
        return None
    name, mark, which = match.groups()
    if mark == "/":
        return find(name, which)
    if entry := aliased(name, which):
        return entry
    newest = find(name, "latest")
    raise InputError(f"The model {name!r} has no @{which}. Name a version instead, such as {newest.uri}.")
