"""Great Expectations: the checks that every table must pass, and the user's own."""

import logging
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Finding, Severity, has_errors, worst_first
from whybox.core.formatting import shortened
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.data.cells import with_pandas_dtype
from whybox.data.cleaning import find_columns
from whybox.data.dataset import Dataset
from whybox.data.labels import meant
from whybox.data.leaks import SCREENED_ROWS, SUMMED_COLUMNS, leak_findings, summable
from whybox.data.limits import MIN_CLASS_ROWS, MIN_TABLE_ROWS
from whybox.data.reading import find_column
from whybox.data.settings import DataSettings, Expectation

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_MAX_EXAMPLES = 5
NOTHING_CHECKED = "there was no value to check"
# These ask how a value is written, so they see a date or an amount with a unit as text, as they would in pandas.
_ABOUT_TEXT = re.compile("(?i)regex|like_?pattern|lengths|strftime|parseable|json|of_?type|type_?list")


@stored("expectation_outcome")
@dataclass(frozen=True)
class Outcome:
    """How one expectation fared."""

    expectation: str
    columns: tuple[str, ...]
    arguments: str
    passed: bool
    severity: Severity = "error"
    observed: str = ""  # in words
    unexpected: int | None = None  # rows, for an expectation about each row
    unexpected_share: float | None = None
    examples: tuple[str, ...] = ()  # distinct unexpected values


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
        return pd.DataFrame(rows).astype({"unexpected": "float64", "unexpected_share": "float64"})


def validate(dataset: Dataset, settings: DataSettings) -> Validation:
    """The structural checks, the config's expectations and the leak screens. Ingest's findings are not repeated."""
    outcomes, findings = _structure(dataset)
    for outcome in _own_outcomes(dataset, settings):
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
        rows=len(dataset),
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
            len(dataset),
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
            len(counts),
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


def _own_outcomes(dataset: Dataset, settings: DataSettings) -> list[Outcome]:
    """The config's expectations, on every row of the source."""
    source = dataset.source_table
    if source is None:
        return []
    names = list(source.cells)
    own = [_for_table(expectation, names, dataset.source) for expectation in settings.expectations]
    whole_table = any(not _columns(expectation) or "row_condition" in expectation.arguments for expectation in own)
    used = names if whole_table else list(dict.fromkeys(name for expectation in own for name in _columns(expectation)))
    ours = list(dataset.schema.columns)
    columns = {name: dataset.schema.columns[ours[place]] for name, place in find_columns(ours, names).items()}
    private = [name for name in names if columns[name].left_out or not settings.store_rows]
    outcomes: dict[int, Outcome] = {}
    for about_text in (False, True):
        if places := [at for at, one in enumerate(own) if bool(_ABOUT_TEXT.search(one.type)) == about_text]:
            table = {
                name: with_pandas_dtype(
                    source.cells[name], columns[name], name in source.text_columns, parse=not about_text
                )
                for name in used
            }
            found = run_expectations(pd.DataFrame(table, copy=False), [own[at] for at in places], private)
            outcomes |= dict(zip(places, found, strict=True))
    return [outcomes[at] for at in range(len(own))]


def _columns(expectation: Expectation) -> tuple[str, ...]:
    if expectation.type.startswith("expect_table") or expectation.type == "expect_column_to_exist":
        return ()
    given = [expectation.arguments[key] for key in _COLUMN_ARGUMENTS if key in expectation.arguments]
    return tuple(str(name) for names in given for name in (names if isinstance(names, list | tuple) else [names]))


def _for_table(expectation: Expectation, names: list[str], source: str) -> Expectation:
    """With the table's spelling of its columns. A misspelt one is a mistake in the config, not in the data."""
    if not _columns(expectation):
        return expectation

    def find(name: Any) -> Any:
        if isinstance(name, list | tuple):
            return [find(each) for each in name]
        return find_column(str(name), names, source, "`expectations`")

    arguments = {
        key: find(value) if key in _COLUMN_ARGUMENTS else value for key, value in expectation.arguments.items()
    }
    return Expectation(type=expectation.type, severity=expectation.severity, **arguments)


def run_expectations(
    frame: pd.DataFrame, expectations: Sequence[Expectation], private: Collection[str] = ()
) -> list[Outcome]:
    """An outcome for each expectation, in their order. None holds a value of a `private` column.

    One that cannot be evaluated, such as one on an absent column, fails.
    """
    if not expectations:
        return []
    # Great Expectations cannot compare, sort or match the values of a Categorical.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
    with _quiet():
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        built = [_build(expectation, place, frame) for place, expectation in enumerate(expectations)]
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("whybox").add_dataframe_asset("table")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        results = batch.validate(gx.ExpectationSuite(name="whybox", expectations=built), result_format="BASIC").results
    by_place = {result.expectation_config.meta["place"]: result for result in results}
    return [_outcome(expectation, by_place[place], frame, private) for place, expectation in enumerate(expectations)]


