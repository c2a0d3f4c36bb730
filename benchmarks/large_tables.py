"""`run` and `audit` on generated Parquet tables that do not fit in memory.

    python benchmarks/large_tables.py FOLDER --rows 10_000_000 100_000_000

The champion's table has 99% of the rows. The audit's has them all, and in the last 1% two codes of one column are
swapped. 100 million rows take about 7 GB in FOLDER, where they are kept for the next time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import print_row

DAYS = 100 * 30  # so that each of the hundred files is a month or so
CHANNELS = np.array(["web", "shop", "phone", "partner"])


def part(number: int, rows: int, swapped: bool = False) -> pa.Table:
    """A hundredth of the table: a time, 8 floats, 3 amounts, 3 counts, 4 columns of text and the target."""
    random = np.random.default_rng(number)
    seconds = np.sort(random.uniform(number, number + 1, rows)) * DAYS / 100 * 86_400
    columns = {"ordered_at": np.datetime64("2018-01-13", "s") + seconds.astype("timedelta64[s]")}
    columns |= {f"x{at}": random.standard_normal(rows, np.float32) for at in range(8)}
    columns |= {f"amount{at}": random.lognormal(3 + at, 0.8, rows).round(2) for at in range(3)}
    columns |= {f"count{at}": random.poisson(2 + 5 * at, rows) for at in range(3)}
    channel = random.choice(4, rows, p=[0.35, 0.35, 0.2, 0.1])
    codes = {"region": random.integers(0, 12, rows), "product": random.zipf(1.5, rows) % 60, "tier": channel // 2}
    odds = columns["x0"] + columns["x1"] * columns["x2"] / 2 + np.sin(2 * columns["x3"]) - columns["count0"] / 4
    odds += np.log(columns["amount0"]) / 2 + np.array([1.0, -1.0, 0.3, 0])[channel] + codes["region"] % 3 / 4 - 2.5
    columns["x7"][random.random(rows) < 0.05] = np.nan
    for name, own in (codes | {"tier": (codes["tier"] + random.integers(0, 2, rows))}).items():
        columns[name] = pa.array([f"{name} {at}" for at in range(60)]).take(own)
    columns["channel"] = pa.array(CHANNELS[[1, 0, 2, 3]] if swapped else CHANNELS).take(channel)
    return pa.table(columns | {"returned": random.random(rows) < 1 / (1 + np.exp(-odds))})


def tables(folder: Path, rows: int) -> dict[str, Path]:
    found = {name: folder / str(rows) / name for name in ("old", "sound", "faulty")}
    if not found["faulty"].exists():
        for path in found.values():
            path.mkdir(parents=True)
        for number in range(99):
            name = f"{number:02}.parquet"
            pq.write_table(part(number, rows // 100), found["old"] / name)
            for later in ("sound", "faulty"):
                (found[later] / name).hardlink_to(found["old"] / name)
        for later in ("sound", "faulty"):
            pq.write_table(part(99, rows // 100, swapped=later == "faulty"), found[later] / "99.parquet")
    return found


def measure(rows: int, home: str, *words: object) -> None:
    """Prints the command's time, its peak memory without Prefect's server, and its failures."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "whybox", *map(str, words), "--target", "returned", "--name", "orders", "--json"]
    with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as process:
        summary = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    errors = [f"{one['code']} {one['features']}" for one in summary["findings"] if one["severity"] == "error"]
    what = f"{words[0]} {Path(str(words[1])).name}"
    print_row(f"{rows:,}", what, f"{seconds:.0f} s", f"{usage.ru_maxrss / 1e6:.2f} GB", summary.get("verdict"), *errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--audits", nargs="*", choices=["faulty", "sound"], default=["faulty", "sound"])
    arguments = parser.parse_args()
    for rows in arguments.rows:
        data = tables(arguments.folder.resolve(), rows)
        with tempfile.TemporaryDirectory() as home:
            measure(rows, home, "run", data["old"])
            subprocess.run(
                [sys.executable, "-m", "whybox", "promote", "orders", "1"], cwd=home, check=True, stdout=sys.stderr
            )
            for name in arguments.audits:
                measure(rows, home, "audit", data[name])


if __name__ == "__main__":
    main()
