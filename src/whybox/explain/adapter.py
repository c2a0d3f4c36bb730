"""The model under explanation, as every method sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from whybox.core.errors import InputError, listed, suggest
from whybox.core.frames import as_pandas
from whybox.core.metrics import Measured, Metric
from whybox.core.rows import Rows
from whybox.explain.engines.choice import choose_engine
from whybox.explain.engines.encoding import Encoding
from whybox.explain.engines.input_columns import Columns
from whybox.explain.engines.interface import Engine, Game, Job
from whybox.explain.engines.predictor import Predictor

JOBS = ("shap", "interactions", "replace")


def class_names_of(predictor: Predictor, given: Sequence[str] | None) -> tuple[str, ...]:
    names = tuple(map(str, predictor.classes if given is None else given))
    if len(names) != len(predictor.classes):
        raise InputError(f"class_names has {len(names)} names for {len(predictor.classes)} classes.")
    return names


@dataclass(frozen=True, eq=False, repr=False)
class ModelAdapter:
    """A fitted model with its background, and the fastest engine that reproduces its predictions."""

    model: Any
    background: pd.DataFrame | None
    columns: Columns
    engine: Engine
    encoding: Encoding | None  # None where the pipeline mixes columns
    class_names: tuple[str, ...]  # empty for regression
    response_scale: str  # "probability", "score from 0 to 1", or the target's name
    _games: dict[int, Game] = field(default_factory=dict, init=False)  # a cache, by seed

    @classmethod
    def of(
        cls,
        model: Any,
        background: Any = None,
        *,
        rows: Any = None,
        class_names: Sequence[str] | None = None,
        target: str | None = None,
    ) -> Self:
        """The engine is chosen and checked on the background. Without one, give some `rows`, which are not kept."""
        given = rows if background is None else background
        predictor = Predictor(model)
        names = class_names_of(predictor, class_names)
        predictor.learn_columns(given)
        table = predictor.columns.table(given)
        engine, encoding = choose_engine(predictor, table)
        of_classes = "probability" if predictor.has_probabilities else "score from 0 to 1"
        # A copy, because the caller may go on to give the same rows to a model that writes into them.
        kept = None if background is None else table.copy()
        return cls(
            model, kept, predictor.columns, engine, encoding, names, of_classes if names else target or "prediction"
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        """A label per output: the positive class, each class, or the target."""
        return self.class_names[1:] if self.engine.task == "binary" else self.class_names or (self.response_scale,)

    @property
    def raw_scale(self) -> str:
        """The scale on which the model adds up."""
        return self.engine.link.scale.replace("the prediction", "prediction").replace("prediction", self.response_scale)

    def table(self, X: Any) -> pd.DataFrame:
        """X as a DataFrame of exactly the model's features, in its order, with a default index."""
        return self.columns.table(X)

    def response(self, X: Any) -> np.ndarray:
        """Probabilities or predicted amounts, (rows, outputs), whichever methods the model has for them."""
        return self.engine.response(self.table(X))

    def decisions(self, X: Any, response: np.ndarray | None = None) -> np.ndarray:
        """The class that the model's own `predict` gives each row, as a position in `class_names`.

        Passing the rows' `response` saves computing it again.
        """
        table = self.table(X)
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

    def game(self, seed: int = 0) -> Game:
        """The model with its background, prepared once for all SHAP values."""
        if seed not in self._games:
            self._games[seed] = self.engine.game(self.background, seed)
        return self._games[seed]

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
