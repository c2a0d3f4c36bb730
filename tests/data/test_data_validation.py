import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from tables import ingest

import whybox.data
from whybox.core.errors import InputError
from whybox.data.expectations import run_expectations
from whybox.data.leaks import leak_findings, single_column_scores
from whybox.data.profile import profile
from whybox.data.settings import DataSettings, Expectation
from whybox.data.validation import validate
from whybox.report.charts import specification


def check(table, **settings):
    settings = DataSettings(target="churn", **settings)
    return validate(ingest(settings, table=table), settings)


def test_clean_data_passes_in_silence(customers, capfd):
    result = check(customers)
    assert result.passed
    assert not result.findings
    assert result.frame()["passed"].tolist() == [True] * 4
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda table: table[:12], "too_few_rows"),
        (lambda table: table.assign(churn="No"), "constant_target"),
        (lambda table: table.assign(churn=3.5), "constant_target"),
        (lambda table: table.assign(churn=["Yes"] * 2 + ["No"] * 118), "too_few_class_rows"),
        (lambda table: table[["customer_id", "churn"]], "no_features"),
    ],
)
def test_unusable_data_is_an_error_finding(customers, change, code):
    result = check(change(customers))
    assert not result.passed
    assert [finding.code for finding in result.findings] == [code]


def test_the_users_expectations(customers):
    expectations = """
      - {type: expect_column_values_to_be_between, column: Age, min_value: 30}
      - {type: expect_column_values_to_be_in_set, column: churn, value_set: [Yes, No]}
      - {type: expect_column_values_to_be_in_set, kwargs: {column: zip, value_set: [1234, 90210]}}
      - {type: expect_column_values_to_be_in_set, column: active, value_set: [true, false]}
      - {type: ExpectColumnValuesToBeUnique, column: customer_id}
      - {type: expect_column_values_to_be_between, column: signup, min_value: 2023-01-01, max_value: 2025-01-01}
      - {type: expect_column_values_to_not_be_null, column: score, severity: warning}
      - {type: expect_table_column_count_to_equal, value: 9}
      - {type: expect_column_mean_to_be_between, column: city, min_value: 0}
    """
    result = check(customers, expectations=yaml.safe_load(expectations))
    own = result.frame()[4:]
    assert own["passed"].tolist() == [False, True, True, True, True, True, False, True, False]
    assert own["unexpected"].iloc[0] == (customers["age"] < 30).sum()
    assert "could not be evaluated" in own["observed"].iloc[-1]
    assert [finding.severity for finding in result.findings] == ["error", "error", "warning"]
    assert own["examples"].iloc[0]
    assert not check(customers, expectations=yaml.safe_load(expectations), store_rows=False).frame()["examples"].any()


def test_no_value_of_a_left_out_column_is_reported(customers):
    expectations = [
        {"type": "expect_column_values_to_match_regex", "column": "customer_id", "regex": "^X"},
        {"type": "expect_column_distinct_values_to_be_in_set", "column": "city", "value_set": ["Zürich"]},
        {"type": "expect_column_mean_to_be_between", "column": "city", "min_value": 0},
        {"type": "expect_column_pair_values_to_be_equal", "column_A": "zip", "column_B": "customer_id"},
    ]
    result = check(customers, drop="city", expectations=expectations)
    assert len(result.findings) == 4
    assert not re.search("C0|Fallon|Zürich", result.frame().to_csv() + str(result.findings))


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ({"type": "expect_column_values_to_be_betwen", "column": "age"}, "Did you mean"),
        ({"type": "expect_column_values_to_be_between", "column": "age", "min_valu": 1}, "Did you mean 'min_value'"),
        ({"type": "expect_column_values_to_be_unique", "column": "agee"}, "Did you mean 'age'"),
        ({"type": "expect_column_values_to_be_unique"}, "column"),
        ({"type": "expect_column_values_to_be_between", "column": "age"}, "min_value"),
    ],
)
def test_a_mistaken_expectation_is_bad_input(customers, expectation, message):
    with pytest.raises(InputError, match=message):
        check(customers, expectations=[expectation])


