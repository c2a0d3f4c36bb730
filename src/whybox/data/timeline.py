"""Which column tells when each row is from, and how time is cut into periods."""

import calendar
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.core.formatting import cell_value
from whybox.core.stored import stored
from whybox.data.cleaning import read_dates, read_numbers
from whybox.data.dataset import Column, Dataset, Schema, TimeColumns

MAX_PERIODS = 480
MAX_DAILY_SPAN = 120  # days: a longer table is cut into months

_PART = re.compile(r"(?i)(.*?)[\W_]*(year|yr|month|mo|mnth|day(?:[\W_]*of[\W_]*month)?)")
_YEAR = re.compile(r"(?i)((fiscal|survey|calendar|report(ing)?|data)[\W_]*)?(year|yr)|season")
_COUNTER = re.compile(
    r"(?i)(t|time|trend|period|wave|step|quarter|month|week|day|date)([\W_]*(no|num|number|index|id))?"
)
_NO_EVENT = re.compile(r"(?i)birth|dob|born|expir|due|matur|until|valid.?to|(^|[\W_])end")
_EVENT = re.compile(r"(?i)^(date|day|week|month|quarter|period|time|timestamp|datetime|ds|dt)$|snapshot|as.?of|event")
_MONTHS = {
    name.lower(): number for names in (calendar.month_name, calendar.month_abbr) for number, name in enumerate(names)
}


@stored("calendar")
@dataclass(frozen=True)
class Calendar:
    """Turns times into periods. A time is a number: the column's own, or for a date the days since 1970."""

    unit: Literal["day", "month", "year", "value"]
    step: float = 0.0  # the width of a period of numbers; 0 where each value is one
    is_daily: bool = False  # whether the dates tell the day, and not only the month

    @classmethod
    def of(cls, times: np.ndarray, is_date: bool) -> Self:
        distinct = np.unique(np.floor(times) if is_date else times)
        span = float(distinct[-1] - distinct[0]) if len(distinct) else 0.0
        if not is_date:
            return cls("value", 0.0 if len(distinct) <= MAX_PERIODS else float(10 ** np.ceil(np.log10(span / 100))))
        is_daily = len(distinct) > 1.5 * len(np.unique(_as_dates(distinct).astype("datetime64[M]")))
        if is_daily and span <= MAX_DAILY_SPAN and len(times) >= 200 * span:
            return cls("day", is_daily=True)
        return cls("month" if span <= 31 * MAX_PERIODS else "year", is_daily=is_daily)

    def periods(self, times: np.ndarray) -> np.ndarray:
        """The time at which each one's period begins."""
        if self.unit == "value":
            return np.floor(times / self.step) * self.step if self.step else times
        return _as_dates(times).astype(f"datetime64[{self.unit[0].upper()}]").astype("datetime64[D]").astype(float)

    def moments(self, times: np.ndarray) -> np.ndarray:
        """Times as exact as is needed to tell new rows from old ones: their day, or else their period."""
        return np.floor(times) if self.is_daily else self.periods(times)

    def spanning(self, periods: np.ndarray, after: float | None = None) -> np.ndarray:
        """These periods in order. Of dates, with the empty ones between them, and since the day `after`."""
        if self.unit == "value":
            return np.unique(periods)
        first = periods.min() if after is None else min(periods.min(), after + 1)
        ends = _as_dates(np.array([first, periods.max()])).astype(f"datetime64[{self.unit[0].upper()}]")
        return np.arange(ends[0], ends[1] + self._step, self._step).astype("datetime64[D]").astype(float)[-MAX_PERIODS:]

    def days_in(self, periods: np.ndarray) -> np.ndarray:
        starts = _as_dates(periods).astype(f"datetime64[{self.unit[0].upper()}]")
        return (starts + self._step).astype("datetime64[D]").astype(float) - periods

    def label(self, time: float, *, exact: bool = False) -> str:
        if self.unit == "value":
            return cell_value(time)
        unit = "D" if exact and self.is_daily else self.unit[0].upper()
        return str(_as_dates(np.array(time)).astype(f"datetime64[{unit}]"))

    @property
    def _step(self) -> Any:
        return np.array(1, f"timedelta64[{self.unit[0].upper()}]")[()]

    @property
    def noun(self) -> str:
        return "period" if self.unit == "value" else self.unit


def plausible_times(times: np.ndarray) -> tuple[float, float]:
    """The range outside which a time is a placeholder or a slip, such as 1900-01-01 or 9999-12-31."""
    low, high = np.nanquantile(times, [0.02, 0.98], method="nearest")
    return low - max(high - low, 1), high + max(high - low, 1)


