"""The state that a flow ends in, and what it leaves in Prefect for people and automations."""

from typing import Any

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from prefect.states import Completed, Failed

from whybox.core.errors import Rejected
from whybox.report.markdown import run_summary
from whybox.storage.record import Record
from whybox.storage.summary import Summary
from whybox.tasks.stage import log

AUDIT_FAILED = "whybox.audit.failed"


def conclude(record: Record, summary: Summary) -> Any:
    """The summary, or a failed state whose name tells a rejection from a crash."""
    create_markdown_artifact(run_summary(record, summary["report"]), key="whybox-summary")
    rejection = Rejected.of(summary)
    if rejection is None:
        return summary
    if record.verdict:
        facts = {key: summary[key] for key in ("name", "version", "report")}
        resource = {"prefect.resource.id": f"whybox.model.{record.name}", "prefect.resource.name": record.name}
        emit_event(AUDIT_FAILED, resource, payload=facts | {"reason": str(rejection)})
    return _failed(rejection)


def unchanged(earlier: Summary) -> Any:
    """The last verdict again. People have heard of a failure already, so there is no new event."""
    message = f"Nothing has changed since the last audit, so its verdict stands: {earlier['verdict']}."
    if earlier["promoted"]:
        message += f" Version {earlier['version']} is now @champion."
    log.info("%s", message)
    link = f" [Its report]({earlier['report']})" if earlier["report"].startswith("http") else ""
    create_markdown_artifact(message + link, key="whybox-summary")
    summary = earlier | {"unchanged": True}
    rejection = Rejected.of(summary)
    return _failed(rejection) if rejection else Completed(name="Unchanged", message=message, data=summary)


def _failed(rejection: Rejected) -> Any:
    name = "AuditFailed" if "verdict" in rejection.summary else "ValidationFailed"
    return Failed(name=name, message=str(rejection), data=rejection)
