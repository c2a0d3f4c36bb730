"""A row's SHAP values as the parts of its prediction, for one row and for many side by side."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import label_of
from whybox.explain.shapley import ShapRow, ShapValues, origin_of, size_of, without_rounding

STACKED_FEATURES = 7


@stored("row_explanation")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowExplanation(Result):
    row: int
    output: str
    features: tuple[str, ...]  # the largest share first
    labels: tuple[str, ...]  # the row's values
    values: np.ndarray  # (features,): from `base_value` they add up to `total`, on `scale`
    base_value: float
    prediction: float  # on `response_scale`
    response_scale: str
    caption: str = ""  # why the row was chosen, and what really happened

    @property
    def total(self) -> float:
        return self.base_value + float(self.values.sum())

    def frame(self) -> pd.DataFrame:
        """feature, value, output, shap; the largest first."""
        return pd.DataFrame(
            {"feature": self.features, "value": self.labels, "output": self.output, "shap": self.values}
        )


@stored("stacked_force")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StackedForce(Result):
    output: str
    order: np.ndarray  # the rows' positions in X, from the lowest prediction to the highest
    features: tuple[str, ...]  # the main ones; the last may stand for all others
    values: np.ndarray  # (rows, features), in that order
    base_value: float

    def frame(self) -> pd.DataFrame:
        """place, row, feature, output, shap."""
        place, feature = np.indices(self.values.shape).reshape(2, -1)
        table = {"place": place, "row": self.order[place], "feature": np.array(self.features)[feature]}
        return pd.DataFrame({**table, "output": self.output, "shap": self.values.ravel()})


def explain_row(adapter: ModelAdapter, shap: ShapValues, at: int, row: int, output: object = None) -> RowExplanation:
    """The explanation of the row at position `at` of `shap`, which people know as `row`."""
    cells = shap.explained_rows().iloc[[at]]
    index = output_index(adapter.outputs, output, decided_output(adapter, cells))
    return replace(
        ranked(shap[at], index),
        row=row,
        prediction=float(adapter.response(cells)[0, index]),
        response_scale=adapter.response_scale,
    )


def ranked(one: ShapRow, index: int) -> RowExplanation:
    """The row's values for one output. SHAP values know the prediction only on their own scale."""
    shap = one.alone
    values = without_rounding(one.values[:, index], size_of(shap))
    order = np.argsort(-np.abs(values), kind="stable")
    return RowExplanation(
        **origin_of(shap),
        row=one.row,
        output=shap.output_names[index],
        features=tuple(shap.feature_names[feature] for feature in order),
        labels=tuple(label_of(shap.explained_rows().iat[0, feature]) for feature in order),
        values=values[order],
        base_value=float(shap.base_values[index]),
        prediction=float(shap.base_values[index] + values.sum()),
        response_scale=shap.scale,
    )


def leading_output(one: ShapRow, output: object) -> RowExplanation:
    """As `ranked`, for the named output or else the one with the highest prediction."""
    highest = int((one.base_values + one.values.sum(axis=0)).argmax())
    return ranked(one, output_index(one.alone.output_names, output, highest))


def stacked_force(shap: ShapValues, most: int = STACKED_FEATURES, output: object = None) -> StackedForce:
    sizes = shap.mean_abs()
    index = output_index(shap.output_names, output, int(sizes.sum(axis=0).argmax()))
    ranked = np.argsort(-sizes[:, index], kind="stable")
    order = np.argsort(shap.values[:, :, index].sum(axis=1), kind="stable")
    values, names = shap.values[:, :, index][np.ix_(order, ranked)], [shap.feature_names[at] for at in ranked]
    if len(names) > most + 1:
        values = np.column_stack([values[:, :most], values[:, most:].sum(axis=1)])
        names = [*names[:most], f"{len(names) - most} other features"]
    return StackedForce(
        **origin_of(shap),
        output=shap.output_names[index],
        order=order,
        features=tuple(names),
        values=values,
        base_value=float(shap.base_values[index]),
    )


def one_row(table: pd.DataFrame, row: int) -> pd.DataFrame:
    if not isinstance(row, int | np.integer) or not 0 <= row < len(table):
        raise InputError(f"There is no row {row!r}. Give a position from 0 to {len(table) - 1:,}.")
    return table.iloc[[row]].reset_index(drop=True)


def decided_output(adapter: ModelAdapter, row: pd.DataFrame) -> int:
    """The output that speaks for a row: its predicted class, where there are several outputs."""
    return int(adapter.decisions(row)[0]) if len(adapter.outputs) > 1 else 0


def output_index(outputs: tuple[str, ...], output: object, default: int) -> int:
    if output is None:
        return default
    if str(output) not in outputs:
        raise InputError(f"The model has no output {output!r}. {suggest(str(output), outputs)}")
    return outputs.index(str(output))
