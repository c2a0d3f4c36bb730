"""The audit's verdict."""

from dataclasses import replace
from datetime import UTC, date, datetime

from whybox.audit import judge as judges
from whybox.audit.judge import Audit, Version
from whybox.config import Config
from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.models.candidates import candidates_from
from whybox.storage.record import Record
from whybox.tasks.outcome import Outcome, data_record, extended
from whybox.tasks.stage import log, stage
from whybox.trees import threads


def today() -> date:
    return datetime.now(UTC).date()


@stage
def judge(config: Config, outcome: Outcome, dataset: Dataset, champion: Version | None) -> Outcome:
    """The outcome with its verdict. Data that was too broken to train on fails."""
    if outcome.split is None or outcome.reference is None:
        return replace(outcome, record=replace(outcome.record, verdict="fail"))
    log.info("Judging it against %s", champion.label if champion else "the policy alone")
    champion, findings = _with_secrets(champion, config, dataset) if champion else (None, [])
    audit = judges.judge(
        champion,
        Version("this version", outcome.model, outcome.reference),
        data=dataset,
        held_out=outcome.split.held_out,
        train=outcome.split.train,
        policy=config.audit,
        today=today(),
        threads=threads.count(),
    )
    return replace(outcome, record=_with_audit(extended(outcome.record, {}, findings), audit))


def _with_secrets(champion: Version, config: Config, dataset: Dataset) -> tuple[Version, list[Finding]]:
    """The champion, ready to be refitted. It was stored without its secrets, so today's config lends them."""
    candidate, findings = champion.reference.candidate, []
    if candidate is None:
        return champion, []
    namesakes = [
        model for model in config.models if (model.estimator or model.name) in (candidate.estimator, candidate.name)
    ]
    lent = candidates_from(namesakes, dataset.schema.task, config.seed)[-1].secrets
    try:
        candidate = candidate.with_secrets(lent)
    except InputError as error:
        message = f"The champion could not be refitted to the new data, so effects have wider limits. {error}"
        candidate, findings = None, [Finding("champion_not_refitted", "note", message)]
    return replace(champion, reference=replace(champion.reference, candidate=candidate)), findings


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
        today=today(),
        threads=threads.count(),
    )
    return _with_audit(replace(data_record(config, dataset), metric=champion.reference.metric), audit)


def _with_audit(record: Record, audit: Audit) -> Record:
    return extended(record, {"audit": audit}, list(audit.findings), verdict=audit.verdict)
