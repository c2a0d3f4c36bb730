"""An expectation gives what Great Expectations gives on the table as pandas reads it."""

import numpy as np
import pandas as pd
import pytest

from whybox.data.ingest import ingest
from whybox.data.settings import DataSettings
from whybox.data.validation import validate

ON_EACH_COLUMN = [
    ("values_to_not_be_null", {}),
    ("values_to_be_unique", {}),
    ("values_to_match_regex", {"regex": "^[0-9]{4}$"}),
    ("value_lengths_to_equal", {"value": 4}),
    ("values_to_match_strftime_format", {"strftime_format": "%Y-%m-%d"}),
    ("values_to_be_of_type", {"type_": "int64"}),
    ("values_to_be_increasing", {}),
    ("unique_value_count_to_be_between", {"min_value": 3}),
]
ON_NUMBERS = [
    ("values_to_be_between", {"min_value": 0, "max_value": 1200}),
    ("mean_to_be_between", {"min_value": 40}),
    ("values_to_be_in_set", {"value_set": [1, 2]}),
]
CONDITIONS = ["flag==True", "maybe==False", "grade==2", "plan=='plus'", "day>'2024-03-01'", "y.isnull()"]


def orders(seed):
    random, rows = np.random.default_rng(seed), 400
    return pd.DataFrame(
        {
            "order_id": 1000 + np.arange(rows),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 2, "D")).strftime("%Y-%m-%d"),
            "flag": random.random(rows) < 0.5,
            "maybe": random.choice([True, False, None], rows),
            "grade": random.integers(1, 4, rows),
            "plan": random.choice(["basic", "plus", None], rows),
            "amount": np.where(random.random(rows) < 0.1, random.choice([np.nan, np.inf]), random.normal(40, 30, rows)),
            "note": ["oops", *map(str, random.integers(1000, 1200, rows - 1))],
            "same": 5,
            "empty": np.nan,
            "y": np.where(np.arange(rows) % 4, random.integers(0, 2, rows), np.nan),
        }
    )


def expectations_for(frame):
    numeric = frame.select_dtypes("number")
    pairs = [(name, *one) for name in frame for one in ON_EACH_COLUMN] + [
        (n, *one) for n in numeric for one in ON_NUMBERS
    ]
    found = [{"type": f"expect_column_{kind}", "column": name, **arguments} for name, kind, arguments in pairs]
    between = {"type": "expect_column_values_to_be_between", "column": "amount", "min_value": 0}
    found += [between | {"row_condition": condition, "condition_parser": "pandas"} for condition in CONDITIONS]
    return [
        *found,
        {"type": "expect_table_row_count_to_equal", "value": 400},
        {"type": "expect_table_columns_to_match_ordered_list", "column_list": list(frame)},
        {"type": "expect_column_pair_values_a_to_be_greater_than_b", "column_A": "amount", "column_B": "grade"},
        {"type": "expect_column_values_to_be_in_set", "column": "flag", "value_set": [True]},
    ]


def by_great_expectations(frame, expectations):
    import great_expectations as gx
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("test").add_dataframe_asset("test")
    batch = asset.add_batch_definition_whole_dataframe("test").get_batch({"dataframe": frame})
    built = [
        ExpectationConfiguration(one["type"], {key: one[key] for key in one if key != "type"}, meta={"at": at})
        for at, one in enumerate(expectations)
    ]
    results = batch.validate(gx.ExpectationSuite("test", expectations=[one.to_domain_obj() for one in built])).results
    results.sort(key=lambda result: result.expectation_config.meta["at"])
    return [(bool(result.success), result.result.get("unexpected_count") or 0) for result in results]


@pytest.mark.parametrize(("seed", "kind"), [(0, "csv"), (1, "parquet")])
def test_outcomes_equal_those_of_great_expectations(tmp_path, seed, kind):
    path = tmp_path / f"orders.{kind}"
    table = orders(seed).assign(code=["1234", "5678"] * 200)
    getattr(table, f"to_{kind}")(path, index=False)
    frame = getattr(pd, f"read_{kind}")(path)
    expectations = expectations_for(frame)
    settings = DataSettings(data=path, target="y", expectations=expectations)
    outcomes = validate(ingest(settings), settings).outcomes[-len(expectations) :]
    expected = by_great_expectations(frame, expectations)
    assert 30 < sum(passed for passed, _ in expected) < len(expected) - 30
    differing = [
        (one, outcome.observed, theirs)
        for one, outcome, theirs in zip(expectations, outcomes, expected, strict=True)
        if (outcome.passed, outcome.unexpected or 0) != theirs
    ]
    assert differing == []


def test_another_spelling_of_the_file_gives_the_same_outcomes(tmp_path):
    table = orders(0).assign(day=lambda rows: pd.to_datetime(rows["day"])).fillna({"amount": -999})
    expectations = [
        {"type": "expect_column_values_to_be_between", "column": "amount", "min_value": 0},
        {"type": "expect_column_values_to_be_between", "column": "day", "max_value": "2024-05-01"},
        {"type": "expect_column_values_to_be_increasing", "column": "day"},
    ]
    found = []
    for spelling in ({}, {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}):
        table.to_csv(tmp_path / "orders.csv", index=False, **spelling)
        settings = DataSettings(data=tmp_path / "orders.csv", target="y", missing=-999, expectations=expectations)
        found.append([outcome.unexpected for outcome in validate(ingest(settings), settings).outcomes[-3:]])
    negative = table["amount"].between(-998, 0).sum()
    assert found == [[negative, (table["day"] > "2024-05-01").sum(), 0]] * 2
