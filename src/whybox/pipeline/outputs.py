"""Files that the user asked for by name."""

import os
import shutil
from pathlib import Path

from whybox.core.errors import InputError
from whybox.core.summary_types import Summary
from whybox.report.junit import junit_xml
from whybox.report.markdown import report_link, run_summary, standing
from whybox.storage.record import Record
from whybox.tracking.results import RECORD, SUMMARY

OptionalPath = str | Path | None

# What whybox writes at the top of an --out folder, and so may replace there. "stored" marks the folder as its own.
OUT_NAMES = ("stored", "report.html", "config.yaml", "audit.md", "junit.xml", SUMMARY, "tables", "charts", "model")


def prepare(out: OptionalPath, *files: OptionalPath) -> None:
    """Refuse before any work what cannot be written, or would replace someone's own files."""
    if out:
        taken = [name for name in OUT_NAMES if Path(out, name).exists()]
        if taken and not Path(out, RECORD).exists():
            raise InputError(f"{str(out)!r} holds a {taken[0]} that whybox did not write. Give --out another folder.")
    try:
        if out:
            Path(out).mkdir(parents=True, exist_ok=True)
        for file in map(Path, filter(None, files)):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # an earlier verdict must not outlive a run that breaks off
    except (FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to {error.filename!r}: {error.strerror}. Name another place.") from None


def copy_artifacts(folder: Path, out: Path) -> None:
    for name in OUT_NAMES:
        old, new = out / name, folder / name
        if old.is_dir():
            shutil.rmtree(old)
        old.unlink(missing_ok=True)  # an earlier run's file would pass for this one's
        if new.is_dir():
            shutil.copytree(new, old)
        elif new.exists():
            shutil.copy(new, old)


def write_for_ci(record: Record, summary: Summary, junit: OptionalPath, markdown: OptionalPath) -> None:
    text = run_summary(record, [*standing(summary), *report_link(summary["report"])])
    if junit:
        Path(junit).write_text(junit_xml(record), "utf-8")
    if markdown:
        Path(markdown).write_text(text, "utf-8")
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(page).open("a", encoding="utf-8") as file:
            file.write(text + "\n")
