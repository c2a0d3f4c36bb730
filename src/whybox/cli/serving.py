"""The commands that keep running."""

import logging
import os
import signal
import socket
from argparse import Namespace
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from whybox.core.errors import InputError, suggest
from whybox.system.home import home
from whybox.tracking.location import browser_address, is_server, tracking_uri

log = logging.getLogger("whybox")


def ui(arguments: Namespace) -> dict[str, Any]:
    uri = tracking_uri()
    if is_server(uri):
        return {"url": browser_address(uri)}
    _serve_mlflow(arguments.port)
    return {"url": None}


def _serve_mlflow(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port} ({error}). Give another with --port.") from None
    from whybox.tracking.ui import serve_ui

    serve_ui(port)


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
    server = server if server and server.adopt() else None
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
