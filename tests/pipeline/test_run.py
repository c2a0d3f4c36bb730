import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import QUICK, loans, mlflow, saved, served, version_numbers
from sklearn.metrics import roc_auc_score
from stored_bytes import every_byte

import whybox
from whybox.data.ingest import ingest
from whybox.data.splitting import split
from whybox.tracking.loading import require_version

KEYS = "format_version task rows columns findings name version model_uri run_id tracking_uri metric winner holdout"


def test_a_run_registers_an_explained_version_and_moves_no_alias(cli):
    data = saved(loans())
    summary = cli("run", data, *QUICK[:-1], "linear,tree", "--out", "out", "--json").json
    assert set(KEYS.split()) <= set(summary)
    assert (summary["version"], summary["winner"], summary["columns"]["customer_id"]["kind"]) == (1, "linear", "id")
    assert [row["feature"] for row in summary["importance"]] == ["income", "age", "plan", "noise"]
    assert json.loads(Path("out/summary.json").read_text()) == summary
    assert not mlflow().get_registered_model("loans").aliases

    run = mlflow().get_run(summary["run_id"])
    assert (run.info.status, run.data.metrics["holdout_roc_auc"]) == ("FINISHED", summary["holdout"]["roc_auc"])
    assert run.inputs.dataset_inputs[0].dataset.digest == summary["fingerprint"]
    children = mlflow().search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{run.info.run_id}'")
    assert {child.info.run_name for child in children} == {"baseline", "linear", "tree"}
    stored = {item.path for item in mlflow().list_artifacts(run.info.run_id)}
    assert stored == {path.name for path in Path("out").iterdir()} >= {"report.html", "config.yaml", "model", "tables"}
    assert not list(Path("home/checkpoints").iterdir()) + list(Path("home/running").iterdir())

    # The score that the run reports is that of the served model on raw held-out rows.
    config = whybox.Config(data=data, target="repaid")
    held_out = split(ingest(config), config).held_out.table()
    chances = served(summary["model_uri"]).predict(held_out, params={"output": "probability"})
    assert roc_auc_score(held_out.repaid == "yes", chances["yes"]) == pytest.approx(summary["holdout"]["roc_auc"])

    record = whybox.load("models:/loans/1")
    assert record["importance"].frame().permutation.tolist() == [row["permutation"] for row in summary["importance"]]
    for key, result in record.results.items():
        assert len(result.frame()) > 0 or key == "level_correlations"
        pd.testing.assert_frame_equal(result.frame(), whybox.load("out")[key].frame())


def test_the_same_data_gives_the_same_numbers_in_any_row_order(cli):
    table = loans(2600)

    def numbers(rows):
        summary = cli("run", saved(rows), *QUICK[:-1], "lightgbm,random_forest", "--json").json
        board = [{**row, "fit_seconds": None} for row in summary["leaderboard"]]
        return board, summary["holdout"], summary["importance"], summary["fingerprint"]

    assert numbers(table) == numbers(table.sample(frac=1, random_state=1))


@pytest.mark.parametrize(
    ("file", "target", "model"),
    [
        ("adult.csv.gz", "income", "lightgbm"),
        ("house_prices_train.csv", "SalePrice", "linear"),
        ("FIFA 2018 Statistics.csv", "Man of the Match", "random_forest"),
        ("diamonds.csv.gz", "cut", "tree"),
        ("movie_reviews.csv", "rating_good", "catboost"),
        ("world_happiness_2018.csv", "happiness_score", "xgboost"),
    ],
)
def test_serving_equals_training_on_public_data(cli, shared_data, file, target, model):
    done = cli("run", shared_data / file, "--target", target, "--models", model, "--json")
    summary, raw = done.json, pd.read_csv(shared_data / file)
    # The run's own reading of the file, with each row's place carried along in a column that it leaves out.
    dataset = ingest(whybox.Config(data=shared_data / file, target=target))
    trained, loaded = require_version(summary["model_uri"]), served(summary["model_uri"])
    own = trained.model.predict(dataset.X)
    own = np.asarray(dataset.schema.classes, object)[own.ravel()] if dataset.schema.classes else own
    pairs = pd.DataFrame({"truth": dataset.table([target])[target], "prediction": own})
    found = pd.DataFrame({"truth": raw[target], "prediction": loaded.predict(raw)})
    if dataset.schema.classes:
        pairs["chance"] = trained.model.predict_proba(dataset.X)[:, 0]
        found["chance"] = loaded.predict(raw, params={"output": "probability"}).iloc[:, 0]
    # Ingest sorts the rows, so the two are compared as sets.
    ordered = [table.sort_values(list(table)[::-1], ignore_index=True) for table in (pairs, found)]
    pd.testing.assert_frame_equal(*ordered, check_dtype=False, rtol=1e-9)
    assert loaded.predict(raw.iloc[[3]])[0] == pytest.approx(found.prediction[3])

    named = [set(finding["features"]) for finding in summary["findings"] if finding["code"] == "exact_dependency"]
    if file.startswith("adult"):
        assert summary["holdout"]["roc_auc"] >= 0.92
        assert {"education", "education.num"} in named
        shap = whybox.load(summary["model_uri"])["shap"]
        assert "tree" in shap.method
        assert shap.rows == len(split(dataset, whybox.Config(data="-", target=target)).held_out)
    if file.startswith("house"):
        assert summary["columns"]["Id"]["kind"] == "id"
        areas = "BsmtFinSF1 BsmtFinSF2 BsmtUnfSF TotalBsmtSF 1stFlrSF 2ndFlrSF LowQualFinSF GrLivArea"
        assert set(areas.split()) <= set().union(*named)
    assert summary["out_of_fold"] == (len(raw) < 500) or file.startswith("movie")


