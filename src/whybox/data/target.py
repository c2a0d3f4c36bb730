"""The task, the classes and the values to predict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding
from whybox.core.kinds import Task
from whybox.data.cleaning import (
    NUMBER,
    clean_column,
    distinct_text,
    find_levels,
    parse_numbers,
    token,
    unexpected_words,
)
from whybox.data.dataset import Column, Schema
from whybox.data.inference import Inference
from whybox.data.labels import YES, labels_of, lookalikes, meant, sort_levels
from whybox.data.limits import MAX_CLASSES
from whybox.data.settings import DataSettings, Label

_MAX_NUMBERED_CLASSES = 10
_SURELY_AMOUNTS = 30
_POSITIVE_WORDS = (*YES, "positive", "pos", "1")


@dataclass(frozen=True)
class Target:
    column: Column
    task: Task
    values: np.ndarray  # floats: class positions or amounts, NaN where the row has no target
    class_names: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels with the type that `pandas.read_csv` gives them, unless that would merge some."""
        if lookalikes(self.class_names):
            return self.class_names
        tokens = [token(name) for name in self.class_names]
        if set(tokens) <= {"True", "False"}:
            return tuple(value == "True" for value in tokens)
        numbers = parse_numbers(pd.Series(tokens, dtype="str"), {})
        if not np.isfinite(numbers).all() or {"True", "False"} & set(tokens):
            return self.class_names
        return tuple(map(int, tokens)) if (numbers % 1 == 0).all() else tuple(numbers.tolist())


def read_target(inference: Inference, settings: DataSettings) -> Target:
    name, cells = inference.name, inference.cells
    column = inference.column()
    findings = inference.findings
    if column.kind not in ("numeric", "categorical", "ordinal"):
        raise InputError(f"The target {name!r} is of kind {column.kind}. A target holds numbers or classes.")
    if column.kind == "numeric":
        numbers = cleaned(cells, name, column)
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if (settings.task or _task_of_numbers(name, distinct, findings)) == "regression":
            if settings.positive_class is not None:
                raise InputError(f"`positive_class` is set, but {name!r} is a regression target. Remove one of them.")
            return Target(column, "regression", numbers)
        _check_class_count(name, len(distinct), settings.task)
        cells = cells.astype("str").where(~np.isnan(numbers))
        if not distinct_text(cells)[1].str.fullmatch(NUMBER).all() or column.decimal or column.thousands:
            cells = pd.Series(numbers)
        names = sort_levels(set(labels_of(distinct_text(cells)[1]).values()))
    else:
        names = list(column.levels)
        if settings.task == "regression" and names:
            words = [level for level in names if np.isnan(parse_numbers(pd.Series([level]), {})[0])] or names
            raise InputError(f"Regression needs numbers, but the target {name!r} holds {listed(words, 3)}.")
    _check_class_count(name, len(names), settings.task)
    if len(names) == 2:
        positive = _positive(name, names, settings.positive_class)
        names.sort(key=lambda label: label == positive)
    elif len(names) > 2 and settings.positive_class is not None:
        raise InputError(f"`positive_class` needs two classes, but {name!r} has {len(names)}: {listed(names)}.")
    column = column.model_copy(
        update={"kind": "ordinal" if column.kind == "ordinal" else "categorical", "levels": tuple(names)}
    )
    positions = _positions(cells, names, column.markers)[0]
    return Target(column, "multiclass" if len(names) > 2 else "binary", positions, tuple(names))


def known_target(name: str, cells: pd.Series, column: Column, trained: Schema) -> Target:
    """The target as an earlier version read it."""
    if trained.task == "regression":
        return Target(column, "regression", cleaned(cells, name, column))
    if column.decimal or column.thousands or column.unit:
        cells = pd.Series(cleaned(cells, name, column.model_copy(update={"kind": "numeric"})))
    names = trained.class_names
    positions, others = _positions(cells, list(names), column.markers)
    if unknown := sorted(unexpected_words(others, column.rule())):
        raise InputError(f"The target {name!r} holds {listed(unknown)}, but the model's classes are {listed(names)}.")
    return Target(column.model_copy(update={"kind": "categorical", "levels": names}), trained.task, positions, names)


def cleaned(cells: pd.Series, name: str, column: Column) -> np.ndarray:
    """`clean_column`, with the remedy that a user of whybox has."""
    try:
        return clean_column(cells, name, column.rule())
    except ValueError as error:
        if column.levels:
            raise InputError(str(error)) from None
        spelling = (
            f"`columns.{name}.date_format`" if column.kind == "datetime" else "`read.decimal` or `read.thousands`"
        )
        raise InputError(f"{error} Correct it, list it in `columns.{name}.missing`, or set {spelling}.") from None


def _positions(cells: pd.Series, names: list[str], markers: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """Each cell's class, and the distinct values that are none."""
    codes, text = distinct_text(cells)
    found = np.array(find_levels(text.tolist(), names), dtype="float64")
    found[(found < 0) | np.array([token(value) in markers for value in text], dtype=bool)] = np.nan
    return np.append(found, np.nan)[codes], text[np.isnan(found)].tolist()


def _task_of_numbers(name: str, distinct: np.ndarray, findings: list[Finding]) -> Task:
    if len(distinct) <= 2:
        return "binary"
    if len(distinct) > _SURELY_AMOUNTS or (distinct % 1 != 0).any():
        return "regression"
    classes = len(distinct) <= _MAX_NUMBERED_CLASSES
    taken, other = ("classes", "regression") if classes else ("a regression target", "multiclass")
    message = (
        f"The target {name!r} holds {len(distinct)} different whole numbers, which could be classes or counts. "
        f"They were taken as {taken}; `--task {other}` changes that."
    )
    findings.append(Finding("task_guessed", "note", message, (name,)))
    return "multiclass" if classes else "regression"


def _check_class_count(name: str, count: int, task: Task | None) -> None:
    if task == "binary" and count > 2:
        raise InputError(f"The task is binary, but the target {name!r} has {count:,} different values.")
    if count > MAX_CLASSES:
        raise InputError(
            f"The target {name!r} has {count:,} classes, and the limit is {MAX_CLASSES}. Check that it is the right "
            f"column. If it holds amounts, set `columns.{name}.kind: numeric` to see which values are not numbers."
        )


def _positive(name: str, names: list[str], chosen: Label | None) -> str:
    """By meaning or else by order, never by frequency: a retrain must not turn the model around."""
    if chosen is not None:
        wanted = meant([chosen], names)[0]
        if wanted not in names:
            raise InputError(
                f"The target {name!r} has no class {wanted!r} (`positive_class`). {suggest(wanted, names)}"
            )
        return wanted
    for label, other in (names, names[::-1]):
        denials = [f"{word}{mark}{label.lower()}" for word in ("no", "not", "non") for mark in ("", " ", "-", "_")]
        if (label.lower() in _POSITIVE_WORDS and other != "2") or other.lower() in denials:
            return label
    return names[1]
