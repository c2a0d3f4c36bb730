"""Reading a registered model's history."""

from datetime import UTC, datetime
from typing import Any

from whybox.lineage import History
from whybox.tracking import registry, stored
from whybox.tracking.promotion import promotions


def history(name: str) -> History:
    """Score, verdict, reliance and promotions of every version of a registered model."""
    entries, champion = registry.versions(name), registry.aliased(name)
    versions = tuple(_describe(entry, champion) for entry in entries)
    return History(name=name, versions=versions, method="history", scale="share of mean |SHAP|", rows=len(versions))


def _describe(entry: registry.Entry, champion: registry.Entry | None) -> dict[str, Any]:
    run_id = entry.tags.get(registry.EXPLANATION)
    summary = stored.read(run_id, stored.SUMMARY) if run_id else {}
    sizes = {row["feature"]: row["shap"] or 0.0 for row in summary.get("importance", [])}
    total = sum(sizes.values()) or 1.0
    return {
        "version": entry.version,
        "created": datetime.fromtimestamp(entry.created / 1000, UTC).isoformat(timespec="seconds"),
        "champion": champion is not None and champion.version == entry.version,
        "winner": summary.get("winner"),
        "metric": summary.get("metric"),
        "score": summary.get("holdout", {}).get(summary.get("metric")),
        "verdict": summary.get("verdict"),
        "reliance": {feature: sizes[feature] / total for feature in sorted(sizes, key=lambda name: -sizes[name])},
        "promotions": promotions(entry),
    }
