"""The commands that work on the MLflow store alone. Each imports MLflow only once it has checked its arguments."""

import logging
import socket
from argparse import Namespace
from pathlib import Path

from whybox.core.errors import InputError
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import HistorySummary, PromoteSummary
from whybox.system.folders import home, home_path, is_writable
from whybox.tracking.location import browser_address, is_server, tracking_uri

log = logging.getLogger("whybox")


def promote(arguments: Namespace) -> PromoteSummary:
    from whybox.tracking import promotion

    return promotion.promote(arguments.name, arguments.version, arguments.reason)


def history(arguments: Namespace) -> HistorySummary:
    if arguments.out and Path(arguments.out).suffix not in (".svg", ".png", ".html"):
        raise InputError(f"--out {arguments.out!r} must end in .svg, .png or .html.")
    from whybox.tracking import results, store

    store.require_answer()
    found, chart = results.history(arguments.name), None
    has_place = arguments.out or is_writable(home_path() / "history.svg")
    if has_place and any(version["score"] is not None for version in found.versions):
        file = Path(arguments.out or home() / "history.svg")
        file.parent.mkdir(parents=True, exist_ok=True)
        found.plot().save(file, inline=file.suffix == ".html")
        chart = str(file)
    return {"format_version": FORMAT_VERSION, "name": found.name, "versions": found.versions, "chart": chart}


def ui(arguments: Namespace) -> dict[str, str | None]:
    if is_server(uri := tracking_uri()):
        return {"url": browser_address(uri)}
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {arguments.port} ({error}). Give another with --port.") from None
    from whybox.tracking import store

    store.connect()
    log.info("The MLflow UI is starting at http://127.0.0.1:%d (Ctrl-C stops it)", arguments.port)
    store.serve_ui(arguments.port)
    return {"url": None}
