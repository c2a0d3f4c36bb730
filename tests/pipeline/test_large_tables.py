"""The commands on a table that is over the memory budget."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import loans, served

import whybox

ROWS = 30_000


@pytest.fixture
def months(cli):
    """Writes a config, and gives a function that puts months of 1,500 rows in its folder."""
    Path("rows").mkdir()
    Path("loans.yaml").write_text("{name: loans, data: rows, target: repaid, models: [linear], memory_gb: 0.004}")

    def write(month, change=lambda rows: rows):
        rows = loans(1500, seed=month).drop(columns="customer_id")
        days = pd.to_timedelta(np.random.default_rng(month).integers(0, 28, len(rows)), "D")
        rows["date"] = pd.Timestamp("2020-01-01") + pd.DateOffset(months=month) + days
        change(rows).to_parquet(f"rows/{month:02}.parquet")

    return write


def test_an_audit_finds_a_fault_in_the_last_month_and_passes_without_it(cli, months):
    for month in range(20):
        months(month)
    first = cli("audit", "loans.yaml", "--first-champion", "--json")
    assert first.json["rows"] == ROWS
    assert {"table_sampled", "learning_curve"} <= first.codes("note")
    curve = next(found for found in first.json["findings"] if found["code"] == "learning_curve")
    assert curve["message"].startswith("More rows would hardly help")  # the odds are linear in three columns
    assert whybox.load("models:/loans/1").results["profile"].rows == ROWS

    months(20, lambda rows: rows.assign(plan=rows["plan"].map({"basic": "plus", "plus": "basic"})))
    failed = cli("audit", "loans.yaml", "--json", status=1).json
    assert (failed["findings"][0]["code"], failed["findings"][0]["features"]) == ("links_broken", ["plan"])
    months(20)
    assert cli("audit", "loans.yaml", "--json").json["rows"] == ROWS + 1500
    assert len(cli("backtest", "loans.yaml", "--json").json["periods"]) > 10


def test_probabilities_are_right_although_a_rare_class_is_oversampled(cli, months):
    def few_repaid(rows):
        return rows.assign(repaid=rows["repaid"].where(np.arange(len(rows)) % 40 == 0, "no"))

    for month in range(20):
        months(month, few_repaid)
    done = cli("run", "loans.yaml", "--json").json
    assert "extra rows" in next(found["message"] for found in done["findings"] if found["code"] == "table_sampled")
    table = pd.read_parquet("rows")
    predicted = served("models:/loans/1").predict(table, params={"output": "probability"})
    assert predicted["yes"].mean() == pytest.approx((table["repaid"] == "yes").mean(), rel=0.15)
