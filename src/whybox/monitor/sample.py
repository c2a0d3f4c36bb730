"""A random sample of a stream of rows, in memory that does not grow with the stream."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from whybox.data.hashing import mix, table_digest
from whybox.data.streaming import RowBlock

MAX_ROWS, MAX_CELLS = 25_000, 5_000_000  # five times the held-out rows, whose noise then outweighs the sample's
_MAX_PIECES = 100  # late in a stream, a block adds next to no rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a batch in a random order, so that the first so many are a sample too."""

    X: pd.DataFrame
    y: np.ndarray  # NaN where a row has no label
    times: np.ndarray | None
    rows: int  # of the whole batch
    fingerprint: str  # of that number, and of the sampled rows' features in any order
    labels_fingerprint: str


class Sampler:
    """Each row draws a number from its place in the source, and those with the lowest are kept."""

    def __init__(self, total: int = 0) -> None:
        """Told the `total` of a source's rows, the sampler of one partition keeps little more than its share."""
        self._total = total
        self._kept: list[RowBlock] = []
        self._draws = np.empty(0, np.uint64)
        self._rows, self._highest = 0, np.iinfo(np.uint64).max

    def add(self, block: RowBlock) -> RowBlock:
        """Gives the block back, for whatever else reads the stream."""
        self._rows += len(block.X)
        if self._total:  # twice the share, since some positions may hold no row
            self._highest = min(self._highest, 2**64 * 2 * _size(block) // self._total)
        self._keep(block, mix(block.X.index.to_numpy(np.uint64)))
        return block

    def merge(self, other: Sampler) -> None:
        """As if this one had also been given the other's rows."""
        self._rows += other._rows
        if other._kept:
            self._keep(other._thin(), other._draws)

    def __getstate__(self) -> dict[str, Any]:
        """A worker sends no more than one sample."""
        if self._kept:
            self._thin()
        return vars(self)

    def _keep(self, block: RowBlock, draws: np.ndarray) -> None:
        self._kept.append(_taken(block, wanted := draws <= self._highest))
        self._draws = np.append(self._draws, draws[wanted])
        if len(self._draws) > 2 * _size(block) or len(self._kept) > _MAX_PIECES:
            self._thin()

    def sample(self) -> Sample:
        kept = self._thin()
        labelled = pd.DataFrame({"row": pd.util.hash_pandas_object(kept.X, index=False), "y": kept.y})
        features, labels = (f"{table_digest(table)}-{self._rows}" for table in (labelled[["row"]], labelled))
        times = None if np.isnan(kept.times).all() else kept.times
        return Sample(kept.X.reset_index(drop=True), kept.y, times, self._rows, features, labels)

    def _thin(self) -> RowBlock:
        order = np.argsort(self._draws)[: _size(self._kept[0])]
        self._kept, self._draws = [_taken(_joined(self._kept), order)], self._draws[order]
        if len(order) == _size(self._kept[0]):
            self._highest = int(self._draws[-1])
        return self._kept[0]


def sample_of(blocks: Iterable[RowBlock]) -> Sample:
    sampler = Sampler()
    for block in blocks:
        sampler.add(block)
    return sampler.sample()


def _size(block: RowBlock) -> int:
    return min(MAX_ROWS, MAX_CELLS // block.X.shape[1])


def _taken(block: RowBlock, rows: np.ndarray) -> RowBlock:
    return replace(block, X=block.X.iloc[rows], ids=None, y=block.y[rows], times=block.times[rows])


def _joined(blocks: list[RowBlock]) -> RowBlock:
    columns = {
        name: (_united if dtype == "category" else np.concatenate)([block.X[name] for block in blocks])
        for name, dtype in blocks[0].X.dtypes.items()
    }
    y, times = (np.concatenate([getattr(block, name) for block in blocks]) for name in ("y", "times"))
    return RowBlock(pd.DataFrame(columns, copy=False), None, y, times)


def _united(parts: list[pd.Series]) -> pd.Categorical:
    """Each block has the version's levels, and after them unseen ones of its own, which only its rows keep alive."""
    known = min(len(part.cat.categories) for part in parts)
    united = pd.api.types.union_categoricals(parts)
    unused = np.bincount(united.codes + 1, minlength=len(united.categories) + 1)[1 + known :] == 0
    return united.remove_categories(united.categories[known:][unused]) if unused.any() else united
