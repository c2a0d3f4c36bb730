"""The batches that a version was monitored on: an MLflow run each, and a link from the version to the latest."""

import re
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from mlflow.entities import Run as StoredRun

from whybox.core.formatting import shortened
from whybox.monitor.soundness import UNDATED
from whybox.monitor.watch import Batches, Watched
from whybox.report.escaping import markdown_text
from whybox.tracking import descriptions, runs
from whybox.tracking.registry import Entry, set_tags
from whybox.tracking.store import mlflow_client

MONITORED, VERDICT, INPUTS, LATEST = (f"whybox.{key}" for key in ("monitored", "monitor", "inputs", "monitor_run_id"))
MAX_SHOWN_BATCHES = 60
_LINK = re.compile(r"\n*\*\*Monitor:\*\* \[The latest batch \w+\]\(#/experiments/\S+\)")


@dataclass(frozen=True)
class Monitored:
    """The model that a batch belongs to."""

    name: str  # of its experiment
    key: str  # the same under each of its URIs
    entry: Entry | None


def log_batch(run: runs.Run, monitored: Monitored, watched: Watched) -> None:
    period = datetime.now(UTC).strftime("%Y-%m-%d %H:%M") if watched.period == UNDATED else watched.period
    metrics = {"rows": float(watched.rows), "labelled_rows": float(watched.labelled)}
    for kind, scores in watched.scores.items():
        for name, score in scores.items():
            for key, value in asdict(score).items():
                metrics[f"{kind}_{name}" + ("" if key == "value" else f"_{key}")] = value
    if watched.mean_predictions:
        metrics["mean_prediction"] = watched.mean_predictions[1]
    errors = [finding for finding in watched.findings if finding.severity == "error"]
    version = f"version {monitored.entry.version}, " if monitored.entry else ""
    tags = {
        runs.DESCRIPTION: f"**[Open the report]({run.report_path})**"
        + "".join(f"\n\n{markdown_text(shortened(found.message, 300))}" for found in errors[:1]),
        runs.NAME: f"monitor: {version}{period}, {watched.verdict}",
        MONITORED: monitored.key,
        VERDICT: watched.verdict,
        "whybox.batch": watched.fingerprint,
        "whybox.period": period,
        "whybox.end": str(np.nan if watched.end is None else watched.end),
        "whybox.alarm": shortened(errors[0].message, 600) if errors else "",
    }
    with mlflow_client() as client:
        runs.log(client, run.id, metrics=metrics, tags=tags)


def _runs_of(monitored: Monitored, most: int) -> list[StoredRun]:
    """Newest first."""
    with mlflow_client() as client:
        experiment = client.get_experiment_by_name(monitored.name)
        condition = f"tags.`{MONITORED}` = '{monitored.key}'"
        if experiment is None:
            return []
        return list(
            client.search_runs([experiment.experiment_id], condition, max_results=most, order_by=["start_time DESC"])
        )


def same_batch(monitored: Monitored, inputs: str) -> str | None:
    """The id of the last run, if it had these very inputs."""
    return next((run.info.run_id for run in _runs_of(monitored, 1) if run.data.tags.get(INPUTS) == inputs), None)


def batches_of(monitored: Monitored, watched: Watched) -> Batches:
    """The latest batches. One that was monitored again, as when its labels came, keeps its place and counts once."""
    metric = watched.metric.name
    figures = {"rows": "rows", "estimated": f"estimated_{metric}", "real": f"real_{metric}"}
    figures |= {end: f"estimated_{metric}_{end}" for end in ("low", "high")}
    tags = {"batch": "whybox.period", "key": "whybox.batch", "end": "whybox.end", "alarm": "whybox.alarm"}
    table = pd.DataFrame(
        {name: run.data.tags.get(key, "") for name, key in (tags | {"verdict": VERDICT}).items()}
        | {name: run.data.metrics.get(key, np.nan) for name, key in figures.items()}
        for run in reversed(_runs_of(monitored, 1000))
    ).astype({"end": float})
    table = table.groupby("key", sort=False).agg(dict.fromkeys(table.columns.drop("key"), "last") | {"batch": "first"})
    table = (table.sort_values("end", kind="stable") if table["end"].notna().all() else table).drop(columns="end")
    notes = (f"The latest {MAX_SHOWN_BATCHES} batches.",) * (len(table) > MAX_SHOWN_BATCHES)
    table = table.tail(MAX_SHOWN_BATCHES).reset_index(drop=True)
    again = table.groupby("batch").cumcount()
    table["batch"] = table["batch"].where(again == 0, table["batch"] + " (" + (again + 1).astype(str) + ")")
    return Batches(
        method="monitored batches",
        scale=watched.metric.label,
        rows=int(table["rows"].sum()),
        notes=notes,
        table=table,
        held_out=watched.held_out,
    )


def link_batch(entry: Entry, run: runs.Run, verdict: str) -> None:
    with mlflow_client() as client:
        written = _LINK.sub("", client.get_model_version(entry.name, str(entry.version)).description or "")
        link = f"**Monitor:** [The latest batch {'passed' if verdict == 'pass' else 'failed'}]({run.report_path})"
        if len(text := f"{written}\n\n{link}".lstrip("\n")) <= descriptions.MAX_LENGTH:
            client.update_model_version(entry.name, str(entry.version), text)
    set_tags(entry, {VERDICT: verdict, LATEST: run.id})
