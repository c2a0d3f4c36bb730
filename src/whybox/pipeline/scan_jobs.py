"""Running the jobs that read a table over the memory budget."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from whybox.pipeline.runner import Runner


def scan_partition(job: Callable[[], Any]) -> Any:
    return job()


def on_threads(
    jobs: Iterable[Callable[[], Any]], local_files: list[str], runner: Runner | None = None
) -> Iterator[Any]:
    """A `Spread`. With a runner, the jobs run wherever that puts them."""
    return (runner or Runner()).map(scan_partition, ({"job": job} for job in jobs), ahead=2)
