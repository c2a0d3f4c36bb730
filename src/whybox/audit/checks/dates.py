"""Dates whose day and month have traded places."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.audit import rules
from whybox.audit.context import Context
from whybox.audit.results import Check
from whybox.audit.rules import Output, Rule, Stage

DATES_SWAPPED = Rule(
    "dates_swapped",
    "Day and month keep their places",
    "error",
    Stage.TARGET,  # every figure by period would be wrong too
    "Export the dates as YYYY-MM-DD, or look for a step that reads them in another locale.",
)

MIN_EARLY_DATES = 3
MIN_COMPARED_DAYS, MAX_SIGMAS = 20, 4.0


@rules.check(DATES_SWAPPED)
def check_dates(context: Context) -> Iterator[Output]:
    """Days 1 to 12 of a month then become that month's number in each of twelve months, and the later days stay."""
    new, time, checks = context.new_data, context.data.schema.time, []
    names = [name for name, column in context.data.schema.columns.items() if column.kind == "datetime"]
    for name, every in context.data.table(names).items():
        if time and name in time.names and new.shares_calendar and new.past and new.past.calendar:
            # The rows that went astray are in old periods too.
            dates = every[every.dt.year >= pd.Timestamp(new.past.end + 1, unit="D").year]
            usual = _crowding(context.old.rows.X[name]) if context.old.rows and name in context.old.rows.X else 0.0
            after = dates[dates > pd.Timestamp(new.past.end + 1, unit="D")]
            share = max(_crowding(after), _hole(after) if _hole(dates[~dates.index.isin(after.index)]) < 0.5 else 0)
            if new.over_time:
                checks.append(_out_of_season(str(name), every[new.is_new], new.rows.table[new.is_new]))
        elif context.old.rows and name in context.old.rows.X:
            share, usual = _crowding(every[new.is_new]), _crowding(context.old.rows.X[name])
        else:
            continue
        checks.append(_swapped(str(name), share, usual))
    yield from (
        DATES_SWAPPED.breaches(checks, "They do.")
        if checks
        else [DATES_SWAPPED.result("skipped", "No column holds dates.")]
    )


def swapped_dates(X: pd.DataFrame, known: pd.DataFrame | None) -> Iterator[Check]:
    """The same for a batch that is not known to follow on from the `known` rows."""
    for name, dates in X.select_dtypes("datetime").items():
        if known is not None and (check := _swapped(str(name), _crowding(dates), _crowding(known[name]))).excess > 1:
            yield check


def _swapped(name: str, share: float, usual: float) -> Check:
    message = (
        f"Day and month seem to be swapped in the new rows of {name!r}: the first twelve days of a month are "
        "nearly empty, or one day's number recurs across the months."
    )
    return DATES_SWAPPED.compare(share, usual + 0.5, message, (name,))


def _crowding(dates: pd.Series) -> float:
    """Among the dates up to a 12th, the share that have the commonest day's number but lie in other months.

    Each date counts once, here and below, since one busy day may hold most of the rows.
    """
    early = dates[dates.dt.day <= 12].dt.normalize().drop_duplicates()
    if len(early) < MIN_EARLY_DATES:
        return 0.0
    day = early.dt.day.mode().iloc[0]
    return float(((early.dt.day == day) & (early.dt.month != day)).mean()) if (dates.dt.day > 12).any() else 0.0


def _hole(dates: pd.Series) -> float:
    """How much of the usual share of days 1 to 12 is lacking from the month that has most dates."""
    dates = dates.dropna().dt.normalize().drop_duplicates()
    if len(dates) <= 12:
        return 0.0
    months = dates.dt.to_period("M")
    days = dates[months == months.mode().iloc[0]].dt.day
    return float(1 - (days <= 12).mean() / (12 / 30)) if len(days) > 12 and days.min() <= 12 else 0.0


def _out_of_season(name: str, dates: pd.Series, table: pd.DataFrame) -> Check:
    """In a whole year the swap leaves no day empty, but puts rows in the wrong season and on the wrong weekday.

    The days after the 12th cannot be swapped, so they show what each month and weekday is like.
    """
    groups = table.select_dtypes("number").rank(pct=True).groupby(dates.dt.normalize().to_numpy())
    days = groups.mean().asfreq("D")
    days.insert(0, "rows", np.sqrt(groups.size()).reindex(days.index, fill_value=0), allow_duplicates=True)
    days = days.loc[:, days.std() > 1e-9]
    late, early = days[days.index.day > 12], days[(days.index.day <= 12) & (days.index.day != days.index.month)]
    by_month = late.groupby(late.index.strftime("%Y-%m"))
    by_weekday = (late - by_month.transform("mean")).groupby(late.index.day_of_week).mean()

    def misfit(read: pd.DatetimeIndex) -> np.ndarray:
        usual = by_month.mean().reindex(read.strftime("%Y-%m")).to_numpy() + by_weekday.reindex(read.day_of_week)
        return ((early - usual.to_numpy()) ** 2 / days.var()).to_numpy()

    gains = misfit(early.index) - misfit(pd.to_datetime(early.index.strftime("%Y-%d-%m"), format="%Y-%m-%d"))
    gains = np.nansum(gains[np.isfinite(gains).any(axis=1)], axis=1)
    sigmas = gains.mean() / gains.std() * np.sqrt(len(gains)) if len(gains) >= MIN_COMPARED_DAYS and gains.std() else 0
    message = (
        f"Day and month seem to be swapped in the new rows of {name!r}: the rows of days 1 to 12 fit the seasons and "
        f"weekdays better when read the other way round, by {sigmas:.1f} standard errors."
    )
    return DATES_SWAPPED.compare(sigmas, MAX_SIGMAS, message, (name,))
