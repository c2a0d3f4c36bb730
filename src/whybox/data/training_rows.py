"""Recognising a version's training rows in later data, although a column has changed or gone.

A row is remembered by a few signatures: hashes of sets of columns, chosen so that every column is absent from at least
one. Each has a measured chance of matching a fresh row by coincidence. Those that hardly ever do are always believed.
The others are believed only on data where they match far more rows than chance explains.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.core.errors import listed
from whybox.core.formatting import percent
from whybox.core.rows import Rows
from whybox.core.stored import stored
from whybox.data.cleaning import find_columns
from whybox.data.dataset import Dataset
from whybox.data.hashing import hash_cells, mix

_SURE = 0.01  # the summed chance of a coincidence up to which signatures are always believed
_USELESS = 0.4  # and the chance from which one never is
_MIN_TRACES = 3  # fewer remembered rows than this may be missed, or met, by chance
_OVERLOOKED = 0.2  # the share of rows that may be training rows without a trace, before that is doubt in itself
_MAX_BLOCKS = 3
_MAX_SIGNATURES = 17
_MAX_HASHES = 4_000_000
_FILTER_BITS, _FILTER_PROBES = 16, 11  # per hash, which makes a Bloom filter wrong about 1 other hash in 2,000
_FILTER_ERROR = (1 - np.exp(-_FILTER_PROBES / _FILTER_BITS)) ** _FILTER_PROBES


@stored("training_row_hashes")
@dataclass(frozen=True, eq=False)
class TrainingRowHashes:
    columns: tuple[str, ...]  # the features that were hashed
    signatures: tuple[tuple[str, ...], ...]
    chances: tuple[float, ...]  # for each signature, that a fresh row matches a training row
    hashes: np.ndarray  # every signature of every training row: sorted uint64, or the bytes of a Bloom filter
    id: str | None
    id_keys: np.ndarray  # likewise; empty without an id
    share: float = 1.0  # of the training rows, that it holds: a fit on a cluster remembers only those of its sample

    @classmethod
    def of(cls, train: Dataset) -> TrainingRowHashes:
        return cls.of_features(train.X[train.schema.independent], train.schema.id, train.keys)

    @classmethod
    def of_features(cls, X: pd.DataFrame, id: str | None, keys: np.ndarray) -> TrainingRowHashes:
        """`keys` count only where they come from an `id` column."""
        chooser = _Chooser(X)
        signatures = chooser.signatures()
        hashed = [_signature(X, names, names) for names in signatures]
        return cls(
            columns=tuple(X),
            signatures=tuple(signatures),
            chances=tuple(chooser.chance(names, hashes) for names, hashes in zip(signatures, hashed, strict=True)),
            hashes=np.unique(np.concatenate(hashed)),
            id=id,
            id_keys=np.unique(keys) if id else np.empty(0, dtype=np.uint64),
        )

    def as_bloom_filter(self) -> TrainingRowHashes:
        """Without an entry per row. Trying every possible row then gives false hits that the true ones hide among."""
        if self.hashes.dtype == np.uint8:
            return self
        chances = tuple(min(1.0, chance + _FILTER_ERROR) for chance in self.chances)
        return replace(self, chances=chances, hashes=bloom_filter(self.hashes), id_keys=bloom_filter(self.id_keys))

    def seen(self, dataset: Rows) -> np.ndarray:
        """Which rows were trained on. Pass many at once: how often a weak signature matches is part of the evidence."""
        return self._search(dataset)[0]

    def doubt(self, dataset: Rows, changed: Iterable[str] = ()) -> str | None:
        """Why training rows may be among those that `seen` does not flag, or None.

        Hashes cannot tell fresh rows from rows in which many columns were altered. So name as `changed` the columns
        that are known to be.
        """
        if self.share < 1 and not self._rules_out_others(dataset):
            return f"The model remembers only {percent(self.share)} of its training rows, and these may include others."
        if self._by_id(dataset).mean() > 4 * _FILTER_ERROR:
            return None
        seen, unexplained = self._search(dataset)
        found = find_columns(_columns_of(dataset), self.columns)
        altered = {self.columns[place] for place in find_columns(self.columns, changed).values()}
        altered |= set(self.columns) - set(found)
        usable = [names for names, chance in zip(self.signatures, self.chances, strict=True) if chance < _USELESS]
        if not usable or unexplained:
            return "Too many rows look alike to tell the model's training rows from fresh ones."
        if all(altered.intersection(names) for names in usable) and not seen.any():
            return f"The model's training rows cannot be recognised without {listed(sorted(altered))} as it was."
        return None

    def _rules_out_others(self, dataset: Rows) -> bool:
        """The remembered rows are a fair sample, so where none of them turn up, few of the others are either."""
        rows = len(dataset)
        by_chance = rows * sum(chance for chance in self.chances if chance <= _SURE)
        noise = 3 * np.sqrt(by_chance) + _MIN_TRACES
        return bool(self.seen(dataset).sum() <= by_chance + noise <= by_chance + _OVERLOOKED * self.share * rows)

    def _by_id(self, dataset: Rows) -> np.ndarray:
        if (
            isinstance(dataset, Dataset)
            and self.id
            and dataset.schema.id
            and find_columns([dataset.schema.id], [self.id])
        ):
            return within(dataset.keys, self.id_keys)
        return np.zeros(len(dataset), dtype=bool)

    def _search(self, dataset: Rows) -> tuple[np.ndarray, bool]:
        """The rows that are recognised, and whether a signature too weak to say which shows that there are more."""
        present = _columns_of(dataset)
        found = {name: present[place] for name, place in find_columns(present, self.columns).items()}
        needed = {found[name] for names in self.signatures for name in names if name in found}
        table, seen = dataset.table(needed) if isinstance(dataset, Dataset) else dataset.X, self._by_id(dataset)
        unexplained, risk = False, 0.0
        for chance, names in sorted(zip(self.chances, self.signatures, strict=True)):
            if seen.all() or not all(name in found for name in names):
                continue
            hits = within(_signature(table, [found[name] for name in names], names), self.hashes)
            noise = np.sqrt(chance * (1 - chance) / (~seen).sum())
            beyond_chance = hits[~seen].mean() > chance + 3 * noise + 0.03
            risk += chance
            if risk <= _SURE or (beyond_chance and chance < _USELESS):
                seen |= hits
            else:
                unexplained |= bool(beyond_chance)
        return seen, unexplained


def _columns_of(rows: Rows) -> list[str]:
    return list(rows.schema.columns if isinstance(rows, Dataset) else rows.X)


def _signature(table: pd.DataFrame, columns: Iterable[str], names: tuple[str, ...]) -> np.ndarray:
    total = np.zeros(len(table), dtype=np.uint64)
    for column, name in zip(columns, names, strict=True):
        total += hash_cells(table[column], name)
    return mix(total, "\n".join(names))  # a missing value hashes to 0, so signatures could otherwise match


def within(values: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Which of the values are among sorted hashes, or in a Bloom filter."""
    if stored.dtype == np.uint8:
        bits = np.unpackbits(stored).view(bool)
        return np.all([bits[places] for places in _probes(values, len(bits))], axis=0)
    return stored[np.searchsorted(stored, values).clip(max=len(stored) - 1)] == values


