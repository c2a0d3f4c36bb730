"""CatBoost's models."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from flatbuffers import number_types as types
from flatbuffers.table import Table

from whybox.trees.ensemble import CATEGORY, MISSING_LEFT, Ensemble, Nodes, category_bits, numbers
from whybox.trees.libraries import Unsupported


class _FloatFeature(NamedTuple):
    column: int
    borders: np.ndarray
    missing_is_true: bool


class _OneHotFeature(NamedTuple):
    column: int
    hashes: np.ndarray  # of the levels that splits name


@dataclass(frozen=True)
class _Model:
    """A split's number counts through all floats' borders, and then through all one-hot hashes."""

    floats: list[_FloatFeature]
    one_hot: list[_OneHotFeature]
    has_counters: bool
    has_text: bool  # or embeddings
    sizes: np.ndarray  # per tree: its levels if the trees are symmetric, and else its nodes
    splits: np.ndarray  # per level, the lowest first, or per node
    steps: np.ndarray  # (nodes, 2): how far on each child stands, or 0 where the row stops; empty if symmetric
    leaf_of_node: np.ndarray  # where a row that stops there finds its value
    values: np.ndarray  # (leaves, outputs)
    weights: np.ndarray


def _parse(content: bytes) -> _Model:
    """CatBoost's own model file, which it writes 25 times as fast as JSON.

    After eight bytes of header it is a FlatBuffer. A field's number is its place in CatBoost's `model.fbs` or
    `features.fbs`, and FlatBuffers never reuses one.
    """
    body = content[8:]
    core = Table(body, Table(body, 0).Indirect(0))
    trees = Table(body, core.Indirect(core.Pos + _field(core, 1)))
    outputs = _whole(trees, 0, default=0)
    labelled = {_whole(feature, 0): _whole(feature, 1) for feature in _tables(trees, 4)}
    return _Model(
        floats=[
            _FloatFeature(_whole(feature, 2), _array(feature, 3, types.Float32Flags), _whole(feature, 5, 0, 1) == 2)
            for feature in _tables(trees, 5)
        ],
        one_hot=[
            _OneHotFeature(labelled[_whole(feature, 0)], _array(feature, 1, types.Uint32Flags))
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


def predicts_variance(estimator: Any) -> bool:
    """Whether the model's second output is the uncertainty of its first, and no target of its own."""
    return '"RMSEWithUncertainty"' in estimator.get_metadata().get("params", "")


def read_catboost(estimator: Any) -> Ensemble:
    model = _parse(_export(estimator, "cbm"))
    if model.has_counters:
        raise Unsupported("it uses CatBoost's counter features (set one_hot_max_size above the number of levels)")
    if model.has_text:
        raise Unsupported("it uses CatBoost's text or embedding features")
    if len(model.weights) != len(model.values):
        raise Unsupported("it does not hold the weights of its leaves")
    # A level is known by its hash. Code 0 stands for all levels that no split names.
    hashes = sorted({value for feature in model.one_hot for value in feature.hashes.tolist()})
    codes = {value: code for code, value in enumerate(hashes, start=1)}
    every = np.arange(len(hashes) + 1)
    sizes, left, right, split, leaf = _stepped(model) if len(model.steps) else _symmetric(model)
    column, threshold, rule = (part[split] for part in _tests(model, codes))
    scale, bias = estimator.get_scale_and_bias()
    outputs = slice(1 if predicts_variance(estimator) else None)
    values, base = model.values[:, outputs], (np.zeros(model.values.shape[1]) + (bias or 0.0))[outputs]
    return Ensemble.of(
        [Nodes(left, right, column, threshold, rule, model.weights[leaf], scale * values.take(leaf, axis=0))],
        sizes=sizes,
        base=base,
        categories=[category_bits(every[every != code]) for code in every],
        prepare=_Input(estimator, codes),
    )


def _export(estimator: Any, form: str, pool: Any = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        estimator.save_model(str(path), format=form, pool=pool)
        return path.read_bytes()


def _tests(model: _Model, codes: dict[int, int]) -> tuple[np.ndarray, ...]:
    """The column, threshold and rule of each split, with the side that CatBoost calls false on the left."""
    features = [
        *((each.column, each.borders, 0 if each.missing_is_true else MISSING_LEFT) for each in model.floats),
        *((each.column, [codes[value] for value in each.hashes.tolist()], CATEGORY) for each in model.one_hot),
        (0, [0.0], 0),  # a leaf points at split 0, which must exist
    ]
    columns, thresholds, rules = zip(*features, strict=True)
    counts = list(map(len, thresholds))
    return np.repeat(columns, counts), np.concatenate(thresholds), np.repeat(rules, counts)


def _symmetric(model: _Model) -> tuple[np.ndarray, ...]:
    """Each tree's size, and each node's left child, right child, split and leaf. Trees stand level by level."""
    leaves = 2 ** model.sizes.astype(np.int64)
    sizes = 2 * leaves - 1
    position = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    inner = position < np.repeat(leaves - 1, sizes)
    from_the_end = np.repeat(np.cumsum(model.sizes), sizes) - np.frexp(position + 1)[1]  # the root's split comes last
    split = np.append(model.splits, 0)[np.where(inner, from_the_end, -1)]
    left, right = np.where(inner, 2 * position + 1, -1), np.where(inner, 2 * position + 2, -1)
    return sizes, left, right, split, np.cumsum(~inner) - 1


def _stepped(model: _Model) -> tuple[np.ndarray, ...]:
    """As `_symmetric`. Where only one side of a node stops, that side becomes a leaf of its own."""
    trees = []
    for start, size in zip(np.cumsum(model.sizes) - model.sizes, model.sizes, strict=True):
        steps, split, leaf = (part[start : start + size] for part in (model.steps, model.splits, model.leaf_of_node))
        stops = (steps == 0).sum(axis=1)
        added = np.flatnonzero(stops == 1)
        children = np.full((size + len(added), 2), -1)
        children[:size] = np.where(steps > 0, np.arange(size)[:, None] + steps, -1)
        children[added, steps[added].argmin(axis=1)] = size + np.arange(len(added))
        splits = np.append(np.where(stops < 2, split, 0), 0 * added)
        trees.append(([len(children)], *children.T, splits, np.append(np.where(stops, leaf, 0), leaf[added])))
    return tuple(map(np.concatenate, zip(*trees, strict=True)))


class _Input:
    """Turns labels into codes. CatBoost tells a label's hash only when it exports a model."""

    def __init__(self, estimator: Any, codes: dict[int, int]) -> None:
        self._codes = codes
        self._labelled = estimator.get_cat_feature_indices()
        self._known: dict[str, int] = {}
        if self._labelled:
            self._stump = estimator.copy()
            self._stump.shrink(1)

    def __call__(self, X: Any) -> np.ndarray:
        if not self._labelled:
            return numbers(X, np.float32)
        X = pd.DataFrame(X)
        labels = {position: X.iloc[:, position].astype(str) for position in self._labelled}
        if not all(self._known.keys() >= set(column.unique()) for column in labels.values()):
            from catboost import Pool

            exported = json.loads(_export(self._stump, "json", Pool(X.copy(), cat_features=self._labelled)))
            for entry in exported["features_info"]["cat_features_hash"]:
                self._known[entry["value"]] = self._codes.get(entry["hash"] % 2**32, 0)
        for position, column in labels.items():
            X.isetitem(position, column.map(self._known))
        return numbers(X, np.float32)
