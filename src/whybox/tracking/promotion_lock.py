"""A lock on a registered model's @champion that holds across machines, since MLflow cannot compare and swap."""

import logging
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from whybox.core.errors import Unavailable, WhyboxError
from whybox.tracking.registry import CHAMPION
from whybox.tracking.store import mlflow_client

CLAIM = "whybox.claim."
LEASE = 120  # seconds after which the claim of a process that died on another machine lapses

log = logging.getLogger("whybox")


@contextmanager
def promotion_lock(name: str) -> Iterator[Callable[[], None]]:
    """Each mover writes its claim and then reads all claims. Of two that overlap, one at least steps back.

    Gives a function that raises if the claim has been lost, to be called just before the move.
    """
    deadline, announced, seen = time.monotonic() + 2 * LEASE, False, False
    while time.monotonic() < deadline:
        with mlflow_client() as client, _claim(client, name) as mine:
            others = _claims(client, name)
            # An answer that lacks our own claim is out of date, and may lack another's too.
            seen = others.pop(mine, 0) > time.time()
            lapsed = [key for key, end in others.items() if seen and (_died_here(key) or end < time.time())]
            for key in lapsed:
                client.delete_registered_model_tag(name, key)
            if seen and len(lapsed) == len(others):
                with _renewed(name, mine):
                    yield partial(_renew, name, mine)
                return
        if not announced:
            log.info("Waiting for another promotion of %r. If its process died, this takes up to %d s", name, LEASE)
            announced = True
        time.sleep(random.uniform(0.05, 0.5))
    if not seen:
        raise Unavailable(f"The registry does not show the tags written to {name!r}, so @{CHAMPION} cannot be locked.")
    raise Unavailable(f"Another process kept @{CHAMPION} of {name!r} locked for {2 * LEASE} s. Try again.")


def _claims(client: Any, name: str) -> dict[str, float]:
    """When each claim lapses."""
    return {key: float(end) for key, end in client.get_registered_model(name).tags.items() if key.startswith(CLAIM)}


def _renew(name: str, claim: str) -> None:
    with mlflow_client() as client:
        if _claims(client, name).get(claim, 0) < time.time():  # another mover may have gone ahead since
            raise Unavailable(f"The lock on @{CHAMPION} of {name!r} was lost, so it has not been moved. Try again.")
        client.set_registered_model_tag(name, claim, str(time.time() + LEASE))


@contextmanager
def _renewed(name: str, claim: str) -> Iterator[None]:
    """Keep a claim from lapsing while a slow request is under way."""
    done = threading.Event()

    def keep() -> None:
        while not done.wait(LEASE / 4):
            try:
                _renew(name, claim)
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
def _claim(client: Any, name: str) -> Iterator[str]:
    """A tag for all to see, and a locked file by which this machine can tell that its process lives."""
    claim = CLAIM + uuid.uuid4().hex
    with FileLock(_sign_of_life(claim)):
        try:
            client.set_registered_model_tag(name, claim, str(time.time() + LEASE))
            yield claim
        finally:
            client.delete_registered_model_tag(name, claim)
    _sign_of_life(claim).unlink(missing_ok=True)  # after an error it stays, in case the tag did too


def _died_here(claim: str) -> bool:
    sign = _sign_of_life(claim)
    if not sign.exists():
        return False
    try:
        with FileLock(sign, timeout=0):
            pass
        sign.unlink(missing_ok=True)
    except (Timeout, PermissionError):  # it lives, or is another user's
        return False
    return True


def _sign_of_life(claim: str) -> Path:
    return Path(tempfile.gettempdir(), f"{claim}.lock")
