"""Built-in models are stored without a pickle, and every load checks a model on its stored rows."""

import json
import pickle
import platform
import re
from importlib.metadata import version

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from tables import ingest

import whybox
from whybox.data.cleaning import clean
from whybox.models import encoding
from whybox.models.candidates import candidates_from
from whybox.models.fitting import assembled, fit_model, rounds_of
from whybox.models.settings import BUILT_IN, ModelSettings
from whybox.tracking import serving
from whybox.tracking.packaging import read_model, save_model

FEW = {name: {"n_estimators": 8} for name in ("random_forest", "lightgbm", "xgboost", "catboost")}
UNUSUAL = [
    ("baseline", "amount", {"strategy": "quantile", "quantile": 0.9}),
    ("baseline", "grade", {"strategy": "most_frequent"}),
    ("linear", "amount", {"fit_intercept": False, "alpha": 0.0}),
    ("linear", "flag", {"class_weight": {0: 5, 1: 1}}),
    ("tree", "amount", {"criterion": "poisson", "splitter": "random"}),
    ("random_forest", "flag", {"n_estimators": 30, "oob_score": True, "bootstrap": True}),
    ("lightgbm", "amount", {"objective": "poisson", "boosting_type": "dart", "n_estimators": 8}),
    ("lightgbm", "amount", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1, "n_estimators": 8}),
    ("lightgbm", "grade", {"objective": "multiclassova", "sigmoid": 0.5, "n_estimators": 8}),
    ("xgboost", "amount", {"objective": "reg:gamma", "n_estimators": 8}),
    ("xgboost", "grade", {"objective": "multi:softmax", "n_estimators": 8}),
    ("catboost", "amount", {"loss_function": "Poisson", "grow_policy": "Lossguide", "iterations": 8}),
    ("catboost", "grade", {"loss_function": "MultiClassOneVsAll", "max_depth": 2, "n_estimators": 8}),
    *((name, "tiny", params) for name, params in FEW.items()),
]


def shops(target, count=300):
    random = np.random.default_rng(0)
    price, plan = random.normal(50, 15, count), random.choice(["basic", "plus", "gold"], count)
    score = price / 15 + (plan == "plus") + random.normal(size=count)
    targets = {"amount": np.exp(score / 4), "tiny": score * 1e-12, "flag": score > 3.5}
    table = pd.DataFrame(
        {
            "price": np.where(random.random(count) < 0.1, "?", [f"${amount:,.2f}" for amount in price * 100]),
            "plan": pd.Series(plan).mask(random.random(count) < 0.1),
            "opened": (pd.Timestamp("2020-01-13") + pd.to_timedelta(random.integers(0, 900, count), "D")).strftime(
                "%d/%m/%Y"
            ),
            "visits": random.poisson(20, count),
            "y": targets.get(target, pd.qcut(score, 3, ["low", "mid", "high"])),
        }
    )
    return table, ingest(whybox.Config(data="-", target="y"), table=table)


def stored(rows, folder, name, **settings):
    candidate = candidates_from([ModelSettings(name=name, **settings)], rows.schema.task, 0)[-1]
    model = fit_model(candidate, rows)
    save_model(model, rows, folder)
    return model, candidate


def rewrite(file, content):
    """As though the model had been stored that way."""
    file.write_bytes(content)
    checksums = file.with_name(serving.CHECKSUMS)
    checksums.write_text(json.dumps(json.loads(checksums.read_text()) | {file.name: serving.checksum(file)}))


def refused_by_both(folder, message):
    with pytest.raises(whybox.InputError, match=message):
        read_model(folder)
    with pytest.raises(ValueError, match=message):
        mlflow.pyfunc.load_model(folder)


@pytest.mark.parametrize(
    ("name", "target", "params"),
    [*((name, target, FEW.get(name, {})) for name in BUILT_IN for target in ("amount", "flag", "grade")), *UNUSUAL],
)
def test_a_built_in_model_comes_back_exactly_without_a_pickle(tmp_path, monkeypatch, name, target, params):
    table, rows = shops(target)
    model, _ = stored(rows, tmp_path / "model", name, params=params)
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    assert not list(tmp_path.rglob("*.pkl"))
    loaded, X = read_model(tmp_path / "model"), clean(table, rows.schema.cleaning())
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    answer = "probability" if rows.schema.classes else "prediction"
    expected = model.predict_proba(X) if rows.schema.classes else model.predict(X)
    found = mlflow.pyfunc.load_model(tmp_path / "model").predict(table, params={"output": answer})
    np.testing.assert_array_equal(found, expected)

    before, after = (whybox.Explainer(one, X[:20]) for one in (model, pickle.loads(pickle.dumps(loaded))))
    then, now = before.shap(X[:5]), after.shap(X[:5])
    assert now.method == then.method
    assert "exact" in now.method
    pd.testing.assert_frame_equal(now.frame(), then.frame())
    if name not in ("baseline", "linear"):
        pd.testing.assert_frame_equal(after.model_importance().frame(), before.model_importance().frame())


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_that_stopped_early_keeps_its_best_round(tmp_path, name):
    _, rows = shops("flag", 2100)
    model, candidate = stored(rows, tmp_path / "model", name)
    loaded = read_model(tmp_path / "model")
    assert rounds_of(candidate, loaded) == rounds_of(candidate, model) < 900
    np.testing.assert_array_equal(loaded.predict_proba(rows.X), model.predict_proba(rows.X))


