"""How a logged model is given a file's columns, and how its answers are read."""

from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from trees import zoo

from whybox import Config, InputError
from whybox.core.metrics import METRICS
from whybox.data.cleaning import clean
from whybox.data.splitting import split
from whybox.explain.local.reasons import reasons
from whybox.explain.run.context import make_context, schema_adapter
from whybox.models.foreign import adapted
from whybox.pipeline import adopting, preparing
from whybox.pipeline.foreign_inputs import describe
from whybox.pipeline.foreign_split import split_for
from whybox.pipeline.given_model import GivenModel
from whybox.tracking.flavours import Foreign, load_foreign

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "visits": RANDOM.integers(0, 3, 400),
        "store": RANDOM.choice([3, 7, 12, 40], 400),
        "basket": RANDOM.normal(size=400),
    }
)
Y = np.where(TABLE.basket + 2 * TABLE.store.isin([7, 40]) + RANDOM.logistic(size=400) > 1, "yes", "no")


@pytest.fixture
def config(tmp_path):
    """The file lacks the store 40."""
    TABLE.assign(y=Y)[TABLE.store != 40].to_csv(tmp_path / "rows.csv", index=False)
    return Config(data=str(tmp_path / "rows.csv"), target="y")


def explained(model, flavour, config, table=TABLE):
    """The model's explainer, and all rows as `why` would clean them."""
    foreign = Foreign(model, flavour, {})
    schema, inputs, _ = describe(foreign, config)
    rows = clean(table, schema.cleaning())
    return schema_adapter(adapted(model, inputs, schema, foreign.is_pyfunc), rows[:5], schema), rows


@pytest.mark.parametrize(
    ("family", "options", "store"),
    [
        ("lightgbm", {}, pd.Categorical(TABLE.store)),
        ("lightgbm", {}, pd.Categorical(TABLE.store, [40, 3, 12, 7], ordered=True)),
        ("lightgbm", {}, pd.Categorical(TABLE.store.astype(float))),
        ("lightgbm", {}, pd.Categorical(TABLE.store.astype(str))),
        ("xgboost", {"enable_categorical": True}, pd.Categorical(TABLE.store)),
        ("xgboost", {"enable_categorical": True}, pd.Categorical(TABLE.store.astype("int32"))),
        ("xgboost", {"enable_categorical": True}, pd.Categorical(TABLE.store.astype(str))),
        ("histogram", {}, pd.Categorical(TABLE.store)),
    ],
)
def test_numbers_that_are_levels_become_the_models_own_levels(family, options, store, config):
    X = TABLE.assign(store=store)
    model = zoo.estimator(family, "binary", **options).fit(X, Y == "yes")
    explainer, rows = explained(model, family.replace("histogram", "sklearn"), config)
    assert (explainer.engine.path, list(rows.store.cat.categories)) == ("tree", ["3", "7", "12", "40"])
    np.testing.assert_allclose(explainer.response(rows), model.predict_proba(X)[:, 1:], atol=1e-6)


