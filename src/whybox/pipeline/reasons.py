"""`why`: streaming rows through a stored version, for each row's prediction and reasons."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from whybox.audit.batches import MIN_BATCH_ROWS
from whybox.audit.context import Version
from whybox.audit.settings import AuditSettings
from whybox.core.errors import InputError, listed
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import WhySummary
from whybox.data.files import SHARE_ADVICE
from whybox.data.partitions import Partition
from whybox.data.settings import ReadSettings, Source
from whybox.data.streaming import RowBlock, RowStream
from whybox.explain.local.reasons import reasons, with_keys
from whybox.explain.run.context import LazyAdapter
from whybox.explain.wording import Wording
from whybox.monitor.soundness import soundness
from whybox.pipeline.judging import today
from whybox.pipeline.parts_folder import PartsFolder
from whybox.pipeline.row_changes import RowChanges
from whybox.pipeline.runner import Runner, Shared
from whybox.pipeline.spreading import Seen, list_partitions, out_of_reach, over_partitions
from whybox.report.escaping import spreadsheet_text
from whybox.storage.summary import finding_summary
from whybox.system.folders import is_writable, scratch_folder
from whybox.system.secrets import redact
from whybox.tracking.loading import require_version, with_reference_rows
from whybox.tracking.store import require_answer

log = logging.getLogger("whybox")

OUT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_FILE_ADVICE = "Or give --out a single file, which this machine writes."

type Explain = Callable[[Iterable[RowBlock]], Iterator[pd.DataFrame]]


class Explaining:
    """How rows become a table of reasons. Each worker builds its own adapter, once."""

    def __init__(
        self, model: LazyAdapter, top: int, wordings: Mapping[str, Wording], changes: RowChanges | None
    ) -> None:
        self.model, self.top, self.wordings, self.changes = model, top, wordings, changes


def reasons_block(how: Shared[Explaining], block: RowBlock) -> pd.DataFrame:
    own, adapter = how.value, how.value.model.adapter
    columns = reasons(adapter, block.X, own.top, wordings=own.wordings).columns()
    ids = {} if block.ids is None else {name: column.array for name, column in block.ids.items()}
    if own.changes:
        columns |= own.changes.columns(adapter, block.X)
    return with_keys(columns, ids, block.X.index)


def write_reasons(
    model_uri: str,
    rows: Source,
    out: str | Path,
    top: int = 3,
    reference_rows: str | None = None,
    read: ReadSettings | None = None,
    runner: Runner | None = None,
    counterfactual: bool = False,
    to: str | None = None,
    fixed: Sequence[str] = (),
) -> WhySummary:
    """`out` appears only once it is whole."""
    target, steps = _target(str(out), rows), runner or Runner()
    if (to is not None or fixed) and not counterfactual:
        raise InputError("--to and --fixed belong to --counterfactual. Add that, or leave them out.")
    if isinstance(target, PartsFolder):
        steps.run(PartsFolder.old_files, target)
    require_answer()
    version = steps.run(explained_version, model_uri, reference_rows, read)
    reference = version.reference
    assert reference.background is not None
    model = LazyAdapter(version.model, reference.background, reference.schema)
    how = Explaining(model, top, reference.wordings, RowChanges.of(reference, to, fixed) if counterfactual else None)
    stream = RowStream(reference.schema, read)
    parts, findings = steps.run(list_partitions, rows, stream)
    shared = steps.share(how)
    if isinstance(target, PartsFolder):
        seen = _write_folder(rows, stream, parts, shared, target, steps)
    else:
        seen = steps.run(write_file, rows, stream, parts, _by_block(shared, runner), target)
    findings += seen.stream.findings(rows)
    sample = seen.sampler.sample()
    if sample.rows >= MIN_BATCH_ROWS and (audit := soundness(reference, sample, AuditSettings(), today())):
        findings[:0] = (
            replace(found, severity="warning", message=f"{found.message} `whybox monitor` would fail these rows.")
            for found in audit.findings
            if found.severity == "error"
        )
    return {
        "format_version": FORMAT_VERSION,
        "model_uri": model_uri,
        "rows": sample.rows,
        "out": target.name if isinstance(target, PartsFolder) else str(target),
        "scale": model.adapter.raw_scale,
        "findings": [finding_summary(finding) for finding in findings],
    }


def _target(out: str, rows: Source) -> Path | PartsFolder:
    path = Path(out)
    if out.endswith(("/", os.sep)) or not path.suffix:
        return PartsFolder(out)
    if "://" in out:
        raise InputError(f"--out {redact(out)!r} is a URL, so it must name a folder. End it with /.")
    if path.suffix.lower() not in OUT_SUFFIXES:
        raise InputError(f"--out {out!r} must end in one of {', '.join(OUT_SUFFIXES)}, or in / for a folder.")
    if path.is_dir() or not is_writable(path.parent):
        raise InputError(f"Cannot write to {out!r}: it is a folder, or in a read-only one. Give another --out.")
    if isinstance(rows, str) and path.resolve() == Path(rows).resolve():
        raise InputError(f"--out would replace the rows in {rows}. Name another file.")
    return path


def explained_version(model_uri: str, reference_rows: str | None, read: ReadSettings | None) -> Version:
    version = with_reference_rows(require_version(model_uri), reference_rows, read)
    if version.reference.background is None:
        raise InputError(
            f"{model_uri} was stored without rows. Name a file like its training data with --reference-rows."
        )
    return version


def write_file(rows: Source, stream: RowStream, parts: list[Partition], explain: Explain, out: Path) -> Seen:
    """One file has one writer, so the rows pass through this process, and workers only explain them."""
    seen = Seen(stream)
    blocks = (block for part in parts for block in _blocks(seen, replace(part, start=seen.stream.end)))
    out.parent.mkdir(parents=True, exist_ok=True)
    # The long work goes into a file without a name, which the system removes however this process ends.
    with TemporaryFile(dir=out.parent) as draft:
        _write(_logged(explain(blocks)), draft, out.suffix.lower(), seen.stream)
        seen.stream.require_rows(rows)
        draft.seek(0)
        with scratch_folder(out.parent) as aside:
            with (aside / out.name).open("wb") as whole:
                shutil.copyfileobj(draft, whole)
            (aside / out.name).replace(out)
    return seen


def _blocks(seen: Seen, partition: Partition) -> Iterator[RowBlock]:
    for block in seen.blocks(partition):
        if differing := set(seen.stream.id_types or ()).symmetric_difference(() if block.ids is None else block.ids):
            raise InputError(
                f"{partition.name} and the rows before it differ in having the id {listed(sorted(differing))}. "
                "Give all rows their id, or none."
            )
        yield block


def _by_block(how: Shared[Explaining], runner: Runner | None) -> Explain:
    if runner is None:  # each block then has all the cores
        return lambda blocks: (reasons_block(how, block) for block in blocks)
    return lambda blocks: runner.map(reasons_block, ({"how": how, "block": block} for block in blocks), ahead=2)


def _logged(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    count = 0
    for table in tables:
        yield table
        count += len(table)
        log.info("Explained %s rows", f"{count:,}")


def _write_folder(
    rows: Source, stream: RowStream, parts: list[Partition], how: Shared[Explaining], out: PartsFolder, runner: Runner
) -> Seen:
    if problem := out_of_reach(parts, runner):
        raise InputError(f"{problem} {SHARE_ADVICE} {_FILE_ADVICE}")
    with out.drafting():
        if out.is_local and runner.unseen([out.drafts]):
            raise InputError(
                f"A Dask worker cannot see {out.path}, a path on this machine. {SHARE_ADVICE} {_FILE_ADVICE}"
            )
        seen, drafts = over_partitions(write_part, stream, parts, runner, how=how, out=out)
        seen.stream.require_rows(rows)
        runner.run(PartsFolder.publish, out, [draft for draft in drafts if draft])
    return seen


def write_part(
    stream: RowStream, partition: Partition, how: Shared[Explaining], out: PartsFolder
) -> tuple[Seen, str | None]:
    """Gives the draft's path, unless the partition has no rows."""
    seen = Seen(stream)
    with out.new_draft() as (path, sink):
        _write(_by_block(how, None)(_blocks(seen, partition)), sink, ".parquet", seen.stream)
    return seen, path if seen.stream.tally.rows else None


