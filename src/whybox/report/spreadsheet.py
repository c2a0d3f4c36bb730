"""Keeping users' text from becoming a formula when a spreadsheet opens a CSV file."""

import pandas as pd

_FORMULA = r"[\s]*[=+\-@]|[\t\r]"
_NUMBER = r"[+-][0-9][0-9,]*\.?[0-9]*(e[+-]?[0-9]+)?"


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before each cell and column name that a spreadsheet would compute."""
    cells = {
        name: _quoted(column.astype("str")) if column.dtype.kind == "O" else column for name, column in table.items()
    }
    return pd.DataFrame(cells).set_axis(_quoted(pd.Series(table.columns, dtype="str")), axis=1)


def _quoted(text: pd.Series) -> pd.Series:
    risky = text.str.match(_FORMULA)
    return text.mask(risky & ~text.str.fullmatch(_NUMBER), "'" + text) if risky.any() else text
