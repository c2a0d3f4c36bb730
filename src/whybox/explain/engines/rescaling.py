"""Carrying SHAP values through a curve, such as that from log-odds to probability."""

import numpy as np
import pandas as pd

from whybox.core.errors import InputError
from whybox.explain.engines.general import CoalitionGame
from whybox.explain.engines.interface import CELLS_PER_CALL, Engine, Game
from whybox.explain.engines.link_functions import Curve

SMALLEST_STEP = 1e-9  # of the raw values' size; a slope over less would be mostly rounding


def response_game(engine: Engine, background: pd.DataFrame | None, seed: int) -> Game:
    """The game whose values add up to the response. The general path costs the same on any scale."""
    engine = engine.for_shap
    if engine.path == "general":
        return CoalitionGame(engine, engine.required(background), seed, engine.response)
    game = engine.game(background, seed) if engine.scale == engine.link.scale else engine.raw_game(background, seed)
    return game if engine.link.curve is None else RescaledGame(game, engine.link.curve, background)


class RescaledGame(Game):
    """The difference between a row's values and a background row's, times the curve's slope between the two rows.

    The mean of that over the background adds up to the prediction after the curve. It is the Shapley value only where
    the curve is straight. Without a background, the base value stands in for its rows.
    """

    exact = False
    notes = (
        "These values are exact ones that were rescaled by the slope of the model's link, between each row and the "
        "background. They add up to the prediction, but only approximate its Shapley values.",
    )

    def __init__(self, game: Game, curve: Curve, background: pd.DataFrame | None) -> None:
        self._game, self._curve, self.path = game, curve, game.path
        self.method = game.method if not game.exact else f"approximate, rescaled {game.method.removeprefix('exact ')}"
        self._references = np.zeros((1, 1, len(game.base))) if background is None else game.values(background)
        self._starts = game.base + self._references.sum(axis=1)
        self.base = curve(self._starts).mean(axis=0)

    def values(self, X: pd.DataFrame) -> np.ndarray:
        raw = self._game.values(X)
        values = np.zeros((*raw.shape[:2], len(self.base)))
        step = max(1, CELLS_PER_CALL // (8 * self._starts.size))
        for start in range(0, len(X), step):
            block = slice(start, start + step)
            ends = self._game.base + raw[block].sum(axis=1)
            # With several outputs the slopes depend on which moves first, so they move in both orders.
            orders = {tuple(range(raw.shape[2]))[::direction] for direction in (1, -1)}
            for order in sorted(orders):
                self._add(raw[block], ends, order, values[block])
            values[block] /= len(orders) * len(self._starts)
        return values

    def _add(self, raw: np.ndarray, ends: np.ndarray, order: tuple[int, ...], out: np.ndarray) -> None:
        """Move from each background row to each row, one output at a time."""
        at = np.repeat(self._starts[None], len(ends), axis=0)
        before = self._curve(self._starts)[None]
        smallest = SMALLEST_STEP * (np.abs(self._starts).max() or 1.0)
        for output in order:
            run = ends[:, None, output] - self._starts[:, output]
            run[np.abs(run) < smallest] = smallest
            at[..., output] += run
            after = self._curve(at)
            slopes, before = (after - before) / run[..., None], after
            out += raw[:, :, output, None] * slopes.sum(axis=1)[:, None]
            out -= np.tensordot(slopes, self._references[..., output], (1, 0)).transpose(0, 2, 1)

    def interactions(self, X: pd.DataFrame) -> np.ndarray:
        raise InputError("Interaction values cannot be rescaled. Use `interaction_strength`.")
