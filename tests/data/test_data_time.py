"""Which column tells time, and which rows a window keeps."""

import numpy as np
import pandas as pd
import pytest
from tables import ingest

from whybox.core.errors import InputError
from whybox.data.settings import DataSettings

DAYS = pd.Series(pd.date_range("2020-01-01", "2021-12-31"))


def read(columns, **options):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=len(DAYS)), "y": random.normal(size=len(DAYS)), **columns})
    return ingest(DataSettings(target="y", **options), table=table)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"sold": DAYS}, ("sold",)),
        ({"sold": DAYS.dt.strftime("%d/%m/%Y")}, ("sold",)),
        ({"signed_up": DAYS - pd.Timedelta(days=400), "ordered": DAYS}, ("ordered",)),
        ({"Arrival Year": DAYS.dt.year, "Arrival Month": DAYS.dt.month_name()}, ("Arrival Year", "Arrival Month")),
        ({"wave": DAYS.index // 100}, ("wave",)),
        ({"birth_date": DAYS}, None),
        ({"rooms": DAYS.index // 100}, None),
    ],
)
def test_time_is_inferred_and_said(columns, names):
    data = read(columns)
    assert (data.schema.time and data.schema.time.names) == names
    assert [found.features for found in data.findings if found.code == "time_inferred"] == [names] * bool(names)


def test_year_and_month_give_the_first_day_of_each_month():
    data = read({"year": DAYS.dt.year, "month": DAYS.dt.month})
    expected = (DAYS.dt.to_period("M").dt.start_time - pd.Timestamp(0)).dt.days
    assert sorted(data.times) == sorted(expected)


def test_a_named_column_wins_and_none_switches_time_off():
    columns = {"sold": DAYS, "batch": DAYS.index // 100}
    assert read(columns, time="Batch").schema.time.names == ("batch",)
    assert read(columns, split={"time": "batch"}).schema.time.names == ("batch",)
    assert read(columns, time="none").schema.time is None
    with pytest.raises(InputError, match="no dates or numbers"):
        read({"city": np.resize(["a", "b"], len(DAYS))}, time="city")


@pytest.mark.parametrize(("window", "kept"), [("3 months", 92), ("1 year", 365), ("100 days", 100), (2, 61), (99, 731)])
def test_a_window_keeps_the_latest_rows_and_counts_the_others(window, kept):
    data = read({"sold": DAYS}, window=window)
    assert sorted(data.X["sold"]) == list(DAYS.tail(kept))
    counted = [found.value for found in data.findings if found.code == "rows_outside_window"]
    assert sum(counted) == len(DAYS) - kept


def test_a_window_needs_time():
    with pytest.raises(InputError, match=r"`time`|--time"):
        read({}, window="3 months")
