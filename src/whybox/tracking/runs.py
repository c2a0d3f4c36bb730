"""MLflow runs. Every call here can be repeated after a lost connection without doubling anything."""

import hashlib
import json
import math
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.models import Model

from whybox.core.errors import InputError
from whybox.storage.record import Record
from whybox.tracking.location import artifact_root, browser_address, is_database, local_path, tracking_uri
from whybox.tracking.store import every_page, mlflow_client, unless_absent, unless_present

TOKEN = "whybox.attempt"  # set by the process that starts a run, and shared with the run's children
MODEL = "whybox.model"  # the SHA-256 of the MLmodel file of the model that a run explains
ERROR = "whybox.error"  # on a run that broke off, where one that was rejected has none
PARENT, NAME, DESCRIPTION = "mlflow.parentRunId", "mlflow.runName", "mlflow.note.content"
REPORT = "report.html"
MAX_PARAMETER_LENGTH, MAX_NAME_LENGTH = 6000, 200
_CANDIDATE_METRICS = ("cv_mean", "cv_std", "train_mean", "fit_seconds", "folds")
MAX_LOGGED_FEATURES = 100  # each metric is a chart on the run's page


@dataclass(frozen=True)
class Run:
    id: str
    experiment_id: str
    artifact_uri: str
    token: str

    @property
    def report_path(self) -> str:
        """The report's place in the MLflow UI."""
        return f"#/experiments/{self.experiment_id}/runs/{self.id}/artifacts/{REPORT}"

    @property
    def report(self) -> str:
        """A link to the report, or its file where no server holds it."""
        if address := browser_address(tracking_uri()):
            return f"{address}/{self.report_path}"
        file = f"{self.artifact_uri}/{REPORT}"
        return str(local_path(file) or file)


def start_run(name: str, token: str, tags: dict[str, str]) -> Run:
    """A run in the experiment of this model."""
    with mlflow_client() as client:
        if client.get_experiment_by_name(name) is None:
            artifacts = artifact_root(tracking_uri()).as_uri() if is_database(client.tracking_uri) else None
            # Without the tag, the UI opens the experiment on its pages for language models.
            unless_present(
                client.create_experiment, name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        experiment = client.get_experiment_by_name(name)
        if experiment.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment {name!r} was deleted. Restore it, or choose another --name.")
        earlier = client.search_runs([experiment.experiment_id], f"tags.`{TOKEN}` = '{token}'")
        info = (
            earlier[0] if earlier else client.create_run(experiment.experiment_id, tags={**tags, TOKEN: token})
        ).info
        return Run(info.run_id, info.experiment_id, info.artifact_uri, token)


def find_run(run_id: str) -> Run | None:
    with mlflow_client() as client:
        found = unless_absent(client.get_run, run_id)
    return found and Run(run_id, found.info.experiment_id, found.info.artifact_uri, found.data.tags.get(TOKEN, ""))


def end_run(run: Run, status: str, tags: dict[str, str]) -> None:
    with mlflow_client() as client:
        log(client, run.id, tags=tags)
        client.set_terminated(run.id, status)


def close_abandoned(name: str, token: str) -> None:
    """Mark as killed what a dead process left running."""
    with mlflow_client() as client:
        if experiment := client.get_experiment_by_name(name):
            left = f"tags.`{TOKEN}` = '{token}' and attributes.status = 'RUNNING'"
            for run in client.search_runs([experiment.experiment_id], left):
                client.set_terminated(run.info.run_id, "KILLED")


def log_record(run: Run, record: Record) -> None:
    """The record's parameters, scores, importances and data set, and a child run per candidate."""
    about = {
        "target": record.schema.target,
        "task": record.schema.task,
        "metric": record.metric,
        "winner": record.winner,
    }
    metrics = {f"holdout_{name}": value for name, value in (record.holdout or {}).items()} | _importances(record)
    params = (
        about
        | {"rows": record.rows}
        | record.provenance
        | _settings(record.hyperparameters.get(str(record.winner), {}))
    )
    with mlflow_client() as client:
        log(client, run.id, params=params, metrics=metrics)
        client.log_inputs(run.id, [DatasetInput(_dataset(record), [InputTag("mlflow.data.context", "training")])])
        if "leaderboard" in record.results:
            _log_candidates(client, run, record)


def _importances(record: Record) -> dict[str, float]:
    """Mean |SHAP| as a share, because its scale differs between model families."""
    if "importance" not in record.results:
        return {}
    table = record["importance"].frame()
    table = table.assign(shap_share=table["shap"] / (table["shap"].sum() or 1)).head(MAX_LOGGED_FEATURES)
    return {
        f"{measure}/{_key(feature)}": value
        for measure in ("shap_share", "permutation")
        for feature, value in zip(table["feature"], table[measure], strict=True)
        if math.isfinite(value)
    }


def _settings(hyperparameters: dict[str, Any]) -> dict[str, Any]:
    return {f"model.{_key(name)}": value for name, value in hyperparameters.items()}


def _key(name: str) -> str:
    """A name that MLflow takes. One that has to change gets a digest, so that it stays distinct in every version."""
    allowed = re.sub(r"[^\w .-]|^[ .]|[ .]\Z", "_", name)[:MAX_NAME_LENGTH]
    return name if allowed == name else f"{allowed}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _dataset(record: Record) -> Dataset:
    source = record.provenance["source"]
    return Dataset(
        name=(Path(source).name or source)[:200],
        digest=record.provenance["fingerprint"][:32],
        source_type="local",
        source=json.dumps({"uri": source}),
        profile=json.dumps({"num_rows": record.rows, "num_elements": record.rows * len(record.schema.columns)}),
    )


def _log_candidates(client: MlflowClient, run: Run, record: Record) -> None:
    children = client.search_runs([run.experiment_id], f"tags.`{PARENT}` = '{run.id}'")
    started = {child.info.run_name: child for child in children}
    for row in record["leaderboard"].frame().to_dict("records"):
        child = started.get(row["model"]) or client.create_run(
            run.experiment_id, tags={PARENT: run.id, TOKEN: run.token}, run_name=row["model"]
        )
        # A record of an earlier release has only what its config set.
        settings = record.hyperparameters.get(row["model"]) or json.loads(row["params"])
        log(
            client,
            child.info.run_id,
            params={"model": row["model"], "metric": record.metric} | _settings(settings),
            # A model that was dropped after one fold has no spread.
            metrics={key: row[key] for key in _CANDIDATE_METRICS if not math.isnan(row[key])},
            tags={
                "whybox.winner": str(row["model"] == record.winner).lower(),
                "whybox.dropped": str(row["dropped"]).lower(),
            },
        )
        client.set_terminated(child.info.run_id)


def log(
    client: MlflowClient,
    run_id: str,
    params: dict[str, Any] | None = None,
    metrics: dict[str, float] | None = None,
    tags: dict[str, str] | None = None,
) -> None:
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(key, float(value), now, 0) for key, value in (metrics or {}).items()],
        params=[
            Param(key, str(value)[:MAX_PARAMETER_LENGTH]) for key, value in (params or {}).items() if value is not None
        ],
        tags=[RunTag(key, value) for key, value in (tags or {}).items()],
    )


