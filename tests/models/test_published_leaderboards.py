import pytest
from lightgbm import LGBMClassifier
from reference_setups import adult, adult_encoder, assert_figure, figure, house
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import whybox


def test_adult(shared_data):
    estimators = {
        "logistic_regression": LogisticRegression(max_iter=2000, random_state=123),
        "random_forest": RandomForestClassifier(random_state=123),
        "xgboost": XGBClassifier(random_state=123, eval_metric="logloss", n_jobs=1),
        "lightgbm": LGBMClassifier(random_state=123, verbose=-1, n_jobs=1),
    }
    # A forest grows the same trees from a dense matrix, several times faster.
    models = {name: make_pipeline(adult_encoder(name != "random_forest"), model) for name, model in estimators.items()}
    board = whybox.cross_validate(models, adult(shared_data).X, adult(shared_data).y, metric="accuracy")
    assert board.winner == "lightgbm"
    assert len(board.models) == 5
    for row in board.frame().itertuples():
        found = {"test_mean": row.cv_mean, "test_std": row.cv_std, "train_mean": row.train_mean}
        assert_figure(shared_data, f"adult.cv_accuracy.{row.model.replace('baseline', 'dummy')}", found)


def test_house_prices(shared_data):
    setup = house(shared_data)
    board = whybox.cross_validate({"ridge": setup.model}, setup.X, setup.y, metric="r2")
    expected, tolerance = figure(shared_data, "house.ridge_cv_r2")
    assert list(board.scores[0]) == pytest.approx(expected["test"], abs=tolerance)
    assert list(board.training_scores[0]) == pytest.approx(expected["train"], abs=tolerance)
