"""The only place that writes environment variables, which is how Prefect, MLflow and Dask take their settings."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

STARTUP_TIMEOUT = "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"


def override(**variables: str) -> None:
    # Writing while a native thread reads is unsafe, so what is set already is not written again.
    os.environ.update({name: value for name, value in variables.items() if os.environ.get(name) != value})


def set_defaults(**variables: str) -> None:
    """A user's own setting wins."""
    override(**{name: value for name, value in variables.items() if name not in os.environ})


@contextmanager
def replaced(variables: Mapping[str, str]) -> Iterator[None]:
    """These variables and no others, for a while."""
    before = dict(os.environ)
    os.environ.clear()
    override(**variables)
    try:
        yield
    finally:
        os.environ.clear()
        override(**before)


def prepare_imports() -> None:
    """What the libraries read as they are imported, so that `import whybox` is the last chance to set it."""
    set_defaults(
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        GX_ANALYTICS_ENABLED="false",
        **{STARTUP_TIMEOUT: "120"},  # Prefect's 20 s is too short on a busy machine
    )


def prepare_mlflow() -> None:
    """MLflow reads these at each request."""
    bypass_proxy_for_loopback()
    set_defaults(
        # Its own retries would hang for four minutes on a server that is down. Tasks retry instead, and say so.
        MLFLOW_HTTP_REQUEST_MAX_RETRIES="2",
        MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR="1",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
        MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
        MLFLOW_UV_AUTO_DETECT="false",  # it would copy the project files of the working folder into the model
    )


def prepare_command(debug: bool) -> None:
    """Keep the libraries' logs out of a command's output. Call it before they are imported."""
    set_defaults(PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW="ignore")  # some progress is outside any flow
    if not debug:
        set_defaults(
            PYTHONWARNINGS="ignore",
            MLFLOW_CONFIGURE_LOGGING="false",
            PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
            DASK_LOGGING__DISTRIBUTED="critical",
        )


def prepare_schedule(home: Path) -> None:
    """Each scheduled run is a process of its own, and inherits these. The log says when it starts and how it ends."""
    override(WHYBOX_HOME=str(home), PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="INFO")
    set_defaults(PREFECT_LOGGING_EXTRA_LOGGERS="whybox", PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL="WARNING")


def bypass_proxy_for_loopback() -> None:
    """A proxy could not reach this machine's own servers."""
    from urllib.request import getproxies_environment  # too slow for `import whybox`

    proxies = getproxies_environment()
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    # On macOS and Windows, NO_PROXY alone would switch off the system's own proxy settings.
    if proxies.keys() & {"http", "https", "all", "ws", "wss"} and exempt != ["*"]:
        hosts = ",".join(dict.fromkeys([*exempt, "127.0.0.1", "localhost"]))
        override(NO_PROXY=hosts, no_proxy=hosts)
