"""Exact SHAP values and interactions of a forest, for one block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from whybox.trees import patterns, quadrature
from whybox.trees.accumulator import Accumulator, write_pairs
from whybox.trees.decisions import Groups
from whybox.trees.layout import WORD, Forest
from whybox.trees.paths import Path
from whybox.trees.row_sets import Background

BACKGROUND_BYTES = 32 * 2**20  # of one prepared part


class Shapley:
    """Rows come as `Forest.select` gives them. Without a background the values are path-dependent."""

    def __init__(self, forest: Forest, background: np.ndarray | None) -> None:
        self._forest, self._background, self._outputs = forest, background, len(forest.base)
        self._part_rows = WORD * max(2, BACKGROUND_BYTES // (8 * int(forest.trees.first_split[-1]) + 8))
        self._first_part = None if background is None else self._part(background, 0)

    def bytes_per_row(self, pairs: bool) -> int:
        """Scratch space, at most."""
        forest, slots = self._forest, self._forest.path_players
        path = (forest.depth + 2) * (slots // WORD + 4) + slots * (slots + 1 if pairs else 1)
        background_words = 0 if self._first_part is None else len(self._first_part.everyone)
        return 8 * ((2 if pairs else 4) * self._entries(pairs) + forest.key_words + background_words + path + 11)

    def fill_values(self, X: np.ndarray, out: np.ndarray) -> None:
        """`out` is (rows, features, outputs), and holds zeros."""
        forest, accumulator = self._forest, self._credit(X, pairs=False)
        totals = accumulator.totals[accumulator.line_of]
        totals[accumulator.line_of < 0] = 0
        out[:, forest.features] = totals.T.reshape(len(out), len(forest.features), self._outputs) / forest.divisor

    def fill_interactions(self, X: np.ndarray, out: np.ndarray) -> None:
        """`out` is (rows, features, features, outputs), and holds zeros."""
        write_pairs(self._credit(X, pairs=True), self._forest.features, self._forest.divisor, out)

    def _entries(self, pairs: bool) -> int:
        players = len(self._forest.features)
        return self._outputs * (players * (players + 1) // 2 if pairs else players)

    def _credit(self, X: np.ndarray, pairs: bool) -> Accumulator:
        forest, rows = self._forest, X.shape[1]
        accumulator, groups = Accumulator.empty(self._entries(pairs), rows), Groups.empty(forest, rows)
        if self._background is None:
            rule, stack = quadrature.rules(forest.path_players), quadrature.Stack.empty(forest)
            quadrature.add_credit(
                forest.trees, forest.splits, X, rule, pairs, self._outputs, groups, stack, accumulator
            )
        for part in self._parts():
            scratch = Path.empty(forest, rows, part), patterns.Leaf.empty(forest, rows, len(part.everyone), pairs)
            patterns.add_credit(
                forest.trees, forest.splits, X, part, pairs, self._outputs, groups, *scratch, accumulator
            )
        return accumulator

    def _parts(self) -> Iterator[Background]:
        """Only a large background of a large forest has more than the first part, which is kept."""
        if self._background is not None and self._first_part is not None:
            yield self._first_part
            for start in range(self._part_rows, self._background.shape[1], self._part_rows):
                yield self._part(self._background, start)

    def _part(self, background: np.ndarray, start: int) -> Background:
        return Background.of(self._forest, background[:, start : start + self._part_rows], background.shape[1])
