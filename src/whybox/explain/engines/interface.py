"""The one prediction interface that every method is written over."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from whybox.core.decisions import likeliest_class
from whybox.core.errors import InputError
from whybox.explain.engines.predictor import Predictor

Job = Literal["shap", "interactions", "replace"]
Path = Literal["tree", "linear", "general"]

CELLS_PER_CALL = 2_000_000
TIE = 1e-5  # a lead in probability that the model's own rounding may overturn


class BoundRows(ABC):
    """Rows prepared once, to be asked many "what if these columns were different" questions."""

    raw: np.ndarray  # (rows, outputs), with nothing replaced

    @abstractmethod
    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        """Raw predictions (sets, rows, outputs), where in set s row r takes `columns` from replacement `indices[s, r]`.

        `indices` is (sets, rows), or (sets, 1) to give every row the same replacement. `replacements` needs only those
        columns; None means these rows themselves. A call to a pipeline is slow, so an engine may encode all its columns
        at once and remember them: to ask about each in turn, pass the same unchanged table again.
        """


class Game(ABC):
    """The model and its background, prepared once to share out the predictions of any rows among the features."""

    method: str
    path: Path
    exact = True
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

    path: Path
    adds_up = True  # `game` is exact, and on the raw scale
    is_probed = False  # it rests on what some rows have shown, so others may hold `counterexamples`
    cut: float | None = 0.5  # the probability above which a binary model decides for its second class
    notes: tuple[str, ...] = ()  # on the scale of its SHAP values

    def __init__(self, predictor: Predictor, reason: str | None = None) -> None:
        self.predictor = predictor
        self.reason = reason  # why a faster path was not taken
        self.features = predictor.columns.features
        self.task, self.classes, self.link = predictor.task, predictor.classes, predictor.link
        self.scale = self.link.scale  # of `game`
        self.outputs = len(self.classes) if self.task == "multiclass" else 1
        self.positions = {name: position for position, name in enumerate(self.features)}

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

    def raw_game(self, background: pd.DataFrame | None, seed: int) -> Game:
        """The game of the raw predictions. Where the model does not add up, `game` may be another."""
        return self.game(background, seed)

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        """A few rows, of these or mixed from them, that contradict what probing has found out about the model."""
        return X.iloc[:0]

    @property
    def for_shap(self) -> Engine:
        """The engine that plays the games."""
        return self

    @property
    def needs_background(self) -> bool:
        return True

    def response(self, X: pd.DataFrame) -> np.ndarray:
        return self.link.response(self.raw(X))

    def decisions(self, response: np.ndarray, rows: Callable[[np.ndarray], pd.DataFrame]) -> np.ndarray:
        """The model's own decision for each row of this response, as a position in `classes`.

        `rows` gives the table of the rows at some positions. It is called only for those that the model must see.
        """
        decisions, asked = likeliest_class(response), np.arange(len(response))
        if not self.asks_for_decisions and self.outputs == 1 and self.cut is not None:
            decisions = (response[:, 0] > self.cut).astype(np.intp)
            asked = np.flatnonzero(np.abs(response[:, 0] - self.cut) <= TIE)
        elif not self.asks_for_decisions:
            near_the_top = response >= response[asked, decisions][:, None] - TIE
            asked = np.flatnonzero(np.count_nonzero(near_the_top, axis=1) > 1)
        step = max(1, CELLS_PER_CALL // len(self.features))
        for start in range(0, len(asked), step):
            part = asked[start : start + step]
            decisions[part] = self.predictor.decide(rows(part), response[part])
        return decisions

    @property
    def asks_for_decisions(self) -> bool:
        """The general path has wrappers that keep a threshold, and models that vote, such as SVC."""
        return self.path == "general" or not self.predictor.picks_likeliest

    def required(self, background: pd.DataFrame | None) -> pd.DataFrame:
        if background is None:
            why = f" ({self.reason})" if self.reason else ""
            why = ", whose columns are each known to come from one feature" if self.path == "tree" else why
            raise InputError(
                f"SHAP values without a background need a model that the tree engine can read{why}. "
                "Give some training rows: Explainer(model, background=X_train.sample(100, random_state=0))."
            )
        return background
