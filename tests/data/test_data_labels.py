"""Labels stay as they are written, and a served model finds them again however they arrive."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ingest

from whybox.data.cleaning import clean
from whybox.data.settings import DataSettings

LABELS = ["3.1", "3.10", "007", "7", "07", "2E5", "200000", "1e3", "+7", "0.50", ".5", "TRUE", "True", "1", "1.0", "a"]
LONG = [str(2**53 + step) for step in range(1, 5)]


def in_file_order(dataset, values):
    return [None if pd.isna(value) else value for value in np.asarray(values, object)[np.argsort(dataset.X["at"])]]


def table_of(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"at": np.arange(rows) + 0.5, "churn": np.resize(["no", "yes"], rows), **columns})


@settings(max_examples=30)
@given(st.lists(st.sampled_from(LABELS), min_size=2, max_size=6, unique=True))
def test_distinct_labels_stay_distinct(labels):
    cells = [*labels, "beta", "gamma"] * 10
    dataset = ingest(DataSettings(target="churn"), table=table_of(x=cells, churn=cells))
    assert in_file_order(dataset, dataset.X["x"]) == cells
    assert in_file_order(dataset, np.array(dataset.schema.class_names)[dataset.y]) == cells
    assert len(set(dataset.schema.classes)) == len(labels) + 2


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["007", "7"], ("007", "7")),
        (["007", "7", "8"], ("007", "7", "8")),
        (["3.1", "3.10", "3.2"], ("3.1", "3.10", "3.2")),
        (["01", "02", "03"], (1, 2, 3)),
    ],
)
def test_a_target_of_numbers_keeps_its_labels(read, labels, classes):
    dataset = read(table_of(churn=labels * 20))
    assert (dataset.schema.class_names, dataset.schema.classes) == (tuple(labels), classes)
    assert np.bincount(dataset.y).tolist() == [20] * len(labels)
    assert np.bincount(read(table_of(churn=labels * 20), dataset.schema).y).tolist() == [20] * len(labels)


def test_a_whole_number_printed_as_a_float_is_the_same_label(read):
    dataset = read(
        table_of(x=["1", "1.0", "2.0", "2"] * 9, churn=["0", "1.0", "1", "0.0"] * 9), columns={"x": "categorical"}
    )
    assert (dataset.schema.columns["x"].levels, dataset.schema.class_names) == (("1", "2"), ("0", "1"))


def test_a_rare_word_does_not_turn_versions_into_numbers(read):
    dataset = read(table_of(x=["3.1", "3.10", "3.9"] * 50 + ["beta"]))
    assert dataset.schema.columns["x"].levels == ("3.1", "3.10", "3.9", "beta")


def test_the_config_tells_lookalikes_apart(read):
    order = ["3.1", "3.9", "3.10"]
    dataset = read(
        table_of(x=order * 10, churn=["007", "7"] * 15), columns={"x": {"order": order}}, positive_class="007"
    )
    assert (dataset.schema.columns["x"].levels, dataset.schema.class_names) == (tuple(order), ("7", "007"))


@pytest.mark.parametrize("cells", [["007", "7", "8"] * 20, [*LONG, None] * 12], ids=["zeros", "long codes"])
def test_labels_that_pandas_damages_are_served_as_text_or_refused(read, codes, cells):
    text = table_of(x=cells).to_csv(index=False)
    dataset = read(text)
    assert in_file_order(dataset, dataset.X["x"]) == cells
    assert "labels_need_text" in codes(dataset)
    rules = dataset.schema.cleaning()
    as_text = clean(pd.read_csv(io.StringIO(text), dtype={"x": str}), rules)["x"]
    assert [None if pd.isna(level) else level for level in as_text] == cells
    with pytest.raises(ValueError, match=r"'x'.*dtype=\{'x': str\}"):
        clean(pd.read_csv(io.StringIO(text)), rules)
    with pytest.raises(ValueError, match="several labels"):
        clean(pd.read_csv(io.StringIO(text)).convert_dtypes(), rules)


def test_long_codes_that_arrive_as_integers_keep_their_digits():
    table = table_of(x=[int(code) for code in LONG] * 10)
    rules = ingest(DataSettings(target="churn"), table=table).schema.cleaning()
    for dtype in ("int64", "Int64", "int64[pyarrow]", object):
        assert clean(table.astype({"x": dtype}), rules)["x"].tolist() == LONG * 10


FLAGS = [(False, True), (0, 1), (0.0, 1.0), ("FALSE", "TRUE"), ("f", "t"), ("No", "Yes"), ("N", "Y")]


@pytest.mark.parametrize("trained", FLAGS)
def test_a_flag_matches_its_other_spellings(trained):
    config = DataSettings(target="churn", columns={"x": "categorical"})
    dataset = ingest(config, table=table_of(x=list(trained) * 10, churn=list(trained) * 10))
    expected = in_file_order(dataset, dataset.X["x"])
    for supplied in FLAGS:
        table = table_of(x=list(supplied) * 10, churn=list(supplied) * 10)
        assert clean(table, dataset.schema.cleaning())["x"].tolist() == expected
        again = ingest(config, dataset.schema, table)
        assert in_file_order(again, again.y) == [0, 1] * 10


def test_a_letter_is_no_flag_among_other_labels():
    rule = {"x": {"kind": "categorical", "levels": ["F", "M"]}}
    assert clean(pd.DataFrame({"x": [0, "F"]}), rule)["x"].tolist() == ["0", "F"]


def test_a_duration_is_served_in_seconds():
    durations = pd.to_timedelta(pd.Series([90, 86_401.5, -3, None]), "s")
    as_json = pd.read_json(io.StringIO(durations.to_frame("x").to_json(date_format="iso")))["x"]
    for cells in (durations, durations.astype(object), durations.astype("str"), as_json):
        served = clean(pd.DataFrame({"x": cells}), {"x": {"kind": "numeric"}})["x"]
        np.testing.assert_array_equal(served, [90, 86_401.5, -3, np.nan])


def test_a_time_of_day_is_served_in_seconds():
    cells = [datetime.time(14, 5), "14:05:00", "00:00:01.250"]
    assert clean(pd.DataFrame({"x": cells}), {"x": {"kind": "numeric"}})["x"].tolist() == [50_700, 50_700, 1.25]
    as_label = clean(pd.DataFrame({"x": cells[:1]}), {"x": {"kind": "categorical", "levels": ["09:00", "14:05"]}})
    assert as_label["x"].tolist() == ["14:05"]
