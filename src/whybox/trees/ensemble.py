"""The one tree format that every library's model is read into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

# A split's rule is a sum of these. With none, a row goes left if its value is <= the threshold, and NaN goes right.
MISSING_LEFT = 1
ZERO_IS_MISSING = 2
CATEGORY = 4  # the threshold is the number of a set of category codes, whose members go left

NEAR_ZERO = float(np.float32(1e-35))  # LightGBM takes anything up to this size for zero


class Nodes(NamedTuple):
    """The nodes of one tree, its root first, or of several trees one after another."""

    left: np.ndarray  # the child's position within its tree; -1 at a leaf
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    rule: np.ndarray
    cover: np.ndarray  # the training weight that reached the node; needed at leaves only
    value: np.ndarray  # (nodes, width): a leaf adds to `width` consecutive outputs


_DTYPES = Nodes(np.int32, np.int32, np.int32, np.float64, np.uint8, np.float64, np.float64)  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """raw prediction = (base + the sum of the leaves that a row reaches) / divisor."""

    nodes: Nodes
    sizes: np.ndarray  # nodes per tree
    output: np.ndarray  # the first output that each tree adds to
    base: np.ndarray  # (outputs,)
    prepare: Callable[[Any], np.ndarray]  # from the estimator's input to the numbers that the splits compare
    divisor: float = 1.0
    categories: Sequence[np.ndarray] = field(default_factory=list)  # sets of codes, as bits in uint32 words
    precision: float = 1e-9  # how closely, relative to its size, the library's own prediction can be matched

    @classmethod
    def of(cls, trees: Sequence[Nodes], **fields: Any) -> Ensemble:
        """From single trees. Unless `output` or `sizes` say otherwise, each is one tree that adds to output 0."""
        columns = zip(zip(*trees, strict=True), _DTYPES, strict=True)
        nodes = Nodes(*(np.ascontiguousarray(np.concatenate(parts), dtype=dtype) for parts, dtype in columns))
        sizes = np.asarray(fields.pop("sizes", [len(tree.left) for tree in trees]), dtype=np.int64)
        output = np.asarray(fields.pop("output", np.zeros(len(sizes))), dtype=np.int64)
        return cls(nodes=nodes, sizes=sizes, output=output, **fields)

    def as_difference(self) -> Ensemble:
        """Two scores under a softmax as one: the second less the first, which is the log-odds."""
        value = self.nodes.value
        if value.shape[1] == 2:
            value = value[:, 1:] - value[:, :1]
        else:
            value = value * np.repeat(2.0 * self.output - 1, self.sizes)[:, None]
        return replace(self, nodes=self.nodes._replace(value=value), output=0 * self.output, base=np.diff(self.base))


def category_bits(codes: np.ndarray) -> np.ndarray:
    member = np.zeros(32 * (int(codes.max(initial=0)) // 32 + 1), dtype=bool)
    member[codes] = True
    return np.packbits(member, bitorder="little").view("<u4")


def numbers(X: Any, dtype: type) -> np.ndarray:
    """Any table of numbers as a dense array, rounded as a library that computes in `dtype` rounds it."""
    if isinstance(X, pd.DataFrame):
        plain = X.to_numpy()
        X = X.to_numpy(dtype=dtype, na_value=np.nan) if plain.dtype == object else plain
    with np.errstate(over="ignore"):
        return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=dtype)


def with_codes(X: pd.DataFrame, levels: Mapping[int, Sequence[Any]]) -> pd.DataFrame:
    """The columns at these positions as codes of the training levels, matched by label. Other labels become NaN."""
    X = X.copy(deep=False)
    for position, known in levels.items():
        column = X.iloc[:, position].astype("category").array
        codes = np.append(pd.Index(known).get_indexer(column.categories), -1)[column.codes]
        X.isetitem(position, np.where(codes < 0, np.nan, codes))
    return X
