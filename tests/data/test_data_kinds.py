import numpy as np
import pandas as pd
import pytest
import yaml
from pydantic import ValidationError

from whybox.core.errors import InputError
from whybox.data.settings import ColumnSettings, DataSettings, ReadSettings, SplitSettings, SqlSource

ROWS = np.arange(120)
AMOUNTS = [f"{value:.1f}" for value in np.random.default_rng(1).normal(50, 9, 120)]


def test_clean_data_raises_no_alarm(customers, read, codes):
    dataset = read(customers)
    assert codes(dataset) == {"id_left_out", "time_inferred"}
    kinds = [column.kind for column in dataset.schema.columns.values()]
    assert kinds == ["id", "datetime", "numeric", "numeric", *["categorical"] * 3, "numeric", "categorical"]
    assert dataset.schema.columns["zip"].levels == ("01234", "90210")


@pytest.mark.parametrize(
    ("cells", "kind", "code"),
    [
        (["oops", *AMOUNTS[1:]], "numeric", "stray_values"),
        (["unknown"] * 50 + AMOUNTS[50:], "numeric", "stray_values"),
        (["x", *(ROWS[1:] % 3)], "numeric", "stray_values"),
        (["1", "2", "3", "4+"] * 30, "categorical", "numbers_and_words"),
        ([f"T{row}" for row in range(40)] + AMOUNTS[40:], "id", "numbers_and_words"),
        (["inf", "1e300", *AMOUNTS[2:]], "numeric", "infinite_values"),
        (["-999"] * 5 + AMOUNTS[5:], "numeric", "likely_sentinel"),
        (["yes", "Yes", "no"] * 40, "categorical", "levels_differ_in_case"),
        (["yes", "yes.", "no"] * 40, "categorical", "levels_differ_in_case"),
        (["yes", "ｙｅｓ", "no"] * 40, "categorical", "levels_differ_in_case"),
        (44_000 + ROWS * 37 % 50, "numeric", "serial_dates"),
        (np.random.default_rng(0).permutation(120) + 500, "id", "id_left_out"),
        ([f"It was number {row} that I liked the most" for row in ROWS], "text", "text_left_out"),
        (["same"] * 120, "constant", "constant_left_out"),
        ([1, np.nan] * 60, "numeric", None),
        (ROWS**2, "numeric", None),
        (ROWS % 7 - 1, "numeric", None),
        (["1st", "2nd", "3rd"] * 40, "categorical", None),
        (["1.2.10", "1.3.11"] * 60, "categorical", None),
        (pd.date_range("2020-01-01", periods=120, tz="Europe/Paris"), "datetime", "time_order"),
    ],
)
def test_kind_and_finding(customers, read, cells, kind, code):
    dataset = read(customers.assign(x=cells))
    assert dataset.schema.columns["x"].kind == kind
    found = {finding.code for finding in dataset.findings if "x" in finding.features}
    assert code in found if code else not found
    assert not np.isinf(dataset.X.select_dtypes("number")).any(axis=None)


