from pathlib import Path

import fsspec
import pandas as pd
import pyarrow.parquet
import pytest
from commands import QUICK, loans, saved

from whybox.data import row_groups

WHY = ["why", "models:/loans/1"]


@pytest.fixture
def rows(cli, monkeypatch):
    monkeypatch.setattr(row_groups, "PARTITION_ROWS", 100)
    cli("run", saved(loans(600)), *QUICK)
    table = loans(300, seed=1).assign(customer_id=pd.array(range(300), "Int64"))
    table.loc[[150, 250], ["customer_id", "plan"]] = None, "gold"
    table.to_parquet("rows.parquet", row_group_size=100)
    return table


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_folder_holds_what_a_file_would_and_is_replaced_whole_or_not_at_all(cli, rows):
    one = cli(*WHY, "rows.parquet", "--out", "one.parquet", "--json").json
    assert cli(*WHY, "rows.parquet", "--out", "out/parts", "--json").json == one | {"out": "out/parts"}
    assert any("in 2 row(s): 'gold'" in found["message"] for found in one["findings"])
    parts = ["_SUCCESS", *(f"reasons-0000{number}.parquet" for number in range(3))]
    assert names("out/parts") == parts
    assert len({pyarrow.parquet.read_schema(f"out/parts/{name}") for name in parts[1:]}) == 1
    pd.testing.assert_frame_equal(pd.read_parquet("out/parts"), pd.read_parquet("one.parquet"))

    Path("late").mkdir()
    saved(rows[:50], "late/a.csv")
    saved(rows.assign(income="high"), "late/b.csv")
    assert "b.csv" in cli(*WHY, "late", "--out", "out/parts", status=2).err
    saved(rows.drop(columns="customer_id"), "late/b.csv")
    assert "differ in having the id" in cli(*WHY, "late", "--out", "out/parts", status=2).err
    assert "has no rows" in cli(*WHY, saved(rows[:0], "none.csv"), "--out", "out/parts", status=2).err
    assert (names("out"), names("out/parts")) == (["parts"], parts)
    cli(*WHY, "late/a.csv", "--out", "out/parts/")
    assert (names("out"), names("out/parts")) == (["parts"], parts[:2])

    assert "would replace 'a.csv'" in cli(*WHY, "rows.parquet", "--out", "late", status=2).err
    assert "must name a folder" in cli(*WHY, "rows.parquet", "--out", "memory://reasons/a.csv", status=2).err

    store = fsspec.filesystem("memory")
    store.pipe("/reasons/_parts.draft-of-a-killed-run/part", b"half")
    for source, count in (("rows.parquet", 3), ("late/a.csv", 1)):
        cli(*WHY, source, "--out", "memory://reasons/parts")
        assert store.find("/reasons") == [f"/reasons/parts/{name}" for name in parts[: 1 + count]]
    store.rm("/reasons", recursive=True)
