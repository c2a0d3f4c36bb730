"""The one prediction interface that every method is written over."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from whybox.core.kinds import Task
from whybox.explain.engines.link_functions import Link

Job = Literal["shap", "interactions", "replace"]


class BoundRows(ABC):
    """Rows prepared once, to be asked many "what if these columns were different" questions."""

    raw: np.ndarray  # (rows, outputs), with nothing replaced

    @abstractmethod
    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        """Raw predictions (sets, rows, outputs), where in set s row r takes `columns` from replacement `indices[s, r]`.

        `replacements` needs only those columns; None means these rows themselves. `indices` is (sets, rows), or (sets,
        1) to give every row the same replacement. A call to a pipeline is slow, so an engine may encode all the
        features in `replacements` at once and remember them: to ask about each in turn, pass the same unchanged table
        again.
        """


class Game(ABC):
    """The model and its background, prepared once to share out the predictions of any rows among the features."""

    method: str
    base: np.ndarray  # (outputs,): the raw prediction when no feature is known
    seed: int | None = None
    notes: tuple[str, ...] = ()

    @abstractmethod
    def values(self, X: pd.DataFrame) -> np.ndarray:
        """SHAP values, (rows, features, outputs)."""

    @abstractmethod
    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        """SHAP interaction values, (rows, features, features, outputs)."""


class Engine(ABC):
    """A fitted model, seen through the user's own columns."""

    path: Literal["tree", "linear", "general"]
    reason: str | None  # why a faster path was not taken
    features: tuple[str, ...]
    task: Task
    classes: tuple[Any, ...]  # the model's own labels, in its order; empty for regression
    link: Link

    @abstractmethod
    def raw(self, X: pd.DataFrame) -> np.ndarray:
        """Raw predictions, (rows, outputs). A binary model has one output, for its second class."""

    @abstractmethod
    def bind(self, X: pd.DataFrame) -> BoundRows: ...

    @abstractmethod
    def game(self, background: pd.DataFrame | None, seed: int) -> Game: ...

    @abstractmethod
    def cost(self, job: Job, background_rows: int) -> float:
        """Rough seconds per row on one core, from the model's size and never from a clock. Infinite if refused.

        For "replace" it is the cost of one row in one set.
        """

    @abstractmethod
    def decisions(self, response: np.ndarray, rows: Callable[[np.ndarray], pd.DataFrame]) -> np.ndarray:
        """The model's own decision for each row of this response, as a position in `classes`.

        `rows` gives the table of the rows at some positions. It is called only for those that the model must see.
        """

    def response(self, X: pd.DataFrame) -> np.ndarray:
        return self.link.response(self.raw(X))
