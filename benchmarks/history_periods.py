"""When the tables of a histories.json are retrained on."""

import pandas as pd


def periods_of(rows, about):
    """Each row's period, counted from 0: a calendar month or year, or so many distinct values of the time column."""
    time, period = rows[about["time"]], about["period"]
    if isinstance(period, str):
        return pd.factorize(pd.to_datetime(time).dt.to_period(period[0].upper()), sort=True)[0]
    return pd.factorize(time, sort=True)[0] // period
