"""Keeping users' text as text in the formats that have no library to do it."""

import re

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# Markup, and what would turn into a link or an emoji. An underscore inside a word is neither.
_MARKUP = re.compile(
    r"[\\`*\[\]<>&|~#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)", re.IGNORECASE
)


def xml_text(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", text)


def markdown_text(text: str) -> str:
    """One line that shows as written. Dialects differ on backslashes, but all read character references."""
    text = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(xml_text(text).split()))
    # GitHub looks for formulas and mentions after it has read the references.
    return re.sub(r"[$@]", r"<span>\g<0></span>", text)
