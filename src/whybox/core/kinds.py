"""Names for the kinds of things that every layer speaks of."""

from typing import Literal

Task = Literal["binary", "multiclass", "regression"]
ColumnKind = Literal["numeric", "categorical", "ordinal", "datetime", "id", "text", "constant"]

# How a missing value is shown wherever it stands among a column's values.
MISSING_LABEL = "(missing)"
