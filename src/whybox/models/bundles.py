"""Importing a bundle: the user's own modules, as one package that is named after its content.

The name lets two versions of `mymodel` live in one process. This file is copied into every registered model, so it
imports none of whybox.
"""

import importlib
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

_LOCK = threading.Lock()


def install(package: str, sources: dict[str, str]) -> None:
    """Make the package importable, here and in the processes that this one starts."""
    with _LOCK:
        if package in sys.modules:
            return
        folder = TemporaryDirectory(prefix="whybox-code-")
        for name, source in {"__init__.py": "", **sources}.items():
            file = Path(folder.name, package, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source, "utf-8")
        sys.path.append(folder.name)
        # The files last as long as the package does, because its functions may import more of them at any time.
        vars(importlib.import_module(package))["__folder__"] = folder
