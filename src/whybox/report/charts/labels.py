"""Text that fits its room: labels that are cut and still differ, and titles in several lines."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, count
from unicodedata import east_asian_width

from whybox.core.kinds import MISSING_LABEL

# Between a feature and its value, or two features. Each side is cut by itself, so a long name never hides a value.
_JOINTS = re.compile(r"( = | → |: | vs | × | \+ | (?=\([<>]?[\d,.]+%?\)$)| (?=\+[\d,.]+(?: days)?$))")
_NUMBER = re.compile(r"[(<>]*[\d,.e+-]{1,16}(%| days)?\)?")
_MAX_PARTS, _MAX_LINES = 5, 4
_THIN, _BROAD = set(" !'(),-./:;I[]fijlrt|"), set("%@MWmw…→")


@lru_cache(4096)
def text_width(text: str, size: float = 11) -> float:
    """In pixels, about as Helvetica sets it."""

    def share(letter: str) -> float:
        if letter in _BROAD or east_asian_width(letter) in "WF":
            return 0.95
        return 0.3 if letter in _THIN else 0.7 if letter.isupper() else 0.55

    return size * sum(map(share, text))


def abbreviated(labels: Sequence[str], room: float) -> list[str]:
    """Each label in about so many pixels. No two read alike."""
    plain = [" ".join(label.split()) for label in labels]
    if len(set(plain)) == len(plain) and all(text_width(label) <= room for label in plain):
        return plain
    split = [_JOINTS.split(label, _MAX_PARTS - 1) for label in plain]
    every_part = {part for pieces in split for part in pieces[::2]}
    return distinct([_fitted(pieces, room, every_part) for pieces in split])


def distinct(labels: Sequence[str]) -> list[str]:
    """With a number after each repeat. On an axis of names, equal ones would share a line."""
    found: dict[str, None] = {}
    for label in labels:
        numbered = (f"{label} #{repeat}" if repeat > 1 else label for repeat in count(1))
        found[next(one for one in numbered if one not in found)] = None
    return list(found)


def _fitted(pieces: list[str], room: float, every_part: set[str]) -> str:
    """Short parts stay whole, and the long ones share what is left."""
    left, pieces = room - text_width("".join(pieces[1::2])), list(pieces)
    order = sorted(range(0, len(pieces), 2), key=lambda place: text_width(pieces[place]))
    for done, place in enumerate(order):
        part = pieces[place]
        if part != MISSING_LABEL and not _NUMBER.fullmatch(part):  # a number that is cut is another number
            pieces[place] = _cut(part, left / (len(order) - done), every_part)
        left -= text_width(pieces[place])
    return "".join(pieces)


def _cut(text: str, room: float, others: set[str]) -> str:
    """Its start; if another starts alike, also the place where the two begin to differ."""
    if text_width(text) <= room:
        return text
    start = _start(text, room)
    shared = max((_shared_start(text, other) for other in others if other != text), default=0)
    if shared < len(start) - 1 or shared == len(text):
        return start
    head = _start(text, room / 3)
    room -= text_width(head)
    # From the start of the word that differs, as far as there is room.
    word = len(re.sub(r"[^\W_]*$", "", text[:shared]))
    word = word if text_width(text[word : shared + 1] + "…") <= room else shared
    while word and text_width(text[word - 1 :]) <= room:
        word -= 1
    return head + _start(text[word:], room, shared - word + 1)


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _start(text: str, room: float, least: int = 2) -> str:
    if len(text) <= least + 1 or text_width(text) <= room:
        return text
    return text[: max(least, _letters_in(text, room - text_width("…")))].rstrip() + "…"


def _letters_in(text: str, room: float) -> int:
    return bisect(list(accumulate(map(text_width, text))), room)


def wrapped(text: str, room: float, size: float) -> list[str]:
    lines = list(_lines(text, room, size))
    return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES - 1], lines[_MAX_LINES - 1][:-1] + "…"]


def _lines(text: str, room: float, size: float) -> Iterator[str]:
    while text_width(text, size) > room:
        fits = max(1, _letters_in(text, room * 11 / size))
        ends = (text.rfind(" ", fits // 5, fits + 1), text.rfind("_", fits // 2, fits) + 1, fits)
        end = next(end for end in ends if end > 0)
        yield text[:end]
        text = text[end:].lstrip()
    yield text
