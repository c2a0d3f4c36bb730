"""Effects on probabilities near the ends of their range."""

import numpy as np
import pandas as pd
import pytest

from whybox import Explainer


class Overtakes:
    classes_ = (0, 1)

    def predict_proba(self, X):
        return np.column_stack([X.a <= X.b, X.a > X.b]).astype(float)


def test_local_changes_in_probability_add_up_to_more_than_one_by_definition():
    """Each row lies just under the boundary, so every step of `a` takes its rows from 0 to 1."""
    X = pd.DataFrame({"a": np.repeat(np.arange(6.0), 10)})
    X["b"] = X.a.clip(lower=1) - 0.5
    curve = Explainer(Overtakes()).ale(X, "a")
    assert curve.values[:, 0] == pytest.approx(np.arange(6) - 2.5)
    assert "no single row" in curve.notes[-1]


def test_the_band_of_a_probability_stays_between_0_and_1():
    curve = Explainer(Overtakes()).partial_dependence(pd.DataFrame({"a": 0.0, "b": np.arange(20.0)}), "a", [0.5, 18.5])
    assert curve.values[:, 0] == pytest.approx([0.05, 0.95])
    assert (curve.low[0, 0], curve.high[1, 0]) == (0, 1)
