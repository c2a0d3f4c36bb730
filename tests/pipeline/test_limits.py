"""Input past a limit is refused, and a large table is read, in far less memory than the input would need."""

import gzip
import json
import shlex
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from commands import WHYBOX


def too_many_columns(folder):
    with gzip.open(folder / "a.csv.gz", "wt", compresslevel=1) as file:
        file.write("y," + ",".join(f"x{at}" for at in range(20_000)) + "\n" + ("1," * 20_000 + "1\n") * 300)
    return "a.csv.gz", "limit is 10,000"


def endless_line(folder):
    with gzip.open(folder / "a.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"y" * 30_000_000)
    return "a.csv.gz", "line of over"


@pytest.mark.parametrize("write", [too_many_columns, endless_line])
@pytest.mark.slow
def test_refused_under_a_cap_on_memory_and_time(tmp_path, write):
    file, message = write(tmp_path)
    capped = "ulimit -d 1500000 -t 30; exec " + shlex.join([*WHYBOX, "check", file, "--target", "y"])
    done = subprocess.run(["bash", "-c", capped], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_a_table_over_the_budget_is_checked_under_a_cap_on_memory(tmp_path):
    """1.6 GB once read."""
    random = np.random.default_rng(0)
    block = pa.table({name: random.integers(0, 9, 250_000, np.int8) for name in ["y", *map("x{}".format, range(99))]})
    with pyarrow.parquet.ParquetWriter(tmp_path / "a.parquet", block.schema) as writer:
        for _ in range(8):
            writer.write_table(block)
    (tmp_path / "a.yaml").write_text("{data: a.parquet, target: y, memory_gb: 0.02}")
    capped = "ulimit -d 1500000; WHYBOX_THREADS=2 exec " + shlex.join([*WHYBOX, "check", "a.yaml", "--json"])
    done = subprocess.run(["bash", "-c", capped], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == 2_000_000
