"""Serving equals training: rows as pandas reads them give the features that ingest gave."""

import ast
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas._libs.parsers import STR_NA_VALUES
from tables import ingest

from whybox.data import cleaning
from whybox.data.cleaning import clean
from whybox.data.dataset import Schema
from whybox.data.settings import DataSettings

CELLS = ["01", "1", "1.0", "2.50", "1e3", "-0", "TRUE", "false", "", "?", "NA", "None", "n/a", "a", " a ", "inf", "5+"]


def values(column):
    return [None if pd.isna(value) else value for value in column]


def test_the_file_stands_alone():
    tree = ast.parse(Path(cleaning.__file__).read_text(encoding="utf-8"))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names}
    assert modules <= {"re", "hashlib", "unicodedata", "collections.abc", "typing", "numpy", "pandas"}


def test_the_missing_markers_are_those_of_pandas():
    assert cleaning.PANDAS_NA == STR_NA_VALUES


@settings(max_examples=40)
@given(st.lists(st.sampled_from(CELLS), min_size=2, max_size=6), st.sampled_from([None, "categorical"]), st.booleans())
def test_any_slice_as_pandas_reads_it_gives_the_training_features(cells, kind, keep_na):
    table = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) + 0.5})
    column = {"kind": kind, "not_missing": ["NA"] if keep_na else []}
    dataset = ingest(DataSettings(target="y", task="regression", columns={"x": column}), table=table)
    if "x" in dataset.X:
        trained = values(dataset.X["x"].iloc[np.argsort(dataset.y)])
        rules = json.loads(json.dumps(dataset.schema.cleaning()))
        for rows in [slice(None), slice(1, 3), *(slice(row, row + 1) for row in range(len(cells)))]:
            text = table[rows].to_csv(index=False)
            assert values(clean(pd.read_csv(io.StringIO(text), dtype=str), rules)["x"]) == trained[rows]
            # Where pandas has merged labels, training has said so and serving may refuse. It never guesses.
            with suppress(*[ValueError] * any(found.code == "labels_need_text" for found in dataset.findings)):
                assert values(clean(pd.read_csv(io.StringIO(text)), rules)["x"]) == trained[rows]


def test_none_is_a_level_and_what_pandas_merges_with_it_is_reported(customers, read):
    customers["veneer"] = ["None"] * 60 + ["NA"] * 4 + ["Stone"] * 50 + ["?"] * 6
    customers["alley"] = ["NA"] * 70 + ["n/a"] * 10 + ["Paved"] * 40
    dataset = read(customers)
    assert dataset.X["veneer"].value_counts().to_dict() == {"None": 64, "Stone": 50}
    assert dataset.schema.columns["alley"].missing == 80
    messages = {finding.code: finding.message for finding in dataset.findings}
    assert "NA (4)" in messages["gap_as_level"]
    assert "'?' (6 cells), 'NA' (70 cells), 'n/a' (10 cells)" in messages["read_as_missing"]

    kept = read(customers, columns={"alley": {"not_missing": "NA"}, "veneer": {"missing": "None"}})
    assert kept.X["alley"].value_counts().to_dict() == {"NA": 80, "Paved": 40}
    assert kept.schema.columns["veneer"].levels == ("Stone",)


def test_an_unseen_level_is_kept_unless_it_needs_a_place_in_an_order():
    rows = pd.DataFrame({"size": ["XL", "S"]}, index=[5, 5])
    assert values(clean(rows, {"size": {"kind": "categorical", "levels": ["S", "M"]}})["size"]) == ["XL", "S"]
    assert values(clean(rows, {"size": {"kind": "ordinal", "levels": ["S", "M"]}})["size"]) == [None, "S"]


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, "", "?"])
def test_a_column_of_missing_values_has_its_kind(customers, read, missing):
    dataset = read(customers)
    served = clean(pd.DataFrame({name: [missing] for name in dataset.X}), dataset.schema.cleaning())
    assert served.isna().all(axis=None)
    assert served.dtypes.tolist() == dataset.X.dtypes.tolist()


def test_cleaned_features_stay_as_they_are(customers, read):
    dataset = read(customers.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y"))
    pd.testing.assert_frame_equal(clean(dataset.X, dataset.schema.cleaning()), dataset.X)


def test_an_absent_column_or_a_word_is_named():
    with pytest.raises(ValueError, match=r"lack the column.*'age'"):
        clean(pd.DataFrame({"other": [1]}), {"age": {"kind": "numeric"}})
    with pytest.raises(ValueError, match=r"'age'.*'old'"):
        clean(pd.DataFrame({"age": [1, "old"]}), {"age": {"kind": "numeric"}})
    with pytest.raises(ValueError, match="'1,5'"):
        clean(pd.DataFrame({"age": ["1,500", "1,5"]}), {"age": {"kind": "numeric", "thousands": ","}})
    with pytest.raises(ValueError, match="'today'"):
        clean(pd.DataFrame({"day": ["today"]}), {"day": {"kind": "datetime"}})


@pytest.mark.parametrize(
    ("name", "target", "left_out", "warnings"),
    [
        ("adult.csv.gz", "income", set(), {"likely_sentinel"}),
        ("diamonds.csv.gz", "price", set(), set()),
        ("house_prices_train.csv", "SalePrice", {"Id"}, set()),
        ("movie_reviews.csv", "rating_good", {"title", "review_text"}, set()),
        ("FIFA 2018 Statistics.csv", "Man of the Match", set(), set()),
        ("world_happiness_2018.csv", "happiness_score", {"country", "year"}, set()),
    ],
)
def test_public_data_is_read_as_it_is_served(shared_data, name, target, left_out, warnings):
    dataset = ingest(DataSettings(data=shared_data / name, target=target))
    schema = Schema.model_validate_json(dataset.schema.model_dump_json())
    assert schema == dataset.schema
    assert {name for name, column in schema.columns.items() if column.left_out} == left_out
    assert {finding.code for finding in dataset.findings if finding.severity != "note"} == warnings
    raw = pd.read_csv(shared_data / name)
    served = clean(raw, schema.cleaning()).assign(**{target: raw[target]})
    trained = dataset.table(served.columns).astype({target: raw[target].dtype})
    pd.testing.assert_frame_equal(*(rows.sort_values(list(served), ignore_index=True) for rows in (served, trained)))
