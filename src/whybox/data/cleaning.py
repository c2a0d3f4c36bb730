"""From raw cells to features, for training and serving alike.

This file is copied into every registered model and runs there without whybox, so it imports only the standard
library, NumPy and pandas. A cell gives the same feature whether it arrives as text or as whatever type
`pandas.read_csv` made of it, and no cell's feature depends on the other rows.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

# What `pandas.read_csv` reads as missing. A served model cannot tell these apart, so training must not either.
PANDAS_NA = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"}
    | {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
ISO_DATES = "ISO8601"
# Tree libraries compute in single precision, where anything larger is infinite.
LARGEST = float(np.finfo(np.float32).max)
EXACT_BELOW = 2**53  # from here on, neighbouring whole numbers are the same float
UNSEEN, AMBIGUOUS = -1, -2

_NUMBER = re.compile(NUMBER)
_WHOLE = re.compile(r"[+-]?[0-9]{1,300}")
_PLAIN_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")
_NEGATIVE = re.compile(r"\(([0-9.]+)\)|([0-9.]+)-")
_BOOLEAN_NUMBERS = {"true": "1", "false": "0"}
_BOOLEANS = {"true": "True", "false": "False"}
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
# As pandas and Python print a duration, and as JSON carries it.
_DURATION = re.compile(r"-?[0-9]+ days?,? \+?[0-9]+:[0-9]{2}:[0-9.]+|-?P-?[0-9]+DT[0-9]+H[0-9]+M[0-9.]+S")
_TIME_OF_DAY = re.compile(r"([0-9]{1,2}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
# The ways to write a time of day after a date, each with the ending by which it is recognised.
CLOCKS = {
    "": "^[^:]*$",
    " %H:%M": " [0-9]+:[0-9]+$",
    " %H:%M:%S": " [0-9]+:[0-9]+:[0-9]+$",
    " %H:%M:%S.%f": r" [0-9]+:[0-9]+:[0-9]+\.[0-9]+$",
    " %I:%M %p": " [0-9]+:[0-9]+ [AaPp][Mm]$",
    " %I:%M:%S %p": " [0-9]+:[0-9]+:[0-9]+ [AaPp][Mm]$",
    " %H:%M:%S %z": ":[0-9]+ [-+][0-9:]+$",
    " %H:%M:%S %Z": ":[0-9]+ [A-Z]{3,4}$",
}

# kind, and where they apply: missing, strays, levels, missing_level, decimal, thousands, unit, date_format
Rule = Mapping[str, Any]


def clean(frame: pd.DataFrame, columns: Mapping[str, Rule], *, strict: bool = True) -> pd.DataFrame:
    """The features named in `columns`, in that order, with the frame's index. Other columns are ignored.

    Numbers become float64, dates datetime64, and levels a Categorical of text. An unseen level is kept as a further
    category, except in an ordinal column, where it has no place and becomes missing. An absent column or unreadable
    value raises ValueError, or becomes missing when `strict` is false.
    """
    found = find_columns(frame.columns, columns)
    absent = [name for name in columns if name not in found]
    if absent and strict:
        raise ValueError(f"The rows lack the column(s) {', '.join(map(repr, absent))}, which the model needs.")
    empty = pd.Series(np.nan, index=frame.index)
    features = {
        name: clean_column(frame.iloc[:, found[name]] if name in found else empty, name, rule, strict=strict)
        for name, rule in columns.items()
    }
    return pd.DataFrame(features, index=frame.index, copy=False)


def clean_column(cells: pd.Series, name: str, rule: Rule, *, strict: bool = True) -> Any:
    """One feature, as an array."""
    if rule["kind"] not in ("numeric", "datetime"):
        return _levels(cells, name, rule, strict)
    values, unreadable = read_numbers(cells, rule) if rule["kind"] == "numeric" else read_dates(cells, rule)
    if strict and unreadable:
        expected = "numbers" if rule["kind"] == "numeric" else f"dates ({rule.get('date_format') or ISO_DATES})"
        raise ValueError(f"Column {name!r} should hold {expected}, but holds {unreadable[0][:60]!r}.")
    if rule["kind"] == "numeric" and (infinite := np.abs(values) > LARGEST).any():
        return np.where(infinite, np.nan, values)
    return values


def normalize_name(name: object) -> str:
    """A column's name without regard to letter case and spacing."""
    return tidy_text(name).casefold()


def tidy_text(value: object) -> str:
    """Single spaces, and accents as one character with their letter, however the writing system stored them."""
    return unicodedata.normalize("NFC", " ".join(str(value).split()))


