"""The commands that work on the MLflow store alone. Each imports MLflow only once it has checked its arguments."""

import logging
import webbrowser
from argparse import Namespace
from pathlib import Path

from whybox.cli import local_ui
from whybox.core.errors import InputError
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import HistorySummary, PromoteSummary
from whybox.system.folders import home, home_path, is_writable
from whybox.system.secrets import redact
from whybox.tracking.location import browser_address, is_server, sqlite_file, tracking_uri
from whybox.tracking.ui_address import REGISTRY_PAGE, address_at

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
    uri, may_open = tracking_uri(), not arguments.no_browser and local_ui.has_browser()
    if is_server(uri):
        return _served_elsewhere(str(browser_address(uri)), may_open)
    if (file := sqlite_file(uri)) and not file.exists():
        raise InputError(
            f"There is no store at {file}. Run `whybox ui` in the folder where you ran whybox, or set WHYBOX_HOME or "
            "MLFLOW_TRACKING_URI. `whybox demo` makes a store to look at."
        )
    with local_ui.ui_port(arguments.port) as (port, is_served):
        if is_served:
            return _served_elsewhere(address_at(port), may_open)
        from whybox.tracking import store

        store.require_answer()
        store.connect()
        page = f"{address_at(port)}/{REGISTRY_PAGE}"
        log.info("Serving the store %s", store.store_name())
        log.info("Its models will be at %s (Ctrl-C stops it)", page)
        if may_open:
            local_ui.open_when_served(page, port)
        store.serve_ui(port)
    return {"url": None, "registry": None, "tracking_uri": redact(uri)}


def _served_elsewhere(address: str, may_open: bool) -> dict[str, str | None]:
    page = f"{address}/{REGISTRY_PAGE}"
    if may_open:
        webbrowser.open(page)
    return {"url": address, "registry": page, "tracking_uri": redact(tracking_uri())}
