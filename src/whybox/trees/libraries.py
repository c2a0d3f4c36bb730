"""Which library a model belongs to, found without importing any."""

from typing import Any, Literal

Library = Literal["lightgbm", "xgboost", "catboost"]


def library_of(model: Any) -> Library | None:
    packages = {ancestor.__module__.partition(".")[0] for ancestor in type(model).__mro__}
    libraries: tuple[Library, ...] = ("lightgbm", "xgboost", "catboost")
    return next((library for library in libraries if library in packages), None)


class Unsupported(Exception):
    """A faster path cannot serve this model. The message says why, and is shown with the results."""
