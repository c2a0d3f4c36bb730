"""What the benchmarks share: the data, the clock, and a process in which a slow peer can be stopped."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

DATA_SETS = ("adult", "diamonds", "wide")


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Features and target in a fixed random order. Numbers are floats, and labels are Categorical."""
    if name == "wide":
        X, y = wide(rows=20_000, columns=200)
    else:
        if "WHYBOX_TEST_DATA" not in os.environ:
            sys.exit("Set WHYBOX_TEST_DATA to the folder of public data sets (see docs/development.md).")
        X = pd.read_csv(Path(os.environ["WHYBOX_TEST_DATA"], f"{name}.csv.gz")).sample(frac=1, random_state=0)
        if name == "adult":
            X = X.drop(columns=["race", "education", "fnlwgt"])
        y = (X.pop("income") == ">50K").astype(int) if name == "adult" else X.pop("price").astype(float)
    kinds = {column: float if pd.api.types.is_numeric_dtype(X[column]) else "category" for column in X}
    return X.astype(kinds).reset_index(drop=True), y.reset_index(drop=True)


def wide(rows: int, columns: int) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, columns))
    y = values @ (1 / np.arange(1, columns + 1)) + values[:, 0] * values[:, 5] + np.sin(2 * values[:, 7])
    return pd.DataFrame(values).add_prefix("x"), pd.Series(y + rng.normal(size=rows) / 2)


def seconds(work: Callable[[], Any], *, cpu: bool = False, repeats: int = 3, enough: float = 1) -> float:
    """The best of some runs; one run if it takes over `enough` seconds. `cpu` counts CPU time, for a busy machine."""
    clock = time.process_time if cpu else time.perf_counter
    best = np.inf
    for _ in range(repeats):
        start = clock()
        work()
        best = min(best, clock() - start)
        if best > enough:
            break
    return best


def in_turns(*works: Callable[[], Any], cpu: bool = False, turns: int = 3, enough: float = 30) -> list[float]:
    """Each one's best time. Taking turns spreads a shared machine's slow spells over all.

    No turn starts after `enough` seconds.
    """
    best, start = [np.inf] * len(works), time.perf_counter()
    for _ in range(turns):
        best = [min(so_far, seconds(work, cpu=cpu, repeats=1)) for so_far, work in zip(best, works, strict=True)]
        if time.perf_counter() - start > enough:
            break
    return best


def print_row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Stoppable:
    """Runs functions in one other process, which is ended and started anew when one takes too long."""

    def __init__(self, imports: Callable[[], None]) -> None:
        self._imports = imports
        self._process: Any = None

    def call(self, limit: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's answer. Raises TimeoutError after `limit` seconds, and RuntimeError if the function fails."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._imports), daemon=True)
            self._process.start()
            theirs.close()
            self._pipe.recv()
        self._pipe.send((function, arguments))
        if not self._pipe.poll(limit):
            self.close()
            raise TimeoutError
        try:
            answer, failure = self._pipe.recv()
        except EOFError:
            self.close()
            raise RuntimeError("crashed") from None
        if failure:
            raise RuntimeError(failure)
        return answer

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(pipe: Connection, imports: Callable[[], None]) -> None:
    imports()
    pipe.send("ready")
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send((function(*arguments), None))
        except Exception as error:  # noqa: BLE001  (whatever a peer raises is reported in the table)
            pipe.send((None, type(error).__name__))
