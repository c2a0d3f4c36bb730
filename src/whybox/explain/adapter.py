"""The model under explanation: what every method of `Explainer` starts from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.frames import as_pandas
from whybox.core.metrics import Measured, Metric
from whybox.explain.engines.choice import choose
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.interface import Engine, Game, Job
from whybox.explain.engines.predictor import Predictor

JOBS = ("shap", "interactions", "replace")


class ModelAdapter:
    """A fitted model with its background rows.

    `class_names` shows the model's classes under other names, and `target` names what it predicts.
    """

    engine: Engine  # ready once `table` has been called, or a background was given
    encoding: Encoding | None  # ready with the engine; None where the pipeline mixes columns
    outputs: tuple[str, ...]  # a label per output: the positive class, each class, or the target
    class_names: tuple[str, ...]  # a label per class; empty for regression
    response_scale: str  # "probability", "score from 0 to 1", or the target's name; certain once the engine is ready
    raw_scale: str  # the scale on which the model adds up; ready with the engine

    def __init__(
        self, model: Any, background: Any = None, *, class_names: Sequence[str] | None = None, target: str | None = None
    ) -> None:
        self.model = model
        self._predictor = predictor = Predictor(model)
        self._games: dict[int, Game] = {}
        self.class_names = tuple(map(str, predictor.classes if class_names is None else class_names))
        if len(self.class_names) != len(predictor.classes):
            raise InputError(f"class_names has {len(self.class_names)} names for {len(predictor.classes)} classes.")
        if predictor.task == "regression":
            self.response_scale = target or "prediction"
            self.outputs = (self.response_scale,)
        else:
            self.response_scale = self._class_scale()
            self.outputs = self.class_names[1:] if predictor.task == "binary" else self.class_names
        # A copy, because the caller may go on to give the same rows to a model that writes into them.
        self.background: pd.DataFrame | None = None if background is None else self.table(background).copy()

    def _class_scale(self) -> str:
        return "probability" if self._predictor.has_probabilities else "score from 0 to 1"

    def table(self, X: Any) -> pd.DataFrame:
        """X as a DataFrame of exactly the model's features, in its order, with a default index."""
        if hasattr(self, "engine"):
            return self._predictor.columns.table(X)
        self._predictor.learn_columns(X)
        table = self._predictor.columns.table(X)
        engine, self.encoding = choose(self._predictor, table)
        if self.class_names:
            self.response_scale = self._class_scale()
        self.raw_scale = engine.link.scale.replace("the prediction", "prediction").replace(
            "prediction", self.response_scale
        )
        self.engine = engine  # last, because another thread takes it as the sign that all is ready
        return table

    def response(self, X: Any) -> np.ndarray:
        """Probabilities or predicted amounts, (rows, outputs), whichever methods the model has for them."""
        table = self.table(X)
        return self.engine.response(table)

    def decisions(self, X: Any, response: np.ndarray | None = None) -> np.ndarray:
        """The class that the model's own `predict` gives each row, as a position in `class_names`.

        Passing the rows' `response` saves computing it again.
        """
        table = self.table(X)
        if not self.class_names:
            raise InputError("Decisions need classes, and this model predicts numbers. Use response.")
        return self.engine.decisions(self.engine.response(table) if response is None else response, table.take)

    def measure(self, metric: Metric, X: Any, y: np.ndarray, weights: np.ndarray | None = None) -> Measured:
        """The model's score on these rows, and each row's influence on it. y is as `truth` gives it."""
        response = self.response(X)
        return metric.measure(y, response, weights, self.decisions(X, response) if metric.uses_decisions else None)

    def truth(self, y: Any) -> np.ndarray:
        """y as metrics take it: positions in the model's classes, or floats."""
        values = np.asarray(as_pandas(y))
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim != 1:
            raise InputError(f"y must hold one value per row, but has shape {values.shape}.")
        if gaps := int(pd.isna(values).sum()):
            raise InputError(f"y is missing in {gaps:,} rows. Leave those rows out.")
        classes = self._predictor.classes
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

    def game(self, seed: int = 0) -> Game:
        """The model with its background, prepared once for all SHAP values."""
        if seed not in self._games:
            self._games[seed] = self.engine.game(self.background, seed)
        return self._games[seed]

    def affordable_rows(self, job: Job, seconds: float = 4.0) -> int:
        """How many rows a job gets through in about so many seconds on one core; 0 if it is refused.

        For "replace" this counts each row once per set. The answer follows from the model's size and not from a
        clock, so a run that relies on it gives the same numbers on any machine.
        """
        if job not in JOBS:
            raise InputError(f"{job!r} is not a job. {suggest(job, JOBS)}")
        if not hasattr(self, "engine"):
            raise InputError("The model's columns are not known yet. Give a background, or call `table(X)` first.")
        cost = self.engine.cost(job, 0 if self.background is None else len(self.background))
        return 0 if np.isinf(cost) else max(1, int(seconds / cost))
