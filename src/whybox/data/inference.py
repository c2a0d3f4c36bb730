"""What kind of column this is, judged by its distinct values and their counts, and so never by their order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from whybox.data import spelling
from whybox.data.cleaning import LARGEST, PANDAS_GAPS, distinct_text, parse_dates, parse_numbers, token
from whybox.data.dataset import Column
from whybox.data.limits import MAX_LEVELS
from whybox.data.settings import ColumnSettings, Label
from whybox.errors import InputError, listed, suggest
from whybox.findings import Finding, Severity
from whybox.kinds import ColumnKind

# Besides what pandas reads as a gap: the question mark of many public data sets, and spreadsheets' error values.
DEFAULT_MARKERS = ("?", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "\\N")
YES, NO = ("true", "yes", "y", "on"), ("false", "no", "n", "off")

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|idx|row|row.?(no|num|number)|unnamed: \d+)$)|[a-z]I[Dd]$"
)
_TEXT_NAME = re.compile(
    r"(?i)(^|[\W_])(title|text|comments?|description|notes?|e.?mail|address|url|phone|surname)$|^((first|last|full).?)?name$"
)
_FEW = 10  # numbers that could as well be labels
_MOST_STRAYS = 20


def meant(labels: Iterable[Label], values: Iterable[str]) -> list[str]:
    """The config's labels as tokens. YAML reads Yes and off as booleans, which stand for the column's own word."""
    labels = list(labels)
    words = {value.lower(): value for value in values} if any(isinstance(label, bool) for label in labels) else {}
    return [
        token(next((words[word] for word in (YES if label else NO) if word in words), label))
        if isinstance(label, bool)
        else token(label)
        for label in labels
    ]


@dataclass
class Inference:
    """The examination of one column. `column()` gives the answer, and `findings` what the user should hear of it."""

    name: str
    cells: pd.Series
    settings: ColumnSettings  # with the config's general markers added
    marks: spelling.Marks
    is_target: bool = False
    findings: list[Finding] = field(default_factory=list)
    read_as_missing: dict[str, int] = field(default_factory=dict)  # rows by marker

    def column(self) -> Column:
        """The kind and the way to read the column. Its counts are filled in after cleaning."""
        given = self.settings
        self._kind = given.kind or ("ordinal" if given.order else "datetime" if given.date_format else None)
        if self._kind in ("id", "text", "constant"):
            return Column(kind=self._kind, left_out=f"set to {self._kind} in the config")
        if self.cells.dtype.kind in "iuf" and self._kind in (None, "numeric"):
            self._markers = [*DEFAULT_MARKERS, *meant(given.missing, ())]
            return self._numeric(self.cells.to_numpy(dtype="float64"), {})
        if self.cells.dtype.kind == "M" and self._kind in (None, "datetime"):
            return Column(kind="datetime", markers=(*DEFAULT_MARKERS, *meant(given.missing, ())))

        codes, text = distinct_text(self.cells)
        counts = np.bincount(codes + 1, minlength=len(text) + 1)
        self._blanks = int(counts[0])
        self._all = pd.Series(counts[1:], index=pd.Index(text)).groupby(level=0, sort=False).sum()
        self._real = meant(given.not_missing, self._all.index)
        self._markers = [m for m in DEFAULT_MARKERS if m not in self._real] + meant(given.missing, self._all.index)
        present = self._all[~self._all.index.isin([*PANDAS_GAPS, *self._markers])]
        column = None
        # Numbers and dates have digits, and most columns of labels have none.
        candidate = len(present) and (self._kind or present.index.str.contains("[0-9]").any())
        if self._kind in (None, "datetime") and candidate:
            column = self._as_dates(present)
        if column is None and self._kind in (None, "numeric") and candidate:
            column = self._as_numbers(present)
        if column is None and self._kind in ("numeric", "datetime"):
            column = Column(kind=self._kind, markers=tuple(self._markers), date_format=given.date_format)
        column = column or self._as_levels()
        gaps = self._all[self._all.index.isin([*PANDAS_GAPS, *DEFAULT_MARKERS, *meant(given.missing, self._all.index)])]
        self.read_as_missing = {
            word: int(rows)
            for word, rows in gaps.items()
            if word and word not in column.levels and not (column.gap_level and word in PANDAS_GAPS)
        }
        return column

    def _find(self, code: str, severity: Severity, message: str) -> None:
        self.findings.append(Finding(code, severity, f"{self.name!r} {message}", (self.name,)))

    def _setting(self, key: str) -> str:
        return f"`columns.{self.name}.{key}`"

    def _set_aside(self, strays: pd.Series, among: str) -> None:
        """Stray words become markers of a gap, which the served model then knows too."""
        if len(strays):
            words = sorted(strays.index)
            self._markers += [token(word) for word in words]
            self._find(
                "stray_values",
                "warning",
                f"holds {among}, but also {listed((word[:30] for word in words), 5)} in {strays.sum():,} row(s), "
                f"read as missing. Correct them, confirm them in {self._setting('missing')}, "
                f"or set {self._setting('kind')}.",
            )

    def _as_dates(self, present: pd.Series) -> Column | None:
        text, form = present.index.to_series(index=range(len(present))), self.settings.date_format
        if self._kind is None:
            dated = spelling.like_dates(text)
            words = ~text.str.contains("[0-9]").to_numpy()
            if present[dated].sum() < 0.9 * present[~words].sum() or present[dated].sum() <= present.sum() / 2:
                return None
            if words.sum() > _MOST_STRAYS:
                return None
            self._set_aside(present[words], "dates")
            text = text[~words]
        if form:
            try:
                parse_dates(text.iloc[:1], form)
            except (ValueError, re.error) as error:
                raise InputError(f"{self._setting('date_format')} is no date format: {error}") from None
        elif text.str.fullmatch(r"[0-9]{8}(\.0)?").all():
            form = "%Y%m%d"
        form = form or spelling.date_format(self.name, text)
        return Column(kind="datetime", date_format=form, markers=tuple(self._markers))

    def _as_numbers(self, present: pd.Series) -> Column | None:
        text = present.index.to_series(index=range(len(present)))
        rule = spelling.number_rule(self.name, text, self.marks)
        numbers = parse_numbers(text, rule)
        if self._kind is None:
            readable = ~np.isnan(numbers) & ~text.str.lower().isin(["true", "false"]).to_numpy()
            strays, share = present[~readable], present[readable].sum() / present.sum()
            if len(strays) and not _are_strays(strays, share, int(readable.sum())):
                if share >= 0.3 and not self.is_target:
                    self._find(
                        "numbers_and_words",
                        "warning" if readable.sum() > _FEW else "note",
                        f"holds numbers in {share:.0%} of its cells and words in the rest, so it is not numeric. "
                        f"If the words mean a gap, list them in {self._setting('missing')}.",
                    )
                return None
            whole = not rule and text[readable].str.fullmatch("[0-9]+").all()
            if whole and not self.is_target and text.str.match("0[0-9]").any():
                return None  # leading zeros mark codes, such as postcodes
            self._set_aside(strays, "numbers")
        if rule.keys() & {"unit", "thousands"}:
            example = text[np.nanargmax(numbers)] if not np.isnan(numbers).all() else None
            if example and not self.marks.settings.thousands and not re.fullmatch("[0-9]+", example):
                read = f"such as {example!r}, read as {np.nanmax(numbers):.12g}"
                self._find("formatted_numbers", "note", f"holds numbers with a unit or thousands mark, {read}.")
        return self._numeric(np.repeat(numbers, present.to_numpy()), rule)

    def _numeric(self, numbers: np.ndarray, rule: dict[str, Any]) -> Column:
        if infinite := int((np.abs(numbers) > LARGEST).sum()):
            self._find("infinite_values", "warning", f"is infinite in {infinite:,} row(s), which are read as missing.")
        column = Column(kind="numeric", markers=tuple(self._markers), **rule)
        finite = numbers[np.abs(numbers) <= LARGEST]
        if self._kind or self.is_target or rule or not len(finite) or (finite != np.floor(finite)).any():
            return column
        values, rows = pd.unique(finite), len(self.cells)
        if spelling.are_compact_dates(values):
            return Column(kind="datetime", date_format="%Y%m%d", markers=column.markers)
        if _is_counter(values, rows):
            return Column(kind="id", left_out="a row counter")
        if _ID_NAME.search(self.name) and len(values) >= max(_FEW, 0.3 * rows):
            return Column(kind="id", left_out="an id")
        return column

    def _as_levels(self) -> Column:
        counts = self._all[~self._all.index.isin([*PANDAS_GAPS, *self._markers])]
        if self._kind is None and not self.is_target and (other := self._as_id_or_text(counts)):
            return other
        if len(counts) > MAX_LEVELS:
            raise InputError(
                f"Column {self.name!r} has {len(counts):,} levels, and the limit is {MAX_LEVELS:,}. Group or drop it."
            )
        # Of the spellings of one level, such as 01 and 1, the commonest is shown.
        ranked = counts.sort_index().sort_values(kind="stable").index
        shown = {token(value): value if re.fullmatch("[0-9]+", value) else token(value) for value in ranked}
        shown = {key: level for key, level in shown.items() if key not in self._markers}
        order = meant(self.settings.order, self._all.index)
        kept = [word for word in sorted(PANDAS_GAPS) if word in (*self._real, *order, "None") and word]
        kept = [word for word in kept if word in self._all.index and word not in self._markers]
        gap_level = None
        if self.is_target:
            shown |= {word: word for word in kept}
        elif kept:
            gap_level = max(kept, key=lambda word: self._all[word])
            shown[gap_level] = gap_level
            self._report_merge(gap_level)
        levels = self._ordered(shown, order, gap_level) if self._kind == "ordinal" else sort_levels(shown.values())
        kind: ColumnKind = "ordinal" if self._kind == "ordinal" else "categorical"
        return Column(kind=kind, levels=tuple(levels), gap_level=gap_level, markers=tuple(self._markers))

    def _report_merge(self, level: str) -> None:
        others = self._all[self._all.index.isin(PANDAS_GAPS - {level})].rename({"": "blank"})
        others = others.add(pd.Series({"blank": self._blanks}), fill_value=0).loc[lambda rows: rows > 0]
        merged = ", ".join(f"{word} ({rows:,.0f})" for word, rows in others.items())
        also = f" It includes {merged}, which pandas cannot tell from it when the model is served." if merged else ""
        self._find("gap_as_level", "note", f"has {level!r} as a real level ({self._all[level]:,} rows).{also}")

    def _ordered(self, shown: dict[str, str], order: list[str], gap_level: str | None) -> list[str]:
        if not order:
            if np.isnan(parse_numbers(pd.Series(list(shown), dtype="str"), {})).any():
                raise InputError(f"Column {self.name!r} is ordinal: list its levels in {self._setting('order')}.")
            return sort_levels(shown.values())
        if len(set(order)) < len(order):
            raise InputError(f"{self._setting('order')} lists a level twice.")
        if gap_level and gap_level not in order:
            raise InputError(f"Add {gap_level!r} to {self._setting('order')} or to {self._setting('missing')}.")
        if unplaced := sorted(set(shown) - set(order)):
            raise InputError(
                f"Column {self.name!r} holds {listed(unplaced)}, which {self._setting('order')} lacks. "
                f"{suggest(unplaced[0], order)}"
            )
        return [shown.get(level, level) for level in order if level in shown or level not in PANDAS_GAPS]

    def _as_id_or_text(self, counts: pd.Series) -> Column | None:
        distinct, rows = len(counts), counts.sum()
        if distinct < _FEW:
            return None
        values = spelling.spread(counts.index.to_series())
        words, length = values.str.count(r"\s+").mean() + 1, values.str.len().mean()
        mostly_distinct = distinct > (0.5 if distinct > 50 else 0.9) * rows
        named = bool(_TEXT_NAME.search(self.name))
        if (mostly_distinct or distinct > 50) and (words >= 6 or length >= 60 or named):
            return Column(kind="text", left_out="free text")
        if (
            mostly_distinct
            or distinct > MAX_LEVELS
            or (_ID_NAME.search(self.name) and distinct >= 0.3 * len(self.cells))
        ):
            return Column(kind="id", left_out="an id")
        return None


def sort_levels(levels: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    words = sorted(levels)
    return [words[place] for place in np.argsort(parse_numbers(pd.Series(words, dtype="str"), {}), kind="stable")]


def _are_strays(words: pd.Series, numeric_share: float, numbers: int) -> bool:
    """Whether words among numbers are accidents, and not levels such as the 5+ of 1, 2, 3, 4, 5+."""
    without_digits = not words.index.str.contains("[0-9]").any()
    if numbers > _FEW:
        return len(words) <= _MOST_STRAYS and (numeric_share >= 0.9 or (without_digits and len(words) <= 3))
    return numbers > 1 and numeric_share > 0.5 and (words.sum() == 1 or (without_digits and numeric_share >= 0.99))


def _is_counter(values: np.ndarray, rows: int) -> bool:
    """Whether distinct whole numbers fill their range more evenly than any measurement would."""
    density = len(values) / (values.max() - values.min() + 1)
    if len(values) < 15:
        return False
    if len(values) >= 0.98 * rows:
        return density >= (0.25 if rows >= 200 else 0.9)
    return density == 1 and len(values) >= max(50, rows / 2)  # with rows that were exported twice
