import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import requests
from commands import QUICK, loans, saved, served, version_numbers
from released import dated_loans, released_version
from services import PASSWORD

import whybox
from whybox.cli.data_commands import commented_config
from whybox.cli.terminal import show_why
from whybox.config import load_config
from whybox.core.findings import Finding
from whybox.data.ingest import ingest
from whybox.storage.summary import finding_summary


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["absent.csv", "--target", "repaid"], 2, "absent.csv"),
        (["empty.csv", "--target", "repaid"], 2, "empty"),
        (["loans.csv", "--target", "repayd"], 2, "Did you mean 'repaid'"),
        (["loans.csv"], 2, "--target"),
        (["loans.csv", "--target", "repaid", "--models", "lightgmb"], 2, "Did you mean 'lightgbm'"),
        (["loans.csv", "--target", "repaid", "--name", "a/b"], 2, "cannot name a model"),
        (["loans.csv", "--target", "repaid", "--out", "loans.csv"], 2, "Cannot write"),
        (["loans.csv", "--tarhet", "repaid"], 2, "--tarhet"),
        (["broken.yaml"], 2, "line 2"),
        (["one-class.csv", "--target", "repaid"], 1, "repaid"),
    ],
)
def test_bad_input_gets_one_message_and_no_version(cli, words, status, message):
    saved(loans(300))
    saved(loans(300).assign(repaid="yes"), "one-class.csv")
    Path("empty.csv").touch()
    Path("broken.yaml").write_text("data: loans.csv\n\ttarget: repaid\n")
    done = cli("run", "--name", "loans", *words, "--json", status=status)
    (error,) = [found for found in done.json["findings"] if found["severity"] == "error"]
    assert message in error["message"]
    assert all(found["remedy"] for found in done.json["findings"])
    assert "Traceback" not in done.err
    assert version_numbers() == []


def test_out_never_replaces_files_that_whybox_did_not_write(cli):
    Path("config.yaml").write_text("mine")
    assert "did not write" in cli("run", saved(loans(300)), *QUICK, "--out", ".", status=2).err
    assert Path("config.yaml").read_text() == "mine"


def imported_by(*words, folder):
    script = "import sys, atexit; from whybox.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, cwd=folder, check=True
    )
    return set(done.stdout.split())


def test_help_loads_no_heavy_library(tmp_path):
    loaded = imported_by("--help", folder=tmp_path)
    assert "audit" in loaded
    assert not loaded & {"numpy", "pandas", "pydantic", "prefect", "mlflow"}


def test_check_starts_no_server_and_stores_nothing(tmp_path):
    saved(loans(), tmp_path / "loans.csv")
    loaded = imported_by("check", "loans.csv", "--target", "repaid", folder=tmp_path)
    assert "passed" in loaded
    assert not loaded & {"prefect", "mlflow", "sklearn"}
    assert [path.name for path in tmp_path.iterdir()] == ["loans.csv"]


def test_telemetry_is_off_in_prefect_and_mlflow():
    script = """
import whybox
from mlflow.telemetry import get_telemetry_client
from prefect.settings import get_current_settings
settings = get_current_settings()
print(get_telemetry_client(), settings.server.analytics_enabled, settings.cloud.enable_orchestration_telemetry)
"""
    env = {key: os.environ[key] for key in ("PATH", "PYTHONPATH", "PREFECT_HOME") if key in os.environ}
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert printed.stdout.split() == ["None", "False", "False"], printed.stderr


def test_the_terminal_gives_the_remedy_of_an_error_unless_its_message_does(capsys):
    findings = [
        Finding("a", "error", "Too few rows.", remedy="Add rows."),
        Finding("b", "error", "One class. Check the target.", remedy="Check the target."),
        Finding("c", "warning", "A rare level.", remedy="Merge it."),
    ]
    show_why({"findings": list(map(finding_summary, findings)), "rows": 1, "out": "why.csv", "scale": "log-odds"})
    shown = capsys.readouterr().out
    assert [shown.count(finding.remedy) for finding in findings] == [1, 1, 0]


def test_the_terminal_shows_markup_and_control_characters_as_text(cli):
    shown = cli("check", saved(loans().rename(columns={"age": "[bold]age\x1b[2J"})), "--target", "repaid").out
    assert "[bold]age\\x1b[2J" in shown


