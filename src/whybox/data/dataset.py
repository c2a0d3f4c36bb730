"""A table that has been read and cleaned, and the description of its columns that a version stores."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Protocol, Self
from uuid import uuid4

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from whybox.core.findings import Finding
from whybox.core.kinds import ColumnKind, Task
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.data.cleaning import EXACT_BELOW, clean, clean_column, find_columns, read_dates, read_numbers
from whybox.data.column_profile import ColumnProfile
from whybox.data.deriving import derive
from whybox.data.expression_syntax import Tree, columns_in
from whybox.data.hashing import table_digest


class Column(BaseModel):
    """What one column of the file is. Only features and the target hold any of their values here."""

    model_config = ConfigDict(frozen=True)

    kind: ColumnKind
    missing: int = 0  # rows with a missing value
    distinct: int = 0
    left_out: str | None = None  # why it is no feature; None for features and for the target
    levels: tuple[str, ...] = ()
    missing_level: str | None = None  # the level, such as None, that stands for everything pandas reads as missing
    markers: tuple[str, ...] = ()  # values that mean "missing", besides those of pandas
    strays: tuple[str, ...] = ()  # pseudonyms of the stray text among its numbers or dates, which is read as missing
    date_format: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    unit: str | None = None

    def rule(self) -> dict[str, Any]:
        """The column's entry for `cleaning.clean`."""
        spelling = self.model_dump(
            mode="json", include={"missing_level", "date_format", "decimal", "thousands", "unit"}, exclude_none=True
        )
        lists = {"levels": list(self.levels), "missing": list(self.markers), "strays": list(self.strays)}
        return {"kind": self.kind, **lists, **spelling}


