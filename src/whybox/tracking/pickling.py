"""Pickling a user's estimator without the secrets that it was given, and reading the pickled trees of format 1."""

import io
import pickle
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.exceptions import InconsistentVersionWarning

from whybox.models import portable, wrappers
from whybox.tracking.serving import Unpickler

MIN_EMBEDDED_LENGTH = 8  # a shorter secret would be found inside other text by chance
_PICKLE_HEADER = 13  # bytes before the name of the outermost class's module, in protocols 4 and 5


class Pickled(pickle.Pickler):
    """An estimator's pickle, the top-level modules that it names, and the variables of the secrets left out of it."""

    def __init__(self, estimator: Any, secrets: dict[str, Any]) -> None:
        file = io.BytesIO()
        super().__init__(file)
        self._secrets = secrets
        self.modules: set[str] = set()
        self.left_out: set[str] = set()
        self.dump(estimator)
        self.content = file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if callable(value) and isinstance(module := getattr(value, "__module__", None), str):
            self.modules.add(module.partition(".")[0])
        return NotImplemented

    def persistent_id(self, value: Any) -> Any:
        if type(value) not in (str, bytes, int):
            return None
        for variable, given in self._secrets.items():
            if isinstance(value, int):
                if value == given:
                    self.left_out.add(variable)
                    return variable, None, None
                continue
            secret = str(given) if isinstance(value, str) else str(given).encode()
            if value == secret or (len(secret) >= MIN_EMBEDDED_LENGTH and secret in value):
                self.left_out.add(variable)
                before, _, after = value.partition(secret)  # these two are searched in their turn
                return variable, before, after
        return None

    def needed_secrets(self, estimator: Any, encoded: np.ndarray) -> list[str]:
        """The secrets left out, unless the estimator predicts these rows just the same without them."""
        if not self.left_out:
            return []
        methods = [name for name in ("predict", "predict_proba") if hasattr(estimator, name)]
        expected = [getattr(estimator, name)(encoded.copy()) for name in methods]
        try:
            bare = Unpickler(self.content, vars(wrappers), {}).load()
            found = [getattr(bare, name)(encoded.copy()) for name in methods]
        except Exception:  # noqa: BLE001  (however it fails without them, it needs them)
            return sorted(self.left_out)
        return [] if all(map(np.array_equal, found, expected, strict=True)) else sorted(self.left_out)


def trees_of_format_1(file: Path) -> Any:
    """A pickled tree or forest, rebuilt for a scikit-learn whose trees have other fields. None for any other model."""

    class Nodes:  # takes the pickled arrays as its attributes
        def __init__(self, *shape: object) -> None: ...

    class Reader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return Nodes if (module, name) == ("sklearn.tree._tree", "Tree") else super().find_class(module, name)

    content = file.read_bytes()
    if not content[_PICKLE_HEADER:].startswith((b"sklearn.tree._classes", b"sklearn.ensemble._forest")):
        return None
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning), TemporaryDirectory() as folder:
        old = Reader(io.BytesIO(content)).load()
        if portable.portable_kind(old) is None:
            return None
        return portable.read_estimator(portable.write_estimator(old, Path(folder)), Path(folder))
