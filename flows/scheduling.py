"""Serving a flow on a schedule."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from prefect import Flow, get_client
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from whybox.core.errors import InputError

log = logging.getLogger("whybox")


def cron_schedule(cron: str, timezone: str) -> Schedule:
    try:
        return Cron(cron, timezone=timezone)
    except ValueError:
        raise InputError(f'{cron!r} is not a cron expression. For Mondays at six, write "0 6 * * 1".') from None


def serve(flow: Flow[..., Any], name: str, parameters: dict[str, Any], when: Schedule, *, now: bool) -> None:
    """Serve until interrupted."""
    runner = Runner(name=f"whybox-{name}", pause_on_shutdown=True, limit=1)
    deployment = runner.add_flow(
        flow,
        name=name,
        schedule=when,
        # The server holds this limit, so it also binds a second process that serves the same model.
        concurrency_limit=1,
        parameters=parameters,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    if now:
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(deployment)
    log.info("Serving %s/%s at %r (%s). Ctrl-C stops it.", flow.name, name, when.cron, when.timezone)
    with suppress(KeyboardInterrupt):
        asyncio.run(runner.start())
