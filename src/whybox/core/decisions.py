"""A model's decision: the class that its own `predict` gives a row, as a position among its classes.

That need not be the likeliest class, because a model may carry a threshold or costs. Only a model that names no class
itself, such as a bare Booster, is taken to decide for the likeliest.
"""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed


def likeliest_class(response: np.ndarray) -> np.ndarray:
    """The position of the class with the highest probability; the first one in a tie."""
    return (response[:, 0] > 0.5).astype(np.intp) if response.shape[1] == 1 else response.argmax(axis=1)


def decisions_in(answer: Any, classes: Sequence[Any], rows: int, response: np.ndarray | None = None) -> np.ndarray:
    """What a classifier's `predict` gave, as positions among its classes. Where it gave scores, `response` decides."""
    given = np.asarray(answer)
    if given.ndim == 0 or len(given) != rows:
        raise InputError(f"The model's `predict` gives shape {given.shape} for {rows:,} rows. It must give one each.")
    given = given.reshape(rows, -1)
    known_numbers = [*range(len(classes)), *filter(_is_number, classes)]
    if response is not None and given.dtype.kind == "f" and not np.isin(given, known_numbers).all():
        return likeliest_class(response)
    if given.shape[1] > 1:
        if given.shape[1] != len(classes) or given.dtype.kind not in "biuf" or (given.sum(axis=1) > 1).any():
            raise InputError(f"The model predicts {given.shape[1]} targets. Explain a model of one target.")
        return given.argmax(axis=1)  # an indicator per class
    codes, labels = pd.factorize(given[:, 0], use_na_sentinel=False)
    spellings = [classes, [str(label) for label in classes]]  # CatBoost gives booleans back as text
    if given.dtype.kind == "b" or not any(map(_is_number, classes)):
        spellings.append(range(len(classes)))  # as in `return self.predict_proba(X)[:, 1] > threshold`
    for known in spellings:
        positions = {label: position for position, label in enumerate(known)}
        if all(label in positions for label in labels):
            return np.array([positions[label] for label in labels], dtype=np.intp)[codes]
    unknown = [label for label in labels if label not in classes]
    raise InputError(
        f"The model's `predict` gives {listed(unknown)}, but its `classes_` are {listed(classes)}. "
        "Make it give one of those for each row."
    )


def _is_number(label: Any) -> bool:
    return isinstance(label, Number)