def find_columns(present: Iterable[object], wanted: Iterable[str]) -> dict[str, int]:
    """The position of each wanted column that is present: under its exact name, or else its normalized one."""
    names = [" ".join(str(name).split()) for name in present]
    wanted = list(wanted)
    exact = {name: position for position, name in reversed(list(enumerate(names)))}
    taken = set(wanted)
    normalized = {normalize_name(name): position for name, position in exact.items() if name not in taken}
    positions = {name: exact.get(name, normalized.get(normalize_name(name))) for name in wanted}
    return {name: position for name, position in positions.items() if position is not None}


def token(value: object) -> str:
    """What is left of a cell once pandas has read it: "01", 1 and 1.0 are "1"; "TRUE" and True are "True"."""
    text = tidy_text(value)
    if _WHOLE.fullmatch(text):
        return str(int(text))
    if _NUMBER.fullmatch(text):
        number = float(text)
        return str(int(number)) if number.is_integer() else repr(number)
    return _BOOLEANS.get(text.lower(), text.removesuffix(" 00:00:00"))


def distinct_text(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's position among the distinct values (-1 if it is missing), and those values as trimmed text."""
    codes, values = pd.factorize(cells)
    if not isinstance(values.dtype, pd.StringDtype):
        values = [str(value) for value in values]
    return codes, pd.Series(values, dtype="str").str.strip()


def read_numbers(cells: pd.Series, rule: Rule) -> tuple[np.ndarray, list[str]]:
    """The cells as float64, and the distinct values that are neither a number nor a missing-value marker."""
    markers = rule.get("missing", ())
    unreadable: list[str] = []
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(dtype="float64", na_value=np.nan)
    elif cells.dtype.kind == "m":
        values = cells.dt.total_seconds().to_numpy(dtype="float64", na_value=np.nan)
    else:
        codes, text = distinct_text(cells)
        numbers = parse_numbers(text, rule)
        unreadable = unexpected_words(text[np.isnan(numbers)].tolist(), rule)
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
    """Booleans, durations and times of day in seconds, full-width digits, and the negatives −12, (12) and 12-."""
    if _DURATION.fullmatch(text):
        return pd.Timedelta(text).total_seconds()
    if clock := _TIME_OF_DAY.fullmatch(text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    text = _BOOLEAN_NUMBERS.get(text.lower(), text.translate(_PLAIN_DIGITS))
    if negative := _NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    return float(text) if _NUMBER.fullmatch(text) else np.nan


def read_dates(cells: pd.Series, rule: Rule) -> tuple[np.ndarray, list[str]]:
    """The cells as datetime64[us] (in UTC where they name a zone), and the distinct values that are no date."""
    markers = rule.get("missing", ())
    if cells.dtype.kind == "M" and not any(marker[:1].isdigit() for marker in markers):
        return _naive(pd.to_datetime(cells, utc=True)), []
    codes, text = distinct_text(cells)
    text = text.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)  # beside a NaN, pandas reads 20240131 as a float
    dates = parse_dates(text, rule.get("date_format") or ISO_DATES)
    # Year-month-day cannot be misread, so it is always understood: JSON and databases send dates that way.
    iso = np.isnat(dates) & text.str.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").to_numpy()
    dates[iso] = parse_dates(text[iso], ISO_DATES)
    unreadable = unexpected_words(text[np.isnat(dates)].tolist(), rule)
    dates[text.str.removesuffix(" 00:00:00").isin(markers).to_numpy()] = np.datetime64("NaT", "us")
    return np.append(dates, np.datetime64("NaT", "us"))[codes], unreadable


def parse_dates(text: pd.Series, date_format: str) -> np.ndarray:
    """Trimmed text as datetime64[us], with NaT where it does not fit the format. The time of day may vary in form."""
    text = text.where(text.str.contains("[0-9]"))  # pandas would read "now" and "today" from the clock
    if "%q" in date_format:  # a quarter, which strptime does not know, is read as its first month
        text = text.str.replace("[Qq]([1-4])", lambda quarter: f"Q{3 * int(quarter[1]) - 2:02}", regex=True)
        date_format = date_format.replace("%q", "%m")
    elif date_format.endswith("%V"):  # and a week as its Monday
        text, date_format = text + " 1", f"{date_format} %u"
    dates = _naive(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))
    day = re.sub(" %[HI].*", "", date_format)
    if "%d" in day and not re.search("%[HI]", day):
        unread = np.flatnonzero(np.isnat(dates))
        for clock, pattern in CLOCKS.items():
            rows = unread[text.iloc[unread].str.contains(pattern).to_numpy(dtype=bool)] if len(unread) else unread
            if len(rows) and day + clock != date_format:
                dates[rows] = _naive(pd.to_datetime(text.iloc[rows], format=day + clock, errors="coerce", utc=True))
    return dates


def _naive(dates: pd.Series) -> np.ndarray:
    return dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]")


