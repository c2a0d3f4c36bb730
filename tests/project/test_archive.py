import datetime
import json
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from whybox import archive
from whybox.errors import InputError
from whybox.findings import Finding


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


def test_no_two_storable_classes_share_a_name():
    names = Counter(kind.__name__ for kind in archive.storable_classes())
    assert [name for name, count in names.items() if count > 1] == []
