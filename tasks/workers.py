"""Where fits and blocks of rows are worked on: this machine's threads, or a Dask cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

from prefect.task_runners import ThreadPoolTaskRunner
from threadpoolctl import threadpool_limits

from whybox.core.errors import InputError, Unavailable
from whybox.system.secrets import redact
from whybox.trees import threads

Value = TypeVar("Value")


class Shared(Generic[Value]):
    """An input of many tasks. Not a dataclass, so that Prefect does not walk through it for each of them."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Workers:
    """One task to a core, each on one thread, so that results do not depend on where they are computed."""

    def __init__(self, runner: Any, slots: int, cluster: Any = None) -> None:
        self.runner, self.slots, self.cluster = runner, slots, cluster

    def share(self, value: Any) -> Any:
        """Send a value to each worker once. Tasks receive it as `Shared`."""
        if self.cluster is None:
            return Shared(value)
        # A copy on every worker also outlives the death of any one of them.
        return self.cluster.scatter(Shared(value), broadcast=True, hash=False)

    def map(self, task: Any, jobs: Iterable[dict[str, Any]], ahead: int | None = None) -> Iterator[Any]:
        """The task's results in the jobs' order, with at most `ahead` jobs per core waiting in memory."""
        pending: deque[Any] = deque()
        with threadpool_limits(1, "blas"):
            for job in jobs:
                pending.append(self.runner.submit(task, job))
                if ahead and len(pending) >= ahead * self.slots:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


@contextmanager
def workers(dask: str | None) -> Iterator[Workers]:
    if dask is None:
        with ThreadPoolTaskRunner(max_workers=threads.count()) as runner:
            yield Workers(runner, threads.count())
        return
    if find_spec("prefect_dask") is None:
        raise InputError("The `dask` setting needs prefect-dask. Install whybox with its `dask` extra.")
    from prefect_dask import DaskTaskRunner

    local = {"n_workers": threads.count(), "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with DaskTaskRunner(cluster_kwargs=local) if dask == "local" else DaskTaskRunner(address=dask) as runner:
        try:
            client = runner.client
            client.wait_for_workers(1, timeout=120)
        except OSError as error:
            raise Unavailable(
                f"No Dask worker answers at {redact(dask)}: {error}. Start one, or unset `dask`."
            ) from None
        client.run(threads.set_count, 1)
        yield Workers(runner, sum(client.nthreads().values()), client)
