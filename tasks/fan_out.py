"""Running steps as Prefect tasks, with fits and rows spread over this machine's cores or a Dask cluster."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

from prefect.context import TaskRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from whybox.core.errors import InputError, Unavailable
from whybox.pipeline.runner import Runner, Shared
from whybox.system.secrets import redact
from whybox.tasks.steps import RETRY_SECONDS, TASKS
from whybox.trees import threads

log = logging.getLogger("whybox")


class TaskRunner(Runner):
    """`pool` is Prefect's runner for the jobs of `map`, and `cluster` its Dask client if it has one."""

    def __init__(self, pool: Any = None, cluster: Any = None) -> None:
        self.pool, self.cluster, self.is_local = pool, cluster, cluster is None
        if cluster is not None:
            self.cores = sum(cluster.nthreads().values())

    def run(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return TASKS[step](*args, **kwargs)

    def start(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return TASKS[step].submit(*args, **kwargs)

    def share(self, value: Any) -> Any:
        # A copy on every worker also outlives the death of any one of them.
        return Shared(value) if self.is_local else self.cluster.scatter(Shared(value), broadcast=True, hash=False)

    def place(self, step: Callable[..., Any], jobs: Iterable[dict[str, Any]]) -> list[Any]:
        turns = cycle(sorted(self.cluster.nthreads()))
        options = {"allow_other_workers": True, "pure": False}
        return [
            self.cluster.submit(_retried, step, RETRY_SECONDS, workers=[next(turns)], **options, **job) for job in jobs
        ]

    def unseen(self, paths: list[str]) -> str | None:
        if self.is_local or not paths:
            return None
        here = _sizes(paths)
        # A worker that is lost just now gives no answer, and will be given no job.
        for worker, there in sorted(self.cluster.run(_sizes, list(here), on_error="ignore").items()):
            for path, size in there.items():
                if size != here[path]:
                    problem = "cannot see" if size is None else "has another file at"
                    return f"The Dask worker {worker} {problem} {path}, which is a path on this machine."
        return None

    def _submit(self, step: Callable[..., Any], job: dict[str, Any]) -> Any:
        # Prefect would send the parameters of the task that submits this job along with it, and those hold tables.
        parent = None if self.is_local else TaskRunContext.get()
        with parent.model_copy(update={"parameters": {}}) if parent else nullcontext():
            return self.pool.submit(TASKS[step], job)


def _retried(step: Callable[..., Any], waits: list[float], **job: Any) -> Any:
    """No Prefect task, whose result the flow would have to fetch."""
    for wait in waits:
        try:
            return step(**job)
        except Unavailable as error:
            log.warning("%s Trying again.", error)
            time.sleep(wait)
    return step(**job)


def _sizes(paths: list[str]) -> dict[str, int | None]:
    """A folder has the size 0, and what is absent has none."""
    places = {path: Path(path) for path in paths}
    return {path: at.stat().st_size if at.is_file() else 0 if at.is_dir() else None for path, at in places.items()}


@contextmanager
def workers(dask: str | None) -> Iterator[TaskRunner]:
    if dask is None:
        with ThreadPoolTaskRunner(max_workers=threads.count()) as pool:
            yield TaskRunner(pool)
        return
    if find_spec("prefect_dask") is None:
        raise InputError("The `dask` setting needs prefect-dask. Install whybox with its `dask` extra.")
    from prefect_dask import DaskTaskRunner

    local = {"n_workers": threads.count(), "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with DaskTaskRunner(cluster_kwargs=local) if dask == "local" else DaskTaskRunner(address=dask) as pool:
        try:
            client = pool.client
            client.wait_for_workers(1, timeout=120)
        except OSError as error:
            raise Unavailable(
                f"No Dask worker answers at {redact(dask)}: {error}. Start one, or unset `dask`."
            ) from None
        client.run(threads.set_count, 1)
        yield TaskRunner(pool, client)
