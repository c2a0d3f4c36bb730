"""A lock on a registered model's @champion that holds across machines, since MLflow cannot compare and swap."""

import logging
import random
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from whybox.errors import Unavailable
from whybox.tracking.registry import CHAMPION
from whybox.tracking.store import mlflow_client

CLAIM = "whybox.claim."
LEASE = 120  # seconds after which the claim of a process that died on another machine lapses

log = logging.getLogger("whybox")


@contextmanager
def only_mover(name: str) -> Iterator[None]:
    """Each mover writes its claim and then reads all claims. Of two that overlap, one at least steps back."""
    deadline, announced = time.monotonic() + 2 * LEASE, False
    while time.monotonic() < deadline:
        with mlflow_client() as client, _claim(client, name) as mine:
            tags = client.get_registered_model(name).tags
            others = {key: float(end) for key, end in tags.items() if key.startswith(CLAIM) and key != mine}
            lapsed = [key for key, end in others.items() if _died_here(key) or end < time.time()]
            for key in lapsed:
                client.delete_registered_model_tag(name, key)
            if len(lapsed) == len(others):
                yield
                return
        if not announced:
            log.info("Waiting for another promotion of %r. If its process died, this takes up to %d s", name, LEASE)
            announced = True
        time.sleep(random.uniform(0.05, 0.5))
    raise Unavailable(f"Another process kept @{CHAMPION} of {name!r} locked for {2 * LEASE} s. Try again.")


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
