"""Adding the columns of `derive` to a table that is being read."""

import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.data.cleaning import find_columns
from whybox.data.column_reader import ColumnReader, counted
from whybox.data.dataset import Column, Derived
from whybox.data.deriving import FLAG_LEVELS, derived_column
from whybox.data.expression_types import checked


def add_derived(
    reader: ColumnReader, columns: dict[str, Column], source: str
) -> tuple[dict[str, Derived], dict[str, Column]]:
    """Adds them to `columns` and the reader's own. Gives the derived features, and the left-out columns in them.

    A trained version's own are computed as it computed them, whatever the config says now.
    """
    trained, names = reader.trained, list(columns)
    derived = dict(trained.derived if trained else {})
    known = {name: (columns[name], values) for name, values in reader.features.items()}

    def find(written: str) -> tuple[str, Column]:
        if not (found := find_columns(names, [written])):
            raise ValueError(f"{source} has no column {written!r}. {suggest(written, [*names, *derived])}")
        name = names[found[written]]
        if name == reader.roles.target:
            raise ValueError(f"{name!r} is the target, which is not known at the time of prediction. Leave it out.")
        if name not in known:
            known[name] = reader.source(name)
        return name, known[name][0]

    for name, expression in reader.settings.derive.items():
        if name not in derived:
            try:
                derived[name] = checked(expression, derived, find)
            except ValueError as error:
                raise InputError(f"In `derive.{name}`, {error}") from None
    for name, one in derived.items():
        sources = {each: known[find(each)[0]][1].reset_index(drop=True) for each in one.sources}
        values = pd.Series(derived_column(sources, one.tree, one.is_flag))
        column = Column(kind="categorical", levels=FLAG_LEVELS) if one.is_flag else Column(kind="numeric")
        columns[name] = reader.derived(name, counted(column, values), values)
    features = {name: one for name, one in derived.items() if name in reader.features}
    used = [name for one in features.values() for name in one.sources]
    return features, {name: known[name][0] for name in used if name not in reader.features}
