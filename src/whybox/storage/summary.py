"""Making the JSON object that commands print and runs store as summary.json."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from whybox.audit.results import Audit
from whybox.core.findings import Finding, worst_first
from whybox.core.stored import FORMAT_VERSION
from whybox.core.summary_types import DataSummary, FindingSummary, Summary
from whybox.data.dataset import Schema
from whybox.storage.record import Record

WAIVER_DAYS = 30


def data_summary(schema: Schema, rows: int, findings: Iterable[Finding], fingerprint: str) -> DataSummary:
    columns = {name: column.model_dump(mode="json", exclude_none=True) for name, column in schema.columns.items()}
    return {
        "format_version": FORMAT_VERSION,
        "task": schema.task,
        "target": schema.target,
        "classes": plain(schema.classes),
        "rows": rows,
        "features": list(schema.features),
        "columns": plain(columns),
        "findings": [finding_summary(finding) for finding in worst_first(findings)],
        "fingerprint": fingerprint,
    }


def summary_of(record: Record) -> Summary:
    """The keys that say where the record is stored are null until it is."""

    def table(key: str) -> Any:
        return plain(record[key].frame().to_dict("records")) if key in record.results else []

    summary: Summary = {
        **data_summary(record.schema, record.rows, record.findings, record.provenance["fingerprint"]),
        "name": record.name,
        "version": None,
        "model_uri": None,
        "run_id": None,
        "tracking_uri": None,
        "report": None,
        "metric": record.metric,
        "winner": record.winner,
        "holdout": plain(record.holdout or {}),
        "forward_score": plain(record.forward_score),
        "baseline": plain(record.baseline),
        "beats_baseline": bool(record.beats_baseline),
        "out_of_fold": bool(record.out_of_fold),
        "refitted": record.refitted,
        "threshold": record.threshold,
        "calibrated": record.calibrated,
        "leaderboard": table("leaderboard"),
        "importance": table("importance"),
    }
    if record.verdict:
        summary["verdict"] = record.verdict
    if isinstance(audit := record.results.get("audit"), Audit):
        summary["waivers"] = audit.waivers(datetime.now(UTC).date() + timedelta(WAIVER_DAYS))
    return summary


def finding_summary(finding: Finding) -> FindingSummary:
    return plain(asdict(finding))


def to_json(summary: Mapping[str, object]) -> str:
    return json.dumps(summary, indent=2, allow_nan=False)


def plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
