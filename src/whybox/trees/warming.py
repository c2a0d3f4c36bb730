"""Running the kernels on a stump, so that they are compiled before they are needed."""

import numpy as np

from whybox.trees.ensemble import Ensemble, Nodes
from whybox.trees.layout import lay_out
from whybox.trees.replace import Replacer
from whybox.trees.shapley import Shapley


def compile_kernels(everything: bool = False) -> None:
    """Without `everything`, only predictions and interventional SHAP values."""
    stump = Nodes(
        left=np.array([1, -1, -1]),
        right=np.array([2, -1, -1]),
        column=np.zeros(3),
        threshold=np.zeros(3),
        rule=np.zeros(3),
        cover=np.ones(3),
        value=np.ones((3, 1)),
    )
    forest = lay_out(Ensemble.of([stump], base=np.zeros(1), prepare=np.asarray), owners=np.zeros(1, dtype=np.int64))
    rows = np.zeros((1, 2))
    replacer = Replacer(forest)
    question = replacer.question(np.zeros(1, dtype=np.intp), rows)
    replacer.fill(rows, None, question, np.zeros((1, 1), dtype=np.intp), None, np.zeros((1, 2, 1)))
    Shapley(forest, rows).fill_values(rows, np.zeros((2, 1, 1)))
    if everything:
        Shapley(forest, None).fill_values(rows, np.zeros((2, 1, 1)))
        Shapley(forest, None).fill_interactions(rows, np.zeros((2, 1, 1, 1)))
