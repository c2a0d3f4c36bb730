"""A run's effects and single rows on awkward data, with every result stored and every chart drawn."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import vl_convert
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from whybox import Explainer, InputError
from whybox.core.metrics import metric_for
from whybox.core.rows import Rows
from whybox.explain.counterfactuals.answers import Counterfactuals
from whybox.explain.run.context import ExplainContext
from whybox.explain.run.effects import compute_effects
from whybox.explain.run.rows import compute_rows
from whybox.explain.settings import ExplainSettings
from whybox.models.encoding import Encoder
from whybox.privacy.results import KEPT
from whybox.report.charts import charts_of, specification
from whybox.storage import archive

HOSTILE = "a.b[0] <b>'$x$\"</b> 年齢 with a tail that is much too long for any axis"


def awkward_table(rows=1200):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            HOSTILE: np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "plan": pd.Categorical(random.choice(np.array(["basic", HOSTILE, "pro", None]), rows)),
            "grade": pd.Categorical.from_codes(random.integers(0, 3, rows), ["low", "mid", "high"], ordered=True),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), unit="D"),
            "town": pd.Categorical.from_codes(random.integers(0, 10_000, rows), [f"t{at}" for at in range(10_000)]),
            "empty": np.nan,
            "same": 1.0,
        }
    )
    signal = X[HOSTILE].fillna(2) * (1 + 2 * (X["plan"] == "pro")) + X["grade"].cat.codes
    return X, (signal + 2 * (X["joined"].dt.year > 2020) + random.normal(size=rows) / 2).to_numpy()


def computed(estimator, classes, held_out, columns=None, **settings):
    X, y = awkward_table()
    X = X[columns or X.columns]
    y = pd.qcut(y, classes, labels=False) if classes else y
    encoder = Encoder("linear" if isinstance(estimator, Ridge) else "trees", classes)
    model = Pipeline([("encode", encoder), ("model", estimator)]).fit(X[held_out:], y[held_out:])
    labels = [f"class {at}" for at in range(classes)] or None
    explainer = Explainer(model, X[-8:], class_names=labels, target=None if classes else "price")
    held, training = Rows(X=X[:held_out], y=y[:held_out]), Rows(X=X[held_out:], y=y[held_out:])
    case = ExplainContext(
        explainer._adapter, held, training, (), False, metric_for(explainer.engine.task), ExplainSettings(**settings), 0
    )
    shap = explainer.shap(held.X[:100])
    return compute_effects(case, shap, list(X), (("grade", "joined"),)) | compute_rows(case, shap)


SMALL = {"n_estimators": 15, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
CASES = {
    "binary": lambda: computed(LGBMClassifier(**SMALL), 2, 200, rows=(150,)),
    "seven classes": lambda: computed(DecisionTreeClassifier(max_depth=4, random_state=0), 7, 200),
    "25 rows": lambda: computed(Ridge(), 0, 25, features=("empty", "same", "town"), pairs=(("empty", "plan"),)),
    "one feature": lambda: computed(LGBMRegressor(**SMALL), 0, 25, ["joined"]),
}


@pytest.fixture(scope="module")
def runs():
    return {name: build() for name, build in CASES.items()}


def test_a_run_finds_the_pair_and_leads_with_ale_in_a_cluster(runs):
    results = runs["binary"]
    keys = list(results)
    assert keys.index("ale/grade") < keys.index("pdp/grade")
    assert keys.index("pdp/plan") < keys.index("ale/plan")
    assert {"pdp/same", "pdp/empty"}.isdisjoint(keys)
    assert "5 of the 7 features" in " ".join(results["marginal_effects"].notes)
    assert (HOSTILE, "plan") in results["interaction_strength"].pairs
    assert {"pair_pdp/1", "pair_ale/1", "pair_dependence/1", "row/150", "lime/typical", "stacked_force"} <= set(keys)
    assert abs(results["row/borderline"].prediction - 0.5) < min(0.05, abs(results["row/150"].prediction - 0.5))
    worst = results["row/worst"]
    assert worst.caption.endswith("class 0." if worst.prediction > 0.5 else "class 1.")


def test_named_features_and_pairs_are_shown_even_if_there_is_nothing_to_see(runs):
    results = runs["25 rows"]
    assert "every row" in " ".join(results["pdp/same"].notes)
    assert "no ALE" in results["pair_pdp/1"].notes[-1]
    assert "pdp/plan" in results  # naming some features takes no curve from the others


@pytest.mark.parametrize("settings", [{"features": ("grad",)}, {"pairs": (("plan", "grad"),)}, {"rows": (25,)}])
def test_settings_that_name_nothing_are_refused(settings):
    with pytest.raises(InputError, match=r"Did you mean 'grade'|from 0 to 24"):
        computed(Ridge(), 0, 25, ["grade", "plan"], **settings)


@pytest.mark.parametrize("name", CASES)
def test_every_chart_is_small_and_fits(runs, name):
    drawn = set()
    for key, result in runs[name].items():
        assert len(result.frame()) or key == "interaction_strength"
        for kind in charts_of(result):
            spec = specification(result, kind)
            assert len(json.dumps(spec, allow_nan=False, separators=(",", ":"))) < 65_000, key
            look = type(result), kind, getattr(getattr(result, "axis", getattr(result, "along", None)), "kind", None)
            if look not in drawn:
                drawn.add(look)
                svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(spec))
                assert float(svg.get("width")) <= 560, (key, kind)


@pytest.mark.parametrize("name", CASES)
def test_results_come_back_from_storage_unchanged(runs, name, tmp_path):
    archive.save(runs[name], tmp_path / "results.zip")
    for key, result in archive.load(tmp_path / "results.zip").items():
        pd.testing.assert_frame_equal(result.frame(), runs[name][key].frame())


def test_results_with_a_row_of_values_are_not_known_to_be_safe(runs):
    withheld = {key.split("/")[0] for key, result in runs["binary"].items() if type(result) not in KEPT}
    assert withheld == {"dependence", "pair_dependence", "row", "what_if", "counterfactuals", "lime", "stacked_force"}


def test_plot_gives_a_valid_altair_chart(runs):
    for result in {type(result): result for result in runs["seven classes"].values()}.values():
        if not isinstance(result, Counterfactuals):  # which are a table
            assert "title" in result.plot().to_dict(validate=False)
