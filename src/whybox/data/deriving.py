"""Computing a derived column from cleaned ones, for training and serving alike.

This file is copied into every registered model, so it imports none of whybox. Stored trees name these operations:
change the meaning of none. Every value is a float: a flag is 0 or 1, a date is in microseconds, and missing is NaN.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

FLAG_LEVELS = ("False", "True")
LARGEST = float(np.finfo(np.float32).max)  # as for a column that is read


def _compared(compare: np.ufunc, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(left) | np.isnan(right), np.nan, compare(left, right))


def _logical(decisive: float, *flags: np.ndarray) -> np.ndarray:
    """As in SQL: one decisive flag settles it, even beside a missing one."""
    settled = reduce(np.logical_or, [flag == decisive for flag in flags])
    return np.where(settled, decisive, 1 - decisive + 0 * sum(flags))


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))  # NaN ** 0 would be 1


_COMPARISONS = {
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal},
    **{">": np.greater, ">=": np.greater_equal},
}
_OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide, "%": np.mod},
    **{"negative": np.negative, "abs": np.abs, "log": np.log, "sqrt": np.sqrt, "min": np.minimum, "max": np.maximum},
    **{sign: partial(_compared, compare) for sign, compare in _COMPARISONS.items()},
    "**": _power,
    "and": partial(_logical, 0.0),
    "or": partial(_logical, 1.0),
    "not": partial(np.subtract, 1.0),
    "is_missing": np.isnan,
}


def derive(table: pd.DataFrame, rules: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """The cleaned table with a further column for each rule."""
    derived = {name: derived_column(table, rule["tree"], rule["is_flag"]) for name, rule in rules.items()}
    return pd.concat([table, pd.DataFrame(derived, table.index)], axis=1) if derived else table


def derived_column(table: Any, tree: list[Any], is_flag: bool) -> Any:
    """An array of numbers, or a Categorical of False and True. `table` gives a Series for each name."""
    with np.errstate(all="ignore"):
        values = _evaluated(tree, table)
    if is_flag:
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(np.int8), FLAG_LEVELS)
    return np.where(np.abs(values) > LARGEST, np.nan, values + 0.0)  # adding zero turns -0.0 into 0.0


def _evaluated(tree: list[Any], table: Any) -> np.ndarray:
    match tree:
        case ["value", number]:
            return np.asarray(number, float)
        case ["column", name]:
            column = table[name]
            if isinstance(column.dtype, pd.CategoricalDtype):
                return np.where(column.isna(), np.nan, column.cat.codes)
            if column.dtype.kind == "M":
                return np.where(column.isna(), np.nan, column.to_numpy("datetime64[us]").view(np.int64))
            return np.asarray(column.to_numpy(float))
        case ["among", ["column", name], ["value", levels]]:
            return np.where(table[name].isna(), np.nan, table[name].isin(levels))
        case ["same", ["column", left], ["column", right], ["value", spellings]]:
            ours, theirs = table[left].array, table[right].array
            places = ours.categories.get_indexer([spellings.get(level, level) for level in theirs.categories])
            return np.where(ours.isna() | theirs.isna(), np.nan, ours.codes == np.append(places, -1)[theirs.codes])
    values = np.asarray(_OPERATIONS[tree[0]](*(_evaluated(operand, table) for operand in tree[1:])), float)
    return np.where(np.isinf(values), np.nan, values)  # what has no value, such as x / 0, is missing
