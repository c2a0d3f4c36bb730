"""Where MLflow is. Light to import."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from whybox.home import home


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or local_uri()


def local_database() -> Path:
    return home() / "mlflow.db"


def local_uri() -> str:
    return f"sqlite:///{local_database()}"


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