def upload(run: Run, path: Path) -> None:
    """A file, or a folder's content, to the top of the run's artifacts."""
    with mlflow_client() as client:
        (client.log_artifacts if path.is_dir() else client.log_artifact)(run.id, str(path))
        if (described := path / "model" / "MLmodel").is_file():
            log(client, run.id, tags=model_tag(described) | _logged_model_tag(described))


def model_tag(mlmodel: Path) -> dict[str, str]:
    return {MODEL: hashlib.sha256(mlmodel.read_bytes()).hexdigest()}


def _logged_model_tag(mlmodel: Path) -> dict[str, str]:
    """MLflow's list of runs looks up the registered version only for a run that has this tag."""
    model = Model.load(mlmodel)
    flavors: dict[str, Any] = {name: {} for name in model.flavors}
    about = {"artifact_path": mlmodel.parent.name, "utc_time_created": model.utc_time_created, "flavors": flavors}
    return {"mlflow.log-model.history": json.dumps([about])}


def last_run_of_model(mlmodel: Path) -> str | None:
    """The id of the newest run that explained the model with this MLmodel file."""
    with mlflow_client() as client:
        experiments = [found.experiment_id for found in every_page(client.search_experiments)]
        explained = f"tags.`{MODEL}` = '{model_tag(mlmodel)[MODEL]}'"
        for run in client.search_runs(experiments, explained, order_by=["start_time DESC"]):
            if run.info.status in ("FINISHED", "FAILED") and ERROR not in run.data.tags:
                return str(run.info.run_id)
    return None


def last_audit(name: str) -> tuple[str, dict[str, str]] | None:
    """The id and tags of the newest run of this model that reached a verdict."""
    with mlflow_client() as client:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            return None
        judged = "tags.`whybox.verdict` LIKE '%'"
        runs = client.search_runs([experiment.experiment_id], judged, max_results=1, order_by=["start_time DESC"])
        return (runs[0].info.run_id, runs[0].data.tags) if runs else None