def test_an_expectation_that_checks_nothing_says_so(customers):
    between = {"type": "expect_column_values_to_be_between", "min_value": 0}
    expectations = [between | {"column": "score"}, between | {"column": "age", "row_condition": "age > 200"}]
    expectations[1]["condition_parser"] = "pandas"
    result = check(customers.assign(score=np.nan), expectations=expectations)
    assert [(found.code, found.severity) for found in result.findings] == [
        ("expectation_checked_nothing", "warning")
    ] * 2


def test_the_same_expectation_twice_gets_two_outcomes():
    expectation = Expectation(type="expect_column_values_to_be_unique", column="x")
    assert [outcome.passed for outcome in run_expectations(pd.DataFrame({"x": [1, 2]}), [expectation] * 2)] == [
        True
    ] * 2


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_single_column_scores_equal_leaving_each_row_out(task):
    random = np.random.default_rng(0)
    levels = np.append(random.integers(0, 6, 80), 9)
    y = (levels + random.integers(0, 2, 81)) % 4
    outputs = np.eye(4)[y] if task == "multiclass" else pd.Series(y).rank().to_numpy()[:, None]

    def error(groups):
        others = [(groups == groups[row]) & (np.arange(81) != row) for row in range(81)]
        guesses = [outputs[rows].mean(axis=0) if rows.any() else outputs.mean(axis=0) for rows in others]
        return ((outputs - guesses) ** 2).sum()

    X = pd.DataFrame({"x": pd.Categorical(levels), "unique": pd.Categorical(range(81))})
    scores = single_column_scores(X, y, task)
    assert scores["x"] == pytest.approx(1 - error(levels) / error(np.zeros(81)))
    assert scores["unique"] < 0.03


def test_leaks_are_named_and_honest_columns_are_not():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 4)).round(3), columns=list("abcd"))

    def found(**columns):
        dataset = ingest(DataSettings(target="y"), table=table.assign(**columns))
        return [(finding.code, set(finding.features)) for finding in leak_findings(dataset)]

    assert found(y=table["a"] > 2.5) == [("suspected_leak", {"a"})]
    assert found(y=table["a"] > 0, refund=table["b"].where(table["a"] > 0), a=0) == [("suspected_leak", {"refund"})]
    assert found(y=np.exp(table["a"])) == [("suspected_leak", {"a"})]
    assert found(y=table["b"] + table["d"]) == [("target_is_a_sum", {"b", "d"})]
    assert found(y=table["c"] - table["a"]) == [("target_is_a_sum", {"a", "c"})]
    assert found(y=table["b"] + table["d"] + random.normal(0, 0.3, 3000)) == []


def test_the_profile_agrees_with_pandas(customers, read):
    result = profile(read(customers))
    score, city, signup = (result.columns[name] for name in ("score", "city", "signup"))
    assert score.missing_rate == customers["score"].isna().mean()
    assert score.quantile(0.25) == customers["score"].quantile(0.25, "nearest")
    assert (score.low, score.high) == (customers["score"].min(), customers["score"].max())
    assert dict(zip(city.levels, city.shares, strict=True)) == customers["city"].value_counts(normalize=True).to_dict()
    assert signup.low == customers["signup"].min().timestamp()
    assert result.frame()["column"].tolist() == list(customers)[1:]


def test_charts_keep_users_text_as_data(customers, read):
    name = 'a.b["<i>$x$"]'
    table = customers.rename(columns={"age": name})
    validation = check(table, expectations=[{"type": "expect_column_values_to_be_unique", "column": name}])
    for result in (profile(read(table)), validation):
        chart = specification(result)
        assert any(name in row["label"] for row in chart["data"]["values"])
        assert "<i>" not in json.dumps(chart["layer"])


def test_every_finding_is_documented():
    folder = Path(whybox.data.__file__).parent
    source = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.py"))
    raised = set(re.findall(r'(?:Finding|_find)\(\s*"(\w+)"', source))
    page = (Path(__file__).parents[2] / "docs/findings/data.md").read_text(encoding="utf-8")
    assert len(raised) > 25
    assert raised <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))


def test_checking_imports_nothing_heavy():
    script = (
        "import sys, whybox.data.settings; assert 'pandas' not in sys.modules;"
        "import whybox.data.ingest, whybox.data.validation, whybox.data.splitting;"
        "assert not {'sklearn', 'scipy', 'great_expectations', 'sqlalchemy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
