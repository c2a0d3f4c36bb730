"""What a notebook's user expects of an explainer and its results."""

import subprocess
import sys

import altair
import numpy as np
import polars as pl
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from trees import zoo

from whybox import Explainer, InputError
from whybox.report import standalone

X, Y = zoo.table(missing=False, task="binary")
X = zoo.numeric(X)


@pytest.fixture(scope="module")
def explainer():
    model = make_pipeline(StandardScaler(), CalibratedClassifierCV(zoo.estimator("histogram", "binary"), cv=2))
    return Explainer(model.fit(X, Y), X[:20])


def test_the_explainer_says_what_it_wraps_and_which_path_it_takes(explainer):
    assert repr(explainer) == (
        "<Explainer of StandardScaler → CalibratedClassifierCV(2 × HistGradientBoostingClassifier): 4 features, "
        "20 background rows, SHAP values in mean log-odds before calibration, tree path>"
    )
    neighbours = KNeighborsRegressor().fit(X, Y)
    assert "general path, because KNeighborsRegressor is neither" in repr(Explainer(neighbours, X[:5]))
    assert repr(Explainer(np.sum)).startswith("<Explainer of the function sum: no background")


def test_a_result_displays_as_its_chart_or_else_its_table(explainer, monkeypatch):
    result = explainer.permutation_importance(X, Y)
    shown = result._repr_mimebundle_()
    assert shown["text/plain"] == repr(result)
    assert all(text in shown["text/html"] for text in ("vegaEmbed", '"kind"', result.notes[0]))
    with altair.renderers.enable("mimetype"):
        data = result._repr_mimebundle_()
    assert result.plot().to_dict() in data.values()

    monkeypatch.setattr("whybox.report.notebook.charts_of", lambda result: {})
    page = Explainer(lambda rows: rows["<b>"], X.rename(columns={"a": "<b>"})[:5]).shap(np.ones((1, 4)))
    page = page._repr_mimebundle_()["text/html"]
    assert "<td>&lt;b&gt;</td>" in page


def test_calling_and_indexing_work_as_in_the_shap_package(explainer):
    result = explainer(X)
    np.testing.assert_array_equal(result.values, explainer.shap(X).values)
    assert len(result) == len(list(result)) == len(X)
    for rows in (slice(3, 9), [5, 2], (X.a > 1).to_numpy(), X.a > 1):
        np.testing.assert_array_equal(result[rows].values, result.values[rows])
        np.testing.assert_array_equal(result[rows].data, X.to_numpy()[rows])
        assert result[rows].rows == len(result.values[rows])
    last = result[-1]
    np.testing.assert_array_equal(last.values, result.values[-1])
    np.testing.assert_array_equal(last.to_shap().values, result.to_shap()[-1].values)
    assert (last.data.tolist(), set(last.frame().row)) == (X.iloc[-1].tolist(), {len(X) - 1})
    assert last.plot().to_dict()["layer"] == explainer.explain_row(X, len(X) - 1).plot().to_dict()["layer"]
    pairs = explainer.shap_interactions(X[:4])
    np.testing.assert_array_equal(pairs[1:3].values, pairs.values[1:3])
    with pytest.raises(IndexError):
        result[len(X)]
    with pytest.raises(InputError, match="by row alone"):
        result[:, "a"]


def test_max_display_counts_the_bars(explainer):
    def labels(chart):
        specification = chart.to_dict()
        axes = (
            part["encoding"].get("y", {})
            for part in [specification, *specification.get("layer", ())]
            if "encoding" in part
        )
        return next(axis["scale"]["domain"] for axis in axes if "scale" in axis)

    result = explainer(X)
    leading = X.columns[np.argsort(-result.mean_abs()[:, 0])[:2]].tolist()
    assert labels(result.plot(max_display=2)) == labels(result.plot("beeswarm", max_display=2)) == leading
    assert labels(result[0].plot(max_display=2))[2:] == ["3 other features", "this row"]
    assert len(labels(explainer.permutation_importance(X, Y).plot(max_display=3))) == 3
    with pytest.raises(InputError, match="does not apply"):
        explainer.partial_dependence(X, "a").plot(max_display=3)
    with pytest.raises(InputError, match="at least 1"):
        result.plot(max_display=0)


def ratio(rows):
    return rows.with_columns(ratio=pl.col("a") / (pl.col("b") + 3), kind=pl.col("kind") == "p")


@pytest.mark.parametrize(
    ("step", "lazy_only"),
    [
        (make_column_transformer((OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough"), False),
        (FunctionTransformer(ratio), False),
        (FunctionTransformer(lambda rows: ratio(rows).collect()), True),
    ],
)
def test_lazy_frames_and_polars_pipelines(step, lazy_only):
    rows, y = zoo.table(missing=False)
    rows = pl.from_pandas(rows.astype({"kind": str}))
    given = rows.lazy() if lazy_only else rows
    step = step if isinstance(step, FunctionTransformer) else step.set_output(transform="polars")
    model = make_pipeline(step, zoo.estimator("tree", max_depth=4)).fit(given, y)
    explainer = Explainer(model, rows.lazy().head(10))
    result = explainer(rows.lazy())
    assert (result.method, result.feature_names) == ("exact interventional SHAP (tree path)", tuple(rows.columns))
    np.testing.assert_allclose((result.base_values + result.values.sum(axis=1))[:, 0], model.predict(given))
    target = pl.LazyFrame({"y": y})
    assert explainer.scores(rows.lazy(), target).values["mse"] == pytest.approx(
        np.mean((model.predict(given) - y) ** 2)
    )
    inner, columns = explainer.after(model.steps[0][0], rows.lazy())
    assert inner(columns).feature_names == tuple(columns.columns)


def test_the_report_holds_the_explainers_numbers_and_the_callers_row_positions(explainer, tmp_path, monkeypatch):
    records, weights = [], np.arange(len(X)) % 3 > 0
    monkeypatch.setattr(standalone, "report_html", lambda record: records.append(record) or "page")
    assert explainer.report(X, Y, tmp_path / "new" / "r.html", weights=weights).read_text() == "page"
    (record,) = records
    assert record.holdout == pytest.approx(explainer.scores(X[weights], Y[weights]).values)
    assert record.beats_baseline
    worst = record["row/worst"]
    assert worst.row == np.argmax(weights * np.abs(Y - explainer.response(X)[:, 0]))
    assert worst.row == record["lime/worst"].row == record["what_if/worst"].positions[0]
    np.testing.assert_allclose(worst.values, explainer.explain_row(X, worst.row).values)
    with pytest.raises(InputError, match="cannot be written"):
        explainer.report(X, Y, tmp_path)
    with pytest.raises(InputError, match="without a background"):
        Explainer(LinearRegression().fit(X, Y)).report(X, Y, tmp_path / "r.html")


SCRIPT = """
import sys, whybox
from sklearn import datasets, linear_model

X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
whybox.Explainer(linear_model.Ridge(0.1).fit(X[:300], y[:300]), X[:20]).report(X[300:], y[300:], name="<diabetes>")
assert not {"prefect", "mlflow"} & set(sys.modules)
"""


def test_the_report_needs_no_server(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in ("<h1>&lt;diabetes&gt;<", "On 142 held-out rows", "What it relies on", "Single rows", "“target”"):
        assert text in page
    assert "config.yaml" not in page
