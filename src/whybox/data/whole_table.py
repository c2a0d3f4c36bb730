"""All rows of a table over the memory budget, cleaned batch by batch as its sample was."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed
from whybox.core.findings import Finding
from whybox.core.formatting import percent
from whybox.data import table_findings
from whybox.data.census import NO_TIME, UNLABELLED, WEIGHTLESS
from whybox.data.cleaning import clean_column, find_columns, read_numbers
from whybox.data.column_profile import ColumnProfile, ColumnSketch
from whybox.data.dataset import Column, Dataset, Schema, UnlabelledRows
from whybox.data.hashing import hash_cells, hash_rows, mix
from whybox.data.labels import hide_rare
from whybox.data.partitions import Block
from whybox.data.profile import profiled
from whybox.data.reading import rename_to
from whybox.data.roles import Roles
from whybox.data.sampling import Sampled
from whybox.data.settings import DataSettings
from whybox.data.target import known_target
from whybox.data.timeline import times_of

log = logging.getLogger("whybox")


@dataclass(frozen=True, eq=False)
class BatchReader:
    """From a block's cells to the rows that a run would use. It is small, since every job takes it along."""

    source: str
    schema: Schema
    weights: str | None
    since: float
    written: frozenset[str]  # the features whose cells the sample keeps too

    def __call__[Part](self, tally: Callable[[Dataset], Part | None], block: Block) -> Part | None:
        batch = self.read(block.rows)
        return tally(batch) if len(batch) else None

    def read(self, cells: pd.DataFrame) -> Dataset:
        schema, target = self.schema, self.schema.columns[self.schema.target]
        if schema.classes:
            y = known_target(schema.target, cells[schema.target], target, schema).values
        else:
            y = clean_column(cells[schema.target], schema.target, target.rule(), strict=False)
        times = times_of(cells, schema.time, schema.columns) if schema.time else None
        weights = read_numbers(cells[self.weights], schema.columns[self.weights].rule())[0] if self.weights else None
        kept = ~np.isnan(y)
        kept &= True if weights is None else weights != 0
        kept &= True if times is None or self.since == NO_TIME else times >= self.since
        rows = slice(None) if kept.all() else kept
        positions, cells = cells.index[rows], cells[rows].reset_index(drop=True)
        inputs, unreadable = {}, []
        for name, rule in schema.cleaning().items():
            try:
                inputs[name] = clean_column(cells[name], name, rule)
            except ValueError:
                inputs[name] = clean_column(cells[name], name, rule, strict=False)
                unreadable.append(_unreadable(name))
        X, blank = schema.features_of(pd.DataFrame(inputs, cells.index, copy=False)), np.zeros(len(cells), np.uint64)
        return Dataset(
            source=self.source,
            schema=schema,
            X=X,
            y=y[rows].astype("int64" if schema.classes else "float64"),
            weights=None if weights is None else weights[rows],
            keys=blank,
            digests=blank,
            findings=tuple(unreadable),
            placement=pd.DataFrame(index=X.index),
            written=cells[[name for name in cells if name in self.written or name not in (*X, schema.target)]],
            times=None if times is None else times[rows],
            row_numbers=positions.to_numpy() + 1,
        )


