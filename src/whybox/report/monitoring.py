"""The report on a monitored batch, with the version's earlier batches."""

import math

from whybox.core.formatting import counted, joined, number
from whybox.monitor.estimation import Estimate
from whybox.monitor.shift import Shift
from whybox.monitor.soundness import UNDATED
from whybox.monitor.watch import Batches, Watched
from whybox.report import tables
from whybox.report.blocks import Badge, Block, Section, Table, Text, figures, fold
from whybox.report.page import Page, page_html
from whybox.report.sentences import Verdict, quoted

NAMED_PARTS = 3


def monitor_html(name: str, model_uri: str, watched: Watched, batches: Batches) -> str:
    audit, label = watched.audit, watched.metric.label
    scores = {f"estimated {label}": watched.estimated, "real": watched.real}
    pictures = dict.fromkeys(check.picture for check in audit.checks if check.picture in audit.evidence)
    checks: list[Block] = [
        Text(" ".join(audit.notes)),
        *(figure for key in pictures for figure in figures(audit.evidence[str(key)])),
        *fold("Every check, with its value and its limit", tables.checks(audit)),
    ]
    sections = [
        Section("Batches", "The batches over time", [*figures(batches), _batches(batches)]),
        Section("Checks", "Are these rows sound?", checks),
        Section("Shift", "Why the predictions moved", _shift(watched.shift) if watched.shift else []),
    ]
    page = Page(
        name=name,
        purpose=" · ".join([model_uri, counted(watched.rows, "row"), *[watched.period] * (watched.period != UNDATED)]),
        key_figures={key: number(score.value) for key, score in scores.items() if score}
        | {"held-out": number(watched.held_out)},
        verdict=Verdict("pass", "The rows look sound", "No column that matters has left the range of its own past.")
        if watched.verdict == "pass"
        else Verdict("fail", "The rows are not sound", "Do not rely on the predictions for them."),
        findings=watched.findings,
        answers=_answers(watched),
        sections=[section for section in sections if section.blocks],
    )
    return page_html(page)


def _with_interval(score: Estimate) -> str:
    return f"{number(score.value)} (95% interval {number(score.low)} to {number(score.high)})"


def _answers(watched: Watched) -> dict[str, str]:
    label, quality = watched.metric.label, []
    if watched.estimated:
        quality += [f"Its {label} is estimated at {_with_interval(watched.estimated)}.", *watched.caveats]
    if watched.real:
        quality.append(f"On the {watched.labelled:,} rows with a label, its {label} is {_with_interval(watched.real)}.")
    for kind, cost in (("estimated", watched.estimated_cost), ("real", watched.real_cost)):
        quality += [f"The {kind} cost per row is {_with_interval(cost)}."] if cost else []
    answers = {"How good is the model on them?": " ".join(quality)} if quality else {}
    if (shift := watched.shift) and watched.mean_predictions:
        before, after = map(number, watched.mean_predictions)
        what = "prediction" if "regression" in watched.metric.tasks else f"probability of {quoted(shift.output)}"
        parts = [
            f"{quoted(row.feature)} ({row.change}) {'raises' if row.part > 0 else 'lowers'} it by "
            + number(abs(row.part), 2)
            for row in shift.table.head(NAMED_PARTS).itertuples()
            if row.part
        ]
        # The mean log-odds can rise while the mean probability does not, so both are given.
        moved = f"In {shift.scale} it goes from {number(shift.before)} to {number(shift.after)}:"
        scale = "Among the features," if shift.scale in (shift.output, "probability") else moved
        answers["Why did the predictions move?"] = (
            f"The mean {what} is {after}, and was {before} on the held-out rows."
            + (f" {scale} {joined(parts)}." if parts else "")
        )
    return answers


def _shift(shift: Shift) -> list[Block]:
    rows = [[row.feature, row.change, number(row.part, signed=True)] for row in shift.table.itertuples()]
    heading = f"Part, in {shift.scale}"
    return [
        *figures(shift),
        *fold("Every feature", Table(("Feature", "Held-out rows → these", heading), rows, (heading,))),
    ]


def _batches(batches: Batches) -> Table:
    rows: list[list[str | Badge]] = [
        [
            row.batch,
            Badge("Passed", "pass") if row.verdict == "pass" else Badge("Failed", "error"),
            number(row.rows),
            *("" if math.isnan(score) else number(score) for score in (row.estimated, row.real)),
            row.alarm.partition(": ")[0],
        ]
        for row in batches.table[::-1].itertuples()
    ]
    return Table(("Batch", "Result", "Rows", "Estimated", "Real", "Alarm"), rows, ("Rows", "Estimated", "Real"))
