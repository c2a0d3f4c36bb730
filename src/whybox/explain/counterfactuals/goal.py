"""What a counterfactual must achieve, and how near a prediction comes to that."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.core.formatting import cell_value
from whybox.core.metrics import all_classes
from whybox.explain.adapter import ModelAdapter
from whybox.explain.arguments import checked_threshold, class_position

_TINY = 1e-15


@dataclass(frozen=True)
class Outcomes:
    """What the model makes of some rows."""

    response: np.ndarray  # (rows, outputs)
    decisions: np.ndarray  # positions among the classes; zeros for amounts

    def take(self, positions: np.ndarray) -> Outcomes:
        return Outcomes(self.response[positions], self.decisions[positions])


@dataclass(frozen=True)
class Goal:
    """A class, any class but a row's own, or an amount from `low` to `high`."""

    adapter: ModelAdapter
    threshold: float | None = None
    wanted: int | None = None
    bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, adapter: ModelAdapter, to: Any, threshold: float | None) -> Goal:
        threshold = checked_threshold(adapter, threshold)
        if adapter.class_names and not isinstance(to, tuple | list):
            return cls(adapter, threshold, None if to is None else class_position(adapter, to))
        if adapter.engine.task == "multiclass":
            raise InputError(f"With more than two classes, `to` must name one class, not {to!r}.")
        pair = isinstance(to, tuple | list) and len(to) == 2
        if not pair or not all(end is None or isinstance(end, Real) for end in to) or all(end is None for end in to):
            raise InputError(
                f"`to` must be the range for the prediction to reach, not {to!r}. "
                "For example, to=(200, None) means at least 200, and to=(None, 200) at most."
            )
        low, high = (float(far if end is None else end) for end, far in zip(to, (-np.inf, np.inf), strict=True))
        if not low <= high:
            raise InputError(f"`to` must go from low to high, but is {to!r}.")
        return cls(adapter, threshold, bounds=(low, high))

    @property
    def words(self) -> str:
        if self.bounds is None:
            goal = (
                "another decision" if self.wanted is None else f"the decision {self.adapter.class_names[self.wanted]}"
            )
            return goal if self.threshold is None else f"{goal}, at a threshold of {self.threshold:g}"
        low, high = self.bounds
        ends = [f"at least {cell_value(low)}"] * (low > -np.inf) + [f"at most {cell_value(high)}"] * (high < np.inf)
        return f"{self.adapter.response_scale} {' and '.join(ends)}"

    def by_model(self, table: pd.DataFrame) -> Outcomes:
        """From the model's own methods, with no engine in between."""
        predictor = self.adapter.engine.predictor
        response = predictor.link.response(predictor.raw(table))
        return self._outcomes(response, lambda: predictor.decide(table, response))

    def by_engine(self, raw: np.ndarray, rows: Callable[[np.ndarray], pd.DataFrame]) -> Outcomes:
        """`rows` builds the rows at some positions, in case the model must be asked for their decisions."""
        engine = self.adapter.engine
        response = engine.link.response(raw)
        # No range of amounts depends on the decision, and a model can be slow to give it.
        return self._outcomes(response, lambda: engine.decisions(response, rows), needed=self.bounds is None)

    def _outcomes(self, response: np.ndarray, decide: Callable[[], np.ndarray], needed: bool = True) -> Outcomes:
        if not (self.adapter.class_names and needed):
            return Outcomes(response, np.zeros(len(response), dtype=np.intp))
        if self.threshold is None:
            return Outcomes(response, decide())
        return Outcomes(response, (response[:, 0] >= self.threshold).astype(np.intp))

    def is_met(self, outcomes: Outcomes, before: np.ndarray) -> np.ndarray:
        """`before` has the decision for the row that each outcome came from."""
        if self.bounds is not None:
            return np.asarray((outcomes.response[:, 0] >= self.bounds[0]) & (outcomes.response[:, 0] <= self.bounds[1]))
        return np.asarray(outcomes.decisions != before if self.wanted is None else outcomes.decisions == self.wanted)

    def progress(self, response: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Higher is nearer to the goal. It only guides the search."""
        if self.bounds is not None:
            return np.asarray(np.minimum(response[:, 0] - self.bounds[0], self.bounds[1] - response[:, 0]))
        # Log-odds, because a probability hardly moves while the row is far from the boundary.
        logs, rows = np.log(np.maximum(all_classes(response), _TINY)).T.copy(), np.arange(len(response))
        named = before if self.wanted is None else self.wanted
        own = logs[named, rows]
        logs[named, rows] = -np.inf
        lead = own - logs.max(axis=0)
        return np.asarray(-lead if self.wanted is None else lead)
