"""Rows kept in about a byte per cell, where there are too many to keep as they are."""

import numpy as np

from whybox.trees.layout import Forest
from whybox.trees.replacements import distinct


class Packed:
    """Stands in for a block of (used columns, rows). Each value comes back as one that no split tells from it."""

    def __init__(self, forest: Forest, X: np.ndarray) -> None:
        self._shape, self._columns = X.shape, []
        for column, values in enumerate(X):
            examples, kinds = distinct(forest, np.array([column]), [values[None]])
            self._columns.append((examples.values[0], kinds.astype(np.min_scalar_type(examples.values.size))))
        self.nbytes = sum(examples.nbytes + kinds.nbytes for examples, kinds in self._columns)

    def __getitem__(self, columns: np.ndarray | slice) -> np.ndarray:
        wanted = np.arange(self._shape[0])[columns]
        X = np.empty((len(wanted), self._shape[1]))
        for column, values in zip(wanted, X, strict=True):
            examples, kinds = self._columns[column]
            examples.take(kinds, out=values, mode="clip")  # the default mode would write through a buffer
        return X
