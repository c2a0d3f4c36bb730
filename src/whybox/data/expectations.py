"""Running expectations on one table with Great Expectations, and telling how each fared."""

import logging
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.findings import Severity
from whybox.core.formatting import shortened
from whybox.core.stored import stored
from whybox.data.labels import meant
from whybox.data.reading import find_column
from whybox.data.settings import Expectation

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
MAX_EXAMPLES = 5
NOTHING_CHECKED = "there was no value to check"
_ONE_AT_A_TIME = threading.Lock()  # Great Expectations keeps its context in a global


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
    checked: int | None = None  # the rows that `unexpected` is counted among

    def counting(self, unexpected: int, checked: int, examples: Iterable[str]) -> Outcome:
        share = unexpected / max(checked, 1)
        return replace(
            self,
            observed=f"{unexpected:,} unexpected row(s), {share:.1%}",
            unexpected=unexpected,
            unexpected_share=share,
            examples=tuple(dict.fromkeys(examples))[:MAX_EXAMPLES],
            checked=checked,
        )


def columns_of(expectation: Expectation) -> tuple[str, ...]:
    if expectation.type.startswith("expect_table") or expectation.type == "expect_column_to_exist":
        return ()
    given = [expectation.arguments[key] for key in _COLUMN_ARGUMENTS if key in expectation.arguments]
    return tuple(str(name) for names in given for name in (names if isinstance(names, list | tuple) else [names]))


def for_table(expectation: Expectation, names: list[str], source: str) -> Expectation:
    """With the table's spelling of its columns. A misspelt one is a mistake in the config, not in the data."""
    if not columns_of(expectation):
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
    with _ONE_AT_A_TIME, _quiet():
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
    columns, details = columns_of(expectation), result.result or {}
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
    checked = details.get("element_count")
    checked = None if checked is None else int(checked - (0 if about_missing else details.get("missing_count") or 0))
    if outcome.passed and checked == 0:
        return replace(outcome, observed=NOTHING_CHECKED, unexpected=0, unexpected_share=0.0, checked=0)
    if "unexpected_count" in details:
        examples = () if secret or about_missing else map(_short, details.get("partial_unexpected_list", ()))
        return outcome.counting(int(details["unexpected_count"]), checked or 0, examples)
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
