"""The folder that holds local state."""

import os
from pathlib import Path


def home_path() -> Path:
    """`WHYBOX_HOME`, which need not exist."""
    return Path(os.environ.get("WHYBOX_HOME") or ".whybox").expanduser().resolve()


def home(*parts: str) -> Path:
    """`WHYBOX_HOME`, or a folder inside it, made on first use."""
    folder = home_path().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def home_or_temporary(*parts: str) -> Path:
    """As `home`, for files that need not be kept: where that is read-only, a folder that ends with the process."""
    if is_writable(home_path().joinpath(*parts)):
        return home(*parts)
    from whybox.system.scratch import process_folder

    folder = process_folder().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_writable(path: Path) -> bool:
    """Whether this file or folder can be changed, or else be made."""
    return os.access(next(place for place in (path, *path.parents) if place.exists()), os.W_OK)
