"""Keeping users' text as text in XML, in Markdown, and in a CSV file that a spreadsheet opens."""

import re

import pandas as pd

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# Markup, and what would turn into a link or an emoji. An underscore inside a word is neither.
_MARKUP = re.compile(
    r"[\\`*\[\]<>&|~#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.IGNORECASE
)
_FORMULA = r"[\s]*[=+\-@]|[\t\r]"
_NUMBER = r"[+-][0-9][0-9,]*\.?[0-9]*(e[+-]?[0-9]+)?"


def xml_text(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", text)


def markdown_text(text: str) -> str:
    """One line that shows as written. Dialects differ on backslashes, but all read character references."""
    text = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(xml_text(text).split()))
    # GitHub looks for formulas and mentions after it has read the references.
    return re.sub(r"[$@]", r"<span>\g<0></span>", text)


def spreadsheet_text(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before each cell and column name that a spreadsheet would compute."""
    cells = {
        name: _defused(column.astype("str")) if column.dtype.kind == "O" else column for name, column in table.items()
    }
    return pd.DataFrame(cells).set_axis(_defused(pd.Series(table.columns, dtype="str")), axis=1)


def _defused(text: pd.Series) -> pd.Series:
    risky = text.str.match(_FORMULA)
    return text.mask(risky & ~text.str.fullmatch(_NUMBER), "'" + text) if risky.any() else text