def bloom_filter(hashes: np.ndarray) -> np.ndarray:
    bits = np.zeros((len(hashes) * _FILTER_BITS // 512 + 1) * 512, dtype=bool)
    for places in _probes(hashes, len(bits)):
        bits[places] = True
    return np.packbits(bits)


def _probes(hashes: np.ndarray, bits: int) -> Iterator[np.ndarray]:
    return (mix(hashes, f"probe {number}") % np.uint64(bits) for number in range(_FILTER_PROBES))


class _Chooser:
    """Chooses the sets of columns, and measures how well each tells rows apart."""

    def __init__(self, X: pd.DataFrame) -> None:
        self.X = X
        sample = X.iloc[:: max(1, len(X) // 100_000)]
        # The chance that two rows agree in the column.
        self.agreement = {name: float((sample[name].value_counts(True, dropna=False) ** 2).sum()) for name in X}
        self.ranked = sorted(X.columns, key=lambda name: (self.agreement[name], name))
        everything = _signature(X, X.columns, tuple(X.columns))
        self.distinct = ~pd.Series(everything).duplicated().to_numpy()

    def signatures(self) -> list[tuple[str, ...]]:
        blocks: list[tuple[str, ...]] = []
        rest = self.ranked
        while len(blocks) < _MAX_BLOCKS and (block := self._identifying(rest)):
            blocks.append(block)
            rest = rest[len(block) :]
        if len(blocks) > 1:  # they share no column, so one change leaves all but one intact
            return blocks
        first = blocks[0] if blocks else tuple(self.ranked)
        count = min(len(first), _MAX_SIGNATURES - 1, max(3, _MAX_HASHES // len(self.X) - 1))
        others = ([name for name in self.ranked if name not in first[part::count]] for part in range(count))
        return [first, *(self._identifying(names) or tuple(names) for names in others if names)]

    def _identifying(self, names: list[str]) -> tuple[str, ...] | None:
        """The first few of these columns, if they tell rows apart as well as all columns together do."""
        total = np.zeros(int(self.distinct.sum()), dtype=np.uint64)
        coincidences, check_below = float(len(self.X)), 0.001
        for count, name in enumerate(names, start=1):
            total += hash_cells(self.X[name], name)[self.distinct]
            coincidences *= self.agreement[name]  # were the columns independent, which is then checked
            if coincidences < check_below:
                if len(pd.unique(total)) >= 0.997 * len(total):
                    return tuple(names[:count])
                check_below = coincidences / 2
        return None

    def chance(self, names: tuple[str, ...], hashes: np.ndarray) -> float:
        """The share of training rows that another one matches: what a fresh row would, by leaving one out."""
        # Where equal rows cannot be coincidences they are copies, and say nothing about fresh rows.
        copies = len(self.X) * np.prod([self.agreement[name] for name in self.X]) < 0.001
        return float(pd.Series(hashes[self.distinct] if copies else hashes).duplicated(keep=False).mean())
