"""Reading the partitions of a table over the memory budget as Prefect tasks, each with its own retries."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from whybox.data.scanning import Spread
from whybox.pipeline.scan_jobs import on_threads
from whybox.tasks.fan_out import workers

log = logging.getLogger("whybox")


def on_workers(dask: str | None) -> Spread:
    """A cluster on this machine would only add its start to every pass."""
    return partial(_on_workers, None if dask == "local" else dask)


def _on_workers(dask: str | None, jobs: Iterable[Callable[[], Any]], local_files: list[str]) -> Iterator[Any]:
    with workers(dask) as runner:
        if not (problem := runner.unseen(local_files)):
            yield from on_threads(jobs, local_files, runner)
            return
    log.info("%s So this process reads the table.", problem)
    yield from _on_workers(None, jobs, local_files)
