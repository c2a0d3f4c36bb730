"""The JSON object that commands print and runs store as summary.json."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from whybox.core.findings import Finding, worst_first
from whybox.core.stored import FORMAT_VERSION
from whybox.data.dataset import Schema
from whybox.storage.record import Record

Summary = dict[str, Any]


def data_summary(schema: Schema, rows: int, findings: Iterable[Finding]) -> Summary:
    columns = {name: column.model_dump(mode="json", exclude_none=True) for name, column in schema.columns.items()}
    return _plain(
        {
            "format_version": FORMAT_VERSION,
            "task": schema.task,
            "target": schema.target,
            "classes": schema.classes,
            "rows": rows,
            "features": schema.features,
            "columns": columns,
            "findings": [asdict(finding) for finding in worst_first(findings)],
        }
    )


def summary_of(record: Record) -> Summary:
    """The keys that say where the record is stored are null until it is."""
    tables: Summary = {
        key: record[key].frame().to_dict("records") if key in record.results else []
        for key in ("leaderboard", "importance")
    }
    return data_summary(record.schema, record.rows, record.findings) | _plain(
        {
            "name": record.name,
            **dict.fromkeys(("version", "model_uri", "run_id", "tracking_uri", "report")),
            "fingerprint": record.provenance.get("fingerprint"),
            "metric": record.metric,
            "winner": record.winner,
            "holdout": record.holdout or {},
            "baseline": record.baseline,
            "beats_baseline": record.beats_baseline,
            "out_of_fold": record.out_of_fold,
            **tables,
            **({"verdict": record.verdict} if record.verdict else {}),
        }
    )


def add_finding(summary: Summary, finding: Finding) -> Summary:
    return summary | {"findings": [_plain(asdict(finding)), *summary["findings"]]}


def to_json(summary: Summary) -> str:
    return json.dumps(summary, indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so those become null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
