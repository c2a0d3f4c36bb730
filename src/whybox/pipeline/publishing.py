"""Storing a run: the artifacts first and the version last, so that no version lacks its explanation."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from whybox.core.findings import Finding
from whybox.core.summary_types import Summary
from whybox.pipeline.active_run import ActiveRun
from whybox.pipeline.outputs import OptionalPath, copy_artifacts
from whybox.pipeline.runner import Runner
from whybox.pipeline.state import RunState
from whybox.privacy.results import record_without_rows, reference_without_rows
from whybox.report.artifacts import write_artifacts
from whybox.report.markdown import version_description
from whybox.storage import archive
from whybox.storage.record import Record
from whybox.storage.summary import finding_summary, summary_of, to_json
from whybox.system.secrets import redact
from whybox.tracking import promotion, registry, runs
from whybox.tracking.location import tracking_uri
from whybox.tracking.packaging import save_model
from whybox.tracking.registry import Entry
from whybox.tracking.results import INPUTS, RECORD, REFERENCE, SUMMARY

log = logging.getLogger("whybox")


def publish(
    state: RunState, active: ActiveRun, out: OptionalPath, champion: Entry | None = None, promote: bool = False
) -> Summary:
    """Store a run, register its model, and promote that if asked and it passed."""
    record = state.record
    try:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if state.valid:
                _save_model(state, folder / "model")
            summary = _store(state, active, folder)
            if state.valid:
                entry = active.runner.run(registry.register, record.name, active.run, *_version_page(record, active))
                log.info("Registered %s", entry.uri)
                summary["version"], summary["model_uri"] = entry.version, entry.uri
                if record.verdict:
                    summary = _promoted(summary, active, entry, champion, promote and record.verdict == "pass")
            _finish(active, summary, folder, out)
    except BaseException as error:
        if state.checkpoints:
            error.add_note("The training is kept in WHYBOX_HOME: the same command again goes on from it.")
        raise
    if state.checkpoints:
        state.checkpoints.clear()
    return summary


def publish_explanation(state: RunState, active: ActiveRun, uri: str, out: OptionalPath) -> Summary:
    """Store the explanation of an existing model, and link it to the version unless that has whybox's own.

    An earlier verdict stands, unless the model now fails.
    """
    entry = registry.resolve(uri)
    with TemporaryDirectory() as scratch:
        summary = _store(state, active, Path(scratch))
        summary["version"], summary["model_uri"] = entry.version if entry else None, uri
        if state.valid and entry and state.inputs:
            tags, description = _version_page(state.record, active)
            tags[registry.VERDICT] = state.record.verdict or entry.verdict or tags[registry.VERDICT]
            active.runner.run(registry.attach, entry, active.run, tags, description)
        _finish(active, summary, Path(scratch), out)
    return summary


def publish_verdict(
    state: RunState, active: ActiveRun, entry: Entry, out: OptionalPath, champion: Entry | None, promote: bool
) -> Summary:
    """Store an existing version's results with their new verdict, link them to it, and promote it if asked."""
    with TemporaryDirectory() as scratch:
        summary = _store(state, active, Path(scratch))
        summary["version"], summary["model_uri"] = entry.version, entry.uri
        if state.reference:
            active.runner.run(registry.attach, entry, active.run, *_version_page(state.record, active))
        else:  # the data was too broken to explain it on, so an earlier explanation stays
            active.runner.run(registry.set_tags, entry, {registry.VERDICT: "fail"})
        summary = _promoted(summary, active, entry, champion, promote and state.record.verdict == "pass")
        _finish(active, summary, Path(scratch), out)
    return summary


def write_locally(state: RunState, runner: Runner, out: OptionalPath) -> Summary:
    """Store nothing in MLflow."""
    state = _storable(state)
    summary = summary_of(state.record)
    if out:
        summary["report"] = str(Path(out, "report.html").resolve())
        with TemporaryDirectory() as scratch:
            runner.run(write_files, state, summary, Path(scratch))
            copy_artifacts(Path(scratch), Path(out))
    return summary


def write_files(state: RunState, summary: Summary, folder: Path) -> None:
    write_artifacts(state.record, folder)
    archive.save(state.record, folder / RECORD)
    if reference := state.reference:
        candidate = reference.candidate and replace(reference.candidate, secrets={})
        archive.save(replace(reference, candidate=candidate), folder / REFERENCE)
        if state.inputs:
            archive.save(state.inputs, folder / INPUTS)
    (folder / "config.yaml").write_text(state.record.config, "utf-8")
    (folder / SUMMARY).write_text(to_json(summary), "utf-8")


def _save_model(state: RunState, folder: Path) -> None:
    if state.model_folder:
        shutil.copytree(state.model_folder, folder)
        return
    assert state.split
    assert state.choice
    assert state.reference
    background = state.reference.background if state.config.store_rows else None
    options = {"twin": state.twin, "background": background, "wordings": state.reference.wordings}
    save_model(state.model, state.split.train, folder, state.choice.winner.secrets, **options)


def _storable(state: RunState) -> RunState:
    if state.config.store_rows:
        return state
    reference = state.reference and reference_without_rows(state.reference)
    return replace(state, record=record_without_rows(state.record), reference=reference)


def _store(state: RunState, active: ActiveRun, folder: Path) -> Summary:
    """Write the artifacts into `folder`, and log them to the run."""
    state, run, runner = _storable(state), active.run, active.runner
    summary = summary_of(state.record) | {
        "run_id": run.id,
        "tracking_uri": redact(tracking_uri()),
        "report": run.report,
    }
    log.info("Writing the report")
    runner.run(write_files, state, summary, folder)
    log.info("Logging to MLflow")
    runner.run(runs.log_record, run, state.record)
    runner.run(runs.upload, run, folder)
    if not state.valid:
        active.status = "FAILED"
    return summary


def _finish(active: ActiveRun, summary: Summary, folder: Path, out: OptionalPath) -> None:
    """Store the summary again, now that it names the version, and make the local copy."""
    (folder / SUMMARY).write_text(to_json(summary), "utf-8")
    active.runner.run(runs.upload, active.run, folder / SUMMARY)
    if out:
        copy_artifacts(folder, Path(out))


def _promoted(summary: Summary, active: ActiveRun, entry: Entry, champion: Entry | None, promote: bool) -> Summary:
    moved = promote and active.runner.run(promotion.promote_over, entry, champion)
    if promote and not moved:
        message = (
            f"@champion moved while this audit ran, so version {entry.version} was not promoted. "
            "Audit again to judge against the new champion."
        )
        summary["findings"].insert(0, finding_summary(Finding("champion_changed", "warning", message)))
    return summary | {"champion": champion.version if champion else None, "promoted": moved}


def _version_page(record: Record, active: ActiveRun) -> tuple[dict[str, str], str]:
    """The tags that people filter versions by, and the description."""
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
    named = {f"whybox.{key}": str(value)[:1000] for key, value in tags.items() if value is not None}
    return named, version_description(record, active.run.id, active.run.report_path)
