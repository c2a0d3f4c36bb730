"""Published figures, through the public interface."""

import numpy as np
import pandas as pd
import pytest
import reference_setups as setups
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

from whybox import Explainer


def test_lightgbm_on_adult(shared_data):
    adult = setups.adult_encoded(shared_data)
    explainer = Explainer(LGBMClassifier(random_state=123, verbose=-1, n_jobs=1).fit(adult.X, adult.y))
    result = explainer.shap(adult.X)
    assert (result.method, result.scale) == ("exact path-dependent SHAP (tree path)", "log-odds")
    setups.assert_figure(shared_data, "adult.lgbm_base_value", result.base_values[0])
    setups.assert_figure(shared_data, "adult.lgbm_mean_abs_shap", pd.Series(result.mean_abs()[:, 0], adult.X.columns))
    local = explainer.shap(adult.X_test.loc[[345, 23011]])
    setups.assert_figure(shared_data, "adult.lgbm_raw_scores", list(local.values.sum(axis=(1, 2)) + local.base_values))
    setups.assert_figure(shared_data, "adult.lgbm_local_shap", pd.Series(local.values[0, :, 0], adult.X.columns))


@pytest.mark.parametrize("trees", [10, 100])
def test_forests_on_fifa(shared_data, trees):
    fifa = setups.fifa(shared_data, trees)
    explainer = Explainer(fifa.model)
    result = explainer.shap(fifa.X_test)
    row = {"prediction": result.values[5].sum() + result.base_values[0], "base": result.base_values[0]}
    ignored = [name for name, size in zip(result.feature_names, result.mean_abs(), strict=True) if not size.any()]
    if trees == 10:
        setups.assert_figure(shared_data, "fifa.shap_row_10_trees", row)
        assert ignored == setups.figure(shared_data, "fifa.ignored_features_10_trees")[0]
        return
    # The published row came from 10 trees, scikit-learn's default at the time. These are the shap package's today.
    assert row == pytest.approx({"prediction": 0.71, "base": 0.50125})
    assert ignored == []
    drops = explainer.permutation_importance(fifa.X_test, fifa.y_test, scoring="accuracy", repeats=5, seed=1).values
    assert (
        result.feature_names[drops.mean(axis=1).argmax()]
        == setups.figure(shared_data, "fifa.top_permutation_feature")[0]
    )


def test_partial_dependence_on_fifa(shared_data):
    fifa = setups.fifa(shared_data, 10)
    tree = DecisionTreeClassifier(random_state=0, max_depth=5, min_samples_split=5).fit(fifa.X, fifa.y)
    curve = Explainer(tree).partial_dependence(fifa.X_test, "Goal Scored", grid=np.arange(4))
    setups.assert_figure(shared_data, "fifa.pdp_goal_scored", dict(zip("0123", curve.values[:, 0], strict=True)))
