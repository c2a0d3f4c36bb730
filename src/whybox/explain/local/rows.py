"""A row's SHAP values as an account of its prediction, for one row and for many side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, suggest
from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import label_of
from whybox.explain.effects.dependence import origin_of, size_of
from whybox.explain.effects.probe import without_rounding
from whybox.explain.shapley import ShapValues

if TYPE_CHECKING:
    from whybox.explain.explainer import Explainer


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


def explain_row(adapter: "Explainer", X: Any, row: int = 0, *, output: Any = None) -> RowExplanation:
    """How the row at this position of X gets from the base value to its prediction, feature by feature.

    With several classes, `output` names one; the default is the predicted class.
    """
    return account_of(adapter, adapter.shap(one_row(adapter.table(X), row)), 0, row, output)


def account_of(adapter: ModelAdapter, shap: ShapValues, at: int, row: int, output: Any = None) -> RowExplanation:
    """The account of `shap`'s row `at`, which people know as `row`."""
    assert shap.data is not None
    response = adapter.engine.link.response(shap.base_values + shap.values[at].sum(axis=0))
    index = output_index(adapter, output, decided_output(adapter, shap.data.iloc[[at]]))
    values = without_rounding(shap.values[at, :, index], size_of(shap))
    order = np.argsort(-np.abs(values), kind="stable")
    return RowExplanation(
        **{**origin_of(shap), "rows": 1},
        row=row,
        output=adapter.outputs[index],
        features=tuple(shap.feature_names[feature] for feature in order),
        labels=tuple(label_of(shap.data.iat[at, feature]) for feature in order),
        values=values[order],
        base_value=float(shap.base_values[index]),
        prediction=float(response[index]),
        response_scale=adapter.response_scale,
    )


def stacked_force(adapter: "Explainer", X: Any, *, most: int = 7, output: Any = None) -> StackedForce:
    """Many rows' SHAP values, sorted by prediction. X is rows, or the result of `shap` for them.

    Features beyond the `most` main ones are summed. The default class is the one that the features move most.
    """
    checked_count("most", most, 1)
    shap = X if isinstance(X, ShapValues) else adapter.shap(X)
    sizes = shap.mean_abs()
    index = output_index(adapter, output, int(sizes.sum(axis=0).argmax()))
    ranked = np.argsort(-sizes[:, index], kind="stable")
    order = np.argsort(shap.values[:, :, index].sum(axis=1), kind="stable")
    values, names = shap.values[:, :, index][np.ix_(order, ranked)], [shap.feature_names[at] for at in ranked]
    if len(names) > most + 1:
        values = np.column_stack([values[:, :most], values[:, most:].sum(axis=1)])
        names = [*names[:most], f"{len(names) - most} other features"]
    return StackedForce(
        **origin_of(shap),
        output=adapter.outputs[index],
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


def output_index(adapter: ModelAdapter, output: Any, default: int) -> int:
    if output is None:
        return default
    if str(output) not in adapter.outputs:
        raise InputError(f"The model has no output {output!r}. {suggest(str(output), adapter.outputs)}")
    return adapter.outputs.index(str(output))