def test_the_check_rows_are_made_up_and_cover_levels_dates_and_missing_values(tmp_path):
    table, rows = shops("flag")
    stored(rows, tmp_path / "model", "tree")
    cells = pd.DataFrame(json.loads((tmp_path / "model/artifacts/whybox/check_rows.json").read_text())["cells"])
    X = clean(cells, rows.schema.cleaning())
    assert X.isna().sum().to_dict() == {"price": 2, "plan": 2, "opened": 0, "visits": 0}
    assert set(X["plan"].dropna()) == {"basic", "plus", "gold", "an unseen level"}
    assert cells["opened"].str.fullmatch(r"\d\d/\d\d/20\d\d").all()
    for name in ("price", "visits"):
        assert not set(X[name].dropna()) & set(rows.X[name])
    for name in ("price", "visits", "opened"):
        assert X[name].between(rows.X[name].min(), rows.X[name].max()).mean() > 0.5
    assert "?" in set(cells["price"]) & set(table["price"])


def test_a_model_that_predicts_otherwise_is_refused(tmp_path):
    _, rows = shops("amount")
    for folder, alpha in (("model", 1), ("other", 30)):
        stored(rows, tmp_path / folder, "linear", params={"alpha": alpha})
    file = "artifacts/whybox/estimator.npz"
    rewrite(tmp_path / "model" / file, (tmp_path / "other" / file).read_bytes())
    refused_by_both(tmp_path / "model", "no longer predicts")


def test_a_change_in_cleaning_or_encoding_is_noticed(tmp_path, monkeypatch):
    stored(shops("amount")[1], tmp_path / "model", "linear")
    monkeypatch.setitem(encoding.CYCLES, "day_of_week", 5)
    with pytest.raises(whybox.InputError, match=r"no longer cleans and encodes.*release of whybox that trained it"):
        read_model(tmp_path / "model")
    assert mlflow.pyfunc.load_model(tmp_path / "model")  # it runs its own copy
    file = tmp_path / "model/artifacts/whybox/cleaning.py"
    rewrite(file, file.read_bytes().replace(b'rule.get("unit")', b"False"))
    with pytest.raises(ValueError, match="no longer cleans and encodes"):
        mlflow.pyfunc.load_model(tmp_path / "model")


def test_a_pickle_that_cannot_be_loaded_names_the_releases_to_install(tmp_path):
    folder = tmp_path / "model"
    stored(shops("flag")[1], folder, "mine", estimator="sklearn.naive_bayes.GaussianNB")
    file = folder / "artifacts/whybox/estimator.pkl"
    rewrite(file, file.read_bytes().replace(b"GaussianNB", b"GaussianXX"))
    for name, now, then in (
        ("requirements.txt", f"scikit-learn=={version('scikit-learn')}", "scikit-learn==0.24.2"),
        ("python_env.yaml", platform.python_version(), "3.8.10"),
    ):
        (folder / name).write_text((folder / name).read_text().replace(now, then))
    refused_by_both(folder, "GaussianXX.*" + re.escape("Install Python 3.8, scikit-learn==0.24.2, which"))


class Noisy(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return np.random.default_rng().normal(size=len(X))


class Declared(RegressorMixin, BaseEstimator):
    today = 0.0

    def predict(self, X):
        return np.full(len(X), self.today)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True
        return tags


class Choosy(RegressorMixin, BaseEstimator):
    def predict(self, X):
        if (X[:, -1] % 1).any():
            raise ValueError("visits are counts")
        return X[:, -1]


@pytest.mark.parametrize("kind", [Noisy, Declared, Choosy])
def test_an_estimator_that_cannot_be_checked_still_loads(tmp_path, monkeypatch, caplog, kind):
    table, rows = shops("amount")
    save_model(assembled(encoding.Encoder().fit(rows.X, rows.y), kind(), None), rows, tmp_path / "model")
    assert "will not be checked" in caplog.text
    monkeypatch.setattr(Declared, "today", 1.0)
    assert type(read_model(tmp_path / "model")[-1]) is kind
    assert len(mlflow.pyfunc.load_model(tmp_path / "model").predict(table)) == len(table)
