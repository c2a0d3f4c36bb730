"""A store as the first release wrote it, without training: the files of format 1, at absolute locations."""

import os
from pathlib import Path

import pandas as pd
from commands import loans, mlflow

STORED = Path(__file__).parent / "project" / "format-1"


def released_version():
    """Registers the next version of `loans`, and gives the folder of its run's files."""
    client, root = mlflow(), Path(os.environ["WHYBOX_HOME"], "artifacts").resolve()
    if client.get_experiment_by_name("loans") is None:
        client.create_experiment("loans", root.as_uri())
        client.create_registered_model("loans")
        (root.parent / "store.lock").touch()
    run = client.create_run(client.get_experiment_by_name("loans").experiment_id, tags={"whybox.attempt": "0"}).info
    client.log_artifacts(run.run_id, str(STORED))
    client.create_model_version("loans", f"{run.artifact_uri}/model", run.run_id, {"whybox.run_id": run.run_id})
    return root / run.run_id / "artifacts"


def dated_loans(rows):
    """Rows with the columns that this version takes."""
    return loans(rows, 5).assign(since=pd.Timestamp("2020-01-13") + pd.to_timedelta(range(rows), "h") * 8)
