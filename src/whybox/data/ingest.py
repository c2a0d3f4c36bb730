"""From a source and the config to a Dataset: all its rows, or a sample of those that do not fit in memory."""

from dataclasses import replace

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data import table_findings
from whybox.data.building import Cells, build
from whybox.data.dataset import Dataset, Schema
from whybox.data.limits import OverBudget
from whybox.data.reading import read_tables
from whybox.data.request import Request
from whybox.data.sampling import Sampled, sample
from whybox.data.scanning import Spread, one_by_one
from whybox.data.settings import DataSettings
from whybox.data.sources import SourceUnavailable
from whybox.data.timeline import window_start
from whybox.data.whole_table import with_whole_table

__all__ = ["SourceUnavailable", "ingest", "read_cells"]


def ingest(
    settings: DataSettings, trained: Schema | None = None, champion: Schema | None = None, spread: Spread = one_by_one
) -> Dataset:
    """Read, clean and key the data. The rows come back in the order of their keys.

    With `trained`, the columns that it knows keep their kinds, formats and classes, and its features must be there.
    With `champion`, its kinds are only defaults, since a new model will be trained. `spread` runs the jobs that read
    a table over the memory budget.
    """
    target = settings.target or (trained.target if trained else None)
    if target is None:
        raise InputError("No target is named. Pass `--target COLUMN`, or set `target` in the config.")
    request = Request(settings.read, expected=(target,), verbatim=(target, *_labelled(settings, trained or champion)))
    cells, sampled = read_cells(settings, request, trained, champion, spread)
    if sampled is None:
        return _windowed(build(cells, settings, trained, champion), settings.window)
    return with_whole_table(build(cells, settings, trained, champion, sampled.timed_as), sampled, settings, trained)


def read_cells(
    settings: DataSettings,
    request: Request,
    trained: Schema | None = None,
    champion: Schema | None = None,
    spread: Spread = one_by_one,
) -> tuple[Cells, Sampled | None]:
    """All rows as they are written, or else a sample and how it was drawn. `request` expects the target."""
    if settings.data is None:
        raise InputError("No data is named. Pass a file, or set `data` in the config.")
    try:
        # Read together, so that a column is text in both or in neither.
        sources = [settings.data, *filter(None, [settings.split.test_data])]
        tables = read_tables(sources, replace(request, memory_gb=settings.memory_gb))
    except OverBudget as error:
        columns = error.columns
        request.findings.clear()
    else:
        return Cells.of(settings, tables, pd.DataFrame({"position": np.concatenate(request.positions)}), request), None
    # Out here, the rows read so far have been let go.
    return sample(settings, request, columns, trained, champion, spread)


def _windowed(dataset: Dataset, window: str | None) -> Dataset:
    if window is None:
        return dataset
    first = window_start(dataset.times, dataset.schema.time, window, dataset.source)
    assert dataset.times is not None
    if (kept := dataset.times >= first).all():
        return dataset
    finding = table_findings.rows_outside_window(dataset.schema, int((~kept).sum()), len(kept))
    return replace(dataset.take(kept), findings=(*dataset.findings, finding))


def _labelled(settings: DataSettings, known: Schema | None) -> list[str]:
    """The columns that are known to hold labels, whose spelling matters even where it looks like a number."""
    given = [name for name, column in settings.columns.items() if column.order or column.kind not in (None, "numeric")]
    before = [name for name, column in (known.columns | known.sources).items() if column.levels] if known else []
    return [*given, *before, *filter(None, (settings.id, settings.split.group, settings.split.fold))]
