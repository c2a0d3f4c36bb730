"""Derived columns: their values against plain Python and pandas, what is refused, and their place in a table."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ingest

from whybox import InputError
from whybox.config import make_config
from whybox.data.dataset import Column
from whybox.data.deriving import derived_column
from whybox.data.expression_types import checked
from whybox.data.streaming import stream_rows
from whybox.data.training_rows import TrainingRowHashes

ROWS = 60
NUMBERS = pd.DataFrame({"a": [0.0, 1, -2.5, 7, 3, 0], "b": [0.0, 2, 4, -3, 3, 5]})


def stays():
    random = np.random.default_rng(0)
    booked = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=ROWS), "D")
    return pd.DataFrame(
        {
            "guest_id": [f"G{number:04}" for number in random.permutation(ROWS)],
            "booked": booked.strftime("%d.%m.%Y"),
            "arrives": (booked + pd.to_timedelta(random.integers(90, size=ROWS), "D")).strftime("%Y-%m-%d"),
            "exported": "2025-06-01",
            "week nights": random.choice([1, 2, 3, 4, -999], ROWS),
            "weekend.nights": random.integers(3, size=ROWS),
            "price": random.normal(100, 20, ROWS).round(2),
            "wanted": random.choice(["a", "b", "c", None], ROWS),
            "given": random.choice(["b", "c", "d"], ROWS),
            "stars": random.choice(["low", "mid", "high"], ROWS),
            "vip": random.choice(["yes", "no"], ROWS),
            "y": np.arange(ROWS) + 0.5,
        }
    )


def read(derive, table=None, trained=None, **options):
    columns = {"week nights": {"missing": [-999]}, "stars": {"order": ["low", "mid", "high"]}}
    config = make_config({"data": "-", "target": "y", "derive": derive, "columns": columns, **options})
    rows = ingest(config, trained, stays() if table is None else table)
    return rows.take(np.argsort(rows.y))


def _joined(parts):
    pairs = st.tuples(parts, parts)
    signs = st.sampled_from(["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", ">="])
    return st.one_of(
        st.builds(lambda pair, sign: f"({pair[0]} {sign} {pair[1]})", pairs, signs),
        st.builds(lambda pair, name: f"{name}({pair[0]}, {pair[1]})", pairs, st.sampled_from(["min", "max"])),
        st.builds(str.format, st.sampled_from(["abs({})", "log({})", "sqrt({})", "-{}", "{} ** 2"]), parts),
    )


@settings(max_examples=150)
@given(st.recursive(st.sampled_from(["a", "b", "2", "0.5"]), _joined, max_leaves=5))
def test_arithmetic_is_pythons_and_missing_where_python_refuses(part):
    expression = f"a + {part}"
    one = checked(expression, {}, lambda name: (name, Column(kind="numeric")))
    expected = []
    for row in NUMBERS.to_dict("records"):
        try:
            expected.append(eval(expression, {"log": math.log, "sqrt": math.sqrt}, row))
        except ZeroDivisionError, ValueError:
            expected.append(np.nan)
    np.testing.assert_allclose(derived_column(NUMBERS, one.tree, one.is_flag), expected, rtol=1e-12, atol=1e-12)


def test_dates_labels_and_missing_values_agree_with_pandas():
    table = stays()
    booked, arrives = pd.to_datetime(table.booked, format="%d.%m.%Y"), pd.to_datetime(table.arrives)
    nights = table["week nights"].replace(-999, np.nan) + table["weekend.nights"]
    long, wanted = nights.astype("Float64") > 3, table.wanted.astype("string[python]")
    expected = {
        "nights": ("`week nights` + weekend.nights", nights),
        "nightly": ("PRICE / nights", table.price / nights),
        "lead": ("arrives - booked", (arrives - booked).dt.days),
        "age": ("exported - booked", (pd.Timestamp("2025-06-01") - booked).dt.days),
        "summer": ("'2024-06-01' <= arrives < '2024-09-01'", arrives.between("2024-06-01", "2024-08-31")),
        "moved": ("wanted != given", wanted != table.given.astype("string[python]")),
        "either": ("nights > 3 or wanted == 'a'", long | (wanted == "a")),
        "both": ("nights > 3 and not vip", long & (table.vip == "no")),
        "good": ("'mid' <= stars", table.stars != "low"),
        "unknown": ("is_missing(wanted)", table.wanted.isna()),
        "paid": ("price * good * (vip == true)", table.price * (table.stars != "low") * (table.vip == "yes")),
    }
    X = read({name: expression for name, (expression, _) in expected.items()}).X
    for name, (_, values) in expected.items():
        is_flag = values.dtype.kind == "b"
        assert (X[name].dtype == "category") == is_flag, name
        found = X[name].map({"False": 0.0, "True": 1.0}) if is_flag else X[name]
        np.testing.assert_array_equal(found.astype(float), values.to_numpy(float, na_value=np.nan), name)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("price +", "is no expression"),
        ("price = 3", "with == for equal"),
        ("price # of one night", "holds a #"),
        ("eval('1')", "no function 'eval'"),
        ("price.sum()", "'price.sum()' is not allowed"),
        ("(price + 1).real", "is not allowed"),
        ("`week nights`[0]", "'`week nights`[0]' is not allowed"),
        ("[x for x in price]", "is not allowed"),
        ("price ^ 2", "is not allowed"),
        ("price * 1e999", "is not allowed"),
        ("min(price)", "min takes 2"),
        ("'price' + 1", "uses no column"),
        ("-" * 200 + "price", "operations deep"),
        ("new + 1", "not derived before it"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_is_refused_as_the_config_is_read(expression, message):
    with pytest.raises(InputError, match=rf"derive\.new.*{re.escape(message)}"):
        make_config({"data": "absent.csv", "target": "y", "derive": {"new": expression}})


@pytest.mark.parametrize(
    ("derive", "options", "message"),
    [
        ({"new": "prize * 2"}, {}, "no column 'prize'. Did you mean 'price'"),
        ({"new": "y * 2"}, {}, "'y' is the target"),
        ({"new": "wanted + 1"}, {}, "'wanted' holds labels"),
        ({"new": "given == 'e'"}, {}, "'given' is never 'e'"),
        ({"new": "given > 'b'"}, {}, "needs an order"),
        ({"new": "booked + 7"}, {}, "Subtract another date"),
        ({"new": "booked > 2024-01-31"}, {}, "is no expression"),
        ({"new": "booked > 2024"}, {}, "2024 is no date"),
        ({"new": "price and vip"}, {}, "take comparisons"),
        ({"new": "guest_id == 'G0001'"}, {}, "because it is an id"),
        ({"Price": "`week nights` * 2"}, {}, "has a column 'Price' already"),
        ({"new": "price * 2"}, {"weights": "new"}, "`weights` names 'new', which is derived"),
    ],
)
def test_an_expression_that_does_not_fit_the_table_is_refused(derive, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(derive, **options)


def test_deriving_moves_no_row_to_the_other_side():
    plain, derived = read({}), read({"lead": "arrives - booked", "same": "price > 0"})
    np.testing.assert_array_equal(plain.keys, derived.keys)
    assert plain.fingerprint != derived.fingerprint
    assert derived.schema.features == (*plain.schema.features, "lead")
    assert derived.schema.columns["same"].left_out == "constant"
    assert TrainingRowHashes.of(derived).columns == plain.schema.features


def test_a_version_computes_its_own_columns_from_any_later_table():
    derive = {"part": "`week nights` * 2", "nights": "part + weekend.nights", "moved": "wanted != given"}
    rows = read(derive, drop=["week nights", "wanted", "part"], segments=["part"])
    schema = rows.schema
    assert [list(schema.derived), list(schema.sources)] == [["nights", "moved"], ["week nights", "wanted"]]
    assert rows.segments["part"].nunique() == 4
    with_stale_column = stays().assign(nights=0)
    tables = [
        next(stream_rows(with_stale_column, schema)).X,
        read({}, with_stale_column, trained=schema).X,
        read({"nights": "price * 3"}).features_for(schema),
        schema.features_in(rows.X),  # as stored rows are, without the dropped sources
    ]
    for X in tables:
        pd.testing.assert_frame_equal(X[["nights", "moved"]], rows.X[["nights", "moved"]])
    with pytest.raises(InputError, match="no column 'week nights'"):
        next(stream_rows(with_stale_column.drop(columns="week nights"), schema))
