"""A random sample of a stream of rows, in memory that does not grow with the stream."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import pandas as pd

from whybox.data.hashing import hash_cells, hash_rows, mix
from whybox.data.streaming import RowBlock

MAX_ROWS, MAX_CELLS = 50_000, 5_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a batch in a random order, so that the first so many are a sample too."""

    X: pd.DataFrame
    y: np.ndarray  # NaN where a row has no label
    times: np.ndarray | None
    rows: int  # of the whole batch, like the rest
    fingerprint: str  # of the features, in any order
    labels_fingerprint: str


class Sampler:
    """Each row draws a number from its place in the source, and those with the lowest are kept."""

    def __init__(self) -> None:
        self._kept: list[RowBlock] = []
        self._draws = np.empty(0, np.uint64)
        self._rows, self._sums = 0, np.zeros(2, np.uint64)

    def add(self, block: RowBlock) -> RowBlock:
        """Gives the block back, for whatever else reads the stream."""
        content = hash_rows(block.X, block.X.columns)
        self._rows += len(content)
        self._sums += np.array([mix(content).sum(), mix(content + hash_cells(pd.Series(block.y), "")).sum()])
        size = min(MAX_ROWS, MAX_CELLS // block.X.shape[1])
        draws = mix(block.X.index.to_numpy(np.uint64))
        wanted = draws < self._draws[-1] if len(self._draws) == size else np.ones(len(draws), bool)
        draws = np.append(self._draws, draws[wanted])
        order = np.argsort(draws)[:size]
        self._kept, self._draws = [_taken(_joined([*self._kept, _taken(block, wanted)]), order)], draws[order]
        return block

    def sample(self) -> Sample:
        (kept,) = self._kept
        features, labels = (sha256(f"{self._rows} {total}".encode()).hexdigest()[:32] for total in self._sums)
        times = None if np.isnan(kept.times).all() else kept.times
        return Sample(kept.X.reset_index(drop=True), kept.y, times, self._rows, features, labels)


def sample_of(blocks: Iterable[RowBlock]) -> Sample:
    sampler = Sampler()
    for block in blocks:
        sampler.add(block)
    return sampler.sample()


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
