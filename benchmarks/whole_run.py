"""Whole commands, timed from outside. Each starts on an empty store unless it needs a version.

Usage: python benchmarks/whole_run.py PART...    (parts: peer, first, commands, why, growth, dask, gate)
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import print_row

SCRATCH = tempfile.TemporaryDirectory()
ADULT = [Path(os.environ.get("WHYBOX_TEST_DATA", "."), "adult.csv.gz").resolve(), "--target", "income"]


@dataclass
class Timed:
    seconds: float
    gigabytes: float  # the peak of the largest process
    printed: str

    @property
    def summary(self) -> dict:
        return json.loads(self.printed)


def folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def timed(*command: object, cwd: Path) -> Timed:
    start = time.perf_counter()
    with (cwd / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *map(str, command)], cwd=cwd, stdout=subprocess.PIPE, stderr=log, text=True
        )
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{(cwd / 'log').read_text()}{printed}")
    return Timed(time.perf_counter() - start, usage.ru_maxrss / 1e6, printed)


def whybox(*words: object, cwd: Path | None = None) -> Timed:
    return timed("-m", "whybox", *words, "--json", cwd=cwd or folder())


def header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def few_rows() -> Path:
    file = folder() / "small.csv"
    pd.read_csv(ADULT[0]).sample(500, random_state=0).to_csv(file, index=False)
    return file


def peer() -> None:
    header("Data", "By hand", "whybox", "Ratio", "Best score by hand", "Best score of whybox")
    jobs = {
        "adult": (ADULT[0], "income"),
        "diamonds": (ADULT[0].with_name("diamonds.csv.gz"), "price"),
        "500 rows of adult": (few_rows(), "income"),
    }
    for name, (data, target) in jobs.items():
        home = folder()
        theirs = timed(Path(__file__).resolve().with_name("handwritten.py"), data, target, home, cwd=home)
        ours = whybox("run", data, "--target", target)
        scores = float(theirs.printed.split()[-1]), ours.summary["leaderboard"][0]["cv_mean"]
        cells = [f"{theirs.seconds:.0f} s", f"{ours.seconds:.0f} s", f"{ours.seconds / theirs.seconds:.2f}"]
        print_row(name, *cells, *(f"{ours.summary['metric']} {score:.4g}" for score in scores))


def first() -> None:
    """A fresh machine has no compiled kernels, and no store."""
    header("Data", "First run", "Later, on an empty store", "Later, on the first one's store")
    for name, data in {"adult": ADULT[0], "500 rows of adult": few_rows()}.items():
        home = folder()
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder())):
            fresh = whybox("run", data, *ADULT[1:], cwd=home).seconds
            later = [whybox("run", data, *ADULT[1:], cwd=cwd).seconds for cwd in (folder(), home)]
        print_row(name, f"{fresh:.1f} s", *(f"{each:.1f} s ({fresh - each:.1f} s less)" for each in later))


def commands() -> None:
    home = folder()
    header("Command", "Time", "Peak memory")

    def show(name: str, done: Timed) -> None:
        print_row(name, f"{done.seconds:.1f} s", f"{done.gigabytes:.2f} GB")

    show("`--help`", timed("-m", "whybox", "--help", cwd=home))
    show("`demo`", whybox("demo", cwd=home))
    show("`check` on adult", whybox("check", *ADULT))
    show("`run` on adult, store in place", whybox("run", *ADULT, cwd=home))
    show("`promote`", whybox("promote", "income", 1, cwd=home))
    show("`audit` on adult, store in place", whybox("audit", *ADULT, "--seed", 1, cwd=home))
    show("`compare` on adult", whybox("compare", "models:/income/1", "models:/income/2", *ADULT, cwd=home))
    show("`history`", whybox("history", "income", cwd=home))


def aside(write: Callable[..., None], *arguments: object) -> None:
    """In another process, since a child's peak memory starts from its parent's."""
    process = multiprocessing.get_context("fork").Process(target=write, args=arguments)
    process.start()
    process.join()


def million_rows(file: Path) -> None:
    pd.read_csv(ADULT[0]).sample(1_000_000, replace=True, random_state=0).to_csv(file, index=False)


def why() -> None:
    home = folder()
    aside(million_rows, home / "rows.csv")
    whybox("run", *ADULT, "--models", "lightgbm", cwd=home)
    header("`why` on a million rows of adult", "Time", "Peak memory")
    for name, extra in {"on this machine": [], "`--dask local`": ["--dask", "local"]}.items():
        done = whybox("why", "models:/income/1", "rows.csv", "--out", "why.csv", *extra, cwd=home)
        print_row(name, f"{done.seconds:.0f} s", f"{done.gigabytes:.2f} GB")


def generated(rows: int, columns: int, file: Path) -> None:
    """A binary target of ten columns. A fifth of the columns are categorical, and some have missing values."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, columns)).astype(np.float32)
    odds = values[:, :10] @ np.linspace(1, 0.1, 10) + values[:, 1] * values[:, 2] + np.sin(2 * values[:, 3])
    table = pd.DataFrame(values).add_prefix("x")
    for name in table.columns[4::5]:
        table[name] = pd.cut(table[name], np.linspace(-6, 6, 16), labels=list("abcdefghijklmno"))
    for name in table.columns[2::10]:
        table[name] = table[name].mask(random.random(rows) < 0.05)
    table.copy().assign(y=random.logistic(size=rows) < odds).to_parquet(file)


