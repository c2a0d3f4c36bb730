import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import whybox
from whybox.explain.correlation import level_correlations
from whybox.explain.run.importance import compute_collinearity


def mixed(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 3)), columns=["a", "b", "c"])
    return X.assign(
        count=rng.poisson(2, rows),
        kind=pd.qcut(X.a + rng.normal(size=rows), 4, labels=list("wxyz")).astype(str),
        side=rng.choice(["left", "mid", "right"], rows),
    )


def factors(X, **options):
    return whybox.vif(X, **options).frame().set_index("feature")["vif"]


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_gvif_is_fox_and_monettes_ratio_of_determinants(seed):
    X = mixed(seed)
    design = pd.get_dummies(X, drop_first=True, dtype=float)
    R, det = design.corr().to_numpy(), np.linalg.det
    for name, value in factors(X).items():
        own = np.array([column.split("_")[0] == name for column in design])
        assert value == pytest.approx(det(R[own][:, own]) * det(R[~own][:, ~own]) / det(R), rel=1e-6)


def test_fault_26_shifting_or_scaling_a_column_changes_no_vif():
    X = mixed()
    assert factors(X.assign(a=X.a + 1e7, b=X.b * 1e-9)).to_numpy() == pytest.approx(factors(X), rel=1e-6)


def test_fault_27_a_full_one_hot_set_is_an_exact_dependency_and_its_column_is_not():
    X = mixed()
    grouped, spread = whybox.vif(X), whybox.vif(pd.get_dummies(X, columns=["side"], dtype=int))
    assert grouped.frame().set_index("feature").loc["side", "df"] == 2
    assert not grouped.dependencies
    (dependency,) = spread.dependencies
    assert dependency.equation == "side_right = - side_left - side_mid + 1"
    table = spread.frame().set_index("feature")["vif"]
    assert tuple(table.index[np.isinf(table)]) == dependency.features == ("side_left", "side_mid", "side_right")
    assert table["a"] == pytest.approx(factors(X)["a"])


def test_a_near_dependency_is_finite_and_a_small_part_of_an_exact_one_is_named():
    X = mixed()[["a", "b", "c"]]
    assert 1e5 < factors(X.assign(near=X.a + 1e-3 * mixed(1).a))["near"] < 1e9
    (dependency,) = whybox.vif(X.assign(total=2 * X.a + 1e-4 * X.b + 5)).dependencies
    assert dependency.equation == "total = 2 × a + 0.0001 × b + 5"


def test_correlations_equal_pandas_with_missing_values_and_ties():
    X = mixed().select_dtypes("number").mask(np.random.default_rng(1).random((300, 4)) < [0.2, 0.1, 0, 0])
    result = whybox.correlations(X)
    for measure in ("pearson", "spearman"):
        pd.testing.assert_frame_equal(result.matrix(measure), X.corr(measure), atol=1e-12)


def test_associations_of_categoricals_equal_their_definitions():
    X = mixed().assign(near=lambda X: X.kind.where(X.side != "mid", "w"))
    found, n = whybox.correlations(X).matrix(), len(X)
    F = stats.f_oneway(*(part for _, part in X.a.rank().groupby(X.kind))).statistic
    assert found.loc["a", "kind"] ** 2 == pytest.approx((F - 1) * 3 / (F * 3 + n - 4))
    phi2 = stats.chi2_contingency(pd.crosstab(X.kind, X.near)).statistic / n
    assert found.loc["near", "kind"] ** 2 == pytest.approx((phi2 - 9 / (n - 1)) / (3 - 9 / (n - 1)))


def test_weights_act_as_repeated_rows():
    X = mixed()
    weights = np.random.default_rng(2).integers(0, 4, len(X))
    repeated = X.loc[X.index.repeat(weights)]
    assert factors(X, weights=weights).to_numpy() == pytest.approx(factors(repeated))
    assert whybox.correlations(X, weights=weights).spearman[:4, :4] == pytest.approx(
        repeated.iloc[:, :4].corr("spearman").to_numpy()
    )


def test_clusters_hold_copies_of_every_kind():
    X = mixed()[["a", "kind", "side", "count"]]
    X = X.assign(
        when=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.exp(X.a), "D"),
        code=X.kind.map({"w": 3, "x": 1, "y": 9, "z": 4}),
        hand=X.side.str.upper(),
    )
    assert whybox.correlations(X).clusters == (("a", "when"), ("kind", "code"), ("side", "hand"))


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), rows=st.integers(8, 80))
def test_many_levels_and_rare_values_on_few_rows_make_no_cluster(seed, rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"c{k}": rng.integers(0, k, rows).astype(str) for k in (3, 10, 30, 31, 1000)})
    rare = np.arange(rows) == 0
    X = X.assign(id=np.arange(rows).astype(str), x=rng.normal(size=rows), rare=rare * 1.0, alike=rare * 2.0)
    assert whybox.correlations(X).clusters == ()


def test_levels_include_the_missing_values_of_numbers():
    X = mixed().assign(b=lambda X: X.b.mask(X.side == "mid"))
    assert level_correlations(X).frame().round(9).to_numpy().tolist() == [["b", "(missing)", "side", "mid", 1.0]]


def test_more_columns_than_rows():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 80))).add_prefix("x")
    X.insert(1, "copy", X.x0)
    results, findings = compute_collinearity(X, pd.Series(X.x3, name="y"), None, 0)
    assert np.isinf(results["vif"].frame()["vif"]).all()
    assert [(each.code, each.features) for each in findings] == [
        ("more_columns_than_rows", ()),
        ("exact_dependency", ("x0", "copy")),
        ("correlated_features", ("x0", "copy")),
    ]


@pytest.mark.parametrize("columns", [["a"], ["kind"], ["flat"], ["empty"], ["flat", "empty", "word", "a", "flag"]])
def test_degenerate_tables(columns):
    X = mixed().assign(flat=0.1, empty=np.nan, word="same", flag=lambda X: X.b > 0)[columns]
    results, findings = compute_collinearity(X, pd.Series(pd.Categorical(mixed().side), name="y"), None, 0)
    table = results["vif"].frame()
    assert list(table.vif.isna()) == [name in ("flat", "empty", "word") for name in columns]
    assert not findings


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones(5), {}, "rows and columns"),
        (np.ones((1, 2)), {}, "two rows"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), {}, "named 'a'"),
        (np.eye(3), {"weights": [1, 2]}, "each of 3 rows"),
        (np.eye(3), {"weights": [1, -2, 1]}, "not negative"),
    ],
)
def test_bad_input(X, options, message):
    for method in (whybox.vif, whybox.correlations, level_correlations):
        with pytest.raises(whybox.InputError, match=message):
            method(X, **options)
