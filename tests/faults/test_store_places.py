"""A local store that is moved, copied, read-only or damaged."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import requests
from commands import WHYBOX, champion, loans, mlflow, saved, served
from released import STORED, dated_loans, released_version
from services import Service, free_port, listening

import whybox
from whybox import flows
from whybox.tracking import runs

SCORE = json.loads((STORED / "summary.json").read_text())["holdout"]["roc_auc"]
WHY = ["why", "models:/loans/1", "rows.csv", "--out", "why.csv"]


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_a_moved_project_keeps_its_models_its_reports_and_its_last_verdict(cli, monkeypatch, tmp_path):
    old, new = tmp_path / "old", tmp_path / "Jörg's 50% off"
    old.mkdir()
    Path("home").rename(old / ".whybox")
    monkeypatch.delenv("WHYBOX_HOME")
    monkeypatch.chdir(old)
    config = whybox.Config(
        data=saved(loans(), tmp_path / "loans.csv"), target="repaid", name="loans", models=["linear"]
    )
    first = flows.audit(config, first_champion=True)
    expected = served("models:/loans@champion").predict(loans(20))
    # A model of the user's own, which MLflow keeps outside WHYBOX_HOME.
    theirs = mlflow().create_logged_model(mlflow().create_experiment("theirs", str(old / "mlruns" / "2")))
    Path(theirs.artifact_location).mkdir(parents=True)

    monkeypatch.chdir(old.rename(new))
    again = flows.audit(config, skip_unchanged=True)
    assert again["unchanged"]
    assert again["report"] == first["report"].replace(str(old), str(new))
    assert Path(again["report"]).is_file()
    assert list(served("models:/loans@champion").predict(loans(20))) == list(expected)
    assert mlflow().get_logged_model(theirs.model_id).artifact_location.startswith((new / "mlruns").as_uri())

    second = flows.audit(config, promote=True)
    assert (second["champion"], champion()) == (1, 2)
    assert Path(second["report"]).is_relative_to(new)
    assert not old.exists()

    port = free_port()
    with Service([*WHYBOX, "ui", "--port", port], tmp_path / "ui.log") as ui:
        ui.until(lambda: listening(port), "the UI")
        asked = {"path": "report.html", "run_uuid": first["run_id"]}
        shown = requests.get(f"http://127.0.0.1:{port}/get-artifact", asked, timeout=60)
    assert shown.content == Path(again["report"]).read_bytes()


@pytest.mark.parametrize("named_by", ["WHYBOX_HOME", "MLFLOW_TRACKING_URI"])
def test_a_copy_neither_reads_nor_writes_the_original(cli, monkeypatch, named_by):
    original = released_version()
    saved(dated_loans(30), "rows.csv")
    cli(*WHY)
    expected = Path("why.csv").read_bytes()
    copy = Path(shutil.copytree("home", "100%25 é?#" if named_by == "WHYBOX_HOME" else "copy")).resolve()
    for file in contents(original):
        file.write_bytes(b"")
    before = contents("home")

    monkeypatch.setenv(named_by, str(copy) if named_by == "WHYBOX_HOME" else "sqlite:///copy/mlflow.db")
    cli(*WHY)
    assert Path("why.csv").read_bytes() == expected
    assert whybox.load("models:/loans/1").holdout["roc_auc"] == whybox.history("loans").versions[0]["score"] == SCORE
    cli("promote", "loans", 1)
    for name in ("loans", "another"):
        run = runs.start_run(name, "next", {})
        runs.upload(run, Path("rows.csv"))
        assert (copy / "artifacts" / run.id / "artifacts" / "rows.csv").is_file()
    assert contents("home") == before


def test_a_database_beside_whybox_home_moves_with_the_project(cli, monkeypatch, tmp_path):
    Path("old/artifacts").mkdir(parents=True)  # the user's own
    Path("home/mlflow.db").rename("old/mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    monkeypatch.setenv("WHYBOX_HOME", ".whybox")
    monkeypatch.chdir("old")
    Path(".whybox").mkdir()
    released_version()
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    assert whybox.history("loans").versions[0]["score"] == SCORE
    assert runs.start_run("another", "a", {}).report.startswith(str(tmp_path / "new" / ".whybox"))


def test_a_run_that_was_written_to_the_old_place_after_a_move_is_still_found(cli, monkeypatch):
    released_version()
    left = released_version()
    Path("home").rename("moved")
    left.parent.parent.mkdir(parents=True)
    Path("moved/artifacts", left.parent.name).rename(left.parent)
    monkeypatch.setenv("WHYBOX_HOME", "moved")
    assert [version["score"] for version in whybox.history("loans").versions] == [SCORE, SCORE]


def test_a_read_only_store_is_read_where_it_was_and_where_it_was_moved_to(cli):
    released_version()
    shutil.copytree("home", "elsewhere")
    Path("elsewhere").rename("moved")
    saved(dated_loans(30), "rows.csv")
    cli(*WHY)
    # File modes do not bind root, so the folders are mounted read-only in a namespace that ends with the command.
    apart = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount --bind -o ro home home && mount --bind -o ro moved moved"
    if os.name != "posix" or subprocess.run(shlex.join([*apart, mount]), shell=True, capture_output=True).returncode:
        pytest.skip("needs Linux with user namespaces, to mount a folder read-only")
    script = f"""