def test_init_writes_a_config_that_reads_the_data_the_same_way(cli):
    data = saved(loans().rename(columns={"age": "age: #1", "plan": "No"}))
    cli("init", data, "--target", "repaid", "--drop", "noise", "--out", "jobs/loans.yaml")
    direct = cli("check", data, "--target", "repaid", "--drop", "noise", "--json").json
    assert cli("check", "jobs/loans.yaml", "--json").json["fingerprint"] == direct["fingerprint"]
    assert "--force" in cli("init", data, "--target", "repaid", "--out", "jobs/loans.yaml", status=2).err
    # Its commented examples are valid settings too.
    text = re.sub(r"^# (\w+: [\[{\"f])", r"\1", Path("jobs/loans.yaml").read_text(), flags=re.MULTILINE)
    Path("all.yaml").write_text(text)
    assert load_config("all.yaml").audit.forbidden == ("COLUMN",)


def test_init_writes_a_config_that_takes_stray_text_and_keeps_a_urls_query(cli):
    table = loans()[["income", "repaid"]].astype(object)
    table.loc[7, "income"] = "call me"
    cli("init", saved(table), "--target", "repaid")
    assert cli("check", "whybox.yaml", "--json").json["columns"]["income"]["missing"] == 1
    config = load_config("whybox.yaml")
    url = "https://files.test/loans?format=csv"
    assert f'data: "{url}"' in commented_config(config.model_copy(update={"data": url}), ingest(config).schema)


def test_why_shows_its_findings(cli):
    released_version()
    rows = saved(dated_loans(30).assign(plan="gold"))
    shown = cli("why", "models:/loans/1", rows, "--out", "why.csv").out
    codes = cli("why", "models:/loans/1", rows, "--out", "why.csv", "--json").codes()
    assert "levels_not_in_training" in codes
    assert all(f"[{code}]" in shown for code in codes)
    assert "'plan'" in shown


def test_why_hides_the_password_of_its_rows_from_prefect(cli, prefect_server, monkeypatch):
    given = []
    monkeypatch.setattr("whybox.flows.explaining.workers", lambda dask: nullcontext())
    monkeypatch.setattr("whybox.flows.explaining.write_reasons", lambda *arguments: given.extend(arguments) or {})
    url = f"https://me:{PASSWORD}@files.test/rows.csv"
    cli("why", "models:/hidden/1", url, "--reference-rows", url, "--out", "why.csv", "--dask", "local", "--json")
    shown = requests.post(f"{prefect_server}/flow_runs/filter", json={"sort": "START_TIME_DESC"}, timeout=60).text
    assert (given.count(url), "models:/hidden/1" in shown, PASSWORD in shown) == (2, True, False)


def test_why_keeps_ids_and_order_and_agrees_with_the_served_model(cli):
    table = loans().rename(columns={"plan": "=plan"})
    cli("run", saved(table), *QUICK)
    rows = table.drop(columns="repaid")[::-7].rename(columns=str.upper)
    rows.to_csv("rows.csv", sep=";", decimal=",", index=False)
    for ending, read in {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "jsonl": lambda file: pd.read_json(file, lines=True),
    }.items():
        cli("why", "models:/loans/latest", "rows.csv", "--out", f"why.{ending}")
        found = read(f"why.{ending}")
        assert found.customer_id.tolist() == rows.CUSTOMER_ID.tolist()
        chances = served("models:/loans/1").predict(table[::-7], params={"output": "probability"})
        assert found.probability.tolist() == pytest.approx(chances["yes"].tolist())
    poorest = rows.INCOME.argmin()
    assert found.against_1[poorest] == f"income = {rows.INCOME.min()} lowers it"
    assert '"\'=plan = plus raises it"' in Path("why.csv").read_text()

    before = Path("why.csv").read_bytes()
    assert (
        "'age'"
        in cli("why", "models:/loans/1", saved(rows.drop(columns="AGE"), "bad.csv"), "--out", "why.csv", status=2).err
    )
    assert Path("why.csv").read_bytes() == before
    assert "no version 9" in cli("why", "models:/loans/9", "rows.csv", "--out", "why.csv", status=2).err
    assert "Did you mean 'loans'" in cli("history", "loan", status=2).err
    assert whybox.history("loans").frame().share.sum() == pytest.approx(1)
