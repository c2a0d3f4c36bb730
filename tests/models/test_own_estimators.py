"""An estimator from the user's own modules: its code, its decisions and its secrets."""

import json
import pickle
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from commands import QUICK, loans, saved, served
from prefect import get_client
from sklearn.svm import LinearSVC
from stored_bytes import every_byte
from tables import ingest

import whybox
from whybox.config import load_config
from whybox.data.splitting import split
from whybox.models.candidates import candidates_from
from whybox.models.fitting import fit_model
from whybox.models.settings import ModelSettings
from whybox.pipeline.checkpoints import Checkpoints
from whybox.tracking.packaging import read_model, save_model

KEY = "sk-4f9a1c77e02b"
PROJECT = {
    "mymodel.py": """
import rules.limits
from sklearn.linear_model import LogisticRegression

class Mine(LogisticRegression):
    def __init__(self, api_key=None, checks_key=False):
        super().__init__()
        self.api_key, self.checks_key = api_key, checks_key

    def fit(self, X, y):
        if self.api_key and not self.api_key.startswith("sk-"):
            raise ValueError(f"{self.api_key} was refused")
        self.header_ = f"Bearer {self.api_key}".encode()
        return super().fit(X, y)

    def predict(self, X):
        from rules import deciding
        if self.checks_key and not self.header_.startswith(b"Bearer sk-"):
            raise PermissionError
        return deciding.above(self.predict_proba(X)[:, 1], rules.limits.THRESHOLD)
""",
    "rules/__init__.py": "",
    "rules/limits.py": "from .base import THRESHOLD",
    "rules/base.py": "THRESHOLD = 0.9",
    "rules/deciding.py": """
import importlib, filelock

def above(chances, limit):
    return importlib.import_module("casting").whole(chances > limit)
""",
    "rules/unused.py": "PRIVATE = 'never imported'",
    "casting.py": "def whole(flags): return flags.astype(int)",
}


