"""Moving @champion, one mover at a time."""

import getpass
import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from whybox.core.errors import InputError
from whybox.tracking.promotion_lock import promotion_lock
from whybox.tracking.registry import CHAMPION, Entry, aliased
from whybox.tracking.store import mlflow_client

PROMOTION = "whybox.promotion."


def promote(entry: Entry, reason: str | None) -> Entry | None:
    """A person's decision. Gives the champion that was replaced."""
    if entry.verdict == "fail" and not (reason or "").strip():
        raise InputError(
            f"Version {entry.version} of {entry.name!r} failed its audit. To promote it anyway, say why with --reason."
        )
    with promotion_lock(entry.name) as confirm_lock:
        before = aliased(entry.name)
        _move(entry, before, reason or "", confirm_lock)
        return before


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


def promotions(entry: Entry) -> list[dict[str, Any]]:
    """Who promoted this version, when, why and over which other, oldest first."""
    return [json.loads(value) for key, value in sorted(entry.tags.items()) if key.startswith(PROMOTION)]


def _move(entry: Entry, before: Entry | None, reason: str, confirm_lock: Callable[[], None]) -> None:
    now = datetime.now(UTC)
    note = {
        "by": _who(),
        "at": now.isoformat(timespec="seconds"),
        "reason": reason[:2000],
        "replaced": before and before.version,
    }
    with mlflow_client() as client:
        confirm_lock()
        # The note first: a champion without one would be worse than a note without a move.
        key = f"{PROMOTION}{now:%Y%m%dT%H%M%S%f}"
        client.set_model_version_tag(entry.name, str(entry.version), key, json.dumps(note, ensure_ascii=False))
        confirm_lock()
        client.set_registered_model_alias(entry.name, CHAMPION, str(entry.version))


def _who() -> str:
    for variable in ("WHYBOX_USER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"):
        if os.environ.get(variable):
            return os.environ[variable]
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # a container's user may have no name
        return f"uid {os.getuid()}" if os.name == "posix" else "unknown"
