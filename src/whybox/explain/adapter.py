"""The model under explanation, as every method sees it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.frames import as_pandas
from whybox.core.metrics import Measured, Metric
from whybox.core.rows import Rows
from whybox.explain.engines.choice import Choice, choose_engine, revised
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.functions import is_function, model_of
from whybox.explain.engines.interface import CELLS_PER_CALL, Engine, Game, Job
from whybox.explain.engines.predictor import Predictor
from whybox.explain.engines.rescaling import response_game

Scale = Literal["response", "raw"]

JOBS = ("shap", "interactions", "replace")

# A run's methods share an adapter, and one thread must not undo what another's rows have shown.
_REVISING = threading.RLock()


def class_names_of(predictor: Predictor, given: Sequence[str] | None) -> tuple[str, ...]:
    names = tuple(map(str, predictor.classes if given is None else given))
    if len(names) != len(predictor.classes):
        raise InputError(f"class_names has {len(names)} names for {len(predictor.classes)} classes.")
    return names


class ModelAdapter:
    """A fitted model with its background, and the fastest engine that reproduces its predictions."""

    def __init__(
        self, model: Any, background: pd.DataFrame | None, choice: Choice, class_names: tuple[str, ...], scale: str
    ) -> None:
        self.model, self.background, self.columns = model, background, choice.engine.predictor.columns
        self.class_names = class_names  # empty for regression
        self.response_scale = scale  # "probability", "score from 0 to 1", or the target's name
        self._choice = choice
        self._admitted: pd.DataFrame | None = None  # the last rows that the choice was checked on
        self._games: dict[tuple[Engine, int, Scale], Game] = {}

    @classmethod
    def of(
        cls,
        model: Any,
        background: Any = None,
        *,
        rows: Any = None,
        class_names: Sequence[str] | None = None,
        target: str | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """The engine is chosen and checked on the background. Without one, give some `rows`.

        `names` are for the columns of an array.
        """
        given = rows if background is None else background
        model = model_of(model, given, class_names) if is_function(model) else model
        predictor = Predictor(model)
        classes = class_names_of(predictor, class_names)
        predictor.learn_columns(given)
        if names is not None and not predictor.columns.named:
            predictor.columns = replace(predictor.columns, features=tuple(names), labels=tuple(names), named=True)
        # A copy, because the caller may go on to give the same rows to a model that writes into them.
        table = predictor.columns.table(given).copy(deep=background is not None)
        choice = choose_engine(predictor, table)
        of_classes = "probability" if predictor.has_probabilities else "score from 0 to 1"
        scale = of_classes if classes else target or "prediction"
        return cls(model, None if background is None else table, choice, classes, scale)

    @property
    def engine(self) -> Engine:
        return self._choice.engine

    @property
    def encoding(self) -> Encoding | None:
        """None where the pipeline mixes columns."""
        return self._choice.encoding

    @property
    def outputs(self) -> tuple[str, ...]:
        """A label per output: the positive class, each class, or the target."""
        return self.class_names[1:] if self.engine.task == "binary" else self.class_names or (self.response_scale,)

    @property
    def raw_scale(self) -> str:
        """The scale on which the model adds up."""
        return self._named(self.engine.scale)

    @property
    def link_scale(self) -> str:
        """That of the engine's raw predictions: `raw_scale`, unless no link leads from there to the response."""
        return self._named(self.engine.link.scale)

    def _named(self, scale: str) -> str:
        return scale.replace("the prediction", "prediction").replace("prediction", self.response_scale)

    def table(self, X: Any) -> pd.DataFrame:
        """X as a DataFrame of exactly the model's features, in its order, with a default index.

        All rows pass through here on their way to the engine, so this is where they can overturn what probing found.
        """
        table, last = self.columns.table(X), self._admitted
        if self.engine.is_probed and (last is None or not last.equals(table)):
            with _REVISING:
                self._choice = revised(self._choice, table)
                self._admitted = table.copy() if table.size <= CELLS_PER_CALL else None
        return table

    def response(self, X: Any) -> np.ndarray:
        """Probabilities or predicted amounts, (rows, outputs), whichever methods the model has for them."""
        return self.engine.response(self.columns.table(X))

    def decisions(self, X: Any, response: np.ndarray | None = None) -> np.ndarray:
        """The class that the model's own `predict` gives each row, as a position in `class_names`.

        Passing the rows' `response` saves computing it again.
        """
        table = self.columns.table(X)
        if not self.class_names:
            raise InputError("Decisions need classes, and this model predicts numbers. Use response.")
        return self.engine.decisions(self.engine.response(table) if response is None else response, table.take)

    def measure(self, metric: Metric, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> Measured:
        """The model's score on these rows, and each row's influence on it. y is as `encoded_target` gives it."""
        response = self.response(X)
        return metric.measure(y, response, weights, self.decisions(X, response) if metric.uses_decisions else None)

    def encoded_target(self, y: Any) -> np.ndarray:
        """y as metrics take it: positions in the model's classes, or floats."""
        values = np.asarray(as_pandas(y))
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim != 1:
            raise InputError(f"y must hold one value per row, but has shape {values.shape}.")
        if missing := int(pd.isna(values).sum()):
            raise InputError(f"y is missing in {missing:,} rows. Leave those rows out.")
        classes = self.engine.classes
        if not classes:
            try:
                return values.astype(np.float64)
            except ValueError as error:
                raise InputError(f"The model predicts numbers, so y must hold numbers: {error}.") from error
        codes, labels = pd.factorize(values)
        for known in (classes, self.class_names):
            positions = {label: position for position, label in enumerate(known)}
            if all(label in positions for label in labels):
                return np.array([positions[label] for label in labels], dtype=np.int64)[codes]
        unknown = [label for label in labels if label not in classes]
        raise InputError(f"y holds {listed(unknown)}, but the model's classes are {listed(classes)}.")

    def game(self, seed: int = 0, scale: Scale = "raw") -> Game:
        """The model with its background, prepared once for all SHAP values."""
        key = (engine := self.engine), seed, scale
        if key not in self._games:
            prepare = engine.game if scale == "raw" else partial(response_game, engine)
            self._games[key] = prepare(self.background, seed)
        return self._games[key]

    def affordable_rows(self, job: Job, seconds: float = 4.0) -> int:
        """See `Explainer.affordable_rows`. For "replace" a row counts once per set of replacements."""
        if job not in JOBS:
            raise InputError(f"{job!r} is not a job. {suggest(job, JOBS)}")
        cost = self.engine.cost(job, 0 if self.background is None else len(self.background))
        return 0 if np.isinf(cost) else max(1, int(seconds / cost))


class EvaluationSet(NamedTuple):
    """A model with the rows that it is scored on."""

    adapter: ModelAdapter
    rows: Rows
