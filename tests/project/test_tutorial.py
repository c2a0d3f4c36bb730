"""The tutorial, followed from top to bottom."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from commands import champion

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_an_honest_month_passes_and_swapped_codes_are_stopped(cli):
    (script,) = blocks("python")
    exec(script, {})
    commands = [[*shlex.split(line)[1:], "--json"] for block in blocks("sh") for line in block.splitlines()]
    check, run, promote, january, february, history, why = commands
    assert "loan_id" not in cli(*check).json["features"]
    first = cli(*run).json
    assert first["importance"][0]["feature"] == "housing"
    assert Path("december/report.html").exists()
    cli(*promote)

    assert cli(*january).json["verdict"] == "pass"
    assert champion() == 2

    stopped = cli(*february, status=1).json
    assert stopped["verdict"] == "fail"
    assert "housing" in stopped["findings"][0]["features"]
    assert stopped["holdout"]["roc_auc"] == pytest.approx(first["holdout"]["roc_auc"], abs=0.03)
    assert champion() == 2

    cli(*history)
    cli(*why)
    assert len(pd.read_csv("reasons.csv")) == len(pd.read_csv("january.csv"))
