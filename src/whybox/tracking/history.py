"""Reading a registered model's history."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from whybox.core.errors import InputError
from whybox.storage.version_history import History
from whybox.tracking import registry, stored
from whybox.tracking.addresses import locate
from whybox.tracking.promotion import promotions


def history(name: str | Path) -> History:
    """Score, verdict, reliance and promotions of every version of a model, named or given by a URI of one of them."""
    name, entries = _versions(str(name))
    champion = registry.aliased(name)
    versions = tuple(_describe(entry, champion) for entry in entries)
    return History(name=name, versions=versions, method="history", scale="share of mean |SHAP|", rows=len(versions))


def _versions(given: str) -> tuple[str, list[registry.Entry]]:
    name = given.removeprefix("models:/")
    if "/" not in name:
        try:
            return name, registry.versions(name)
        except InputError:
            if not (name.startswith("m-") or "@" in name or Path(given).is_dir()):  # nor is it a URI or a folder
                raise
    address = locate(given)
    entry = address.entry or next(iter(registry.made_from(given)), None)
    name = entry.name if entry else stored.require_results(address).read(stored.SUMMARY)["name"]
    return name, registry.versions(name)


def _describe(entry: registry.Entry, champion: registry.Entry | None) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    problem = None
    if run_id := entry.tags.get(registry.EXPLANATION):
        try:
            summary = stored.read(run_id, stored.SUMMARY, f"{entry.name} version {entry.version}")
        except stored.Damaged as error:
            problem = str(error)
            summary = {"verdict": entry.verdict if entry.verdict in ("pass", "fail") else None}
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
        "problem": problem,
    }
