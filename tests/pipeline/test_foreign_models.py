from pathlib import Path

import httpx
import mlflow.catboost
import mlflow.lightgbm
import mlflow.pyfunc
import mlflow.sklearn
import mlflow.xgboost
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from commands import QUICK, champion, loans, saved, served, version_numbers
from commands import mlflow as client
from lightgbm import Dataset, LGBMClassifier, train
from mlflow.models import infer_signature
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import whybox
from whybox.tracking.results import REFERENCE

FEATURES = ["net income", "age", "plan"]
NONE = {"pip_requirements": []}


def awkward(rows=600, seed=0):
    """With a level that whybox would read as missing, and one that it would trim."""
    return loans(rows, seed).rename(columns={"income": "net income"}).replace({"plan": {"basic": "?", "plus": " plus"}})


def encoded(estimator):
    columns = make_column_transformer((StandardScaler(), FEATURES[:2]), (OneHotEncoder(), ["plan"]))
    return make_pipeline(columns, estimator)


def forest(X, y):
    model = encoded(RandomForestClassifier(20, max_depth=5, random_state=0)).fit(X, y)
    mlflow.sklearn.save_model(model, "model", serialization_format="cloudpickle", **NONE)
    return model.predict_proba(X)[:, 1]


def lightgbm(X, y):
    X = X.astype({"plan": "category"})
    model = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(X, y)
    mlflow.lightgbm.save_model(model, "model", serialization_format="cloudpickle", **NONE)
    return model.predict_proba(X)[:, 1]


def booster(X, y):
    X = X.astype({"plan": "category"})
    model = train({"objective": "binary", "verbose": -1, "num_threads": 1}, Dataset(X, y == "yes"), 20)
    mlflow.lightgbm.save_model(model, "model", **NONE)
    return model.predict(X)


def xgboost(X, y):
    X = X.astype({"plan": "category"})
    model = XGBClassifier(n_estimators=20, max_depth=3, enable_categorical=True, n_jobs=1).fit(X, y == "yes")
    mlflow.xgboost.save_model(model, "model", **NONE)
    return model.predict_proba(X)[:, 1]


def catboost(X, y):
    model = CatBoostClassifier(30, cat_features=["plan"], verbose=0, allow_writing_files=False, thread_count=1).fit(
        X, y
    )
    mlflow.catboost.save_model(model, "model", **NONE)
    return model.predict_proba(X)[:, 1]


