"""The audit's verdict, and whether an earlier one still stands."""

import hashlib
from dataclasses import replace
from datetime import UTC, date, datetime

import whybox
from whybox.audit import judge as judges
from whybox.audit.judge import Audit, Version
from whybox.config import Config
from whybox.data.dataset import Dataset
from whybox.record import Record
from whybox.summary import Summary
from whybox.tasks.outcome import Outcome, data_record, extended
from whybox.tasks.stage import log, patient_stage, stage
from whybox.tracking import runs, stored
from whybox.tracking.registry import Entry
from whybox.trees import threads


def _today() -> date:
    return datetime.now(UTC).date()


@stage
def judge(config: Config, outcome: Outcome, dataset: Dataset, champion: Version | None) -> Outcome:
    """The outcome with its verdict. Data that was too broken to train on fails."""
    if outcome.split is None or outcome.reference is None:
        return replace(outcome, record=replace(outcome.record, verdict="fail"))
    log.info("Judging it against %s", champion.label if champion else "the policy alone")
    audit = judges.judge(
        champion,
        Version("this version", outcome.model, outcome.reference),
        data=dataset,
        held_out=outcome.split.held_out,
        train=outcome.split.train,
        policy=config.audit,
        today=_today(),
        threads=threads.count(),
    )
    return replace(outcome, record=_with_audit(outcome.record, audit))


@stage
def compare(config: Config, champion: Version, challenger: Version, dataset: Dataset) -> Record:
    log.info("Judging %s against %s", challenger.label, champion.label)
    audit = judges.judge(
        champion,
        challenger,
        data=dataset,
        held_out=dataset,
        train=None,
        policy=config.audit,
        today=_today(),
        threads=threads.count(),
    )
    return _with_audit(replace(data_record(config, dataset), metric=champion.reference.metric), audit)


def _with_audit(record: Record, audit: Audit) -> Record:
    return extended(record, {"audit": audit}, list(audit.findings), verdict=audit.verdict)


def inputs_key(config: Config, dataset: Dataset) -> str:
    """All that a verdict rests on, but for the champion."""
    inputs = dataset.fingerprint, config.to_yaml(), config.audit.active_waivers(_today()), whybox.__version__
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def audit_tags(inputs: str, champion: Entry | None, summary: Summary) -> dict[str, str]:
    return {
        "whybox.verdict": summary["verdict"],
        "whybox.inputs": inputs,
        "whybox.champion": str(champion.version if champion else "none"),
        "whybox.version": str(summary["version"] or "unregistered"),
    }


@patient_stage
def same_audit(name: str, inputs: str, champion: Entry | None) -> Summary | None:
    """The last audit's summary, if it had these inputs and the champion is its champion or its own version."""
    run_id, tags = runs.last_audit(name) or ("", {})
    current = str(champion.version if champion else "none")
    if tags.get("whybox.inputs") != inputs or current not in (tags["whybox.champion"], tags["whybox.version"]):
        return None
    summary: Summary = stored.read(run_id, stored.SUMMARY)
    return summary
