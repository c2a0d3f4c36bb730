"""The store in use: connecting to it, what its failures mean, and serving its UI."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import requests
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.exceptions import MlflowException

from whybox.core.errors import InputError, Unavailable, WhyboxError
from whybox.system import environment
from whybox.system.folders import home, home_path, is_writable
from whybox.system.secrets import redact
from whybox.tracking import sqlite_store
from whybox.tracking.location import (
    STORE_LOCK,
    artifact_root,
    is_database,
    is_server,
    local_path,
    registry_uri,
    sqlite_file,
    tracking_uri,
)

ANSWER_SECONDS = 7  # for a first answer
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
_DAMAGED = "is damaged. Restore it from a backup."
# MLflow reports these as it does an outage, but no retry can help. Only their wording tells them apart.
_LASTING = {
    "out-of-date database schema": (
        "has the schema of another MLflow version. Back it up and run `mlflow db upgrade {uri}`, or, "
        "if a newer MLflow wrote it, install that."
    ),
    "readonly database": "is read-only. Make it writable, or work on a copy of its folder.",
    "unable to open database file": "cannot be opened. Check its path and permissions.",
    "file is not a database": _DAMAGED,
    "database disk image is malformed": _DAMAGED,
    "malformed database schema": _DAMAGED,
    "database or disk is full": "cannot be written. The disk is full. Free some space.",
}


@contextmanager
def mlflow_client() -> Iterator[MlflowClient]:
    """A client whose failures come out as whybox's own errors, without secrets."""
    registry = registry_uri()
    if registry and registry.startswith("uc:"):
        raise InputError(
            "MLflow's client for open-source Unity Catalog has no tags or aliases, and whybox needs both. "
            "Unset MLFLOW_REGISTRY_URI, or name an MLflow server in it."
        )
    with _calling_mlflow():
        yield _connect(sqlite_store.opened(tracking_uri()), registry and sqlite_store.opened(registry))


@contextmanager
def _calling_mlflow() -> Iterator[None]:
    environment.prepare_mlflow()
    try:
        yield
    except (MlflowException, requests.RequestException, sqlalchemy.exc.SQLAlchemyError, sqlite3.Error) as error:
        cause = " ".join(redact(str(error)).split())
        for wording, meaning in _LASTING.items():
            if wording in cause:
                advice = meaning.format(uri=redact(tracking_uri()))
                raise WhyboxError(f"The database of MLflow at {store_name()} {advice}") from None
        if not isinstance(error, MlflowException) or error.get_http_status_code() in (429, 500, 502, 503, 504):
            raise Unavailable(f"MLflow at {store_name()} is not answering: {cause[:400]}") from None
        raise WhyboxError(f"MLflow at {store_name()} refused a request: {cause[:400]}") from None


def store_name() -> str:
    """The store in use, for a message."""
    tracking, registry = tracking_uri(), registry_uri()
    return redact(tracking) + (f" (registry: {redact(registry)})" if registry not in (None, tracking) else "")


def connect() -> None:
    """Open the store now, making it if it is new."""
    with mlflow_client():
        return


def exists(uri: str) -> bool:
    """False for a SQLite store that has yet to be made. Looking for a model must not make one."""
    file = sqlite_file(uri)
    return file is None or file.exists()


@cache
def _connect(tracking: str, registry: str | None) -> MlflowClient:
    file = sqlite_file(tracking)
    if not is_database(tracking) or (file and file.stat().st_size) or not is_writable(home_path()):
        return MlflowClient(tracking, registry)
    # The first client makes the tables, and processes that do so together crash.
    with FileLock(home() / STORE_LOCK):
        return MlflowClient(tracking, registry)


def require_answer() -> None:
    """Fail within seconds when a remote MLflow is down, whether it refuses connections or never answers."""
    for variable, uri in {"MLFLOW_TRACKING_URI": tracking_uri(), "MLFLOW_REGISTRY_URI": registry_uri()}.items():
        if uri and not uri.startswith("sqlite") and (is_server(uri) or is_database(uri)):
            _require_answer_from(uri, variable)


def _require_answer_from(uri: str, variable: str) -> None:
    environment.prepare_mlflow()
    answer: Future[object] = Future()

    def ask() -> None:
        try:
            if is_server(uri):
                answer.set_result(MlflowClient(uri).search_experiments(max_results=1))
            else:
                answer.set_result(sqlalchemy.create_engine(uri).connect().close())
        except Exception as error:  # noqa: BLE001  (raised again in the caller's thread)
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        answer.result(ANSWER_SECONDS)
    except Exception as error:  # noqa: BLE001
        cause = " ".join(redact(str(error)).split())[:300] or f"no answer within {ANSWER_SECONDS} s"
        raise Unavailable(f"Cannot reach MLflow at {redact(uri)} ({cause}). Start it, or correct {variable}.") from None


def require_writable() -> None:
    for uri in filter(None, [tracking_uri(), registry_uri()]):
        if file := sqlite_file(uri):
            sqlite_store.require_writable(file)


def require_place() -> None:
    """Refuse, before any training, a store or a WHYBOX_HOME that could not take the result."""
    require_writable()
    if not is_writable(home_path()):
        raise WhyboxError(f"{home_path()} is read-only. Make it writable, or name another folder in WHYBOX_HOME.")


def serve_ui(port: int) -> None:
    """On loopback, until a signal stops it."""
    from mlflow.cli import server

    environment.override(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    options = {
        "--backend-store-uri": sqlite_store.opened(tracking_uri()),
        "--registry-store-uri": sqlite_store.opened(registry_uri() or tracking_uri()),
        "--artifacts-destination": artifact_root(tracking_uri()).as_uri(),
        "--host": "127.0.0.1",
        "--port": port,
        "--workers": 1,
        "--uvicorn-opts": "--log-level warning",
    }
    # In this process, since a URI may hold a password and another's arguments would be public.
    server.main([f"{option}={value}" for option, value in options.items()], standalone_mode=False)


def unless_absent[Found](get: Callable[..., Found], *names: Any) -> Found | None:
    try:
        return get(*names)
    except MlflowException as error:
        if error.error_code in _ABSENT:
            return None
        raise


def unless_present(create: Callable[..., Any], *arguments: Any) -> None:
    """Create something that another run may be creating at the same moment."""
    try:
        create(*arguments)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def every_page(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    token = None
    while True:
        page = search(*arguments, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


def download(location: str, folder: Path) -> Path:
    with _calling_mlflow():
        stores = {"tracking_uri": tracking_uri(), "registry_uri": registry_uri()}
        return Path(download_artifacts(location, dst_path=str(folder), **stores))


def names_in(location: str) -> set[str]:
    """The files and folders directly inside a folder of artifacts. Empty if there is no such folder."""
    if folder := local_path(location):
        return {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    with _calling_mlflow():
        found = unless_absent(lambda: list_artifacts(location, tracking_uri=tracking_uri()))
        return {file.path.rpartition("/")[2] for file in found or []}