def as_pyfunc(predict, X):
    class Wrapped(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return predict(model_input)

    mlflow.pyfunc.save_model("model", python_model=Wrapped(), signature=infer_signature(X), **NONE)


def network(X, y):
    model = encoded(MLPClassifier((8,), solver="lbfgs", alpha=3, max_iter=2000, random_state=0)).fit(X, y)
    as_pyfunc(model.predict_proba, X)
    return model.predict_proba(X)[:, 1]


def svm(X, y):
    model = encoded(SVC()).fit(X[:150], y[:150])
    as_pyfunc(model.predict, X)
    return model.predict(X) == "yes"


def register(description=None):
    client().create_registered_model("loans")
    client().create_model_version("loans", str(Path("model").resolve()), description=description)


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("make", [forest, lightgbm, booster, xgboost, catboost, network, svm])
def test_a_model_from_elsewhere_is_explained_as_it_predicts(cli, make):
    table = awkward()
    own = make(table[FEATURES], table.repaid)
    register("Trained by the risk team.")
    before = files_of("model")
    Path("c.yaml").write_text(
        f"data: {saved(table)}\ntarget: repaid\nexplain: {{background: 20, repeats: 3, max_rows: 200}}"
    )
    summary = cli("explain", "models:/loans/1", "c.yaml", "--json").json
    assert summary["holdout"]["roc_auc"] == pytest.approx(roc_auc_score(table.repaid == "yes", own))
    assert summary["importance"][0]["feature"] == "net income"
    assert ("tree" in whybox.load("models:/loans/1")["shap"].method) == (make not in (network, svm))
    description = client().get_model_version("loans", "1").description
    assert description.startswith("Trained by the risk team.")
    assert summary["run_id"] in description
    assert files_of("model") == before
    cli("why", "models:/loans/1", saved(table[:20], "rows.csv"), "--out", "why.csv")
    np.testing.assert_allclose(pd.read_csv("why.csv").probability, own[:20], atol=1e-6)
    if make in (forest, network):
        rows = saved(awkward(200, 1).drop(columns="repaid").assign(age=40), "rows.csv")
        watched = cli("monitor", "models:/loans/1", rows, "--json", status=1).json
        assert (watched["findings"][0]["features"], list(watched["estimated"])) == (["age"], ["roc_auc"])


def test_a_model_from_elsewhere_can_be_the_champion(cli):
    table = loans(4000)
    X = table[["income", "age", "plan", "noise"]].astype({"plan": "category"})
    model = LGBMClassifier(n_estimators=60, num_leaves=6, verbose=-1, n_jobs=1).fit(X, table.repaid)
    mlflow.lightgbm.save_model(model, "model", serialization_format="cloudpickle", **NONE)
    register()
    cli("promote", "loans", 1)
    new = saved(loans(4000, 1), "new.csv")
    assert "whybox explain" in cli("audit", new, *QUICK, status=2).err
    cli("explain", "models:/loans@champion", saved(loans(4000, 2)), "--target", "repaid")
    written = client().get_model_version("loans", "1").description
    client().update_model_version("loans", "1", f"Before.\n\n{written}\n\nAfter.")
    again = cli("explain", "models:/loans/1", "loans.csv", "--target", "repaid", "--json").json
    written = client().get_model_version("loans", "1").description
    assert (written[:7], written[-6:], written.count("report.html"), again["run_id"] in written) == (
        "Before.",
        "After.",
        1,
        True,
    )

    broken = saved(loans(4000, 3).replace({"plan": {"basic": "plus", "plus": "basic"}}), "broken.csv")
    assert cli("audit", broken, *QUICK, "--json", status=1).json["findings"][0]["features"] == ["plan"]
    cli("audit", new, *QUICK, "--promote")
    assert champion() == 3
    cli("compare", "model", "models:/loans/3", saved(loans(4000, 4)), "--target", "repaid")


def test_a_model_without_column_names_takes_the_files_order_or_says_what_to_drop(cli):
    table = loans(500)[["age", "noise", "plan", "income"]].assign(income=lambda rows: rows.income + rows.age)
    model = XGBRegressor(n_estimators=10, max_depth=2, n_jobs=1).fit(table[["age", "noise"]].to_numpy(), table.income)
    mlflow.xgboost.save_model(model, "model", **NONE)
    assert "--drop" in cli("explain", "model", saved(table), "--target", "income", status=2).err
    done = cli("explain", "model", "loans.csv", "--target", "income", "--drop", "plan", "--json")
    assert (done.json["importance"][0]["feature"], "inputs_assumed" in done.codes()) == ("age", True)
    assert "no MLflow model" in cli("explain", "nowhere", "loans.csv", "--target", "income", status=2).err


def overfitted(rows):
    return encoded(RandomForestClassifier(20, random_state=0)).fit(rows[FEATURES], rows.repaid)


def test_a_registered_model_is_gated_on_rows_that_it_never_saw(cli):
    table = awkward(2500)
    model = overfitted(table[:1500])
    mlflow.sklearn.save_model(model, "model", serialization_format="cloudpickle", **NONE)
    register()
    given = ["--model", "models:/loans/1", "--first-champion", "--json"]
    Path("c.yaml").write_text(f"data: {saved(table)}\ntarget: repaid\naudit: {{directions: {{age: down}}}}")
    trained_on = saved(table[FEATURES][:1500], "train.csv")
    failed = cli("audit", "c.yaml", *given, "--trained-on", trained_on, status=1)
    fair = roc_auc_score(table.repaid[1500:], model.predict_proba(table[1500:])[:, 1])
    assert (failed.codes("error"), champion()) == ({"wrong_direction"}, None)
    # A few rows equal a training row by coincidence. On all rows the score would be over 0.95.
    assert failed.json["holdout"]["roc_auc"] == pytest.approx(fair, abs=0.005)

    # Explaining it again neither forgets the training rows nor clears the failure.
    again = cli("explain", "models:/loans/1", "loans.csv", "--target", "repaid", "--json").json
    assert again["holdout"]["roc_auc"] == pytest.approx(fair, abs=0.005)
    assert "--reason" in cli("promote", "loans", 1, status=2).err
    assert "too few" in cli("audit", "loans.csv", *QUICK[:2], *given[:3], "--trained-on", "loans.csv", status=2).err
    assert cli("audit", "loans.csv", *QUICK[:2], *given).json["promoted"]
    assert champion() == 1


def test_explain_fails_a_model_that_breaks_the_policy_and_does_not_pass_one_that_meets_it(cli):
    table = awkward()
    lightgbm(table[FEATURES], table.repaid)
    register()
    config = {"data": table, "target": "repaid"}
    met = whybox.flows.explain("models:/loans/1", whybox.Config(**config, audit={"forbidden": ["noise"]}))
    assert met.get("verdict") is None
    with pytest.raises(whybox.Rejected, match="'age'"):
        whybox.flows.explain("models:/loans/1", whybox.Config(**config, audit={"forbidden": ["age"]}))
    with pytest.raises(whybox.InputError, match="failed its audit"):
        whybox.promote("loans", 1)
    assert whybox.promote("loans", 1, reason="Age is allowed here")["version"] == champion() == 1


def test_a_fitted_model_is_judged_against_whybox_s_own_champion_and_prefect_sees_no_row(cli, prefect_server):
    cli("audit", saved(loans(4000)), *QUICK, "--first-champion")
    table = loans(4000, 1).astype({"plan": "category"}).set_index("customer_id")
    X, y = table.drop(columns="repaid"), table.repaid
    model = make_pipeline(FunctionTransformer(), LGBMClassifier(n_estimators=60, num_leaves=4, verbose=-1, n_jobs=1))
    config = whybox.Config(data=table, target="repaid", name="loans", trained_on=X[:3000])
    summary = whybox.flows.audit(config, model=model.fit(X[:3000], y[:3000]), promote=True)
    assert (summary["verdict"], summary["version"], champion()) == ("pass", 2, 2)
    assert summary["holdout"]["roc_auc"] == pytest.approx(roc_auc_score(y[3000:], model.predict_proba(X[3000:])[:, 1]))
    assert served("models:/loans/2").predict(X[:50]).tolist() == model.predict(X[:50]).tolist()
    assert whybox.flows.monitor.with_options(retries=0)("models:/loans@champion", X[3000:])["verdict"] == "pass"
    shown = httpx.post(f"{prefect_server}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 2}).json()
    assert (shown[0]["parameters"]["rows"], shown[1]["parameters"]["model"]) == ("<DataFrame>", "<Pipeline>")
    assert shown[1]["parameters"]["config"]["data"] == "the DataFrame"

    with pytest.raises(whybox.InputError, match="not fitted"):
        whybox.flows.audit(config, model=clone(model))
    assert version_numbers() == [1, 2]


def test_a_plain_function_is_registered_and_explained_on_a_polars_frame(cli):
    table = loans(400).drop(columns=["customer_id", "noise"])
    config = whybox.Config(data=pl.from_pandas(table).lazy(), target="repaid", explain={"background": 20})
    summary = whybox.flows.explain(lambda X: 1 / (1 + np.exp(5 - X["income"] / 10)), config)
    assert (summary["version"], summary["importance"][0]["feature"]) == (1, "income")
    assert summary["holdout"]["roc_auc"] == pytest.approx(roc_auc_score(table.repaid, table.income))


def test_a_private_model_can_be_explained_again_also_after_its_results_were_lost(cli):
    table = awkward()
    lightgbm(table[FEATURES][:400], table.repaid[:400])
    register()
    config = whybox.Config(data=table, target="repaid", store_rows=False)
    first = whybox.flows.explain("models:/loans/1", whybox.Config(**dict(config) | {"trained_on": table[:400]}))
    for _ in range(2):
        again = whybox.flows.explain("models:/loans/1", config)
        assert again["holdout"]["roc_auc"] == pytest.approx(first["holdout"]["roc_auc"], abs=0.01)
    for file in Path("home").rglob(Path(REFERENCE).name):
        file.unlink()
    assert whybox.flows.explain("models:/loans/1", config)["version"] == 1
