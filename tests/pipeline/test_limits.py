"""Input past a limit is refused by a process that has far less memory and time than the input would need."""

import gzip
import shlex
import subprocess

import pyarrow as pa
import pyarrow.parquet
import pytest
from commands import WHYBOX


def too_many_columns(folder):
    with gzip.open(folder / "a.csv.gz", "wt", compresslevel=1) as file:
        file.write("y," + ",".join(f"x{at}" for at in range(20_000)) + "\n" + ("1," * 20_000 + "1\n") * 300)
    return "a.csv.gz", "limit is 10,000"


def too_many_cells(folder):
    """8 GB once read."""
    block = pa.table(dict.fromkeys(["y", *map(str, range(199))], pa.nulls(1_000_000, pa.float64())))
    with pyarrow.parquet.ParquetWriter(folder / "a.parquet", block.schema) as writer:
        for _ in range(5):
            writer.write_table(block)
    return "a.parquet", "250,000,000 cells"


def endless_line(folder):
    with gzip.open(folder / "a.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"y" * 30_000_000)
    return "a.csv.gz", "line of over"


@pytest.mark.parametrize("write", [too_many_columns, too_many_cells, endless_line])
@pytest.mark.slow
def test_refused_under_a_cap_on_memory_and_time(tmp_path, write):
    file, message = write(tmp_path)
    capped = "ulimit -d 1500000 -t 30; exec " + shlex.join([*WHYBOX, "check", file, "--target", "y"])
    done = subprocess.run(["bash", "-c", capped], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
