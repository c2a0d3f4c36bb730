"""The lock on @champion, descriptions, and what a failed run records."""

import threading
from pathlib import Path

import pytest
from commands import champion, mlflow
from filelock import FileLock, Timeout
from mlflow import MlflowClient
from prefect import flow
from services import PASSWORD, eventually, free_port, postgres

from whybox.core.errors import InputError, Unavailable
from whybox.flows.lifecycle import mlflow_run
from whybox.tracking import promotion, registry, runs


@pytest.fixture
def entry(cli):
    mlflow().create_registered_model("loans")
    mlflow().create_model_version("loans", "elsewhere")
    return registry.find("loans", 1)


def tags():
    return mlflow().get_registered_model("loans").tags


def test_a_promotion_that_does_not_see_its_own_lock_does_not_move(entry, monkeypatch):
    monkeypatch.setattr(promotion, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(MlflowClient, "set_registered_model_tag", lambda *_: None)  # as behind a lagging replica
    with pytest.raises(Unavailable, match="does not show the tags"):
        promotion.promote(entry.name, entry.version)
    assert champion() is None


def test_a_lock_is_renewed_while_it_is_held(entry, monkeypatch):
    monkeypatch.setattr(promotion, "LEASE_SECONDS", 4)
    threads = threading.active_count()
    with promotion.promotion_lock("loans"):
        ((lock, end),) = tags().items()
        eventually(lambda: float(tags()[lock]) > float(end), "the renewal", seconds=30)
    assert tags() == {}
    assert threading.active_count() <= threads


def test_a_promotion_whose_lock_was_taken_away_does_not_move(entry, monkeypatch):
    def overtaken(name):
        for lock in tags():
            mlflow().delete_registered_model_tag(name, lock)

    monkeypatch.setattr(promotion, "aliased", overtaken)
    with pytest.raises(Unavailable, match="was lost"):
        promotion.promote(entry.name, entry.version)
    assert (champion(), registry.find("loans", 1).promotions) == (None, [])


def test_our_part_of_a_description_shrinks_to_fit_postgresql(cli, monkeypatch, tmp_path):
    port = free_port()
    (tmp_path / "first.sql").write_text("CREATE DATABASE mlflow;")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql+psycopg2://whybox:{PASSWORD}@127.0.0.1:{port}/mlflow")
    with postgres(port, tmp_path / "first.sql"):
        run, ours = runs.start_run("loans", "a", {}), "x" * 3000
        mlflow().create_registered_model("loans")
        for length, has_ours, has_link in [(100, True, False), (4500, False, True), (4880, False, True), (5000, 0, 0)]:
            number = mlflow().create_model_version("loans", "elsewhere", description="é" * length).version
            for _ in range(2):
                registry.attach(registry.find("loans", number), run, {}, f"Audit passed\n\n{ours}")
            version = mlflow().get_model_version("loans", number)
            assert version.description.startswith("é" * length)
            assert (version.description.count(ours), version.description.count(run.report_path)) == (has_ours, has_link)
            assert version.tags[registry.EXPLANATION] == run.id


@pytest.mark.parametrize("kind", [InputError, ValueError])
def test_a_failed_run_records_the_kind_of_error_and_no_cell(cli, kind):
    @flow
    def failing():
        with mlflow_run("loans", "run"):
            raise kind("'call me on 555-0100' is not a number")

    with pytest.raises(kind):
        failing()
    (run,) = mlflow().search_runs(["1"])
    assert (run.info.status, run.data.tags["whybox.error"]) == ("FAILED", kind.__name__)
    assert b"555-0100" not in Path("home/mlflow.db").read_bytes()


def test_no_lock_is_removed_while_it_is_held(cli, monkeypatch):
    """Windows refuses that."""
    unlink, removed = Path.unlink, []

    def as_on_windows(path, **options):
        if path.suffix == ".lock":
            try:
                FileLock(path, timeout=0).acquire().lock.release()
            except Timeout:
                pytest.fail(f"{path} is still locked")
            removed.append(path)
        unlink(path, **options)

    @flow
    def passing():
        with mlflow_run("loans", "run"):
            pass

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    passing()
    assert (len(removed), list(Path("home/running").iterdir())) == (1, [])
