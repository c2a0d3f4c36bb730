"""One column after another: as the config says, as an earlier version read it, or as inferred."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data import table_findings
from whybox.data.cleaning import PANDAS_NA, clean_column, distinct_text, find_levels, read_dates, read_numbers, token
from whybox.data.dataset import Column, Schema
from whybox.data.format_detection import Marks, with_file_formats
from whybox.data.inference import DEFAULT_MARKERS, Inference
from whybox.data.labels import hide_rare, labels_of
from whybox.data.roles import Roles
from whybox.data.settings import ColumnSettings, DataSettings
from whybox.data.target import Target, cleaned, known_target, read_target

INFERRED_REASONS = ("an id", "a row counter", "free text")


@dataclass(frozen=True)
class ColumnReader:
    """Collects the features, the cells that must be kept as written, and what there is to say about them."""

    settings: DataSettings
    roles: Roles
    trained: Schema | None  # its features are read as it read them
    champion: Schema | None  # its kinds are defaults
    marks: Marks
    findings: list[Finding]
    sampled_from: int | None = None  # the source's rows, where the cells are only some of them
    features: dict[str, pd.Series] = field(default_factory=dict)
    written: dict[str, pd.Series] = field(default_factory=dict)
    read_as_missing: dict[str, dict[str, int]] = field(default_factory=dict)

    def target(self, cells: pd.Series) -> Target:
        inference = self._examine(cells)
        if self.trained:
            column = self.trained.columns.get(self.trained.target) or Column(kind="numeric")
            return known_target(inference.name, cells, self._adapted(inference, column), self.trained)
        inference, target = self._choose_target(inference)
        self.findings.extend(inference.findings)
        self.read_as_missing[inference.name] = inference.read_as_missing
        return target

    def has_no_weight(self, cells: pd.Series) -> np.ndarray:
        """Which of these weights are 0. Weights that cannot be used at all are refused later."""
        column = self._examine(cells).column()
        return read_numbers(cells, column.rule())[0] == 0

    def read(self, cells: pd.Series) -> Column:
        inference = self._examine(cells)
        name = inference.name
        if self.trained and name in self.trained.features:
            return self._known(inference, self.trained.columns[name])
        purpose = self.roles.purposes.get(name)
        if self.trained and name in self.trained.columns:
            purpose = purpose or self.trained.columns[name].left_out
        before = self.champion.columns.get(name) if self.champion else None
        inference, column = (
            (inference, Column(kind="id")) if name == self.roles.id else self._choose(inference, purpose, before)
        )
        if purpose or column.left_out:
            if not purpose:  # such a column may be left out by mistake
                self.findings.extend(found for found in inference.findings if found.code == "numbers_and_words")
            return self._leave_out(cells, column, purpose or column.left_out)
        values = pd.Series(cleaned(cells, name, column))
        column = counted(column, values)
        if column.distinct + bool(column.missing) < 2:  # one value beside missing values still tells rows apart
            constant = column.model_copy(update={"kind": "constant"})
            return self._leave_out(cells, constant, "constant" if column.distinct else "empty")
        self.findings.extend(inference.findings)
        self.read_as_missing[name] = inference.read_as_missing
        self._keep(cells, column, values)
        return column

    def source(self, name: str) -> tuple[Column, pd.Series]:
        """A column that was left out, read in full because a derived one needs it."""
        inference, cells = self._examine(self.written[name].rename(name)), self.written[name]
        if self.trained and name in self.trained.sources:
            column = self._adapted(inference, self.trained.sources[name])
        elif name == self.roles.id:
            column = Column(kind="id", left_out="the id")
        else:
            before = (self.champion.columns | self.champion.sources).get(name) if self.champion else None
            inference, column = self._choose(inference, None, before)
            self.findings.extend(inference.findings)
        if column.left_out:
            raise InputError(
                f"{name!r} cannot be used, because it is {column.left_out}. Set its `kind` under `columns`."
            )
        values = pd.Series(cleaned(cells, name, column))
        return counted(column, values), values

    def derived(self, name: str, column: Column, values: pd.Series) -> Column:
        """Like any other column, it is a feature unless it is dropped or constant."""
        if not (self.trained and name in self.trained.features):
            if purpose := self.roles.purposes.get(name):
                return self._leave_out(values.rename(name), column, purpose)
            if column.distinct + bool(column.missing) < 2:
                constant = column.model_copy(update={"kind": "constant"})
                return self._leave_out(values.rename(name), constant, "constant" if column.distinct else "empty")
        self.features[name] = values
        return column

    def _examine(self, cells: pd.Series) -> Inference:
        name = str(cells.name)
        given = self.roles.columns.get(name, ColumnSettings())
        general = {
            "missing": (*(label for label in self.settings.missing if label not in given.not_missing), *given.missing),
            "not_missing": (*self.settings.not_missing, *given.not_missing),
        }
        is_target, hides_rare = name == self.roles.target, not self.settings.store_rows
        return Inference(
            name, cells, given.model_copy(update=general), self.marks, is_target, hides_rare, self.sampled_from
        )

    def _choose_target(self, inference: Inference) -> tuple[Inference, Target]:
        if self.champion and self.champion.target == inference.name:
            as_before = replace(inference, findings=[])
            with suppress(InputError):  # as in `_choose`
                return as_before, read_target(as_before, _inherited_task(self.settings, self.champion, inference.cells))
        return inference, read_target(inference, self.settings)

    def _choose(self, inference: Inference, purpose: str | None, before: Column | None) -> tuple[Inference, Column]:
        """The champion's kind if the cells can be read as that, and otherwise what a first run would infer."""
        if before and (not before.left_out or before.left_out in INFERRED_REASONS):
            settings = _inherited_column(inference.settings, before, inference.cells)
            as_before = replace(inference, settings=settings, findings=[])
            with suppress(InputError):  # if a first run cannot read it either, its message is the one to give
                column = as_before.column()
                if column.left_out:
                    return as_before, column.model_copy(update={"left_out": before.left_out or column.left_out})
                if column.kind in ("numeric", "datetime"):
                    cleaned(inference.cells, inference.name, column)
                return as_before, column
        return inference, self._infer(inference, purpose)

    def _infer(self, inference: Inference, purpose: str | None) -> Column:
        try:
            return inference.column()
        except InputError:
            if not purpose or inference.name in (self.roles.time, self.roles.weights):
                raise
            return Column(kind="text")  # dropping a column is one remedy for not being able to read it

    def _adapted(self, inference: Inference, column: Column) -> Column:
        """The version's column, for a file that may spell its numbers, dates and missing values another way."""
        given = inference.settings
        markers = tuple(dict.fromkeys([*column.markers, *map(token, given.missing)]))
        column = column.model_copy(update={"markers": markers, "date_format": given.date_format or column.date_format})
        return column if given.date_format else with_file_formats(inference.name, inference.cells, column, self.marks)

    def _known(self, inference: Inference, trained: Column) -> Column:
        name, cells = inference.name, inference.cells
        column = self._adapted(inference, trained)
        values = pd.Series(cleaned(cells, name, column))
        if column.levels:
            with_unseen = clean_column(cells, name, {**column.rule(), "kind": "categorical"})
            if not self.settings.store_rows:
                hidden = hide_rare(with_unseen.value_counts().iloc[len(column.levels) :])
                with_unseen, values = with_unseen.rename_categories(hidden), values.cat.rename_categories(hidden)
            self.findings.extend(table_findings.on_unseen(name, with_unseen, column))
        self._keep(cells, column, values)
        return counted(column, values)

    def _keep(self, cells: pd.Series, column: Column, values: pd.Series) -> None:
        self.features[str(cells.name)] = values
        # Another version may take these dates for labels, or these markers for values.
        blanked = bool(column.levels) and values.isna().sum() > cells.isna().sum()
        hidden = bool(column.levels) and not self.settings.store_rows
        if column.kind == "datetime" or blanked or hidden or column.strays or column.markers != DEFAULT_MARKERS:
            self.written[str(cells.name)] = cells.reset_index(drop=True)

    def _leave_out(self, cells: pd.Series, column: Column, reason: str | None) -> Column:
        """The description keeps none of the column's values."""
        self.written[str(cells.name)] = cells.reset_index(drop=True)
        if cells.dtype == "str":
            cells = cells.mask(cells.str.strip().isin([*PANDAS_NA, *DEFAULT_MARKERS]))
        private = {"levels": (), "missing_level": None, "markers": DEFAULT_MARKERS, "strays": (), "left_out": reason}
        return counted(column.model_copy(update=private), cells)


