"""Folders, archives and Delta tables give all their current rows, or a message that names the file."""

import json
import shutil
import struct
import zipfile
import zlib
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake

from whybox.core.errors import InputError
from whybox.data import archives
from whybox.data.reading import read_table
from whybox.data.request import Request
from whybox.data.settings import ReadSettings


def rows(start, stop):
    return pd.DataFrame({"n": range(start, stop), "y": ["a", "b"] * ((stop - start) // 2)})


def table_of(path, findings=None, **settings):
    return read_table(
        str(path), Request(ReadSettings(**settings), ("n",), findings=[] if findings is None else findings)
    )


def numbers(path, **options):
    return sorted(map(int, table_of(path, **options)["n"]))


def test_a_delta_table_gives_its_current_rows(tmp_path):
    table = tmp_path / "lake" / "year=2024"
    write_deltalake(table, rows(0, 400), partition_by="y")
    write_deltalake(table, rows(400, 800), mode="overwrite")
    DeltaTable(table).delete("n >= 790")
    pd.testing.assert_frame_equal(table_of(table).sort_values("n", ignore_index=True), rows(400, 790))

    (tmp_path / "lake" / "year=2025").mkdir()
    rows(0, 2).to_csv(tmp_path / "lake" / "year=2025" / "a.csv", index=False)
    assert table_of(tmp_path / "lake")["year"].value_counts().to_dict() == {"2024": 390, "2025": 2}
    for part in (table / "*" / "*.parquet", table / "y=a", tmp_path / "**" / "*.parquet"):
        with pytest.raises(InputError, match=r"Delta table .*year=2024, which may hold rows that have been deleted"):
            table_of(part)
    with pytest.raises(InputError, match="holds a Delta table"):
        table_of(shutil.make_archive(tmp_path / "lake", "zip", table))
    next(table.glob("_delta_log/*2.json")).write_text("{")
    with pytest.raises(InputError, match="as delta"):
        table_of(table)


def test_a_delta_table_from_spark_has_its_deletion_vector_applied(tmp_path):
    table = pa.table({"n": range(6), "until": pa.array([datetime(9999, 12, 31)] * 6, pa.timestamp("us", "UTC"))})
    write_deltalake(tmp_path, table, configuration={"delta.enableDeletionVectors": "true"})
    file = next(tmp_path.glob("*.parquet"))
    pyarrow.parquet.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=False)
    # Rows 1 and 4 as a Roaring bitmap, in the file layout that the Delta protocol gives.
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIHH", 12346, 1, 0, 1, 16, 1, 4)
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (tmp_path / "deleted.bin").write_bytes(stored)
    log = next(tmp_path.glob("_delta_log/*.json"))
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    added = next(action["add"] for action in actions if "add" in action)
    added["size"] = file.stat().st_size
    added["deletionVector"] = {
        "storageType": "p",
        "pathOrInlineDv": (tmp_path / "deleted.bin").as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 2,
    }
    log.write_text("\n".join(map(json.dumps, actions)))
    assert table_of(tmp_path).to_dict("list") == {"n": [0, 2, 3, 5], "until": [datetime(9999, 12, 31)] * 4}


@pytest.mark.parametrize(
    ("kind", "marker"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_other_table_formats_are_refused_by_name(tmp_path, kind, marker):
    table = tmp_path / "table"
    for folder in (table / "data", (table / marker).parent):
        folder.mkdir(parents=True)
    (table / marker).write_text("{}")
    rows(0, 4).to_parquet(table / "data" / "a.parquet")
    for location in (tmp_path, table, table / "data", table / "data" / "*.parquet"):
        with pytest.raises(InputError, match=f"Apache {kind} table"):
            table_of(location)


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_read_as_its_folder(tmp_path, form):
    folder = tmp_path / "packed" / "export"
    for name in ("k=1", "k=2", "__MACOSX"):
        (folder / name).mkdir(parents=True)
    rows(0, 4).to_csv(folder / "k=1" / "a.csv", index=False)
    rows(4, 6).to_csv(folder / "k=1" / "b.csv.zip", index=False)
    rows(6, 8).to_parquet(folder / "k=2" / "000000_0")
    rows(8, 10).to_excel(folder / "k=2" / "c.xlsx", index=False)
    rows(10, 12).to_csv(folder / "k=2" / "d.csv.gz", index=False)
    (folder / "__MACOSX" / "._a.csv").write_bytes(b"\0\5\26\7")
    (folder / "README.txt").write_text("Notes")
    for source in (folder, shutil.make_archive(tmp_path / "export", form, folder.parent)):
        table = table_of(source, findings := [])
        assert (table["n"].astype(int).tolist(), table["k"].tolist()) == (list(range(12)), ["1"] * 6 + ["2"] * 6)
        assert [finding.code for finding in findings if "README.txt" in finding.message] == ["files_skipped"]


def test_the_one_table_of_an_archive_needs_no_extension(tmp_path):
    texts = {"a.zip": rows(0, 4).to_csv(index=False), "a.jsonl.zip": rows(0, 4).to_json(orient="records", lines=True)}
    for name, text in texts.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("readme.txt", "Notes")
            archive.writestr("export.dat", text)
        assert numbers(tmp_path / name) == [0, 1, 2, 3]


def test_a_tar_archive_past_the_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    rows(0, 4).to_csv(tmp_path / "a" / "a.csv", index=False)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        table_of(shutil.make_archive(tmp_path / "a", "gztar", tmp_path / "a"))


def test_a_member_of_unknown_format_is_read_or_refused_by_name(tmp_path):
    rows(0, 4).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "done").touch()
    rows(8, 10).to_csv(tmp_path / "_old.csv", index=False)
    assert numbers(tmp_path, findings=(findings := [])) == [0, 1, 2, 3]
    assert "_old.csv" in findings[0].message
    rows(4, 6).to_csv(tmp_path / "part-1", index=False)
    with pytest.raises(InputError, match=r"format of 'part-1 in .*read\.format"):
        table_of(tmp_path)
    assert numbers(tmp_path, format="csv") == numbers(tmp_path / "*") == list(range(6))


def test_a_folder_behind_a_link_is_neither_lost_nor_read_twice(tmp_path):
    for name, start in (("data", 0), ("elsewhere", 2)):
        (tmp_path / name).mkdir()
        rows(start, start + 2).to_csv(tmp_path / name / "a.csv", index=False)
    (tmp_path / "data" / "latest").symlink_to(tmp_path / "data")
    (tmp_path / "data" / "b.csv").symlink_to(tmp_path / "elsewhere" / "a.csv")
    assert numbers(tmp_path / "data") == [0, 1, 2, 3]
    (tmp_path / "data" / "more").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match=r"more in .* links to a folder"):
        table_of(tmp_path / "data")


def test_a_partition_keeps_its_rows_of_missing_values(tmp_path):
    pd.DataFrame({"n": [1, None, 3], "_k": ["a", "a", None]}).to_parquet(tmp_path / "t", partition_cols=["_k"])
    assert sorted(table_of(tmp_path / "t").fillna({"n": 0, "_k": ""}).to_numpy().tolist()) == [
        [0, "a"],
        [1, "a"],
        [3, ""],
    ]
