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

from whybox.errors import WhyboxError, was_interrupted
from whybox.home import home
from whybox.secrets import redact
from whybox.tasks.stage import log, patient_stage
from whybox.tracking import runs
from whybox.tracking.location import tracking_uri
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
    _close_dead_attempts()
    token = uuid.uuid4().hex
    note = home("running") / f"{token}.json"
    with _lock_of(note):
        unfinished = note.with_suffix(".part")
        unfinished.write_text(json.dumps({"name": name, "store": redact(tracking_uri()), "flow_run": flow_run.id}))
        unfinished.replace(note)
        attempt = Attempt(start_run(name, token, {"whybox.command": command, "whybox.flow_run": str(flow_run.id)}))
        try:
            yield attempt
        except BaseException as error:
            _close_after(error, attempt.run, name, note)
            raise
        end_run(attempt.run, attempt.status, attempt.tags)
        _forget(note)


def _close_after(error: BaseException, run: runs.Run, name: str, note: Path) -> None:
    try:
        require_answer()
        runs.end_run(
            run, "KILLED" if was_interrupted(error) else "FAILED", {"whybox.error": redact(repr(error))[:1000]}
        )
        runs.close_attempt(name, run.attempt)
    except WhyboxError:
        log.warning("The MLflow run could not be closed. The next run will close it.")
    else:
        _forget(note)


def _close_dead_attempts() -> None:
    for note in home("running").glob("*.json"):
        try:
            with _lock_of(note):
                dead = json.loads(note.read_text())
                if dead["store"] == redact(tracking_uri()):
                    runs.close_attempt(dead["name"], note.stem)
                    _mark_crashed(dead["flow_run"])
                    _forget(note)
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


def _lock_of(note: Path) -> FileLock:
    return FileLock(note.with_suffix(".lock"), timeout=0)


def _forget(note: Path) -> None:
    note.unlink()
    note.with_suffix(".lock").unlink(missing_ok=True)