def counted(column: Column, values: pd.Series) -> Column:
    return column.model_copy(update={"missing": int(values.isna().sum()), "distinct": int(values.nunique())})


def _inherited_column(own: ColumnSettings, champion: Column, cells: pd.Series) -> ColumnSettings:
    """The column's settings, with the champion's kind where they are silent, as inference could differ on new rows.

    This is only a default. Data that does not fit it is read as in a first run, and the audit judges the change.
    """
    if own.kind or own.order or own.date_format or champion.kind == "constant":
        return own
    real = [level for level in champion.levels if level in DEFAULT_MARKERS or level == champion.missing_level]
    update: dict[str, object] = {"kind": champion.kind, "not_missing": (*own.not_missing, *real)}
    if champion.kind == "ordinal":
        update["order"] = champion.levels
    if champion.kind == "datetime" and champion.date_format:
        unreadable = pd.Series(read_dates(cells, champion.rule())[1], dtype="str")
        if not unreadable.str.contains("[0-9]").any():
            update["date_format"] = champion.date_format
    return own.model_copy(update=update)


def _inherited_task(settings: DataSettings, champion: Schema, cells: pd.Series) -> DataSettings:
    """The settings, with the champion's task and positive class where they are silent."""
    if settings.task is not None:
        return settings
    if champion.task == "regression":
        return settings.model_copy(update={"task": "regression"})
    values = [value for value in distinct_text(cells)[1] if value not in PANDAS_NA and value not in DEFAULT_MARKERS]
    if len(values) > 2 * len(champion.classes) + 10:
        return settings
    labels = sorted(set(labels_of(values).values()))
    places = find_levels(labels, champion.class_names)
    if champion.task == "binary" and sorted(places) == [0, 1] and settings.positive_class is None:
        return settings.model_copy(update={"positive_class": labels[places.index(1)]})
    # A class may come or go, which the audit reports. Classes must not turn into amounts.
    return settings.model_copy(update={"task": "multiclass"}) if champion.task == "multiclass" else settings
