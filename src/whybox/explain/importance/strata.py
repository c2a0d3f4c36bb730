"""Groups of rows that are alike in the columns which predict a feature (Molnar et al. 2023)."""

import numpy as np
import pandas as pd

from whybox.explain.collinearity.association import Correlations
from whybox.explain.collinearity.design import Levels, indicators, is_ordered, numbers_of

PARTNERS = 4
WEAKEST_PARTNER = 0.1
MAX_LEVELS = 24
MAX_ROWS = 5000  # to grow a tree on; all rows are then sorted into its leaves
MIN_GAIN = 12  # in rows' worth of variance: about the most that the best split of unrelated columns gains by luck


def similar_rows(X: pd.DataFrame, related: Correlations, seed: int) -> list[np.ndarray | None]:
    """For each column, every row's leaf in a tree that predicts it from its closest partners; None if none does."""
    from sklearn.tree import DecisionTreeRegressor

    blocks = [_block(column) for _, column in X.items()]
    grown_on = np.random.default_rng(seed).permutation(len(X))[:MAX_ROWS]
    strata: list[np.ndarray | None] = []
    for at, strengths in enumerate(np.nan_to_num(related.association)):
        closest = np.argsort(-strengths, kind="stable")
        partners = closest[(closest != at) & (strengths[closest] >= WEAKEST_PARTNER)][:PARTNERS]
        if not len(partners):
            strata.append(None)
            continue
        inputs, own = np.hstack([blocks[partner] for partner in partners], dtype=np.float32), blocks[at][grown_on]
        tree = DecisionTreeRegressor(
            min_samples_leaf=5,
            max_leaf_nodes=64,
            min_impurity_decrease=MIN_GAIN * float(own.var(axis=0).mean()) / len(own),
            random_state=seed,
        ).fit(inputs[grown_on], own)
        strata.append(tree.apply(inputs).astype(np.int16) if tree.get_n_leaves() > 1 else None)
    return strata


def _block(column: pd.Series) -> np.ndarray:
    """(rows, parts): ranks with gaps below all values, or an indicator per level."""
    if is_ordered(column):
        return pd.Series(numbers_of(column)).rank(pct=True).fillna(-0.5).to_numpy(np.float32)[:, None]
    levels = Levels.of(column).pooled(MAX_LEVELS)
    return indicators(levels, np.arange(len(levels.labels))).T
