"""How a step runs the steps inside it: here on plain threads, and as Prefect tasks in `whybox.tasks.fan_out`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

from threadpoolctl import threadpool_limits

from whybox.trees import threads


class Shared[Value]:
    """An input of many jobs. Not a dataclass, so that Prefect does not walk through it for each of them."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Runner:
    """Needs no server, and retries nothing."""

    is_local = True  # jobs run in this process, so they share objects without copying them
    cluster: Any = None  # or else Dask's client

    @cached_property
    def cores(self) -> int:
        return threads.count()

    def run[**Arguments, Value](
        self, step: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value:
        return step(*args, **kwargs)

    def start[**Arguments, Value](
        self, step: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Value]:
        """Run a step in this process, while the caller goes on."""
        return self._threads.submit(step, *args, **kwargs)

    def share[Value](self, value: Value) -> Shared[Value]:
        """Prepare a large input of the jobs of `map`, so that it reaches each worker only once."""
        return Shared(value)

    def place(self, step: Callable[..., Any], jobs: Iterable[dict[str, Any]]) -> list[Any]:
        """Dask's futures of the step's results, which are dealt out to the cluster's workers and stay there."""
        raise NotImplementedError("This needs a cluster.")

    def unseen(self, paths: list[str]) -> str | None:
        """If a worker lacks one of this machine's files or folders, a sentence that says which."""
        return None

    def map[Value](
        self, step: Callable[..., Value], jobs: Iterable[dict[str, Any]], ahead: int | None = None
    ) -> Iterator[Value]:
        """The step's results in the jobs' order, with at most `ahead` jobs per core waiting in memory.

        A job gets one core and one thread, so that its result does not depend on where it is computed.
        """
        pending: deque[Future[Value]] = deque()
        with threadpool_limits(1, "blas"):
            for job in jobs:
                pending.append(self._submit(step, job))
                if ahead and len(pending) >= ahead * self.cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _submit[Value](self, step: Callable[..., Value], job: dict[str, Any]) -> Future[Value]:
        return self._threads.submit(step, **job)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cores)