def test_many_levels_and_many_columns_are_kept_with_a_finding(read, codes):
    random = np.random.default_rng(0)
    dataset = read(
        pd.DataFrame({"shop": [f"s{row % 10_000}" for row in range(30_000)], "churn": random.random(30_000)})
    )
    assert dataset.X["shop"].nunique() == 10_000
    assert "many_levels" in codes(dataset)
    assert "more_columns_than_rows" in codes(read(pd.DataFrame(random.random((25, 40))), target="0"))


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["stay", "not stay"], "binary", ("not stay", "stay")),
        (["1.0", "0.0"], "binary", (0, 1)),
        (["TRUE", "FALSE"], "binary", (False, True)),
        (["None", "Mild", "Severe"], "multiclass", ("Mild", "None", "Severe")),
        (["10", "9", "1"], "multiclass", (1, 9, 10)),
        (["0.5", "1", "2"], "regression", ()),
    ],
)
def test_the_target_keeps_its_own_labels(customers, read, labels, task, classes):
    schema = read(customers.assign(churn=labels * (120 // len(labels)))).schema
    assert (schema.task, repr(schema.classes)) == (task, repr(classes))


def test_whole_numbers_can_be_classes_or_counts(customers, read, codes):
    counts = customers.assign(churn=ROWS % 5)
    assert "task_guessed" in codes(read(counts))
    assert sorted(read(counts, task="regression").y) == sorted(ROWS % 5)


def test_rows_without_a_target_are_counted(customers, read, codes):
    customers.loc[:2, "churn"] = ["?", None, "NA"]
    customers.loc[3:5, "churn"] = "Maybe"
    dataset = read(customers)
    assert (len(dataset), dataset.schema.columns["churn"].missing) == (117, 3)
    assert {"rows_without_target", "rare_class"} <= codes(dataset)


def test_labels_survive_yaml(customers, read):
    config = """
        positive_class: No
        missing: -999
        columns:
          answer: {order: [No, Maybe, Yes]}
          grade: {order: [03, 02, 01]}
          switch: {missing: [Off]}
          age: categorical
    """
    table = customers.assign(
        answer=["Yes", "No", "Maybe"] * 40,
        grade=["01", "02", "03"] * 40,
        switch=["On", "Off"] * 60,
        x=[-999, 1, 2] * 40,
    )
    dataset = read(table, **yaml.safe_load(config))
    columns = dataset.schema.columns
    assert dataset.schema.classes == ("Yes", "No")
    assert dataset.y.sum() == (customers["churn"] == "No").sum()
    assert (columns["answer"].levels, columns["grade"].levels) == (("No", "Maybe", "Yes"), ("03", "02", "01"))
    assert dataset.X["answer"].cat.ordered
    assert (columns["switch"].missing, columns["x"].missing, columns["age"].kind) == (60, 40, "categorical")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"drop": ["incme"]}, "Did you mean 'income'"),
        ({"columns": {"citty": "text"}}, "Did you mean 'city'"),
        ({"positive_class": "Yess"}, "Did you mean 'Yes'"),
        ({"drop": "churn"}, "is the target"),
        ({"task": "regression"}, "needs numbers"),
        ({"target": "city", "task": "binary"}, "3 different"),
        ({"target": "signup"}, "numbers or classes"),
        ({"columns": {"city": "numeric"}}, "columns.city.missing"),
        ({"columns": {"city": {"order": ["Zürich"]}}}, "columns.city.order"),
        ({"columns": {"signup": {"date_format": "%Q"}}}, "not a date format"),
        ({"weights": "score"}, "missing or negative"),
        ({"segments": "customer_id"}, "would reveal"),
        ({"split": {"time": "city"}}, "no dates or numbers"),
    ],
)
def test_a_config_that_does_not_fit_the_data_gets_a_message(customers, read, settings, message):
    with pytest.raises(InputError, match=message):
        read(customers, **settings)


def test_settings_are_described_and_strict():
    for section in (DataSettings, ReadSettings, SplitSettings, ColumnSettings, SqlSource):
        assert all(field.description for field in section.model_fields.values())
    with pytest.raises(ValidationError, match="Did you mean 'url_env'"):
        DataSettings(data={"query": "select 1", "url": "x"})


def test_weights_and_segments_follow_their_rows(customers, read):
    dataset = read(customers.assign(w=customers["age"] / 2), weights="w", segments=["city", "income"], drop="city")
    np.testing.assert_array_equal(dataset.weights * 2, dataset.X["age"])
    assert not {"w", "city"} & set(dataset.X)
    assert dataset.segments["income"].value_counts().tolist() == [30] * 4
    city = customers.set_index("income")["city"]
    assert dataset.segments["city"].tolist() == city[dataset.X["income"]].tolist()


def test_no_value_of_a_left_out_column_is_described(customers, read):
    table = customers.assign(pay=["secret", *AMOUNTS[1:]], firm="Acme")
    dataset = read(table, drop=["city", "pay"])
    described = dataset.schema.model_dump_json() + str(dataset.findings)
    assert not any(value in described for value in ("C00", "Fallon", "secret", "Acme"))


def test_a_version_keeps_its_kinds_and_classes(customers, read, codes):
    trained = read(customers, columns={"age": "categorical"}).schema
    later = customers.assign(churn="No", city="Oslo", zip=1234)
    dataset = read(later, trained)
    assert (dataset.schema.features, dataset.schema.classes) == (trained.features, ("No", "Yes"))
    assert (set(dataset.X["zip"]), dataset.X["age"].dtype) == ({"01234"}, "category")
    assert "levels_not_in_training" in codes(dataset)
    with pytest.raises(InputError, match="'Perhaps'"):
        read(customers.assign(churn="Perhaps"), trained)


def test_new_rows_can_be_handed_to_an_old_model(customers, read):
    old = read(customers)
    later = customers.drop(columns="score").assign(city="Zürich", income=["low", "high"] * 60)
    features = read(later, drop="zip", columns={"age": "categorical"}).features_for(old.schema)
    assert features.dtypes.tolist() == old.X.dtypes.tolist()
    assert features[["score", "income"]].isna().all(axis=None)
    assert (set(features["city"]), set(features["zip"])) == ({"Zürich"}, {"01234", "90210"})
    assert sorted(features["age"]) == sorted(customers["age"])


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f"])
def test_thousands_apart_by_any_space_beside_a_decimal_comma(read, space):
    lines = [f"{40 + row}{space}326,08;{row % 2}" for row in range(30)]
    assert sorted(read("\n".join(["pay;churn", *lines])).X["pay"]) == [
        (4_032_608 + 100_000 * row) / 100 for row in range(30)
    ]
