"""CatBoost's own model file, which it writes 25 times as fast as JSON.

After eight bytes of header it is a FlatBuffer. A field's number is its place in CatBoost's `model.fbs` or
`features.fbs`, and FlatBuffers never reuses one.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import number_types as types
from flatbuffers.table import Table


class FloatFeature(NamedTuple):
    column: int
    borders: np.ndarray
    missing_is_true: bool


class OneHotFeature(NamedTuple):
    column: int
    hashes: np.ndarray  # of the levels that splits name


@dataclass(frozen=True)
class Model:
    """A split's number counts through all floats' borders, and then through all one-hot hashes."""

    floats: list[FloatFeature]
    one_hot: list[OneHotFeature]
    has_counters: bool
    has_text: bool  # or embeddings
    sizes: np.ndarray  # per tree: its levels if the trees are symmetric, and else its nodes
    splits: np.ndarray  # per level, the lowest first, or per node
    steps: np.ndarray  # (nodes, 2): how far on each child stands, or 0 where the row stops; empty if symmetric
    leaf_of_node: np.ndarray  # where a row that stops there finds its value
    values: np.ndarray  # (leaves, outputs)
    weights: np.ndarray


def parse(content: bytes) -> Model:
    body = content[8:]
    core = Table(body, Table(body, 0).Indirect(0))
    trees = Table(body, core.Indirect(core.Pos + _field(core, 1)))
    outputs = _whole(trees, 0, default=0)
    labelled = {_whole(feature, 0): _whole(feature, 1) for feature in _tables(trees, 4)}
    return Model(
        floats=[
            FloatFeature(_whole(feature, 2), _array(feature, 3, types.Float32Flags), _whole(feature, 5, 0, 1) == 2)
            for feature in _tables(trees, 5)
        ],
        one_hot=[
            OneHotFeature(labelled[_whole(feature, 0)], _array(feature, 1, types.Uint32Flags))
            for feature in _tables(trees, 6)
        ],
        has_counters=bool(_tables(trees, 7)),
        has_text=any(_tables(trees, number) for number in (12, 13, 18)),
        sizes=_array(trees, 2, types.Int32Flags),
        splits=_array(trees, 1, types.Int32Flags),
        steps=_array(trees, 10, types.Uint32Flags).view("<u2").reshape(-1, 2),
        leaf_of_node=_array(trees, 11, types.Uint32Flags) // outputs,
        values=_array(trees, 8, types.Float64Flags).reshape(-1, outputs),
        weights=_array(trees, 9, types.Float64Flags),
    )


def _field(table: Table, number: int) -> int:
    """Where the field stands in its table, or 0 if it is left out."""
    return table.Offset(4 + 2 * number)


def _whole(table: Table, number: int, default: int = -1, size: int = 4) -> int:
    field = _field(table, number)
    return table.Get(types.Int32Flags if size == 4 else types.Int8Flags, table.Pos + field) if field else default


def _array(table: Table, number: int, kind: Any) -> np.ndarray:
    field = _field(table, number)
    return table.GetVectorAsNumpy(kind, field) if field else np.zeros(0, dtype=types.to_numpy_type(kind))


def _tables(table: Table, number: int) -> list[Table]:
    field = _field(table, number)
    start, count = (table.Vector(field), table.VectorLen(field)) if field else (0, 0)
    return [Table(table.Bytes, table.Indirect(start + 4 * place)) for place in range(count)]
