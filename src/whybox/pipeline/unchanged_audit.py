"""Whether the last audit's verdict still stands."""

import hashlib
import logging
from uuid import uuid4

from whybox.config import Config
from whybox.core.errors import InputError, WhyboxError
from whybox.core.summary_types import Summary
from whybox.data.dataset import Dataset
from whybox.data.hashing import table_digest
from whybox.data.limits import OverBudget
from whybox.data.reading import read_table
from whybox.data.request import Request
from whybox.data.sources import describe
from whybox.models.candidates import candidates_from
from whybox.pipeline.checkpoints import recipe_of
from whybox.pipeline.judging import today
from whybox.system.versions import library_versions
from whybox.tracking import cards, promotion, registry, results, runs
from whybox.tracking.registry import Entry

# Files count by their content and models by their recipes, wherever they lie. Dask and the card change no result.
_NOT_COMPARED = dict.fromkeys(["data", "reference_rows", "trained_on", "dask", "card", "models"], True) | {
    "split": {"test_data"}
}
_HASH_ROUNDS = 200_000

log = logging.getLogger("whybox")


def inputs_key(config: Config, dataset: Dataset) -> str:
    """A digest of all that a verdict rests on, but for the champion."""
    try:
        candidates = candidates_from(config.models, dataset.schema.task, config.seed)
    except InputError:  # training reports it, unless the data fails first
        candidates = []
    inputs = (
        dataset.source_digest,
        _reading_messages(config, dataset),
        _reference_digest(config),
        config.model_dump(exclude=_NOT_COMPARED),
        [recipe_of(candidate) for candidate in candidates],
        config.audit.active_waivers(today()),
        library_versions(),
    )
    # The key is stored, so a secret in it must be slow to guess.
    rounds = _HASH_ROUNDS if any(candidate.secrets for candidate in candidates) else 1
    return hashlib.pbkdf2_hmac("sha256", repr(inputs).encode(), config.model_name.encode(), rounds).hex()


def _reading_messages(config: Config, dataset: Dataset) -> list[str]:
    """What reading found, such as rows without a target, less the files' names."""
    text = [finding.message for finding in dataset.findings]
    for source in sorted(map(describe, filter(None, [config.data, config.split.test_data])), key=len, reverse=True):
        text = [message.replace(source, "") for message in text]
    return text


def _reference_digest(config: Config) -> str | None:
    if config.reference_rows is None:
        return None
    try:
        request = Request(config.read, expected=(str(config.target),), memory_gb=config.memory_gb)
        table = read_table(config.reference_rows, request)
    except OverBudget:
        return uuid4().hex  # it may have changed
    except WhyboxError:  # a champion that needs the file has read it already, so this one does not
        return None
    return table_digest(table)


def audit_tags(inputs: str, champion: Entry | None, summary: Summary) -> dict[str, str]:
    return {
        "whybox.verdict": summary["verdict"],
        "whybox.inputs": inputs,
        "whybox.champion": str(champion.version if champion else "none"),
        "whybox.champion_run": _run_of(champion),
        "whybox.version": str(summary["version"] or "unregistered"),
    }


def _run_of(champion: Entry | None) -> str:
    """The run that holds the champion's reference. It changes when a model from elsewhere is explained anew."""
    return champion.tags[registry.EXPLANATION] if champion else "none"


def same_audit(name: str, inputs: str, champion: Entry | None) -> Summary | None:
    """The last audit's summary, if it had these inputs and the champion is its champion or its own version."""
    run_id, tags = runs.last_audit(name) or ("", {})
    if tags.get("whybox.inputs") != inputs or _run_of(champion) not in (tags["whybox.champion_run"], run_id):
        return None
    try:
        summary = results.read_summary(run_id)
    except results.Damaged as error:
        log.warning("%s Auditing again.", error)
        return None
    return summary if summary["version"] is None or _version_of(summary) else None


def promote_earlier(earlier: Summary, champion: Entry | None, promote: bool) -> Summary:
    """Promote the version of an earlier pass if asked. One that has been champion was rolled back, and stays so."""
    entry = _version_of(earlier) if promote and earlier["verdict"] == "pass" else None
    if entry is None or (champion and (entry.version == champion.version or entry.promotions)):
        return earlier | {"promoted": False}
    if moved := promotion.promote_over(entry, champion):
        cards.show_promotion(entry)
    return earlier | {"promoted": moved}


def _version_of(summary: Summary) -> Entry | None:
    """None if someone has deleted it."""
    try:
        return registry.resolve(str(summary["model_uri"]))
    except InputError:
        return None