class ScannedTable:
    """The `WholeTable` of a sample. Not a dataclass, so that Prefect does not walk through it."""

    def __init__(self, sample: Dataset, sampled: Sampled, roles: Roles, store_rows: bool) -> None:
        schema, census = sample.schema, sampled.census
        self.scan, self.test_rows, self.roles = sampled.scan, sampled.test_rows, roles
        self.reader = BatchReader(sample.source, schema, roles.weights, census.since, frozenset(sample.written))
        placing = [*filter(None, (roles.id, roles.weights, roles.time, roles.group, roles.fold)), *roles.segments]
        found = self.reduce(partial(_Overview.of, placing), _Overview.added, also=placing)
        assert found
        tested = 0 if self.test_rows is None else len(self.reader.read(self._test_block(self._columns(())).rows))
        self.rows, self.share = found.rows, sampled.rates.base
        self.source_rows = census.source_rows + (0 if self.test_rows is None else len(self.test_rows))
        if (counted := census.usable["rows"].sum() + tested) != found.rows:
            raise InputError(
                f"{sample.source} had {counted:,} usable rows, and when read again {found.rows:,}. Try again once "
                "nothing writes to it, or check that its target and time are written alike throughout."
            )
        self.fingerprint = sha256(repr((found.rows, found.digest)).encode()).hexdigest()[:32]
        self.profiles: dict[str, ColumnProfile] = {
            name: (one if store_rows else _without_rare_names(one, schema.columns[name])).profile()
            for name, one in found.sketches.items()
        }
        self.findings = found.findings

    def reduce[Part](
        self,
        tally: Callable[[Dataset], Part | None],
        added: Callable[[Sequence[Part]], Part],
        *,
        also: Sequence[str] = (),
        between: tuple[float, float] = (-np.inf, np.inf),
    ) -> Part | None:
        return self._reduce(partial(self.reader, tally), added, self._columns(also), self._span(between))

    def batch_readers(self, also: Sequence[str]) -> list[Callable[[], Iterator[Dataset]]]:
        """For each partition of the source, a function that gives its batches. The test file is not among them."""
        readers = self.scan.readers(self._columns(also), self._span((-np.inf, np.inf)))
        return [partial(_batches, self.reader, read) for read in readers]

    def _span(self, between: tuple[float, float]) -> tuple[str, float, float] | None:
        time, low = self.reader.schema.time, max(between[0], self.reader.since)
        return (time.names[0], low, between[1]) if time and len(time.names) == 1 else None

    def reduce_cells[Part](
        self,
        tally: Callable[[pd.DataFrame], Part | None],
        added: Callable[[Sequence[Part]], Part],
        columns: Sequence[str],
    ) -> Part | None:
        return self._reduce(partial(_of_cells, tally), added, columns, None)

    def _reduce[Part](
        self,
        tally: Callable[[Block], Part | None],
        added: Callable[[Sequence[Part]], Part],
        columns: Sequence[str],
        span: tuple[str, float, float] | None,
    ) -> Part | None:
        found = self.scan.reduce(tally, added, columns, span)
        tested = None if self.test_rows is None else tally(self._test_block(columns))
        parts = [part for part in (found, tested) if part is not None]
        return added(parts) if parts else None

    def _test_block(self, columns: Sequence[str]) -> Block:
        assert self.test_rows is not None
        return Block("the test file", rename_to(self.test_rows, columns).reindex(columns=list(columns)), None)

    def _columns(self, also: Sequence[str]) -> list[str]:
        schema = self.reader.schema
        names = [name for name in schema.columns if name not in self.roles.derived]
        needed = [*schema.inputs, schema.target, *(schema.time.names if schema.time else ()), self.reader.weights or ""]
        return [names[at] for at in sorted(set(find_columns(names, [*needed, *also]).values()))]


def _batches(reader: BatchReader, read: Callable[[], Iterator[Block]]) -> Iterator[Dataset]:
    return filter(len, (reader.read(block.rows) for block in read()))


def _without_rare_names(sketch: ColumnSketch, column: Column) -> ColumnSketch:
    """Reading has hidden the sample's rare levels, but not those that only other rows have."""
    if not column.levels:
        return sketch
    hidden = hide_rare(pd.Series(sketch.rows, sketch.values).drop(list(column.levels)))
    return replace(sketch, values=np.array([hidden.get(level, level) for level in sketch.values], object))


def _of_cells[Part](tally: Callable[[pd.DataFrame], Part | None], block: Block) -> Part | None:
    return tally(block.rows)


