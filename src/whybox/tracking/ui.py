"""MLflow's UI for the store in use."""

import logging
import os

from mlflow.cli import server

from whybox.tracking import database
from whybox.tracking.location import artifact_root, registry_uri, tracking_uri
from whybox.tracking.store import connect

log = logging.getLogger("whybox")


def serve_ui(port: int) -> None:
    """On loopback, until a signal stops it."""
    connect()
    log.info("The MLflow UI is starting at http://127.0.0.1:%d (Ctrl-C stops it)", port)
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    options = {
        "--backend-store-uri": database.opened(tracking_uri()),
        "--registry-store-uri": database.opened(registry_uri() or tracking_uri()),
        "--artifacts-destination": artifact_root(tracking_uri()).as_uri(),
        "--host": "127.0.0.1",
        "--port": port,
        "--workers": 1,
        "--uvicorn-opts": "--log-level warning",
    }
    # In this process, since a URI may hold a password and another's arguments would be public.
    server.main([f"{option}={value}" for option, value in options.items()], standalone_mode=False)
