"""Drawing the rows to train on from a table over the memory budget.

A pilot shows how the columns are written, a census counts the classes and periods, and then each row is drawn by a
hash of its key. So the same rows are drawn in any order, and as the table grows its sample only loses old rows.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data.building import Cells, build, keyed_constants
from whybox.data.census import Census, Rates, Strata, added_counts
from whybox.data.cleaning import clean
from whybox.data.dataset import Column, Dataset, Schema
from whybox.data.hashing import hash_cells, hash_rows, mix, uniform
from whybox.data.limits import rows_within
from whybox.data.partitions import Block
from whybox.data.reading import read_table, rename_to, stacked_blocks
from whybox.data.request import Request
from whybox.data.roles import Roles
from whybox.data.scanning import Scan, Spread, chained
from whybox.data.settings import DataSettings
from whybox.data.sources import describe
from whybox.data.timeline import Calendar, window_start

PILOT_PARTITIONS, PILOT_CELLS, PILOT_ROWS = 5, 4_000_000, 100_000
MAX_RECURRING = 0.02  # of a block's rows. Past it the table has so few distinct rows that a sample would lack most

log = logging.getLogger("whybox")


@dataclass(frozen=True, eq=False)
class Sampled:
    """How a sample was drawn."""

    scan: Scan
    census: Census
    rates: Rates
    timed_as: Schema | None
    test_rows: pd.DataFrame | None  # the test file, which is never sampled


@dataclass(frozen=True, eq=False)
class _Draw:
    strata: Strata
    rates: Rates
    since: float
    keyed: dict[str, Column]
    id: str | None

    def __call__(self, block: Block) -> list[tuple[Block, pd.DataFrame]]:
        needed = list(dict.fromkeys([*self.strata.columns, *self.keyed, *filter(None, [self.id])]))
        rows = rename_to(block.rows, needed).reindex(columns=needed)
        stratum, strata = self.strata.of(rows)
        rates, draws = self.rates.of(strata, self.since)[stratum], self._draws(rows)
        drawn = draws < rates
        origin = {"weight": self.rates.base / rates[drawn], "is_extra": draws[drawn] >= self.rates.base}
        return [(replace(block, rows=block.rows[drawn]), pd.DataFrame({"position": rows.index[drawn], **origin}))]

    def _draws(self, rows: pd.DataFrame) -> np.ndarray:
        keys = hash_cells(rows[self.id], "") if self.id else np.zeros(len(rows), np.uint64)
        if not keys.all():
            # Numbers and dates have several spellings. Levels are hashed as they are, since the pilot lacks some.
            rules = {
                name: column.rule() for name, column in self.keyed.items() if column.kind in ("numeric", "datetime")
            }
            cells = pd.concat([rows.drop(columns=list(rules)), clean(rows, rules, strict=False)], axis=1)
            keys = np.where(keys == 0, hash_rows(cells, self.keyed), keys)
        # Rows that share a key would come all or none, so they are drawn by their place in the source.
        recurs = pd.Series(keys).duplicated(keep=False).to_numpy()
        by_place = recurs | (recurs.mean() > MAX_RECURRING)
        return uniform(np.where(by_place, mix(rows.index.to_numpy(np.uint64)), keys), "training sample")


def sample(
    settings: DataSettings,
    request: Request,
    columns: int,
    trained: Schema | None,
    champion: Schema | None,
    spread: Spread,
) -> tuple[Cells, Sampled]:
    assert settings.data is not None
    source, test, test_origin = describe(settings.data), None, []
    if settings.split.test_data:
        test = read_table(settings.split.test_data, replace(request, memory_gb=settings.memory_gb / 2))
        test_origin = [pd.DataFrame({"position": np.concatenate(request.positions), "weight": 1.0, "is_extra": False})]
    log.info("Scanning %s, which does not fit in %g GB", source, settings.memory_gb)
    scan = Scan(settings.data, request, columns, spread)
    pilot = _pilot(scan, settings, trained, champion)
    schema, time = pilot.schema, pilot.schema.time
    roles = Roles.of(
        settings, schema.target, [name for name in schema.columns if name not in settings.derive], source, trained
    )

    step = 1.0
    if time and not time.is_date and pilot.times is not None:
        step = Calendar.of(pilot.times[~np.isnan(pilot.times)], False).step
    strata = Strata(schema, roles.weights, step)
    counts = scan.reduce(strata.count, added_counts, strata.columns)
    assert counts is not None
    census = Census(counts)
    if settings.window:
        census = Census(counts, window_start(census.times(), time, settings.window, source))
    size = rows_within(settings.memory_gb, len(schema.columns)) - (0 if test is None else len(test))
    rates = census.rates(size, bool(time and time.is_date))

    keyed = schema.inputs | {name: schema.columns[name] for name in keyed_constants(pilot, roles)}
    between = (time.names[0], census.since, np.inf) if time and len(time.names) == 1 else None
    drawn = scan.reduce(_Draw(strata, rates, census.since, keyed, roles.id), chained, between=between)
    assert drawn
    blocks, origins = map(list, zip(*drawn, strict=True))
    del drawn
    tables = [stacked_blocks(settings.data, blocks), *([] if test is None else [test])]
    origin = pd.concat([*origins, *test_origin], ignore_index=True)
    cells = Cells.of(settings, tables, origin if len(rates.rare) else origin[["position"]], request)
    sampled = Sampled(scan, census, rates, schema if time else None, test)
    return replace(cells, sampled_from=census.source_rows), sampled


def _pilot(scan: Scan, settings: DataSettings, trained: Schema | None, champion: Schema | None) -> Dataset:
    """Rows from all over a few partitions, which lie evenly from the first to the last."""
    assert settings.data is not None
    places = np.unique(np.linspace(0, len(scan.parts) - 1, PILOT_PARTITIONS).round().astype(int))
    size = min(PILOT_ROWS, PILOT_CELLS // scan.width)
    found = scan.reduce(partial(_lowest, size), partial(_lowest_of, size), parts=[scan.parts[at] for at in places])
    if not found:
        raise InputError(f"{describe(settings.data)} has a header but no rows.")
    positions = pd.DataFrame({"position": np.concatenate([block.rows.index for block in found])})
    # It may lack a rare class.
    lenient = {"positive_class": None, "expectations": (), "segments": ()}
    settings = settings.model_copy(update=lenient | {"split": settings.split.model_copy(update={"test_data": None})})
    assert settings.data is not None
    cells = Cells.of(settings, [stacked_blocks(settings.data, found)], positions, replace(scan.request, findings=[]))
    return build(replace(cells, sampled_from=int(positions["position"].max()) + 1), settings, trained, champion)


def _lowest(size: int, block: Block) -> list[Block]:
    return _lowest_of(size, [[block]])


def _lowest_of(size: int, parts: Sequence[list[Block]]) -> list[Block]:
    """The rows whose positions have the lowest hashes."""
    blocks = chained(parts)
    draws = [mix(block.rows.index.to_numpy(np.uint64)) for block in blocks]
    cut = np.sort(np.concatenate(draws))[:size][-1]
    return [replace(block, rows=block.rows[own <= cut]) for block, own in zip(blocks, draws, strict=True)]
