"""The split of a sample, as a rule for the rest of its table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whybox.data.building import content_and_keys, keyed_constants
from whybox.data.cleaning import clean_column
from whybox.data.dataset import Dataset
from whybox.data.hashing import hash_cells, mix, uniform
from whybox.data.roles import Roles
from whybox.data.splitting import HELD_OUT_FOLDS, Split


@dataclass(frozen=True, eq=False)
class TrainingSide:
    """With no field set, every row is on it."""

    fold: str | None = None  # the column that marks held-out rows
    time: tuple[str, Any] | None = None  # a column, and its first held-out value
    share: float | None = None  # held out by a hash of the next three
    group: str | None = None
    id: str | None = None
    constants: tuple[str, ...] = ()

    @classmethod
    def of(cls, sample: Dataset, split: Split, roles: Roles, share: float) -> Self:
        """Chooses as `splitting.split` does."""
        placement = split.held_out.placement
        if "test" in placement or (roles.fold and placement["fold"].str.lower().isin(HELD_OUT_FOLDS).any()):
            return cls(fold=roles.fold)
        if roles.time:
            return cls(time=(roles.time, placement["time"].min()))
        return cls(share=share, group=sample.schema.group, id=roles.id, constants=tuple(keyed_constants(sample, roles)))

    @property
    def columns(self) -> list[str]:
        return [*filter(None, (self.fold, self.time and self.time[0], self.group, self.id)), *self.constants]

    def holds(self, batch: Dataset) -> np.ndarray:
        if self.fold:
            folds = clean_column(batch.table([self.fold])[self.fold], self.fold, {"kind": "categorical"})
            held = [fold for fold in folds.categories if fold.lower() in HELD_OUT_FOLDS]
            return np.asarray(~folds.isin(held))
        if self.time:
            name, first_held = self.time
            return np.asarray(batch.table([name])[name] < first_held)
        if self.share is None:
            return np.ones(len(batch), bool)
        keys = content_and_keys(batch, self.id, list(self.constants))[1]
        if self.group is None:
            return uniform(mix(keys), "side") >= self.share
        groups = hash_cells((batch.written if self.group in batch.written else batch.X)[self.group], "")
        return uniform(np.where(groups == 0, keys, groups), "side") >= self.share
