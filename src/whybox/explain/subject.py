"""The model under explanation: what every method of `Explainer` starts from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whybox.explain.engines.interface import Engine


class Subject:
    """A fitted model with its background rows.

    `class_names` shows the model's classes under other names, and `target` names what it predicts.
    """

    engine: Engine  # ready once `table` has been called, or a background was given
    outputs: tuple[str, ...]  # a label per output: the positive class, each class, or the target
    class_names: tuple[str, ...]  # a label per class; empty for regression
    response_scale: str  # "probability", or the target's name
    raw_scale: str  # the scale on which the model adds up

    def __init__(
        self, model: Any, background: Any = None, *, class_names: Sequence[str] | None = None, target: str | None = None
    ) -> None:
        self.model = model
        self.background: pd.DataFrame | None = None
        raise NotImplementedError

    def table(self, X: Any) -> pd.DataFrame:
        """X as a DataFrame of exactly the model's features, in its order, with a default index."""
        raise NotImplementedError

    def truth(self, y: Any) -> np.ndarray:
        """y as metrics take it: positions in the model's classes, or floats."""
        raise NotImplementedError
