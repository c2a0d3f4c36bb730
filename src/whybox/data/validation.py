"""Great Expectations: the checks that every table must pass, and the user's own."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import listed
from whybox.core.findings import Finding, has_errors, worst_first
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.data.dataset import Dataset
from whybox.data.expectations import NOTHING_CHECKED, Outcome
from whybox.data.leaks import SCREENED_ROWS, SUMMED_COLUMNS, leak_findings, summable
from whybox.data.limits import MIN_CLASS_ROWS, MIN_TABLE_ROWS
from whybox.data.own_expectations import own_outcomes
from whybox.data.settings import DataSettings


@stored("validation")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Result):
    outcomes: tuple[Outcome, ...]
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        return not has_errors(self.findings)

    def frame(self) -> pd.DataFrame:
        """One row per expectation."""
        rows = [
            asdict(outcome) | {"columns": ", ".join(outcome.columns), "examples": ", ".join(outcome.examples)}
            for outcome in self.outcomes
        ]
        return (
            pd.DataFrame(rows).drop(columns="checked").astype({"unexpected": "float64", "unexpected_share": "float64"})
        )


def validate(dataset: Dataset, settings: DataSettings) -> Validation:
    """The structural checks, the config's expectations and the leak screens. Ingest's findings are not repeated."""
    outcomes, findings = _structure(dataset)
    for outcome in own_outcomes(dataset, settings):
        outcomes.append(outcome)
        where = f" on {listed(outcome.columns)}" if outcome.columns else ""
        given = f" ({outcome.arguments})" if outcome.arguments else ""
        if outcome.observed == NOTHING_CHECKED:
            message = (
                f"{outcome.expectation}{given} passed{where} only because {NOTHING_CHECKED}: the column is empty, or "
                "no row meets the condition. Add expect_column_values_to_not_be_null if it must have values."
            )
            findings.append(Finding("expectation_checked_nothing", "warning", message, outcome.columns))
        elif not outcome.passed:
            message = f"{outcome.expectation}{given} failed{where}: {outcome.observed}."
            findings.append(
                Finding("expectation_failed", outcome.severity, message, outcome.columns, outcome.unexpected_share)
            )
    notes = []
    if len(dataset) >= MIN_TABLE_ROWS:
        findings += leak_findings(dataset)
    if len(dataset) > SCREENED_ROWS:
        notes.append(f"Leaks were screened for on at most {SCREENED_ROWS:,} rows.")
    if len(summable(dataset)) > SUMMED_COLUMNS:
        notes.append(f"Only the first {SUMMED_COLUMNS:,} numeric columns were tried as terms of the target.")
    return Validation(
        method="Great Expectations",
        scale="share of rows",
        rows=dataset.all_rows,
        notes=tuple(notes),
        outcomes=tuple(outcomes),
        findings=tuple(worst_first(findings)),
    )


def _structure(dataset: Dataset) -> tuple[list[Outcome], list[Finding]]:
    """Range and not-null expectations pass on an empty table, so the count of rows is always checked."""
    schema, target = dataset.schema, dataset.schema.target
    counts = np.sort(pd.Series(dataset.y).value_counts().to_numpy())
    one = f"one class, {schema.class_names[dataset.y[0]]!r}" if schema.classes and len(dataset) else "one value"
    # What is measured, its minimum, and what to say when it is less.
    checks = {
        "too_few_rows": (
            "rows",
            dataset.all_rows,
            MIN_TABLE_ROWS,
            f"{dataset.source} has {len(dataset)} usable row(s), and at least {MIN_TABLE_ROWS} are needed.",
        ),
        "no_features": (
            "features",
            len(schema.features),
            1,
            "No feature is left: every column is an id, free text, constant or dropped. Set a `kind` under `columns`.",
        ),
        "constant_target": (
            "values",
            dataset.whole.profiles[target].distinct if dataset.whole else len(counts),
            2,
            f"The target {target!r} has only {one}, so there is nothing to learn. Check the column and any filter.",
        ),
    }
    if schema.classes and len(counts) > 1:
        checks["too_few_class_rows"] = (
            "rows in two classes",
            int(counts[-2]),
            MIN_CLASS_ROWS,
            f"The target {target!r} needs two classes with {MIN_CLASS_ROWS} rows or more. Collect more rows.",
        )
    outcomes, findings = [], []
    for code, (what, value, minimum, message) in checks.items():
        about = (target,) if code in ("constant_target", "too_few_class_rows") else ()
        outcomes.append(
            Outcome(f"enough {what}", about, f"at least {minimum}", value >= minimum, observed=f"{value:,}")
        )
        if value < minimum:
            findings.append(Finding(code, "error", message, about, value, minimum))
    return outcomes, findings
