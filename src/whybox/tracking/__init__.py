"""The only place that imports MLflow."""

import os

from whybox.system.proxies import bypass_for_loopback

bypass_for_loopback()

# MLflow's own retries would hang for four minutes on a server that is down. Tasks retry instead, and say so.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# It would copy the project files of whatever folder whybox is started in into the model.
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
