"""From a table of cells to a Dataset: cleaned, timed and keyed."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.data import table_findings
from whybox.data.cleaning import find_columns
from whybox.data.column_reader import ColumnReader, counted
from whybox.data.dataset import Dataset, Schema, SourceTable, UnlabelledRows
from whybox.data.derived_columns import add_derived
from whybox.data.format_detection import Marks
from whybox.data.hashing import hash_cells, hash_rows, mix
from whybox.data.identifiers import on_repeating_id, repeating_id
from whybox.data.reading import find_column, rename_to, stack
from whybox.data.request import Request
from whybox.data.roles import Roles, placement_of, segments_of, weights_of
from whybox.data.settings import DataSettings
from whybox.data.sources import describe
from whybox.data.timeline import find_time, on_inferred_time, times_of

_STAMP = re.compile(r"(?i)(^|[\W_])(date|time|timestamp|batch|run|version|snapshot|export|extract|load|file)")


@dataclass(frozen=True, eq=False)
class Cells:
    """The rows of a source and then those of the test file, as they were read."""

    source: str
    tables: list[pd.DataFrame]  # just the one, which `build` takes out so that its text can be let go
    # For each row: its `position` in its file, whether it `is_test`, and the columns of `Dataset.oversampling`, if any.
    origin: pd.DataFrame
    request: Request  # with what reading has found
    sampled_from: int | None = None  # the source's rows, where these are only some of them

    @classmethod
    def of(cls, settings: DataSettings, tables: list[pd.DataFrame], origin: pd.DataFrame, request: Request) -> Cells:
        """Empties `tables`, the source's and perhaps the test file's."""
        assert settings.data is not None
        table = tables.pop(0)
        origin = origin.assign(is_test=np.arange(len(origin)) >= len(table))
        if settings.split.test_data:
            test = rename_to(tables.pop(), table.columns)
            optional = find_columns(table.columns, [*settings.drop, *filter(None, [settings.split.fold])]).values()
            if absent := [name for place, name in enumerate(table) if name not in test and place not in optional]:
                raise InputError(f"{describe(settings.split.test_data)} (`split.test_data`) lacks {listed(absent)}.")
            table = stack([table, test[[name for name in table if name in test]]])
        return cls(describe(settings.data), [table], origin, request)


def build(
    cells: Cells,
    settings: DataSettings,
    trained: Schema | None = None,
    champion: Schema | None = None,
    timed_as: Schema | None = None,
) -> Dataset:
    """As `ingest` describes it, less the window. `timed_as` has the time to take where the config names none."""
    source, table, origin, request = cells.source, cells.tables.pop(), cells.origin, cells.request
    target_name = request.expected[0]
    source_table = None
    if settings.expectations:
        even = table[~origin["is_extra"].to_numpy()] if "is_extra" in origin else table
        source_table = SourceTable(even, frozenset(request.text_columns))
    if trained:
        table = rename_to(table, trained.columns)
        table = table.drop(columns=list(trained.derived), errors="ignore")  # the model computes them itself
        if absent := [name for name in trained.inputs if name not in table]:
            find_column(absent[0], table, source, "a feature of the model")
    if champion:
        table = rename_to(table, champion.columns)
        target_name = champion.target if find_columns([champion.target], [target_name]) else target_name
    table = rename_to(table, [target_name])
    roles = Roles.of(settings, target_name, list(table), source, trained)
    if table.empty:
        raise InputError(f"{source} has a header but no rows.")
    findings = request.findings
    marks = Marks.of((table[name] for name in table), settings.read)
    reader = ColumnReader(settings, roles, trained, champion, marks, findings, cells.sampled_from)
    # Such rows teach nothing, and would count wherever rows are counted: in folds, classes and samples.
    if roles.weights and (weightless := reader.has_no_weight(table[roles.weights])).any() and not weightless.all():
        findings.append(table_findings.rows_without_weight(roles.weights, int(weightless.sum()), len(table)))
        table, origin = table[~weightless], origin[~weightless]
    target = reader.target(table[roles.target])
    known = ~np.isnan(target.values)
    if not known.any():
        raise InputError(f"The target {roles.target!r} is empty in every row of {source}.")
    unlabelled = table[~known]
    if not known.all():
        findings.append(table_findings.rows_without_target(roles.target, int((~known).sum()), len(known)))
        table, origin = table[known], origin[known]
    y = target.values[known].astype("float64" if target.task == "regression" else "int64")

    raw = dict(table.items())
    del table  # each column's text is let go as soon as it is cleaned
    columns = {
        name: counted(target.column, pd.Series(target.values)) if name == roles.target else reader.read(raw.pop(name))
        for name in list(raw)
    }
    derived, sources = add_derived(reader, columns, source)
    features = reader.features
    index = pd.RangeIndex(len(y))
    names = [*(trained.features if trained else ()), *features]
    schema = Schema(
        target=roles.target,
        task=target.task,
        classes=trained.classes if trained else target.classes,
        class_names=target.class_names,
        id=roles.id,
        group=roles.group,
        features=tuple(dict.fromkeys(names)),
        columns=columns,
        derived=derived,
        sources=sources,
    )
    X = pd.DataFrame({name: features.pop(name) for name in schema.features}, index=index, copy=False)
    blank = np.zeros(len(y), dtype=np.uint64)
    dataset = Dataset(
        source=source,
        schema=schema,
        X=X,
        y=y,
        keys=blank,
        findings=(),
        digests=blank,
        placement=pd.DataFrame(index=index),
        written=pd.DataFrame(reader.written, index=index, copy=False),
        row_numbers=origin["position"].to_numpy() + 1,
        source_table=source_table,
        oversampling=origin[["weight", "is_extra"]].set_axis(index) if "weight" in origin else None,
        headers=tuple(sorted(request.headers)),
    )
    findings += table_findings.on_columns(dataset, reader.read_as_missing, roles.purposes)
    if not roles.time:
        findings += table_findings.on_time_order(X)
    dataset = _timed(dataset, settings, unlabelled, timed_as or trained or champion, findings)
    dataset = replace(dataset, segments=segments_of(dataset, roles, settings.store_rows))
    return _keyed(dataset, roles, origin["is_test"].to_numpy(), findings)


def _timed(
    dataset: Dataset, settings: DataSettings, unlabelled: pd.DataFrame, before: Schema | None, findings: list[Finding]
) -> Dataset:
    columns, named = dataset.schema.columns, settings.time or settings.split.time
    if named and named.lower() == "none" and not find_columns(columns, [named]):
        time = None
    else:
        derived = {*settings.derive, *dataset.schema.derived}
        # A row without a target has no derived columns, and needs a time too.
        read = {name: column for name, column in columns.items() if name not in derived}
        as_read = replace(dataset, schema=dataset.schema.model_copy(update={"columns": read}))
        time = find_time(as_read, named and find_column(named, read, dataset.source, "`time`"), before)
    if time is None:
        return replace(dataset, unlabelled=UnlabelledRows(np.full(len(unlabelled), np.nan)))
    if time.inferred:
        findings.append(on_inferred_time(time))
    return replace(
        dataset,
        schema=dataset.schema.model_copy(update={"time": time}),
        times=times_of(dataset.table(time.names), time, columns),
        unlabelled=UnlabelledRows(times_of(unlabelled, time, columns)),
    )


def _keyed(dataset: Dataset, roles: Roles, is_test: np.ndarray, findings: list[Finding]) -> Dataset:
    weights, segments = weights_of(dataset, roles), dataset.segments
    placement = placement_of(dataset, roles, is_test)
    content, keys = content_and_keys(dataset, roles.id, keyed_constants(dataset, roles))
    if roles.id:
        findings += table_findings.on_ids(roles.id, hash_cells(dataset.written[roles.id], ""))
    if not (roles.time or roles.group or roles.fold) and (repeating := repeating_id(dataset, content, keys)):
        name, placement["group"] = repeating
        dataset = replace(dataset, schema=dataset.schema.model_copy(update={"group": name}))
        findings.append(on_repeating_id(*repeating))
    labels = pd.Categorical.from_codes(dataset.y, dataset.schema.class_names) if dataset.schema.classes else dataset.y
    digests = mix(content, "features") + mix(keys, "key") + hash_cells(pd.Series(labels), "target")
    digests += hash_rows(placement, placement.columns)
    if derived := dataset.schema.derived:
        digests += mix(hash_rows(dataset.X, derived), "derived")
    if weights is not None:
        digests += hash_cells(pd.Series(weights), "weights")
    if segments is not None:
        digests += mix(hash_rows(segments, segments.columns), "segments")
    findings += table_findings.on_duplicates(content)
    keys = mix(keys)
    if dataset.oversampling is not None:
        weights = dataset.oversampling["weight"].to_numpy() * (1 if weights is None else weights)
    has_repeated_ids = roles.id and not pd.Index(keys).is_unique
    dataset = replace(
        dataset,
        weights=weights,
        placement=placement,
        groups=placement["group"].to_numpy() if "group" in placement else keys if has_repeated_ids else None,
        keys=keys,
        digests=digests,
        findings=tuple(findings),
    )
    return dataset.take(np.lexsort((digests, keys)))


def content_and_keys(dataset: Dataset, id: str | None, constants: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row's features, and its key before the last `mix`."""
    content = hash_rows(dataset.X, dataset.schema.independent)
    keys = content + hash_rows(dataset.table(constants), constants)
    if id:
        ids = hash_cells(dataset.written[id], "")
        keys = np.where(ids == 0, keys, ids)
    return content, keys


def keyed_constants(dataset: Dataset, roles: Roles) -> list[str]:
    """A constant is part of the key, or every key would move on the day that one new row differs in it.

    The stamp of an export is not: it changes in all rows at once.
    """
    return [
        name
        for name, column in dataset.schema.columns.items()
        if column.kind == "constant"
        and name not in (*roles.purposes, *roles.derived)
        and not (column.date_format or dataset.written[name].dtype.kind == "M" or _STAMP.search(name))
    ]
