"""What a release stored must open whole in every later one. Never rewrite these files: add a migration.

format-1/ holds the artifacts of a failed `whybox audit` of a linear model on generated loans, less the files that
whybox never reads back. format-1.tar.xz is what make_stored_runs.py wrote: every stored class, each task and model
family, a failed audit, failed validation, and a model trained elsewhere. format-2-models.tar.xz holds the same
models as make_stored_models.py wrote them on Python 3.11, with the libraries of that time.
"""

import json
import shutil
import tarfile
import zipfile
from collections import Counter
from pathlib import Path
from runpy import run_path

import pandas as pd
import pytest
import sklearn
from commands import QUICK, champion, mlflow, saved, served
from mlflow.pyfunc import load_model
from released import STORED, dated_loans, released_version

import whybox
from whybox.config import load_config
from whybox.data.cleaning import clean
from whybox.report.page import report_html
from whybox.storage import archive
from whybox.tracking.packaging import read_model, read_schema

RECIPE = run_path(str(Path(__file__).with_name("make_stored_runs.py")))
VERSIONS = [*RECIPE["RUNS"], "elsewhere"]


def test_results_and_config_open(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path))
    record, summary = whybox.load(STORED), json.loads((STORED / "summary.json").read_text())
    assert (record.verdict, record.holdout) == ("fail", summary["holdout"])
    assert record["importance"].frame().shap.tolist() == [row["shap"] for row in summary["importance"]]
    assert all(isinstance(result.frame(), pd.DataFrame) for result in record.results.values())
    assert "has reversed" in report_html(record)
    assert load_config(STORED / "config.yaml").segments == ("plan",)


def test_the_version_still_serves_as_a_champion_in_a_moved_store(cli, monkeypatch):
    released_version()
    monkeypatch.setenv("WHYBOX_HOME", str(Path("home").rename("moved")))
    cli("promote", "loans", 1)
    # That version had learnt the plans the wrong way round.
    assert cli("audit", saved(dated_loans(2000)), *QUICK, "--json", status=1).json["findings"][0]["features"] == [
        "plan"
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return extracted("format-1.tar.xz", tmp_path_factory)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return extracted("format-2-models.tar.xz", tmp_path_factory)


def extracted(name, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(Path(__file__).with_name(name)) as packed:
        packed.extractall(folder, filter="data")
    return folder


def contents_of(file):
    """Every value, array and table in an archive, whatever holds it."""
    stored = zipfile.ZipFile(file)

    def values(node):
        match node:
            case {"class": _, "json": content} | {"class": _, "fields": content}:
                yield from values(content)
            case {"array": name}:
                yield stored.read(name)
            case {"table": str(name), "loose": loose, "levels": levels}:
                yield pd.read_parquet(stored.open(name)).to_csv()
                yield from values([loose, levels])
            case dict() | list():
                for item in node.values() if isinstance(node, dict) else node:
                    yield from values(item)
            case _:
                yield repr(node)

    return Counter(values(json.loads(stored.read("index.json"))["content"]))


@pytest.mark.parametrize("name", [*VERSIONS, "failed", "invalid"])
def test_every_kind_of_run_opens_whole(runs, name, tmp_path, monkeypatch):
    for file in (runs / name / "stored").iterdir():
        archive.save(archive.load(file), tmp_path / "again.zip")
        assert not contents_of(file) - contents_of(tmp_path / "again.zip")
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path))
    record = whybox.load(runs / name)
    assert all(isinstance(result.frame(), pd.DataFrame) for result in record.results.values())
    assert record.name in report_html(record)
    assert load_config(runs / name / "config.yaml").model_name == record.name


@pytest.mark.parametrize("name", RECIPE["RUNS"])
def test_a_model_from_python_3_11_serves_and_is_explained_exactly(runs, models, name):
    folder, rows = models / name / "model", pd.read_csv(runs / name / "rows.csv")
    expected = pd.read_csv(runs / name / "why.csv")["prediction"].tolist()
    assert list(load_model(folder).predict(rows)) == pytest.approx(expected)
    X = clean(rows, read_schema(folder).cleaning())
    method = whybox.Explainer(read_model(folder), X).shap(X[:3]).method
    assert method.startswith("exact")
    assert ("linear path" if name == "linear" else "tree") in method


@pytest.mark.quick
def test_a_forest_from_python_3_11_is_a_champion(runs, models, cli):
    folder = shutil.copytree(runs / "forest", Path("forest"), ignore=shutil.ignore_patterns("model"))
    shutil.copytree(models / "forest/model", folder / "model")
    check_version(folder, "forest", cli, serves=True)


@pytest.mark.parametrize("name", VERSIONS)
def test_every_kind_of_version_predicts_as_it_did_and_is_a_champion(runs, name, cli):
    # A served model runs its own copy of the loading code, which in format 1 needs the trees of scikit-learn 1.9.
    needs_its_own_release = name in ("tree", "forest") and not sklearn.__version__.startswith("1.9.")
    check_version(runs / name, name, cli, serves=name != "elsewhere" and not needs_its_own_release)


@pytest.mark.parametrize("name", RECIPE["RUNS"])
def test_a_pickle_of_format_1_predicts_as_it_did(runs, models, name):
    X = clean(pd.read_csv(runs / name / "rows.csv"), read_schema(runs / name / "model").cleaning())
    then, now = (read_model(folder / name / "model").predict(X) for folder in (runs, models))
    assert then.tolist() == now.tolist()


def check_version(folder, name, cli, serves):
    client = mlflow()
    run = client.create_run(client.create_experiment(name, Path("artifacts").resolve().as_uri())).info
    client.log_artifacts(run.run_id, str(folder))
    client.create_registered_model(name)
    client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, {"whybox.run_id": run.run_id})
    target = whybox.load(folder).schema.target
    rows = ["--reference-rows", saved(RECIPE["customers"](target), "old.csv")]

    cli("why", f"models:/{name}/1", folder / "rows.csv", "--out", "why.csv", *rows)
    then, now = pd.read_csv(folder / "why.csv"), pd.read_csv("why.csv")
    numbers = list(then.select_dtypes("number"))
    pd.testing.assert_frame_equal(now[["prediction", *numbers]], then[["prediction", *numbers]])
    if serves:
        predictions = served(f"models:/{name}/1").predict(pd.read_csv(folder / "rows.csv"))
        assert list(predictions) == pytest.approx(then["prediction"].tolist())

    if name in ("forest", "xgboost", "elsewhere"):
        cli("promote", name, 1)
        swapped = RECIPE["customers"](target, 3).replace({"plan": {"basic": "plus", "plus": "basic"}})
        words = [saved(swapped), "--target", target, "--name", name, "--models", "linear", "--promote", "--json"]
        answer = cli("audit", *words, *rows, status=1).json
        assert ["plan"] in [found["features"] for found in answer["findings"] if found["severity"] == "error"]
        assert champion(name) == 1
