"""`whybox audit --model`: judging a version that exists already."""

import logging
from dataclasses import replace

from whybox.audit.judge import Version
from whybox.audit.rules import all_rules
from whybox.core.errors import InputError
from whybox.data import splitting
from whybox.pipeline.judging import audited, with_secrets
from whybox.pipeline.state import RunState
from whybox.privacy.results import record_without_rows
from whybox.storage.record import Record
from whybox.system.secrets import redact
from whybox.tracking import registry
from whybox.tracking.loading import require_version
from whybox.tracking.model_uris import locate
from whybox.tracking.registry import Entry
from whybox.tracking.results import INPUTS, RECORD, require_results

log = logging.getLogger("whybox")


def version_to_judge(uri: str) -> Entry:
    entry = registry.resolve(uri)
    if entry is None:
        raise InputError(
            f"{redact(uri)} is no registered version, so it cannot be given a verdict. Name one such as models:/NAME/3."
        )
    if (champion := registry.aliased(entry.name)) and champion.version == entry.version:
        raise InputError(
            f"Version {entry.version} of {entry.name!r} is @champion itself. Name a version to judge against it."
        )
    return entry


def judge_again(state: RunState, champion: Version | None, entry: Entry) -> RunState:
    """Judge a registered version. The state that comes back holds all that it stored, with the new verdict.

    On the very data that it was made from, this is the audit that it had, under today's policy and champion.
    """
    config, version, stored = state.config, require_version(entry.uri), require_results(locate(entry.uri))
    record: Record = stored.read(RECORD)
    if state.valid:
        log.info("Judging %s against %s", version.label, champion.label if champion else "the policy alone")
        sides, reference = splitting.split(state.dataset, config), version.reference
        is_own = record.provenance["fingerprint"] == state.dataset.fingerprint and reference.candidate is not None
        held_out, train = (
            (sides.held_out, sides.train)
            if is_own and len(sides.train) == reference.profile.rows
            else (state.dataset, None)
        )
        champion, findings = with_secrets(champion, state) if champion else (None, [])
        state = audited(state.recording({}, findings), champion, version, held_out, train)
    else:
        state = state.recording({}, [], verdict="fail")
    judged = state.record if config.store_rows else record_without_rows(state.record)
    earlier = {*all_rules(), "expectation_failed", "champion_changed"}
    kept = replace(
        record,
        results={key: result for key, result in record.results.items() if key != "audit"},
        findings=tuple(found for found in record.findings if found.code not in earlier),
    )
    inputs = None if version.reference.candidate else stored.read(INPUTS)
    # What the version stored has been made private already, if that was asked for then.
    state = replace(
        state,
        config=config.model_copy(update={"store_rows": True}),
        record=kept,
        reference=version.reference,
        inputs=inputs,
    )
    return state.recording(judged.results, judged.findings, verdict=judged.verdict)
