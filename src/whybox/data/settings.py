"""The keys of the config that say where the data is and how to read, check and split it."""

import codecs
import os
import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic_core import core_schema

from whybox.core.errors import InputError
from whybox.core.kinds import ColumnKind, Task
from whybox.core.settings import Settings
from whybox.data.expression_syntax import columns_in, parse
from whybox.data.limits import MAX_EXPECTATIONS


def _as_list(given: Any) -> Any:
    """One value stands for a list of one. YAML reads a bare `null` in a list as nothing at all."""
    values = given if isinstance(given, list | tuple) else [given]
    return ["null" if value is None else str(value) if isinstance(value, date) else value for value in values]


def _parsed(expression: str) -> str:
    parse(expression)
    return expression


Expression = Annotated[str, AfterValidator(_parsed)]
# YAML reads Yes as true and 01 as 1, so a label keeps the type it came with until it meets the column's values.
Label = bool | int | float | str
Labels = Annotated[tuple[Label, ...], BeforeValidator(_as_list)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Format = Literal["csv", "parquet", "feather", "excel", "jsonl"]


class SqlSource(Settings):
    query: str = Field(description="The SELECT statement that gives the table.")
    url_env: str = Field(description="The name of the environment variable that holds the SQLAlchemy URL.")

    @field_validator("url_env")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("must be the name of an environment variable, such as DATABASE_URL, not the URL itself")
        return name


class FrameSource:
    """A pandas or polars DataFrame, or an Arrow table. Wherever settings are shown or stored, only its name is."""

    NAME = "the DataFrame"

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def __repr__(self) -> str:
        return self.NAME

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        named = core_schema.plain_serializer_function_ser_schema(
            lambda given: cls.NAME if type(given) is cls else given
        )
        return core_schema.json_or_python_schema(
            core_schema.none_schema(), core_schema.is_instance_schema(cls), serialization=named
        )


def as_source(given: Any) -> Any:
    """Chosen here, so that a mistake in a query's keys gets one message and not one for each type."""
    if hasattr(type(given), "__arrow_c_stream__") or hasattr(type(given), "collect_schema"):  # the second is lazy
        return FrameSource(given)
    if isinstance(given, dict):
        return SqlSource.model_validate(given)
    if not isinstance(given, str | os.PathLike | int | SqlSource | FrameSource | None):
        raise InputError(f"Rows cannot be read from a {type(given).__name__}. Give a path, a URL or a DataFrame.")
    return os.fspath(given) if isinstance(given, os.PathLike) else given


Source = str | SqlSource | FrameSource
GivenSource = Annotated[Source, BeforeValidator(as_source)]


class ReadSettings(Settings):
    format: Format | None = Field(
        default=None, description="The file format. Default: by the file's extension, else csv."
    )
    separator: str | None = Field(default=None, description="The character between cells. Default: detected.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark. Default: detected.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(
        default=None, description="The thousands mark. Default: detected."
    )
    encoding: str = Field(default="utf-8", description="The encoding of a text file, such as cp1252 or utf-16.")
    header_row: int | None = Field(
        default=None, ge=1, description="The row of column names, from 1. Default: detected."
    )
    names: Names = Field(
        default=(), description="Column names for a file without a header, or in place of `header_row`'s."
    )
    sheet: str | None = Field(default=None, description="The Excel sheet. Default: the one that holds the target.")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str) -> str:
        separator = "\t" if separator in ("tab", r"\t") else separator
        if len(separator) != 1 or not separator.isascii() or separator in '\r\n"':
            raise ValueError("must be one character, such as ';', or the word tab")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16") from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("`decimal` and `thousands` cannot be the same character")
        return self


class ColumnSettings(Settings):
    kind: ColumnKind | None = Field(default=None, description="The column's kind. Default: inferred.")
    order: Labels = Field(default=(), description="The levels of an ordinal column, lowest first.")
    missing: Labels = Field(
        default=(), description="Further values that count as missing in this column, such as -999."
    )
    not_missing: Labels = Field(default=(), description="Values such as NA or ? that are real levels in this column.")
    date_format: str | None = Field(
        default=None, description="How dates are written, such as '%d/%m/%Y'. Default: detected."
    )

    @model_validator(mode="after")
    def _agree_with_kind(self) -> Self:
        if self.order and self.kind not in (None, "ordinal"):
            raise ValueError(f"`order` belongs to an ordinal column, but `kind` is {self.kind}")
        if self.date_format and (self.order or self.kind not in (None, "datetime")):
            raise ValueError("`date_format` belongs to a column of kind datetime")
        return self


