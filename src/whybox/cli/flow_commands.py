"""The commands that run a flow, once or on a schedule."""

import logging
import os
import signal
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import SecretStr

from whybox import flows
from whybox.cli.local_server import LocalServer
from whybox.cli.local_ui import served_beside
from whybox.cli.options import config_from
from whybox.conf import example
from whybox.config import Config, load_config
from whybox.core.errors import InputError, Unavailable, suggest
from whybox.core.summary_types import MonitorSummary, Summary, WhySummary
from whybox.models.settings import BASELINE
from whybox.system import environment
from whybox.system.folders import home
from whybox.system.secrets import redact
from whybox.tracking.location import browser_address, tracking_uri
from whybox.tracking.ui_address import REGISTRY_PAGE, address_at

log = logging.getLogger("whybox")


def run(arguments: Namespace) -> Summary:
    return _run_flow("run", config=config_from(arguments), out=arguments.out)


def demo(arguments: Namespace) -> Summary:
    arguments.source = str(example.CONFIG)
    config = config_from(arguments).model_copy(update={"data": str(home() / example.DATA)})
    server = _prefect_server()
    example.write_data(home())
    return _run_flow("run", server, config=config, out=arguments.out)


def audit(arguments: Namespace) -> Summary:
    flags = {key: getattr(arguments, key) for key in ("out", "promote", "first_champion", "junit", "markdown", "model")}
    return _run_flow("audit", config=config_from(arguments), **flags)


def compare(arguments: Namespace) -> Summary:
    flags = {key: getattr(arguments, key) for key in ("champion", "challenger", "out", "junit", "markdown")}
    return _run_flow("compare", config=config_from(arguments), **flags)


def explain(arguments: Namespace) -> Summary:
    return _run_flow("explain", model_uri=arguments.model, config=config_from(arguments), out=arguments.out)


def why(arguments: Namespace) -> WhySummary:
    config: Config | None = load_config(arguments.config) if arguments.config else None
    parameters = {
        "model_uri": arguments.model,
        "rows": arguments.rows,
        "out": arguments.out,
        "top": arguments.top,
        "reference_rows": arguments.reference_rows or (config and config.reference_rows),
        "read": config and config.read,
        **{key: getattr(arguments, key) for key in ("counterfactual", "to", "fixed")},
    }
    if dask := arguments.dask or (config and config.dask):
        return _run_flow("why", **_with_hidden_urls(parameters, "rows", "reference_rows", "out"), dask=dask)
    # On one machine there is nothing to orchestrate, so no server is started.
    from whybox.pipeline.reasons import write_reasons

    return write_reasons(**parameters)


def monitor(arguments: Namespace) -> MonitorSummary:
    if not (arguments.rows or arguments.config):
        raise InputError("Name the rows to monitor, or a --config whose `data` names them.")
    flags = {key: getattr(arguments, key) for key in ("rows", "reference_rows", "out", "dask")}
    config = load_config(arguments.config) if arguments.config else None
    flags = _with_hidden_urls(flags, "rows", "reference_rows")
    return _run_flow("monitor", model_uri=arguments.model, config=config, **flags)


def _with_hidden_urls(parameters: dict[str, Any], *keys: str) -> dict[str, Any]:
    sources = {key: parameters[key] for key in keys if parameters[key]}
    return parameters | {key: SecretStr(source) for key, source in sources.items() if redact(source) != source}


def _scheduled(arguments: Namespace, name: str) -> tuple[str, dict[str, Any]]:
    """The flow and its parameters. They name the config by its path, so that no secret reaches Prefect."""
    given, rows = {"config": str(Path(arguments.source).resolve()), "skip_unchanged": True}, arguments.monitor
    if rows is None:
        return "audit", given | {"promote": arguments.promote, "first_champion": arguments.first_champion}
    if arguments.promote or arguments.first_champion:
        raise InputError("--monitor makes no version to promote. Schedule the audit with a command of its own.")
    if redact(rows) != rows:
        raise InputError(
            "Prefect would store the secret in that URL. Make it the config's `data`, and give --monitor alone."
        )
    rows = str(Path(rows).absolute()) if rows and "://" not in rows else rows
    return "monitor", given | {"model_uri": f"models:/{name}@champion", "rows": rows or None}


def schedule(arguments: Namespace) -> dict[str, str]:
    name = load_config(Path(arguments.source).resolve()).model_name
    flow, parameters = _scheduled(arguments, name)
    try:
        ZoneInfo(arguments.timezone)
    except ZoneInfoNotFoundError, ValueError:
        hint = suggest(arguments.timezone, sorted(available_timezones()))
        raise InputError(f"There is no time zone {arguments.timezone!r}. {hint}") from None
    environment.prepare_schedule(home())
    server = _prefect_server(scheduling=True, port=arguments.port)
    server = server if server and server.activate() else None
    from whybox.flows.scheduling import cron_schedule, serve

    when = cron_schedule(arguments.cron, arguments.timezone)
    with ExitStack() as servers:
        if server:
            server.wait()
            log.info("The Prefect UI is at %s", server.address)
            if not browser_address(tracking_uri()):  # the links on Prefect's pages lead there
                port = servers.enter_context(served_beside())
                log.info("The models will be at %s/%s", address_at(port), REGISTRY_PAGE)
        else:
            _require_prefect()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        serve(getattr(flows, flow), name, parameters, when, now=arguments.now)
    return {"name": name}


def _prefect_server(scheduling: bool = False, port: int = 0) -> LocalServer | None:
    return None if os.environ.get("PREFECT_API_URL") else LocalServer(scheduling, port)


def _choose_prefect(server: LocalServer | None) -> LocalServer | None:
    """The temporary server, unless Prefect's settings name one."""
    if server and server.activate():
        environment.set_defaults(PREFECT_LOGGING_TO_API_ENABLED="false")  # nobody reads a temporary server's logs
        log.info("Starting Prefect's temporary server")
        return server
    environment.set_defaults(PREFECT_LOGGING_EXTRA_LOGGERS="whybox")
    return None


def _run_flow(name: str, server: LocalServer | None = None, /, **parameters: Any) -> Any:
    """`name` is one of `whybox.flows`, which imports Prefect only when the flow is asked for."""
    server = server or _prefect_server()
    # While the server starts on one core, the other checks the input, imports, and makes the store.
    source = parameters.get("rows") or parameters["config"].data
    if isinstance(source, str) and "://" not in source:
        from whybox.data.sources import list_files

        list_files(source)
    if name in ("run", "audit") and not parameters.get("model") and _has_trees(parameters["config"]):
        from whybox.trees.warming import compile_aside

        compile_aside()
    from whybox.tracking.store import connect, require_answer, require_place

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
        _require_prefect()
    return flow(**parameters)


def _has_trees(config: Config) -> bool:
    return any(model.name not in (BASELINE, "linear") and model.encoding != "linear" for model in config.models)


def _require_prefect() -> None:
    from prefect import get_client

    with get_client(httpx_settings={"timeout": 10}, sync_client=True) as client:
        if error := client.api_healthcheck():
            address = redact(str(client.api_url).rstrip("/"))
            raise Unavailable(
                f"Cannot reach Prefect at {address} ({error}). Start it, or unset PREFECT_API_URL, "
                "in the environment or in Prefect's profile."
            )
