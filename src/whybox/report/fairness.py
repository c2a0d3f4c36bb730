"""The report's section on fairness."""

import math

import pandas as pd

from whybox.core.formatting import joined, number
from whybox.explain.fairness.figures import RATIO, Fairness
from whybox.explain.fairness.parts import GapParts
from whybox.report.blocks import Block, Table, Text, figures, fold, picker
from whybox.report.sentences import quoted, result_of
from whybox.storage.record import Record

MAX_GAP_CHARTS = 6  # for one column
MAIN_PART = 0.1  # of the gap; a feature that carries less is not named in the sentence
LIMITS = (
    "These figures take the recorded outcomes as true, so they cannot show a bias in those, or in who is in the data. "
    "They do not say whether a gap is justified, or whether any one person was treated fairly. Where actual rates "
    "differ, no useful model can make all of them equal."
)


def fairness_blocks(record: Record) -> list[Block]:
    found, parts = result_of(record, "fairness", Fairness), result_of(record, "gap_parts", GapParts)
    if found is None:
        return []
    gaps = found.gaps()
    choices = {
        column: _column(record, found, gaps[gaps["column"] == column], parts, column)
        for column in found.table["column"].unique()
    }
    shown = picker("Pick a column", choices) if len(choices) > 1 else next(iter(choices.values()))
    return [*shown, Text(LIMITS, soft=True)]


def _column(record: Record, found: Fairness, gaps: pd.DataFrame, parts: GapParts | None, column: str) -> list[Block]:
    split = pd.DataFrame(columns=["segment"]) if parts is None else parts.table[parts.table["column"] == column]
    clearest = split["segment"].unique()[:MAX_GAP_CHARTS]
    charts = [figures(parts, not at, column=column, segment=name)[0] for at, name in enumerate(clearest)]
    sentences = [_carriers(split[split["segment"] == name]) for name in clearest[:1]]
    if column not in record.schema.features:
        sentences.append(f"The model does not use {quoted(column)}, so any gap comes through other columns.")
    return [
        *([Text(" ".join(sentences))] if sentences else []),
        *figures(found, column=column),
        *charts[:1],
        *([_gaps(found, gaps)] if len(gaps) else []),
        *fold("Each segment in numbers", _segments(found, column)),
        *fold("What carries the other gaps", *charts[1:]),
    ]


def _carriers(parts: pd.DataFrame) -> str:
    first = parts.iloc[0]
    main = parts[parts["part"] * first.gap > MAIN_PART * first.gap**2].head(3)
    named = joined(f"{quoted(line.feature)} ({number(line.part, 2, signed=True)})" for line in main.itertuples())
    return (
        f"The mean prediction for {quoted(first.segment)} differs by {number(first.gap, 2, signed=True)} from that "
        f"for {quoted(first.reference)}." + (f" The largest parts of that come from {named}." if named else "")
    )


def _interval(low: float, high: float) -> str:
    return f"{number(low, 2)} to {number(high, 2)}" if math.isfinite(high) else f"{number(low, 2)} or more"


def _gaps(found: Fairness, gaps: pd.DataFrame) -> Table:
    rows = [
        [
            found.label(RATIO).capitalize() if line.figure == RATIO else f"Gap in {found.label(line.figure)}",
            number(line.value),
            _interval(line.low, line.high),
            line.lower,
            line.higher,
        ]
        for line in gaps.itertuples()
    ]
    head = ("Figure", "Value", "95% interval", "Lowest", "Highest")
    note = "Small segments lie far apart by chance. Trust a gap only as far as its interval does."
    return Table(head, rows, head[1:3], "The segments that lie furthest apart", note)


def _segments(found: Fairness, column: str) -> Table:
    table = found.table[found.table["column"] == column]
    shown, rows = list(table["figure"].unique()), []
    for segment, part in table.groupby("segment", sort=False):
        cells = {line.figure: number(line.value) for line in part.itertuples()}
        rows.append([str(segment), f"{part['rows'].max():,}", *(cells.get(one, "–") for one in shown)])
    head = ("Segment", "Rows", *(found.label(figure).capitalize() for figure in shown))
    return Table(head, rows, head[1:])
