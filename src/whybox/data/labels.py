"""Which of a column's values are one label, how each is shown, and which the config means."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from whybox.core.errors import listed
from whybox.core.findings import Finding
from whybox.data.cleaning import EXACT_BELOW, NUMBER, find_levels, parse_numbers, pseudonym, tidy_text, token
from whybox.data.settings import Label

YES, NO = ("true", "yes", "y", "on"), ("false", "no", "n", "off")
MIN_SHOWN_ROWS = 5  # a value that fewer rows share may be one person's

_NUMBER = re.compile(NUMBER)
# How programs print a whole number that they hold as a float: 7.0 and 7.000000e+00.
_PRINTED_FLOAT = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:\.0*)?|-?[0-9]\.[0-9]{6,}e[+-][0-9]+")


def labels_of(values: Iterable[str]) -> dict[str, str]:
    """The label of each distinct text, which is the text as written.

    Only in a column of nothing but booleans are TRUE and true one label, and in one of numbers 7 and 7.0.
    """
    written = {value: tidy_text(value).removesuffix(" 00:00:00") for value in values}
    if all(label.lower() in ("true", "false") for label in written.values()):
        return {value: token(label) for value, label in written.items()}
    if all(map(_NUMBER.fullmatch, written.values())):
        return {value: token(label) if _PRINTED_FLOAT.fullmatch(label) else label for value, label in written.items()}
    return written


def lookalikes(labels: Iterable[str]) -> list[str]:
    """The labels that become equal to another once pandas has converted them, as 007 and 7 do."""
    tokens = {label: token(label) for label in labels}
    counts = Counter(tokens.values())
    return sorted((label for label in tokens if counts[tokens[label]] > 1), key=lambda label: (tokens[label], label))


def on_lookalikes(name: str, levels: Sequence[str], has_missing: bool) -> Iterator[Finding]:
    """What the user must know to serve a feature whose labels pandas would damage."""
    as_text = f"The served model needs the column as text: read it with pandas.read_csv(file, dtype={{{name!r}: str}})."
    if alike := lookalikes(levels):
        message = f"{name!r} has the labels {listed(alike, 6)}, which are kept apart, but which pandas would merge."
        yield Finding("labels_need_text", "warning", f"{message} {as_text}", (name,))
    elif has_missing and any(level.isdecimal() and len(level) < 300 and int(level) > EXACT_BELOW for level in levels):
        message = f"{name!r} has long codes and missing values, so pandas would read it as floats and lose digits."
        yield Finding("labels_need_text", "warning", f"{message} {as_text}", (name,))


def hide_rare(rows_by_label: pd.Series) -> dict[str, str]:
    """A pseudonym for each label that so few rows have that it may be one person's."""
    rare = set(rows_by_label.index[rows_by_label < MIN_SHOWN_ROWS])
    return {label: pseudonym(label) for label in rare.difference(lookalikes(rows_by_label.index))}


def sort_levels(levels: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    words = sorted(levels)
    return [words[place] for place in np.argsort(parse_numbers(pd.Series(words, dtype="str"), {}), kind="stable")]


def meant(given: Iterable[Label], labels: Iterable[str]) -> list[str]:
    """The column's own spelling of each of the config's values, which YAML may have read as a number or a boolean."""
    given = list(given)
    if not given:
        return []
    labels = list(labels)
    words = {label.lower(): label for label in labels} if any(isinstance(value, bool) for value in given) else {}
    values = [
        next((words[word] for word in (YES if value else NO) if word in words), value)
        if isinstance(value, bool)
        else value
        for value in given
    ]
    # A flag's other spellings are not looked for: `missing: [0]` does not mean the label No.
    places = find_levels(values, [*labels, ""])
    return [
        labels[place] if 0 <= place < len(labels) else tidy_text(value) if isinstance(value, str) else token(value)
        for value, place in zip(values, places, strict=True)
    ]
