"""The background of interventional SHAP values, as sets of rows."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import beta

from whybox.trees.layout import Forest
from whybox.trees.row_sets import RowSets


class Background(NamedTuple):
    """Some of the background's rows, prepared for one forest."""

    everyone: np.ndarray  # (words,)
    right: np.ndarray  # (splits, words): the rows that go right
    weight: np.ndarray  # [p + 2, q + 2] is p! q! / (p + q + 1)! over the whole background's rows; 0 if p or q < 0

    @classmethod
    def of(cls, forest: Forest, X: np.ndarray, all_rows: int) -> "Background":
        return cls(*RowSets.of(forest, X), _orderings(forest.path_players) / all_rows)


@cache
def _orderings(players: int) -> np.ndarray:
    sizes = np.arange(players + 1) + 1.0
    return np.pad(beta(sizes[:, None], sizes), (2, 0))
