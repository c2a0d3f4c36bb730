"""The model card in the report: which version this is, what it is for, how it was fitted, and who promoted it.

A version is registered after its report is stored, and may be promoted long after that. So the page has slots for
what only the registry knows, and `with_registration` fills them without drawing anything again.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape

from whybox.core.formatting import counted
from whybox.core.summary_types import Promotion
from whybox.storage.record import Record

STATEMENTS = {"owner": "Owner", "intended_use": "Intended use", "limits": "Limits"}  # by their keys under `card`


@dataclass(frozen=True)
class Registration:
    """A model that is in no registry has only a URI."""

    uri: str
    version: int | None = None
    registered: datetime | None = None
    promotions: Sequence[Promotion] = ()  # oldest first


def card_of(record: Record) -> dict[str, list[str]]:
    """Paragraphs by their label. Empty for a record without a model."""
    if record.winner is None:
        return {}
    card = {label: record.card[key].splitlines() for key, label in STATEMENTS.items() if key in record.card}
    card["Model"] = [record.winner + ", refitted on all rows" * record.refitted]
    if settings := record.hyperparameters.get(record.winner):
        card["Model"].append("Hyperparameters: " + ", ".join(f"{name}={value}" for name, value in settings.items()))
    if source := record.provenance.get("source"):
        card["Data"] = [f"{source}, {counted(record.rows, 'row')}", f"Fingerprint {record.provenance['fingerprint']}"]
    return card | {"Report written": [moment(datetime.now(UTC))]}


def with_registration(page: str, registration: Registration) -> str:
    """The report with its slots filled anew. One from before there were slots comes back as it is."""
    version, rows = registration.version, {"URI": [registration.uri]}
    if registration.registered:
        promotions = [f"By {promotion_text(note)}" for note in registration.promotions]
        rows = {
            "Version": [f"{version}, registered {moment(registration.registered)}"],
            **rows,
            "Promoted": promotions or ["whybox has not made this version @champion."],
        }
    cells = {label: "<br>".join(map(escape, lines)) for label, lines in rows.items()}
    card = "".join(f"<div><dt>{label}</dt><dd>{cell}</dd></div>" for label, cell in cells.items())
    return _filled(_filled(page, "registration", card), "version", f" version {version}" if version else "")


def _filled(page: str, slot: str, content: str) -> str:
    # Users' text is escaped throughout the page, so it cannot pass for one of these comments.
    return re.sub(f"(?<=<!--{slot}-->).*?(?=<!--/{slot}-->)", lambda _: content, page, count=1, flags=re.DOTALL)


def promotion_text(note: Promotion) -> str:
    """Such as "ci on 2026-03-02 06:00 UTC, in place of version 1: passed the audit"."""
    replaced = f", in place of version {note['replaced']}" if note["replaced"] else ""
    reason = " ".join(note["reason"].split()) or "no reason was given"
    return f"{note['by']} on {moment(datetime.fromisoformat(note['at']))}{replaced}: {reason}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
