"""The audit's verdict."""

import logging
from dataclasses import replace
from datetime import UTC, date, datetime

from whybox.audit import judge as judges
from whybox.audit.judge import Version
from whybox.core.errors import InputError
from whybox.core.findings import Finding
from whybox.data.dataset import Dataset
from whybox.models.candidates import candidates_from
from whybox.pipeline.state import RunState
from whybox.trees import threads

log = logging.getLogger("whybox")


def today() -> date:
    return datetime.now(UTC).date()


def judge(state: RunState, champion: Version | None) -> RunState:
    """Judge the model that this run has explained. Data that was too broken for that fails."""
    if state.split is None or state.reference is None:
        return state.recording({}, [], verdict="fail")
    log.info("Judging it against %s", champion.label if champion else "the policy alone")
    champion, findings = with_secrets(champion, state) if champion else (None, [])
    challenger = state.version()
    if champion and state.reference.history:  # so that the history outgrows a rolling window
        history = state.reference.history.after(champion.reference.history)
        state = replace(state, reference=replace(state.reference, history=history))
    assert state.split
    train = state.split.train if state.is_own_data else None
    return audited(state.recording({}, findings), champion, challenger, state.split.held_out, train)


def check_policy(state: RunState) -> RunState:
    """Breaking the policy fails a model. Meeting it is no audit, and so no pass."""
    if state.split is None or state.reference is None or not state.config.audit.has_policy:
        return state
    state = audited(state, None, state.version(), state.split.held_out, None, policy_only=True)
    return state if state.record.verdict == "fail" else state.recording({}, [], verdict=None)


def compare(state: RunState, champion: Version, challenger: Version) -> RunState:
    """Judge one existing model against another, on all of the data."""
    log.info("Judging %s against %s", challenger.label, champion.label)
    return audited(state.recording({}, [], metric=champion.reference.metric), champion, challenger, state.dataset, None)


def audited(
    state: RunState,
    champion: Version | None,
    challenger: Version,
    held_out: Dataset,
    train: Dataset | None,
    *,
    policy_only: bool = False,
) -> RunState:
    if train and champion and champion.twin:  # its recipe, where that stands in for it, learns from every row too
        train = state.dataset
    audit = judges.judge(
        champion,
        challenger,
        data=state.dataset,
        held_out=held_out,
        train=train,
        policy=state.config.audit,
        today=today(),
        threads=threads.count(),
        policy_only=policy_only,
    )
    return state.recording({"audit": audit}, audit.findings, verdict=audit.verdict)


def with_secrets(champion: Version, state: RunState) -> tuple[Version, list[Finding]]:
    """The champion, ready to be refitted. It was stored without its secrets, so they come from today's config."""
    config, candidate, findings = state.config, champion.reference.candidate, []
    if candidate is None:
        return champion, []
    namesakes = [
        model for model in config.models if (model.estimator or model.name) in (candidate.estimator, candidate.name)
    ]
    secrets = candidates_from(namesakes, state.dataset.schema.task, config.seed)[-1].secrets
    try:
        candidate = candidate.with_secrets(secrets)
    except InputError as error:
        message = f"The champion could not be refitted to the new data, so effects have wider limits. {error}"
        candidate, findings = None, [Finding("champion_not_refitted", "note", message)]
    return replace(champion, reference=replace(champion.reference, candidate=candidate)), findings
