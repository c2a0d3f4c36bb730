"""Pickling an estimator without the secrets that it was given."""

import io
import pickle
from typing import Any

import numpy as np

from whybox.models import wrappers
from whybox.tracking.serving import Unpickler

MIN_EMBEDDED_LENGTH = 8  # a shorter secret would be found inside other text by chance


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

    def needed_secrets(self, estimator: Any, encoded: np.ndarray | None) -> list[str]:
        """The secrets left out, unless the estimator predicts these rows just the same without them."""
        if not self.left_out or encoded is None:
            return sorted(self.left_out)
        methods = [name for name in ("predict", "predict_proba") if hasattr(estimator, name)]
        expected = [getattr(estimator, name)(encoded.copy()) for name in methods]
        try:
            bare = Unpickler(self.content, vars(wrappers), {}).load()
            found = [getattr(bare, name)(encoded.copy()) for name in methods]
        except Exception:  # noqa: BLE001  (however it fails without them, it needs them)
            return sorted(self.left_out)
        return [] if all(map(np.array_equal, found, expected)) else sorted(self.left_out)
