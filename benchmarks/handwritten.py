"""What a user writes without whybox: the same stack, glued by hand. It does a fraction of a whybox run's work.

Usage: python benchmarks/handwritten.py DATA TARGET SCRATCH_FOLDER. Prints the best cross-validated score last.
"""

# ruff: noqa: E402
import os
import sys

data, target, home = sys.argv[1:4]
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    GX_ANALYTICS_ENABLED="false",
    PREFECT_HOME=f"{home}/prefect",
    PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120",
    MPLBACKEND="Agg",
)

import great_expectations as gx
import matplotlib.pyplot as plt
import mlflow
import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from prefect import flow
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.stats.outliers_influence import variance_inflation_factor
from xgboost import XGBClassifier, XGBRegressor


@flow
def run() -> float:
    table = pd.read_csv(data)
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(table)
    batch.validate(gx.ExpectationSuite("s", [gx.expectations.ExpectColumnValuesToNotBeNull(column=c) for c in table]))
    y = table.pop(target)
    binary = y.nunique() == 2
    y, scoring = ((y == y.max()).astype(int), "roc_auc") if binary else (y, "neg_root_mean_squared_error")
    models = {
        "linear": LogisticRegression(max_iter=2000) if binary else Ridge(),
        "random_forest": (RandomForestClassifier if binary else RandomForestRegressor)(n_jobs=-1),
        "lightgbm": (LGBMClassifier if binary else LGBMRegressor)(verbose=-1),
        "xgboost": (XGBClassifier if binary else XGBRegressor)(),
        "catboost": (CatBoostClassifier if binary else CatBoostRegressor)(verbose=0, allow_writing_files=False),
    }
    numeric = list(table.select_dtypes("number"))
    text = [column for column in table if column not in numeric]
    table = table.astype(dict.fromkeys(numeric, float))
    X, X_test, y, y_test = train_test_split(table, y, test_size=0.2, random_state=0)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = make_column_transformer((StandardScaler(), numeric), (one_hot, text))
    scores = {
        name: cross_validate(make_pipeline(encode, model), X, y, scoring=scoring, return_train_score=True)[
            "test_score"
        ].mean()
        for name, model in models.items()
    }

    model = make_pipeline(encode, models["lightgbm"]).fit(X, y)  # fixed, so that runs compare
    design = np.column_stack([np.ones(len(X)), pd.get_dummies(X, drop_first=True).to_numpy(float)])
    for column in range(1, design.shape[1]):
        variance_inflation_factor(design, column)
    permutation_importance(model, X_test, y_test, scoring=scoring, n_repeats=10)
    encoded = model[0].transform(X_test)
    values = shap.TreeExplainer(model[1], encoded[:100])(encoded, check_additivity=False)
    # The default range of percentiles crashes on a column that is mostly zeros.
    PartialDependenceDisplay.from_estimator(
        model, X_test, list(X), categorical_features=text or None, grid_resolution=20, percentiles=(0, 1)
    )

    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("e", artifact_location=f"{home}/artifacts"))
    with mlflow.start_run():
        mlflow.log_figure(plt.gcf(), "pdp.png")
        for plot in (shap.plots.beeswarm, shap.plots.bar):
            plt.figure()
            plot(values, show=False)
            mlflow.log_figure(plt.gcf(), f"{plot.__name__}.png")
        mlflow.log_metrics(scores)
        mlflow.sklearn.log_model(
            model,
            name="model",
            registered_model_name="m",
            serialization_format="cloudpickle",
            pip_requirements=["lightgbm"],
        )
    return abs(max(scores.values()))


print(run())
