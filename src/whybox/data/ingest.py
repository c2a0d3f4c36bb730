"""From a source and the config to a Dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.data import remarks
from whybox.data.cleaning import PANDAS_GAPS, clean, clean_column, find_columns, token
from whybox.data.dataset import Column, Dataset, Schema
from whybox.data.formats import Request
from whybox.data.hashing import hash_cells, hash_rows, mix
from whybox.data.inference import DEFAULT_MARKERS, Inference
from whybox.data.limits import check_size
from whybox.data.reading import blocks, find_column, read_table, rename_to, stack, tidy
from whybox.data.roles import Roles, placement_of, segments_of, weights_of
from whybox.data.settings import ColumnSettings, DataSettings, ReadSettings
from whybox.data.sources import SourceUnavailable, describe
from whybox.data.spelling import Marks
from whybox.data.target import cleaned, known_target, read_target
from whybox.errors import InputError, listed
from whybox.findings import Finding

__all__ = ["SourceUnavailable", "ingest", "stream_rows"]


def ingest(settings: DataSettings, trained: Schema | None = None, table: pd.DataFrame | None = None) -> Dataset:
    """Read, clean and key the data. The rows come back in the order of their keys.

    With `trained`, the columns that it knows keep their kinds, formats and classes, and its features must be there.
    `table` stands in for `settings.data`.
    """
    target_name = settings.target or (trained.target if trained else None)
    if target_name is None:
        raise InputError("No target is named. Pass `--target COLUMN`, or set `target` in the config.")
    request = Request(settings.read, expected=(target_name,), verbatim=(settings.id,) if settings.id else ())
    source, table, is_test = _load(settings, table, request)
    if trained:
        table = rename_to(table, trained.columns)
        if absent := [name for name in trained.features if name not in table]:
            find_column(absent[0], table, source, "a feature of the model")
    table = rename_to(table, [target_name])
    roles = Roles.of(settings, target_name, list(table), source, trained)
    if table.empty:
        raise InputError(f"{source} has a header but no rows.")
    findings = request.findings
    reader = _Reader(settings, roles, trained, Marks.of((table[name] for name in table), settings.read), findings, {})

    cells = table[roles.target]
    target = known_target(roles.target, cells, trained) if trained else read_target(reader.examine(cells), settings)
    findings += target.findings
    known = ~np.isnan(target.values)
    if not known.any():
        raise InputError(f"The target {roles.target!r} is empty in every row of {source}.")
    if not known.all():
        findings.append(remarks.rows_without_target(roles.target, int((~known).sum()), len(known)))
        table, is_test = table[known].reset_index(drop=True), is_test[known]
    y = target.values[known].astype("float64" if target.task == "regression" else "int64")

    columns, features, written = {}, {}, {}
    raw = dict(table.items())
    del table, cells  # each column's text is let go as soon as it is cleaned
    for name in list(raw):
        cells = raw.pop(name)
        if name == roles.target:
            columns[name] = target.column.model_copy(
                update={"missing": int((~known).sum()), "distinct": len(pd.unique(y))}
            )
            continue
        columns[name], values = reader.read(cells)
        if values is not None:
            features[name] = values
        if values is None or _is_altered(columns[name]):
            written[name] = cells
    index = pd.RangeIndex(len(y))
    names = [*(trained.features if trained else ()), *features]
    schema = Schema(
        target=roles.target,
        task=target.task,
        classes=trained.classes if trained else target.classes,
        class_names=target.class_names,
        id=roles.id,
        features=tuple(dict.fromkeys(names)),
        columns=columns,
    )
    X = pd.DataFrame({name: features.pop(name) for name in schema.features}, index=index, copy=False)
    blank = np.zeros(len(y), dtype=np.uint64)
    dataset = Dataset(
        source=source,
        schema=schema,
        X=X,
        y=y,
        weights=None,
        segments=None,
        keys=blank,
        findings=(),
        digests=blank,
        placement=pd.DataFrame(index=index),
        written=pd.DataFrame(written, index=index, copy=False),
    )
    findings += remarks.on_columns(dataset, reader.read_as_missing, roles.purposes)
    if not roles.time:
        findings += remarks.on_time_order(X)
    return _keyed(dataset, roles, is_test, findings)


def _keyed(dataset: Dataset, roles: Roles, is_test: np.ndarray, findings: list[Finding]) -> Dataset:
    weights, segments = weights_of(dataset, roles), segments_of(dataset, roles)
    placement = placement_of(dataset, roles, is_test)
    keys = content = hash_rows(dataset.X, dataset.X.columns)
    if roles.id:
        ids = hash_cells(dataset.written[roles.id], "")
        keys = np.where(ids == 0, content, ids)
        findings += remarks.on_ids(roles.id, ids)
    labels = pd.Categorical.from_codes(dataset.y, dataset.schema.class_names) if dataset.schema.classes else dataset.y
    digests = mix(content, "features") + mix(keys, "key") + hash_cells(pd.Series(labels), "target")
    digests += hash_rows(placement, placement.columns)
    if weights is not None:
        digests += hash_cells(pd.Series(weights), "weights")
    if segments is not None:
        digests += mix(hash_rows(segments, segments.columns), "segments")
    findings += remarks.on_duplicates(content)
    keys = mix(keys)
    dataset = replace(
        dataset,
        weights=weights,
        segments=segments,
        placement=placement,
        keys=keys,
        digests=digests,
        findings=tuple(findings),
    )
    return dataset.take(np.lexsort((digests, keys)))


def _load(settings: DataSettings, table: pd.DataFrame | None, request: Request) -> tuple[str, pd.DataFrame, np.ndarray]:
    """The source's name, its rows followed by those of the test file, and which rows are the test file's."""
    if table is not None:
        source = "the table"
        check_size(source, *table.shape)
        table = tidy(table, source)
    elif settings.data is None:
        raise InputError("No data is named. Pass a file, or set `data` in the config.")
    else:
        source, table = describe(settings.data), read_table(settings.data, request)
    rows = len(table)
    if settings.split.test_data:
        test = rename_to(read_table(settings.split.test_data, request), table.columns)
        optional = find_columns(table.columns, [*settings.drop, *filter(None, [settings.split.fold])]).values()
        if absent := [name for place, name in enumerate(table) if name not in test and place not in optional]:
            raise InputError(f"{describe(settings.split.test_data)} (`split.test_data`) lacks {listed(absent)}.")
        table = stack([table, test[[name for name in table if name in test]]])
    return source, table, np.arange(len(table)) >= rows


def _is_altered(column: Column) -> bool:
    """Whether another version could read more from the cells as written than from the feature."""
    return column.kind == "datetime" or (column.kind != "numeric" and column.markers != DEFAULT_MARKERS)


@dataclass(frozen=True)
class _Reader:
    """Reads one column after another, and collects what there is to say."""

    settings: DataSettings
    roles: Roles
    trained: Schema | None
    marks: Marks
    findings: list[Finding]
    read_as_missing: dict[str, dict[str, int]]

    def examine(self, cells: pd.Series) -> Inference:
        name = str(cells.name)
        given = self.roles.columns.get(name, ColumnSettings())
        general = {
            "missing": (*(label for label in self.settings.missing if label not in given.not_missing), *given.missing),
            "not_missing": (*self.settings.not_missing, *given.not_missing),
        }
        return Inference(name, cells, given.model_copy(update=general), self.marks, name == self.roles.target)

    def read(self, cells: pd.Series) -> tuple[Column, pd.Series | None]:
        """The column's description, and its cleaned values if it is a feature."""
        name = str(cells.name)
        inference = self.examine(cells)
        if self.trained and name in self.trained.features:
            return self._known(inference, self.trained.columns[name])
        purpose = self.roles.purposes.get(name)
        if self.trained and name in self.trained.columns:
            purpose = purpose or self.trained.columns[name].left_out
        column = Column(kind="id") if name == self.roles.id else self._infer(inference, purpose)
        values = None
        if column.kind not in ("id", "text", "constant") and not purpose:
            values = pd.Series(cleaned(cells, name, column))
            column = _counted(column, values)
            # One value beside gaps still tells rows apart.
            if column.distinct + bool(column.missing) < 2:
                reason = "constant" if column.distinct else "empty"
                column, values = Column(kind="constant", left_out=reason), None
        if values is not None:
            self.findings.extend(inference.findings)
            self.read_as_missing[name] = inference.read_as_missing
            return column, values
        if not purpose:
            self.findings.extend(finding for finding in inference.findings if finding.code == "numbers_and_words")
        gaps = cells.str.strip().isin([*PANDAS_GAPS, *DEFAULT_MARKERS]) if cells.dtype == "str" else False
        private = {"levels": (), "gap_level": None, "markers": DEFAULT_MARKERS, "left_out": purpose or column.left_out}
        return _counted(column.model_copy(update=private), cells.mask(gaps) if np.any(gaps) else cells), None

    def _infer(self, inference: Inference, purpose: str | None) -> Column:
        try:
            return inference.column()
        except InputError:
            if not purpose or inference.name in (self.roles.time, self.roles.weights):
                raise
            return Column(kind="text")  # dropping a column is one remedy for not being able to read it

    def _known(self, inference: Inference, column: Column) -> tuple[Column, pd.Series]:
        """Only the config overrides how the version read a feature, for a file that is spelt another way."""
        read, given = self.settings.read, inference.settings
        spelling = {"date_format": given.date_format, "decimal": read.decimal, "thousands": read.thousands}
        markers = tuple(dict.fromkeys([*column.markers, *map(token, given.missing)]))
        column = column.model_copy(update={"markers": markers, **{key: to for key, to in spelling.items() if to}})
        values = pd.Series(cleaned(inference.cells, inference.name, column))
        if column.levels:
            rule = {**column.rule(), "kind": "categorical"}
            self.findings.extend(
                remarks.on_unseen(inference.name, clean_column(inference.cells, inference.name, rule), column)
            )
        return _counted(column, values), values


