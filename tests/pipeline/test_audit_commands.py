import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import yaml
from commands import QUICK, champion, loans, mlflow, saved, version_numbers

import whybox
from whybox import flows
from whybox.data.ingest import ingest
from whybox.pipeline.unchanged_audit import inputs_key
from whybox.tracking import promotion, registry


def swapped(seed):
    return loans(4000, seed).replace({"plan": {"basic": "plus", "plus": "basic"}})


def test_pass_fail_waiver_promote_and_roll_back(cli, monkeypatch):
    first = saved(loans(4000), "first.csv")
    assert "--first-champion" in cli("audit", first, *QUICK, status=2).err
    assert version_numbers() == []
    assert cli("audit", first, *QUICK, "--first-champion", "--json").json["verdict"] == "pass"
    assert champion() == 1

    cli("audit", saved(loans(4000, 1)), *QUICK, "--first-champion")
    assert champion() == 1
    cli("audit", saved(loans(4000, 2)), *QUICK, "--promote")
    assert champion() == 3

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    broken = saved(swapped(3), "broken.csv")
    failed = cli(
        "audit", broken, *QUICK, "--promote", "--junit", "ci/junit.xml", "--markdown", "pr.md", "--json", status=1
    )
    assert (failed.json["verdict"], failed.json["findings"][0]["features"], champion()) == ("fail", ["plan"], 3)
    assert ElementTree.parse("ci/junit.xml").findall(".//failure")
    assert "plan" in Path("pr.md").read_text()
    assert Path("pr.md").read_text() in Path("step.md").read_text()
    assert mlflow().get_model_version("loans", "4").tags["whybox.verdict"] == "fail"
    assert whybox.load("models:/loans/4")["audit"].evidence

    def waived(expires):
        waivers = [one | {"reason": "Plans were renamed", "expires": expires} for one in failed.json["waivers"]]
        Path("c.yaml").write_text(json.dumps({"data": broken, "target": "repaid", "audit": {"waivers": waivers}}))
        return "c.yaml"

    cli("audit", waived("2020-01-01"), *QUICK, status=1)
    cli("audit", waived("2999-01-01"), *QUICK, "--out", "out")
    assert "Plans were renamed" in Path("out/report.html").read_text()

    monkeypatch.setenv("WHYBOX_USER", "release-job")
    assert "--reason" in cli("promote", "loans", 4, status=2).err
    cli("promote", "loans", 4, "--reason", "The swap is intended")
    assert champion() == 4
    assert cli("promote", "loans", 3, "--json").json["replaced"] == 4
    versions = cli("history", "loans", "--json", "--out", "history.svg").json["versions"]
    assert [version["verdict"] for version in versions] == ["pass", "pass", "pass", "fail", "fail", "pass"]
    assert [version["version"] for version in versions if version["champion"]] == [3]
    (note,) = versions[3]["promotions"]
    assert (note["by"], note["reason"], note["replaced"]) == ("release-job", "The swap is intended", 3)
    assert "income" in Path("history.svg").read_text()
    assert "The swap is intended" in cli("history", "loans").out

    fresh = saved(loans(4000, 9), "fresh.csv")
    cli("compare", "models:/loans/1", "models:/loans@champion", fresh, "--target", "repaid")
    shown = cli(
        "compare", "models:/loans/1", "models:/loans/4", fresh, "--target", "repaid", "--out", "out", status=1
    ).out
    assert shown.strip().startswith("AUDIT FAILED")
    assert version_numbers() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("damage", "column"),
    [
        (lambda table: table.drop(columns="income"), "income"),
        (lambda table: table.assign(age=40), "age"),
        (lambda table: table.assign(outcome=table.repaid), "outcome"),
        (lambda table: table.assign(repaid="yes"), "repaid"),
    ],
    ids=["dropped", "constant", "leak", "one class"],
)
def test_damaged_data_fails_with_findings(cli, damage, column):
    cli("audit", saved(loans()), *QUICK, "--first-champion")
    summary = cli("audit", saved(damage(loans(seed=1))), *QUICK, "--promote", "--json", status=1).json
    assert (summary["verdict"], summary["findings"][0]["features"][0], champion()) == ("fail", column, 1)


