"""A local linear surrogate, after LIME (Ribeiro, Singh and Guestrin 2016)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.result import TableResult
from whybox.core.stored import stored
from whybox.explain.arguments import checked_count
from whybox.explain.column_values import as_numbers, has_distance, kind_of, label_of
from whybox.explain.engines.input_columns import mixed, stacked
from whybox.explain.evaluator import Evaluator
from whybox.explain.local.contributions import decided_output, one_row, output_index

KERNEL_WIDTH = 0.75
_POOR_FIT = 0.5


@stored("local_surrogate")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocalSurrogate(TableResult):
    """Columns: feature, value, effect, slope; the largest effect first.

    `effect` is what the row's value adds over the background's, as a SHAP value does. `slope` is per unit, for numbers
    only.
    """

    row: int
    output: str
    r2: float  # on neighbours that took no part in the fit
    prediction: float  # the model's
    local_prediction: float  # the surrogate's


def lime(
    evaluator: Evaluator, row: int, samples: int, output: object, seed: int, width: float = KERNEL_WIDTH
) -> LocalSurrogate:
    adapter, features = evaluator.adapter, evaluator.X.shape[1]
    checked_count("samples", samples, 2 * features + 10)
    if not width > 0:
        raise InputError(f"width must be positive, but is {width}.")
    others = evaluator.X if adapter.background is None else adapter.background
    if adapter.background is None and len(others) < 2:
        raise InputError("LIME draws neighbours from other rows. Give the explainer a background, or more rows in X.")
    pool = stacked(one_row(evaluator.X, row), others)
    offsets, units = zip(*(_offsets(column) for _, column in pool.items()), strict=True)
    offset = np.column_stack(offsets)

    random = np.random.default_rng(seed)
    sources = random.integers(1, len(pool), (samples, features)) * (random.random((samples, features)) < 0.5)
    sources[np.isnan(np.take_along_axis(offset, sources, axis=0))] = (
        0  # a missing value is at no distance from a number
    )
    sources[0] = 0
    predicted = evaluator.on_scale(adapter.engine.raw(mixed(pool, sources)))
    index = output_index(adapter.outputs, output, decided_output(adapter, pool.iloc[:1]))
    design = np.column_stack([np.take_along_axis(offset, sources, axis=0), np.ones(samples)])
    distance = (design[:, :-1] ** 2).sum(axis=1)
    y, kernel = predicted[:, index], np.exp(-distance / (2 * width**2 * features))

    fit, test = slice(samples * 4 // 5), slice(samples * 4 // 5, None)
    weighted = design[fit].T * kernel[fit]
    coefficients = np.linalg.lstsq(weighted @ design[fit], weighted @ y[fit], rcond=None)[0]
    missed = kernel[test] @ (y - design @ coefficients)[test] ** 2
    spread = kernel[test] @ (y[test] - np.average(y[test], weights=kernel[test] + 1e-300)) ** 2
    r2 = float(1 - missed / spread) if np.ptp(y[test]) > 0 else 1.0

    table = pd.DataFrame(
        {
            "feature": pool.columns,
            "value": [label_of(column.iloc[0]) for _, column in pool.items()],
            "effect": -coefficients[:-1] * np.nan_to_num(offset[1:]).mean(axis=0),
            "slope": coefficients[:-1] / units,
        }
    )
    return LocalSurrogate(
        method="local linear surrogate (LIME)",
        scale=evaluator.scale_name,
        rows=samples,
        seed=seed,
        notes=(f"The surrogate fits poorly (R² {r2:.2f}), so do not rely on it here.",) * (r2 < _POOR_FIT),
        row=row,
        output=adapter.outputs[index],
        table=table.sort_values("effect", key=np.abs, ascending=False, kind="stable", ignore_index=True),
        r2=r2,
        prediction=float(y[0]),
        local_prediction=float(coefficients[-1]),
    )


def _offsets(column: pd.Series) -> tuple[np.ndarray, float]:
    """How far each value is from the first, in standard deviations or as 1 for another level; and that deviation."""
    if has_distance(column) and pd.notna(column.iloc[0]):
        numbers = as_numbers(column)
        spread = float(np.nanstd(numbers)) or 1.0
        return (numbers - numbers[0]) / spread, spread if kind_of(column) == "numeric" else np.nan
    codes, _ = pd.factorize(column.isna() if has_distance(column) else column, use_na_sentinel=False)
    return (codes != 0).astype(float), np.nan
