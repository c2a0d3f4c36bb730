"""Each row's prediction with its main reasons for and against, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.explain import shapley
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import label_of
from whybox.explain.evaluator import BATCH_CELLS
from whybox.explain.wording import Reason, Wording, possible_reasons

SIDES = {"for": "raises", "against": "lowers"}
RESOLUTION = 1e-11  # of the size of a row's prediction: a smaller difference is rounding


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reasons(Result):
    feature_names: tuple[str, ...]  # of all that may be a reason: a feature, or several that share a code
    codes: tuple[str | None, ...] | None = None  # one for each of those, where any has one
    predictions: pd.DataFrame  # prediction, and for a classifier probability_of and probability
    # The next three go by (side, rank), the side that raises first. A row may have fewer reasons than ranks.
    features: np.ndarray  # (rows, 2, top): positions in feature_names, or -1
    sizes: np.ndarray  # (rows, 2, top): SHAP values, or NaN
    sentences: pd.DataFrame  # for_1, ..., against_1, ...

    def wide(self) -> pd.DataFrame:
        """One row per row of X: the predictions' columns, then for_1, for_1_size, ..., against_1, against_1_size, ...

        With codes there is also for_1_code, and so on. The columns and their dtypes do not depend on the rows, so that
        the tables of several chunks can be joined.
        """
        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        """Those of `wide`, as arrays."""
        columns = {name: column.array for name, column in self.predictions.items()}
        codes = pd.array(self.codes or (), dtype="str")
        each = (part.reshape(self.rows, -1).T for part in (self.features, self.sizes))
        for (name, words), features, sizes in zip(self.sentences.items(), *each, strict=True):
            columns |= {name: words.array, f"{name}_size": sizes}
            if self.codes is not None:
                columns[f"{name}_code"] = codes.take(features, allow_fill=True)
        return columns

    def frame(self) -> pd.DataFrame:
        """row, side, rank, feature, reason, size; and code, where there are codes."""
        row, side, rank = found = np.nonzero(self.features >= 0)
        return pd.DataFrame(
            {
                "row": row,
                "side": np.array(list(SIDES))[side],
                "rank": rank + 1,
                "feature": np.array(self.feature_names, dtype=object)[self.features[found]],
                "reason": self.sentences.to_numpy().reshape(self.features.shape)[found],
                "size": self.sizes[found],
                **({} if self.codes is None else {"code": pd.array(self.codes, dtype="str")[self.features[found]]}),
            }
        )

    def leading(self) -> pd.DataFrame:
        """feature, side, share: in what share of the rows each feature is the first reason on each side."""
        counts = [np.bincount(side + 1, minlength=len(self.feature_names) + 1)[1:] for side in self.features[..., 0].T]
        index = pd.MultiIndex.from_product([list(SIDES), self.feature_names], names=["side", "feature"])
        return pd.DataFrame({"share": np.ravel(counts) / self.rows}, index=index).reset_index()


def with_keys(columns: dict[str, Any], ids: Mapping[str, Any], positions: Sequence[int]) -> pd.DataFrame:
    """The table that `why` writes: each row's ids, or else its number in the source, and then the columns."""
    keys = ids or {"row": np.asarray(positions, dtype=np.int64) + 1}
    return pd.DataFrame(
        {f"{name}_id" if name in columns else name: key for name, key in keys.items()} | columns, copy=False
    )