def test_an_audit_reads_columns_as_the_champion_did(cli):
    saved(loans().assign(branch=lambda table: table.age % 4))
    Path("c.yaml").write_text("data: loans.csv\ntarget: repaid\ncolumns: {branch: categorical}\npositive_class: no")
    cli("audit", "c.yaml", *QUICK, "--first-champion")
    new = loans(seed=1).assign(branch=lambda table: table.age % 4).rename(columns=str.upper)
    summary = cli("audit", saved(new), *QUICK, "--json").json
    assert (summary["columns"]["branch"]["kind"], summary["classes"]) == ("categorical", ["yes", "no"])


def test_unchanged_inputs_repeat_the_verdict_and_register_nothing(cli):
    config = whybox.Config(data=saved(loans(4000)), target="repaid", name="loans", models=["linear"])

    def scheduled(config=config):
        return flows.audit(config, promote=True, first_champion=True, skip_unchanged=True, return_state=True).name

    assert [scheduled(), scheduled()] == ["Completed", "Unchanged"]
    saved(swapped(1))
    assert [scheduled(), scheduled()] == ["AuditFailed", "AuditFailed"]
    assert version_numbers() == [1, 2]
    assert scheduled(config.model_copy(update={"seed": 1})) == "AuditFailed"
    assert version_numbers() == [1, 2, 3]
    cli("promote", "loans", 2, "--reason", "intended")
    assert scheduled(config.model_copy(update={"seed": 1})) == "Completed"


def test_a_config_is_the_same_by_any_path_and_an_earlier_pass_can_still_be_promoted(cli):
    cli("audit", saved(loans()), *QUICK, "--first-champion")
    saved(loans(seed=1))
    Path("c.yaml").write_text("name: loans\ndata: loans.csv\ntarget: repaid\nmodels: [linear]")

    def scheduled(config, promote):
        summary = flows.audit(config, promote=promote, skip_unchanged=True)
        return summary.get("unchanged", False), summary["promoted"], champion()

    assert scheduled("c.yaml", promote=False) == (False, False, 1)
    assert scheduled(Path("c.yaml").resolve(), promote=False) == (True, False, 1)
    assert scheduled(Path("c.yaml").resolve(), promote=True) == (True, True, 2)
    assert scheduled("c.yaml", promote=True) == (True, False, 2)
    cli("promote", "loans", 1)
    assert scheduled("c.yaml", promote=True) == (True, False, 1)  # a person's roll-back stands
    assert version_numbers() == [1, 2]


def test_whatever_a_verdict_rests_on_makes_a_scheduled_audit_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = loans(300).assign(postcode=lambda rows: "P" + (rows.age % 7).astype(str))
    unlabelled = table[:5].assign(repaid=None, income=1.0)
    code = "from sklearn.linear_model import LogisticRegression\nclass Mine(LogisticRegression):\n    pass"
    rising = {"type": "expect_column_values_to_be_increasing", "column": "age"}

    def key(rows=table, test=table[:50], old=table, code=code, token="abc", folder="", **settings):
        Path("mine.py").write_text(code)
        config = whybox.Config(
            data=folder + saved(rows),
            target="repaid",
            drop=["postcode"],
            split={"test_data": folder + saved(test, "test.csv")},
            reference_rows=folder + saved(old, "old.csv"),
            models=[{"name": "mine", "estimator": "mine.Mine"}, {"name": "lightgbm", "params": {"token": token}}],
            **settings,
        )
        return inputs_key(config, ingest(config))

    assert key() == key(rows=table[::-1], old=table[::-1], code=f"# A remark\n{code}", folder=f"{tmp_path}/")
    assert key(rows=pd.concat([table, unlabelled])) == key(rows=pd.concat([table, unlabelled]), folder=f"{tmp_path}/")
    keys = [
        key(),
        key(rows=table.assign(postcode=table.postcode.array[::-1])),
        key(rows=pd.concat([table, unlabelled])),
        key(test=table[:50].assign(postcode="P1")),
        key(old=table.assign(income=table.income + 1)),
        key(code=code.replace("pass", "threshold = 0.2")),
        key(token="abd"),
        key(expectations=[rising]),
        key(expectations=[rising], rows=table[::-1]),
        key(expectations=[rising], rows=pd.concat([table, unlabelled])),
        key(expectations=[rising], rows=pd.concat([table, unlabelled.assign(age=1)])),
    ]
    assert [keys.index(one) for one in keys] == list(range(len(keys)))


