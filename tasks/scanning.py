"""Reading the partitions of a table over the memory budget as Prefect tasks, each with its own retries."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from whybox.data.scanning import Spread
from whybox.pipeline.preparing import on_threads
from whybox.tasks.fan_out import workers


def on_workers(dask: str | None) -> Spread:
    """A cluster on this machine would only add its start to every pass."""
    return partial(_on_workers, None if dask == "local" else dask)


def _on_workers(dask: str | None, jobs: Iterable[Callable[[], Any]], are_local: bool) -> Iterator[Any]:
    with workers(None if are_local else dask) as runner:
        yield from on_threads(jobs, are_local, runner)
