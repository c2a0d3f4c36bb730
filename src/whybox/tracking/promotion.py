"""Moving @champion, under a lock that holds across machines, since MLflow cannot compare and swap."""

import getpass
import json
import logging
import os
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient

from whybox.core.errors import InputError, Unavailable, WhyboxError
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import PromoteSummary, Promotion
from whybox.tracking.cards import show_promotion
from whybox.tracking.registry import CHAMPION, PROMOTION_TAG, Entry, aliased, find
from whybox.tracking.store import mlflow_client, require_answer, require_writable

LOCK_TAG = "whybox.claim."
LEASE_SECONDS = 120  # after which the lock of a process that died on another machine expires

log = logging.getLogger("whybox")


def promote(name: str, version: int | str, reason: str | None = None) -> PromoteSummary:
    """Make a version @champion, also to roll back. One that failed its audit needs a `reason`, which is recorded."""
    require_answer()
    require_writable()
    entry = find(name, version)
    if entry.verdict == "fail" and not (reason or "").strip():
        raise InputError(
            f"Version {entry.version} of {entry.name!r} failed its audit. To promote it anyway, say why with --reason, "
            "or `reason` in Python."
        )
    with promotion_lock(entry.name) as confirm_lock:
        before = aliased(entry.name)
        _move(entry, before, reason or "", confirm_lock)
        show_promotion(entry)
    replaced = before.version if before else None
    return {"format_version": FORMAT_VERSION, "name": entry.name, "version": entry.version, "replaced": replaced}


def promote_over(entry: Entry, judged_against: Entry | None) -> bool:
    """Promote a version that passed, unless the champion is no longer the one that it was judged against."""
    with promotion_lock(entry.name) as confirm_lock:
        before = aliased(entry.name)
        if before and before.version == entry.version:
            return True  # an earlier try moved it, and only its answer was lost
        if (before and before.version) != (judged_against and judged_against.version):
            return False
        reason = f"passed the audit against version {before.version}" if before else "first champion"
        _move(entry, before, reason, confirm_lock)
        return True


def _move(entry: Entry, before: Entry | None, reason: str, confirm_lock: Callable[[], None]) -> None:
    now = datetime.now(UTC)
    note: Promotion = {
        "by": _who(),
        "at": now.isoformat(timespec="seconds"),
        "reason": reason[:2000],
        "replaced": before.version if before else None,
    }
    with mlflow_client() as client:
        confirm_lock()
        # The note first: a champion without one would be worse than a note without a move.
        key = f"{PROMOTION_TAG}{now:%Y%m%dT%H%M%S%f}"
        client.set_model_version_tag(entry.name, str(entry.version), key, json.dumps(note, ensure_ascii=False))
        confirm_lock()
        client.set_registered_model_alias(entry.name, CHAMPION, str(entry.version))


def _who() -> str:
    for variable in ("WHYBOX_USER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"):
        if os.environ.get(variable):
            return os.environ[variable]
    try:
        return getpass.getuser()
    except KeyError, OSError, ImportError:  # a container's user may have no name
        return f"uid {os.getuid()}" if os.name == "posix" else "unknown"


@contextmanager
def promotion_lock(name: str) -> Iterator[Callable[[], None]]:
    """Each process writes its lock as a tag, and then reads all locks. Of two that overlap, one at least steps back.

    Gives a function that raises if the lock has been lost, to be called just before the move.
    """
    deadline, announced, seen = time.monotonic() + 2 * LEASE_SECONDS, False, False
    while time.monotonic() < deadline:
        with mlflow_client() as client, _lock_tag(client, name) as mine:
            others = _expiries(client, name)
            # An answer that lacks our own lock is out of date, and may lack another's too.
            seen = others.pop(mine, 0) > time.time()
            expired = [key for key, end in others.items() if seen and (_died_here(key) or end < time.time())]
            if seen and len(expired) == len(others):
                for key in expired:  # by the holder alone: MLflow fails one of two that delete a tag at once
                    client.delete_registered_model_tag(name, key)
                with _renewed(name, mine):
                    yield partial(_renew, name, mine)
                return
        if not announced:
            log.info(
                "Waiting for another promotion of %r. If its process died, this takes up to %d s", name, LEASE_SECONDS
            )
            announced = True
        time.sleep(random.uniform(0.05, 0.5))
    if not seen:
        raise Unavailable(f"The registry does not show the tags written to {name!r}, so @{CHAMPION} cannot be locked.")
    raise Unavailable(f"Another process kept @{CHAMPION} of {name!r} locked for {2 * LEASE_SECONDS} s. Try again.")


def _expiries(client: MlflowClient, name: str) -> dict[str, float]:
    """When each lock expires."""
    return {key: float(end) for key, end in client.get_registered_model(name).tags.items() if key.startswith(LOCK_TAG)}


def _renew(name: str, lock: str) -> None:
    with mlflow_client() as client:
        if _expiries(client, name).get(lock, 0) < time.time():  # another process may have gone ahead since
            raise Unavailable(f"The lock on @{CHAMPION} of {name!r} was lost, so it has not been moved. Try again.")
        client.set_registered_model_tag(name, lock, str(time.time() + LEASE_SECONDS))


@contextmanager
def _renewed(name: str, lock: str) -> Iterator[None]:
    """Keep a lock from expiring while a slow request is under way."""
    done = threading.Event()

    def keep() -> None:
        while not done.wait(LEASE_SECONDS / 4):
            try:
                _renew(name, lock)
            except WhyboxError as error:
                log.warning("%s", error)

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()


@contextmanager
def _lock_tag(client: MlflowClient, name: str) -> Iterator[str]:
    """A tag for all to see, and a locked file by which this machine can tell that its process lives."""
    lock = LOCK_TAG + uuid.uuid4().hex
    with FileLock(_sign_of_life(lock)):
        try:
            client.set_registered_model_tag(name, lock, str(time.time() + LEASE_SECONDS))
            yield lock
        finally:
            client.delete_registered_model_tag(name, lock)
    _sign_of_life(lock).unlink(missing_ok=True)  # after an error it stays, in case the tag did too


def _died_here(lock: str) -> bool:
    sign = _sign_of_life(lock)
    if not sign.exists():
        return False
    try:
        with FileLock(sign, timeout=0):
            pass
        sign.unlink(missing_ok=True)
    except Timeout, PermissionError:  # it lives, or is another user's
        return False
    return True


def _sign_of_life(lock: str) -> Path:
    return Path(tempfile.gettempdir(), f"{lock}.lock")
