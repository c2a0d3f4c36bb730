"""What a registered model calls when it is asked for reasons.

Stored models import `ServedReasons` by this name, and rely on its arguments: change neither.
"""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.data.cleaning import find_columns
from whybox.explain.local.reasons import reasons, with_keys
from whybox.explain.run.context import schema_adapter
from whybox.storage import archive
from whybox.tracking.packaging import EXPLAINING, read_model, read_schema


class ServedReasons:
    """Gives the table that `why` writes, from the files of the MLflow model in `folder` alone."""

    def __init__(self, folder: Path) -> None:
        if not (folder / EXPLAINING).is_file():
            raise InputError(
                "Reasons compare a row with training rows, and this model was stored without any. Use `whybox why` "
                "with --reference-rows, or train it with `store_rows: true`."
            )
        stored, schema = archive.load(folder / EXPLAINING), read_schema(folder)
        self._adapter = schema_adapter(read_model(folder), stored["background"], schema)
        self._wordings, self._ids = stored["wordings"], schema.ids
        self._one_at_a_time = threading.Lock()  # a server's threads share the engine

    def __call__(self, given: pd.DataFrame, features: pd.DataFrame, top: int) -> pd.DataFrame:
        """`given` holds the rows as they came, and `features` what the model has made of them."""
        rows = features if len(given) else self._adapter.background  # the columns do not depend on the rows
        with self._one_at_a_time:
            columns = reasons(self._adapter, rows, top, wordings=self._wordings).columns()
        ids = find_columns(given.columns, self._ids)
        table = with_keys(
            {name: _nullable(values[: len(given)]) for name, values in columns.items()},
            {name: pd.array(given.iloc[:, place].to_numpy()) for name, place in ids.items()},
            range(len(given)),
        )
        table.index = given.index
        return table


def _nullable(values: Any) -> Any:
    """MLflow's server writes pandas' NA as null, but NaN as NaN, which is no JSON."""
    if values.dtype.kind == "f":
        return pd.arrays.FloatingArray(numbers := np.asarray(values), np.isnan(numbers))
    return values.astype("string")
