"""Codes, wording and groups of reasons, on a model whose SHAP values are known."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from whybox.explain.adapter import ModelAdapter
from whybox.explain.local.reasons import reasons
from whybox.explain.wording import Wording

X = pd.DataFrame(np.random.default_rng(0).integers(-3, 4, (200, 5)).astype(float), columns=list("abcde"))


def test_a_code_sums_its_columns_and_an_omitted_one_gives_way():
    model = LinearRegression().fit(X, X @ [1, 2, 3, 4, 100])  # against zeros, each term is its SHAP value
    wordings = {
        "a": Wording(code="R1"),
        "b": Wording(code="R1"),
        "c": Wording(code="R2", text="Too little", raises="Plenty"),
        "e": Wording(omit=True),
    }
    rows = pd.DataFrame([[3, -1, 2, -1, 1], [-2, 1, -1, 1, 1]], columns=X.columns, dtype=float)
    found = reasons(ModelAdapter.of(model, 0 * X[:1]), rows, 2, wordings=wordings)
    table = found.frame().fillna("-").round(9)
    assert table[["row", "side", "code", "reason", "size"]].to_numpy().tolist() == [
        [0, "for", "R2", "Plenty", 6],
        [0, "for", "R1", "a = 3 and b = -1 raise it", 1],
        [0, "against", "-", "d = -1 lowers it", -4],
        [1, "for", "-", "d = 1 raises it", 4],
        [1, "against", "R2", "Too little", -3],  # and a and b cancel
    ]
    assert found.wide()["for_2_code"].fillna("-").tolist() == ["R1", "-"]
    np.testing.assert_allclose(found.wide().prediction, model.predict(rows))


def test_a_row_gets_the_same_reasons_in_any_company():
    linear = LinearRegression().fit(X, X.sum(axis=1) / 3)  # whose terms tie but for rounding
    forest = RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, X.a * X.b + X.c)
    for model, background in ((linear, 0 * X[:1]), (forest, X[:20])):
        adapter, rows = ModelAdapter.of(model, background), pd.concat([X[:1] * 1e14, X], ignore_index=True)
        together = reasons(adapter, rows, 3).sentences
        alone = pd.concat([reasons(adapter, rows[at : at + 1], 3).sentences for at in range(15)], ignore_index=True)
        pd.testing.assert_frame_equal(together[:15], alone)
    tied = reasons(ModelAdapter.of(linear, 0 * X[:1]), 1 + 0 * X[:1], 3).sentences
    assert tied.iloc[0, :3].tolist() == [f"{name} = 1 raises it" for name in "abc"]
