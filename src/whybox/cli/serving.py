"""The commands that keep running."""

import logging
import os
import signal
import socket
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, NoReturn
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from whybox.errors import InputError, suggest
from whybox.home import home
from whybox.tracking.location import browser_address, is_server, tracking_uri

log = logging.getLogger("whybox")


def ui(arguments: Namespace) -> dict[str, Any]:
    uri = tracking_uri()
    if not is_server(uri):
        _become_mlflow_server(uri, arguments.port)
    return {"url": browser_address(uri)}


def _become_mlflow_server(uri: str, port: int) -> NoReturn:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port} ({error}). Give another with --port.") from None
    from whybox.tracking.store import connect

    connect()
    log.info("The MLflow UI is starting at http://127.0.0.1:%d (Ctrl-C stops it)", port)
    # Through the environment, since a database URI may hold a password and arguments are public.
    os.environ |= {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    options += ["--artifacts-destination", str(home("artifacts")), "--uvicorn-opts", "--log-level warning"]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "mlflow", "server", *options])


def schedule(arguments: Namespace) -> dict[str, Any]:
    from whybox.cli.pipeline import require_prefect
    from whybox.config import load_config
    from whybox.flows.server import LocalServer

    path = Path(arguments.source).resolve()
    name = load_config(path).model_name
    try:
        ZoneInfo(arguments.timezone)
    except (ZoneInfoNotFoundError, ValueError):
        hint = suggest(arguments.timezone, sorted(available_timezones()))
        raise InputError(f"There is no time zone {arguments.timezone!r}. {hint}") from None
    # Each run is a process of its own, and takes these with it.
    os.environ["WHYBOX_HOME"] = str(home())
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "whybox")
    # A service's log should say when each run starts and how it ends.
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "INFO"
    os.environ.setdefault("PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL", "WARNING")
    server = None if os.environ.get("PREFECT_API_URL") else LocalServer(scheduling=True, port=arguments.port)
    from whybox.flows.scheduling import cron_schedule, serve

    when = cron_schedule(arguments.cron, arguments.timezone)
    if server:
        server.wait()
        log.info("The Prefect UI is at %s", server.address)
    else:
        require_prefect()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(name, path, when, promote=arguments.promote, first_champion=arguments.first_champion, now=arguments.now)
    return {"name": name}
