import pickle
from dataclasses import replace
from math import inf
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from whybox.core.errors import InputError
from whybox.data import row_groups
from whybox.data.partitions import partitions
from whybox.data.reading import blocks
from whybox.data.request import Request
from whybox.data.settings import ReadSettings


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(row_groups, "PARTITION_ROWS", 200)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": rng.random(1000),
            "Day": pd.date_range("1970-01-01", periods=1000),
            "count": rng.integers(1, 9, 1000),
            "shop": rng.choice(["north", "south"], 1000),
        }
    )


def request(**options):
    return Request(ReadSettings(), ("amount",), block_rows=150, **options)


def stacked(found):
    return pd.concat(block.rows for block in found if len(block.rows))


def written(table, path):
    path.parent.mkdir(exist_ok=True)
    table.to_parquet(path, row_group_size=100, index=False)
    return str(path)


def test_partitions_of_a_hive_folder_can_be_read_apart_and_in_any_order(table, tmp_path):
    written(table[:700], tmp_path / "year=1" / "a.parquet")
    written(table[700:], tmp_path / "year=2" / "a.parquet")
    found = pickle.loads(pickle.dumps(partitions(str(tmp_path), request())))
    assert [(one.start, one.rows) for one in found][2:] == [(400, 200), (600, 100), (700, 200), (900, 100)]
    rows = pd.concat(stacked(one.blocks(request())) for one in reversed(found)).sort_index()
    pd.testing.assert_frame_equal(rows, table.assign(year=["1"] * 700 + ["2"] * 300))


def test_positions_after_a_text_file_are_known_only_once_it_is_read(table, tmp_path):
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("1.csv", table[:30].to_csv(index=False))
        archive.writestr("2.csv", table[30:50].to_csv(index=False))
    written(table[50:], tmp_path / "b.parquet")
    first, second, third, *_ = pickle.loads(pickle.dumps(partitions(str(tmp_path), asked := request())))
    assert (first.rows, second.start) == (None, None)
    assert [list(stacked(one.blocks(asked)).index) for one in (first, third)] == [list(range(50)), list(range(200))]
    assert asked.sizes == [50, 200]
    assert list(stacked(blocks(str(tmp_path), request())).index) == list(range(1000))


@pytest.mark.parametrize("columns", [None, ("amount",), ("SHOP", "absent"), ("day", "count"), ()])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_same_rows_are_left_out_whichever_columns_are_read(table, tmp_path, columns, kind):
    table.loc[[5, 310], ["amount", "shop"]] = None
    table = table.astype({"count": "Int64"})
    table.loc[[7, 650]] = None
    table.loc[1000] = pd.Series({"amount": table["amount"].sum(), "shop": "Total"})
    path = written(table, tmp_path / "a.parquet")
    if kind == "csv":
        table.to_csv(path := str(tmp_path / "a.csv"), index=False)
    rows = stacked(blocks(path, asked := request(columns=columns)))
    assert sorted(set(range(1001)) - set(rows.index)) == [7, 650, 1000]
    assert list(rows) == [name for name in table if columns is None or name.lower() in map(str.lower, columns)]
    assert {found.code: found.value for found in asked.findings} == {"empty_rows": 2, "totals_row": 1}
    assert any("has 2 row(s)" in found.message for found in asked.findings)


def test_a_last_row_that_looks_like_totals_only_in_the_chosen_columns_stays(table, tmp_path):
    table.loc[999, ["amount", "shop"]] = None, "north"
    rows = stacked(blocks(written(table, tmp_path / "a.parquet"), request(columns=("amount",))))
    pd.testing.assert_frame_equal(rows, table[["amount"]])


@pytest.mark.parametrize(
    ("between", "first", "last"),
    [(("day", 250, 420), 200, 499), (("Day", 899.5, inf), 900, 999), (("shop", 0, 1), 0, 999), (("x", 0, 1), 0, 999)],
)
def test_row_groups_outside_the_bounds_are_skipped(table, tmp_path, between, first, last):
    rows = stacked(blocks(written(table, tmp_path / "a.parquet"), request(between=between)))
    pd.testing.assert_frame_equal(rows, table.loc[first:last])


def test_the_row_before_skipped_ones_is_not_taken_for_totals(table, tmp_path):
    table.loc[899, ["amount", "shop"]] = None, "Total"
    rows = stacked(blocks(written(table, tmp_path / "a.parquet"), request(between=("Day", -inf, 850))))
    assert len(rows) == 900


def test_a_file_that_changes_between_listing_and_reading_is_refused(table, tmp_path):
    last = partitions(written(table, tmp_path / "a.parquet"), request())[-1]
    written(table[:300], tmp_path / "a.parquet")
    with pytest.raises(InputError, match="changed while"):
        list(last.blocks(request()))


def test_totals_below_many_amounts_of_both_signs_are_found(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(0.1, 1, (30_000, 2)), columns=["amount", "tax"])
    table.loc[len(table)] = table.sum()
    table.to_parquet(path := tmp_path / "a.parquet", row_group_size=8000)
    assert len(stacked(blocks(str(path), replace(request(), block_rows=8000)))) == 30_000


def test_a_listed_file_that_a_reader_does_not_find_names_the_host(table, tmp_path):
    first, *_ = partitions(written(table, tmp_path / "a.parquet"), request())
    (tmp_path / "a.parquet").unlink()
    with pytest.raises(InputError, match="is not there for the host"):
        list(first.blocks(request()))
