"""What the user should hear about a table that has just been read. No value of a left-out column appears here."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterator

import numpy as np
import pandas as pd

from whybox.core.errors import listed
from whybox.core.findings import Finding, Severity
from whybox.data.dataset import Column, Dataset, Schema
from whybox.data.labels import MIN_SHOWN_ROWS, on_lookalikes

MANY_LEVELS = 200
FEW_CLASS_ROWS = 10
SERIAL_DAYS = 32_874, 51_136  # how spreadsheets count the years 1990 to 2039
# Codes for "unknown" that are suspect even in a single row.
_SENTINELS = (-1, 99, *(1 - 10**digits for digits in range(1, 10)), *(10**digits - 1 for digits in range(3, 10)))


def rows_without_target(target: str, count: int, rows: int) -> Finding:
    message = f"{count:,} of {rows:,} rows have no value of the target {target!r}, and were left out."
    return Finding("rows_without_target", "warning" if count > 0.01 * rows else "note", message, (target,), count)


def rows_without_weight(weights: str, count: int, rows: int) -> Finding:
    message = f"{count:,} of {rows:,} rows have a weight of 0 in {weights!r}, and were left out."
    return Finding("rows_without_weight", "warning" if count > rows / 2 else "note", message, (weights,), count)


def rows_outside_window(schema: Schema, count: int, rows: int) -> Finding:
    message = f"{count:,} of {rows:,} rows lie before the window, or have no time, and were left out."
    return Finding("rows_outside_window", "note", message, schema.time.names if schema.time else (), count)


def on_columns(dataset: Dataset, read_as_missing: dict[str, dict[str, int]], chosen: Container[str]) -> list[Finding]:
    """`chosen` are the columns that the user left out, and so needs no word about."""
    schema = dataset.schema
    findings = [*_left_out(dataset, chosen), *_markers(read_as_missing), *_rare_classes(dataset)]
    read = dataset.X.drop(columns=list(schema.derived))  # the remedies below are for the file and its settings
    numeric = {name: read[name].to_numpy() for name in read if schema.columns[name].kind == "numeric"}
    findings += _sentinels(numeric if schema.classes else numeric | {schema.target: dataset.y})
    for name, values in read.items():
        column = schema.columns[name]
        if column.kind == "numeric":
            findings += _serial_dates(name, values, column)
        elif column.levels:
            findings += [*_case_variants(name, column), *on_lookalikes(name, column.levels, bool(column.missing))]
            if column.distinct > MANY_LEVELS:
                message = (
                    f"{name!r} has {column.distinct:,} levels, about {len(dataset) / column.distinct:,.0f} rows each. "
                    "A model learns little about the rare ones: group them, or drop the column if it is an id."
                )
                findings.append(Finding("many_levels", "warning", message, (name,), column.distinct, MANY_LEVELS))
    findings += _case_variants(schema.target, schema.columns[schema.target])
    if len(schema.features) > len(dataset):
        message = (
            f"There are more features ({len(schema.features):,}) than rows ({len(dataset):,}). Some will look "
            "important by chance alone: trust the cross-validated scores and the intervals, not the ranking."
        )
        findings.append(Finding("more_columns_than_rows", "warning", message))
    return findings


def _left_out(dataset: Dataset, chosen: Container[str]) -> Iterator[Finding]:
    for kind, code, what in (
        ("id", "id_left_out", "ids or row counters"),
        ("text", "text_left_out", "free text"),
        ("constant", "constant_left_out", "constant or empty"),
    ):
        columns = dataset.schema.columns
        if names := tuple(name for name, column in columns.items() if column.kind == kind and name not in chosen):
            remedy = "" if kind == "constant" else " To use one, set its `kind` under `columns`."
            yield Finding(code, "note", f"Left out as {what}: {listed(names)}.{remedy}", names)


def _markers(read_as_missing: dict[str, dict[str, int]]) -> Iterator[Finding]:
    totals: Counter[str] = Counter()
    for counts in read_as_missing.values():
        totals.update(counts)
    if totals:
        names = tuple(name for name, counts in read_as_missing.items() if counts)
        words = ", ".join(f"{word!r} ({rows:,} cells)" for word, rows in sorted(totals.items()))
        message = f"Read as missing: {words}, in {listed(names, 5)}. `not_missing` keeps such a word as a level."
        yield Finding("read_as_missing", "note", message, names, totals.total())


def _rare_classes(dataset: Dataset) -> Iterator[Finding]:
    names = dataset.schema.class_names
    if len(names) > 1:
        counts = np.bincount(dataset.y, minlength=len(names))
        if rare := [f"{name} ({count})" for name, count in zip(names, counts, strict=True) if count < FEW_CLASS_ROWS]:
            message = (
                f"Classes with under {FEW_CLASS_ROWS} rows: {listed(rare)}. They are kept in training, but their "
                "scores and explanations are rough. Collect more rows, or merge them with another class."
            )
            yield Finding("rare_class", "warning", message, (dataset.schema.target,), int(counts.min()), FEW_CLASS_ROWS)


def _sentinels(columns: dict[str, np.ndarray]) -> Iterator[Finding]:
    """Values such as -999 that stand apart from all others. Once found, one is looked for in every column."""
    ends = [(name, *end) for name, values in columns.items() for end in _ends(values[~np.isnan(values)])]
    found = {extreme for _, extreme, rows, others in ends if _is_sentinel(extreme, rows, others)}
    for name, extreme, rows, others in ends:
        if _is_sentinel(extreme, rows, others) or (extreme in found and extreme < -1 and rows > 1):
            message = (
                f"{name!r} is {extreme:.0f} in {rows:,} row(s), far {'below' if extreme < others[0] else 'above'} all "
                f"its other values. If that means unknown or a cap, set `columns.{name}.missing: [{extreme:.0f}]`."
            )
            yield Finding("likely_sentinel", "warning", message, (name,), float(extreme))


def _ends(values: np.ndarray) -> Iterator[tuple[float, int, tuple[float, float]]]:
    """The minimum and the maximum if they are whole, each with its rows and the range of the other values."""
    for extreme in sorted({values.min(), values.max()}) if len(values) else ():
        if extreme % 1 == 0 and extreme != 0:
            others = values[values != extreme]
            if len(pd.unique(others[:10_000])) >= 5:
                yield extreme, len(values) - len(others), (others.min(), others.max())


def _is_sentinel(extreme: float, rows: int, others: tuple[float, float]) -> bool:
    low, high = others
    if extreme not in _SENTINELS and (rows < MIN_SHOWN_ROWS or abs(extreme) < 7):
        return False
    far_below_zero = extreme < 5 * min(low, 0) and (extreme < -1 or low > 1)
    return far_below_zero or max(low - extreme, extreme - high) > high - low


def _serial_dates(name: str, values: pd.Series, column: Column) -> Iterator[Finding]:
    if column.distinct >= 10 and SERIAL_DAYS[0] <= values.min() and values.max() <= SERIAL_DAYS[1]:
        year = (pd.Timestamp("1899-12-30") + pd.Timedelta(days=values.median())).year
        message = (
            f"{name!r} was read as numbers, but they could be a spreadsheet's dates around {year}. "
            "If so, format the column as dates and save the file again."
        )
        yield Finding("serial_dates", "note", message, (name,))


def _case_variants(name: str, column: Column) -> Iterator[Finding]:
    def plain(level: str) -> str:
        return unicodedata.normalize("NFKC", level).casefold().rstrip(".")

    counts = Counter(map(plain, column.levels))
    if alike := sorted((level for level in column.levels if counts[plain(level)] > 1), key=plain):
        message = (
            f"{name!r} has levels that differ only in letter case, letter width or a final period, and count as "
            f"different: {listed(alike, 6)}."
        )
        yield Finding("levels_differ_in_case", "warning", message, (name,))


def on_unseen(name: str, values: pd.Categorical, trained: Column, min_named_rows: int = 0) -> Iterator[Finding]:
    if unseen := list(values.categories[len(trained.levels) :]):
        counts = np.bincount(values.codes + 1, minlength=len(values.categories) + 1)[1 + len(trained.levels) :]
        named = [level for level, count in zip(unseen, counts, strict=True) if count >= min_named_rows]
        rows, which = int(counts.sum()), f": {listed(named, 5)}" if named else ""
        fate = " They have no place in its order, and are read as missing." if trained.kind == "ordinal" else ""
        message = f"{name!r} has levels that the model never saw, in {rows:,} row(s){which}.{fate}"
        yield Finding("levels_not_in_training", "warning" if rows > 0.01 * len(values) else "note", message, (name,))


def on_time_order(X: pd.DataFrame) -> Iterator[Finding]:
    """`X` is still in file order."""
    for name, values in X.select_dtypes("datetime").items():
        steps = np.diff(values.dropna().to_numpy().view(np.int64))
        forward, back = int((steps > 0).sum()), int((steps < 0).sum())
        if forward + back >= 10 and min(forward, back) <= 0.05 * (forward + back):
            message = (
                f"The rows are in the order of {name!r}. If the model is to predict later rows, a random split "
                f"overstates its score: set `split.time: {name}`."
            )
            yield Finding("time_order", "note", message, (name,))
            return


def on_duplicates(content: np.ndarray) -> Iterator[Finding]:
    if copies := len(content) - len(pd.unique(content)):
        severity: Severity = "warning" if copies > 0.01 * len(content) else "note"
        message = (
            f"{copies:,} of {len(content):,} rows repeat the features of another row. If they were exported twice, "
            "remove them, because each copy counts in training and in scores."
        )
        yield Finding("duplicate_rows", severity, message, value=copies)


def on_ids(name: str, ids: np.ndarray) -> Iterator[Finding]:
    """`ids` are hashes, with 0 for a missing id."""
    missing = int((ids == 0).sum())
    if missing:
        message = (
            f"The id {name!r} is missing in {missing:,} row(s), so their features decide whether they are held out."
        )
        yield Finding("missing_ids", "warning", message, (name,), missing)
    if repeats := len(ids) - missing - len(pd.unique(ids[ids != 0])):
        message = f"{repeats:,} row(s) repeat another row's id in {name!r}. They stay on one side of the split."
        yield Finding("repeated_ids", "warning", message, (name,), repeats)
