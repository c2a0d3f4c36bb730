"""From raw cells to features, for training and serving alike.

This file is copied into every registered model and runs there without whybox, so it imports only the standard
library, NumPy and pandas. A cell gives the same feature whether it arrives as text or as whatever type
`pandas.read_csv` made of it, and no cell's feature depends on the other rows.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

# What `pandas.read_csv` turns into a gap. A served model cannot tell these apart, so training must not either.
PANDAS_GAPS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"}
    | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
ISO_DATES = "ISO8601"
# Tree libraries compute in single precision, where anything larger is infinite.
LARGEST = float(np.finfo(np.float32).max)

_NUMBER = re.compile(NUMBER)
_WHOLE = re.compile(r"[+-]?[0-9]{1,300}")
_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")
_NEGATIVE = re.compile(r"\(([0-9.]+)\)|([0-9.]+)-")
_BOOLEAN_NUMBERS = {"true": "1", "false": "0"}
_BOOLEANS = {"true": "True", "false": "False"}

Rule = Mapping[
    str, Any
]  # kind, and where they apply: missing, levels, gap_level, decimal, thousands, unit, date_format


def clean(frame: pd.DataFrame, columns: Mapping[str, Rule], *, strict: bool = True) -> pd.DataFrame:
    """The features named in `columns`, in that order, with the frame's index. Other columns are ignored.

    Numbers become float64, dates datetime64, and levels a Categorical of text. An unseen level is kept as a further
    category, except in an ordinal column, where it has no place and becomes a gap. An absent column or unreadable
    value raises ValueError, or becomes a gap when `strict` is false.
    """
    found = find_columns(frame.columns, columns)
    absent = [name for name in columns if name not in found]
    if absent and strict:
        raise ValueError(f"The rows lack the column(s) {', '.join(map(repr, absent))}, which the model needs.")
    gaps = pd.Series(np.nan, index=frame.index)
    features = {
        name: clean_column(frame.iloc[:, found[name]] if name in found else gaps, name, rule, strict=strict)
        for name, rule in columns.items()
    }
    return pd.DataFrame(features, index=frame.index, copy=False)


def clean_column(cells: pd.Series, name: str, rule: Rule, *, strict: bool = True) -> Any:
    """One feature, as an array."""
    if rule["kind"] not in ("numeric", "datetime"):
        return _levels(cells, rule)
    values, unreadable = read_numbers(cells, rule) if rule["kind"] == "numeric" else read_dates(cells, rule)
    if strict and unreadable:
        expected = "numbers" if rule["kind"] == "numeric" else f"dates ({rule.get('date_format') or ISO_DATES})"
        raise ValueError(f"Column {name!r} should hold {expected}, but holds {unreadable[0][:60]!r}.")
    if rule["kind"] == "numeric" and (infinite := np.abs(values) > LARGEST).any():
        return np.where(infinite, np.nan, values)
    return values


def fold(name: object) -> str:
    """A column's name without regard to letter case and spacing."""
    return _tidy(name).casefold()


def _tidy(value: object) -> str:
    """Single spaces, and accents as one character with their letter, however the writing system stored them."""
    return unicodedata.normalize("NFC", " ".join(str(value).split()))


def find_columns(present: Iterable[object], wanted: Iterable[str]) -> dict[str, int]:
    """The position of each wanted column that is present: under its exact name, or else its folded one."""
    names = [" ".join(str(name).split()) for name in present]
    wanted = list(wanted)
    exact = {name: position for position, name in reversed(list(enumerate(names)))}
    taken = set(wanted)
    folded = {fold(name): position for name, position in exact.items() if name not in taken}
    positions = {name: exact.get(name, folded.get(fold(name))) for name in wanted}
    return {name: position for name, position in positions.items() if position is not None}


def token(value: object) -> str:
    """One spelling for all the forms that a cell can arrive in: "01", 1 and 1.0 are "1"; "TRUE" and True are "True"."""
    text = _tidy(value)
    if _WHOLE.fullmatch(text):
        return str(int(text))
    if _NUMBER.fullmatch(text):
        number = float(text)
        return str(int(number)) if number.is_integer() else repr(number)
    return _BOOLEANS.get(text.lower(), text.removesuffix(" 00:00:00"))


