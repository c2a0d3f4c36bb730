"""The path for wrappers: models that weigh and add what their members predict, each on a fast path of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from whybox.explain.engines.general import MAX_EXACT_FEATURES, CoalitionGame, GeneralEngine
from whybox.explain.engines.input_columns import mixed, stacked
from whybox.explain.engines.interface import BoundRows, Engine, Game, Job
from whybox.explain.engines.link_functions import Curve, Link
from whybox.explain.engines.predictor import Predictor
from whybox.explain.engines.rescaling import RescaledGame

TOLERANCE = 1e-5  # some members compute in float32
MAX_MAGNIFIED = 1e-3  # of the predictions' range
MAX_COUNTEREXAMPLES = 32


class Term(NamedTuple):
    member: Engine
    curve: Curve | None  # what becomes of the member's raw prediction before it is weighed
    weights: np.ndarray  # (the member's outputs, outputs)


@dataclass(frozen=True)
class Sum:
    """response = link(intercept + the sum of the terms)."""

    terms: Sequence[Term]
    link: Link
    intercept: np.ndarray | float = 0.0
    naming: str = "{}"  # from the members' scale to its name in the wrapper
    last_step: str = ""  # names what leads from the members' predictions to the response
    has_sheer_step: bool = False  # at which the order of adding the leaves decides the response

    def raw(self, raws: Iterable[np.ndarray]) -> np.ndarray:
        curved = (raw if term.curve is None else term.curve(raw) for term, raw in zip(self.terms, raws, strict=True))
        return _weighed(curved, self.terms) + self.intercept

    def errors(self, rows: pd.DataFrame, expected: np.ndarray) -> np.ndarray:
        """Per row, whether the response is further from the expected one than the members' rounding explains."""
        raws = [term.member.raw(rows) for term in self.terms]
        found, *nudged = (
            self.link.response(self.raw(raw * by for raw in raws)) for by in (1, 1 - TOLERANCE, 1 + TOLERANCE)
        )
        # The nudges show where a step of isotonic calibration magnifies the rounding.
        span, magnified = np.ptp(expected), np.abs(np.array(nudged) - found).max(axis=0)
        allowed = TOLERANCE * span + 1e-12 * np.abs(expected)
        allowed += magnified if self.has_sheer_step else magnified.clip(max=MAX_MAGNIFIED * span)
        return ~(np.abs(found - expected) <= allowed).all(axis=1)


def _weighed(arrays: Iterable[np.ndarray], terms: Sequence[Term]) -> np.ndarray:
    parts = (
        array * weights[0] if len(weights) == 1 else array @ weights
        for array, (_, _, weights) in zip(arrays, terms, strict=True)
    )
    total = next(parts)
    for part in parts:
        total += part
    return total


class SumEngine(Engine):
    """Predictions and replacements are always the wrapper's own. SHAP values are of the first kind that applies:

    1. Exact, where no term has a curve.
    2. Exact for the mean of the members' raw predictions, where the wrapper averages members of one scale.
    3. Exact by enumeration, with few features.
    4. Rescaled through the curves.
    """

    def __init__(self, predictor: Predictor, total: Sum, cut: float | None) -> None:
        super().__init__(predictor)
        self.total, self.link, self.cut = total, total.link, cut
        self._members = [term.member for term in total.terms]
        self.path = "linear" if all(member.path == "linear" for member in self._members) else "tree"
        self.is_probed = any(member.is_probed for member in self._members)
        self.adds_up = all(term.curve is None and term.member.adds_up for term in total.terms)
        weights = np.vstack([term.weights for term in total.terms])
        averages = (weights >= 0).all() and np.allclose(weights.sum(axis=0), 1) and not np.any(total.intercept)
        self._averaged = not self.adds_up and averages and len({member.scale for member in self._members}) == 1
        self._enumerated = not (self.adds_up or self._averaged) and len(self.features) <= MAX_EXACT_FEATURES
        self.scale = self.link.scale
        self.notes = tuple(dict.fromkeys(note for member in self._members for note in member.notes))
        if self._averaged and len(weights) > self.outputs:
            self.scale = total.naming.format(f"mean {self._members[0].scale}")
            self.notes = (
                f"The values add up to the mean of what the {len(self._members)} models inside predict on their own "
                f"scale. The response takes each through {total.last_step or 'its link'} before averaging, so it "
                'follows that mean closely, but not exactly. `scale="response"` gives values that add up to it.',
            )
        elif self._averaged:
            self.scale = total.naming.format(self._members[0].scale)
        elif total.last_step and self.adds_up:
            self.notes += (f"The values add up to what the model inside predicts, before {total.last_step}.",)

    def raw(self, X: pd.DataFrame) -> np.ndarray:
        return self.total.raw(member.raw(X) for member in self._members)

    def bind(self, X: pd.DataFrame) -> BoundRows:
        return _SumRows(self.total, X)

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        if self._averaged:
            return _SumGame(self, [member.game(background, seed) for member in self._members], None)
        if self._enumerated and background is not None:
            return CoalitionGame(self, background, seed)
        return self.raw_game(background, seed)

    def raw_game(self, background: pd.DataFrame | None, seed: int) -> Game:
        games = []
        for member, curve, _ in self.total.terms:
            game = member.raw_game(background, seed)
            games.append(game if curve is None else RescaledGame(game, curve, background))
        return _SumGame(self, games, background)

    def cost(self, job: Job, background_rows: int) -> float:
        enumerated = self._enumerated if job == "shap" else job == "interactions" and not self.adds_up
        if enumerated and not self._averaged and (background_rows or job == "interactions"):
            return GeneralEngine(self.predictor).cost(job, background_rows) if background_rows else np.inf
        return sum(member.cost(job, background_rows) for member in self._members)

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        found = (member.counterexamples(X) for member in self._members)
        return next((rows for rows in found if len(rows)), X.iloc[:0])

    @property
    def needs_background(self) -> bool:
        return any(member.needs_background for member in self._members)

    @property
    def asks_for_decisions(self) -> bool:
        return self.cut is None


