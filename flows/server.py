"""A Prefect server on loopback that cannot outlive the command that started it.

Prefect's own temporary server starts only once Prefect is imported, and is orphaned by SIGTERM and SIGKILL. This one
starts while the command is still importing, and ends when the pipe from its parent closes, however that comes about.
"""

import atexit
import gc
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from filelock import FileLock

from whybox.errors import WhyboxError
from whybox.home import home


class LocalServer:
    """Starts at once, and points `PREFECT_API_URL` at itself. Only a `scheduling` one fires schedules and has a UI."""

    def __init__(self, scheduling: bool = False, port: int = 0) -> None:
        folder = home("prefect")
        os.environ["PREFECT_HOME"] = str(folder)
        self.log = folder / "server.log"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(port), "scheduling" if scheduling else "temporary"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # so that it is still there to record a Ctrl-C
            )
        atexit.register(self.stop)  # runs after Prefect has sent its last events
        self.address = self._next_line()
        os.environ["PREFECT_API_URL"] = f"{self.address}/api"

    def wait(self) -> None:
        self._next_line()

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    def _next_line(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline().strip():
            return str(line)
        last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise WhyboxError(f"The local Prefect server did not start: {last}. Its log is {self.log}.")


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _serve(port: int, scheduling: bool) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    listener = socket.create_server(("127.0.0.1", port))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(address, flush=True)
    parent, sys.stdout = sys.stdout, sys.stderr

    folder = Path(os.environ["PREFECT_HOME"])
    os.environ |= {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_UI_ENABLED": str(scheduling),
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": str(scheduling),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR",
    }
    gc.disable()  # importing makes millions of objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            # One at a time, since the first makes the tables. If it was killed while doing so, start afresh.
            with FileLock(folder / "start.lock"):
                unfinished = folder / "prefect.db.unfinished"
                if unfinished.exists() or not (folder / "prefect.db").exists():
                    unfinished.touch()
                    for ending in ("", "-wal", "-shm"):
                        (folder / f"prefect.db{ending}").unlink(missing_ok=True)
                await super().startup(sockets)
                if not self.started:
                    sys.exit(1)
                unfinished.unlink(missing_ok=True)
            gc.freeze()
            gc.enable()
            print("ready", file=parent, flush=True)

    app = create_app(ephemeral=not scheduling)
    Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "scheduling")
