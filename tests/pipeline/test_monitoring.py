"""`whybox monitor` as a command, as a flow and on a schedule."""

import json
import re
import signal
from pathlib import Path

import httpx
import pytest
from commands import QUICK, finish, loans, mlflow, read_until, saved, start
from services import eventually, free_port
from stored_bytes import every_byte

import whybox
from whybox import flows
from whybox.tracking.ui_address import remember_port

CHAMPION = "models:/loans@champion"


@pytest.fixture
def champion(cli):
    cli("audit", saved(loans(3000)), *QUICK, "--first-champion")


def unlabelled(seed=1):
    return loans(600, seed).drop(columns="repaid")


def test_batches_are_recorded_beside_the_version_and_labels_that_come_later_join_theirs(cli, champion):
    sound = cli("monitor", CHAMPION, saved(unlabelled(), "a.csv"), "--json").json
    estimated = sound["estimated"]["roc_auc"]
    assert (sound["verdict"], sound["rows"], sound["real"]) == ("pass", 600, {})
    assert sum(part["part"] for part in sound["shift"]["parts"]) == pytest.approx(sound["shift"]["change"])
    assert mlflow().get_run(sound["run_id"]).data.metrics["estimated_roc_auc"] == estimated["value"]

    rows = unlabelled(2).assign(income=lambda t: t.income * 100)
    rows.loc[7, ["income", "plan"]] = 4871.2917, "platinum-7731"
    broken = cli("monitor", CHAMPION, saved(rows, "b.csv"), status=1)
    assert all(words in broken.out for words in ("'income'", "changed unit", "cannot see a change"))
    version = mlflow().get_model_version("loans", "1")
    assert version.tags["whybox.monitor"] == "fail"
    assert version.description.count("latest batch") == version.description.count(version.tags["whybox.monitor_run_id"])
    stored = every_byte("home")
    assert not any(planted in stored for planted in (b"4871.2917", b"platinum-7731", rows.customer_id[7].encode()))

    labelled = cli("monitor", CHAMPION, saved(loans(600, 1), "a.csv"), "--json", "--out", "out").json
    assert estimated["low"] < labelled["real"]["roc_auc"]["value"] < estimated["high"]
    page = Path("out/monitor.html").read_text()
    batches = page[page.index("The batches over time") : page.index("Are these rows sound?", page.index("<table"))]
    assert (batches.count(">Passed<"), batches.count(">Failed<")) == (1, 1)
    assert json.loads(Path("out/monitor.json").read_text()) == labelled
    assert [row["version"] for row in cli("history", "loans", "--json").json["versions"]] == [1]


def test_the_flow_raises_and_why_warns_for_the_same_rows(cli, champion):
    rows = saved(unlabelled().assign(age=40), "b.csv")
    with pytest.raises(whybox.Rejected) as rejected:
        flows.monitor(CHAMPION, rows)
    assert rejected.value.summary["findings"][0]["features"] == ["age"]
    assert cli("why", CHAMPION, rows, "--out", "why.csv", "--json").codes("warning") == {"column_frozen"}
    assert not cli("why", CHAMPION, saved(unlabelled(), "a.csv"), "--out", "why.csv", "--json").codes()
    assert "under 30 cannot be judged" in cli("monitor", CHAMPION, saved(unlabelled()[:9]), status=2).err


def test_a_scheduled_monitor_fires_twice_and_sends_one_event_for_a_broken_batch(cli, champion):
    def asked(path, **body):
        return httpx.post(f"{api}/{path}/filter", json=body).raise_for_status().json()

    def ended_runs():
        return len(runs := asked("flow_runs", flow_runs={"end_time": {"is_null_": False}})) >= 2 and runs

    Path("c.yaml").write_text("name: loans\ndata: loans.csv\ntarget: repaid")
    rows = saved(unlabelled().assign(income=None), "today.csv")
    remember_port(free_port())
    process = start("schedule", "c.yaml", "--monitor", rows, "--cron", "* * * * * */10", env={"PREFECT_API_URL": None})
    try:
        api = re.search(r"UI is at (http://[\d.:]*\d)", read_until(process, "Serving"))[1] + "/api"
        runs = eventually(ended_runs, "two firings")
        events = eventually(lambda: asked("events", filter={"event": {"prefix": ["whybox."]}})["events"], "the event")
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process, status=None)
    assert {(run["state_name"], run["auto_scheduled"]) for run in runs} == {("MonitorFailed", True)}
    assert [(event["event"], "'income'" in event["payload"]["reason"]) for event in events] == [
        ("whybox.monitor.failed", True)
    ]
