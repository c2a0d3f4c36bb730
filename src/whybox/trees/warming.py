"""Running the kernels on tiny trees, so that they are compiled before they are needed."""

import numpy as np

from whybox.trees.ensemble import Ensemble, Nodes
from whybox.trees.layout import WORD, Forest, lay_out
from whybox.trees.prediction import Replacer
from whybox.trees.shapley import Shapley


def compile_kernels(everything: bool = False) -> None:
    """Without `everything`, only what a run needs for any booster: replaced columns and interventional SHAP values."""
    rows = np.zeros((1, 2))
    for splits in (1, 2, WORD) if everything else (1, 2):  # symmetric, not symmetric, and too large for a word
        forest = _chain(splits)
        replacer = Replacer(forest)
        replacer.predict(rows)
        question = replacer.question(np.zeros(1, dtype=np.intp), [rows])
        replacer.fill(rows, None, question, np.zeros((1, 1), dtype=np.intp), None, np.zeros((1, 2, 1)))
    Shapley(forest, rows).fill_values(rows, np.zeros((2, 1, 1)))
    Shapley(forest, rows).fill_interactions(rows, np.zeros((2, 1, 1, 1)))
    if everything:
        Shapley(forest, None).fill_values(rows, np.zeros((2, 1, 1)))


def _chain(splits: int) -> Forest:
    """One tree, in which every left child is a leaf."""
    node = np.arange(2 * splits + 1)
    inner, zeros = (node % 2 == 0) & (node < 2 * splits), np.zeros(len(node))
    left, right = np.where(inner, node + 1, -1), np.where(inner, node + 2, -1)
    tree = Nodes(left, right, column=zeros, threshold=node, rule=zeros, cover=zeros + 1, value=node[:, None])
    return lay_out(Ensemble.of([tree], base=np.zeros(1), prepare=np.asarray), owners=np.zeros(1, dtype=np.int64))
