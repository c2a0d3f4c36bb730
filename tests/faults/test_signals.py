"""Real processes, ended in mid-run. WHYBOX_TEST_ALL_FAULTS widens these to every signal at every step."""

import os
import random
import signal
import sqlite3
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import psutil
import pytest
from commands import QUICK, champion, finish, loans, mlflow, read_until, saved, served, start, version_numbers
from services import eventually, free_port, listening

import whybox
from whybox.system.folders import home
from whybox.tracking.ui_address import remember_port

ALL = bool(os.environ.get("WHYBOX_TEST_ALL_FAULTS"))
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
STEPS = [
    "temporary server",
    "Validating",
    "Cross-validating",
    "Refitting",
    "Explaining",
    "Judging",
    "Writing the report",
    "Logging",
]
OWN_SERVER = {"PREFECT_API_URL": None}
AUDIT = [*QUICK[:-1], "linear,lightgbm", "--promote"]


@pytest.fixture
def migrated(cli):
    """Gives the command's own Prefect server a database with its tables made, which takes seconds."""
    shared = sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))
    with closing(shared), closing(sqlite3.connect(home("prefect") / "prefect.db")) as own:
        shared.backup(own)


def end(process, signal_number):
    """Signal the process as a terminal or a supervisor would, and see that nothing it started lives on."""
    children = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    done = finish(process, status=None)
    eventually(lambda: not any(map(lives, children)), "its server to end", seconds=30)
    return done


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_whole(number):
    assert whybox.load(f"models:/loans/{number}")["importance"].frame().feature[0] == "income"
    assert len(served(f"models:/loans/{number}").predict(loans(5))) == 5
    assert mlflow().get_model_version("loans", str(number)).description


def statuses():
    return [run.info.status for run in mlflow().search_runs([mlflow().get_experiment_by_name("loans").experiment_id])]


@pytest.mark.parametrize(
    ("signal_number", "step"),
    list(
        product(SIGNALS, STEPS) if ALL else zip(SIGNALS, ["Explaining", "Writing the report", "Refitting"], strict=True)
    ),
    ids=lambda value: getattr(value, "name", value),
)
@pytest.mark.usefixtures("migrated")
def test_an_ended_run_leaves_nothing_behind_and_the_next_goes_on_from_it(cli, signal_number, step):
    cli("audit", saved(loans()), *AUDIT, "--first-champion")
    process = start("audit", saved(loans(seed=1)), *AUDIT, env=OWN_SERVER, start_new_session=True)
    read_until(process, step)
    done = end(process, signal_number)
    assert done.status != 0
    assert "Traceback" not in done.err
    assert (version_numbers(), champion()) == ([1], 1)

    progress = cli("audit", "loans.csv", *AUDIT).err
    assert ("fits of an interrupted run" in progress) == (STEPS.index(step) >= STEPS.index("Refitting"))
    assert "RUNNING" not in statuses()
    assert ("KILLED" in statuses()) or STEPS.index(step) < STEPS.index("Validating")
    assert champion() == 2
    assert not list(Path("home/checkpoints").iterdir())


def test_kills_at_random_moments_leave_no_broken_version(cli):
    words = ["audit", "loans.csv", *QUICK, "--promote", "--first-champion"]
    saved(loans())
    process = start(*words)
    read_until(process, "Validating")
    began = time.monotonic()
    read_until(process, "Logging")
    logging_from = time.monotonic() - began
    finish(process)
    length = time.monotonic() - began
    moments = random.Random(0)
    for kill in range(30 if ALL else 2):
        saved(loans(seed=kill + 1))
        process = start(*words)
        # Every other kill falls in the short time in which the store is written to.
        read_until(process, "Logging" if kill % 2 else "Validating")
        time.sleep(moments.uniform(0, (length - logging_from) * 0.6 if kill % 2 else length))
        process.kill()
        finish(process, status=None)
        for number in version_numbers()[-1:]:
            assert_whole(number)
        assert mlflow().get_model_version("loans", str(champion())).tags["whybox.verdict"] == "pass"
    cli(*words)
    assert "RUNNING" not in statuses()


def test_four_first_runs_at_once_give_four_whole_versions(cli, monkeypatch):
    monkeypatch.setenv("WHYBOX_HOME", "fresh")
    data = saved(loans())
    processes = [start("run", data, *QUICK, "--json", env=OWN_SERVER) for _ in range(4)]
    assert sorted(finish(process).json["version"] for process in processes) == [1, 2, 3, 4]
    for number in version_numbers():
        assert_whole(number)
    assert set(statuses()) == {"FINISHED"}


def test_of_two_audits_at_once_the_champion_is_one_that_passed_against_its_predecessor(cli):
    cli("audit", saved(loans()), *QUICK, "--first-champion")
    processes = [
        start("audit", saved(loans(seed=seed), f"{seed}.csv"), *QUICK, "--promote", "--json") for seed in (1, 2)
    ]
    # Neither may finish before the other has taken its champion.
    for process in processes:
        read_until(process, "Validating")
        process.send_signal(signal.SIGSTOP)
    for process in processes:
        process.send_signal(signal.SIGCONT)
    loser, winner = sorted((finish(process) for process in processes), key=lambda done: done.json["promoted"])
    assert (loser.json["promoted"], winner.json["promoted"], winner.json["champion"]) == (False, True, 1)
    assert "champion_changed" in loser.codes()
    assert champion() == winner.json["version"]


def test_a_schedule_starts_its_own_servers_and_stops_them(cli):
    Path("c.yaml").write_text(f"data: {saved(loans())}\ntarget: repaid")
    assert (
        "Europe/Berlin" in cli("schedule", "c.yaml", "--cron", "0 6 * * *", "--timezone", "Europe/Berln", status=2).err
    )
    assert "cron" in cli("schedule", "c.yaml", "--cron", "daily at six", status=2).err
    remember_port(port := free_port())
    process = start("schedule", "c.yaml", "--cron", "0 6 1 1 *", env=OWN_SERVER, start_new_session=True)
    said = read_until(process, "Serving")
    assert "The Prefect UI is at http://127.0.0.1:" in said
    assert f"http://127.0.0.1:{port}/#/models" in said
    eventually(lambda: listening(port), "the MLflow UI")
    assert end(process, signal.SIGTERM).status == 0
