"""WHYBOX_HOME, which holds local state, and temporary folders that do not outlast a killed process for long."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

SCRATCH_PREFIX = ".whybox-scratch-"


def home_path() -> Path:
    """`WHYBOX_HOME`, which need not exist."""
    return Path(os.environ.get("WHYBOX_HOME") or ".whybox").expanduser().resolve()


def home(*parts: str) -> Path:
    """`WHYBOX_HOME`, or a folder inside it, made on first use."""
    folder = home_path().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def home_or_temporary(*parts: str) -> Path:
    """As `home`, for files that need not be kept: where that is read-only, a folder that ends with the process."""
    if is_writable(home_path().joinpath(*parts)):
        return home(*parts)
    folder = process_folder().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_writable(path: Path) -> bool:
    """Whether this file or folder can be changed, or else be made."""
    return os.access(next(place for place in (path, *path.parents) if place.exists()), os.W_OK)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`. It is locked while in use, so the next process can tell it from an abandoned one."""
    _remove_abandoned(parent)
    folder = parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
    with _removed_afterwards(folder):
        folder.mkdir(mode=0o700)
        yield folder


@cache
def process_folder() -> Path:
    """A temporary folder that lasts until this process ends."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder(Path(tempfile.gettempdir())))


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(SCRATCH_PREFIX + "?" * 32):
        with suppress(Timeout, PermissionError), _removed_afterwards(folder):  # it is in use, or another user's
            pass


@contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock", timeout=0, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        discard_lock(lock)


def discard_lock(lock: FileLock) -> None:
    """Release a lock and remove its file, in that order: Windows cannot remove a file that is open."""
    lock.release()
    with suppress(PermissionError):  # another process has it open, and removes it in its turn
        Path(lock.lock_file).unlink(missing_ok=True)
