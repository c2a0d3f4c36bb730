"""The one thread budget of the tree engine and of scoring its answers. Results never depend on it.

Kernels release the GIL and run on plain Python threads, which unlike Numba's own parallel layer may be started from
any thread, several times at once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial

from whybox.core.errors import InputError

_chosen: int | None = None


def set_count(threads: int | None) -> None:
    """Use this many threads from now on. None goes back to `WHYBOX_THREADS`, or else all usable cores."""
    global _chosen
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be 1 or more, not {threads}.")
    _chosen = threads


def count() -> int:
    if _chosen is not None:
        return _chosen
    setting = os.environ.get("WHYBOX_THREADS", "").strip()
    if not setting:
        return _usable_cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise InputError(f"WHYBOX_THREADS must be a whole number of 1 or more, not {setting!r}.")
    return int(setting)


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # honours affinity and a container's quota

    return cpu_count()


def blocks(rows: int, max_rows: int, min_rows: int) -> list[slice]:
    """Even blocks of at most `max_rows`, as many for each thread, unless that makes them smaller than `min_rows`."""
    threads = max(1, min(count(), rows // max(1, min_rows)))
    number = -(-rows // (max(1, max_rows) * threads)) * threads
    size = -(-rows // number)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def mapped[Item, Answer](function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    answers: dict[int, Answer] = {}

    def answer(place: int) -> None:
        answers[place] = function(items[place])

    run((partial(answer, place) for place in range(len(items))), len(items))
    return [answers[place] for place in range(len(items))]


def run(jobs: Iterable[Callable[[], None]], number: int) -> None:
    """Run `number` jobs. They are drawn on the calling thread, and only just ahead of need.

    So the user's transformers, which make a job's input, never run on two threads, and few inputs exist at once.
    """
    threads = min(count(), number)
    if threads <= 1:
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads, thread_name_prefix="whybox-trees") as pool:
        running: deque[Future[None]] = deque()
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > threads:
                running.popleft().result()
        for future in running:
            future.result()
