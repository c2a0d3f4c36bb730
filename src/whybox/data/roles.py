"""The columns that the config gives a purpose: target, id, weights, segments and those that the split goes by."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data.cleaning import clean_column, distinct_text, find_columns, token
from whybox.data.dataset import Dataset, Schema
from whybox.data.hashing import hash_cells
from whybox.data.labels import sort_levels
from whybox.data.reading import find_column
from whybox.data.rounding import rounded_grid
from whybox.data.settings import ColumnSettings, DataSettings

_MAX_SEGMENTS = 20  # of a numeric column, before it is cut into quarters


@dataclass(frozen=True)
class Roles:
    """The config's column names, as the table spells them."""

    target: str
    id: str | None
    weights: str | None
    time: str | None
    group: str | None
    fold: str | None
    segments: tuple[str, ...]
    derived: tuple[str, ...]
    columns: dict[str, ColumnSettings]
    purposes: dict[str, str]  # why a column may not be a feature

    @classmethod
    def of(cls, settings: DataSettings, target: str, names: list[str], source: str, trained: Schema | None) -> Roles:
        for name in find_columns(names, settings.derive):
            raise InputError(f"{source} has a column {name!r} already. Give the one in `derive` another name.")
        derived = tuple(dict.fromkeys([*(trained.derived if trained else ()), *settings.derive]))
        present = set(names)

        def find(name: str, setting: str) -> str:
            among = [*names, *derived] if setting in ("drop", "segments") else names
            return name if name in present else find_column(name, among, source, f"`{setting}`")

        def optional(name: str | None, setting: str) -> str | None:
            return None if name is None else find(name, setting)

        target = find(target, "target")
        inherited = trained.id if trained and trained.id and find_columns(names, [trained.id]) else None
        id_, weights = optional(settings.id or inherited, "id"), optional(settings.weights, "weights")
        group, fold = optional(settings.split.group, "split.group"), optional(settings.split.fold, "split.fold")
        purposes = {find(name, "drop"): "dropped in the config" for name in settings.drop}
        named = {group: "the split's groups", fold: "the split's folds", weights: "the weights", id_: "the id"}
        purposes |= {name: purpose for name, purpose in named.items() if name}
        if target in purposes:
            raise InputError(f"{target!r} is the target, so it cannot also be {purposes[target]}.")
        return cls(
            target=target,
            id=id_,
            weights=weights,
            time=optional(settings.split.time, "split.time"),
            group=group,
            fold=fold,
            segments=tuple(find(name, "segments") for name in settings.segments),
            derived=derived,
            columns={find(name, "columns"): column for name, column in settings.columns.items()},
            purposes=purposes,
        )


def weights_of(dataset: Dataset, roles: Roles) -> np.ndarray | None:
    if roles.weights is None:
        return None
    weights = dataset.table([roles.weights])[roles.weights]
    if dataset.schema.columns[roles.weights].kind == "categorical" or weights.dtype.kind not in "iuf":
        raise InputError(f"The weights in {roles.weights!r} must be numbers.")
    if unusable := int((~(weights >= 0)).sum()):
        raise InputError(f"The weights in {roles.weights!r} are missing or negative in {unusable:,} row(s).")
    if not weights.any():
        raise InputError(f"The weights in {roles.weights!r} are all zero.")
    return weights.to_numpy(dtype="float64")


def segments_of(dataset: Dataset, roles: Roles, store_rows: bool) -> pd.DataFrame | None:
    """Each segment column as a Categorical. Dates become years, and amounts quarters."""
    segments = {}
    for name, values in dataset.table(roles.segments).items():
        if dataset.schema.columns[name].kind in ("id", "text"):
            raise InputError(
                f"{name!r} is an id or free text, which totals by segment would reveal. Remove it from `segments`, "
                f"or set `columns.{name}.kind: categorical`."
            )
        if values.dtype.kind == "M":
            values = values.dt.year
        if values.dtype.kind in "iuf" and values.nunique() > _MAX_SEGMENTS:
            edges = np.unique(values.quantile([0.25, 0.5, 0.75]))
            edges = edges if store_rows else np.unique(rounded_grid(edges))  # a quartile is some row's value
            labels = [
                f"up to {edges[0]:.8g}",
                *(f"{a:.8g} to {b:.8g}" for a, b in pairwise(edges)),
                f"over {edges[-1]:.8g}",
            ]
            values = pd.cut(values, [-np.inf, *edges, np.inf], labels=labels).cat.remove_unused_categories()
        elif not isinstance(values.dtype, pd.CategoricalDtype):
            levels = sort_levels({token(value) for value in distinct_text(values)[1]})
            values = clean_column(values, name, {"kind": "categorical", "levels": levels})
        segments[name] = values
    return pd.DataFrame(segments) if segments else None


def placement_of(dataset: Dataset, roles: Roles, is_test: np.ndarray) -> pd.DataFrame:
    """What the split goes by. Groups are kept as hashes, because they are often people."""
    placement = pd.DataFrame(index=dataset.X.index)
    if is_test.any():
        placement["test"] = is_test
    if roles.time:
        placement["time"] = times = dataset.table([roles.time])[roles.time]
        if times.dtype.kind not in "iufM":
            raise InputError(
                f"{roles.time!r} (`split.time`) holds no dates or numbers. Set `columns.{roles.time}.date_format`."
            )
        _require(times.notna().to_numpy(), roles.time, "split.time")
    if roles.group:
        placement["group"] = groups = hash_cells(dataset.written[roles.group], "")
        _require(groups != 0, roles.group, "split.group")
    if roles.fold:
        placement["fold"] = clean_column(dataset.table([roles.fold])[roles.fold], roles.fold, {"kind": "categorical"})
        _require(placement["fold"].notna().to_numpy() | is_test, roles.fold, "split.fold")
    return placement


def _require(present: np.ndarray, name: str, setting: str) -> None:
    if not present.all():
        raise InputError(
            f"{name!r} (`{setting}`) is missing in {(~present).sum():,} row(s). Fill it in or remove them."
        )
