import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from whybox import Explainer


class Formula(RegressorMixin, BaseEstimator):
    """A model whose true effects are known."""

    def __init__(self, function):
        self.function = function

    def fit(self, X, y=None):
        self.feature_names_in_, self.n_features_in_ = np.array(X.columns, object), X.shape[1]
        return self

    def predict(self, X):
        return np.asarray(self.function(X), dtype=float)


@pytest.fixture(scope="session")
def explain_formula():
    return lambda function, X: Explainer(Formula(function).fit(X), X.iloc[:20])
