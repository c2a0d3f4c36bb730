"""A decision tree's top levels, with each split told in the user's own columns, units and labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import BaseDecisionTree

from whybox.core.errors import InputError
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import as_numbers, column_of, has_distance, kind_of, label_of
from whybox.explain.engines.input_columns import completed
from whybox.explain.evaluator import Evaluator
from whybox.models.wrappers import without_rescaling
from whybox.trees.read_sklearn import splits_categories

_MAX_VALUES = 20_000
_CALENDAR = {"month": "month", "day of the week": "day_name", "hour": "hour", "day of the month": "day"}


@stored("tree_diagram")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TreeDiagram(Result):
    outputs: tuple[str, ...]
    nodes: pd.DataFrame  # node, parent, depth, feature, condition, share, leaf; each node before its children
    values: np.ndarray  # (nodes, outputs): the prediction among the node's training rows

    def frame(self) -> pd.DataFrame:
        """node, parent, depth, feature, condition (that leads here), share (of training rows), leaf, output, value."""
        table = self.nodes.loc[self.nodes.index.repeat(len(self.outputs))].reset_index(drop=True)
        return table.assign(output=list(self.outputs) * len(self.nodes), value=self.values.ravel())


def is_drawable(adapter: ModelAdapter) -> bool:
    estimator = None if adapter.encoding is None else without_rescaling(adapter.encoding.estimator)[0]
    return isinstance(estimator, BaseDecisionTree) and not splits_categories(estimator)


def tree_diagram(evaluator: Evaluator, depth: int = 4) -> TreeDiagram:
    adapter = evaluator.adapter
    if not is_drawable(adapter) or adapter.encoding is None:
        raise InputError(
            "Only a scikit-learn decision tree can be drawn, without `categorical_features` and behind steps that do "
            "not mix columns."
        )
    estimator, offset, scale = without_rescaling(adapter.encoding.estimator)
    tree, owners = estimator.tree_, adapter.encoding.owners
    splitters: dict[str, _Splitter] = {}
    records = []

    def visit(node: int, parent: int, level: int, name: str, condition: str, reaching: dict[str, Any]) -> None:
        leaf = bool(tree.children_left[node] < 0)
        share = tree.weighted_n_node_samples[node] / tree.weighted_n_node_samples[0]
        records.append((node, parent, level, name, condition, share, leaf))
        if leaf or level == depth:
            return
        name = adapter.engine.features[owners[tree.feature[node]]]
        if name not in splitters:
            splitters[name] = _Splitter(evaluator, name)
        split = tree.feature[node], tree.threshold[node], tree.missing_go_to_left[node]
        sides = splitters[name].sides(*split, reaching.get(name, True))
        for child, (words, values) in zip((tree.children_left[node], tree.children_right[node]), sides, strict=True):
            visit(int(child), node, level + 1, name, words, {**reaching, name: values})

    visit(0, -1, 0, "", "all rows", {})
    nodes = pd.DataFrame(records, columns=["node", "parent", "depth", "feature", "condition", "share", "leaf"])
    values = offset + scale * tree.value[nodes["node"], 0]
    values = values[:, 1:] if adapter.engine.task == "binary" else values
    return TreeDiagram(
        method="decision tree",
        scale=adapter.response_scale,
        rows=int(tree.n_node_samples[0]),
        notes=(f"The top {depth} of the tree's {tree.max_depth} levels are shown.",) * (tree.max_depth > depth),
        outputs=adapter.outputs,
        nodes=nodes,
        values=adapter.engine.link.response(values),  # which calibrates them, if the model does
    )


class _Splitter:
    """A feature's distinct values beside their encoding."""

    def __init__(self, evaluator: Evaluator, name: str) -> None:
        encoding, column = evaluator.adapter.encoding, evaluator.X[name]
        assert encoding is not None
        values = column.drop_duplicates().sort_values()
        if has_distance(column) and len(values) > _MAX_VALUES:
            values = values.iloc[np.linspace(0, len(values) - 1, _MAX_VALUES).astype(int)]
        self._name, self._values = name, column_of(values.tolist(), column)
        self._present = self._values.notna().to_numpy()
        self._encoding = encoding
        self._encoded = encoding.encode(completed(self._values.to_frame(), [name], evaluator.X))

    def sides(self, index: int, threshold: float, missing_left: bool, reaching: Any) -> list[tuple[str, np.ndarray]]:
        """For the left and the right child: the condition in words, and which values reach it."""
        encoded = self._encoded[:, index]
        left = np.where(np.isnan(encoded), bool(missing_left), encoded.astype(np.float32) <= threshold)
        masks = [reaching & left, reaching & ~left]
        present = [mask & self._present for mask in masks]
        missing = [bool((mask & ~self._present).any()) for mask in masks]
        if any(has and not kept.any() for has, kept in zip(missing, present, strict=True)):
            words = [f"{self._name} is {'missing' if has else 'present'}" for has in missing]
        else:
            words = self._words(index, threshold, left, present)
            words = [text + " (or missing)" * has for text, has in zip(words, missing, strict=True)]
        return list(zip(words, masks, strict=True))

    def _words(self, index: int, threshold: float, left: np.ndarray, present: list[np.ndarray]) -> list[str]:
        name, values, kind = self._name, self._values, kind_of(self._values)
        if present[0].any() and present[1].any():
            changes = np.flatnonzero(np.diff(left[self._present]))
            if kind != "categorical" and len(changes) == 1:
                cut = self._cut(index, threshold, int(changes[0]))
                return [f"{name} ≤ {cut}", f"{name} > {cut}"][:: 1 if left[0] else -1]
            if kind == "datetime":
                for title, part in _CALENDAR.items():
                    parts = values.dt.day_name() if part == "day_name" else getattr(values.dt, part)
                    one, other = (parts[mask].drop_duplicates().sort_values() for mask in present)
                    if not one.isin(other).any():
                        return _level_words(f"{name} ({title})", one, other)
            elif kind != "numeric" or min(mask.sum() for mask in present) <= 8:
                return _level_words(name, values[present[0]], values[present[1]])
        return [f"{self._encoding.names[index]} {sign} {threshold:.6g} (as encoded)" for sign in "≤>"]

    def _cut(self, index: int, threshold: float, last: int) -> str:
        """The threshold in the feature's unit: between the last value on one side and the first on the other."""
        around = self._values.iloc[last : last + 2]
        if kind_of(around) != "numeric":
            return label_of(around.iloc[0])
        (low, high), encoded = as_numbers(around), self._encoded[last : last + 2, index]
        exact = low + (high - low) * np.clip((threshold - encoded[0]) / (encoded[1] - encoded[0]), 0, 1)
        shortened = (float(f"{exact:.{digits}g}") for digits in range(5, 17))
        return np.format_float_positional(next((cut for cut in shortened if low <= cut < high), low), trim="-")


def _level_words(name: str, one: pd.Series, other: pd.Series) -> list[str]:
    """The shorter list is spelt out, and the other side is its negation."""
    fewer = one if len(one) <= len(other) else other
    levels = ", ".join(map(label_of, fewer.iloc[:12])) + f" and {len(fewer) - 12} more" * (len(fewer) > 12)
    inside, outside = (
        f"{name} {verb} {levels}" for verb in (("is", "is not") if len(fewer) == 1 else ("in", "not in"))
    )
    rest = other if fewer is one else one
    if len(rest) == 1:
        outside = f"{name} is {label_of(rest.iloc[0])}"
    return [inside, outside] if fewer is one else [outside, inside]