def _counted(column: Column, values: pd.Series) -> Column:
    return column.model_copy(update={"missing": int(values.isna().sum()), "distinct": int(values.nunique())})


def stream_rows(
    path: str, schema: Schema, read_settings: ReadSettings | None = None, chunk_rows: int = 50_000
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame | None]]:
    """A version's features for the rows of a source, a block at a time and in file order. No target is needed.

    With each block come the columns that identify its rows, as written: the config's id, or else those inferred to be
    ids. Both frames are indexed by the row's position in the source, where empty rows do not count.
    """
    read = read_settings or ReadSettings()
    ids = (schema.id,) if schema.id else tuple(name for name, column in schema.columns.items() if column.kind == "id")
    spelling = read.model_dump(include={"decimal", "thousands"}, exclude_none=True)
    rules = {name: rule | spelling for name, rule in schema.cleaning().items()}
    done = 0
    for block in blocks(str(path), Request(read, expected=schema.features, verbatim=ids, block_rows=chunk_rows)):
        rows = rename_to(block.rows, schema.columns).set_axis(pd.RangeIndex(done, done + len(block.rows)))
        # A header comes first, as a block without rows. JSON Lines has none, and may omit the keys of its gaps.
        if not done or rows.empty:
            for name in schema.features:
                if name not in rows and (rows.empty or not schema.columns[name].missing):
                    find_column(name, rows, block.file, "a feature of the model")
        if len(rows):
            try:
                features = clean(rows.reindex(columns=list(rules)), rules)
            except ValueError as error:
                raise InputError(f"{block.file}: {error} Correct it, or leave the cell empty.") from None
            present = [name for name in ids if name in rows]
            yield features, rows[present] if present else None
        done += len(rows)
    if not done:
        raise InputError(f"{describe(str(path))} has no rows.")
