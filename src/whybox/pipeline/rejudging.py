"""`whybox audit --model`: judging again a version that whybox has trained."""

import logging
from dataclasses import replace

from whybox.audit.judge import Version
from whybox.audit.rules import all_rules
from whybox.data import splitting
from whybox.pipeline.judging import audited, with_secrets
from whybox.pipeline.state import RunState
from whybox.privacy.results import record_without_rows
from whybox.storage.record import Record
from whybox.tracking.loading import require_version
from whybox.tracking.model_uris import locate
from whybox.tracking.registry import Entry
from whybox.tracking.results import RECORD, require_results

log = logging.getLogger("whybox")


def judge_again(state: RunState, champion: Version | None, entry: Entry) -> RunState:
    """Judge a registered version. The state that comes back holds all that it stored, with the new verdict.

    On the very data that it was made from, this is the audit that it had, under today's policy and champion.
    """
    config, version, stored = state.config, require_version(entry.uri), require_results(locate(entry.uri))
    record: Record = stored.read(RECORD)
    if state.valid:
        log.info("Judging %s against %s", version.label, champion.label if champion else "the policy alone")
        sides, reference = splitting.split(state.dataset, config), version.reference
        is_own = record.provenance["fingerprint"] == state.dataset.fingerprint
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
        card=record.card | state.record.card,
    )
    # What the version stored has been made private already, if that was asked for then.
    state = replace(
        state,
        config=config.model_copy(update={"store_rows": True}),
        record=kept,
        reference=version.reference,
    )
    return state.recording(judged.results, judged.findings, verdict=judged.verdict)
