"""whybox's parts of a version's description. All the rest of it is a person's, and stays."""

import re

MAX_LENGTH = 5000  # of the column in MLflow's databases
# Markdown that shows as nothing. The heading stands above it, since the version list shows the first line as written.
OPENING, CLOSING = "[//]: # (whybox rewrites from the heading above)", "[//]: # (whybox rewrites up to here)"
_EARLIER_OPENING = "[//]: # (whybox rewrites from here)"
_START = rf"(?:(?:^.+\n---\n\n)?{re.escape(OPENING)}|{re.escape(_EARLIER_OPENING)})"
_OURS = re.compile(rf"{_START}[\s\S]*?{re.escape(CLOSING)}", re.MULTILINE)
_FIRST_PARAGRAPH = re.compile(rf"{_START}\n\n.*", re.MULTILINE)
_PROMOTED = "**Promoted to `@champion`** by "  # a bare @name would become a link to GitHub
_PROMOTION = re.compile(rf"(?:\A|\n\n){re.escape(_PROMOTED)}.*")


def merged(written: str, ours: str) -> str:
    """The description with our part replaced, or else added. The first paragraph of `ours` is its heading."""
    heading, _, body = ours.strip().partition("\n\n")
    block = f"{heading}\n---\n\n{OPENING}\n\n{body}\n\n{CLOSING}"
    if found := _OURS.search(written):
        return written[: found.start()] + block + written[found.end() :]
    for mark in (OPENING, _EARLIER_OPENING, CLOSING):  # one that has lost its partner
        written = written.replace(mark, "")
    return f"{written}\n\n{block}".lstrip("\n")


def without_ours(written: str) -> str:
    # A link that had no room for the marks around it.
    unmarked = re.sub(r"\n\n\[Open the report\]\(#/experiments/\S+\)$", "", written)
    return _OURS.sub("", unmarked).rstrip()


def with_promotion(written: str, by: str) -> str:
    """With this promotion in place of an earlier one: under the verdict, or else at the end."""
    written = _PROMOTION.sub("", written)
    at = found.end() if (found := _FIRST_PARAGRAPH.search(written)) else len(written)
    return f"{written[:at]}\n\n{_PROMOTED}{by}{written[at:]}".lstrip("\n")