def test_an_encoder_that_was_fitted_on_digits_as_text_gets_text(config):
    X = TABLE.assign(store=TABLE.store.map("{:03}".format))
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["store"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(X, Y)
    explainer, rows = explained(model, "sklearn", config)
    np.testing.assert_allclose(explainer.response(rows), model.predict_proba(X)[:, 1:])


def test_levels_that_fit_several_columns_are_refused(config):
    table = TABLE.assign(store=TABLE.visits[::-1].to_numpy())
    table.assign(y=Y).to_csv(config.data, index=False)
    model = zoo.estimator("lightgbm", "binary").fit(table.assign(store=pd.Categorical(table.store, ordered=True)), Y)
    with pytest.raises(InputError, match="does not show which"):
        explained(model, "lightgbm", config)


def test_text_for_a_model_that_stores_only_codes_is_refused(config):
    options = {"enable_categorical": True, "feature_types": ["c", "q", "q"]}
    model = zoo.estimator("xgboost", "binary", **options).fit(TABLE.to_numpy(), Y == "yes")
    TABLE.assign(visits=np.array(["few", "some", "many"])[TABLE.visits], y=Y).to_csv(config.data, index=False)
    with pytest.raises(InputError, match="levels of 'visits' only by their codes"):
        explained(model, "xgboost", config)


def test_a_model_without_probabilities_is_not_scored_by_log_loss(config, monkeypatch):
    grade = np.digitize(TABLE.basket, [-0.5, 0.5])
    TABLE.assign(y=grade).to_csv(config.data, index=False)
    model = RidgeClassifier().fit(TABLE, grade)
    monkeypatch.setattr(adopting, "fetch_model", lambda uri: Foreign(model, "sklearn", {}))
    found = adopting.adopt(GivenModel("model", "model"), config)
    sides = split(found.dataset, config)
    assert make_context(found.model, sides, [], METRICS["log_loss"], config.explain, 0).metric.name == "accuracy"
    with pytest.raises(InputError, match="needs probabilities"):
        make_context(found.model, sides, [], METRICS["brier"], config.explain, 0)


class Answers:
    def __init__(self, answer):
        self.predict = answer


TUNED = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(TABLE, Y)


@pytest.mark.parametrize(
    ("model", "flavour", "scale"),
    [
        (TUNED, "sklearn", "probability"),
        (Answers(TUNED.predict), "pyfunc", "score from 0 to 1"),
        (Answers(lambda X: TUNED.predict(X) == "yes"), "pyfunc", "score from 0 to 1"),
        (
            Answers(lambda X: pd.DataFrame({"label": TUNED.predict(X), "chance": TUNED.predict_proba(X)[:, 1]})),
            "pyfunc",
            "probability",
        ),
    ],
)
def test_a_logged_model_keeps_its_decisions(model, flavour, scale, config):
    explainer, rows = explained(model, flavour, config)
    said = reasons(explainer, rows, 3).wide()
    assert (said.prediction.tolist(), explainer.response_scale) == (TUNED.predict(TABLE).tolist(), scale)
    if scale == "probability":
        np.testing.assert_allclose(said.probability, TUNED.predict_proba(TABLE)[:, 1])


class Gone:
    """Stands for a class that the installed version no longer has."""

    def __reduce__(self):
        return getattr, (sklearn.exceptions.NotFittedError, "_RemainderColsList")


@pytest.mark.parametrize("failing", ["load", "predict", None])
def test_a_model_from_an_older_scikit_learn_is_named_with_both_versions(failing, config, tmp_path, monkeypatch):
    model, folder = make_pipeline(SimpleImputer(), LogisticRegression()).fit(TABLE, Y), tmp_path / "model"
    if failing == "load":
        model.old_ = Gone()
    elif failing == "predict":
        del model[0].statistics_
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.6.1")  # which every estimator writes into its pickle
        mlflow.sklearn.save_model(model, folder, serialization_format="cloudpickle", pip_requirements=[])
    monkeypatch.setattr(adopting, "fetch_model", lambda uri: load_foreign(Path(uri), uri))
    both = f"scikit-learn 1.6.1, but {sklearn.__version__} is installed"
    if failing:
        with pytest.raises(InputError, match=both):
            adopting.adopt(GivenModel(str(folder), str(folder)), config)
    else:
        findings = adopting.adopt(GivenModel(str(folder), str(folder)), config).dataset.findings
        assert [found.code for found in findings if both in found.message] == ["library_version_differs"]


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(("first", "held_out", "is_own"), [(0, 200, True), (400, 200, False), (500, 100, False)])
def test_exactly_the_rows_that_were_not_trained_on_are_held_out(precision, first, held_out, is_own):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcy"))
    config = Config(data=table[first:], target="y", trained_on=table[:400].drop(columns="y").astype(precision))
    state = split_for(preparing.ingest(config))
    assert sorted(state.split.held_out.y) == sorted(table.y[-held_out:])
    assert (state.is_own_data, state.memory.seen(state.dataset).sum()) == (is_own, 400 * is_own)
