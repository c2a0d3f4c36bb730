"""Going through a source that does not fit in memory, as often as needed: a job for each partition."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from whybox.core.findings import Finding
from whybox.data.cleaning import find_columns
from whybox.data.files import File
from whybox.data.partitions import Block, partitions
from whybox.data.reading import all_blocks, rename_to
from whybox.data.request import Request
from whybox.data.settings import Source
from whybox.system.folders import process_folder

BLOCK_CELLS, MAX_BLOCK_ROWS = 5_000_000, 250_000
SPOOLED_BLOCKS = 4  # in a partition
ADDED_AT_ONCE = 4

# Runs jobs, and gives their results in order. They read these files of this machine.
type Spread = Callable[[Iterable[Callable[[], Any]], list[str]], Iterable[Any]]


def one_by_one(jobs: Iterable[Callable[[], Any]], local_files: list[str]) -> Iterator[Any]:
    return (job() for job in jobs)


class Readable(Protocol):
    def blocks(self, request: Request) -> Iterator[Block]: ...


@dataclass(frozen=True)
class Spooled:
    """Blocks that were read once, and put aside on this machine."""

    files: tuple[tuple[Path, Block], ...]  # each with its block, emptied

    def blocks(self, request: Request) -> Iterator[Block]:
        for path, block in self.files:
            names = list(block.rows)
            wanted = [names[at] for at in find_columns(names, request.columns or names).values()]
            yield replace(block, rows=pd.read_parquet(path, columns=wanted))


class Scan:
    """Not a dataclass, so that Prefect does not walk through it."""

    def __init__(self, source: Source, request: Request, width: int, spread: Spread) -> None:
        """Only Parquet is read where it lies. Any other format would be parsed anew in every pass, and a query could
        give other rows each time, so those are copied once to temporary files."""
        findings: list[Finding] = []
        found = partitions(source, replace(request, findings=findings))
        self.request, self.spread, self.parts = replace(request, may_hold_totals=False), spread, list[Readable](found)
        self.width = width
        self.local_files = [
            part.origin.path for part in found if isinstance(part.origin, File) and part.origin.is_local
        ]
        if all(part.kind == "parquet" for part in found):
            request.findings.extend(findings)
            # This tells the request how the source spells its columns, and which of them hold text.
            next(found[0].blocks(replace(self.request, block_rows=1000)))
        else:
            folder = Path(tempfile.mkdtemp(dir=process_folder()))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            in_blocks = replace(request, block_rows=_block_rows(width) // 2)  # until it is parsed, text takes more room
            (files,) = all_blocks([source], in_blocks, partial(_put_aside, folder))
            self.parts = [Spooled(some) for some in batched(files, SPOOLED_BLOCKS, strict=False)]
            self.local_files = [str(path) for path, _ in files]

    def reduce[Part](
        self,
        tally: Callable[[Block], Part | None],
        added: Callable[[Sequence[Part]], Part],
        columns: Sequence[str] | None = None,
        between: tuple[str, float, float] | None = None,
        parts: Sequence[Readable] | None = None,
    ) -> Part | None:
        """The sum of the blocks' tallies, in an order that does not depend on where they were made."""
        jobs = (partial(_reduced, read, tally, added) for read in self.readers(columns, between, parts))
        found = _sum(self.spread(jobs, self.local_files), added)
        pa.default_memory_pool().release_unused()  # or Arrow keeps it from the model libraries
        return found

    def readers(
        self,
        columns: Sequence[str] | None,
        between: tuple[str, float, float] | None,
        parts: Sequence[Readable] | None = None,
    ) -> list[Callable[[], Iterator[Block]]]:
        """For each partition, a function that gives its blocks and can be sent to a worker."""
        size = _block_rows(len(columns) if columns else self.width)
        request = replace(self.request, block_rows=size, columns=tuple(columns) if columns else None, between=between)
        return [partial(_blocks, part, request) for part in parts or self.parts]


def _block_rows(columns: int) -> int:
    return min(MAX_BLOCK_ROWS, max(1000, BLOCK_CELLS // columns))


def _blocks(part: Readable, request: Request) -> Iterator[Block]:
    names = request.columns
    for block in part.blocks(replace(request, findings=[], headers=set(), text_columns=set(), sizes=[])):
        if len(block.rows):
            yield replace(block, rows=rename_to(block.rows, names).reindex(columns=list(names))) if names else block


def _reduced[Part](
    read: Callable[[], Iterator[Block]], tally: Callable[[Block], Part | None], added: Callable[[Sequence[Part]], Part]
) -> Part | None:
    return _sum(map(tally, read()), added)


def _sum[Part](tallies: Iterable[Part | None], added: Callable[[Sequence[Part]], Part]) -> Part | None:
    waiting: list[Part] = []
    for one in tallies:
        waiting += [] if one is None else [one]
        if len(waiting) > ADDED_AT_ONCE:
            waiting = [added(waiting)]
    return added(waiting) if waiting else None


def chained[Item](parts: Sequence[list[Item]]) -> list[Item]:
    """The sum of tallies that are lists."""
    return list(chain.from_iterable(parts))


def _put_aside(folder: Path, block: Block) -> tuple[Path, Block]:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        block.rows.to_parquet(file)
    return Path(file.name), replace(block, rows=block.rows.iloc[:0].copy())
