"""Exact SHAP values and interactions of a forest, for one block of rows at a time."""

import numpy as np

from whybox.trees import patterns, quadrature
from whybox.trees.decisions import Groups
from whybox.trees.layout import WORD, Forest
from whybox.trees.leaf_games import Background, Leaf
from whybox.trees.ledger import Ledger, write_pairs


class Shapley:
    """Rows come as `Forest.select` gives them. Without a background the values are path-dependent."""

    def __init__(self, forest: Forest, background: np.ndarray | None) -> None:
        self._forest = forest
        self._background = np.empty((len(forest.columns), 0)) if background is None else background
        self._outputs = len(forest.base)

    def bytes_per_row(self, pairs: bool) -> int:
        """Scratch space, at most."""
        forest, slots = self._forest, self._forest.path_players
        path = (forest.depth + 2) * (slots // WORD + 1) + slots * (slots + 3 if pairs else 2)
        return 8 * (3 * self._accounts(pairs) + forest.key_words + path + 8)

    def fill_values(self, X: np.ndarray, out: np.ndarray) -> None:
        """`out` is (rows, features, outputs), and holds zeros."""
        forest, rows = self._forest, len(out)
        ledger = Ledger.empty(self._accounts(pairs=False), rows)
        if self._background.shape[1]:
            self._by_patterns(X, ledger, pairs=False)
        else:
            scratch = Groups.empty(forest, rows), quadrature.Stack.empty(forest)
            rule = quadrature.rules(forest.path_players)
            quadrature.add_values(forest.trees, forest.splits, X, rule, self._outputs, *scratch, ledger)
        out[:, forest.features] = ledger.totals.T.reshape(rows, len(forest.features), self._outputs) / forest.divisor

    def fill_interactions(self, X: np.ndarray, out: np.ndarray) -> None:
        """`out` is (rows, features, features, outputs), and holds zeros."""
        ledger = Ledger.empty(self._accounts(pairs=True), len(out))
        self._by_patterns(X, ledger, pairs=True)
        write_pairs(ledger, self._forest.features, self._forest.divisor, out)

    def _accounts(self, pairs: bool) -> int:
        players = len(self._forest.features)
        return self._outputs * (players * (players + 1) // 2 if pairs else players)

    def _by_patterns(self, X: np.ndarray, ledger: Ledger, pairs: bool) -> None:
        forest, rows = self._forest, X.shape[1]
        patterns.add_credit(
            forest.trees,
            forest.splits,
            X,
            Background.of(forest, self._background),
            quadrature.rules(forest.path_players),
            pairs,
            self._outputs,
            Groups.empty(forest, rows),
            patterns.Path.empty(forest, rows),
            Leaf.empty(forest, rows, pairs),
            ledger,
        )
