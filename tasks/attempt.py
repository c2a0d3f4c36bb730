"""One process's try at a run: its MLflow run is closed however it ends, by the next process if need be."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from whybox.core.errors import WhyboxError, was_interrupted
from whybox.system.home import home
from whybox.system.scratch import discard_lock
from whybox.system.secrets import redact
from whybox.tasks.stage import log, patient_stage
from whybox.tracking import readiness, runs
from whybox.tracking.location import local_uri, tracking_uri
from whybox.tracking.store import require_answer


@dataclass
class Attempt:
    run: runs.Run
    status: str = "FINISHED"
    tags: dict[str, str] = field(default_factory=dict)  # set on the run as it ends


start_run = patient_stage(runs.start_run)
end_run = patient_stage(runs.end_run)


@contextmanager
def recorded(name: str, command: str) -> Iterator[Attempt]:
    """An open MLflow run. A locked note in WHYBOX_HOME shows that its process lives: the lock goes with the process."""
    require_answer()
    readiness.require_place()
    _close_dead_attempts()
    token = uuid.uuid4().hex
    note = home("running") / f"{token}.json"
    with _locked(note):
        unfinished = note.with_suffix(".part")
        unfinished.write_text(json.dumps({"name": name, "store": _store(), "flow_run": flow_run.id}))
        unfinished.replace(note)
        attempt = Attempt(start_run(name, token, {"whybox.command": command, "whybox.flow_run": str(flow_run.id)}))
        try:
            if command != "explain":  # which registers nothing
                readiness.require_registry(name, attempt.run)
            yield attempt
        except BaseException as error:
            _close_after(error, attempt.run, name, note)
            raise
        end_run(attempt.run, attempt.status, attempt.tags)
        note.unlink()


def _store() -> str:
    """The store of this WHYBOX_HOME is not named by its path, which changes when the folder is moved."""
    return "local" if tracking_uri() == local_uri() else redact(tracking_uri())


def _close_after(error: BaseException, run: runs.Run, name: str, note: Path) -> None:
    try:
        require_answer()
        # Only the kind of error: its message may quote a cell of the data.
        runs.end_run(run, "KILLED" if was_interrupted(error) else "FAILED", {"whybox.error": type(error).__name__})
        runs.close_attempt(name, run.attempt)
    except WhyboxError:
        log.warning("The MLflow run could not be closed. The next run will close it.")
    else:
        note.unlink()


def _close_dead_attempts() -> None:
    for note in home("running").glob("*.json"):
        try:
            with _locked(note):
                dead = json.loads(note.read_text())
                if dead["store"] in (_store(), redact(tracking_uri())):
                    runs.close_attempt(dead["name"], note.stem)
                    _mark_crashed(dead["flow_run"])
                    note.unlink()
                    log.info("Closed the record of an earlier run of %r that had died", dead["name"])
        except (Timeout, FileNotFoundError):
            continue  # it is alive, or another run has just closed it


def _mark_crashed(flow_run_id: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            state = client.read_flow_run(uuid.UUID(flow_run_id)).state
        except ObjectNotFound:
            return  # it ran against another Prefect server
        if state and not state.is_final():
            client.set_flow_run_state(flow_run_id, Crashed(message="Its process died."), force=True)


@contextmanager
def _locked(note: Path) -> Iterator[None]:
    lock = FileLock(note.with_suffix(".lock"), timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        if note.exists():
            lock.release()
        else:
            discard_lock(lock)
