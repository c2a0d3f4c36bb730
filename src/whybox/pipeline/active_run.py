"""The MLflow run that a process has open. It is closed however the process ends, by the next one if need be."""

import json
import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from whybox.core.errors import WhyboxError, was_interrupted
from whybox.pipeline.runner import Runner
from whybox.system.folders import discard_lock, home
from whybox.system.secrets import redact
from whybox.tracking import registry, runs
from whybox.tracking.location import store_key, tracking_uri
from whybox.tracking.store import require_answer, require_place

log = logging.getLogger("whybox")


@dataclass
class ActiveRun:
    run: runs.Run
    runner: Runner  # for requests to MLflow, which a flow retries
    status: str = "FINISHED"
    tags: dict[str, str] = field(default_factory=dict)  # set on the run as it ends


@contextmanager
def active_run(
    name: str, command: str, runner: Runner, flow_run: str, mark_crashed: Callable[[str], None], registers: bool
) -> Iterator[ActiveRun]:
    """A locked note in WHYBOX_HOME shows that the run's process lives, since the lock goes with the process.

    `flow_run` is the orchestrator's id for this run. `mark_crashed` is called with that of each run found dead.
    """
    require_answer()
    require_place()
    _close_dead_runs(mark_crashed)
    token = uuid.uuid4().hex
    note = home("running") / f"{token}.json"
    with _locked(note):
        unfinished = note.with_suffix(".part")
        unfinished.write_text(json.dumps({"name": name, "store": store_key(), "flow_run": flow_run}))
        unfinished.replace(note)
        tags = {runs.NAME: f"{command}: unfinished", "whybox.command": command, "whybox.flow_run": flow_run}
        active = ActiveRun(runner.run(runs.start_run, name, token, tags), runner)
        try:
            if registers:
                registry.require_registry(name, active.run)
            yield active
        except BaseException as error:
            _close_after(error, active.run, name, note)
            raise
        runner.run(runs.end_run, active.run, active.status, active.tags)
        note.unlink()


def _close_after(error: BaseException, run: runs.Run, name: str, note: Path) -> None:
    try:
        require_answer()
        # Only the kind of error: its message may quote a cell of the data.
        runs.end_run(run, "KILLED" if was_interrupted(error) else "FAILED", {runs.ERROR: type(error).__name__})
        runs.close_abandoned(name, run.token)
    except WhyboxError:
        log.warning("The MLflow run could not be closed. The next run will close it.")
    else:
        note.unlink()


def _close_dead_runs(mark_crashed: Callable[[str], None]) -> None:
    for note in home("running").glob("*.json"):
        try:
            with _locked(note):
                dead = json.loads(note.read_text())
                if dead["store"] in (store_key(), redact(tracking_uri())):
                    runs.close_abandoned(dead["name"], note.stem)
                    mark_crashed(dead["flow_run"])
                    note.unlink()
                    log.info("Closed the record of an earlier run of %r that had died", dead["name"])
        except Timeout, FileNotFoundError:
            continue  # it is alive, or another run has just closed it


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