def _write(tables: Iterable[pd.DataFrame], sink: IO[bytes], kind: str, stream: RowStream) -> None:
    writer = None
    with ExitStack() as stack:
        for table in tables:
            if kind == ".jsonl":
                sink.write(table.to_json(orient="records", lines=True, double_precision=15, date_format="iso").encode())
                continue
            arrow = pa.Table.from_pandas(table if kind == ".parquet" else spreadsheet_text(table), preserve_index=False)
            if writer is None:
                schema = arrow.schema
                if kind == ".parquet":  # the parts of a folder must agree in their types
                    schema = schema.remove_metadata()
                    for place, id_type in enumerate((stream.id_types or {}).values()):
                        schema = schema.set(place, schema.field(place).with_type(id_type))
                writer = stack.enter_context(_writer(sink, schema, kind))
            writer.write_table(arrow.cast(schema))


def _writer(sink: IO[bytes], schema: pa.Schema, kind: str) -> pyarrow.parquet.ParquetWriter | pyarrow.csv.CSVWriter:
    if kind == ".parquet":
        return pyarrow.parquet.ParquetWriter(sink, schema)
    return pyarrow.csv.CSVWriter(
        sink, schema, write_options=pyarrow.csv.WriteOptions(delimiter="\t" if kind == ".tsv" else ",")
    )
