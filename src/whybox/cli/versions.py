"""The commands that work on the registry alone."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from whybox.core.errors import InputError
from whybox.core.stored import FORMAT_VERSION
from whybox.system.home import home, home_path, is_writable
from whybox.tracking import promotion, registry
from whybox.tracking.store import require_answer, require_writable


def promote(arguments: Namespace) -> dict[str, Any]:
    require_answer()
    require_writable()
    entry = registry.find(arguments.name, arguments.version)
    before = promotion.promote(entry, arguments.reason)
    moved = {"name": entry.name, "version": entry.version, "replaced": before and before.version}
    return {"format_version": FORMAT_VERSION, **moved}


def history(arguments: Namespace) -> dict[str, Any]:
    if arguments.out and Path(arguments.out).suffix not in (".svg", ".png", ".html"):
        raise InputError(f"--out {arguments.out!r} must end in .svg, .png or .html.")
    from whybox.tracking.history import history as read_history

    require_answer()
    found = read_history(arguments.name)
    chart = None
    has_place = arguments.out or is_writable(home_path() / "history.svg")
    if has_place and any(version["score"] is not None for version in found.versions):
        chart = Path(arguments.out or home() / "history.svg")
        chart.parent.mkdir(parents=True, exist_ok=True)
        found.plot().save(chart, inline=chart.suffix == ".html")
    return {
        "format_version": FORMAT_VERSION,
        "name": found.name,
        "versions": found.versions,
        "chart": chart and str(chart),
    }
