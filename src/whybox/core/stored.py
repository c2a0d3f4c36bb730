"""The tags under which classes are stored. A tag never changes, so a class may be renamed or moved freely."""

from collections.abc import Callable

FORMAT_VERSION = 2


CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}


def stored[Class: type](tag: str) -> Callable[[Class], Class]:
    """Lets a dataclass or pydantic model be stored, field by field.

    A new field needs a default. Renaming or removing one needs an entry in `storage/migrations.py`.
    """

    def register(kind: Class) -> Class:
        if CLASSES.setdefault(tag, kind).__qualname__ != kind.__qualname__:
            raise TypeError(f"{kind.__name__} and {CLASSES[tag].__name__} are both stored as {tag!r}")
        TAGS[kind] = tag
        return kind

    return register
