"""The commands that run a flow."""

import logging
import os
import threading
from argparse import Namespace
from typing import Any

from pydantic import SecretStr

from whybox import flows
from whybox.cli.options import config_from
from whybox.conf import example
from whybox.config import Config, load_config
from whybox.core.errors import Unavailable
from whybox.flows.server import LocalServer
from whybox.system.home import home
from whybox.system.secrets import redact

log = logging.getLogger("whybox")


def run(arguments: Namespace) -> dict[str, Any]:
    return _run_flow("run", config=config_from(arguments), out=arguments.out)


def demo(arguments: Namespace) -> dict[str, Any]:
    arguments.source = str(example.CONFIG)
    config = config_from(arguments).model_copy(update={"data": str(home() / example.DATA)})
    server = _prefect_server()
    example.write_data(home())
    return _run_flow("run", server, config=config, out=arguments.out)


def audit(arguments: Namespace) -> dict[str, Any]:
    flags = {key: getattr(arguments, key) for key in ("out", "promote", "first_champion", "junit", "markdown")}
    return _run_flow("audit", config=config_from(arguments), **flags)


def compare(arguments: Namespace) -> dict[str, Any]:
    flags = {key: getattr(arguments, key) for key in ("champion", "challenger", "out", "junit", "markdown")}
    return _run_flow("compare", config=config_from(arguments), **flags)


def explain(arguments: Namespace) -> dict[str, Any]:
    return _run_flow("explain", model_uri=arguments.model, config=config_from(arguments), out=arguments.out)


def why(arguments: Namespace) -> dict[str, Any]:
    config: Config | None = load_config(arguments.config) if arguments.config else None
    parameters = {
        "model_uri": arguments.model,
        "rows": arguments.rows,
        "out": arguments.out,
        "top": arguments.top,
        "reference_rows": arguments.reference_rows or (config and config.reference_rows),
        "read": config and config.read,
    }
    if dask := arguments.dask or (config and config.dask):
        sources = {key: parameters[key] for key in ("rows", "reference_rows") if parameters[key]}
        hidden = {key: SecretStr(source) for key, source in sources.items() if redact(source) != source}
        return _run_flow("why", **parameters | hidden, dask=dask)
    # On one machine there is nothing to orchestrate, so no server is started.
    from whybox.tracking.reasons import write_reasons

    return write_reasons(**parameters)


def _prefect_server() -> LocalServer | None:
    return None if os.environ.get("PREFECT_API_URL") else LocalServer()


def _choose_prefect(server: LocalServer | None) -> LocalServer | None:
    """The temporary server, unless Prefect's settings name one."""
    if server and server.adopt():
        os.environ.setdefault("PREFECT_LOGGING_TO_API_ENABLED", "false")  # nobody reads a temporary server's logs
        log.info("Starting Prefect's temporary server")
        return server
    os.environ.setdefault("PREFECT_LOGGING_EXTRA_LOGGERS", "whybox")
    return None


def _run_flow(name: str, server: LocalServer | None = None, **parameters: Any) -> dict[str, Any]:
    server = server or _prefect_server()
    # While the server starts on one core, the other checks the input, imports, and makes the store.
    source = parameters["config"].data if "config" in parameters else parameters["rows"]
    if isinstance(source, str) and "://" not in source:
        from whybox.data.sources import list_files

        list_files(source)
    from whybox.tracking.readiness import require_place
    from whybox.tracking.store import connect, require_answer

    require_answer()
    stores = name in ("run", "audit", "explain")
    if stores:
        require_place()
    server = _choose_prefect(server)
    flow = getattr(flows, name)
    if stores:
        connect()
    if server:
        server.wait()
    else:
        require_prefect()
    if stores:
        from whybox.report.page import vega_bundle

        threading.Thread(target=vega_bundle).start()  # reading and validating leave a core free
    summary: dict[str, Any] = flow(**parameters)
    return summary


def require_prefect() -> None:
    from prefect import get_client

    with get_client(httpx_settings={"timeout": 10}, sync_client=True) as client:
        if error := client.api_healthcheck():
            address = redact(str(client.api_url).rstrip("/"))
            raise Unavailable(
                f"Cannot reach Prefect at {address} ({error}). Start it, or unset PREFECT_API_URL, "
                "in the environment or in Prefect's profile."
            )