@dataclass(frozen=True, eq=False)
class _Overview:
    rows: int
    digest: int  # the sum of the rows' hashes, which no order of rows or batches changes
    sketches: dict[str, ColumnSketch]
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, placing: Sequence[str], batch: Dataset) -> _Overview:
        columns = dict(profiled(batch))
        hashes = hash_rows(batch.X, batch.X.columns) + hash_cells(columns[batch.schema.target], "target")
        hashes += hash_rows(batch.written, [name for name in placing if name in batch.written and name not in batch.X])
        sketches = {name: ColumnSketch.of(values).thinned() for name, values in columns.items()}
        return cls(len(batch), int(mix(hashes).sum()), sketches, batch.findings)

    @classmethod
    def added(cls, parts: Sequence[_Overview]) -> _Overview:
        return cls(
            sum(part.rows for part in parts),
            sum(part.digest for part in parts) % 2**64,
            {name: ColumnSketch.added([part.sketches[name] for part in parts]) for name in parts[0].sketches},
            tuple(dict.fromkeys(finding for part in parts for finding in part.findings)),
        )


def with_whole_table(sample: Dataset, sampled: Sampled, settings: DataSettings, trained: Schema | None) -> Dataset:
    """The sample, with the counts of all rows and the means to read those again."""
    schema, census = sample.schema, sampled.census
    if census.since > NO_TIME and sample.times is not None and sampled.test_rows is not None:
        sample = sample.take(sample.times >= census.since)
    names = [name for name in schema.columns if name not in settings.derive and name not in schema.derived]
    roles = Roles.of(settings, schema.target, names, sample.source, trained)
    log.info("Drew %s rows; profiling all %s", f"{len(sample):,}", f"{census.usable['rows'].sum():,}")
    whole = ScannedTable(sample, sampled, roles, settings.store_rows)
    unlabelled = census.labelled_as(UNLABELLED)
    columns = {}
    for name, column in schema.columns.items():
        counts = {"missing": round(column.missing * whole.rows / len(sample))}  # a left-out column is not read again
        if profile := whole.profiles.get(name):
            counts = {"missing": round(profile.missing_rate * whole.rows), "distinct": profile.distinct}
        columns[name] = column.model_copy(update=counts)
    columns[schema.target] = columns[schema.target].model_copy(update={"missing": int(unlabelled["rows"].sum())})
    times = np.append(unlabelled["moment"].replace(NO_TIME, np.nan), sample.unlabelled.times)
    return replace(
        sample,
        schema=schema.model_copy(update={"columns": columns}),
        whole=whole,
        unlabelled=UnlabelledRows(times, np.append(unlabelled["rows"], np.ones(len(sample.unlabelled.times), int))),
        findings=(*_findings(sample, sampled, whole, settings.memory_gb), *whole.findings, *sample.findings),
    )


def _findings(sample: Dataset, sampled: Sampled, whole: ScannedTable, memory_gb: float) -> Iterator[Finding]:
    census, target = sampled.census, sample.schema.target
    weightless, unlabelled = (int(census.labelled_as(label)["rows"].sum()) for label in (WEIGHTLESS, UNLABELLED))
    if weightless and whole.roles.weights:
        yield table_findings.rows_without_weight(whole.roles.weights, weightless, census.source_rows)
    if unlabelled:
        yield table_findings.rows_without_target(target, unlabelled, census.source_rows - weightless)
    labelled = census.source_rows - weightless - unlabelled
    if outside := labelled - int(census.usable["rows"].sum()):
        yield table_findings.rows_outside_window(sample.schema, outside, labelled)
    if whole.share < 1:
        extra = int(sample.is_extra.sum())
        rare = f" It has {extra:,} extra rows of rare classes and periods, weighted down to match." if extra else ""
        message = (
            f"The {whole.rows:,} rows do not fit in {memory_gb:g} GB (`memory_gb`), so models are trained and scored "
            f"on a sample of {len(sample):,}, or {percent(len(sample) / whole.rows)}.{rare} The profile, the "
            "fingerprint and the audit's summaries cover all rows. Other findings count the sample's rows."
        )
        yield Finding("table_sampled", "note", message, value=len(sample), limit=whole.rows)


def _unreadable(name: str) -> Finding:
    message = f"Outside the sample, {listed([name])} holds values that cannot be read. They count as missing."
    return Finding("unreadable_values", "warning", message, (name,))
