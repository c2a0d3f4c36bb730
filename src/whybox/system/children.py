"""Processes that do part of the work beside this one, and cannot outlive it."""

import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any


def start_module(name: str, *arguments: str, **streams: Any) -> subprocess.Popen[str]:
    """Run a module of ours. It must end with its standard input, which closes however this process ends."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name, *arguments],
        stdin=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that a Ctrl-C is for this process alone
        **streams,
    )


def end_with_parent(before_ending: Iterable[Callable[[], Any]] = ()) -> None:
    """Have this process end as soon as its parent writes to it, or is gone."""

    def watch() -> None:
        os.read(0, 1)
        try:
            for step in before_ending:
                step()
        except Exception:  # noqa: BLE001
            traceback.print_exc()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
