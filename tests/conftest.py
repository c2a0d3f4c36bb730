import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import whybox  # noqa: F401  (switches telemetry off before a test imports a library)

settings.register_profile(
    "whybox", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("whybox")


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
