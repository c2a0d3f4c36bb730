"""The connection to MLflow, and what its failures mean."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import requests
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.exceptions import MlflowException

from whybox.errors import Unavailable, WhyboxError
from whybox.home import home
from whybox.secrets import redact
from whybox.tracking.location import is_database, is_server, local_database, local_uri, tracking_uri

Found = TypeVar("Found")
PATIENCE = 7  # seconds for a first answer
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")


@contextmanager
def mlflow_client() -> Iterator[MlflowClient]:
    """A client whose failures come out as whybox's own errors, without secrets."""
    uri = tracking_uri()
    try:
        yield _connect(uri)
    except (MlflowException, requests.RequestException, sqlalchemy.exc.SQLAlchemyError) as error:
        passing = not isinstance(error, MlflowException) or error.get_http_status_code() in (429, 500, 502, 503, 504)
        cause = " ".join(redact(str(error)).split())[:400]
        if passing:
            raise Unavailable(f"MLflow at {redact(uri)} is not answering: {cause}") from None
        raise WhyboxError(f"MLflow at {redact(uri)} refused a request: {cause}") from None


def connect() -> None:
    """Open the store now, making it if it is new."""
    with mlflow_client():
        return


@cache
def _connect(uri: str) -> MlflowClient:
    if not is_database(uri):
        return MlflowClient(uri)
    # The first client makes the tables, and processes that do so together crash.
    with FileLock(home() / "store.lock"):
        if uri == local_uri() and not local_database().exists():
            _create_local_store()
        client = MlflowClient(uri)
        client.search_registered_models(max_results=1)
    return client


def _create_local_store() -> None:
    """Made aside and then moved, so a kill cannot leave half a schema, and its many steps need not be synced."""
    with TemporaryDirectory(dir=home(), ignore_cleanup_errors=True) as aside:
        draft, whole = Path(aside, "draft.db"), Path(aside, "whole.db")

        def unsynced(connection: Any, _: Any) -> None:
            if isinstance(connection, sqlite3.Connection) and connection.execute("PRAGMA database_list").fetchone()[
                2
            ] == str(draft):
                connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

        sqlalchemy.event.listen(sqlalchemy.Pool, "connect", unsynced)
        try:
            MlflowClient(f"sqlite:///{draft}").search_experiments(max_results=1)
        finally:
            sqlalchemy.event.remove(sqlalchemy.Pool, "connect", unsynced)
        # MLflow keeps the draft open, so a copy is moved.
        with closing(sqlite3.connect(draft)) as source, closing(sqlite3.connect(whole)) as copy:
            source.backup(copy)
        whole.replace(local_database())


def require_answer() -> None:
    """Fail within seconds when a remote MLflow is down, whether it refuses connections or never answers."""
    uri = tracking_uri()
    if uri.startswith("sqlite") or not (is_server(uri) or is_database(uri)):
        return
    answer: Future[Any] = Future()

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
        answer.result(PATIENCE)
    except Exception as error:  # noqa: BLE001
        cause = " ".join(redact(str(error)).split())[:300] or f"no answer within {PATIENCE} s"
        raise Unavailable(
            f"Cannot reach MLflow at {redact(uri)} ({cause}). Start it, or correct MLFLOW_TRACKING_URI."
        ) from None


def unless_absent(get: Callable[..., Found], *names: Any) -> Found | None:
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


def download(artifact_uri: str, folder: Path) -> Path:
    with mlflow_client() as client:
        uri = client.tracking_uri
        return Path(download_artifacts(artifact_uri, dst_path=str(folder), tracking_uri=uri))