import os, subprocess, pytest, whybox
from whybox.cli.entry import execute
from whybox.tracking import promotion, registry
for folder in ("home", "moved"):
    os.environ["WHYBOX_HOME"] = folder
    assert execute({WHY[:-1]} + [folder + ".csv"]) == execute(["history", "loans"]) == 0
    assert execute(["promote", "loans", "1"]) == execute("run rows.csv --target repaid".split()) == 3
    with pytest.raises(whybox.core.errors.WhyboxError, match="read-only"):
        promotion.promote("loans", 1)
    subprocess.run("mount -t tmpfs tmpfs home".split(), check=True)  # nothing is left at the old place
"""
    command = shlex.join([sys.executable, "-c", script])
    done = subprocess.run([*apart, f"{mount} && exec {command}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout.count(f"roc_auc {SCORE:.4f}"), done.stderr.count("is read-only")) == (2, 4)
    assert Path("home.csv").read_bytes() == Path("moved.csv").read_bytes() == Path("why.csv").read_bytes()


def damage(file, how):
    whole = file.read_bytes()
    middle = len(whole) // 2
    if how == "absent":
        file.unlink()
    else:
        file.write_bytes(whole[:middle] + (bytes(16) + whole[middle + 16 :] if how == "zeroed" else b""))


@pytest.mark.parametrize("how", ["zeroed", "truncated", "absent"])
def test_a_damaged_file_is_named_with_its_version_and_spoils_no_other(cli, how):
    folder = released_version()
    released_version()
    saved(dated_loans(30), "rows.csv")
    for name in ("summary.json", "stored/record.zip", "stored/reference.zip"):
        damage(folder / name, how)
    state = "missing" if how == "absent" else "damaged"
    assert f"stored/reference.zip of loans version 1 is {state}" in cli(*WHY, status=3).err
    with pytest.raises(whybox.core.errors.WhyboxError, match=f"stored/record.zip of loans version 1 is {state}"):
        whybox.load("models:/loans/1")
    assert [version["score"] for version in whybox.history("loans").versions] == [None, SCORE]
    if how == "absent":
        assert "summary.json of loans version 1 is missing" in cli("history", "loans").out


def test_a_fault_in_a_models_files_names_the_version(cli):
    model = released_version() / "model"
    saved(dated_loans(30), "rows.csv")
    damage(model / "artifacts/whybox/estimator.pkl", "absent")
    message = cli(*WHY, status=3).err
    assert "loans version 1: " in message
    assert "estimator.pkl" in message
    shutil.rmtree(model)
    assert "MLmodel of loans version 1 is missing" in cli(*WHY, status=3).err


def test_a_database_that_no_retry_can_mend_is_not_called_an_outage(cli, monkeypatch):
    with closing(sqlite3.connect("home/mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    done = cli("history", "loans", "--json", status=3)
    assert f"`mlflow db upgrade sqlite:///{Path('home/mlflow.db').resolve()}`" in done.err
    assert done.codes() == {"system_failure"}
    Path("home/mlflow.db").write_bytes(b"not a database" * 100)
    assert "mlflow.db is damaged" in cli("history", "loans", status=3).err


def test_why_leaves_nothing_when_it_is_killed_and_clears_what_a_killed_one_left(cli):
    from whybox.pipeline.reasons import write_reasons
    from whybox.pipeline.runner import Runner
    from whybox.system.folders import scratch_folder

    released_version()
    saved(dated_loans(30), "rows.csv")
    Path("out").mkdir()
    dying = "import os, pathlib, whybox.system.folders as s\nwith s.scratch_folder(pathlib.Path('out')): os._exit(9)"
    on_disk = []

    class Watched(Runner):
        def map(self, *arguments, **options):
            for table in super().map(*arguments, **options):
                yield table
                on_disk.append(list(Path("out").iterdir()))

    write_reasons("models:/loans/1", "rows.csv", "out/why.csv", runner=Watched())
    assert on_disk == [[]]
    with scratch_folder(Path("out")) as in_use:
        assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
        assert len([path for path in Path("out").iterdir() if path.is_dir()]) == 2
        cli(*WHY[:-1], "out/why.csv")
        assert [path for path in Path("out").iterdir() if path.is_dir()] == [in_use]
    assert list(Path("out").iterdir()) == [Path("out/why.csv")]
    assert len(pd.read_csv("out/why.csv")) == 30
