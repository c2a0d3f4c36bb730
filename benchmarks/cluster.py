"""whybox on two Dask workers on separate hosts, with S3 and an MLflow server: its numbers, its speed, and faults.

It needs root, iproute2, SeaweedFS's `weed`, and the `test` extra. Each part prints rows of a Markdown table.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from common import print_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from commands import finish, read_until
from hosts import BUCKET, SCHEDULER, lacking, team

PARTS = ("numbers", "speed", "faults")
MODEL, DASK = "models:/local/1", ("--dask", SCHEDULER)
FILES, OUTAGE_SECONDS = 20, 20


def table(rows, seed):
    """Twenty features, of which five are labels."""
    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(random.normal(size=(rows, 15)).round(4)).add_prefix("x")
    labels = {f"c{at}": pd.Categorical.from_codes(random.integers(0, 5, rows), list("abcde")) for at in range(5)}
    odds = numbers @ (1 / np.arange(1, 16)) + numbers.x0 * numbers.x5 + np.sin(2 * numbers.x7) + (labels["c0"] == "a")
    return numbers.assign(**labels, y=(random.logistic(size=rows) < odds).astype(int))


def uploaded(hosts, name, rows, files):
    (hosts.own / name).mkdir()
    for file in range(files):
        part = pa.Table.from_pandas(table(rows // files, seed=[rows, file]))
        pyarrow.parquet.write_table(part, hosts.own / name / f"{file:03}.parquet")
    return hosts.upload(name)


def answer(hosts, *words):
    return finish(hosts.whybox(*words)).json


def train(hosts, name, *options):
    found = answer(hosts, "run", f"{BUCKET}/train", "--target", "y", "--name", name, "--models", "lightgbm", *options)
    return [row | {"fit_seconds": None} for row in found["leaderboard"]], found["holdout"], found["importance"]


def why(hosts, rows, out, *options):
    return hosts.whybox("why", MODEL, rows, "--out", f"{BUCKET}/{out}", *options)


def reasons(hosts, process, out):
    return finish(process).json["findings"], pd.read_parquet(hosts.download(out))


def verdict(one, other):
    same = all(a.equals(b) if isinstance(a, pd.DataFrame) else a == b for a, b in zip(one, other, strict=True))
    return "the local numbers" if same else "DIFFERENT"


def numbers(hosts, rows, trained, explained):
    print_row("`run` on two workers", verdict(trained, train(hosts, "cluster", *DASK)))
    print_row("`why` on two workers", verdict(explained, reasons(hosts, why(hosts, rows, "two", *DASK), "two")))
    watched = (answer(hosts, "monitor", MODEL, rows, *options) for options in ((), DASK))
    figures = ([found[key] for key in ("rows", "findings", "estimated", "real", "shift")] for found in watched)
    print_row("`monitor` on two workers", verdict(*figures))


def faults(hosts, rows, explained):
    process = why(hosts, rows, "killed", *DASK)
    read_until(process, "Partition 2 of")
    hosts.workers["worker1"].kill()
    print_row("`why`, with a worker killed", verdict(explained, reasons(hosts, process, "killed")))
    hosts.start_workers("worker1")

    process = why(hosts, rows, "outage", *DASK)
    read_until(process, "Partition 2 of")
    hosts.s3.kill()
    time.sleep(OUTAGE_SECONDS)
    hosts.start_s3()
    print_row(f"`why`, with S3 down for {OUTAGE_SECONDS} s", verdict(explained, reasons(hosts, process, "outage")))


def speed(hosts, few, count):
    """The whole command's time, on workers that have run before, as those of a standing cluster have."""
    rows, seconds = uploaded(hosts, "many", count, FILES), {}
    size = sum(file.stat().st_size for file in (hosts.own / "many").iterdir())
    finish(why(hosts, few, "warm", *DASK))
    for workers in (2, 1):
        start, before = time.perf_counter(), hosts.traffic("flow")
        finish(why(hosts, rows, "timed", *DASK))
        seconds[workers], traffic = time.perf_counter() - start, hosts.traffic("flow") - before
        passed = f"{traffic / 1e6:,.0f} MB to and from the flow's host, for a source of {size / 1e6:,.0f} MB"
        print_row(f"`why` on {count:,} rows, {workers} worker(s)", f"{seconds[workers]:.0f} s; {passed}")
        hosts.workers["worker1"].kill()
    print_row("Two workers against one", f"{seconds[1] / seconds[2]:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for `speed` (default: %(default)s)")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if lack := lacking():
        sys.exit(f"First {lack}.")
    with tempfile.TemporaryDirectory() as folder, team(folder) as hosts:
        uploaded(hosts, "train", 20_000, 1)
        rows, trained = uploaded(hosts, "few", 100_000, FILES), train(hosts, "local")
        if {"numbers", "faults"}.intersection(parts):
            explained = reasons(hosts, why(hosts, rows, "local"), "local")
        if "numbers" in parts:
            numbers(hosts, rows, trained, explained)
        if "faults" in parts:
            faults(hosts, rows, explained)
        if "speed" in parts:
            speed(hosts, rows, arguments.rows)


if __name__ == "__main__":
    main()
