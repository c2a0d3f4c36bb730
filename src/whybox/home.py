"""The folder that holds local state."""

import os
from pathlib import Path


def home(*parts: str) -> Path:
    """`WHYBOX_HOME`, or a folder inside it, made on first use."""
    root = Path(os.environ.get("WHYBOX_HOME") or ".whybox").expanduser().resolve()
    folder = root.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
