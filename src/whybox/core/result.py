"""The base of everything that whybox computes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    import altair


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(ABC):
    """A frozen answer that records how it was obtained.

    Results are stored with a model version under their `@stored` tag, field by field. A field may hold None, a bool,
    a number, text, a NumPy array, a DataFrame, another frozen dataclass, or a tuple or str-keyed dict of these.
    """

    method: str  # what was computed, and by which path
    scale: str  # the unit of the numbers: "probability", "log-odds", "drop in ROC AUC", ...
    rows: int  # how many rows were used
    seed: int | None = None  # None where nothing was random
    notes: tuple[str, ...] = ()  # whatever was sampled, capped or skipped, in sentences

    @abstractmethod
    def frame(self) -> pd.DataFrame:
        """The numbers as one long table."""

    def plot(self, kind: str | None = None, **options: Any) -> altair.TopLevelMixin:
        """An Altair chart: it shows in a notebook, and `.save("x.png")` also writes SVG, PDF and HTML.

        A chart that lists features takes `max_display`, the most that it shows.
        """
        # Looked up by name, because the charts depend on the results and never the other way round.
        return import_module("whybox.report.charts").plot(self, kind, **options)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        """How a notebook shows it."""
        return import_module("whybox.report.notebook").bundle(self)

    @property
    def row_count(self) -> int:
        """`rows`, also for a result that has a table under that name."""
        return self.rows

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.method}, {self.scale}, {self.row_count:,} rows>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableResult(Result):
    """A result that holds its long table ready made."""

    table: pd.DataFrame

    def frame(self) -> pd.DataFrame:
        """A copy of the table, whose columns the class describes."""
        return self.table.copy()
