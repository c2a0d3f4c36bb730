"""A team's own wrapped Pipeline, through `whybox explain` and `why`."""

from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
from category_encoders import TargetEncoder
from commands import loans, saved
from commands import mlflow as client
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import whybox


def test_a_calibrated_pipeline_with_a_ratio_is_explained_exactly_on_all_rows(cli):
    table = loans(600)
    X, y = table[["income", "age", "plan"]], table.repaid
    ratio = FunctionTransformer(pd.DataFrame.eval, kw_args={"expr": "ratio = income / age"})
    inner = make_pipeline(TargetEncoder(), ratio, LGBMClassifier(n_estimators=20, num_leaves=6, verbose=-1, n_jobs=1))
    model = CalibratedClassifierCV(inner, cv=2, ensemble=False).fit(X, y)
    mlflow.sklearn.save_model(model, "model", serialization_format="cloudpickle", pip_requirements=[])

    client().create_registered_model("loans")
    client().create_model_version("loans", str(Path("model").resolve()))

    summary = cli("explain", "models:/loans/1", saved(table), "--target", "repaid", "--json").json
    assert summary["holdout"]["roc_auc"] == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]))
    assert "general_path" not in {finding["code"] for finding in summary["findings"]}
    shap = whybox.load("models:/loans/1")["shap"]
    assert (shap.method, shap.scale) == ("exact interventional SHAP (tree path)", "log-odds before calibration")
    assert (shap.rows, shap.feature_names) == (600, tuple(X))
    margins = model.calibrated_classifiers_[0].estimator.predict(shap.data.astype({"plan": str}), raw_score=True)
    np.testing.assert_allclose(shap.base_values + shap.values.sum(axis=(1, 2)), margins)
    (report,) = Path().rglob("report.html")
    assert "before sigmoid calibration" in report.read_text("utf-8")

    cli("why", "models:/loans/1", saved(table[:20], "rows.csv"), "--out", "why.csv")
    np.testing.assert_allclose(pd.read_csv("why.csv").probability, model.predict_proba(X[:20])[:, 1], atol=1e-6)
