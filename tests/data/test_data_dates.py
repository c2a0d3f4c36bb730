import numpy as np
import pandas as pd
import pytest

from whybox.data.cleaning import clean


def read_back(read, cells):
    table = pd.DataFrame({"x": cells, "churn": np.arange(len(cells)) + 0.5})
    dataset = read(table)
    trained = dataset.X["x"].to_numpy()[np.argsort(dataset.y)]
    np.testing.assert_array_equal(clean(table, dataset.schema.cleaning())["x"], trained)
    return trained


@pytest.mark.parametrize("day", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%d", "%Y/%m/%d"])
def test_the_precision_may_vary_by_row(read, day):
    moments = pd.date_range("2024-01-20 14:05:09", periods=60, freq="31h")
    clocks = [("", "D"), (" %H:%M", "min"), (" %H:%M:%S", "s"), (" %I:%M %p", "min")] * 15
    cells = [moment.strftime(day + clock) for moment, (clock, _) in zip(moments, clocks, strict=True)]
    expected = [moment.floor(unit) for moment, (_, unit) in zip(moments, clocks, strict=True)]
    assert list(read_back(read, cells)) == expected


@pytest.mark.parametrize(
    ("frequency", "form"),
    [
        *(("M", form) for form in ("%b-%y", "%b-%Y", "%B %Y", "%b %y", "%m/%Y", "%Y/%m", "%Y-%m", "%YM%m", "%Y-%b")),
        *(("Q", form) for form in ("%YQ%q", "%Y-Q%q", "%Y Q%q", "Q%q %Y", "Q%q-%y")),
    ],
)
def test_a_month_or_quarter_is_its_first_day(read, frequency, form):
    periods = pd.period_range("2022-11", periods=8, freq=frequency).repeat(4)
    assert list(read_back(read, periods.strftime(form))) == list(periods.start_time)


def test_a_week_is_its_monday(read):
    mondays = pd.date_range("2020-12-07", periods=30, freq="7D")
    assert list(read_back(read, mondays.strftime("%G-W%V"))) == list(mondays)


@pytest.mark.parametrize(
    "cells",
    [
        list(pd.date_range("2024-01-01", periods=40).strftime("%b-%d")),
        ["2009/10", "2010/11", "2011/12"],
        ["Q1", "Q2", "Q3", "Q4"],
        ["Jan", "Feb", "Mar"],
    ],
)
def test_what_names_no_single_period_stays_a_label(read, cells):
    assert list(read_back(read, cells * 10)) == cells * 10
