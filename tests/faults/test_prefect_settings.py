"""Which Prefect server a command uses, and how it reaches and stops its own."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import requests
from commands import QUICK, finish, loans, saved, start
from services import free_port

from whybox.system.environment import bypass_proxy_for_loopback

MANY_TASKS = """
from whybox.cli.local_server import LocalServer
server = LocalServer()
assert server.activate()
from prefect import flow, task
server.wait()
step = task(lambda: None)
flow(lambda: [step() for _ in range(60)])()
"""


def python(script, **env):
    env = {key: value for key, value in {**os.environ, **env}.items() if value is not None}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_own_server_is_reached_past_a_proxy_and_stores_its_last_events(cli):
    folder = Path("100%41 é?", "prefect")
    folder.mkdir(parents=True)
    shared = sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))
    with closing(shared), closing(sqlite3.connect(folder / "prefect.db")) as own:
        shared.backup(own)  # making the tables takes seconds
        own.executescript("DELETE FROM task_run; DELETE FROM events")
    proxy = dict.fromkeys(["HTTP_PROXY", "http_proxy"], f"http://127.0.0.1:{free_port()}")
    python(MANY_TASKS, WHYBOX_HOME=str(folder.parent), PREFECT_API_URL=None, NO_PROXY=None, no_proxy=None, **proxy)
    with closing(sqlite3.connect(folder / "prefect.db")) as own:
        assert own.execute("SELECT state_type, count(*) FROM task_run GROUP BY 1").fetchall() == [("COMPLETED", 60)]
        assert own.execute("SELECT count(*) FROM events WHERE event LIKE '%task-run.Completed'").fetchone() == (60,)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"HTTPS_PROXY": "http://proxy", "NO_PROXY": "a.test, localhost"}, "a.test,localhost,127.0.0.1"),
        ({"all_proxy": "http://proxy", "NO_PROXY": "*"}, "*"),
        ({}, None),
    ],
)
def test_the_users_own_exceptions_to_a_proxy_are_kept(monkeypatch, given, expected):
    monkeypatch.setattr(os, "environ", dict(given))
    bypass_proxy_for_loopback()
    assert os.environ.get("NO_PROXY") == expected


def test_the_server_of_a_prefect_profile_gets_the_run(cli, prefect_server):
    Path("mine").mkdir()
    Path("mine/profiles.toml").write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{prefect_server}"\n')
    words = [saved(loans(50), "from-profile.csv"), *QUICK, "--target", "absent"]
    done = finish(start("run", *words, env={"PREFECT_API_URL": None, "PREFECT_HOME": "mine"}), status=2)
    assert "temporary server" not in done.err
    assert (
        "from-profile.csv"
        in requests.post(f"{prefect_server}/flow_runs/filter", json={"sort": "START_TIME_DESC"}, timeout=60).text
    )


@pytest.mark.parametrize("imports", ["import whybox; from prefect import flow", "from prefect import flow"])
def test_the_startup_timeout_holds_in_any_order_of_imports(imports):
    script = f"""{imports}
from whybox import flows
from prefect.settings import PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS as timeout
print(timeout.value())"""
    assert python(script, PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS=None).strip() == "120"