def unexpected_words(words: Iterable[str], rule: Rule) -> list[str]:
    """Those that neither mark a missing value nor were set aside in training as stray text."""
    missing, strays = PANDAS_NA.union(rule.get("missing", ())), set(rule.get("strays", ()))
    return [word for word in words if token(word) not in missing and not (strays and pseudonym(word) in strays)]


def pseudonym(value: object) -> str:
    """A name by which a value is recognised without being stored. It is short, so that many values would fit it."""
    return f"(hidden {blake2b(token(value).encode(), digest_size=5).hexdigest()})"


def find_levels(values: Sequence[object], levels: Sequence[str]) -> list[int]:
    """Each value's position in `levels`, or UNSEEN, or AMBIGUOUS where conversion to a number has lost which it was.

    Text matches the level that is written the same. Failing that, a value matches the one level that pandas reads as
    the same thing (7 matches "007" unless "7" is a level too), or the side of a flag that it spells another way.
    """
    exact = {level: place for place, level in enumerate(levels)}
    if all(isinstance(value, str) and value in exact for value in values):
        return [exact[str(value)] for value in values]
    alike: dict[str, int] = {}
    for place, level in enumerate(levels):
        alike[token(level)] = AMBIGUOUS if token(level) in alike else place
    flag = {_TRUTHS.get(level.lower()): place for place, level in enumerate(levels)}
    is_flag = None not in flag and len(flag) == len(levels)
    longest = max((abs(int(level)) for level in levels if _WHOLE.fullmatch(level)), default=0)
    any_hidden = any(isinstance(value, str) and value.startswith("(hidden ") for value in values)
    by_pseudonym = {pseudonym(level): place for place, level in enumerate(levels)} if any_hidden else {}

    def find(value: object) -> int:
        text, is_text = tidy_text(value), isinstance(value, str)
        if is_text and text in exact:
            return exact[text]
        exact_below = 2**24 if isinstance(value, np.float32) else EXACT_BELOW
        is_float = _NUMBER.fullmatch(text) and not _WHOLE.fullmatch(text)
        if is_float and min(longest, abs(float(text))) >= exact_below:
            return AMBIGUOUS
        found = alike.get(token(text), UNSEEN)
        if found == AMBIGUOUS and is_text:
            return exact.get(text.removesuffix(".0"), UNSEEN)
        if found == UNSEEN and _TIME_OF_DAY.fullmatch(text) and not is_text:  # Arrow reads 10:00 as a time
            found = exact.get(text.removesuffix(":00"), UNSEEN)
        if found == UNSEEN and is_flag:
            found = flag.get(_TRUTHS.get(token(text).lower()), UNSEEN)
        return exact.get(pseudonym(text), by_pseudonym.get(text, UNSEEN)) if found == UNSEEN else found

    return [find(value) for value in values]


def distinct_values(cells: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Each cell's position among the distinct values (-1 if it is missing), and those values in their own types."""
    codes, values = pd.factorize(cells)
    single = str(values.dtype).lower().startswith(("float32", "float[pyarrow]"))  # as a Python float, 3.1 is 3.0999999
    found = list(values.to_numpy("float32")) if single else values.tolist()
    # `convert_dtypes` makes integers again of codes that a missing value had turned into floats, without their digits.
    was_float = values.dtype.kind in "iu" and (codes < 0).any() and all(float(value) == value for value in found)
    return codes, [float(value) if abs(value) >= EXACT_BELOW else value for value in found] if was_float else found


def _levels(cells: pd.Series, name: str, rule: Rule, strict: bool) -> pd.Categorical:
    ordered = rule["kind"] == "ordinal"
    levels = list(rule.get("levels", ()))
    missing = dict.fromkeys(rule.get("missing", ()), -1)
    missing |= dict.fromkeys(PANDAS_NA, levels.index(rule["missing_level"]) if rule.get("missing_level") else -1)
    codes, values = distinct_values(cells)
    places, unseen = np.full(len(values) + 1, -1, dtype=np.int32), {}
    places[-1] = missing[""]  # where code -1 points
    for at, (value, place) in enumerate(zip(values, find_levels(values, levels), strict=True)):
        if (word := token(value)) in missing:
            places[at] = missing[word]
        elif place >= 0:
            places[at] = place
        elif place == AMBIGUOUS and strict:
            raise ValueError(
                f"Column {name!r} holds the number {value}, which could be any of several labels: as a number it has "
                f"lost digits or zeros. Give the column as text, as in pandas.read_csv(file, dtype={{{name!r}: str}})."
            )
        elif place == UNSEEN and not ordered:
            unseen[at] = tidy_text(value) if isinstance(value, str) else word
    further = {level: place for place, level in enumerate(sorted(set(unseen.values())), start=len(levels))}
    places[list(unseen)] = [further[level] for level in unseen.values()]
    categories = pd.Index([*levels, *further], dtype="str")
    return pd.Categorical.from_codes(places[codes], categories=categories, ordered=ordered)
