"""Serving the MLflow UI on loopback, for a store that has no server: by `whybox ui`, and beside a schedule."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager

from whybox.core.errors import InputError
from whybox.system.folders import home_or_temporary
from whybox.tracking.ui_address import first_to_serve, last_port, remember_port


@contextmanager
def ui_port(wanted: int | None) -> Iterator[tuple[int, bool]]:
    """The store's port, and whether another process serves it there already.

    Unless one is `wanted`, it is the same as last time where that is free, so that earlier links go on working.
    """
    with first_to_serve() as is_first:
        if not is_first and wanted in (None, last_port()):
            yield last_port(), True
            return
        try:
            port = _free(last_port() if wanted is None else wanted)
        except (OSError, OverflowError) as error:
            if wanted is not None:
                raise InputError(f"Cannot listen on port {wanted} ({error}). Give another with --port.") from None
            port = _free(0)
        if is_first:
            remember_port(port)
        yield port, False


def _free(port: int) -> int:
    with socket.create_server(("127.0.0.1", port)) as listener:
        return int(listener.getsockname()[1])


def has_browser() -> bool:
    """Not in a script, nor where Python would take over the terminal with a text browser."""
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return bool(os.environ.get("BROWSER")) or (has_screen and sys.stderr.isatty())


def open_when_served(url: str, port: int) -> None:
    def wait_and_open() -> None:
        while not _answers(port):
            time.sleep(0.2)
        webbrowser.open(url)

    threading.Thread(target=wait_and_open, daemon=True).start()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def served_beside() -> Iterator[int]:
    """Gives the port. The server ends when the pipe from this process closes, however that comes about."""
    with ui_port(None) as (port, is_served):
        if is_served:
            yield port
            return
        command = [sys.executable, "-P", "-m", __name__, str(port)]
        with (
            (home_or_temporary("ui") / "server.log").open("ab") as log,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True),
        ):
            yield port


def _end_with_parent() -> None:
    os.read(0, 1)
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(os.getpid())], check=False)
    else:
        os.killpg(0, signal.SIGTERM)  # this process leads a group of its own, which holds MLflow's worker too


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from whybox.tracking import store

    store.connect()
    store.serve_ui(int(sys.argv[1]))
