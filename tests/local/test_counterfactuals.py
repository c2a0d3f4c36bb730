"""Counterfactuals, against exhaustive search and the models' own predictions."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from whybox import Explainer, InputError


def people(seed, rows=300):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(18, 70, rows).astype("int16"),
            "debt": random.gamma(2, 5, rows).round(2),
            "children": random.integers(0, 4, rows).astype(float),
            "job": pd.Categorical(random.choice(["clerk", "cook", "nurse"], rows)),
            "owner": random.random(rows) < 0.4,
        },
        index=[f"p{at}" for at in range(rows)],
    )
    score = X.age / 15 - X.debt / 5 - X.children / 2 + (X.job == "nurse") + X.owner + random.normal(size=rows) / 2
    return X, score


def encoded(estimator):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler()), estimator)


X, SCORE = people(0)
Y = np.where(SCORE > 1, "yes", "no")
LOGISTIC = encoded(LogisticRegression()).fit(X, Y)


def changed(found, table=X):
    return found.rows.astype(object) != table.loc[found.rows.index].astype(object)


@pytest.mark.parametrize("seed", range(3))
def test_on_a_small_tree_the_single_changes_are_those_of_exhaustive_search(seed):
    table, score = people(seed, 120)
    model = encoded(DecisionTreeClassifier(max_depth=3 + seed, random_state=0)).fit(table, score > 1)
    rows, expected = table[:25], {}
    for name, column in table.items():
        values = column.drop_duplicates()
        tried = rows.loc[rows.index.repeat(len(values))]
        own, new = tried[name], values.iloc[np.tile(np.arange(len(values)), len(rows))].set_axis(tried.index)
        flips = model.predict(tried.assign(**{name: new})) != model.predict(tried)
        distance = pd.Series(1.0, tried.index) if name in ("job", "owner") else (new - own).abs() / column.std(ddof=0)
        expected |= {(row, name): size for row, size in distance[flips].groupby(level=0).min().items()}
    found = Explainer(model, table[:20]).counterfactuals(rows, count=5, data=table, max_changes=1)
    lines = found.frame().query("outcome == 'found'")
    keys = zip(found.rows.index, changed(found, table).idxmax(axis=1), strict=True)
    assert dict(zip(keys, lines.distance, strict=True)) == pytest.approx(expected)
    assert len(expected) > 20
    assert found.method.startswith("exact")
    assert (lines.groupby("row").distance.diff().dropna() >= 0).all()


def test_the_fewest_changes_are_found_where_no_single_one_helps():
    table = pd.DataFrame(list(product(range(3), repeat=4)), columns=list("abcd"))
    model = DecisionTreeClassifier(random_state=0).fit(table, (table[["a", "b", "c"]] == 2).all(axis=1))
    found = Explainer(model, table).counterfactuals(table, to=True, count=1)
    needed = (table[["a", "b", "c"]] != 2).sum(axis=1)
    assert found.frame().changes.fillna(0).tolist() == needed.tolist()
    assert set(found.frame().outcome[needed == 0]) == {"already met"}
    assert not found.method.startswith("exact")


MODELS = {
    "linear": lambda: LOGISTIC,
    "booster": lambda: LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(X, Y),
    "neighbours": lambda: encoded(KNeighborsClassifier()).fit(X, Y),
    "threshold": lambda: FixedThresholdClassifier(encoded(LogisticRegression()), threshold=0.15).fit(X, Y),
    "three classes": lambda: encoded(LogisticRegression()).fit(X, np.digitize(SCORE, [0, 1.5])),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_one_alters_the_models_decision_within_the_limits_and_needs_all_its_changes(name):
    model, rows = MODELS[name](), X[:12].assign(note="kept")
    limits = {"ranges": {"debt": (2, None), "job": ["cook", "nurse"]}, "directions": {"children": "down"}}
    found = Explainer(model, X[:20]).counterfactuals(rows, fixed=["age", "note"], data=X, **limits)
    new, moved = found.rows, changed(found, rows)
    old = rows.loc[new.index]
    assert new.dtypes.equals(rows.dtypes)
    assert new.index.nunique() >= 10
    assert new.index.value_counts().max() in (2, 3)
    assert (model.predict(new[X.columns]) != model.predict(old[X.columns])).all()
    assert not moved[["age", "note"]].any(axis=None)
    assert (new.children <= old.children).all()
    assert (new.debt[moved.debt] >= 2).all()
    assert "clerk" not in set(new.job[moved.job])
    assert all(new[column].isin(X[column]).all() for column in X)
    for column in X:
        undone = new.assign(**{column: old[column]})[moved[column]][X.columns]
        assert not len(undone) or (model.predict(undone) == model.predict(X.loc[undone.index])).all()
    for _, each in moved.groupby(level=0):
        assert not any((first <= second).all() for first, second in combinations(each.to_numpy(), 2))
    lines = found.frame().query("outcome == 'found'")
    assert lines.changes.tolist() == moved.sum(axis=1).tolist()
    assert lines.decision_after.tolist() == list(map(str, model.predict(new[X.columns])))


def test_an_amount_is_reached_by_the_nearest_value_that_suffices():
    table = pd.DataFrame({"a": np.arange(100), "b": np.arange(100) % 7})
    explainer = Explainer(LinearRegression().fit(table, 2 * table.a + table.b), table)
    found = explainer.counterfactuals(table.iloc[[10, 60]], fixed="b", to=(100.5, None))
    assert found.rows.to_dict("index") == {10: {"a": 49, "b": 3}}
    assert found.frame().outcome.tolist() == ["found", "already met"]
    assert found.frame().loc[0, ["change", "before", "after"]].tolist() == [
        "a: 10 → 49",
        *map(pytest.approx, (23, 101)),
    ]


def test_none_found_is_an_answer():
    found = Explainer(LOGISTIC, X[:20]).counterfactuals(X[:2], to=(2, None))
    assert found.frame().outcome.tolist() == ["none found"] * 2
    assert found.rows.empty
    assert found.rows.dtypes.equals(X.dtypes)
    assert "None was found for 2 rows" in found.notes[-1]
    assert "2 rows" in repr(found)


def test_a_threshold_replaces_the_models_own():
    found = Explainer(LOGISTIC, X).counterfactuals(X[:10], threshold=0.9)
    before, after = (LOGISTIC.predict_proba(rows)[:, 1] >= 0.9 for rows in (X.loc[found.rows.index], found.rows))
    assert len(before) >= 10
    assert (before != after).all()


def test_a_derived_column_follows_its_sources():
    def ratio(table):
        return table.debt / table.age

    table = X.assign(ratio=ratio)
    model = encoded(LogisticRegression()).fit(table, table.ratio > 0.25)
    found = Explainer(model, table[:50]).counterfactuals(table[:8], derived={"ratio": ratio})
    assert found.rows.index.nunique() == 8
    np.testing.assert_allclose(found.rows.ratio, ratio(found.rows))
    assert (model.predict(found.rows) != model.predict(table.loc[found.rows.index])).all()


def test_gaps_dates_and_arrays():
    table = X.assign(debt=X.debt.mask(X.age % 3 == 0), day=pd.Timestamp("2020") + pd.to_timedelta(X.age, "D"))

    def late_or_indebted(rows):
        return ((rows.day > "2020-02-20") | (rows.debt > 15)).to_numpy(float)

    rows = table[table.debt.isna() & (table.age < 40)][:1]
    found = Explainer(late_or_indebted, table).counterfactuals(rows, to=(1, None))
    assert sorted(change.split(" → ")[1] for change in found.frame().change) == sorted(
        ["2020-02-21", f"{table.debt[table.debt > 15].min():g}"]
    )
    cells = X[["age", "debt"]].to_numpy()
    model = LogisticRegression().fit(cells, Y)
    found = Explainer(model, cells).counterfactuals(cells[:5], fixed=[0])
    assert (model.predict(found.rows.to_numpy()) != model.predict(cells[found.rows.index])).tolist() == [True] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["agee"]}, "Did you mean 'age'"),
        ({"fixed": list(X)}, "Every feature is fixed"),
        ({"count": 0}, "count must be a whole number"),
        ({"to": "maybe"}, "no class 'maybe'"),
        ({"to": (0.9, 0.1)}, "from low to high"),
        ({"ranges": {"age": (60, 20)}}, "The range of 'age'"),
        ({"ranges": {"job": ["pilot"]}}, "'job' has no level 'pilot'"),
        ({"directions": {"job": "up"}}, "have no order"),
        ({"directions": {"age": "older"}}, "cannot be 'older'"),
        ({"derived": {"debt": lambda table: table.age}}, "must reproduce the column"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Explainer(LOGISTIC, X[:20]).counterfactuals(X[:2], **options)
