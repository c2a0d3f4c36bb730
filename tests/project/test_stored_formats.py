"""What a release stored must open whole in every later one. Never rewrite these files: add a migration.

format-1/ holds the artifacts of a failed `whybox audit` of a linear model on generated loans, less the files that
whybox never reads back.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from commands import QUICK, saved
from released import STORED, dated_loans, released_version

import whybox
from whybox.config import load_config
from whybox.report.page import report_html


def test_results_and_config_open(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path))
    record, summary = whybox.load(STORED), json.loads((STORED / "summary.json").read_text())
    assert (record.verdict, record.holdout) == ("fail", summary["holdout"])
    assert record["importance"].frame().shap.tolist() == [row["shap"] for row in summary["importance"]]
    assert all(isinstance(result.frame(), pd.DataFrame) for result in record.results.values())
    assert "has reversed" in report_html(record)
    assert load_config(STORED / "config.yaml").segments == ("plan",)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_version_still_serves_as_a_champion_in_a_moved_store(cli, monkeypatch):
    released_version()
    monkeypatch.setenv("WHYBOX_HOME", str(Path("home").rename("moved")))
    cli("promote", "loans", 1)
    # That version had learnt the plans the wrong way round.
    assert cli("audit", saved(dated_loans(2000)), *QUICK, "--json", status=1).json["findings"][0]["features"] == [
        "plan"
    ]
