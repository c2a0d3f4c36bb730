"""Counting a large table's rows by class and time, and from that the share of each that its sample takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data.cleaning import PANDAS_NA, clean_column, distinct_text, read_numbers, token
from whybox.data.dataset import Schema
from whybox.data.limits import MAX_CLASSES
from whybox.data.partitions import Block
from whybox.data.timeline import Calendar, plausible_times, times_of

UNLABELLED, WEIGHTLESS, AMOUNT = "\0unlabelled", "\0weightless", "\0amount"  # labels that no class has
NO_TIME = -np.inf
CLASS_SHARE = 0.1  # of the sample: what the classes get at least, in equal parts
PERIOD_SHARE, PERIOD_ROWS = 0.01, (10, 1000)  # the same for the periods, and the bounds of what each gets at least
_STANDING_TIMES = 200_000


@dataclass(frozen=True)
class Strata:
    """Reads each row's class and moment, as the first few rows have shown them to be written."""

    schema: Schema
    weights: str | None
    step: float  # the width of a moment; 0 where each time is one

    @property
    def columns(self) -> list[str]:
        times = self.schema.time.names if self.schema.time else ()
        return list(dict.fromkeys([self.schema.target, *times, *filter(None, [self.weights])]))

    def of(self, rows: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        """Each row's stratum, and the label, moment and rows of those."""
        schema, column = self.schema, self.schema.columns[self.schema.target]
        if schema.classes:
            codes, text = distinct_text(rows[schema.target])
            missing = PANDAS_NA.union(column.markers).difference(schema.class_names)
            label, labels = codes + 2, [WEIGHTLESS, UNLABELLED]
            labels += [UNLABELLED if word in missing else word for word in map(token, text[: 2 * MAX_CLASSES])]
            if len(text) > 2 * MAX_CLASSES:
                raise InputError(
                    f"The target {schema.target!r} has over {MAX_CLASSES} classes. If it holds amounts, set "
                    "`task: regression`."
                )
        else:
            amounts = clean_column(rows[schema.target], schema.target, column.rule(), strict=False)
            label, labels = 2 - np.isnan(amounts), [WEIGHTLESS, UNLABELLED, AMOUNT]
        if self.weights:
            label[read_numbers(rows[self.weights], schema.columns[self.weights].rule())[0] == 0] = 0
        times = times_of(rows, schema.time, schema.columns) if schema.time else np.full(len(rows), np.nan)
        times = np.floor(times / self.step) * self.step if self.step else times
        moment, moments = pd.factorize(np.where(np.isnan(times), NO_TIME, times))
        stratum, cells = pd.factorize(moment * len(labels) + label)
        found = {"label": np.array(labels, object)[cells % len(labels)], "moment": moments[cells // len(labels)]}
        return stratum, pd.DataFrame(found | {"rows": np.bincount(stratum)})

    def count(self, block: Block) -> pd.DataFrame:
        return self.of(block.rows)[1]


def added_counts(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(["label", "moment"], as_index=False).sum()


@dataclass(frozen=True, eq=False)
class Census:
    counts: pd.DataFrame  # label, moment and rows
    since: float = NO_TIME  # the window's first moment

    @property
    def source_rows(self) -> int:
        return int(self.counts["rows"].sum())

    def labelled_as(self, label: str) -> pd.DataFrame:
        return self.counts[self.counts["label"] == label]

    @cached_property
    def usable(self) -> pd.DataFrame:
        """The counts of the rows that have a label and a weight, and lie within the window."""
        return self.counts[~self.counts["label"].isin([UNLABELLED, WEIGHTLESS]) & (self.counts["moment"] >= self.since)]

    def times(self) -> np.ndarray:
        """A few times that stand for those of all usable rows. Every moment is among them."""
        rows = self.usable[self.usable["moment"] > NO_TIME].groupby("moment")["rows"].sum()
        return rows.index.to_numpy().repeat(np.ceil(rows * min(1, _STANDING_TIMES / max(rows.sum(), 1))).astype(int))

    def rates(self, size: int, is_date: bool) -> Rates:
        """For a sample of about that size."""
        strata = self.usable
        groups = [(strata["label"], CLASS_SHARE * size / strata["label"].nunique())]
        if len(times := self.times()):
            low, high = plausible_times(times)
            times, moments = times[(times >= low) & (times <= high)], strata["moment"].to_numpy()
            periods = Calendar.of(times, is_date).periods(moments.clip(low, high))
            # The last moment counts as a period of its own, since the audit asks how far the table reaches.
            period = pd.Series(np.where(moments == times[-1], np.inf, periods), strata.index)
            groups.append((period, np.clip(PERIOD_SHARE * size / period.nunique(), *PERIOD_ROWS)))
        rows = strata["rows"].to_numpy()
        least = np.max([floor / strata["rows"].groupby(by).transform("sum") for by, floor in groups], axis=0).clip(
            max=1
        )
        base = min(1.0, size / rows.sum())
        for _ in range(20 if base < 1 else 0):  # the rare rows' extra places come out of the others'
            base = max(base * size / (np.maximum(least, base) @ rows), size / rows.sum() / 2)
        return Rates(base, strata[["label", "moment"]].assign(rate=least)[least > base])


@dataclass(frozen=True, eq=False)
class Rates:
    base: float
    rare: pd.DataFrame  # the label, moment and rate of the strata whose rate is higher

    def of(self, strata: pd.DataFrame, since: float) -> np.ndarray:
        rates = strata.merge(self.rare, how="left", on=["label", "moment"])["rate"].fillna(self.base)
        return np.where(strata["label"].isin([UNLABELLED, WEIGHTLESS]) | (strata["moment"] < since), 0, rates)