def test_of_audits_that_promote_at_once_only_one_moves_the_champion(cli):
    mlflow().create_registered_model("loans")
    for _ in range(7):
        mlflow().create_model_version("loans", "elsewhere")
    judged_against, *challengers = registry.versions("loans")
    promotion.promote("loans", judged_against.version)
    mlflow().set_registered_model_tag("loans", promotion.LOCK_TAG + "dead", "1.0")
    with ThreadPoolExecutor(6) as pool:
        moved = list(pool.map(lambda entry: promotion.promote_over(entry, judged_against), challengers))
    assert sum(moved) == 1
    assert champion() == challengers[moved.index(True)].version
    assert not mlflow().get_registered_model("loans").tags


def test_a_promotion_waits_for_a_lock_from_elsewhere_but_not_for_a_process_that_died_here(cli):
    mlflow().create_registered_model("loans")
    for _ in range(2):
        mlflow().create_model_version("loans", "elsewhere")
    dying = "import os; from whybox.tracking.promotion import *\nwith promotion_lock('loans'): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    assert len(mlflow().get_registered_model("loans").tags) == 1
    assert "Waiting" not in cli("promote", "loans", 1).err

    lapses = time.time() + 2
    mlflow().set_registered_model_tag("loans", promotion.LOCK_TAG + "elsewhere", str(lapses))
    assert cli("promote", "loans", 2).err.count("Waiting for another promotion") == 1
    assert time.time() > lapses
    assert (champion(), mlflow().get_registered_model("loans").tags) == (2, {})


def monthly(months):
    table = loans(6000)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index * 366 // 6000, unit="D")
    return table[table.day.dt.month <= months]


def test_a_fault_in_the_newest_month_is_cleared_with_the_printed_waiver_and_no_training(cli):
    cli("audit", saved(monthly(11)), *QUICK, "--first-champion")
    table = monthly(12)
    broken = saved(table.assign(age=table.age.mask((table.day.dt.month == 12) & (table.index % 2 == 0))))
    failed = cli("audit", broken, *QUICK, status=1).out
    assert "'age' has more missing values in 2024-12" in failed

    printed = yaml.safe_load("\n".join(["audit:", " waivers:", *re.findall("^  - .*", failed, re.M)]))
    assert [(one["code"], one["column"]) for one in printed["audit"]["waivers"]] == [("gaps_increased", "age")]
    again = ["--name", "loans", "--model", "models:/loans/2", "--promote", "--json"]
    Path("c.yaml").write_text(yaml.safe_dump({"data": broken, "target": "repaid"}))
    assert cli("audit", "c.yaml", *again, status=1).json["verdict"] == "fail"
    printed["audit"]["waivers"][0]["reason"] = "Age is optional now"
    Path("c.yaml").write_text(yaml.safe_dump({"data": broken, "target": "repaid"} | printed))
    assert cli("audit", "c.yaml", *again).json["verdict"] == "pass"
    assert (version_numbers(), champion()) == ([1, 2], 2)
    record = whybox.load("models:/loans/2")
    assert (record.verdict, record["audit"].checks[0].waiver_reason) == ("pass", "Age is optional now")
    assert "shap" in record.results
    assert "is @champion itself" in cli("audit", "c.yaml", *again[:-1], status=2).err


def test_backtest_writes_a_chart_and_json_and_stores_no_version(cli):
    found = cli("backtest", saved(monthly(12)), "--target", "repaid", "--out", "replay", "--json").json
    assert [one["verdict"] for one in found["periods"]] == ["pass"] * 9
    assert {one["column"] for one in found["faults"]} >= {"income", "age", "plan", "repaid"}
    assert json.loads(Path("replay/backtest.json").read_text())["periods"] == found["periods"]
    assert "2024-12" in Path("replay/backtest.svg").read_text()
    assert version_numbers() == []
    assert "--time" in cli("backtest", saved(loans()), "--target", "repaid", status=2).err
