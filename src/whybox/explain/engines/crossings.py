"""The rows that SHAP values need where an encoded column, such as a ratio, is made of several features.

Such a column has a value for each subset of its features: with those taken from the explained row, and the others from
a background row. A subset is written as bits, in the order of the column's features.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from whybox.explain.engines.input_columns import mixed, stacked
from whybox.explain.engines.interface import CELLS_PER_CALL
from whybox.trees.libraries import Unsupported

MAX_SOURCES = 4  # features in one encoded column
MAX_COALITIONS = 64


class Crossings:
    """A few coalitions that between them hold every subset of every group, but for the empty and the whole one."""

    def __init__(self, groups: Sequence[tuple[int, ...]], features: int) -> None:
        coalitions: list[dict[int, int]] = []
        self.coalition_of: dict[tuple[int, ...], list[int]] = {}  # per group, for the subsets from 1 on
        for group in groups:
            self.coalition_of[group] = []
            for subset in range(1, 2 ** len(group) - 1):
                wanted = {feature: subset >> place & 1 for place, feature in enumerate(group)}
                fitting = (at for at, taken in enumerate(coalitions) if wanted | taken == taken | wanted)
                if (at := next(fitting, len(coalitions))) == len(coalitions):
                    coalitions.append({})
                coalitions[at] |= wanted
                self.coalition_of[group].append(at)
            if len(coalitions) > MAX_COALITIONS:
                raise Unsupported("the pipeline combines its columns in too many ways")
        self.members = np.array([[taken.get(at, 0) for at in range(features)] for taken in coalitions], dtype=bool)

    def tables(self, X: pd.DataFrame, background: pd.DataFrame, width: int) -> Iterator[tuple[slice, pd.DataFrame]]:
        """Blocks of X, each with its mixed rows in the order (row, coalition, background row)."""
        pool, size = stacked(background, X), len(background)
        step = max(1, CELLS_PER_CALL // (len(self.members) * size * max(width, X.shape[1])))
        for start in range(0, len(X), step):
            block = slice(start, min(start + step, len(X)))
            rows = size + np.arange(block.start, block.stop)
            sources = np.where(self.members.T[:, None, :, None], rows[:, None, None], np.arange(size))
            yield block, mixed(pool, sources.reshape(X.shape[1], -1).T)

    def cost(self, background_rows: int, width: int) -> float:
        """Rough seconds to encode the mixed rows of one explained row."""
        return len(self.members) * background_rows * encoding_cost(width)


def encoding_cost(width: int) -> float:
    """Rough seconds for a pipeline to make one row of so many columns."""
    return 3e-7 + 3e-8 * width
