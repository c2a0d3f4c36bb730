"""Typed sources give the values that they hold."""

from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from whybox.data.dataset import Column, Schema
from whybox.data.ingest import ingest
from whybox.data.partitions import tidy
from whybox.data.reading import read_table, stack
from whybox.data.request import Request
from whybox.data.settings import DataSettings, ReadSettings
from whybox.data.streaming import stream_rows

LARGE = 2**53 + 1


def table_of(path, **options):
    return read_table(str(path), Request(ReadSettings(), ("y",), **options))


def test_spark_timestamps_keep_their_year(tmp_path):
    dates = [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(2024, 2, 29, 14, 5)]
    table = pa.table({"until": pa.array(dates, pa.timestamp("us")), "y": [0, 1, 0]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    pd.DataFrame({"until": pd.to_datetime(dates[2:]).as_unit("ns"), "y": 1}).to_parquet(tmp_path / "b.parquet")
    assert table_of(tmp_path)["until"].tolist() == [*dates, dates[2]]


@pytest.mark.parametrize("extension", ["parquet", "feather", "xlsx"])
def test_durations_and_times_of_day_are_seconds(tmp_path, extension):
    seconds = np.random.default_rng(0).integers(1, 300_000, 40).tolist()
    columns = {
        "wait": [None, *(timedelta(seconds=second) for second in seconds[1:])],
        "at": [time(second // 3600 % 24, second // 60 % 60, second % 60) for second in seconds],
        "y": [0, 1] * 20,
    }
    path = tmp_path / f"a.{extension}"
    if extension == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            book.active.append(row)
        book.save(path)
    else:
        {"parquet": pyarrow.parquet.write_table, "feather": pyarrow.feather.write_feather}[extension](
            pa.table(columns), path
        )
    schema = ingest(DataSettings(data=path, target="y")).schema
    assert [schema.columns[name].kind for name in schema.features] == ["numeric", "numeric"]
    features = pd.concat(block.X for block in stream_rows(path, schema, chunk_rows=15))
    np.testing.assert_array_equal(features["wait"], [np.nan, *seconds[1:]])
    np.testing.assert_array_equal(features["at"], np.array(seconds) % 86_400)


@pytest.mark.parametrize(
    "parts",
    [
        [pa.array([LARGE, 5]), pa.array([None, None], pa.int64())],
        [pa.array([LARGE, 5]), pa.array([None, LARGE + 2])],
        [pa.array([2**64 - 1], pa.uint64()), pa.array([-1])],
        [pa.array([LARGE]), pa.array([7.0])],
        [pa.array([Decimal(10**20 + 1), None], pa.decimal128(38, 2)), pa.array([Decimal(3)], pa.decimal128(38, 2))],
        [pa.array([LARGE, None]).dictionary_encode(), pa.array([3]).dictionary_encode()],
    ],
    ids=["missing", "nullable", "unsigned", "float", "decimal", "dictionary"],
)
def test_large_whole_numbers_keep_their_digits_when_stacked(tmp_path, parts):
    for number, part in enumerate(parts):
        pyarrow.feather.write_feather(pa.table({"code": part, "y": [1] * len(part)}), tmp_path / f"{number}.feather")
    expected = [None if value is None else str(int(value)) for part in parts for value in part.to_pylist()]
    assert [None if pd.isna(cell) else str(cell) for cell in table_of(tmp_path)["code"]] == expected


def test_a_frame_keeps_its_digits_too():
    cells = [LARGE, None]
    frame = pd.DataFrame({"a": pd.array(cells, "Int64"), "b": pd.Categorical(pd.array(cells, "Int64"))})
    frame["c"] = pd.Series([LARGE, 0.5], dtype=object)
    assert tidy(frame, "the table").iloc[0].tolist() == [str(LARGE)] * 3


def test_a_column_has_one_spelling_and_type_on_both_sides_of_a_border():
    first = pd.DataFrame({"level": [1.0, 2.5], "day": np.nan, "price": [Decimal("1.10"), None]})
    second = pd.DataFrame({"level": ["1", "many"], "day": pd.Timestamp("2024-01-31"), "price": [2, 3]})
    table = stack([tidy(first, "a"), tidy(second, "b").astype({"price": "int64"})])
    assert table["level"].tolist() == ["1", "2.5", "1", "many"]
    assert table["day"].dtype.kind == "M"
    np.testing.assert_array_equal(table["price"], [1.1, np.nan, 2, 3])


def test_columns_that_a_source_holds_as_text_are_known(tmp_path):
    frame = pd.DataFrame({"zip ": ["12345"], "kind": pd.Categorical(["1"]), "y": [1]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    for name, expected in [("a.parquet", {"zip", "kind"}), ("a.csv", set())]:
        table_of(tmp_path / name, text_columns=(found := set()))
        assert found == expected


def test_streamed_ids_keep_their_digits_after_a_block_without_any(tmp_path):
    table = pa.table({"key": [None, None, LARGE, 7], "x": [1.5] * 4})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    schema = Schema(target="y", task="binary", id="key", features=("x",), columns={"x": Column(kind="numeric")})
    first, second = (pa.Table.from_pandas(one.ids) for one in stream_rows(tmp_path / "a.parquet", schema, chunk_rows=2))
    assert second["key"].cast(first["key"].type).to_pylist() == [str(LARGE), "7"]