def _as_dates(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype("int64").astype("datetime64[D]")


def find_time(dataset: Dataset, named: str | None, before: Schema | None) -> TimeColumns | None:
    """The column that the config names; or else the champion's, or the likeliest one."""
    columns = {name: column for name, column in dataset.schema.columns.items() if name != dataset.schema.target}
    if named:
        column = columns.get(named)
        if column is None or not (_is_date(dataset, named) or _numbers(dataset, named) is not None):
            raise InputError(f"{named!r} (`time`) holds no dates or numbers. Set `columns.{named}.date_format`.")
        return TimeColumns(names=(named,), is_date=_is_date(dataset, named), inferred=False)
    if before and before.time and all(name in columns for name in before.time.names):
        known = before.time
        if len(known.names) > 1 or _is_date(dataset, known.names[0]) == known.is_date:
            return known.model_copy(update={"inferred": True})
    dates = [name for name in columns if columns[name].kind == "datetime" and not _NO_EVENT.search(name)]
    if dates := [name for name in dates if columns[name].distinct > 2 and columns[name].missing <= len(dataset) / 20]:
        # Of a customer's sign-up and of an order, the order is what the row is about, and is the later.
        best = max(sorted(dates), key=lambda name: (bool(_EVENT.search(name)), dataset.table([name])[name].median()))
        return TimeColumns(names=(best,), is_date=True)
    parts = {(part[1].lower(), part[2][0].lower()): name for name in columns if (part := _PART.fullmatch(name))}
    for (prefix, unit), year in sorted(parts.items()):
        if unit == "y" and (month := parts.get((prefix, "m"))):
            found = TimeColumns(names=(year, month), is_date=True)
            if _is_usable(times_of(dataset.table(found.names), found, columns)):
                days = _numbers(dataset, day) if (day := parts.get((prefix, "d"))) else None
                if day and days is not None and np.nanmin(days) >= 1 and 28 <= np.nanmax(days) <= 31:
                    return TimeColumns(names=(year, month, day), is_date=True)
                return found
    for pattern in (_YEAR, _COUNTER):
        for name in sorted(filter(pattern.fullmatch, columns)):
            values = _numbers(dataset, name)
            if values is not None and _is_usable(values) and len(np.unique(values)) <= len(dataset) / 10:
                return TimeColumns(names=(name,), is_date=False)
    return None


def _is_date(dataset: Dataset, name: str) -> bool:
    column = dataset.schema.columns[name]
    is_typed = name in dataset.written and dataset.written[name].dtype.kind == "M"
    return column.kind == "datetime" or bool(column.date_format) or is_typed


def _numbers(dataset: Dataset, name: str) -> np.ndarray | None:
    values, words = read_numbers(dataset.table([name])[name], {})
    return None if words or np.isnan(values).all() else values


def _is_usable(times: np.ndarray) -> bool:
    return bool(np.isnan(times).mean() <= 0.05 and len(pd.unique(times[~np.isnan(times)])) > 2)


def times_of(cells: pd.DataFrame, time: TimeColumns, columns: Mapping[str, Column]) -> np.ndarray:
    """Each row's time, from cells as written or as cleaned. NaN where it is missing."""
    first = time.names[0]
    if len(time.names) > 1:
        year, names = read_numbers(cells[first], columns[first].rule())[0], cells[time.names[1]]
        month = read_numbers(names, {})[0]
        if np.isnan(month).all():
            month = names.astype("str").str.strip().str.lower().map(_MONTHS).to_numpy(float)
        known = (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12)
        months = np.where(known, 12 * (year - 1970) + month - 1, 0).astype("int64").astype("datetime64[M]")
        firsts = np.where(known, months.astype("datetime64[D]").astype(float), np.nan)
        if len(time.names) == 2:
            return firsts
        day = np.nan_to_num(read_numbers(cells[time.names[2]], {})[0])
        return firsts + np.clip(day - 1, 0, Calendar("month").days_in(np.nan_to_num(firsts)) - 1)
    if time.is_date:
        return (read_dates(cells[first], columns[first].rule())[0] - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return read_numbers(cells[first], columns[first].rule())[0]


def window_start(times: np.ndarray | None, time: TimeColumns | None, window: str | int, source: str) -> float:
    """The time from which rows are among the latest: those of so many periods, or of a span such as "12 months"."""
    if time is None or times is None:
        raise InputError(f"`window` needs to know when each row of {source} is from. Name that column in `time`.")
    known, is_date = times[~np.isnan(times)], time.is_date
    count, _, unit = str(window).partition(" ")
    if not unit:
        periods = Calendar.of(known, is_date).periods(known)
        return float(np.unique(periods)[-int(count) :][0])
    if not is_date:
        raise InputError(f"`window` is {window!r}, but time is a number here. Give a number of periods, such as 6.")
    code, size = {"d": ("D", 1), "w": ("D", 7), "m": ("M", 1), "q": ("M", 3), "y": ("M", 12)}[unit[0]]
    first = _as_dates(known.max()).astype(f"datetime64[{code}]") - np.array(
        size * int(count) - 1, f"timedelta64[{code}]"
    )
    return float(first.astype("datetime64[D]").astype(float))


def on_inferred_time(time: TimeColumns) -> Finding:
    message = (
        f"{listed(time.names)} {'is' if len(time.names) == 1 else 'are'} taken to tell when each row is from, so an "
        "audit judges the latest rows against earlier periods. `--time COLUMN` names another, and `--time none` none."
    )
    return Finding("time_inferred", "note", message, time.names)
