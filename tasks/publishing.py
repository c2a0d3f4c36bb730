"""Storing an outcome: the artifacts first and the version last, so that no version lacks its explanation."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from whybox.config import Config
from whybox.core.findings import Finding
from whybox.privacy.results import record_without_rows, reference_without_rows
from whybox.report.artifacts import write_artifacts
from whybox.report.markdown import version_description
from whybox.storage import archive
from whybox.storage.record import Record
from whybox.storage.summary import Summary, add_finding, summary_of, to_json
from whybox.system.secrets import redact
from whybox.tasks.attempt import Attempt
from whybox.tasks.outcome import Outcome
from whybox.tasks.outputs import copy_artifacts
from whybox.tasks.stage import log, patient_stage, stage
from whybox.tracking import promotion, registry, runs
from whybox.tracking.location import tracking_uri
from whybox.tracking.packaging import save_model
from whybox.tracking.registry import Entry
from whybox.tracking.stored import INPUTS, RECORD, REFERENCE, SUMMARY

CHECKED_ROWS = 256  # on which a model shows whether it needs its secrets

log_record = patient_stage(runs.log_record)
upload = patient_stage(runs.upload)
register = patient_stage(registry.register)
attach = patient_stage(registry.attach)
promote_over = patient_stage(promotion.promote_over)


def publish(
    config: Config,
    attempt: Attempt,
    outcome: Outcome,
    out: str | Path | None,
    champion: Entry | None = None,
    promote: bool = False,
) -> Summary:
    """Store a training run, register its model, and promote that if asked and it passed."""
    try:
        with TemporaryDirectory() as scratch:
            folder, record = Path(scratch), outcome.record
            if outcome.model is not None:
                _save_model(outcome, folder / "model")
            summary = store(config, attempt, outcome, folder)
            if outcome.model is None:
                attempt.status = "FAILED"
            else:
                entry = register(record.name, attempt.run, version_tags(record), description(record, attempt))
                log.info("Registered %s", entry.uri)
                summary |= {"version": entry.version, "model_uri": entry.uri}
                if record.verdict:
                    summary = _promoted(summary, entry, champion, promote and record.verdict == "pass")
            summary = finish(attempt, summary, folder, out)
    except BaseException as error:
        if outcome.checkpoints:
            error.add_note("The training is kept in WHYBOX_HOME: the same command again goes on from it.")
        raise
    if outcome.checkpoints:
        outcome.checkpoints.clear()
    return summary


def _save_model(outcome: Outcome, folder: Path) -> None:
    winner = outcome.reference and outcome.reference.candidate
    assert winner is not None
    assert outcome.split is not None
    train, secrets = outcome.split.train, winner.secrets
    save_model(outcome.model, outcome.record.schema, folder, train.headers, secrets, train.X[:CHECKED_ROWS])


def publish_explanation(
    config: Config, attempt: Attempt, outcome: Outcome, uri: str, out: str | Path | None
) -> Summary:
    """Store the explanation of an existing model, and link it to the version unless that has whybox's own."""
    entry = registry.resolve(uri)
    with TemporaryDirectory() as scratch:
        summary = store(config, attempt, outcome, Path(scratch))
        summary |= {"version": entry and entry.version, "model_uri": uri}
        if outcome.model is None:
            attempt.status = "FAILED"
        elif entry and outcome.inputs:
            attach(entry, attempt.run, version_tags(outcome.record), description(outcome.record, attempt))
        return finish(attempt, summary, Path(scratch), out)


def store(config: Config, attempt: Attempt, outcome: Outcome, folder: Path) -> Summary:
    """Write the artifacts into `folder`, and log them to the run."""
    if not config.store_rows:
        reference = outcome.reference and reference_without_rows(outcome.reference)
        outcome = replace(outcome, record=record_without_rows(outcome.record), reference=reference)
    run = attempt.run
    summary = summary_of(outcome.record)
    summary |= {"run_id": run.id, "tracking_uri": redact(tracking_uri()), "report": run.report}
    log.info("Writing the report")
    write_files(outcome, summary, folder)
    log.info("Logging to MLflow")
    log_record(run, outcome.record)
    upload(run, folder)
    return summary


def finish(attempt: Attempt, summary: Summary, folder: Path, out: str | Path | None) -> Summary:
    """Store the summary again, now that it names the version, and make the local copy."""
    (folder / SUMMARY).write_text(to_json(summary), "utf-8")
    upload(attempt.run, folder / SUMMARY)
    if out:
        copy_artifacts(folder, Path(out))
    return summary


def write_locally(config: Config, record: Record, out: str | Path | None) -> Summary:
    record = record if config.store_rows else record_without_rows(record)
    summary = summary_of(record)
    if out:
        summary["report"] = str(Path(out, "report.html").resolve())
        with TemporaryDirectory() as scratch:
            write_files(Outcome(record), summary, Path(scratch))
            copy_artifacts(Path(scratch), Path(out))
    return summary


@stage
def write_files(outcome: Outcome, summary: Summary, folder: Path) -> None:
    write_artifacts(outcome.record, folder)
    archive.save(outcome.record, folder / RECORD)
    if reference := outcome.reference:
        candidate = reference.candidate and replace(reference.candidate, secrets={})
        archive.save(replace(reference, candidate=candidate), folder / REFERENCE)
    if outcome.inputs:
        archive.save(outcome.inputs, folder / INPUTS)
    (folder / "config.yaml").write_text(outcome.record.config, "utf-8")
    (folder / SUMMARY).write_text(to_json(summary), "utf-8")


def _promoted(summary: Summary, entry: Entry, champion: Entry | None, promote: bool) -> Summary:
    moved = promote and promote_over(entry, champion)
    if promote and not moved:
        message = (
            f"@champion moved while this audit ran, so version {entry.version} was not promoted. "
            "Audit again to judge against the new champion."
        )
        summary = add_finding(summary, Finding("champion_changed", "warning", message))
    return summary | {"champion": champion and champion.version, "promoted": moved}


def description(record: Record, attempt: Attempt) -> str:
    return version_description(record, attempt.run.id, attempt.run.report_path)


def version_tags(record: Record) -> dict[str, str]:
    """What people filter versions by."""
    main = record["importance"].frame()["feature"].iloc[0] if record.beats_baseline else None
    score = (record.holdout or {}).get(str(record.metric))
    tags = {
        "verdict": record.verdict or "unaudited",
        "task": record.schema.task,
        "winner": record.winner,
        "metric": record.metric,
        "score": None if score is None else f"{score:.6g}",
        "beats_baseline": str(record.beats_baseline).lower(),
        "main_feature": main,
        "warnings": sum(finding.severity == "warning" for finding in record.findings),
        "fingerprint": record.provenance["fingerprint"],
    }
    return {f"whybox.{key}": str(value)[:1000] for key, value in tags.items() if value is not None}
