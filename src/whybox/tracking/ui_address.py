"""Where `whybox ui` serves a store that has no server, so that links can lead there. It does not import MLflow."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from whybox.system.folders import home_or_temporary, home_path
from whybox.tracking.location import store_key

DEFAULT_PORT = 5000
REGISTRY_PAGE = "#/models"  # MLflow's first page is about language models


def address_at(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def last_port() -> int:
    """The port on which this store was last served."""
    note = home_path() / "ui" / _note_name()
    text = note.read_text() if note.is_file() else ""
    return int(text) if text.isdecimal() else DEFAULT_PORT


def remember_port(port: int) -> None:
    _note().write_text(str(port))


@contextmanager
def first_to_serve() -> Iterator[bool]:
    """Whether no other process serves this store. Later ones are told that this one does, until it leaves or dies."""
    lock = FileLock(_note().with_suffix(".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        is_first = False
    else:
        is_first = True
    try:
        yield is_first
    finally:
        lock.release()


def _note() -> Path:
    return home_or_temporary("ui") / _note_name()


def _note_name() -> str:
    return f"{hashlib.sha256(store_key().encode()).hexdigest()[:16]}.port"