class SplitSettings(Settings):
    held_out: float = Field(0.2, ge=0.01, le=0.9, description="The share of rows kept out of training.")
    folds: int = Field(5, ge=2, le=50, description="The number of cross-validation folds.")
    time: str | None = Field(default=None, description="A column of dates or numbers: the latest rows are held out.")
    group: str | None = Field(
        default=None, description="A column whose groups, such as patients, each stay on one side."
    )
    fold: str | None = Field(
        default=None, description="A column that names each row's fold; the value test holds it out."
    )
    test_data: GivenSource | None = Field(default=None, description="A separate file of held-out rows.")
    refit: bool = Field(True, description="With `time`: whether the registered model then learns from all rows.")

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if sum(column is not None for column in (self.time, self.group, self.fold)) > 1:
            raise ValueError("set only one of `time`, `group` and `fold`")
        return self

    @property
    def is_refitted(self) -> bool:
        """A test file is held out for good, whatever makes the folds."""
        return self.refit and self.time is not None and self.test_data is None


class Expectation(BaseModel):
    """A Great Expectations type. Every other key is one of its arguments, which may also stand under `kwargs`."""

    model_config = ConfigDict(frozen=True, extra="allow", hide_input_in_errors=True)

    type: str = Field(description="The expectation, such as expect_column_values_to_be_between.")
    severity: Literal["error", "warning"] = Field("error", description="Whether a failure stops the run.")

    @property
    def arguments(self) -> dict[str, Any]:
        given = dict(self.model_extra or {})
        return {**given.pop("kwargs"), **given} if isinstance(given.get("kwargs"), dict) else given


class DataSettings(Settings):
    data: GivenSource | None = Field(
        None, description="A file, folder, glob or fsspec URL; {query, url_env} for a database; or a DataFrame."
    )
    target: str | None = Field(default=None, description="The column to predict.")
    task: Task | None = Field(default=None, description="binary, multiclass or regression. Default: inferred.")
    positive_class: Label | None = Field(
        default=None, description="The class whose probability a binary model explains."
    )
    id: str | None = Field(
        default=None, description="A column that identifies each row. It then decides the row's side."
    )
    weights: str | None = Field(default=None, description="A column of row weights.")
    time: str | None = Field(
        default=None,
        description="The date or ordered number that tells when a row is from, or none. Default: inferred.",
    )
    window: str | None = Field(
        default=None, description="Use only the latest rows: a span such as 12 months, or a number of periods."
    )
    memory_gb: float = Field(
        2.0, ge=0.001, description="The memory for the table's rows. A larger table is sampled for training."
    )
    drop: Names = Field(default=(), description="Columns that the model must not use.")
    derive: dict[str, Expression] = Field({}, description="Columns that the model computes, each by an expression.")
    segments: Names = Field(default=(), description="Columns by whose groups scores are also reported.")
    missing: Labels = Field(default=(), description="Further values that count as missing in any column.")
    not_missing: Labels = Field(default=(), description="Values such as NA or ? that are real levels in any column.")
    columns: dict[str, ColumnSettings] = Field({}, description="Settings for single columns, by name.")
    read: ReadSettings = Field(ReadSettings(), description="How the file is written.")
    split: SplitSettings = Field(SplitSettings(), description="How rows are held out and put in folds.")
    store_rows: bool = Field(True, description="Whether artifacts may hold values of single rows.")
    expectations: tuple[Expectation, ...] = Field(
        (), max_length=MAX_EXPECTATIONS, description="Great Expectations checks: each a `type` with its arguments."
    )

    @model_validator(mode="after")
    def _derived_fit_in(self) -> Self:
        split, names = self.split, list(self.derive)
        roles = {"target": self.target, "id": self.id, "weights": self.weights, "time": self.time}
        roles |= {"split.time": split.time, "split.group": split.group, "split.fold": split.fold}
        for at, (name, expression) in enumerate(self.derive.items()):
            if not name or name != " ".join(name.split()):
                raise ValueError(f"`derive` cannot name a column {name!r}. Leave out the stray spaces.")
            for used in columns_in(parse(expression)):
                if used in names[at:]:
                    raise ValueError(
                        f"`derive.{name}` uses {used!r}, which is not derived before it. Rename or move one."
                    )
            for key in [key for key, column in roles.items() if column == name] + ["columns"] * (name in self.columns):
                raise ValueError(f"`{key}` names {name!r}, which is derived. It needs a column of the data itself.")
        return self

    @field_validator("window")
    @classmethod
    def _is_a_span(cls, window: str) -> str:
        found = re.fullmatch(
            r"([1-9][0-9]{0,5}) *(?:periods?|(day|week|month|quarter|year)s?)?", window.strip().lower()
        )
        if not found:
            raise ValueError(f"{window!r} is no span of time. Write it like 12 months, 90 days, or 6 for six periods")
        return f"{found[1]} {found[2]}s" if found[2] else found[1]

    @field_validator("columns", mode="before")
    @classmethod
    def _kind_alone(cls, given: Any) -> Any:
        """`zip: categorical` is short for `zip: {kind: categorical}`."""
        if not isinstance(given, dict):
            return given
        return {name: {"kind": value} if isinstance(value, str) else value or {} for name, value in given.items()}
