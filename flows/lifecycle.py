"""How a flow run is tied to its MLflow run, and what it leaves in Prefect for people and automations as it ends."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from types import NoneType
from typing import Any
from uuid import UUID

from prefect import Flow, State, get_client
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Completed, Crashed, Failed
from pydantic import BaseModel, SecretStr

from whybox.core.errors import Rejected
from whybox.core.summary_types import MonitorSummary, Summary
from whybox.data.settings import as_source
from whybox.pipeline.active_run import ActiveRun, active_run
from whybox.report.markdown import batch_summary, report_link, run_summary, standing
from whybox.storage.record import Record
from whybox.tasks import steps
from whybox.tasks.fan_out import TaskRunner
from whybox.tracking.location import browser_address, tracking_uri
from whybox.tracking.ui_address import address_at, last_port

AUDIT_FAILED, MONITOR_FAILED = "whybox.audit.failed", "whybox.monitor.failed"

_SHOWN = (str, Path, int, NoneType, SecretStr, BaseModel)

log = logging.getLogger("whybox")


class _Flow[**P, R](Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect stores and shows these. It would take a model or a table apart for that, so they only give a name."""
        named = {key: f"<{type(value).__name__}>" for key, value in parameters.items() if not isinstance(value, _SHOWN)}
        return super().serialize_parameters(parameters | named)

    def with_options(self, **options: Any) -> Flow[P, R]:
        changed = super().with_options(**options)
        changed.__class__ = _Flow  # Prefect makes a plain Flow
        return changed


def whybox_flow[**P, R](command: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda function: _Flow(function, name=f"whybox-{command}", persist_result=False)


def revealed(source: Any) -> Any:
    """A flow's parameter as a source of rows. Prefect shows parameters, so a URL with a secret comes wrapped."""
    return source.get_secret_value() if isinstance(source, SecretStr) else as_source(source)


def mlflow_run(name: str, command: str, *, registers: bool = True) -> AbstractContextManager[ActiveRun]:
    return active_run(name, command, TaskRunner(), str(flow_run.id), _mark_crashed, registers)


def _mark_crashed(flow_run_id: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            state = client.read_flow_run(UUID(flow_run_id)).state
        except ObjectNotFound:
            return  # it ran against another Prefect server
        if state and not state.is_final():
            client.set_flow_run_state(flow_run_id, Crashed(message="Its process died."), force=True)


def conclude(record: Record, summary: Summary) -> Any:
    """The summary, or a failed state whose name tells a rejection from a crash."""
    _leave_summary(run_summary(record, [*standing(summary), *_way_to_report(summary)]))
    rejection = Rejected.of(summary)
    if rejection is None:
        return summary
    if record.verdict:
        _announce(AUDIT_FAILED, rejection)
    return _failed(rejection)


def conclude_batch(summary: MonitorSummary) -> Any:
    """The same for a monitored batch. People have heard of an unchanged one already."""
    _leave_summary(batch_summary(summary, _way_to_report(summary)), "whybox-monitor")
    rejection = Rejected.of(summary)
    if rejection is None:
        return Completed(name="Unchanged", data=summary) if summary.get("unchanged") else summary
    if not summary.get("unchanged"):
        _announce(MONITOR_FAILED, rejection)
    return Failed(name="MonitorFailed", message=str(rejection), data=rejection)


def _leave_summary(markdown: str, key: str = "whybox-summary") -> None:
    create_markdown_artifact(markdown, key=key, description="The outcome, and a link to the report")


def _way_to_report(summary: Summary | MonitorSummary) -> list[str]:
    """A browser opens no file from Prefect's page, so without a server the link leads to where `whybox ui` serves."""
    run_id = None if browser_address(tracking_uri()) else summary["run_id"]
    run = steps.find_run(run_id) if run_id else None
    return report_link(summary["report"], f"{address_at(last_port())}/{run.report_path}" if run else None)


def _announce(event: str, rejection: Rejected) -> None:
    name, version, report = rejection.summary["name"], rejection.summary["version"], rejection.summary["report"]
    resource = {"prefect.resource.id": f"whybox.model.{name}", "prefect.resource.name": name}
    emit_event(event, resource, payload={"name": name, "version": version, "report": report, "reason": str(rejection)})


def unchanged(earlier: Summary) -> Any:
    """The last verdict again. People have heard of a failure already, so there is no new event."""
    message = f"Nothing has changed since the last audit, so its verdict stands: {earlier['verdict']}."
    if earlier["promoted"]:
        message += f" Version {earlier['version']} is now @champion."
    log.info("%s", message)
    _leave_summary("\n\n".join([message, *_way_to_report(earlier)]))
    summary = earlier | {"unchanged": True}
    rejection = Rejected.of(summary)
    return _failed(rejection) if rejection else Completed(name="Unchanged", message=message, data=summary)


def _failed(rejection: Rejected) -> State:
    name = "AuditFailed" if "verdict" in rejection.summary else "ValidationFailed"
    return Failed(name=name, message=str(rejection), data=rejection)