def distinct_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the distinct values (-1 for a gap), and those values as trimmed text."""
    codes, values = pd.factorize(cells)
    if not isinstance(values.dtype, pd.StringDtype):
        values = [str(value) for value in values]
    return codes, pd.Series(values, dtype="str").str.strip()


def read_numbers(cells: pd.Series, rule: Rule) -> tuple[np.ndarray, list[str]]:
    """The cells as float64, and the distinct values that are neither a number nor a marker of a gap."""
    markers = rule.get("missing", ())
    unreadable: list[str] = []
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(dtype="float64", na_value=np.nan)
    else:
        codes, text = distinct_text(cells)
        numbers = parse_numbers(text, rule)
        unreadable = _words(text[np.isnan(numbers)], markers)
        values = np.append(numbers, np.nan)[codes]
    sentinels = [float(marker) for marker in markers if _NUMBER.fullmatch(marker)]
    return (np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values), unreadable


def parse_numbers(text: pd.Series, rule: Rule) -> np.ndarray:
    """Trimmed text as float64, with NaN where it is no number."""
    decimal, thousands = rule.get("decimal") or ".", rule.get("thousands")
    if rule.get("unit"):
        text = text.str.replace(rule["unit"], "", regex=False).str.strip()
    if thousands:
        mark = {" ": "[ \u00a0\u202f]", "'": "['\u2019]"}.get(thousands, f"[{thousands}]")
        # Only between whole groups of digits, so that 1,5 is never read as 15.
        grouped = text.str.fullmatch(rf"[^0-9]?[0-9]{{1,3}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}(?:[^0-9].*)?")
        text = text.where(~grouped, text.str.replace(mark, "", regex=True))
    if decimal != ".":
        text = text.str.replace(decimal, ".", regex=False)
    plain = text.str.fullmatch(NUMBER).to_numpy()
    numbers = np.empty(len(text))
    numbers[plain] = text.array[plain].astype("float64")
    numbers[~plain] = [_unusual_number(cell) for cell in text.array[~plain].tolist()]
    return numbers


def _unusual_number(text: str) -> float:
    """Booleans, full-width digits, the typographic minus, and the negatives of accounting: (12) and 12-."""
    text = _BOOLEAN_NUMBERS.get(text.lower(), text.translate(_PLAIN_DIGITS))
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    return float(text) if _NUMBER.fullmatch(text) else np.nan


def read_dates(cells: pd.Series, rule: Rule) -> tuple[np.ndarray, list[str]]:
    """The cells as datetime64[us] (in UTC where they name a zone), and the distinct values that are no date."""
    markers = rule.get("missing", ())
    if cells.dtype.kind == "M" and not markers:
        return _naive(pd.to_datetime(cells, utc=True)), []
    codes, text = distinct_text(cells)
    text = text.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)  # pandas reads 20240131 beside a gap as a float
    dates = parse_dates(text, rule.get("date_format") or ISO_DATES)
    # Year-month-day cannot be misread, so it is always understood: JSON and databases send dates that way.
    iso = np.isnat(dates) & text.str.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").to_numpy()
    dates[iso] = parse_dates(text[iso], ISO_DATES)
    unreadable = _words(text[np.isnat(dates)], markers)
    dates[text.str.removesuffix(" 00:00:00").isin(markers).to_numpy()] = np.datetime64("NaT", "us")
    return np.append(dates, np.datetime64("NaT", "us"))[codes], unreadable


def parse_dates(text: pd.Series, date_format: str) -> np.ndarray:
    """Trimmed text as datetime64[us], with NaT where it does not fit the format."""
    dated = text.where(text.str.contains("[0-9]"))  # pandas would read "now" and "today" from the clock
    return _naive(pd.to_datetime(dated, format=date_format, errors="coerce", utc=True))


def _naive(dates: pd.Series) -> np.ndarray:
    return dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]")


def _words(text: pd.Series, markers: Iterable[str]) -> list[str]:
    gaps = PANDAS_GAPS.union(markers)
    return [word for word in text.tolist() if token(word) not in gaps]


def _levels(cells: pd.Series, rule: Rule) -> pd.Categorical:
    ordered = rule["kind"] == "ordinal"
    levels = list(rule.get("levels", ()))
    codes, text = distinct_text(cells)
    tokens = [token(value) for value in text.tolist()] + [""]  # code -1, a gap, reads the last one
    places = {token(level): place for place, level in enumerate(levels)}
    places |= dict.fromkeys(rule.get("missing", ()), -1)
    places |= dict.fromkeys(PANDAS_GAPS, levels.index(rule["gap_level"]) if rule.get("gap_level") else -1)
    if not ordered:
        unseen = sorted(set(tokens) - set(places))
        places |= {level: place for place, level in enumerate(unseen, start=len(levels))}
        levels += unseen
    recoded = np.array([places.get(value, -1) for value in tokens], dtype=np.int32)[codes]
    return pd.Categorical.from_codes(recoded, categories=pd.Index(levels, dtype="str"), ordered=ordered)
