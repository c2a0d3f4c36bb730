"""Every way to name a model, and every place where its registry may be."""

import json
import shutil
from pathlib import Path

import mlflow.sklearn
import pandas as pd
import pytest
from commands import QUICK, loans, saved
from commands import mlflow as client
from released import STORED, dated_loans, released_version
from sklearn.linear_model import LogisticRegression

import whybox
from whybox.core.errors import InputError
from whybox.tracking import registry, runs
from whybox.tracking.location import tracking_uri

# MLflow has deprecated stages, but registries still use them.
pytestmark = pytest.mark.filterwarnings("ignore:.*transition_model_version_stage`` is deprecated")
HOLDOUT = json.loads((STORED / "summary.json").read_text())["holdout"]


def strays():
    return [name for name in ("mlflow.db", "mlruns", ".whybox") if Path(name).exists()]


def test_every_uri_of_a_version_gives_its_results_and_its_reasons(cli):
    folder = released_version()
    released_version()
    client().transition_model_version_stage("loans", "1", "Production")
    shutil.copytree(folder, "50%25 results")
    assert [registry.resolve(f"models:/loans/{which}").version for which in ("production", "LATEST", "1/")] == [1, 2, 1]
    saved(dated_loans(30), "rows.csv")
    run, written = f"runs:/{folder.parent.name}", set()
    for uri in (
        "models:/loans/Production",
        run,
        f"{run}/model",
        "50%25 results",
        "50%25 results/model",
        folder.as_uri(),
    ):
        assert whybox.load(uri).holdout == HOLDOUT
        cli("why", uri, "rows.csv", "--out", "why.csv")
        written.add(Path("why.csv").read_bytes())
    assert len(written) == 1
    assert (
        len(whybox.history("models:/loans/Production").versions) == len(whybox.history("models:/loans").versions) == 2
    )
    for uri, message in {
        "models:/loans/Staging": "no version in the stage 'Staging'",
        "models:/m-0123": "no model with the id 'm-0123'",
        "runs:/0123/model": "no run '0123'",
        "absent": "nothing for absent",
    }.items():
        with pytest.raises(InputError, match=message):
            whybox.load(uri)
    assert strays() == []


def test_a_logged_model_that_is_explained_under_one_uri_is_known_under_all(cli, monkeypatch):
    table = loans(400)[["income", "age", "repaid"]]
    model = LogisticRegression().fit(table[["income", "age"]], table.repaid)
    experiment = client().create_experiment("theirs", Path("theirs").resolve().as_uri())
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
        with mlflow.start_run(experiment_id=experiment) as run:
            logged = mlflow.sklearn.log_model(model, name="fit", pip_requirements=[], registered_model_name="theirs")
        copy = mlflow.artifacts.download_artifacts(logged.model_uri, dst_path="copy")
    by_id, by_run = f"models:/{logged.model_id}", f"runs:/{run.info.run_id}/fit"
    summary = cli("explain", by_id, saved(table), "--target", "repaid", "--json").json
    for uri in (by_id, by_run, copy, "models:/theirs/latest"):
        assert whybox.load(uri).holdout == summary["holdout"]
        cli("why", uri, "loans.csv", "--out", "why.csv")
        assert pd.read_csv("why.csv").prediction.tolist() == model.predict(table[["income", "age"]]).tolist()
    assert whybox.history(by_id).name == "theirs"
    assert cli("compare", by_run, copy, "loans.csv", "--target", "repaid", "--json").json["verdict"] == "pass"
    assert strays() == []


def test_looking_for_a_model_makes_no_store(cli, monkeypatch):
    monkeypatch.delenv("WHYBOX_HOME")
    for uri in ("models:/loans/1", "models:/loans@champion", "models:/m-0123", "runs:/0123/model"):
        assert ".whybox/mlflow.db" in cli("why", uri, "rows.csv", "--out", "why.csv", status=2).err
    assert "There is no model 'loans'" in cli("history", "loans", status=2).err
    assert whybox.load(STORED).holdout == HOLDOUT
    assert strays() == []


def test_the_stores_that_a_program_sets_in_mlflow_are_used(cli, monkeypatch, empty_store):
    shutil.copy(empty_store, "registry.db")
    try:
        mlflow.set_registry_uri(f"sqlite:///{Path('registry.db').resolve()}")
        released_version()
        mlflow.set_tracking_uri(tracking_uri())
        monkeypatch.delenv("WHYBOX_HOME")
        assert whybox.load("models:/loans/1").holdout == HOLDOUT
        cli("why", "models:/loans/1", saved(dated_loans(30)), "--out", "why.csv")
        assert strays() == []
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", tracking_uri())
        assert "There is no model 'loans'" in cli("history", "loans", status=2).err
    finally:
        monkeypatch.undo()
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)


def test_registering_again_after_a_lost_answer_needs_no_search_by_run(cli, monkeypatch):
    search = mlflow.MlflowClient.search_model_versions

    def by_name_only(self, condition, **options):
        assert condition == "name = 'loans'"  # the one filter that Unity Catalog has
        return search(self, condition, **options)

    monkeypatch.setattr(mlflow.MlflowClient, "search_model_versions", by_name_only)
    first, second = (runs.start_run("loans", token, {}) for token in "ab")
    assert [registry.register("loans", run, {}, "").version for run in (first, second, first)] == [1, 2, 1]


def test_what_unity_catalog_cannot_hold_is_refused_before_training(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", "uc:")
        done = cli("run", saved(loans(300)), *QUICK, status=2)
    assert "no tags or aliases" in done.err
    assert "Validating" not in done.err

    # The local registry stands in for Databricks', which the tests cannot reach.
    monkeypatch.setattr(registry, "is_unity_catalog", lambda: True)
    done = cli("run", "loans.csv", *QUICK, status=2)
    assert "CATALOG.SCHEMA.MODEL" in done.err
    assert "Validating" not in done.err
    run = runs.start_run("main.risk.loans", "a", {})
    registry.require_registry("main.risk.loans", run)
    assert client().get_registered_model("main.risk.loans").tags == {}
    monkeypatch.setattr(registry, "TRIAL_TAG", "a key that is not allowed!")
    with pytest.raises(InputError, match="does not take the model"):
        registry.require_registry("main.risk.loans", run)
