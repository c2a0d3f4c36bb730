import logging
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import whybox  # noqa: F401  (switches telemetry off before a test imports a library)

# The tests must never reach a developer's own servers, profiles or CI summary.
for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "WHYBOX_HOME", "GITHUB_STEP_SUMMARY"):
    os.environ.pop(variable, None)
os.environ["OMP_WAIT_POLICY"] = "passive"  # tests share the cores, and spinning threads would starve each other
PREFECT_HOME = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["PREFECT_HOME"] = PREFECT_HOME.name

settings.register_profile(
    "whybox", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("whybox")

SLOW_FIXTURES = {"prefect_server", "shared_data", "browser"}
SLOW_FOLDERS = {"faults"}


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = SLOW_FIXTURES.intersection(item.fixturenames) or item.path.parent.name in SLOW_FOLDERS
        if is_slow and not item.get_closest_marker("quick"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("WHYBOX_TEST_DATA")
    if not folder:
        pytest.skip("set WHYBOX_TEST_DATA to the folder of public data sets (see docs/development.md)")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip there is a test that silently stopped running."""
    report = yield
    if report.skipped and os.environ.get("WHYBOX_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Tests may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real Prefect server for the flows of all tests, in this process and in the commands that they start."""
    from prefect.events.worker import EventsWorker
    from prefect.settings import temporary_settings

    from whybox.cli.local_server import LocalServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYBOX_HOME", str(tmp_path_factory.mktemp("server")))
        server = LocalServer()
    assert server.activate()
    url = os.environ.pop("PREFECT_API_URL")
    server.wait()
    with temporary_settings({"PREFECT_API_URL": url, "PREFECT_LOGGING_TO_API_ENABLED": False}):
        yield url
        EventsWorker.drain_all()
    server.stop()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An MLflow database with its tables made, which takes seconds, for tests to copy."""
    from whybox.tracking.store import mlflow_client

    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYBOX_HOME", str(folder))
        with mlflow_client():
            return folder / "mlflow.db"


@pytest.fixture
def cli(prefect_server, empty_store, tmp_path, monkeypatch, capfd):
    """Runs whybox commands in this process, in an empty folder with an empty store."""
    from commands import Commands

    (tmp_path / "home").mkdir()
    shutil.copy(empty_store, tmp_path / "home")
    monkeypatch.setenv("WHYBOX_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):  # commands set variables for the libraries
        yield Commands(capfd)
    logging.getLogger("whybox").handlers.clear()
    logging.getLogger("whybox").propagate = True
    logging.captureWarnings(False)
