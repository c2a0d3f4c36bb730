"""`monitor`: streaming a batch of rows past a stored version, and recording what it shows."""

import logging
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from whybox.audit.batches import MIN_BATCH_ROWS
from whybox.audit.context import Version
from whybox.audit.settings import AuditSettings
from whybox.config import Config
from whybox.core.errors import InputError
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import MonitorSummary, ShiftSummary
from whybox.data.files import SHARE_ADVICE
from whybox.data.partitions import Partition
from whybox.data.settings import ReadSettings, Source
from whybox.data.sources import describe
from whybox.data.streaming import RowStream
from whybox.monitor.shift import Shift
from whybox.monitor.watch import Watched, watch
from whybox.pipeline.active_run import ActiveRun
from whybox.pipeline.judging import today
from whybox.pipeline.outputs import OptionalPath
from whybox.pipeline.runner import Runner
from whybox.pipeline.spreading import Seen, list_partitions, out_of_reach, over_partitions
from whybox.report.monitoring import monitor_html
from whybox.storage.summary import finding_summary, plain, to_json
from whybox.system.secrets import redact
from whybox.system.versions import __version__
from whybox.tracking import batches, runs
from whybox.tracking.batches import Monitored
from whybox.tracking.loading import model_tag, require_version, with_reference_rows
from whybox.tracking.model_uris import locate
from whybox.tracking.results import SUMMARY, read_summary, require_results

log = logging.getLogger("whybox")


@dataclass(frozen=True, repr=False)
class WatchedBatch:
    monitored: Monitored
    model_uri: str
    watched: Watched
    inputs: str  # a digest of all that the answers rest on


def watch_batch(
    model_uri: str, rows: Source, config: Config | None, reference_rows: str | None, runner: Runner
) -> WatchedBatch:
    """Of the config, only `read`, `audit` and `reference_rows` count."""
    read, policy = (config.read, config.audit) if config else (None, AuditSettings())
    reference_rows = reference_rows or (config.reference_rows if config else None)
    monitored, uri, version = runner.run(monitored_version, model_uri, reference_rows, read)
    log.info("Reading %s", describe(rows))
    stream = RowStream(version.reference.schema, read, to_judge=True)
    parts, found = runner.run(list_partitions, rows, stream)
    if problem := out_of_reach(parts, runner):
        log.warning("%s So this machine reads the rows alone. %s", problem, SHARE_ADVICE)
    seen, _ = over_partitions(sample_partition, stream, parts, Runner() if problem else runner)
    found += seen.stream.findings(rows)
    sample = seen.sampler.sample()
    if sample.rows < MIN_BATCH_ROWS:
        raise InputError(
            f"{describe(rows)} has {sample.rows} row(s), and under {MIN_BATCH_ROWS} cannot be judged. "
            "Let more come together."
        )
    log.info("Judging %s rows for %s", f"{sample.rows:,}", version.label)
    watched = runner.run(watch, version, sample, found, policy, today())
    codes = [(finding.code, finding.severity, finding.features) for finding in watched.findings]
    inputs = sha256(repr((sample.labels_fingerprint, codes, __version__)).encode()).hexdigest()
    return WatchedBatch(monitored, redact(uri), watched, inputs)


def monitored_version(
    model_uri: str, reference_rows: str | None, read: ReadSettings | None
) -> tuple[Monitored, str, Version]:
    address = locate(model_uri)
    entry = address.entry
    uri = entry.uri if entry else model_uri  # an alias may move meanwhile
    version = with_reference_rows(require_version(uri), reference_rows, read)
    if entry:
        return Monitored(entry.name, f"{entry.version}-{entry.created}", entry), uri, version
    return Monitored(require_results(address).read(SUMMARY)["name"], model_tag(uri)[runs.MODEL], None), uri, version


def sample_partition(stream: RowStream, partition: Partition) -> tuple[Seen, None]:
    seen = Seen(stream)
    for _ in seen.blocks(partition):
        pass
    return seen, None


def same_batch(batch: WatchedBatch, out: OptionalPath) -> MonitorSummary | None:
    """The last batch's summary, if this is that batch again, with the same labels and findings."""
    run_id = batches.same_batch(batch.monitored, batch.inputs)
    if run_id is None:
        return None
    summary = summary_of(batch, run_id, read_summary(run_id)["report"])
    if out:
        _write(batch, summary, Path(out), "monitor.html", "monitor.json")
    return summary


def publish_batch(batch: WatchedBatch, active: ActiveRun, out: OptionalPath) -> MonitorSummary:
    run, runner = active.run, active.runner
    summary = summary_of(batch, run.id, run.report)
    runner.run(batches.log_batch, run, batch.monitored, batch.watched)
    with TemporaryDirectory() as scratch:
        _write(batch, summary, Path(scratch), "report.html", SUMMARY)
        runner.run(runs.upload, run, Path(scratch))
    if batch.monitored.entry:
        runner.run(batches.link_batch, batch.monitored.entry, run, batch.watched.verdict)
    if batch.watched.verdict == "fail":
        active.status = "FAILED"
    active.tags[batches.INPUTS] = batch.inputs  # only as the run ends, so that one that broke off is made again
    if out:
        _write(batch, summary, Path(out), "monitor.html", "monitor.json")
    return summary


def _write(batch: WatchedBatch, summary: MonitorSummary, folder: Path, page: str, json: str) -> None:
    over_time = batches.batches_of(batch.monitored, batch.watched)
    (folder / page).write_text(monitor_html(batch.monitored.name, batch.model_uri, batch.watched, over_time), "utf-8")
    (folder / json).write_text(to_json(summary), "utf-8")


def summary_of(batch: WatchedBatch, run_id: str, report: str | None) -> MonitorSummary:
    watched, entry = batch.watched, batch.monitored.entry
    metric = watched.metric.name
    scores = plain({kind: {name: asdict(one) for name, one in own.items()} for kind, own in watched.scores.items()})
    return {
        "format_version": FORMAT_VERSION,
        "name": batch.monitored.name,
        "version": entry.version if entry else None,
        "model_uri": batch.model_uri,
        "run_id": run_id,
        "report": report,
        "rows": watched.rows,
        "labelled_rows": watched.labelled,
        "period": None if watched.end is None else watched.period,
        "verdict": watched.verdict,
        "findings": [finding_summary(finding) for finding in watched.findings],
        "metric": metric,
        "holdout": plain({metric: watched.held_out}),
        "estimated": scores["estimated"],
        "real": scores["real"],
        "shift": _shift_summary(watched.shift) if watched.shift else None,
        "notes": [*watched.audit.notes, *watched.caveats],
    }


def _shift_summary(shift: Shift) -> ShiftSummary:
    return {
        "output": shift.output,
        "scale": shift.scale,
        "method": shift.method,
        "rows": shift.rows,
        "before": shift.before,
        "after": shift.after,
        "change": shift.after - shift.before,
        "parts": plain(shift.table.to_dict("records")),
    }
