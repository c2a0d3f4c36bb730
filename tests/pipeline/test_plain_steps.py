"""The pipeline's steps, called with no Prefect and no MLflow."""

import json
import subprocess
import sys
from pathlib import Path

from commands import QUICK, loans, saved

from whybox.core.summary_types import FindingSummary, ImportanceRow, LeaderboardRow, Summary

SCRIPT = """
import sys, whybox
from whybox.audit.judge import Version
from whybox.pipeline import explaining, judging, preparing, training
from whybox.pipeline.runner import Runner
from whybox.storage.summary import summary_of, to_json

def trained(file, champion=None):
    config = whybox.Config(data=file, target="repaid", name="loans", models=["linear"])
    state = preparing.split(preparing.validate(preparing.ingest(config, champion=champion)))
    return training.train(state, Runner())

old = explaining.with_reference(trained("old.csv"))
new = explaining.explain(trained("new.csv", old.reference.schema), Runner())
judged = judging.judge(new, Version("loans version 1", old.model, old.reference))
assert not {"prefect", "mlflow"} & set(sys.modules)
print(to_json(summary_of(judged.record)))
"""


def test_plain_steps_store_nothing_and_reach_the_flows_numbers_and_verdict(cli):
    old, new = saved(loans(), "old.csv"), saved(loans(seed=1).eval("income = income * 100"), "new.csv")
    before = set(Path().rglob("*"))
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(Path().rglob("*")) == before

    cli("audit", old, *QUICK, "--first-champion")
    plain, flow = json.loads(done.stdout), cli("audit", new, *QUICK, "--json", status=1).json
    for key in ("verdict", "findings", "holdout", "importance", "winner", "beats_baseline"):
        assert plain[key] == flow[key], key

    # The types that users are shown describe what they get.
    assert set(flow) == set(Summary.__annotations__) - {"unchanged"}
    assert set(flow["findings"][0]) == set(FindingSummary.__annotations__)
    assert set(flow["leaderboard"][0]) == set(LeaderboardRow.__annotations__)
    assert set(flow["importance"][0]) >= set(ImportanceRow.__annotations__)