def reasons(
    adapter: ModelAdapter, X: Any, top: int, *, seed: int = 0, wordings: Mapping[str, Wording] | None = None
) -> Reasons:
    """A row's reasons do not depend on the rows that come with it."""
    checked_count("top", top, 1)
    table = adapter.table(X)
    possible = possible_reasons(adapter.engine.features, wordings or {})
    members, starts = _members(possible)
    features = np.full((len(table), 2, top), -1)
    sizes = np.full(features.shape, np.nan)
    response = adapter.engine.response(table)
    decisions = adapter.decisions(table, response) if adapter.class_names else np.zeros(len(table), dtype=np.intp)
    outputs = decisions if adapter.engine.task == "multiclass" else 0 * decisions
    step = max(1, BATCH_CELLS // (table.shape[1] * len(adapter.outputs)))
    for start in range(0, len(table), step):
        block = slice(start, start + step)
        shap = shapley.shap(adapter, table.iloc[block], seed=seed)
        own = shap.values[np.arange(shap.rows), :, outputs[block]]
        values = np.add.reduceat(own[:, members], starts, axis=1) if possible else own[:, :0]
        # In whole steps, so that rounding, which depends on the size of the block, neither makes nor orders reasons.
        unit = RESOLUTION * (np.abs(shap.base_values).max() + np.abs(own).max(axis=1, keepdims=True))
        steps = np.round(values / np.where(unit > 0, unit, 1))
        for side, sign in enumerate((1, -1)):
            chosen = np.argsort(-sign * steps, axis=1, kind="stable")[:, :top]
            counts, size = sign * np.take_along_axis(steps, chosen, 1) > 0, np.take_along_axis(values, chosen, 1)
            features[block, side, : chosen.shape[1]] = np.where(counts, chosen, -1)
            sizes[block, side, : chosen.shape[1]] = np.where(counts, size, np.nan)
    return Reasons(
        method=shap.method,
        scale=shap.scale,
        rows=len(table),
        seed=shap.seed,
        notes=shap.notes,
        feature_names=tuple(reason.name for reason in possible),
        codes=tuple(reason.code for reason in possible) if any(one.code for one in (wordings or {}).values()) else None,
        predictions=_predictions(adapter, response, decisions, outputs),
        features=features,
        sizes=sizes,
        sentences=_sentences(table, features, possible),
    )


def _members(possible: list[Reason]) -> tuple[list[int], np.ndarray]:
    """The features of one reason after another, and where each reason starts among them."""
    counts = [len(reason.positions) for reason in possible]
    return [position for reason in possible for position in reason.positions], np.cumsum([0, *counts[:-1]])


def _predictions(
    adapter: ModelAdapter, response: np.ndarray, decisions: np.ndarray, outputs: np.ndarray
) -> pd.DataFrame:
    if adapter.engine.task == "regression":
        return pd.DataFrame({"prediction": response[:, 0]})
    return pd.DataFrame(
        {
            "prediction": pd.array(adapter.class_names, dtype="str").take(decisions),
            "probability_of": pd.array(adapter.outputs, dtype="str").take(outputs),
            "probability": response[np.arange(len(response)), outputs].clip(0, 1),
        }
    )


def _sentences(table: pd.DataFrame, features: np.ndarray, possible: list[Reason]) -> pd.DataFrame:
    """Each distinct sentence is written once, and the rows point to it."""
    written: list[str] = []
    pointers = np.full(features.shape, -1)
    for side, verb in enumerate(SIDES.values()):
        for at in np.flatnonzero(np.bincount(features[:, side].ravel() + 1)[1:]):
            rows, ranks = np.nonzero(features[:, side] == at)
            text, positions = possible[at].texts[side], possible[at].positions
            places, values = (0, []) if text else _values_in_words(table, rows, positions)
            pointers[rows, side, ranks] = len(written) + places
            ending = f"{verb if len(positions) == 1 else verb.removesuffix('s')} it"
            written += [text] if text else [f"{words} {ending}" for words in values]
    sentences = pd.array(written, dtype="str")
    return pd.DataFrame(
        {
            f"{name}_{rank}": sentences.take(pointer, allow_fill=True)
            for side, name in enumerate(SIDES)
            for rank, pointer in enumerate(pointers[:, side].T, 1)
        },
        copy=False,
    )


def _values_in_words(table: pd.DataFrame, rows: np.ndarray, positions: tuple[int, ...]) -> tuple[np.ndarray, Any]:
    """Such as "age = 56": each row's place among the distinct ones, and those."""
    parts = []
    for name in (table.columns[position] for position in positions):
        codes, distinct = table[name].array.take(rows).factorize(use_na_sentinel=False)
        parts.append((codes, np.array([f"{name} = {label_of(value)}" for value in distinct], dtype=object)))
    if len(parts) == 1:
        return parts[0]
    places, words = pd.factorize(reduce(lambda left, right: left + " and " + right, (own[at] for at, own in parts)))
    return places, words
