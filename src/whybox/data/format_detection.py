"""How a column of text writes its numbers or dates. Where two readings fit, the user is asked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data.cleaning import CLOCKS, ISO_DATES, distinct_text, parse_dates, read_dates, read_numbers
from whybox.data.dataset import Column
from whybox.data.settings import ReadSettings

_SAMPLED_VALUES = 2_000
_CURRENCY = "$€£¥₹₩₽"
# Text that only one decimal mark explains: 1,5 and 0,123 and 1.234,5, but not 1,234.
_ONLY = (
    r"[^0-9.,]{{0,4}}(?:[0-9]+{0}(?:[0-9]{{1,2}}|[0-9]{{4,}})|(?:0|[0-9]{{4,}}){0}[0-9]+"
    "|[0-9]{{1,3}}(?:[{1} \u00a0\u202f'\u2019][0-9]{{3}})+{0}[0-9]+|[0-9]{{1,3}}(?:{1}[0-9]{{3}}){{2,}})"
    r"(?:[eE][+-]?[0-9]+)?[^0-9]{{0,8}}"
)
_ONLY_POINT, _ONLY_COMMA = _ONLY.format(r"\.", ","), _ONLY.format(",", r"\.")
_WITH_UNIT = re.compile(
    rf"[-+(]?(?P<before>[A-Z]{{0,2}}[{_CURRENCY}]|USD|EUR|GBP|CHF)?\s?[-+]?[0-9](?:[0-9.,'\s]*[0-9])?"
    rf"(?P<space>\s?)(?P<after>[^0-9\s.,()+-][^0-9\s()]{{0,9}})?\)?"
)
_BARE_UNITS = {"%", "kg", "g", "mg", "km", "m", "cm", "mm", "ml", "lb", "lbs", "s", "ms", "h", "min", "°C", "°F"}

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_YEAR = "(?:19|20)[0-9]{2}"
_LIKE_DATE = (
    r"(?:[A-Za-z]{3,9},? )?(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    r"|[0-9]{1,2}[-/][0-9]{1,2}[-/](?:[0-9]{4}|[0-9]{2})|[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}"
    rf"|[0-9]{{1,2}}[- /]?{_MONTH}[- /]?[0-9]{{2,4}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}})(?:[ T,].{{0,30}})?"
)
_DAYS = (
    *(
        mark.join(fields)
        for mark in "/-"
        for year in ("%Y", "%y")
        for fields in (("%d", "%m", year), ("%m", "%d", year))
    ),
    *("%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d-%b-%y", "%d %b %y", "%d/%b/%Y", "%d%b%Y"),
    *(
        form.replace("%b", month)
        for month in ("%b", "%B")
        for form in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%A, %b %d, %Y")
    ),
)
# Months, quarters and weeks, each read as its first day. %q is the quarter.
_PERIODS = {
    rf"{_MONTH}[-/ ']+[0-9]{{2}}": ("%b-%y", "%b/%y", "%b %y", "%b '%y", "%B-%y", "%B %y"),
    rf"{_MONTH}[-/ ]?{_YEAR}": ("%b-%Y", "%b/%Y", "%b %Y", "%b%Y", "%B-%Y", "%B %Y"),
    rf"{_YEAR}[- ]{_MONTH}": ("%Y-%b", "%Y %b", "%Y-%B", "%Y %B"),
    rf"(?:0?[1-9]|1[0-2])[-/]{_YEAR}": ("%m/%Y", "%m-%Y"),
    rf"{_YEAR}(?:[-/]|-?[Mm])(?:0[1-9]|1[0-2])": ("%Y/%m", "%YM%m", "%Y-M%m"),
    rf"{_YEAR}[- ]?[Qq][1-4]": ("%YQ%q", "%Y-Q%q", "%Y Q%q"),
    rf"[Qq][1-4](?:[-/ ]{_YEAR}|-[0-9]{{2}})": ("Q%q %Y", "Q%q-%Y", "Q%q/%Y", "Q%q-%y"),
    rf"{_YEAR}-?W[0-5][0-9]": ("%G-W%V", "%GW%V"),
}


def even_sample(text: pd.Series) -> pd.Series:
    """A sample of distinct values that does not depend on their order."""
    if len(text) <= _SAMPLED_VALUES:
        return text
    return text.sort_values().iloc[np.linspace(0, len(text) - 1, _SAMPLED_VALUES).astype(int)]


@dataclass(frozen=True)
class Marks:
    """The decimal and thousands marks that the config sets, and the decimal marks that the table's columns show."""

    settings: ReadSettings
    shown: frozenset[str]

    @classmethod
    def of(cls, columns: Iterable[pd.Series], settings: ReadSettings) -> Marks:
        shown: set[str | None] = set()
        for cells in columns:
            if cells.dtype == "str":
                shown.add(_shown_mark(cells.iloc[:: max(1, len(cells) // _SAMPLED_VALUES)].dropna().str.strip()))
            elif cells.dtype.kind == "f" and (cells % 1 > 0).any():
                shown.add(".")
        return cls(settings, frozenset(filter(None, shown)))


def _shown_mark(text: pd.Series) -> str | None:
    if text.str.contains(r"^[^0-9]{0,4}[0-9][0-9.,]*", regex=True).sum() < len(text) / 2:
        return None
    if not text.str.contains("[.,]").any():
        return None
    points, commas = text.str.fullmatch(_ONLY_POINT).sum(), text.str.fullmatch(_ONLY_COMMA).sum()
    # One mistyped 1,5 does not make a decimal comma of every 1,234.
    if commas > points and commas >= 0.01 * text.str.contains(",", regex=False).sum():
        return ","
    return "." if points else None


def with_file_formats(name: str, cells: pd.Series, trained: Column, marks: Marks) -> Column:
    """A version's column, with this file's spelling if the version's own cannot read it. Units never change."""
    if cells.dtype != "str":
        return trained
    if trained.kind == "numeric" and (
        marks.settings.decimal or marks.settings.thousands or read_numbers(cells, trained.rule())[1]
    ):
        rule = number_rule(name, distinct_text(cells)[1], marks)
        return trained.model_copy(update={key: rule.get(key) for key in ("decimal", "thousands")})
    if trained.kind == "datetime":
        dates, unreadable = read_dates(cells, trained.rule())
        # Where it reads some, the rest are mistakes: one swapped day must not turn all the others around.
        if unreadable and np.isnat(dates).all() and like_dates(text := pd.Series(unreadable, dtype="str")).all():
            return trained.model_copy(update={"date_format": date_format(name, text)})
    return trained


def number_rule(name: str, text: pd.Series, marks: Marks) -> dict[str, Any]:
    """The decimal mark, thousands mark and unit under which most of these distinct values are numbers."""
    if not text.str.contains("[^0-9-]").any() and not (marks.settings.decimal or marks.settings.thousands):
        return {}
    unit = _unit(name, text)
    if unit:
        text = text.str.replace(unit, "", regex=False).str.strip()
    digits = text[text.str.fullmatch("[-+(\u2212]?[0-9.,][0-9.,'\u2019 \u00a0\u202f]*(?:[eE][+-]?[0-9]+)?[)-]?")]
    if len(digits) < len(text) / 2 and len(text) - len(digits) > 3:
        return {}
    given = marks.settings
    decimal = given.decimal or {",": ".", ".": ","}.get(given.thousands or "") or _decimal(name, digits, marks)
    rule: dict[str, str | None] = {
        "unit": unit,
        "decimal": "," if decimal == "," else None,
        "thousands": given.thousands,
    }
    if not given.thousands:
        for mark, forms in {"." if decimal == "," else ",": None, " ": " \u00a0\u202f", "'": "'\u2019"}.items():
            if digits.str.contains(f"[0-9][{forms or mark}][0-9]{{3}}(?:[^0-9]|$)").any():
                rule["thousands"] = mark
                break
    return {key: value for key, value in rule.items() if value}


def _decimal(name: str, digits: pd.Series, marks: Marks) -> str:
    with_comma = digits[digits.str.contains(",", regex=False)]
    if with_comma.empty and "," not in marks.shown and (marks.shown or not _like_grouped(digits)):
        return "."
    if shown := _shown_mark(digits):
        return shown
    unclear = digits[digits.str.fullmatch(r"[^0-9]?[0-9]{1,3}[.,][0-9]{3}\)?")]
    if unclear.empty:
        return "."
    if marks.shown == {"."}:
        return "."
    if marks.shown == {","} and not with_comma.empty:
        return ","
    value = unclear.min()
    mark = "," if "," in value else "."
    raise InputError(
        f"Column {name!r} holds numbers such as {value!r}, where {mark!r} could be a decimal mark or separate "
        f"thousands. Set `read.decimal: '{mark}'` or `read.thousands: '{mark}'`."
    )


def _like_grouped(digits: pd.Series) -> bool:
    """No one writes decimals as both 326 and 1.230, but thousands are written so."""
    dotted = digits.str.contains(".", regex=False)
    if not dotted.any() or not digits[dotted].str.fullmatch(r"-?[1-9][0-9]{0,2}(?:\.[0-9]{3})+").all():
        return False
    several_groups = (digits.str.count(r"\.") > 1).any()
    return bool(several_groups or ((digits[~dotted] != "0").any() and digits[dotted].str.endswith("0").any()))


def _unit(name: str, text: pd.Series) -> str | None:
    """The one unit that the values carry. Labels such as 1st, 2Story and 3 rooms are too few to be measurements."""
    if text.str.contains(r"[^0-9.,eE+-]").sum() <= len(text) / 3:
        return None
    matches = [match for value in even_sample(text).tolist() if (match := _WITH_UNIT.fullmatch(value))]
    units = [
        match["before"] or match["after"]
        for match in matches
        if match["before"] or (match["after"] and (match["space"] or match["after"] in {*_BARE_UNITS, *_CURRENCY}))
    ]
    symbols = all(unit[-1] in f"{_CURRENCY}%" for unit in units)
    if not units or len(matches) < 0.8 * min(len(text), _SAMPLED_VALUES) or (len(matches) <= 10 and not symbols):
        return None
    kinds = sorted(set(units), key=len)
    if len(kinds) == 1:
        # One 5% among plain numbers may stand for 0.05, and is better treated as a stray value.
        return kinds[0] if len(units) > len(matches) / 2 else None
    if len(kinds) <= 4 and len(units) > len(matches) / 2:
        raise InputError(
            f"Column {name!r} holds numbers in several units ({', '.join(sorted(kinds))}). Convert them to one, "
            f"or set `columns.{name}.kind: categorical`."
        )
    return None


def like_dates(text: pd.Series) -> np.ndarray:
    days, periods = (text.str.fullmatch(pattern).to_numpy() for pattern in (_LIKE_DATE, "|".join(_PERIODS)))
    # Jan-01 to Jan-31 are the days of a month, with no year; 2009/10 beside 2013/14 is a season.
    endings = set(text[periods].str.extract("^[A-Za-z]+[^0-9]+([0-9]{2})$")[0].dropna().astype(int))
    seasons = text.str.fullmatch(f"{_YEAR}[-/][0-9]{{2}}").all() and len(text) > 1 and _are_seasons(text)
    return days if seasons or (len(endings) >= 28 and max(endings) <= 31) else days | periods


def _are_seasons(text: pd.Series) -> bool:
    return bool(((text.str[:4].astype(int) + 1) % 100 == text.str[-2:].astype(int)).all())


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether distinct whole numbers are days written as 20240131."""
    if len(numbers) < 5 or numbers.min() < 19000101 or numbers.max() > 21001231:
        return False
    return not np.isnat(parse_dates(pd.Series(numbers.astype(np.int64)).astype("str"), "%Y%m%d")).any()


def date_format(name: str, text: pd.Series) -> str:
    """The one format that reads all these distinct values."""
    iso = text.str.match(r"[0-9]{4}-[0-9]{1,2}").to_numpy(copy=True)
    iso[iso] = ~np.isnat(parse_dates(text[iso], ISO_DATES))
    if iso.all():
        return ISO_DATES
    text = text[~iso].sort_values()  # cleaning reads ISO dates beside any other format
    examples = text.iloc[[0, len(text) // 2, -1]]
    periods = [form for pattern, forms in _PERIODS.items() if examples.str.fullmatch(pattern).any() for form in forms]
    days = [day for day in _DAYS if any(_fits(re.sub(r" [0-9]+:.*", "", value), day) for value in examples)]
    clock = next((clock for clock, pattern in CLOCKS.items() if re.search(pattern, examples.iloc[1])), "")
    forms = [*(day + clock for day in days), *periods]
    readings = {form: parse_dates(text, form) for form in forms}
    complete = [form for form in forms if not np.isnat(readings[form]).any()]
    if not complete:
        failures = min((np.isnat(dates) for dates in readings.values()), key=np.sum, default=np.ones(len(text), bool))
        raise InputError(
            f"Column {name!r} holds dates, but no one format reads them all: see {text[failures].iloc[0][:40]!r}. "
            f"Correct such values or list them in `columns.{name}.missing`, or set `columns.{name}.date_format`."
        )
    for other in complete[1:]:
        if (differ := readings[other] != readings[complete[0]]).any():
            raise InputError(
                f"In column {name!r}, day and month cannot be told apart: see {text[differ].iloc[0]!r}. "
                f"Set `columns.{name}.date_format` to '{complete[0]}' or '{other}'."
            )
    return complete[0]


def _fits(value: str, form: str) -> bool:
    try:
        datetime.strptime(value, form)
    except ValueError:
        return False
    return True
