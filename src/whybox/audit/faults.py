"""Faults that real feeds have, to be done to sound rows on purpose."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Damaged:
    fault: str
    column: str | None  # None for a fault of the rows as a whole
    table: pd.DataFrame  # indexed like the sound rows that its rows came from


def _shuffled(values: pd.Series, random: Random, share: float = 1.0) -> pd.Series:
    order, moved = np.arange(len(values)), np.flatnonzero(random.random(len(values)) < share)
    order[moved] = random.permutation(moved)
    return values.iloc[order].set_axis(values.index)


def _filled(values: pd.Series, where: np.ndarray | bool = True) -> pd.Series:
    return values.mask(np.broadcast_to(where, len(values)), values.mode().iloc[0])


def _swapped(values: pd.Series, random: Random) -> pd.Series:
    one, other = values.value_counts().index[:2]
    return values.mask(values == one, other).mask(values == other, one)


def _wrong_labels(values: pd.Series, random: Random) -> pd.Series:
    """Another class, or another row's amount."""
    wrong = _shuffled(values, random)
    if _is_coded(values) and isinstance(values.dtype, pd.CategoricalDtype):
        classes = len(values.cat.categories)
        codes = (values.cat.codes + random.integers(1, classes, len(values))) % classes
        wrong = pd.Series(pd.Categorical.from_codes(codes, dtype=values.dtype), values.index)
    return values.mask(random.random(len(values)) < 0.2, wrong)


def _immature(values: pd.Series, random: Random) -> pd.Series:
    """Most outcomes have yet to come in: they are the commonest class, or an amount is half of what it will be."""
    return values / 2 if values.dtype.kind == "f" else _filled(values, random.random(len(values)) < 0.7)


def _varies(values: pd.Series) -> bool:
    return values.nunique() > 1


def _is_coded(values: pd.Series) -> bool:
    return 1 < values.nunique() <= 30 and (values.dtype == "category" or _are_small_whole_numbers(values))


def _are_small_whole_numbers(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and values.nunique() <= 12 and (values.dropna() % 1 == 0).all()


def _is_amount(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and values.nunique() > 2


Change = Callable[[pd.Series, Random], pd.Series]
COLUMN_FAULTS: dict[str, tuple[Callable[[pd.Series], bool], Change]] = {
    "frozen": (_varies, lambda values, _: _filled(values)),
    "shuffled": (_varies, _shuffled),
    "half shuffled": (_varies, lambda values, random: _shuffled(values, random, 0.5)),
    "swapped codes": (_is_coded, _swapped),
    "unit times 12": (_is_amount, lambda values, _: values * 12),
    "unit divided by 5": (_is_amount, lambda values, _: values / 5),
    "30% missing": (_varies, lambda values, random: values.mask(random.random(len(values)) < 0.3)),
    "emptied": (_varies, lambda values, _: values.mask(np.ones(len(values), bool))),
}
LABEL_FAULTS: dict[str, Change] = {
    "labels defaulted": lambda values, _: _filled(values),
    "labels immature": _immature,
    "labels misjoined": _shuffled,
    "20% wrong labels": _wrong_labels,
    "60% of labels missing": lambda values, random: values.mask(random.random(len(values)) < 0.6),
}


def faults_in(table: pd.DataFrame, target: str, columns: Sequence[str], random: Random) -> Iterator[Damaged]:
    """The rows with each fault of the labels and of the rows, and with each that suits one of these columns."""
    for fault, change in LABEL_FAULTS.items():
        yield Damaged(fault, target, table.assign(**{target: change(table[target], random)}))
    yield Damaged("half the rows lost", None, table[random.random(len(table)) < 0.5])
    yield Damaged("fan-out join", None, pd.concat([table, table[random.random(len(table)) < 0.25]]))
    for name in columns:
        values = table[name]
        for fault, (suits, change) in COLUMN_FAULTS.items():
            if suits(values):
                yield Damaged(fault, name, table.assign(**{name: change(values, random)}))
        if _is_coded(values) and len(shares := values.value_counts(normalize=True).loc[lambda s: s.between(0.1, 0.7)]):
            yield Damaged("segment lost", name, table[values != shares.index[0]])
