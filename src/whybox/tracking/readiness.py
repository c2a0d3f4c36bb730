"""Refusing, before any training, a store that could not take the result."""

from mlflow import MlflowClient

from whybox.core.errors import InputError, Unavailable, WhyboxError
from whybox.system.home import home_path, is_writable
from whybox.system.secrets import redact
from whybox.tracking import registry
from whybox.tracking.location import is_server, local_path, tracking_uri
from whybox.tracking.runs import Run
from whybox.tracking.store import mlflow_client, require_writable, unless_absent, unless_present

PROBE = "whybox.probe"


def require_place() -> None:
    require_writable()
    if not is_writable(home_path()):
        raise WhyboxError(f"{home_path()} is read-only. Make it writable, or name another folder in WHYBOX_HOME.")


def require_registry(name: str, run: Run) -> None:
    """That the registry can hold a version of this run's model."""
    uri = registry.effective_uri()
    if registry.is_unity_catalog():
        _require_catalog(name)
    elif is_server(uri) and uri != tracking_uri():
        _require_shared_files(uri, run)


def _require_catalog(name: str) -> None:
    if name.count(".") != 2 or " " in name:
        raise InputError(f"Unity Catalog cannot name a model {name!r}. Give --name CATALOG.SCHEMA.MODEL.")
    # Its rules for the keys of tags are the server's, so the only way to know is to ask.
    try:
        with mlflow_client() as client:
            unless_present(client.create_registered_model, name)
            client.set_registered_model_tag(name, PROBE, "")
            client.delete_registered_model_tag(name, PROBE)
    except Unavailable:
        raise
    except WhyboxError as error:
        raise InputError(
            f"This Unity Catalog does not take the model {name!r} with whybox's tags. {error} "
            "Name another registry in MLFLOW_REGISTRY_URI."
        ) from None


def _require_shared_files(uri: str, run: Run) -> None:
    """A registry's server takes files on a disk, or behind a tracking server, only from runs of its own."""
    if local_path(run.artifact_uri) or run.artifact_uri.startswith("mlflow-artifacts:"):
        with mlflow_client():
            if unless_absent(MlflowClient(uri).get_run, run.id) is None:
                raise InputError(
                    f"The registry at {redact(uri)} cannot reach the files of runs in {redact(tracking_uri())}. "
                    "Set MLFLOW_TRACKING_URI to that server, or keep artifacts in storage that both can reach."
                )
