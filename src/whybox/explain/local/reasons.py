"""Each row's prediction with its main reasons for and against, in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.explain import shapley
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import labels_of
from whybox.explain.evaluator import BATCH_CELLS
from whybox.explain.shapley import size_of, without_rounding

SIDES = {"for": "raises", "against": "lowers"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reasons(Result):
    feature_names: tuple[str, ...]
    predictions: pd.DataFrame  # prediction, and for a classifier probability_of and probability
    # The next three go by (side, rank), the side that raises first. A row may have fewer reasons than ranks.
    features: np.ndarray  # (rows, 2, top): positions in feature_names, or -1
    sizes: np.ndarray  # (rows, 2, top): SHAP values, or NaN
    sentences: pd.DataFrame  # for_1, ..., against_1, ...

    def wide(self) -> pd.DataFrame:
        """One row per row of X: the predictions' columns, then for_1, for_1_size, ..., against_1, against_1_size, ...

        The columns and their dtypes do not depend on the rows, so that the tables of several chunks can be joined.
        """
        columns = dict(self.predictions.items())
        for (name, words), sizes in zip(self.sentences.items(), self.sizes.reshape(self.rows, -1).T, strict=True):
            columns |= {name: words, f"{name}_size": sizes}
        return pd.DataFrame(columns)

    def frame(self) -> pd.DataFrame:
        """row, side, rank, feature, reason, size."""
        row, side, rank = found = np.nonzero(self.features >= 0)
        return pd.DataFrame(
            {
                "row": row,
                "side": np.array(list(SIDES))[side],
                "rank": rank + 1,
                "feature": np.array(self.feature_names, dtype=object)[self.features[found]],
                "reason": self.sentences.to_numpy().reshape(self.features.shape)[found],
                "size": self.sizes[found],
            }
        )

    def leading(self) -> pd.DataFrame:
        """feature, side, share: in what share of the rows each feature is the first reason on each side."""
        counts = [np.bincount(side + 1, minlength=len(self.feature_names) + 1)[1:] for side in self.features[..., 0].T]
        index = pd.MultiIndex.from_product([list(SIDES), self.feature_names], names=["side", "feature"])
        return pd.DataFrame({"share": np.ravel(counts) / self.rows}, index=index).reset_index()


def reasons(adapter: ModelAdapter, X: Any, top: int, *, seed: int = 0) -> Reasons:
    checked_count("top", top, 1)
    table = adapter.table(X)
    features = np.full((len(table), 2, top), -1)
    sizes = np.full(features.shape, np.nan)
    response = adapter.engine.response(table)
    decisions = adapter.decisions(table, response) if adapter.class_names else np.zeros(len(table), dtype=np.intp)
    outputs = decisions if adapter.engine.task == "multiclass" else 0 * decisions
    step = max(1, BATCH_CELLS // (table.shape[1] * len(adapter.outputs)))
    for start in range(0, len(table), step):
        block = slice(start, start + step)
        shap = shapley.shap(adapter, table.iloc[block], seed=seed)
        values = without_rounding(shap.values[np.arange(shap.rows), :, outputs[block]], size_of(shap))
        order = np.argsort(-values, axis=1, kind="stable")
        for side, (sign, chosen) in enumerate(((1, order[:, :top]), (-1, order[:, ::-1][:, :top]))):
            size = np.take_along_axis(values, chosen, axis=1)
            features[block, side, : chosen.shape[1]] = np.where(sign * size > 0, chosen, -1)
            sizes[block, side, : chosen.shape[1]] = np.where(sign * size > 0, size, np.nan)
    return Reasons(
        method=shap.method,
        scale=shap.scale,
        rows=len(table),
        seed=shap.seed,
        notes=shap.notes,
        feature_names=shap.feature_names,
        predictions=_predictions(adapter, response, decisions, outputs),
        features=features,
        sizes=sizes,
        sentences=_sentences(table, features),
    )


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


def _sentences(table: pd.DataFrame, features: np.ndarray) -> pd.DataFrame:
    """Each distinct sentence is written once, and the rows point to it."""
    columns = {}
    for side, (name, verb) in enumerate(SIDES.items()):
        written: list[str] = []
        pointers = np.full(features[:, side].shape, -1)
        for position, (feature, column) in enumerate(table.items()):
            rows, ranks = np.nonzero(features[:, side] == position)
            codes, labels = pd.factorize(labels_of(column.iloc[rows]))
            pointers[rows, ranks] = len(written) + codes
            written += [f"{feature} = {label} {verb} it" for label in labels]
        sentences = pd.array(written, dtype="str")
        for rank, pointer in enumerate(pointers.T, 1):
            columns[f"{name}_{rank}"] = sentences.take(pointer, allow_fill=True)
    return pd.DataFrame(columns)
