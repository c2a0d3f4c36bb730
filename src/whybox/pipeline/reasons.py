"""`why`: streaming a file of rows through a stored version, for each row's prediction and reasons."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from whybox.audit.batches import MIN_BATCH_ROWS
from whybox.audit.settings import AuditSettings
from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import WhySummary
from whybox.data.settings import ReadSettings, Source
from whybox.data.streaming import RowBlock, stream_rows
from whybox.explain.local.reasons import reasons, with_keys
from whybox.explain.run.context import LazyAdapter
from whybox.explain.wording import Wording
from whybox.monitor.sample import Sampler
from whybox.monitor.soundness import soundness
from whybox.pipeline.judging import today
from whybox.pipeline.row_changes import RowChanges
from whybox.pipeline.runner import Runner, Shared
from whybox.report.escaping import spreadsheet_text
from whybox.storage.summary import finding_summary
from whybox.system.folders import is_writable, scratch_folder
from whybox.tracking.loading import require_version, with_reference_rows
from whybox.tracking.store import require_answer

log = logging.getLogger("whybox")

OUT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def reasons_block(
    model: Shared[LazyAdapter], block: RowBlock, top: int, wordings: Mapping[str, Wording], changes: RowChanges | None
) -> pd.DataFrame:
    columns = reasons(model.value.adapter, block.X, top, wordings=wordings).columns()
    ids = {} if block.ids is None else {name: column.array for name, column in block.ids.items()}
    if changes:
        columns |= changes.columns(model.value.adapter, block.X)
    return with_keys(columns, ids, block.X.index)


def _reasons_by_block(
    model: LazyAdapter, blocks: Iterable[RowBlock], runner: Runner | None, **options: Any
) -> Iterator[pd.DataFrame]:
    if runner is None:  # each block then has all the cores
        return (reasons_block(Shared(model), block, **options) for block in blocks)
    shared = runner.share(model)
    return runner.map(reasons_block, ({"model": shared, "block": block, **options} for block in blocks), ahead=2)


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
    out = Path(out)
    if out.suffix.lower() not in OUT_SUFFIXES:
        raise InputError(f"--out {str(out)!r} must end in one of {', '.join(OUT_SUFFIXES)}.")
    if out.is_dir() or not is_writable(out.parent):
        raise InputError(f"Cannot write to {str(out)!r}: it is a folder, or in a read-only one. Give another --out.")
    if isinstance(rows, str) and out.resolve() == Path(rows).resolve():
        raise InputError(f"--out would replace the rows in {rows}. Name another file.")
    if (to is not None or fixed) and not counterfactual:
        raise InputError("--to and --fixed belong to --counterfactual. Add that, or leave them out.")
    require_answer()
    version = with_reference_rows(require_version(model_uri), reference_rows, read)
    schema, background = version.reference.schema, version.reference.background
    if background is None:
        raise InputError(
            f"{model_uri} was stored without rows. Name a file like its training data with --reference-rows."
        )
    model = LazyAdapter(version.model, background, schema)
    changes = RowChanges.of(version.reference, to, fixed) if counterfactual else None
    findings: list[Finding] = []
    sampler = Sampler()
    blocks = map(sampler.add, stream_rows(rows, schema, read, findings=findings))
    tables = _reasons_by_block(model, blocks, runner, top=top, wordings=version.reference.wordings, changes=changes)
    out.parent.mkdir(parents=True, exist_ok=True)
    # The long work goes into a file without a name, which the system removes however this process ends.
    with TemporaryFile(dir=out.parent) as draft:
        count = _write(tables, draft, out.suffix.lower())
        draft.seek(0)
        with scratch_folder(out.parent) as aside:
            with (aside / out.name).open("wb") as whole:
                shutil.copyfileobj(draft, whole)
            (aside / out.name).replace(out)
    if count >= MIN_BATCH_ROWS and (audit := soundness(version.reference, sampler.sample(), AuditSettings(), today())):
        findings[:0] = (
            replace(found, severity="warning", message=f"{found.message} `whybox monitor` would fail these rows.")
            for found in audit.findings
            if found.severity == "error"
        )
    return {
        "format_version": FORMAT_VERSION,
        "model_uri": model_uri,
        "rows": count,
        "out": str(out),
        "scale": model.adapter.raw_scale,
        "findings": [finding_summary(finding) for finding in findings],
    }


def _write(tables: Iterable[pd.DataFrame], sink: IO[bytes], kind: str) -> int:
    count, writer = 0, None
    with ExitStack() as stack:
        for table in tables:
            if kind == ".jsonl":
                sink.write(table.to_json(orient="records", lines=True, double_precision=15, date_format="iso").encode())
            else:
                arrow = pa.Table.from_pandas(
                    table if kind == ".parquet" else spreadsheet_text(table), preserve_index=False
                )
                if writer is None:
                    writer, schema = stack.enter_context(_writer(sink, arrow.schema, kind)), arrow.schema
                writer.write_table(arrow.cast(schema))
            count += len(table)
            log.info("Explained %s rows", f"{count:,}")
    return count


def _writer(sink: IO[bytes], schema: pa.Schema, kind: str) -> pyarrow.parquet.ParquetWriter | pyarrow.csv.CSVWriter:
    if kind == ".parquet":
        return pyarrow.parquet.ParquetWriter(sink, schema)
    return pyarrow.csv.CSVWriter(
        sink, schema, write_options=pyarrow.csv.WriteOptions(delimiter="\t" if kind == ".tsv" else ",")
    )
