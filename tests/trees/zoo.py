"""Small tables and small models of every supported library."""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier, XGBRegressor

LIGHTGBM = {"verbose": -1, "n_jobs": 1, "min_child_samples": 3}
CATBOOST = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}

FAMILIES = {
    "lightgbm": (LGBMRegressor, LGBMClassifier, {"n_estimators": 4, **LIGHTGBM}),
    "xgboost": (XGBRegressor, XGBClassifier, {"n_estimators": 4, "n_jobs": 1}),
    "catboost": (CatBoostRegressor, CatBoostClassifier, {"n_estimators": 3, **CATBOOST}),
    "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, {}),
    "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, {"n_estimators": 3}),
    "extra": (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier, {"n_estimators": 3}),
    "boosting": (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier, {"n_estimators": 3}),
    "histogram": (
        ensemble.HistGradientBoostingRegressor,
        ensemble.HistGradientBoostingClassifier,
        {"max_iter": 3, "min_samples_leaf": 3},
    ),
}


def table(seed=0, rows=300, missing=True, task="regression"):
    """Three numeric columns and a categorical one, with a target in which they interact."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "kind": pd.Categorical(rng.choice(list("pqrs"), rows)),
            "b": rng.integers(-2, 3, rows).astype(float),
            "c": rng.normal(size=rows),
        }
    )
    y = X.a * X.b + X.kind.isin(["p", "s"]) * (2 + X.c) + rng.normal(size=rows) / 3
    if missing:
        X.loc[(rng.random(rows) < 0.3) & (y > 1), "c"] = np.nan
    if task != "regression":
        y = pd.qcut(y, 2 if task == "binary" else 3, labels=False)
    return X, y.to_numpy()


def numeric(X):
    return X.assign(kind=X.kind.cat.codes.astype(float))


def estimator(family, task="regression", **parameters):
    regressor, classifier, defaults = FAMILIES[family]
    return (regressor if task == "regression" else classifier)(**{"random_state": 0, **defaults, **parameters})


def one_hot(model, sparse=False):
    """Encoded columns: the four levels of `kind`, then a, b and c."""
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough", sparse_threshold=int(sparse)
    )
    return make_pipeline(encoder, model)


def margin(model, X):
    """The library's own prediction on the scale on which it adds up, as (rows, outputs)."""
    if isinstance(model, Pipeline):
        model, X = model[-1], model[:-1].transform(X)
    name = type(model).__name__
    if name.startswith("LGBM"):
        score = model.predict(X, raw_score=True)
    elif name.startswith("XGB"):
        score = model.predict(X, output_margin=True)
    elif name.startswith("CatBoost"):
        score = model.predict(X, prediction_type="RawFormulaVal")
    elif hasattr(model, "decision_function"):
        score = model.decision_function(X)
    elif hasattr(model, "predict_proba"):
        score = model.predict_proba(X)[:, -1 if len(model.classes_) == 2 else slice(None)]
    else:
        score = model.predict(X)
    return np.asarray(score, dtype=float).reshape(X.shape[0], -1)


def assert_close(found, expected, model):
    """To 1e-9, or 1e-5 of the values' size for XGBoost, which adds up in float32."""
    final = model[-1] if isinstance(model, Pipeline) else model
    tolerance = 1e-5 * max(1, np.abs(expected).max()) if "xgboost" in type(final).__module__ else 1e-9
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