@contextmanager
def _quiet() -> Iterator[None]:
    """Great Expectations logs a traceback for what it also reports in the result."""
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _build(expectation: Expectation, place: int, frame: pd.DataFrame) -> Any:
    import great_expectations.expectations as gxe
    from great_expectations.compatibility.pydantic import ValidationError

    classes = [getattr(gxe, name) for name in dir(gxe) if name.startswith("Expect") and name != "Expectation"]
    types = {name: found for found in classes for name in (found.expectation_type, found.__name__)}
    if expectation.type not in types:
        raise InputError(f"There is no expectation {expectation.type!r}. {suggest(expectation.type, types)}")
    kind, arguments = types[expectation.type], expectation.arguments
    for key in arguments:
        if key not in kind.__fields__:
            raise InputError(f"{expectation.type} has no argument {key!r}. {suggest(key, kind.__fields__)}")
    values = frame.get(arguments["column"]) if isinstance(arguments.get("column"), str) else None
    if values is not None:
        arguments = _as_cleaned(arguments, values)
    try:
        return kind(**arguments | {"meta": {"place": place}})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"In {expectation.type}, {problem['loc'][0]}: {problem['msg']}.") from None


def _as_cleaned(arguments: dict[str, Any], values: pd.Series) -> dict[str, Any]:
    """Values from YAML in the column's own type: Yes and 01 as its labels, and days as timestamps."""
    arguments = dict(arguments)
    has_set = isinstance(arguments.get("value_set"), list | tuple)
    if values.dtype == "str" and has_set:
        labels = sorted(values.dropna().unique())
        given = arguments["value_set"]
        arguments["value_set"] = [
            one if isinstance(one, str) else label for one, label in zip(given, meant(given, labels), strict=True)
        ]
    if values.dtype.kind == "M":
        arguments |= {key: _moment(arguments[key]) for key in arguments.keys() & {"min_value", "max_value"}}
        arguments |= {"value_set": list(map(_moment, arguments["value_set"]))} if has_set else {}
    return arguments


def _moment(value: Any) -> Any:
    moment = pd.to_datetime(str(value), format="ISO8601", errors="coerce")
    return value if pd.isna(moment) else moment.to_pydatetime()


def _outcome(expectation: Expectation, result: Any, frame: pd.DataFrame, private: Collection[str]) -> Outcome:
    columns, details = _columns(expectation), result.result or {}
    secret = any(name in private for name in columns)
    # A set of allowed ids is as telling as the ids themselves.
    shown = {
        key: "..." if secret and key in ("value_set", "value_pairs_set") else value
        for key, value in expectation.arguments.items()
        if key not in _COLUMN_ARGUMENTS or not columns
    }
    arguments = ", ".join(f"{key}={_short(value)}" for key, value in shown.items())
    outcome = Outcome(expectation.type, columns, arguments, bool(result.success), expectation.severity)
    if absent := [name for name in columns if name not in frame]:
        return replace(outcome, passed=False, observed=f"there is no column {listed(absent)}")
    about_missing = "null" in expectation.type.lower()
    unchecked = details.get("element_count") == (0 if about_missing else details.get("missing_count", -1))
    if outcome.passed and unchecked:
        return replace(outcome, observed=NOTHING_CHECKED, unexpected=0, unexpected_share=0.0)
    if "unexpected_count" in details:
        count, share = int(details["unexpected_count"]), (details.get("unexpected_percent") or 0) / 100
        examples = (
            () if secret or about_missing else dict.fromkeys(map(_short, details.get("partial_unexpected_list", ())))
        )
        observed = f"{count:,} unexpected row(s), {share:.1%}"
        return replace(
            outcome,
            observed=observed,
            unexpected=count,
            unexpected_share=share,
            examples=tuple(examples)[:_MAX_EXAMPLES],
        )
    if "observed_value" in details:
        return replace(outcome, observed="not shown" if secret else f"observed {_short(details['observed_value'])}")
    if not outcome.passed:
        reports = [result.exception_info, *result.exception_info.values()]
        causes = [
            report["exception_message"]
            for report in reports
            if hasattr(report, "get") and report.get("exception_message")
        ]
        cause = "" if secret or not causes else f" ({_short(causes[0])})"
        return replace(outcome, observed=f"it could not be evaluated{cause}" if causes else "not met")
    return outcome


def _short(value: object) -> str:
    return shortened(f"{value:.10g}" if isinstance(value, float) else str(value), 120)
