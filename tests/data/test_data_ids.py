"""Ids, codes and placeholders are not taken for measurements, and an id that repeats does not flatter the score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from tables import ingest

from whybox.data.settings import DataSettings
from whybox.data.splitting import split


def visits(customers=800, each=3, name="customer_id", spell=int):
    """The label is a coin flip per customer, and the features tell who the customer is."""
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(customers), each)
    traits = random.normal(size=(customers, 3))[who] + random.normal(0, 0.01, (len(who), 3))
    table = pd.DataFrame(traits, columns=list("abc")).assign(who=who, y=random.integers(0, 2, customers)[who])
    return table.assign(**{name: [spell(number) for number in random.permutation(10 * customers)[who]]})


def sides_of(table, **given):
    settings = DataSettings(target="y", drop=["who"], **given)
    dataset = ingest(settings, table=table.assign(who=table["who"] + 0.5))
    return dataset, split(dataset, settings)


@pytest.mark.parametrize(
    ("name", "customers", "each", "spell"),
    [
        ("customer_id", 800, 3, int),
        ("customer_id", 800, 3, "C{:05}".format),
        ("CustomerID", 300, 12, int),
        ("idcode", 500, 6, int),
        ("patient", 200, 20, "P{}".format),
        ("account_no", 400, 5, int),
        ("email", 400, 5, "u{}@example.com".format),
        ("k", 800, 3, int),
        ("k", 800, 3, "x{}".format),
    ],
)
def test_an_id_that_repeats_groups_the_split(codes, name, customers, each, spell):
    dataset, sides = sides_of(visits(customers, each, name, spell))
    assert dataset.schema.group == name
    assert "grouped_by_id" in codes(dataset)
    assert repr(name) in sides.method
    train, held_out = sides.train, sides.held_out
    assert not set(train.written["who"]) & set(held_out.written["who"])
    assert all(not set(train.written["who"][fit]) & set(train.written["who"][score]) for fit, score in sides.folds)
    remembers = KNeighborsClassifier(1).fit(train.X[list("abc")], train.y)
    assert roc_auc_score(held_out.y, remembers.predict(held_out.X[list("abc")])) == pytest.approx(0.5, abs=0.15)


def test_the_customer_is_found_among_other_ids():
    table = visits().assign(order_id=np.arange(2400), item_id=np.arange(2400) % 100)
    table.loc[:599, "customer_id"] = 0  # guests, who are no one customer
    dataset, sides = sides_of(table, id="order_id")
    assert dataset.schema.group == "customer_id"
    assert 60 < (sides.held_out.written["who"] < 200).sum() < 180


def test_ids_that_do_not_repeat_or_a_chosen_split_change_nothing():
    once = visits(each=1)
    assert sides_of(pd.concat([once, once[:100]]))[0].schema.group is None
    assert sides_of(visits().assign(day=np.arange(2400) // 7 / 2), split={"time": "day"})[0].schema.group is None


def test_a_strong_whole_number_feature_is_no_id():
    table = visits(name="size").assign(y=lambda rows: rows["size"] + rows["a"])
    assert sides_of(table)[0].schema.group is None


def test_the_people_of_a_real_panel_are_kept_together(shared_data):
    dataset = ingest(DataSettings(data=shared_data / "histories/panel.csv.gz", target="ln_wage"))
    assert dataset.schema.group == "idcode"
    assert "idcode" not in dataset.X
    assert dataset.placement["group"].nunique() == dataset.written["idcode"].nunique()


@pytest.mark.parametrize(
    ("name", "distinct", "kind", "code"),
    [
        ("zip_code", 40, "categorical", "numeric_codes"),
        ("PostalCode", 40, "categorical", "numeric_codes"),
        ("store_id", 12, "categorical", "numeric_codes"),
        ("zip", 900, "numeric", "numeric_codes"),
        ("lines_of_code", 40, "numeric", None),
        ("zip_density", 40, "numeric", None),
    ],
)
def test_numbers_named_like_codes(read, name, distinct, kind, code):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(60_000, 99_999, distinct)[np.arange(3000) % distinct]})
    dataset = read(table.assign(churn=random.random(3000)))
    assert dataset.schema.columns[name].kind == kind
    assert [found.code for found in dataset.findings if name in found.features] == [code] * bool(code)


def test_a_placeholder_is_named_in_each_column_and_in_the_target(read):
    random = np.random.default_rng(0)
    ranges = {"cold": (-2, 45), "gas": (300, 2800), "wide": (-2, 2800), "frost": (-90, 300), "churn": (0, 12)}
    table = pd.DataFrame({name: random.uniform(*ends, 500).round(1) for name, ends in ranges.items()})
    table = table.mask(random.random(table.shape) < 0.04, -200)
    table["honest"], table["gain"] = random.normal(0, 100, 500).round(), np.r_[[0] * 400, 3000 + np.arange(100)]
    found = {one.features[0]: one.value for one in read(table).findings if one.code == "likely_sentinel"}
    assert found == dict.fromkeys(ranges, -200)


def test_rows_without_weight_are_counted_and_left_out(customers, read):
    dataset = read(customers.assign(w=[0, 0, 2] * 40), weights="w")
    assert dataset.weights.tolist() == [2] * 40
    assert [found.value for found in dataset.findings if found.code == "rows_without_weight"] == [80]
