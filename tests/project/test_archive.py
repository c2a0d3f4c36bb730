import dataclasses
import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.storage import archive


def test_what_is_saved_comes_back_equal(tmp_path):
    table = pd.DataFrame(
        {
            "a/b": [1.5, np.nan],
            "mixed": pd.Series([3, "(missing)"], dtype=object),
            "empty": pd.Categorical([None, None], ["low", "high"], ordered=True),
            "day": pd.to_datetime(["2020-01-02", None]),
        }
    )
    plain = {"findings": (Finding("x", "note", "text", ("a",), np.inf),), 3: [None, True, datetime.date(2030, 1, 2)]}
    arrays = np.arange(6, dtype=np.uint64).reshape(2, 3), np.array([pd.Timestamp("2020-01-02"), "a", (1, 2)], object)
    archive.save((plain, table, arrays), tmp_path / "a.zip")
    found = archive.load(tmp_path / "a.zip")
    assert found[0] == plain
    pd.testing.assert_frame_equal(found[1], table)
    for back, array in zip(found[2], arrays, strict=True):
        np.testing.assert_array_equal(back, array, strict=True)


def test_a_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr("index.json", json.dumps({"format_version": archive.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade whybox"):
        archive.load(tmp_path / "a.zip")


def test_tags_and_fields_are_those_of_the_snapshot():
    """Add a new tag or field to the snapshot. Any other change needs an entry in storage/migrations.py as well."""
    found = {
        tag: [field.name for field in dataclasses.fields(kind)]
        if dataclasses.is_dataclass(kind)
        else list(kind.model_fields)
        for tag, kind in archive.stored_classes().items()
    }
    lines = Path(__file__).with_name("stored_fields.txt").read_text().splitlines()
    assert {tag: sorted(names) for tag, names in found.items()} == {tag: names for tag, *names in map(str.split, lines)}


def rewritten(path, change):
    archive.save(Finding("x", "note", "text"), path)
    index = json.loads(zipfile.ZipFile(path).read("index.json"))
    change(index["content"])
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("index.json", json.dumps(index))
    return archive.load(path)


def test_a_field_from_a_later_release_is_ignored(tmp_path):
    later = {"class": "not_yet_invented", "fields": {}}
    assert rewritten(tmp_path / "a.zip", lambda node: node["fields"].update(later=later)) == Finding(
        "x", "note", "text"
    )


def test_a_kind_from_a_later_release_asks_for_it(tmp_path):
    with pytest.raises(InputError, match=r"'not_yet_invented'.*Upgrade whybox"):
        rewritten(tmp_path / "a.zip", lambda node: node.update({"class": "not_yet_invented"}))


def test_a_class_without_a_tag_is_not_stored(tmp_path):
    with pytest.raises(TypeError, match="@stored"):
        archive.save(dataclasses.make_dataclass("Untagged", [])(), tmp_path / "a.zip")
