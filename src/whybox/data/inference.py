"""What kind of column this is, judged by its distinct values and their counts, and so never by their order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding, Severity
from whybox.core.kinds import ColumnKind
from whybox.data import format_detection, identifiers
from whybox.data.cleaning import (
    EXACT_BELOW,
    LARGEST,
    PANDAS_NA,
    distinct_text,
    parse_dates,
    parse_numbers,
    pseudonym,
    token,
)
from whybox.data.dataset import Column
from whybox.data.labels import MIN_SHOWN_ROWS, hide_rare, labels_of, lookalikes, meant, sort_levels
from whybox.data.limits import MAX_COLUMN_LEVELS
from whybox.data.settings import ColumnSettings

# Besides what pandas reads as missing: the question mark of many public data sets, and spreadsheets' error values.
DEFAULT_MARKERS = ("?", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "\\N")

_TEXT_NAME = re.compile(
    r"(?i)(^|[\W_])(title|text|comments?|description|notes?|e.?mail|address|url|phone|surname)$|^((first|last|full).?)?name$"
)
# Stray text that says nothing about anybody, and so may be quoted however rare it is.
_PLACEHOLDER = re.compile(r"(?i)\W{1,5}|unknown|unk|missing|none|null|nil|error|pending|refused|tb[acd]|n\W?[ad]\W?|x+")
_FEW_VALUES = 10  # numbers that could as well be labels
_MAX_STRAYS = 20
_MAX_CODES = 250  # as many levels as a model keeps


@dataclass
class Inference:
    """The examination of one column. `column()` gives the answer, and `findings` what the user should hear of it."""

    name: str
    cells: pd.Series
    settings: ColumnSettings  # with the config's general markers added
    marks: format_detection.Marks
    is_target: bool = False
    hides_rare: bool = False  # whether rare labels are known only by pseudonyms
    sampled_from: int | None = None
    findings: list[Finding] = field(default_factory=list)
    read_as_missing: dict[str, int] = field(default_factory=dict)  # rows by marker

    def column(self) -> Column:
        """The kind and the way to read the column. Its counts are filled in after cleaning."""
        given, self._strays = self.settings, tuple[str, ...]()
        self._kind = given.kind or ("ordinal" if given.order else "datetime" if given.date_format else None)
        if self._kind in ("id", "text", "constant"):
            return Column(kind=self._kind, left_out=f"set to {self._kind} in the config")
        holds_numbers = self.cells.dtype.kind in "iuf" and self._kind in (None, "numeric")
        long = holds_numbers and self.cells.dtype.kind != "f" and self.cells.max() > EXACT_BELOW
        if holds_numbers and not (long and self._are_long_codes(pd.Index(self.cells.unique()))):
            self._markers = [*DEFAULT_MARKERS, *self._missing(())]
            if numeric := self._numeric(self.cells.to_numpy(dtype="float64"), {}):
                return numeric
        if self.cells.dtype.kind == "M" and self._kind in (None, "datetime"):
            return Column(kind="datetime", markers=(*DEFAULT_MARKERS, *self._missing(())))

        codes, text = distinct_text(self.cells)
        counts = np.bincount(codes + 1, minlength=len(text) + 1)
        self._blanks = int(counts[0])
        self._all = pd.Series(counts[1:], index=pd.Index(text)).groupby(level=0, sort=False).sum()
        self._real = meant(given.not_missing, self._all.index)
        self._markers = [m for m in DEFAULT_MARKERS if m not in self._real] + self._missing(self._all.index)
        present = self._all[~self._all.index.isin([*PANDAS_NA, *self._markers])]
        column = None
        # Numbers and dates have digits, and most columns of labels have none.
        candidate = len(present) and not holds_numbers and (self._kind or present.index.str.contains("[0-9]").any())
        if self._kind in (None, "datetime") and candidate:
            column = self._as_dates(present)
        if column is None and self._kind in (None, "numeric") and candidate:
            column = self._as_numbers(present)
        if column is None and self._kind in ("numeric", "datetime"):
            column = Column(kind=self._kind, markers=tuple(self._markers), date_format=given.date_format)
        column = column or self._as_levels()
        missing = self._all[self._all.index.isin([*PANDAS_NA, *DEFAULT_MARKERS, *self._markers])]
        self.read_as_missing = {
            word: int(rows)
            for word, rows in missing.items()
            if word and word not in column.levels and not (column.missing_level and word in PANDAS_NA)
        }
        return column

    def _missing(self, values: Iterable[str]) -> list[str]:
        return [token(value) for value in meant(self.settings.missing, values)]

    def _find(self, code: str, severity: Severity, message: str) -> None:
        self.findings.append(Finding(code, severity, f"{self.name!r} {message}", (self.name,)))

    def _setting(self, key: str) -> str:
        return f"`columns.{self.name}.{key}`"

    def _set_aside(self, strays: pd.Series, among: str) -> None:
        """Stray text is read as missing. It may be anything, such as a phone number, so only pseudonyms are stored."""
        if not len(strays):
            return
        self._strays = tuple(sorted(set(map(pseudonym, strays.index))))
        quoted = sorted(word for word, rows in strays.items() if rows >= MIN_SHOWN_ROWS or _PLACEHOLDER.fullmatch(word))
        what = listed((word[:30] for word in quoted), 5)
        if len(quoted) < len(strays):
            others = self.cells.astype("str").str.strip().isin(strays.index.difference(quoted))
            what += f"{' and ' if quoted else ''}other text (see data row {others.idxmax() + 1:,})"
        self._find(
            "stray_values",
            "warning",
            f"holds {among}, but also {what} in {strays.sum():,} row(s), read as missing. Correct them, confirm them "
            f"in {self._setting('missing')}, or set {self._setting('kind')}.",
        )

    def _as_dates(self, present: pd.Series) -> Column | None:
        text, form = present.index.to_series(index=range(len(present))), self.settings.date_format
        if self._kind is None:
            dated = format_detection.like_dates(text)
            words = ~text.str.contains("[0-9]").to_numpy()
            if present[dated].sum() < 0.9 * present[~words].sum() or present[dated].sum() <= present.sum() / 2:
                return None
            if words.sum() > _MAX_STRAYS:
                return None
            self._set_aside(present[words], "dates")
            text = text[~words]
        if form:
            try:
                parse_dates(text.iloc[:1], form)
            except (ValueError, re.error) as error:
                raise InputError(f"{self._setting('date_format')} is not a date format: {error}") from None
        elif text.str.fullmatch(r"[0-9]{8}(\.0)?").all():
            form = "%Y%m%d"
        form = form or format_detection.date_format(self.name, text)
        return Column(kind="datetime", date_format=form, markers=tuple(self._markers), strays=self._strays)

    def _as_numbers(self, present: pd.Series) -> Column | None:
        text = present.index.to_series(index=range(len(present)))
        rule = format_detection.number_rule(self.name, text, self.marks)
        numbers = parse_numbers(text, rule)
        if self._kind is None:
            readable = ~np.isnan(numbers) & ~text.str.lower().isin(["true", "false"]).to_numpy()
            strays, share = present[~readable], present[readable].sum() / present.sum()
            if len(strays) and not _are_strays(strays, share, int(readable.sum())):
                if share >= 0.3 and not self.is_target:
                    self._find(
                        "numbers_and_words",
                        "warning" if readable.sum() > _FEW_VALUES else "note",
                        f"holds numbers in {share:.0%} of its cells and words in the rest, so it is not numeric. "
                        f"If the words stand for missing values, list them in {self._setting('missing')}.",
                    )
                return None
            whole = not rule and text[readable].str.fullmatch("[0-9]+").all()
            if whole and not self.is_target and text.str.match("0[0-9]").any():
                return None  # leading zeros mark codes, such as postcodes
            if self._are_long_codes(present.index):
                return None
            if len(strays) and readable.sum() <= 2 * _FEW_VALUES and lookalikes(labels_of(text[readable]).values()):
                return None  # such as the versions 3.1, 3.10 and beta
            self._set_aside(strays, "numbers")
        if rule.keys() & {"unit", "thousands"} and not self.marks.settings.thousands and not np.isnan(numbers).all():
            # The example has the column's spelling and made-up digits, since a real one is some row's value.
            digits = iter("1234567890" * 10)
            example = re.sub("[0-9]", lambda _: next(digits), text[np.nanargmax(numbers)][:100])
            if not example.isdecimal():
                read = f"written like {example!r}, which is read as {parse_numbers(pd.Series([example]), rule)[0]:.12g}"
                self._find("formatted_numbers", "note", f"holds numbers with a unit or thousands mark, {read}.")
        return self._numeric(np.repeat(numbers, present.to_numpy()), rule)

    def _numeric(self, numbers: np.ndarray, rule: dict[str, Any]) -> Column | None:
        """None if the numbers are codes."""
        if infinite := int((np.abs(numbers) > LARGEST).sum()):
            self._find("infinite_values", "warning", f"is infinite in {infinite:,} row(s), which are read as missing.")
        column = Column(kind="numeric", markers=tuple(self._markers), strays=self._strays, **rule)
        finite = numbers[np.abs(numbers) <= LARGEST]
        if self._kind or self.is_target or rule or not len(finite) or (finite != np.floor(finite)).any():
            return column
        values, rows = pd.unique(finite), len(self.cells)
        if format_detection.are_compact_dates(values):
            return Column(kind="datetime", date_format="%Y%m%d", markers=column.markers, strays=self._strays)
        if identifiers.is_counter(values, rows, self.sampled_from):
            return Column(kind="id", left_out="a row counter")
        if identifiers.is_named_id(self.name, len(values), rows):
            return Column(kind="id", left_out="an id")
        if len(values) > 2 and identifiers.is_named_code(self.name) and not self._strays and not infinite:
            if len(values) <= _MAX_CODES:
                remedy = f"If their size means something, set {self._setting('kind')} to numeric."
                self._find("numeric_codes", "note", f"is named like a code, so its numbers are categories. {remedy}")
                return None
            self._find(
                "numeric_codes",
                "warning",
                f"is named like a code, but its {len(values):,} values are too many for categories, so it is used as "
                f"a number. Group the codes, drop the column, or set {self._setting('kind')}.",
            )
        return column

    def _are_long_codes(self, values: pd.Index) -> bool:
        """Whether these distinct values are whole numbers that a float cannot hold, and not times in nanoseconds."""
        if self._kind or len(values) > _MAX_CODES or not values.astype("str").str.fullmatch("[0-9]{1,300}").all():
            return False
        return len(values) <= len(self.cells) / 2 and max(map(int, values)) > EXACT_BELOW

    def _as_levels(self) -> Column:
        counts = self._all[~self._all.index.isin([*PANDAS_NA, *self._markers])]
        if self._kind is None and not self.is_target and (other := self._as_id_or_text(counts)):
            return other
        if len(counts) > MAX_COLUMN_LEVELS:
            raise InputError(
                f"Column {self.name!r} has {len(counts):,} levels, and the limit is {MAX_COLUMN_LEVELS:,}. "
                "Group or drop it."
            )
        labels = labels_of(value for value in counts.index if token(value) not in self._markers)
        levels = set(labels.values())
        order = meant(self.settings.order, sorted(levels))
        kept = [word for word in sorted(PANDAS_NA) if word in (*self._real, *order, "None") and word]
        kept = [word for word in kept if word in self._all.index and word not in self._markers]
        missing_level = None
        if self.is_target:
            levels.update(kept)
        elif kept:
            missing_level = max(kept, key=lambda word: self._all[word])
            levels.add(missing_level)
            self._report_merge(missing_level)
        listing = self._ordered(levels, order, missing_level) if self._kind == "ordinal" else sort_levels(levels)
        if self.hides_rare and not self.is_target and not order:
            hidden = hide_rare(counts[list(labels)].groupby(list(labels.values())).sum())
            listing = [hidden.get(level, level) for level in listing]
        kind: ColumnKind = "ordinal" if self._kind == "ordinal" else "categorical"
        return Column(kind=kind, levels=tuple(listing), missing_level=missing_level, markers=tuple(self._markers))

    def _report_merge(self, level: str) -> None:
        others = self._all[self._all.index.isin(PANDAS_NA - {level})].rename({"": "blank"})
        others = others.add(pd.Series({"blank": self._blanks}), fill_value=0).loc[lambda rows: rows > 0]
        merged = ", ".join(f"{word} ({rows:,.0f})" for word, rows in others.items())
        also = f" It includes {merged}, which pandas cannot tell from it when the model is served." if merged else ""
        self._find("gap_as_level", "note", f"has {level!r} as a real level ({self._all[level]:,} rows).{also}")

    def _ordered(self, levels: set[str], order: list[str], missing_level: str | None) -> list[str]:
        if not order:
            if np.isnan(parse_numbers(pd.Series(list(levels), dtype="str"), {})).any():
                raise InputError(f"Column {self.name!r} is ordinal: list its levels in {self._setting('order')}.")
            return sort_levels(levels)
        if len(set(order)) < len(order):
            raise InputError(
                f"{self._setting('order')} lists a level twice. Put quotes around labels such as '3.10' and '007'."
            )
        if missing_level and missing_level not in order:
            raise InputError(f"Add {missing_level!r} to {self._setting('order')} or to {self._setting('missing')}.")
        if unplaced := sorted(levels - set(order)):
            raise InputError(
                f"Column {self.name!r} holds {listed(unplaced)}, which {self._setting('order')} lacks. "
                f"{suggest(unplaced[0], order)}"
            )
        return [level for level in order if level in levels or level not in PANDAS_NA]

    def _as_id_or_text(self, counts: pd.Series) -> Column | None:
        distinct, rows = len(counts), counts.sum()
        if distinct < _FEW_VALUES:
            return None
        values = format_detection.even_sample(counts.index.to_series())
        words, length = values.str.count(r"\s+").mean() + 1, values.str.len().mean()
        mostly_distinct = distinct > (0.5 if distinct > 50 else 0.9) * rows
        named = bool(_TEXT_NAME.search(self.name))
        if (mostly_distinct or distinct > 50) and (words >= 6 or length >= 60 or named):
            return Column(kind="text", left_out="free text")
        if (
            mostly_distinct
            or distinct > MAX_COLUMN_LEVELS
            or identifiers.is_named_id(self.name, distinct, len(self.cells))
        ):
            return Column(kind="id", left_out="an id")
        return None


def _are_strays(words: pd.Series, numeric_share: float, numbers: int) -> bool:
    """Whether words among numbers are accidents, and not levels such as the 5+ of 1, 2, 3, 4, 5+."""
    without_digits = not words.index.str.contains("[0-9]").any()
    if numbers > _FEW_VALUES:
        return len(words) <= _MAX_STRAYS and (numeric_share >= 0.9 or (without_digits and len(words) <= 3))
    return numbers > 1 and numeric_share > 0.5 and (words.sum() == 1 or (without_digits and numeric_share >= 0.99))