def test_the_model_serves_without_whybox_and_takes_gaps_unseen_levels_and_odd_names(cli):
    odd = {"income": 'pay [%], "net" = a/b', "age": "年齢 <b>"}
    table = loans().rename(columns=odd)
    table["since"] = (pd.Timestamp("2020-01-13") + pd.to_timedelta(table.index % 700, "D")).strftime("%d/%m/%Y")
    settings = {"derive": {"old": f"`{odd['age']}` > 40"}, "calibrate": True, "decision": {"threshold": 0.3}}
    Path("c.yaml").write_text(json.dumps({"data": saved(table), **settings}))
    cli("run", "c.yaml", *QUICK[:-1], "xgboost", "--out", "out")
    rows = table[:3].assign(plan=["platinum", None, "plus"], **{odd["age"]: [30, None, 41]})
    script = """
import sys
sys.modules["whybox"] = None  # importing it now fails
import mlflow, pandas
model, rows = mlflow.pyfunc.load_model("out/model"), pandas.read_csv("rows.csv")
print(model.predict(rows).tolist())
model.predict(rows, params={"output": "reasons"})
"""
    saved(rows, "rows.csv")
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    expected = served("models:/loans/1").predict(rows).tolist()
    assert set(expected) <= {"yes", "no"}
    assert printed.stdout.strip() == str(expected), printed.stderr
    assert "Reasons need the package whybox" in printed.stderr.splitlines()[-1]
    requirements = Path("out/model/requirements.txt").read_text()
    assert "xgboost" in requirements
    assert "whybox" not in requirements


def test_any_scikit_learn_estimator_is_explained_on_the_general_path(cli):
    saved(loans(500))
    Path("c.yaml").write_text(
        "data: loans.csv\ntarget: repaid\nmodels: [{name: svm, estimator: sklearn.svm.SVC}]\nexplain: {background: 20}"
    )
    done = cli("run", "c.yaml", "--json")
    assert (done.json["winner"], done.json["importance"][0]["feature"]) == ("svm", "income")
    assert {"general_path", "out_of_fold"} <= done.codes()


def test_data_that_fails_validation_leaves_a_record_and_no_version(cli):
    saved(loans())
    check = "{type: expect_column_values_to_be_between, column: age, max_value: 70}"
    Path("c.yaml").write_text(f"data: loans.csv\ntarget: repaid\nname: loans\nexpectations: [{check}]")
    summary = cli("run", "c.yaml", "--json", status=1).json
    assert (summary["version"], summary["findings"][0]["features"]) == (None, ["age"])
    assert mlflow().get_run(summary["run_id"]).info.status == "FAILED"
    assert not whybox.load(f"runs:/{summary['run_id']}")["validation"].passed
    assert version_numbers() == []


def test_ids_text_and_dropped_columns_reach_no_artifact(cli):
    table = loans().assign(
        remark=lambda rows: [
            f"Privatword {number} was said about this very loan on the phone" for number in rows.index
        ],
        postcode=lambda rows: "ZQX" + (rows.index % 40).astype(str),
    )
    saved(table)
    check = "{type: expect_column_values_to_be_in_set, column: postcode, value_set: [A], severity: warning}"
    Path("c.yaml").write_text(
        f"data: loans.csv\ntarget: repaid\nid: customer_id\ndrop: [postcode]\nexpectations: [{check}]"
    )
    cli("audit", "c.yaml", *QUICK, "--first-champion")
    stored = every_byte("home")
    assert b"income" in stored
    assert [secret for secret in (b"C0-00", b"Privatword", b"ZQX") if secret in stored] == []


def test_with_store_rows_off_no_row_is_stored_and_a_named_file_stands_in(cli):
    table = loans()
    saved(table)
    Path("c.yaml").write_text("data: loans.csv\ntarget: repaid\nstore_rows: false")
    cli("audit", "c.yaml", *QUICK, "--first-champion", "--out", "out")
    assert require_version("models:/loans/1").reference.rows is None
    record = whybox.load("out")
    assert "shap" not in record.results
    assert not [key for key in record.results if key.startswith("dependence/")]

    assert "--reference-rows" in cli("why", "models:/loans/1", "loans.csv", "--out", "why.csv", status=2).err
    cli("why", "models:/loans/1", "loans.csv", "--out", "why.csv", "--reference-rows", "loans.csv")
    assert len(pd.read_csv("why.csv")) == len(table)
    new = saved(loans(seed=1), "new.csv")
    cli("audit", new, *QUICK, status=1)
    cli("audit", new, *QUICK, "--reference-rows", "loans.csv")


def test_flows_can_be_called_from_a_users_own_flow(cli):
    from prefect import flow

    from whybox import flows

    config = whybox.Config(data=saved(loans()), target="repaid", models=["linear"])

    @flow
    def nightly():
        return flows.run(config)["version"]

    assert nightly() == 1
    with pytest.raises(whybox.Rejected) as rejected:
        flows.run(config.model_copy(update={"data": saved(loans().assign(repaid="yes"))}))
    assert rejected.value.summary["version"] is None
