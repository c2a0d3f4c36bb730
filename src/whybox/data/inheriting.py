"""Reading a retrain's data the way that its champion's was read, since inference could fall another way on new rows.

These are defaults only. Data that does not fit them is read as a first run would read it, and the audit judges that.
"""

import pandas as pd

from whybox.data.cleaning import PANDAS_NA, distinct_text, find_levels, read_dates
from whybox.data.dataset import Column, Schema
from whybox.data.inference import DEFAULT_MARKERS
from whybox.data.labels import labels_of
from whybox.data.settings import ColumnSettings, DataSettings


def inherited_column(own: ColumnSettings, champion: Column, cells: pd.Series) -> ColumnSettings:
    """The column's settings, with the champion's kind where they are silent."""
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


def inherited_task(settings: DataSettings, champion: Schema, cells: pd.Series) -> DataSettings:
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
