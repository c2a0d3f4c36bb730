"""The path that serves any model, through nothing but its predictions."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np
import pandas as pd

from whybox.core.decisions import likeliest_class
from whybox.core.errors import InputError
from whybox.core.metrics import all_classes
from whybox.explain.engines import coalitions
from whybox.explain.engines.input_columns import with_donated
from whybox.explain.engines.interface import Engine, Game, Job, Rows
from whybox.explain.engines.predictor import Predictor

CELLS_PER_CALL = 2_000_000
TIE = 1e-5  # a lead in probability that the model's own rounding may overturn


class ModelEngine(Engine):
    """What all engines take over from the model."""

    def __init__(self, predictor: Predictor, reason: str | None = None) -> None:
        self.predictor, self.reason = predictor, reason
        self.features = predictor.columns.features
        self.task, self.classes, self.link = predictor.task, predictor.classes, predictor.link
        self.outputs = len(self.classes) if self.task == "multiclass" else 1
        self.positions = {name: position for position, name in enumerate(self.features)}

    def decisions(self, response: np.ndarray, rows: Callable[[np.ndarray], pd.DataFrame]) -> np.ndarray:
        decisions, asked = likeliest_class(response), np.arange(len(response))
        if not self.asks_for_decisions:
            chances = all_classes(response)
            near_the_top = chances >= chances[asked, decisions][:, None] - TIE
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
            raise InputError(
                f"SHAP values without a background need a model that the tree engine can read{why}. "
                "Give some training rows: Explainer(model, background=X_train.sample(100, random_state=0))."
            )
        return background


class GeneralEngine(ModelEngine):
    path = "general"

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        step = max(1, CELLS_PER_CALL // len(self.features))
        return np.concatenate([self.predictor.raw(X.iloc[start : start + step]) for start in range(0, len(X), step)])

    def bind(self, X: pd.DataFrame) -> Rows:
        return _GeneralRows(self, X)

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        return coalitions.CoalitionGame(self, self.required(background), seed)

    def cost(self, job: Job, background_rows: int) -> float:
        features = len(self.features)
        estimator = self.predictor.estimator
        # Kernel and neighbour models compare each row with stored ones, and ensembles ask each of their members.
        stored = len(getattr(estimator, "support_", ())) + getattr(estimator, "n_samples_fit_", 0) / 10
        members = len(getattr(estimator, "estimators_", ()))
        prediction = 3e-6 + 1.5e-7 * features + stored * (2e-8 + 2e-9 * features) + 1e-7 * members
        if job == "replace":
            return prediction
        if job == "interactions":
            return prediction * background_rows * 2**features if features <= coalitions.MAX_FOR_PAIRS else inf
        calls = coalitions.permutations(features) if features > coalitions.MAX_FOR_EXACT else 0
        return calls * (3e-3 + 2e-4 * features) + prediction * background_rows * coalitions.evaluations(features)


class _GeneralRows(Rows):
    def __init__(self, engine: GeneralEngine, X: pd.DataFrame) -> None:
        self._engine, self._X = engine, X
        self.raw = engine.raw(X)

    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        X = self._X
        replacements = X if replacements is None else replacements
        indices = np.broadcast_to(indices, (len(indices), len(X)))
        answer = np.empty((indices.size, self.raw.shape[1]))
        step = max(1, CELLS_PER_CALL // X.shape[1])
        for start in range(0, indices.size, step):
            sets, rows = np.divmod(np.arange(start, min(start + step, indices.size)), len(X))
            changed = with_donated(X, rows, columns, replacements, indices[sets, rows])
            answer[start : start + step] = self._engine.raw(changed)
        return answer.reshape(*indices.shape, self.raw.shape[1])
