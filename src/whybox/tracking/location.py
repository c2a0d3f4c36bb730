"""Where MLflow is. It does not import MLflow."""

import os
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from sqlalchemy import URL, make_url

from whybox.system.folders import home_path
from whybox.system.secrets import redact

STORE_LOCK = "store.lock"  # held while a store is made, and left in each WHYBOX_HOME that has one


def tracking_uri() -> str:
    """`mlflow.set_tracking_uri` sets the same variable."""
    return _absolute(os.environ.get("MLFLOW_TRACKING_URI")) or local_uri()


def registry_uri() -> str | None:
    """None unless the user has named one, as `mlflow.set_registry_uri` does."""
    return _absolute(os.environ.get("MLFLOW_REGISTRY_URI"))


def store_key() -> str:
    """The store of this WHYBOX_HOME is not named by its path, which changes when the folder is moved."""
    return "local" if tracking_uri() == local_uri() else redact(tracking_uri())


def _absolute(uri: str | None) -> str | None:
    """MLflow keeps a connection per URI, so a relative one would still name the old folder after a change of folder."""
    if uri and (file := sqlite_file(uri)):
        return make_url(uri).set(database=str(file)).render_as_string()
    return uri or None


def local_database() -> Path:
    return home_path() / "mlflow.db"


def local_uri() -> str:
    return sqlite_uri(local_database())


def sqlite_uri(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def sqlite_file(uri: str) -> Path | None:
    """The file of a URI such as sqlite:///mlflow.db."""
    name = make_url(uri).database if uri.startswith("sqlite:///") else None
    return Path(name).resolve() if name and not name.startswith((":memory:", "file:")) else None


def local_path(location: str) -> Path | None:
    """The folder or file behind a location of artifacts, if it is on this machine."""
    if location.startswith("file:"):
        return Path(url2pathname(urlsplit(location).path))
    return Path(location) if Path(location).is_absolute() else None


def artifact_root(uri: str) -> Path:
    """Where runs in a database keep their files. A WHYBOX_HOME keeps them in itself, from wherever it is named."""
    file = sqlite_file(uri)
    is_home = file and (file.parent.name == ".whybox" or (file.parent / STORE_LOCK).exists())
    return (file.parent if file and is_home else home_path()) / "artifacts"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def is_database(uri: str) -> bool:
    return uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))


def browser_address(uri: str) -> str | None:
    """Where people reach the MLflow UI, which differs from the tracking URI inside a container network."""
    if address := os.environ.get("WHYBOX_MLFLOW_UI_URL"):
        return address.rstrip("/")
    parts = urlsplit(uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}" if is_server(uri) else None
