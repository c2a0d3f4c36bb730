"""Reading a retrain's data the way that its champion's was read."""

from typing import Any

import pandas as pd

from whybox.data.cleaning import clean_column, find_columns, read_dates
from whybox.data.dataset import Column, Schema
from whybox.data.inference import DEFAULT_MARKERS
from whybox.data.settings import ColumnSettings, DataSettings


def inherited(settings: DataSettings, champion: Schema, table: pd.DataFrame) -> DataSettings:
    """The settings, with the champion's kinds, task and positive class wherever they are silent.

    Otherwise inference could fall another way on the new rows. Absent and new columns are left for the audit to judge.
    """
    names = list(table)
    given = {names[place]: settings.columns[name] for name, place in find_columns(names, settings.columns).items()}
    columns = dict(settings.columns)
    for name in champion.features:
        own = given.get(name, ColumnSettings())
        if name in table and not (own.kind or own.order or own.date_format):
            columns = {key: value for key, value in columns.items() if value is not own}
            columns[name] = _like(own, champion.columns[name], table[name])
    update: dict[str, object] = {"columns": columns}
    if champion.target in table and find_columns([champion.target], [str(settings.target)]) and settings.task is None:
        # A class may come or go, which the audit reports. Classes and amounts must not trade places.
        update["task"] = None if champion.task == "binary" else champion.task
        classes = {"kind": "categorical", "levels": champion.class_names, "missing": DEFAULT_MARKERS}
        if (
            champion.task == "binary"
            and settings.positive_class is None
            and _same_levels(table[champion.target], classes)
        ):
            update["positive_class"] = champion.class_names[1]
    return settings.model_copy(update=update)


def _like(own: ColumnSettings, column: Column, cells: pd.Series) -> ColumnSettings:
    real = [
        level for level in (*column.levels, column.gap_level) if level in DEFAULT_MARKERS or level == column.gap_level
    ]
    update: dict[str, object] = {"kind": column.kind, "not_missing": (*own.not_missing, *filter(None, real))}
    if column.kind == "ordinal":
        update["order"] = column.levels
    if column.kind == "datetime" and not read_dates(cells, column.rule())[1]:
        update["date_format"] = column.date_format
    return own.model_copy(update=update)


def _same_levels(cells: pd.Series, rule: dict[str, Any]) -> bool:
    return set(clean_column(cells, "", rule).dropna().unique()) == set(rule["levels"])
