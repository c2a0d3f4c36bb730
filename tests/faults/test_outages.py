import json
import os
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
import requests
from commands import QUICK, WHYBOX, finish, loans, read_until, saved, start, version_numbers
from mlflow import MlflowClient
from services import PASSWORD, Service, free_port, listening

NO_WAITING = {"WHYBOX_RETRY_SECONDS": "0.1"}


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2"])
@pytest.mark.parametrize("answers", ["refuses", "hangs"])
def test_an_unreachable_mlflow_ends_the_run_before_any_work(cli, monkeypatch, scheme, answers):
    monkeypatch.setattr("whybox.tracking.store.ANSWER_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if answers == "hangs" else free_port()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:{PASSWORD}@127.0.0.1:{port}/x")
        done = cli("run", saved(loans()), *QUICK, "--json", "--debug", status=3)
    assert "Cannot reach MLflow" in done.json["error"]
    assert "Read 1,500 rows" not in done.err
    assert PASSWORD not in done.err + done.out


def test_an_mlflow_outage_loses_no_training_and_a_short_one_not_even_the_run(cli, prefect_server, tmp_path):
    port = free_port()
    command = ["mlflow", "server", "--port", port, "--workers", 1, "--backend-store-uri", "sqlite:///home/mlflow.db"]
    remote = {"MLFLOW_TRACKING_URI": f"http://me:{PASSWORD}@127.0.0.1:{port}", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}

    def server():
        service = Service(command, "mlflow.log", {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        service.until(lambda: listening(port), "MLflow")
        return service

    with server():
        process = start("run", saved(loans()), *QUICK, env=remote | NO_WAITING)
        read_until(process, "Refitting")
    lost = finish(process, status=3)
    assert "is not answering" in lost.err
    assert "The training is kept" in lost.err

    with server():
        process = start("run", "loans.csv", *QUICK, "--json", env=remote | {"WHYBOX_RETRY_SECONDS": ",".join("2" * 50)})
        progress = read_until(process, "Refitting")
    progress += read_until(process, "Trying again")
    with server():
        done = finish(process)
        runs = MlflowClient(f"http://127.0.0.1:{port}").search_runs(["1"], "tags.`whybox.command` = 'run'")
    assert "Reusing 10 fits" in progress
    assert (done.json["version"], [run.info.status for run in runs]) == (1, ["FINISHED", "KILLED"])

    shown = "".join(
        requests.post(f"{prefect_server}/{kind}/filter", json={}, timeout=60).text
        for kind in ("flow_runs", "task_runs", "logs", "artifacts")
    )
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()).decode("latin-1")
    assert PASSWORD not in lost.err + progress + done.err + done.out + shown + stored


def test_a_full_disk_is_named_and_loses_no_training(cli):
    Path("home/artifacts").mkdir()
    # A tiny disk for the artifacts, in a mount namespace that ends with the command.
    tiny = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=16k tmpfs home/artifacts"
    if os.name != "posix" or subprocess.run(shlex.join([*tiny, mount]), shell=True, capture_output=True).returncode:
        pytest.skip("needs Linux with user namespaces, to mount a tiny disk")
    command = shlex.join([*WHYBOX, "run", saved(loans()), *QUICK])
    full = subprocess.run([*tiny, f"{mount} && exec {command}"], capture_output=True, text=True)
    assert (full.returncode, version_numbers()) == (3, [])
    assert "The disk is full" in full.stderr
    assert "Reusing 10 fits" in cli("run", "loans.csv", *QUICK).err


def test_a_source_that_is_down_is_retried_and_its_password_stays_secret(cli, prefect_server):
    url = f"ftp://me:{PASSWORD}@127.0.0.1:{free_port()}/loans.csv"
    done = finish(start("run", url, *QUICK, "--debug", env={"WHYBOX_RETRY_SECONDS": "0.1,0.1"}), status=3)
    assert done.err.count("Trying again.") == 2
    runs = requests.post(f"{prefect_server}/flow_runs/filter", json={"sort": "START_TIME_DESC"}, timeout=60).json()
    assert "ftp://me:***@" in runs[0]["parameters"]["config"]["data"]
    assert PASSWORD not in done.err + json.dumps(runs)
    assert "Trying again" not in cli("run", "absent.csv", *QUICK, status=2).err