def project(folder, threshold=0.9, **params):
    for name, source in (PROJECT | {"rules/base.py": f"THRESHOLD = {threshold}"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    saved(loans(1200), folder / "loans.csv")
    models = [{"name": "mine", "estimator": "mymodel.Mine", "params": params}]
    (folder / "c.yaml").write_text(
        json.dumps({"name": "loans", "data": "loans.csv", "target": "repaid", "models": models})
    )
    return load_config(folder / "c.yaml")


def fitted(config):
    rows, candidate = ingest(config), candidates_from(config.models, "binary", 0)[-1]
    return fit_model(candidate, rows), rows, candidate


@pytest.mark.slow
def test_two_versions_of_one_module_each_serve_with_their_own_code_and_no_whybox(tmp_path):
    expected = []
    for threshold in (0.9, 0.2):
        model, rows, _ = fitted(project(tmp_path / "project", threshold))
        save_model(model, rows, tmp_path / str(threshold))
        expected.append(np.where(model.predict_proba(rows.X)[:, 1] > threshold, "yes", "no").tolist())
    shutil.rmtree(tmp_path / "project")
    saved(rows.X, tmp_path / "rows.csv")
    (tmp_path / "sent.pkl").write_bytes(pickle.dumps(fitted(project(tmp_path / "other", 0.6))[0]))
    shutil.rmtree(tmp_path / "other")
    script = """
import json, pickle, sys
sys.modules["whybox"] = None  # importing it now fails
import mlflow, pandas
models = [mlflow.pyfunc.load_model(folder) for folder in ("0.9", "0.2")]
print(json.dumps([model.predict(pandas.read_csv("rows.csv")).tolist() for model in models]))
del sys.modules["whybox"]  # as on a Dask worker, which has whybox but not the user's code
print(type(pickle.load(open("sent.pkl", "rb"))[-1]).__name__)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert expected[0] != expected[1]
    assert done.stdout.splitlines() == [json.dumps(expected), "Mine"], done.stderr
    requirements = (tmp_path / "0.9/requirements.txt").read_text().split()
    assert f"filelock=={version('filelock')}" in requirements
    assert not [line for line in requirements if line.startswith(("whybox", "mymodel", "rules"))]
    assert "never imported" not in (tmp_path / "0.9/artifacts/whybox/model.json").read_text()


def test_a_champion_brings_its_code_to_why_and_audit_and_its_secret_is_stored_nowhere(cli, monkeypatch):
    project(Path("project"), api_key=KEY)
    first = cli("audit", "project/c.yaml", "--first-champion", "--out", "out", "--json")
    assert json.loads(first.json["leaderboard"][0]["params"])["api_key"] == "***"
    with get_client(sync_client=True) as client:
        parameters = str([run.parameters for run in client.read_flow_runs()])
    assert "mymodel.Mine" in parameters
    assert KEY not in parameters + first.out + first.err
    assert KEY.encode() not in every_byte(".").replace(Path("project/c.yaml").read_bytes(), b"")
    shutil.rmtree("project")

    new = loans(1200, seed=1)
    cli("why", "models:/loans/1", saved(new), "--out", "why.csv")
    chances = served("models:/loans/1").predict(new, params={"output": "probability"})["yes"]
    assert pd.read_csv("why.csv").prediction.tolist() == np.where(chances > 0.9, "yes", "no").tolist()

    without = cli("audit", "loans.csv", *QUICK, "--json")
    assert "champion_not_refitted" in without.codes()
    assert "WHYBOX_SECRET_API_KEY" in without.out
    monkeypatch.setenv("WHYBOX_SECRET_API_KEY", KEY)
    assert "champion_not_refitted" not in cli("audit", "loans.csv", *QUICK, "--json").codes()
    assert "champion's mine, refitted" in " ".join(whybox.load("models:/loans/3")["audit"].notes)


def test_a_model_that_predicts_with_its_secret_takes_it_from_the_environment(tmp_path, monkeypatch):
    model, rows, candidate = fitted(project(tmp_path, api_key=KEY, checks_key=True))
    save_model(model, rows, tmp_path / "model", secrets=candidate.secrets)
    assert KEY.encode() not in (tmp_path / "model/artifacts/whybox/estimator.pkl").read_bytes()
    with pytest.raises(whybox.InputError, match="WHYBOX_SECRET_API_KEY"):
        read_model(tmp_path / "model")
    monkeypatch.setenv("WHYBOX_SECRET_API_KEY", KEY)
    assert read_model(tmp_path / "model")[-1].header_ == f"Bearer {KEY}".encode()
    found = mlflow.pyfunc.load_model(tmp_path / "model").predict(rows.X)
    np.testing.assert_array_equal(found == "yes", model.predict(rows.X))


def test_a_prediction_that_is_no_class_is_never_served_as_one(tmp_path):
    config = project(tmp_path)
    (tmp_path / "casting.py").write_text("def whole(flags): return 2 * flags - 1")
    model, rows, _ = fitted(config)
    save_model(model, rows, tmp_path / "model")
    with pytest.raises(ValueError, match="predicted -1, but its classes are 0 to 1"):
        mlflow.pyfunc.load_model(tmp_path / "model").predict(rows.X)


def test_an_error_does_not_repeat_a_secret(tmp_path):
    with pytest.raises(RuntimeError, match=r"^ValueError: \*\*\* was refused$"):
        fitted(project(tmp_path, api_key="hunter2"))


def test_a_stored_config_asks_for_the_secret_that_it_hides(tmp_path, monkeypatch):
    (tmp_path / "stored.yaml").write_text(project(tmp_path, api_key=KEY).to_yaml())
    again = load_config(tmp_path / "stored.yaml")
    with pytest.raises(whybox.InputError, match="WHYBOX_SECRET_API_KEY"):
        fitted(again)
    monkeypatch.setenv("WHYBOX_SECRET_API_KEY", KEY)
    assert fitted(again)[0][-1].api_key == KEY


def test_a_kept_fit_is_reused_only_while_the_code_and_its_secret_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path / "home"))
    config = project(tmp_path, api_key=KEY)
    model, rows, candidate = fitted(config)
    kept = Checkpoints(config, rows.fingerprint, split(rows, config))
    kept.put(model, candidate)

    def reused(**edits):
        return kept.get(candidates_from(project(tmp_path, **edits).models, "binary", 0)[-1]) is not None

    assert [reused(api_key=KEY), reused(api_key=KEY, threshold=0.8), reused(api_key="sk-new")] == [True, False, False]


def test_a_classifier_that_is_given_probabilities_keeps_its_decisions(tmp_path):
    params = {"class_weight": {0: 10, 1: 1}}
    settings = ModelSettings(name="svm", estimator="sklearn.svm.LinearSVC", params=params)
    rows = ingest(whybox.Config(data="-", target="repaid"), table=loans(400))
    model = fit_model(candidates_from([settings], "binary", 0)[-1], rows)
    save_model(model, rows, tmp_path / "model")
    encoded = model[0].transform(rows.X)
    own = LinearSVC(**params).fit(encoded, rows.y).predict(encoded)
    assert (own != model.predict_proba(rows.X).argmax(axis=1)).any()
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(tmp_path / "model").predict(rows.X) == "yes", own)


@pytest.mark.parametrize(
    ("estimator", "source", "cause"),
    [
        ("mymodel.Mine", "class Mine(", "line 1 is not valid Python"),
        ("mymodel.Mine", "import not_installed", "No module named 'not_installed'"),
        ("mymodel.Mine", "import pathlib; pathlib.Path(__file__).with_name('c.yaml').read_text()", "any other file"),
        ("mymodle.Mine", "", "Cannot import the estimator"),
        ("__main__.Mine", "", "Move its class to a file"),
    ],
)
def test_code_that_could_not_be_served_is_refused_before_training(tmp_path, monkeypatch, estimator, source, cause):
    project(tmp_path)
    (tmp_path / "mymodel.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(whybox.InputError, match=cause):
        candidates_from([ModelSettings(name="mine", estimator=estimator)], "binary", 0)