class TimeColumns(BaseModel):
    """What tells when each row is from: a date, an ordered number, or a year, a month and perhaps a day."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    is_date: bool
    inferred: bool = True


class Derived(BaseModel):
    """How a feature is computed. The tree names only columns of the file, and no other derived one."""

    model_config = ConfigDict(frozen=True)

    expression: str
    tree: Tree
    is_flag: bool

    @property
    def sources(self) -> list[str]:
        return columns_in(self.tree)


@stored("schema")
class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    target: str
    task: Task
    classes: tuple[bool | int | float | str, ...] = ()  # as pandas reads them; a binary task's positive class is last
    class_names: tuple[str, ...] = ()
    id: str | None = None
    group: str | None = None  # the column whose groups stay together in the split, named in the config or inferred
    time: TimeColumns | None = None
    features: tuple[str, ...]
    columns: dict[str, Column]
    derived: dict[str, Derived] = {}  # the features that the model computes
    sources: dict[str, Column] = {}  # how to read the columns that are no features, but enter a derived one

    @property
    def inputs(self) -> dict[str, Column]:
        """The columns that the model reads."""
        read = {name: self.columns[name] for name in self.features if name not in self.derived}
        return read | self.sources

    @property
    def ids(self) -> tuple[str, ...]:
        """The config's id, or else the columns that were inferred to be ids."""
        return (self.id,) if self.id else tuple(name for name, column in self.columns.items() if column.kind == "id")

    @property
    def independent(self) -> list[str]:
        """The features that do not follow from other features. These identify a row."""
        following = {name for name, one in self.derived.items() if self.sources.keys().isdisjoint(one.sources)}
        return [name for name in self.features if name not in following]

    def cleaning(self) -> dict[str, dict[str, Any]]:
        """The `columns` argument of `cleaning.clean`, as plain JSON."""
        return {name: column.rule() for name, column in self.inputs.items()}

    def deriving(self) -> dict[str, dict[str, Any]]:
        """The `rules` argument of `deriving.derive`, as plain JSON."""
        return {name: one.model_dump() for name, one in self.derived.items()}

    def features_of(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """From the cleaned `inputs`."""
        return derive(inputs, self.deriving())[list(self.features)] if self.derived else inputs

    def features_in(self, cells: pd.DataFrame) -> pd.DataFrame:
        """From any table. What is absent or unreadable is missing.

        A version's stored rows hold its derived features, but not all their sources. Those are taken as they are.
        """
        X = self.features_of(clean(cells, self.cleaning(), strict=False))
        for name, place in find_columns(cells.columns, self.derived).items():
            if len(find_columns(cells.columns, sources := self.derived[name].sources)) < len(sources):
                X[name] = clean_column(cells.iloc[:, place], name, self.columns[name].rule(), strict=False)
        return X


@dataclass(frozen=True, eq=False, repr=False)
class SourceTable:
    """Every row of the source, or its sample, in its order and before any cleaning. It is never stored."""

    cells: pd.DataFrame
    text_columns: frozenset[str]  # those that the source itself declares to be text, as a CSV file cannot


@dataclass(frozen=True, eq=False, repr=False)
class UnlabelledRows:
    """The rows that were left out because they lack the target."""

    times: np.ndarray = field(default_factory=lambda: np.empty(0))  # NaN where unknown
    counts: np.ndarray | None = None  # how many rows each of those times stands for; by default one


class WholeTable(Protocol):
    """A table over the memory budget. It is read again, in batches, for each figure that must cover all its rows."""

    rows: int  # with a label, within the window
    source_rows: int
    share: float  # of the rows, that the sample takes where they are not rare
    fingerprint: str
    profiles: dict[str, ColumnProfile]  # of the features and the target

    def reduce[Part](
        self,
        tally: Callable[[Dataset], Part | None],
        added: Callable[[Sequence[Part]], Part],
        *,
        also: Sequence[str] = (),
        between: tuple[float, float] = (-np.inf, np.inf),
    ) -> Part | None:
        """The sum of the batches' tallies. They have no keys, and of the left-out columns only those named `also`.

        Rows whose time lies outside `between` may be skipped. Both functions may run on a cluster's workers.
        """

    def reduce_cells[Part](
        self,
        tally: Callable[[pd.DataFrame], Part | None],
        added: Callable[[Sequence[Part]], Part],
        columns: Sequence[str],
    ) -> Part | None:
        """The same for every row of the source, before any cleaning."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Dataset(Rows):
    """Rows that were read from a source, with what is known about them and their columns."""

    source: str  # where it came from, without secrets
    schema: Schema
    keys: np.ndarray  # uint64: a hash of the id, or else of the features
    findings: tuple[Finding, ...]
    digests: np.ndarray  # uint64: a hash of all that the row contributes to a run
    placement: pd.DataFrame  # what the split goes by: any of the columns time, group, fold and test
    written: pd.DataFrame  # as read, the columns that X lacks or has altered. It holds ids and text: never store it
    times: np.ndarray | None = None  # by `schema.time`: see `timeline.Calendar`
    row_numbers: np.ndarray | None = None  # in the source or the test file, from 1, as `whybox why` counts
    unlabelled: UnlabelledRows = field(default_factory=UnlabelledRows)
    source_table: SourceTable | None = None  # kept only for expectations
    headers: tuple[str, ...] = ()  # the column names as the source spells them
    whole: WholeTable | None = None  # where these rows are only a sample of it. A part of the sample has none
    # In a sample that takes more of rare classes and periods: the factor in each row's `weights` that makes up for it,
    # and whether the row is there only for its rarity. The columns are weight and is_extra.
    oversampling: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"<Dataset: {self.source}, {len(self):,} rows, {self.X.shape[1]} features>"

    def take(self, positions: np.ndarray | slice | list[int]) -> Self:
        return replace(super().take(positions), whole=None)

    @property
    def all_rows(self) -> int:
        """How many rows the table has, sampled or not."""
        return self.whole.rows if self.whole else len(self)

    @property
    def is_extra(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.oversampling is None else self.oversampling["is_extra"].to_numpy()

    def evenly_sampled(self) -> Self:
        """Without the extra rows of rare classes and periods, and without the weights that made up for them."""
        if self.oversampling is None:
            return self
        assert self.weights is not None
        rows = replace(self, weights=self.weights / self.oversampling["weight"].to_numpy(), oversampling=None)
        rows = rows.take(~self.is_extra)
        return replace(rows, weights=None) if np.all(rows.weights == 1) else rows

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the cleaned columns that a run uses, whatever the order of rows and columns or the format."""
        if self.whole:
            return self.whole.fingerprint
        return sha256(np.sort(self.digests).astype("<u8").tobytes()).hexdigest()[:32]

    @cached_property
    def source_digest(self) -> str:
        """A digest of all that a check could see, left-out columns included. Row order counts only for expectations."""
        parts = {"features": self.X, "written": self.written, "rest": pd.DataFrame({"y": self.y, "row": self.digests})}
        tables = [pd.concat(parts, axis=1), *([self.source_table.cells.reset_index()] if self.source_table else [])]
        # Expectations also see cells outside the sample that no digest covers.
        beyond = [uuid4().hex if self.source_table else self.whole.fingerprint] if self.whole else []
        return sha256(repr([*map(table_digest, tables), self.schema, *beyond]).encode()).hexdigest()[:32]

    def features_for(self, schema: Schema) -> pd.DataFrame:
        """These rows as another version's model takes them. What is absent or unreadable for it is missing."""
        cells = {**dict(self.X.items()), **dict(self.written.items())}
        names = list(cells)
        rules = schema.cleaning()
        # Numbers and dates are handed over as read, because the other version may not know this file's spelling.
        for name, position in find_columns(names, rules).items():
            ours = names[position]
            column = self.schema.columns[ours]
            spelt = column.date_format or column.decimal or column.thousands or column.unit
            if spelt and column.kind in (rules[name]["kind"], "constant"):
                cells[ours] = self._values(ours)
        return schema.features_in(pd.DataFrame(cells, copy=False))

    def table(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Cleaned columns of the file, by default all of them: features, the target's labels and those left out."""
        columns = {name: self._values(name) for name in (self.schema.columns if names is None else names)}
        return pd.DataFrame(columns, index=self.X.index, copy=False)

    def _values(self, name: str) -> pd.Series:
        if name in self.X:
            return self.X[name]
        if name == self.schema.target:
            return pd.Series(pd.Index(self.schema.classes)[self.y] if self.schema.classes else self.y)
        column, cells = self.schema.columns[name], self.written[name]
        if column.kind == "constant" and column.date_format:
            return pd.Series(read_dates(cells, column.rule())[0])
        if column.kind in ("id", "constant") and cells.dtype.kind != "b":
            numbers, words = read_numbers(cells, column.rule())
            if not words and not (np.abs(numbers) >= EXACT_BELOW).any():
                return pd.Series(numbers)
        return pd.Series(clean_column(cells, name, column.rule(), strict=False))
