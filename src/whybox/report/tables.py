"""The report's tables. The full ones are among the artifacts."""

import math
import re

from whybox.audit.results import Audit, Check
from whybox.core.formatting import joined, number, percent, shortened
from whybox.data.profile import Profile
from whybox.data.validation import Validation
from whybox.explain.counterfactuals.answers import FOUND, Counterfactuals
from whybox.explain.importance.overview import Importance
from whybox.explain.scores import Scores
from whybox.models.leaderboard import Leaderboard
from whybox.report.blocks import Badge, Table
from whybox.report.charts.feature_axes import may_be_years
from whybox.report.sentences import is_twins_score, partners, result_of, scored_rows
from whybox.storage.record import Record

_TONES = {"error": "fail", "warning": "warning", "note": "neutral"}


def status(check: Check) -> str:
    """A check's outcome in a word. A remark that compares nothing with a limit is no pass."""
    if check.cause:
        return "follows"
    return "noted" if check.status == "passed" and check.severity else str(check.status)


def checks(audit: Audit) -> Table:
    rows: list[list[str | Badge]] = [
        [
            Badge(status(check).capitalize(), _TONES[check.severity] if check.severity else "pass"),
            f"“{check.title}.” {check.message}",
            number(check.value),
            number(check.limit),
        ]
        for check in audit.checks
    ]
    return Table(("Result", "Check, and what was seen", "Value", "Limit"), rows, ("Value", "Limit"))


def waivers(audit: Audit) -> Table:
    rows = [
        [check.title, ", ".join(check.features), check.waiver_reason or "", str(check.waiver_expires)]
        for check in audit.checks
        if check.status == "waived"
    ]
    return Table(("Check", "Columns", "Reason", "Until"), rows, title="Waivers in force")


def scores(record: Record, found: Scores) -> Table:
    """The run's own metric first."""
    rows = [
        [
            row.label + ("" if row.greater_is_better else " ↓"),
            number(row.value),
            f"{number(row.low)} to {number(row.high)}" if math.isfinite(row.low) else "–",
            number(round(row.constant, 12)),  # its R² is zero but for rounding
        ]
        for row in sorted(found.frame().itertuples(), key=lambda row: row.metric != record.metric)
    ]
    head = ("Score", "This model", "95% interval", "Baseline")
    note = " ".join(["The baseline predicts the same for every row. ↓ marks where lower is better.", *found.notes])
    return Table(
        head,
        rows,
        head[1:],
        f"Scores{' of its twin' * is_twins_score(record)} on {scored_rows(record)}",
        note,
        wide=False,
    )


def candidates(board: Leaderboard) -> Table:
    rows = [
        [
            row.model,
            *(number(value, 4) for value in (row.cv_mean, row.train_mean)),
            number(row.cv_std, 2),
            f"{row.folds}, then dropped" if row.dropped else str(row.folds),
            f"{row.fit_seconds:,.1f}",
            "" if row.params == "{}" else row.params,
        ]
        for row in board.frame().itertuples()
    ]
    head = ("Model", board.scale, "On its training rows", "Spread over folds", "Folds", "Seconds", "Parameters")
    note = "A model that scores far better on its training rows is overfitting."
    return Table(head, rows, head[1:6], "Candidates", note)


def ranking(record: Record, importance: Importance, rows: slice, wide: bool) -> Table:
    related = partners(record)
    cells = [
        [
            row.feature,
            _rank(row.rank_low, row.rank_high) if row.above_noise else "unclear",
            _size(row.permutation),
            *([f"{_size(row.low)} to {_size(row.high)}", _size(row.shap)] if wide else []),
            joined(related.get(row.feature, ()), 3),
        ]
        for row in importance.frame()[rows].itertuples()
    ]
    scale = importance.scale[0].upper() + importance.scale[1:]
    detail = ("95% interval", "Mean |SHAP|") if wide else ()
    title, note = "Ranks", "A range of ranks is a tie, and “unclear” means not clearly above zero."
    if any(row[-1] for row in cells):
        title += " and correlated features"
        note += " Correlated features share their importance, so each may look weaker than it is."
    head = ("Feature", "Rank", scale, *detail, "Correlated with")
    return Table(head, cells, ("Rank", scale, *detail), "" if wide else title, note, wide)


def _size(value: float) -> str:
    return number(value, 2 if abs(value) < 1 else 3)


def _rank(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}–{high}"


def counterfactuals(found: Counterfactuals) -> Table:
    """Those of one row, which a classifier decides."""
    rows = [
        [shortened(line.change, 200), line.decision_after, f"{number(line.before, 4)} → {number(line.after, 4)}"]
        if line.outcome == FOUND
        else ["None was found", "", ""]
        for line in found.frame().itertuples()
    ]
    outputs = found.table["output"].unique()
    head = ("Change", "New decision", f"{found.scale.capitalize()} of {outputs[0] if len(outputs) == 1 else 'that'}")
    note = "Each line is enough by itself, as the model confirmed. It promises nothing about the world."
    title = f"What would change the decision from {found.table['decision_before'].iloc[0]}"
    return Table(head, rows, head[2:], title, " ".join([note, *found.notes]), wide=False)


def columns(record: Record) -> Table:
    """Of a column that was left out, only the name and the kind: its values may identify people."""
    profile = result_of(record, "profile", Profile)
    seen = {row.column: row for row in profile.frame().itertuples()} if profile else {}
    schema, rows = record.schema, []
    for name, column in sorted(schema.columns.items(), key=lambda item: item[0] != schema.target):
        role = "target" if name == schema.target else "feature" if name in schema.features else "left out"
        if name in schema.derived:
            role += f", derived as {shortened(schema.derived[name].expression, 120)}"
        elif name in schema.sources:
            role = "only in a derived feature"
        row = seen.get(name)
        values = [f"{row.distinct:,}", _summary(row.summary, row.low, row.high)] if row else ["", ""]
        missing = percent(column.missing / max(record.rows, column.missing)) if column.missing else ""
        rows.append([name, role, column.kind, missing, *(values if profile else [])])
    head = ("Column", "Role", "Kind", "Missing", *(("Distinct", "Values in the training rows") if profile else ()))
    return Table(head, rows, ("Missing", "Distinct"), note=" ".join(profile.notes) if profile else "")


def _summary(text: str, low: float, high: float) -> str:
    return re.sub(r",(?=\d)", "", text) if may_be_years(low, high) else shortened(text, 120)


def expectations(validation: Validation, passed: bool) -> Table:
    rows: list[list[str | Badge]] = [
        [
            Badge("Passed", "pass") if passed else Badge("Failed", _TONES[outcome.severity]),
            outcome.expectation.replace("_", " ") + (f" ({outcome.arguments})" if outcome.arguments else ""),
            ", ".join(outcome.columns),
            outcome.observed + (f"; for example {', '.join(outcome.examples)}" if outcome.examples else ""),
        ]
        for outcome in validation.outcomes
        if outcome.passed == passed
    ]
    return Table(("Result", "Expectation", "Columns", "What was seen"), rows)


def provenance(record: Record) -> Table:
    return Table(("What", "Value"), list(record.provenance.items()), title="Data, seed and versions", wide=False)
