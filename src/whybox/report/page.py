"""report.html: one file that needs no network, and may use none."""

import base64
import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from uuid import uuid4

import jinja2

from whybox.core.finding_codes import CODES
from whybox.core.findings import Finding
from whybox.report import sentences
from whybox.report.blocks import Section
from whybox.report.card import card_of
from whybox.report.charts.style import THEME
from whybox.report.converter import convert
from whybox.report.sections import sections
from whybox.storage.record import Record
from whybox.system.folders import home_or_temporary

# As many findings as leave room for the answers on the first screen of MLflow's frame.
FIRST_FINDINGS, FIRST_CHARACTERS = 3, 480

_bundling = threading.Lock()  # the report waits for an early start, and does not repeat it


@dataclass(frozen=True, kw_only=True)
class Page:
    name: str
    purpose: str
    key_figures: dict[str, str]
    verdict: sentences.Verdict
    findings: Sequence[Finding]
    answers: dict[str, str]  # by their questions
    sections: Sequence[Section]
    card: dict[str, list[str]] = field(default_factory=dict)


def report_html(record: Record) -> str:
    page = Page(
        name=record.name,
        purpose=sentences.purpose(record),
        key_figures=sentences.key_figures(record),
        verdict=sentences.verdict(record),
        findings=record.findings,
        answers=sentences.answers(record),
        sections=sections(record),
        card=card_of(record),
    )
    return page_html(page)


def page_html(page: Page) -> str:
    first = sentences.worst(page.findings, FIRST_FINDINGS, FIRST_CHARACTERS)
    other = [finding for finding in page.findings if finding not in first]
    return (
        _environment()
        .get_template("report.html")
        .render(
            **vars(page),
            worst=first,
            other=other,
            other_title=f"{'And' if first else 'No failures or warnings;'} {sentences.tally(other)}",
            severity_names=sentences.SEVERITY_NAMES,
            remedy=sentences.advice,
            codes=CODES,
            theme=THEME,
            specifications=[],  # the template gathers them as it places the figures
            scripts=[vega_bundle(), (files("whybox.report") / "templates" / "report.js").read_text("utf-8")],
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("whybox.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["digest"] = _digest
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def bundle_early() -> None:
    """Have the bundle made while the caller goes on. If that fails, the report tries again and raises the error."""
    aside = ThreadPoolExecutor(1)
    aside.submit(vega_bundle)
    aside.shutdown(wait=False)


def vega_bundle() -> str:
    """Vega, from the copy inside vl-convert. Bundling it costs more than the rest of the report, so it is kept."""
    with _bundling:
        return _kept_bundle()


@cache
def _kept_bundle() -> str:
    path = home_or_temporary("cache") / f"vega-{version('vl-convert-python')}.js"
    if not path.exists():
        draft = path.with_suffix(f".{uuid4().hex}")  # another run must never read half a file
        draft.write_text(convert("javascript_bundle", "window.vegaEmbed = vegaEmbed;"), "utf-8")
        draft.replace(path)
    return path.read_text("utf-8")


def _digest(script: str) -> str:
    """How a Content-Security-Policy names the one inline script that may run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