def growth() -> None:
    header("Rows", "Columns", "Time", "Peak memory", "Winner")
    for rows, columns in [(100_000, 50), (1_000_000, 50), (10_000, 50), (10_000, 500)]:
        aside(generated, rows, columns, file := folder() / "table.parquet")
        done = whybox("run", file, "--target", "y")
        print_row(f"{rows:,}", columns, f"{done.seconds:.0f} s", f"{done.gigabytes:.2f} GB", done.summary["winner"])


def dask() -> None:
    header("`run` on adult", "Time", "Time in fits")
    for name, extra in {"on this machine": [], "`--dask local`": ["--dask", "local"]}.items():
        done = whybox("run", *ADULT, *extra)
        fits = sum(row["fit_seconds"] for row in done.summary["leaderboard"])
        print_row(name, f"{done.seconds:.0f} s", f"{fits:.0f} s")


def two_years(file: Path) -> None:
    generated(24 * 100_000, 29, file)
    table = pd.read_parquet(file)
    table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index * 731 // len(table), "D")).to_parquet(
        file
    )


def gate() -> None:
    home, hotel = folder(), pd.read_csv(ADULT[0].parent / "histories/hotel_rates.csv.gz")
    for month in ("04", "05"):
        hotel[hotel["arrival_date"] < f"2017-{month}"].to_csv(home / f"{month}.csv", index=False)
    aside(two_years, home / "years.parquet")
    aside(million_rows, home / "rows.csv")
    rates = ["--target", "avg_price_per_room"]
    whybox("audit", "04.csv", *rates, "--first-champion", cwd=home)
    whybox("run", *ADULT, "--models", "lightgbm", cwd=home)
    header("Command", "Time", "Peak memory")
    for name, words in {
        "`run` on hotel rates": ["run", "05.csv", *rates],
        "`audit` of the same, a month after the champion": ["audit", "05.csv", *rates],
        "`backtest` on 24 months of 100,000 rows by 30 columns": ["backtest", "years.parquet", "--target", "y"],
        "`monitor` on a million rows of adult, as CSV": ["monitor", "models:/income/1", "rows.csv"],
    }.items():
        done = whybox(*words, cwd=home)
        print_row(name, f"{done.seconds:.0f} s", f"{done.gigabytes:.2f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, first, commands, why, growth, dask, gate)}
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    os.environ.pop("WHYBOX_HOME", None)
    for part in sys.argv[1:]:
        parts[part]()
