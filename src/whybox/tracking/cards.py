"""Writing what the registry knows of a version, such as who promoted it, into its report and onto its page."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from whybox.core.errors import WhyboxError
from whybox.core.formatting import shortened
from whybox.report.card import Registration, promotion_text, with_registration
from whybox.report.escaping import markdown_text
from whybox.tracking import descriptions, registry, runs
from whybox.tracking.registry import Entry
from whybox.tracking.store import download, mlflow_client

log = logging.getLogger("whybox")


def complete_card(run: runs.Run, report: Path, model: Entry | str) -> None:
    """Fill in a local copy of the run's report, and store that. `model` is a version, or else a model's URI."""
    _store_report(run, report, Registration(model) if isinstance(model, str) else _described(model))


def show_promotion(entry: Entry) -> None:
    """After @champion has moved. That stands whatever happens here, so a failure is only a warning."""
    try:
        registration = _described(entry)
        if (run_id := entry.tags.get(registry.EXPLANATION)) and (run := runs.find_run(run_id)):
            with TemporaryDirectory() as scratch:
                _store_report(run, download(f"{run.artifact_uri}/{runs.REPORT}", Path(scratch)), registration)
    except (WhyboxError, OSError) as error:
        log.warning("%s is @champion, but its report does not say so yet. %s", entry.uri, error)


def _store_report(run: runs.Run, report: Path, registration: Registration) -> None:
    report.write_text(with_registration(report.read_text("utf-8"), registration), "utf-8")
    runs.upload(run, report)


def _described(entry: Entry) -> Registration:
    """The version as it stands now, once its description gives the latest promotion."""
    entry = registry.find(entry.name, entry.version)
    notes = entry.promotions
    if notes:
        with mlflow_client() as client:
            written = client.get_model_version(entry.name, str(entry.version)).description or ""
            for length in (600, 150):
                text = descriptions.with_promotion(written, markdown_text(shortened(promotion_text(notes[-1]), length)))
                if len(text) <= descriptions.MAX_LENGTH:
                    client.update_model_version(entry.name, str(entry.version), text)
                    break
            else:
                log.warning("The description of %s has no room for its promotion. A tag holds it.", entry.uri)
    return Registration(entry.uri, entry.version, datetime.fromtimestamp(entry.created / 1000, UTC), notes)
