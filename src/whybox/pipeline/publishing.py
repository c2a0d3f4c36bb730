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
from whybox.report.markdown import run_description, version_description
from whybox.report.sentences import ranked_units
from whybox.storage import archive
from whybox.storage.record import Record
from whybox.storage.summary import finding_summary, summary_of, to_json
from whybox.system.secrets import redact
from whybox.tracking import cards, promotion, registry, runs
from whybox.tracking.location import tracking_uri
from whybox.tracking.packaging import save_model
from whybox.tracking.registry import Entry
from whybox.tracking.results import INPUTS, RECORD, REFERENCE, SUMMARY

# MLflow's list of versions gives each tag a line, so a version has only these. Its run has them all.
VERSION_TAGS = (registry.VERDICT, "whybox.metric", "whybox.score")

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
            summary, entry = _store(state, active, folder), None
            if state.valid:
                entry = active.runner.run(registry.register, record.name, active.run, *_version_page(record, active))
                log.info("Registered %s", entry.uri)
                summary["version"], summary["model_uri"] = entry.version, entry.uri
                if record.verdict:
                    summary = _promoted(summary, active, entry, champion, promote and record.verdict == "pass")
            _finish(record, active, summary, entry, folder, out)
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
            tags, description = _version_page(state.record, active, entry)
            tags[registry.VERDICT] = state.record.verdict or entry.verdict or tags[registry.VERDICT]
            active.runner.run(registry.attach, entry, active.run, tags, description)
        _finish(state.record, active, summary, entry or redact(uri), Path(scratch), out)
    return summary


def publish_verdict(
    state: RunState, active: ActiveRun, entry: Entry, out: OptionalPath, champion: Entry | None, promote: bool
) -> Summary:
    """Store an existing version's results with their new verdict, link them to it, and promote it if asked."""
    with TemporaryDirectory() as scratch:
        summary = _store(state, active, Path(scratch))
        summary["version"], summary["model_uri"] = entry.version, entry.uri
        if state.reference:
            active.runner.run(registry.attach, entry, active.run, *_version_page(state.record, active, entry))
        else:  # the data was too broken to explain it on, so an earlier explanation stays
            active.runner.run(registry.set_tags, entry, {registry.VERDICT: "fail"})
        summary = _promoted(summary, active, entry, champion, promote and state.record.verdict == "pass")
        _finish(state.record, active, summary, entry, Path(scratch), out)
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
    if not state.valid or state.record.verdict == "fail":
        active.status = "FAILED"
    return summary


def _finish(
    record: Record, active: ActiveRun, summary: Summary, model: Entry | str | None, folder: Path, out: OptionalPath
) -> None:
    """Store the report and the summary again, now that they can name the version, and make the local copy."""
    if model:
        active.runner.run(cards.complete_card, active.run, folder / runs.REPORT, model)
    name = model.name if isinstance(model, Entry) else None
    active.tags |= _facts(record) | {
        runs.NAME: _run_name(record, summary),
        runs.DESCRIPTION: run_description(record, active.run.report_path, name, summary["version"]),
    }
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


def _run_name(record: Record, summary: Summary) -> str:
    if record.winner is None:
        outcome = "validation failed"
    elif record.verdict:
        outcome = "audit passed" if record.verdict == "pass" else "audit failed"
    else:  # a model that this run did not train may have a verdict from another
        outcome = "not audited" if "leaderboard" in record.results else "explained"
    return f"v{summary['version']}: {outcome}" if summary["version"] else f"no version: {outcome}"


def _version_page(record: Record, active: ActiveRun, entry: Entry | None = None) -> tuple[dict[str, str], str]:
    """The tags and the description. Further tags that an earlier release gave the `entry` are kept true."""
    facts = {registry.VERDICT: record.verdict or "unaudited"} | _facts(record)
    tags = {key: value for key, value in facts.items() if key in VERSION_TAGS or (entry and key in entry.tags)}
    return tags, version_description(record, active.run.id, active.run.report_path)


def _facts(record: Record) -> dict[str, str]:
    """The tags that people filter runs by."""
    main = ranked_units(record)["members"].iloc[0][0] if record.beats_baseline else None
    score = (record.holdout or {}).get(str(record.metric))
    tags = {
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
