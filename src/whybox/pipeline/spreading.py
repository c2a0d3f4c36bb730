"""Going through a source's rows a partition at a time: in turn on this machine, or side by side on a cluster."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from whybox.core.findings import Finding
from whybox.data.files import File
from whybox.data.partitions import Partition, partitions
from whybox.data.settings import Source
from whybox.data.streaming import RowBlock, RowStream
from whybox.monitor.sample import Sampler
from whybox.pipeline.runner import Runner

log = logging.getLogger("whybox")


class Seen:
    """All that is kept of the rows that have been read. It does not grow with them."""

    def __init__(self, stream: RowStream) -> None:
        self.stream, self.sampler = stream.fresh(), Sampler()

    def blocks(self, partition: Partition) -> Iterator[RowBlock]:
        return map(self.sampler.add, self.stream.blocks(partition))

    def merge(self, later: Seen) -> None:
        self.stream.merge(later.stream)
        self.sampler.merge(later.sampler)


def list_partitions(source: Source, stream: RowStream) -> tuple[list[Partition], list[Finding]]:
    request = stream.request()
    return partitions(source, request), request.findings


def over_partitions[Value](
    step: Callable[..., tuple[Seen, Value]], stream: RowStream, parts: list[Partition], runner: Runner, **job: Any
) -> tuple[Seen, list[Value]]:
    """Run `step(stream, partition, **job)` for each partition. It may be run again, so it changes no argument."""
    seen, values = Seen(stream), []
    results: Iterator[tuple[Seen, Value]]
    if runner.is_local:
        results = (runner.run(step, seen.stream, replace(part, start=seen.stream.end), **job) for part in parts)
    else:
        if len(parts) > 1:
            (stream,) = runner.map(first_block, [{"stream": stream, "parts": parts}])
        jobs = ({"stream": stream, "partition": part, **job} for part in _placed(stream, parts, runner))
        results = runner.map(step, jobs, ahead=4)
    for number, (own, value) in enumerate(results, start=1):
        seen.merge(own)
        values.append(value)
        if len(parts) > 1:
            log.info("Partition %s of %s is done", f"{number:,}", f"{len(parts):,}")
    return seen, values


def first_block(stream: RowStream, parts: list[Partition]) -> RowStream:
    """The stream once it has seen how the source spells its numbers, dates and ids."""
    stream = stream.fresh()
    next((block for part in parts for block in stream.blocks(part)), None)
    return stream.fresh()


def count_rows(stream: RowStream, partition: Partition) -> int:
    request = stream.request()
    for _ in partition.blocks(request):
        pass
    return request.sizes[0]


def _placed(stream: RowStream, parts: list[Partition], runner: Runner) -> list[Partition]:
    """Positions number the rows and decide the sample, so files that do not state their length are counted."""
    jobs = [{"stream": stream, "partition": part} for part in parts[:-1] if part.rows is None]
    counted = iter(list(runner.map(count_rows, jobs)))
    placed, start = [], 0
    for part in parts[:-1]:
        placed.append(replace(part, start=start))
        start += next(counted) if part.rows is None else part.rows
    return [*placed, replace(parts[-1], start=start)]


def out_of_reach(parts: list[Partition], runner: Runner) -> str | None:
    """What to say if these are files on this machine, and a worker does not have them."""
    files = [part.origin for part in parts if isinstance(part.origin, File) and part.origin.is_local]
    return runner.unseen([file.path for file in files])