class _SumRows(BoundRows):
    def __init__(self, total: Sum, X: pd.DataFrame) -> None:
        self._total, self._rows = total, [term.member.bind(X) for term in total.terms]
        self.raw = total.raw(rows.raw for rows in self._rows)

    def replaced(self, columns: Sequence[str], replacements: pd.DataFrame | None, indices: np.ndarray) -> np.ndarray:
        return self._total.raw(rows.replaced(columns, replacements, indices) for rows in self._rows)


class _SumGame(Game):
    """Shapley values are linear in the game."""

    def __init__(self, engine: SumEngine, games: list[Game], background: pd.DataFrame | None) -> None:
        self._engine, self._games, self._terms, self._background = engine, games, engine.total.terms, background
        # The least exact member speaks for all, and else one of trees.
        leading = min(games, key=lambda game: (game.exact, game.path != engine.path))
        self.method, self.path, self.exact, self.seed = leading.method, leading.path, leading.exact, leading.seed
        self.notes = tuple(dict.fromkeys(note for game in games for note in game.notes))
        self.base = _weighed((game.base for game in games), self._terms) + engine.total.intercept

    def values(self, X: pd.DataFrame) -> np.ndarray:
        return _weighed((game.values(X) for game in self._games), self._terms)

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        if self.exact or self._background is None:
            return _weighed((game.interactions(X) for game in self._games), self._terms)
        return CoalitionGame(self._engine, self._background, 0).interactions(X)


class OpaqueEngine(GeneralEngine):
    """For a wrapper that its sum may miss on rare rows, such as one whose code is unknown.

    Only SHAP values come from its members, and only while it agrees with them on all rows seen, and on their mixes.
    """

    is_probed = True

    def __init__(self, inside: SumEngine, rows: pd.DataFrame, why: str) -> None:
        super().__init__(inside.predictor, f"{why}, so only SHAP values come from the models inside")
        self._inside, self._rows = inside, rows
        self.scale, self.notes, self.adds_up = inside.scale, inside.notes, False

    def game(self, background: pd.DataFrame | None, seed: int) -> Game:
        return self._inside.game(background, seed)

    def cost(self, job: Job, background_rows: int) -> float:
        own = super().cost("replace", 0)
        return own if job == "replace" else 2 * own + self._inside.cost(job, background_rows)

    def counterexamples(self, X: pd.DataFrame) -> pd.DataFrame:
        if len(found := self._inside.counterexamples(X)):
            return found
        rows = with_mixes(stacked(self._rows, X))
        return rows[self._inside.total.errors(rows, self.response(rows))].iloc[:MAX_COUNTEREXAMPLES]

    @property
    def for_shap(self) -> Engine:
        return self._inside

    @property
    def needs_background(self) -> bool:
        return self._inside.needs_background


def with_mixes(rows: pd.DataFrame, at_least: int = 256) -> pd.DataFrame:
    """The rows, and below them as many or more that take each cell from a random one."""
    sources = np.random.default_rng(0).integers(len(rows), size=(max(len(rows), at_least), rows.shape[1]))
    return mixed(rows, np.vstack([np.indices(rows.shape)[0], sources]))
