"""Average marginal effects, effects at the typical row, and marginal means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from whybox.core.result import Result
from whybox.core.stored import stored
from whybox.explain.adapter import ModelAdapter
from whybox.explain.column_values import Centre, column_of, typical_value
from whybox.explain.effects.averaging import Averager
from whybox.explain.effects.contrasts import Contrasts, Planner, holds_codes, sharing_donors
from whybox.explain.effects.curves import EffectCurve, banded
from whybox.explain.effects.grids import FeatureGrid, axis_of, choose_grid, given_values
from whybox.explain.effects.probe import Probe, Scale, require_choice

_COLUMNS = ["feature", "contrast", "estimate", "low", "high", "output", "row_error", "fit_error", "span"]


@stored("marginal_effects")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginalEffects(Result):
    outputs: tuple[str, ...]
    table: pd.DataFrame
    prediction: np.ndarray  # (outputs,): the mean over the rows, or that of the typical row

    def frame(self) -> pd.DataFrame:
        """feature, contrast, estimate, low, high, output, row_error, fit_error, span.

        The errors are the two parts of the standard error. `span` is a slope's standard deviation, and 1 for levels.
        """
        return self.table.copy()


@stored("marginal_means")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MarginalMeans(EffectCurve):
    """The mean prediction at each level, with an interval."""


def typical_row(adapter: ModelAdapter, X: Any, *, centre: Centre = "mean", weights: Any = None) -> pd.DataFrame:
    """One row with each number at its mean (or median), and each other feature at its commonest value."""
    return _typical(Probe(adapter, X, weights), centre)


def _typical(probe: Probe, centre: Centre) -> pd.DataFrame:
    require_choice("centre", centre, ("mean", "median"))
    cells = []
    for _, column in probe.X.items():
        levelled = column.nunique() < 3 or holds_codes(probe, column)
        value = typical_value(column.astype("category") if levelled else column, probe.weights, centre)
        cells.append(column_of([value], column))
    return pd.concat(cells, axis=1)


def marginal_effects(
    adapter: ModelAdapter,
    X: Any,
    features: Sequence[str] | None = None,
    *,
    at: Literal["rows", "mean", "median"] = "rows",
    steps: Mapping[str, float] | None = None,
    references: Mapping[str, Any] | None = None,
    weights: Any = None,
    scale: Scale = "response",
    training: tuple[Any, Any] | None = None,
    refits: Sequence[ModelAdapter] = (),
) -> MarginalEffects:
    """The mean change in the prediction per unit of a number, or from a reference level to each other level.

    A model that is smooth in a number gives its slope. On one that moves in jumps, as trees do, each row takes a step
    of about a standard deviation, which `contrast` names; `steps` sets others. The reference is the commonest level
    unless `references` names one. `at` averages over the rows, or takes the typical row (see `typical_row`).

    The 95% intervals cover the sampling of rows. They also cover the fit where `refits` holds explainers of the
    cross-validation refits, or the model is an unpenalised regression and `training` is its (X, y). `notes` says which.
    """
    require_choice("at", at, ("rows", "mean", "median"))
    data = Probe(adapter, X, weights, scale)
    probe = data if at == "rows" else Probe(adapter, _typical(data, at), scale=scale)
    steps, references = (
        {data.column(name).name: value for name, value in (given or {}).items()} for given in (steps, references)
    )
    planner, averager = Planner(data, probe), Averager(probe, data, training, refits)
    planned = (
        contrasts
        for column in data.columns(features)
        for contrasts in planner.of(column, steps.get(column.name), references.get(column.name))
    )
    records = []
    for contrasts in sharing_donors(planned):
        found = averager.differences(contrasts)
        band = banded(found.estimate, found.row_variance + found.fit_variance)
        numbers = np.dstack([*band.values(), np.sqrt(found.row_variance), np.sqrt(found.fit_variance)])
        records += [
            (contrasts.feature, label, *cell[:3], output, *cell[3:], contrasts.span)
            for label, cells in zip(contrasts.labels, numbers, strict=True)
            for output, cell in zip(adapter.outputs, cells, strict=True)
        ]
    return MarginalEffects(
        **data.about("average marginal effects" if at == "rows" else f"marginal effects at the {at} row"),
        notes=(averager.note, *planner.notes),
        table=pd.DataFrame(records, columns=_COLUMNS),
        prediction=probe.weights @ probe.on_scale(probe.rows.raw),
    )


def marginal_means(
    adapter: ModelAdapter,
    X: Any,
    feature: str | int,
    grid: Sequence[Any] | None = None,
    *,
    average: Literal["response", "link"] = "response",
    weights: Any = None,
    training: tuple[Any, Any] | None = None,
    refits: Sequence[ModelAdapter] = (),
) -> MarginalMeans:
    """The mean prediction when every row is given each level of `feature`, on the response scale.

    "response" averages the probabilities. "link" averages on the scale on which the model adds up, such as log-odds,
    and converts that mean. These are different quantities. Intervals are those of `marginal_effects`.
    """
    require_choice("average", average, ("response", "link"))
    probe = Probe(adapter, X, weights)
    column = probe.column(feature)
    levels = choose_grid(column, probe.weights, 20) if grid is None else FeatureGrid(given_values(grid, column))
    averager = Averager(probe, probe, training, refits)
    indices = np.arange(len(levels.values))[:, None]
    each_level = Contrasts(str(column.name), levels.values.to_frame(), indices, (), probe.weights)
    found = averager.means(each_level, on_link=average == "link")
    band = banded(found.estimate, found.row_variance + found.fit_variance)
    if adapter.engine.task != "regression":
        band = {name: numbers.clip(0, 1) for name, numbers in band.items()}
    return MarginalMeans(
        **probe.about(f"marginal means, averaged as {adapter.raw_scale if average == 'link' else probe.scale_name}"),
        **band,
        notes=(averager.note, *levels.notes),
        axis=axis_of(column, levels.values, probe.weights),
    )
