"""A Prefect server on loopback that cannot outlive the command that started it.

Prefect's own temporary server starts only once Prefect is imported, and is orphaned by SIGTERM and SIGKILL. This one
starts while the command is still importing, and ends when the pipe from its parent closes, however that comes about.
"""

import asyncio
import atexit
import gc
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from whybox.core.errors import WhyboxError
from whybox.system import environment
from whybox.system.children import end_with_parent, start_module
from whybox.system.folders import home_or_temporary

STOP_SECONDS = 20  # for storing the last events
ELSEWHERE = "elsewhere"


class LocalServer:
    """Starts at once. Only a `scheduling` one fires schedules and has a UI."""

    def __init__(self, scheduling: bool = False, port: int = 0) -> None:
        environment.bypass_proxy_for_loopback()
        self.folder = home_or_temporary("prefect")
        self.log = self.folder / "server.log"
        self.address = ""
        arguments = [str(self.folder), str(port), "scheduling" if scheduling else "temporary"]
        with self.log.open("ab") as log:
            self.process = start_module(__name__, *arguments, stdout=subprocess.PIPE, stderr=log)
        atexit.register(self.stop)  # runs after Prefect has sent its last events

    def activate(self) -> bool:
        """Point Prefect at this server, unless the user's own settings name one. Call it before importing Prefect."""
        self.address = self._next_line()
        if self.address == ELSEWHERE:
            self.stop()
            return False
        environment.override(PREFECT_HOME=str(self.folder), PREFECT_API_URL=f"{self.address}/api")
        return True

    def wait(self) -> None:
        self._next_line()

    def stop(self) -> None:
        if self.process.returncode is None:
            self.process.communicate("\n")

    def _next_line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline().strip():
            return str(line)
        last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise WhyboxError(f"The local Prefect server did not start: {last}. Its log is {self.log}.")


def _users_own_server(variables: dict[str, str]) -> str | None:
    """What Prefect's profiles, prefect.toml, pyproject.toml or .env name. Asked here, where Prefect is loaded first."""
    from prefect.settings import Settings

    with environment.replaced(variables):
        return Settings().api.url


async def _store_last_events(server: Any) -> None:
    """The states of tasks arrive as events, which wait in memory until a service has written them."""
    from prefect.server.utilities.messaging.memory import Topic

    queues = [subscription._queue for subscription in Topic.by_name("events")._subscriptions]
    while server.server_state.tasks or not all(queue.empty() for queue in queues):
        await asyncio.sleep(0.01)
    await server.lifespan.shutdown()  # the services write what they hold as they stop


def _serve(folder: Path, port: int, scheduling: bool) -> None:
    before_ending: list[Callable[[], Any]] = []
    end_with_parent(before_ending)
    listener = socket.create_server(("127.0.0.1", port))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    parent, sys.stdout = sys.stdout, sys.stderr

    gc.disable()  # importing makes millions of objects and no garbage
    from whybox.tracking.location import sqlite_uri

    given = dict(os.environ)
    environment.override(
        PREFECT_HOME=str(folder),
        PREFECT_API_URL=f"{address}/api",
        PREFECT_UI_ENABLED=str(scheduling),
        PREFECT_UI_STATIC_DIRECTORY=str(folder / "ui"),
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_API_BLOCKS_REGISTER_ON_START=str(scheduling),
        # Only to see whether blocks need registering, it would import every integration, and Dask with them.
        PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION=str(scheduling),
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="ERROR",
        # The default puts the path into a URL as it is, which breaks on a % or ? in it.
        PREFECT_SERVER_DATABASE_DRIVER="sqlite+aiosqlite",
        PREFECT_SERVER_DATABASE_NAME=sqlite_uri(folder / "prefect.db").removeprefix("sqlite:///"),
        # One write per event falls behind, and the command would have to wait for it at the end.
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE="100",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
    )
    if _users_own_server(given):
        print(ELSEWHERE, file=parent, flush=True)
        return
    print(address, file=parent, flush=True)
    import uvicorn
    from prefect.server.api.server import create_app

    from whybox.cli.prefect_tables import make_tables

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # One at a time, since the first makes the tables. If it was killed while doing so, start afresh.
            with FileLock(folder / "start.lock"):
                unfinished = folder / "prefect.db.unfinished"
                if unfinished.exists() or not (folder / "prefect.db").exists():
                    unfinished.touch()
                    for ending in ("", "-wal", "-shm"):
                        (folder / f"prefect.db{ending}").unlink(missing_ok=True)
                    make_tables(folder / "prefect.db")
                await super().startup(sockets)
                if not self.started:
                    sys.exit(1)
                unfinished.unlink(missing_ok=True)
            loop = asyncio.get_running_loop()
            before_ending.append(
                lambda: asyncio.run_coroutine_threadsafe(_store_last_events(self), loop).result(STOP_SECONDS)
            )
            gc.freeze()
            gc.enable()
            print("ready", file=parent, flush=True)

    app = create_app(ephemeral=not scheduling)
    Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "scheduling")
