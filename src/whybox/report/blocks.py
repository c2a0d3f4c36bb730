"""The pieces that the report is made of. templates/blocks.html has a macro for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from whybox.core.result import Result
from whybox.report.charts import charts_of
from whybox.report.charts.fitting import fitted
from whybox.report.charts.registry import Spec


@dataclass(frozen=True)
class Text:
    text: str
    soft: bool = False


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Figure:
    specification: Spec  # without the theme, which the page holds once
    reading: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str  # a class of report.css


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str | Badge]]
    numbers: Sequence[str] = ()  # the headings of the columns to align right
    title: str = ""
    note: str = ""
    wide: bool = True  # or as narrow as a chart, beside which it then stands

    def without_blank_columns(self) -> Table:
        kept = [at for at in range(len(self.head)) if any(row[at] for row in self.rows)]
        return replace(self, head=[self.head[at] for at in kept], rows=[[row[at] for at in kept] for row in self.rows])


@dataclass(frozen=True)
class Fold:
    """Closed on the screen, and open in print."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Picker:
    """One choice at a time on the screen, and all of them in print."""

    label: str
    choices: Mapping[str, Sequence[Block]]


Block = Text | Code | Figure | Table | Fold | Picker


@dataclass(frozen=True)
class Section:
    label: str  # one word, for the navigation
    title: str
    blocks: Sequence[Block]


def figures(result: Result | None, notes: bool = True, most: int | None = None, **options: str) -> list[Block]:
    """Every chart of a result, the default first. That one carries the result's notes."""
    if result is None:
        return []
    charts = enumerate(list(charts_of(result).values())[:most])
    return [
        Figure(fitted(chart.draw(result, **options), True), chart.reading, result.notes if notes and not at else ())
        for at, chart in charts
    ]


def fold(title: str, *blocks: Block) -> list[Block]:
    return [Fold(title, blocks)] if blocks else []


def picker(label: str, choices: Mapping[str, Sequence[Block]]) -> list[Block]:
    return [Picker(label, choices)] if choices else []
