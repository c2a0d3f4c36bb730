"""A table as a version takes it, with each row's time. Its summaries cover all rows, also where it is a sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from whybox.audit.history import History
from whybox.audit.summarising import Summariser, Tally
from whybox.data.cleaning import find_levels
from whybox.data.dataset import Dataset, Schema, WholeTable
from whybox.data.timeline import Calendar

type Span = tuple[Calendar, float, float]


@dataclass(frozen=True, eq=False)
class AllRows:
    """The rows that a sample stands for: those of the whole table that lie in every one of the spans."""

    table: WholeTable
    schema: Schema
    spans: tuple[Span, ...] = ()

    def tally(self, summariser: Summariser) -> Tally:
        # A moment is the start of its day or period, so only where it is a day does it bound the times from above.
        low = max((after for _, after, _ in self.spans), default=-np.inf)
        high = min((until + 1 for calendar, _, until in self.spans if calendar.is_daily), default=np.inf)
        tally = partial(_tally, summariser, self.schema, self.spans)
        found = self.table.reduce(tally, Tally.added, also=list(self.schema.inputs), between=(low, high))
        assert found, "the sample's rows are among these"
        return found


def _tally(summariser: Summariser, schema: Schema, spans: tuple[Span, ...], batch: Dataset) -> Tally | None:
    rows = timed_rows(batch, schema)
    for span in spans:
        rows = rows.between(*span)
    return summariser.tally(rows.table, rows.times) if len(rows.table) else None


@dataclass(frozen=True, eq=False)
class TimedRows:
    """Features and target in a version's terms, with each row's time where that is known."""

    table: pd.DataFrame
    times: np.ndarray | None
    unlabelled: np.ndarray  # the times of further rows, which lack the target
    unlabelled_counts: np.ndarray | None = None  # how many rows each of those stands for; by default one
    all_rows: AllRows | None = None  # where the table is a sample

    @property
    def unlabelled_rows(self) -> int:
        return len(self.unlabelled) if self.unlabelled_counts is None else int(self.unlabelled_counts.sum())

    def where(self, rows: np.ndarray, unlabelled: np.ndarray | slice = slice(0)) -> TimedRows:
        """These rows, which stand only for themselves."""
        return TimedRows(
            self.table if rows.all() else self.table[rows],
            None if self.times is None else self.times[rows],
            self.unlabelled[unlabelled],
            None if self.unlabelled_counts is None else self.unlabelled_counts[unlabelled],
        )

    def between(self, calendar: Calendar, after: float, until: float = np.inf) -> TimedRows:
        """The rows that are later than one day or period, and no later than another."""
        assert self.times is not None

        def within(times: np.ndarray) -> np.ndarray:
            moments = calendar.moments(np.nan_to_num(times))
            return ~np.isnan(times) & (moments > after) & (moments <= until)

        all_rows = self.all_rows and replace(self.all_rows, spans=(*self.all_rows.spans, (calendar, after, until)))
        return replace(self.where(within(self.times), within(self.unlabelled)), all_rows=all_rows)

    def summarised(self, summariser: Summariser, content: np.ndarray | None = None) -> History:
        """`content` is a hash of each row, if that is at hand."""
        if self.all_rows:
            history = summariser.history(self.all_rows.tally(summariser.guided_by(self.table, self.times)))
        else:
            history = summariser.history(summariser.tally(self.table, self.times, content))
        if history.calendar is None:
            return replace(history, unlabelled=self.unlabelled_rows * history.rows / history.rows.sum())
        # Later periods whose rows all lack the target count with the last.
        places = np.searchsorted(history.periods, history.calendar.periods(self.unlabelled), "right")
        unlabelled = np.bincount(places, self.unlabelled_counts, len(history.periods) + 1)[1:]
        return replace(history, unlabelled=unlabelled.astype(float))


def timed_rows(data: Dataset, schema: Schema) -> TimedRows:
    """The data as a version with this schema takes it."""
    X = data.X if schema.columns is data.schema.columns else data.features_for(schema)
    table, unlabelled = with_target(X, target_for(data.y, data.schema, schema), schema), data.unlabelled
    all_rows = AllRows(data.whole, schema) if data.whole else None
    return TimedRows(table, data.times, unlabelled.times, unlabelled.counts, all_rows)


def class_positions(wanted: Schema, among: Schema) -> np.ndarray:
    """Where each class of one schema stands in another, or -1."""
    return np.array(find_levels(wanted.class_names, among.class_names), dtype=np.intp)


def target_for(y: np.ndarray, own: Schema, other: Schema) -> np.ndarray:
    """The target as another version knows it, in floats: NaN for a class or a task that it does not have."""
    if bool(other.classes) != bool(own.classes):
        return np.full(len(y), np.nan)
    if not other.classes:
        return y
    positions = class_positions(own, other)[y]
    return np.where(positions < 0, np.nan, positions)


def with_target(X: pd.DataFrame, y: np.ndarray, schema: Schema) -> pd.DataFrame:
    codes = np.nan_to_num(y, nan=-1).astype(int) if schema.classes else None
    target = y if codes is None else pd.Categorical.from_codes(codes, schema.class_names)
    return pd.concat([X, pd.Series(target, X.index, name=schema.target)], axis=1)
