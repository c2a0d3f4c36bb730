"""Keep the libraries underneath from phoning home."""

import os

_OFF = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "GX_ANALYTICS_ENABLED": "false",
}


def switch_off_telemetry() -> None:
    """Must run before Prefect, MLflow or Great Expectations is imported. A user's own setting wins."""
    for name, value in _OFF.items():
        os.environ.setdefault(name, value)
