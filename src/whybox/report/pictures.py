"""The main charts as files. They are SVG, so that the reader's browser supplies the fonts for any script."""

from pathlib import Path

from whybox.audit.results import Audit
from whybox.core.result import Result
from whybox.report.charts import charts_of, specification
from whybox.report.converter import convert
from whybox.report.escaping import xml_text
from whybox.report.sentences import result_of
from whybox.storage.record import Record

MAX_FAILURE_CHARTS = 3
# The file's name, the result's key, and the kind of chart if it is not the default.
MAIN_CHARTS = (
    ("leaderboard", "leaderboard", None),
    ("correlation", "correlations", None),
    ("vif", "vif", None),
    ("importance", "importance", None),
    ("importance_grouped", "permutation_grouped", None),
    ("permutation", "permutation", "repeats"),
    ("coefficients", "coefficients", None),
    ("shap_bar", "shap_importance", None),
    ("shap_beeswarm", "shap", "beeswarm"),
)


def pictures_of(record: Record) -> dict[str, tuple[Result, str | None]]:
    """By file name, which is never made from users' text: the result, and the kind of its chart."""
    found = {
        f"{name}.svg": (record[key], kind)
        for name, key, kind in MAIN_CHARTS
        if key in record.results and kind in (None, *charts_of(record[key]))
    }
    if audit := result_of(record, "audit", Audit):
        keys = dict.fromkeys(check.picture for check in audit.checks if check.severity == "error")
        evidence = [audit.evidence[key] for key in keys if key in audit.evidence][:MAX_FAILURE_CHARTS]
        found |= {f"audit_failure_{place}.svg": (each, None) for place, each in enumerate(evidence, 1)}
    return found


def leading_picture(record: Record) -> str | None:
    """The one file that tells most: why the audit failed, or else what a model that beats the baseline relies on."""
    relied_on = ("importance_grouped.svg", "importance.svg")
    wanted = ("audit_failure_1.svg", *(relied_on if record.beats_baseline else ["leaderboard.svg"]))
    return next(filter(pictures_of(record).__contains__, wanted), None)


def write_pictures(record: Record, folder: Path) -> None:
    for name, (found, kind) in pictures_of(record).items():
        folder.mkdir(parents=True, exist_ok=True)
        drawing = convert("vegalite_to_svg", specification(found, kind), allowed_base_urls=[])
        (folder / name).write_text(xml_text(drawing), "utf-8")
