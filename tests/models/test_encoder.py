import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whybox.models.encoding import Encoder


def mixed(seed=0, rows=300):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": random.normal(5, 3, rows),
            "colour": pd.Categorical(random.choice(["red", "green", "blue"], rows)),
            "size": pd.Categorical(random.choice(["S", "M", "L"], rows), ["S", "M", "L"], ordered=True),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
        }
    )
    return X.mask(random.random(X.shape) < 0.1), random.integers(0, 3, rows)


def test_linear_style_agrees_with_scikit_learn():
    X, y = mixed()
    encoder = Encoder("linear").fit(X, y)
    encoded = pd.DataFrame(encoder.transform(X), columns=encoder.get_feature_names_out())
    scaled = StandardScaler().fit_transform(
        SimpleImputer(strategy="constant", fill_value=round(X.amount.median(), 3)).fit_transform(X[["amount"]])
    )
    np.testing.assert_allclose(encoded["amount"], scaled[:, 0])
    np.testing.assert_array_equal(encoded["amount is missing"], X.amount.isna())
    levels = ["blue", "green", "red", "(missing)"]
    dummies = OneHotEncoder(sparse_output=False).fit_transform(X[["colour"]].astype(object))
    np.testing.assert_array_equal(encoded[[f"colour = {level}" for level in levels]], dummies)


def test_levels_are_ranked_by_their_mean_target_and_an_unseen_one_lies_between():
    X = pd.DataFrame({"level": pd.Categorical(np.repeat(["a", "b", "c", "d"], 50))})
    encoder = Encoder("trees").fit(X, np.repeat([3.0, 0.0, 9.0, 7.0], 50))
    b, a, unseen, d, c = encoder.transform(pd.DataFrame({"level": ["b", "a", "new", "d", "c"]}))[:, 0]
    assert b < a < unseen < d < c


@given(st.integers(0, 1000), st.sampled_from(["trees", "linear"]))
def test_a_row_is_encoded_the_same_alone_and_after_a_trip_through_json(seed, style):
    X, y = mixed(seed, 40)
    encoder = Encoder(style, 3).fit(X, y)
    restored = Encoder(style).restore(json.loads(json.dumps(encoder.rules_, allow_nan=False)))
    # Its categories are numbered afresh, as they are in a frame of one row.
    row = X.iloc[[seed % 40]].assign(colour=lambda part: part.colour.cat.remove_unused_categories())
    np.testing.assert_array_equal(restored.transform(row)[0], encoder.transform(X)[seed % 40])


@pytest.mark.parametrize("style", ["trees", "linear"])
def test_each_encoded_column_depends_only_on_its_owner(style):
    X, y = mixed()
    encoder = Encoder(style).fit(X, y)
    for name in X:
        changed = ~np.isclose(
            encoder.transform(X.assign(**{name: X[name].array[::-1]})), encoder.transform(X), equal_nan=True
        )
        np.testing.assert_array_equal(changed.any(axis=0), np.array(encoder.encoded_from_) == name)


def test_ten_thousand_levels_give_a_bounded_number_of_columns():
    X = pd.DataFrame({"code": pd.Categorical(np.random.default_rng(0).zipf(1.2, 100_000).astype(str))})
    assert X.code.nunique() > 10_000
    assert Encoder("linear").fit(X, np.zeros(len(X))).transform(X[:5]).shape[1] == 251
