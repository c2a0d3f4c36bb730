"""The config's expectations on the source's rows, also where those do not fit in memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import pandas as pd

from whybox.core.errors import InputError
from whybox.data.cells import with_pandas_dtype
from whybox.data.cleaning import find_columns
from whybox.data.dataset import Column, Dataset, WholeTable
from whybox.data.expectations import Outcome, columns_of, for_table, run_expectations
from whybox.data.limits import CELL_BYTES
from whybox.data.reading import stack
from whybox.data.scanning import chained
from whybox.data.settings import DataSettings, Expectation

# These go by a type's name in lower case, without underscores.
# Those about text see a date or an amount with a unit as it is written, as they would in pandas.
_ABOUT_TEXT = re.compile("regex|likepattern|lengths|strftime|parseable|json|oftype|typelist")
_ABOUT_COLUMNS = re.compile("tablecolumn|columntoexist|oftype|typelist")
_ABOUT_EACH_ROW = re.compile(
    "(?!.*(tobeunique$|creasing|zscores))expect(columnvalue|columnpair|multicolumn|selectcolumn)"
)
_ABOUT_SHAPE = re.compile("mean|median|quantile|stdev|kldivergence|mostcommon|proportionofnonnull|zscores")


@dataclass(frozen=True)
class _Checker:
    columns: dict[str, Column]  # by the source's names
    text_columns: frozenset[str]
    private: list[str]

    def needs(self, expectations: Sequence[Expectation]) -> list[str]:
        if any(not columns_of(one) or "row_condition" in one.arguments for one in expectations):
            return list(self.columns)
        return list(dict.fromkeys(name for one in expectations for name in columns_of(one)))

    def __call__(self, expectations: Sequence[Expectation], cells: pd.DataFrame) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        for about_text in (False, True):
            if chosen := {at: one for at, one in enumerate(expectations) if _is(_ABOUT_TEXT, one) == about_text}:
                table = {
                    name: with_pandas_dtype(
                        cells[name], self.columns[name], name in self.text_columns, parse=not about_text
                    )
                    for name in self.needs(list(chosen.values()))
                }
                found = run_expectations(pd.DataFrame(table, copy=False), list(chosen.values()), self.private)
                outcomes |= dict(zip(chosen, found, strict=True))
        return [outcomes[at] for at in range(len(expectations))]


def own_outcomes(dataset: Dataset, settings: DataSettings) -> list[Outcome]:
    source = dataset.source_table
    if source is None:
        return []
    names, ours = list(source.cells), list(dataset.schema.columns)
    own = [for_table(expectation, names, dataset.source) for expectation in settings.expectations]
    columns = {name: dataset.schema.columns[ours[place]] for name, place in find_columns(ours, names).items()}
    private = [name for name in names if columns[name].left_out or not settings.store_rows]
    check = _Checker(columns, source.text_columns, private)
    if dataset.whole is None:
        return check(own, source.cells)
    # This also refuses a mistake in the config before the source is read again.
    outcomes = dict(enumerate(check(own, source.cells)))
    by_row = {at: one for at, one in enumerate(own) if _is(_ABOUT_EACH_ROW, one) and not _is(_ABOUT_COLUMNS, one)}
    for at, one in enumerate(own):
        if at not in by_row and not _is(_ABOUT_COLUMNS, one):
            outcomes[at] = _of_all_rows(one, outcomes[at], dataset.whole, check, settings.memory_gb)
    if chosen := list(by_row.values()):
        found = dataset.whole.reduce_cells(partial(check, chosen), partial(_added, chosen), check.needs(chosen))
        outcomes |= dict(zip(by_row, found or (), strict=True))
    return list(outcomes.values())


def _is(about: re.Pattern[str], expectation: Expectation) -> bool:
    return bool(about.search(expectation.type.lower().replace("_", "")))


def _added(expectations: Sequence[Expectation], batches: Sequence[list[Outcome]]) -> list[Outcome]:
    """Each expectation's unexpected rows over all batches, to which its `mostly` then applies."""
    found = []
    for expectation, own in zip(expectations, zip(*batches, strict=True), strict=True):
        checked = sum(one.checked or 0 for one in own)
        if uncounted := [one for one in own if one.unexpected is None]:  # it could not be evaluated
            found.append(uncounted[0])
        elif not checked:
            found.append(own[0])
        else:
            unexpected = sum(one.unexpected or 0 for one in own)
            outcome = own[0].counting(unexpected, checked, chain.from_iterable(one.examples for one in own))
            mostly = expectation.arguments.get("mostly", 1)
            found.append(replace(outcome, passed=(checked - unexpected) / checked >= mostly))
    return found


def _of_all_rows(one: Expectation, of_sample: Outcome, whole: WholeTable, check: _Checker, memory_gb: float) -> Outcome:
    """An expectation about a figure of all rows, which cannot be added up over batches."""
    if "tablerowcount" in one.type.lower().replace("_", "") and "row_condition" not in one.arguments:
        return run_expectations(pd.DataFrame(index=pd.RangeIndex(whole.source_rows)), [one])[0]
    needed = check.needs([one])
    if (gigabytes := whole.source_rows * len(needed) * CELL_BYTES / 1e9) <= memory_gb:
        return check([one], stack(whole.reduce_cells(_listed, chained, needed) or []))[0]
    if _is(_ABOUT_SHAPE, one):
        return replace(of_sample, observed=f"{of_sample.observed}, in the sample")
    raise InputError(
        f"{one.type} needs all {whole.source_rows:,} rows at once, and a sample would give a wrong answer. Raise "
        f"`memory_gb` to {gigabytes + 0.05:.1f}, or use an expectation about each row, such as "
        "expect_column_values_to_be_between."
    )


def _listed(cells: pd.DataFrame) -> list[pd.DataFrame]:
    return [cells]
