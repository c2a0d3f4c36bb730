"""Running the kernels on tiny trees, so that they are compiled before they are needed."""

import atexit
import gc
import os
import sys
from pathlib import Path
from subprocess import DEVNULL

import numba
import numpy as np

from whybox.system.children import end_with_parent, start_module
from whybox.trees import jit, patterns
from whybox.trees.ensemble import Ensemble, Nodes
from whybox.trees.layout import WORD, Forest, lay_out
from whybox.trees.prediction import Replacer
from whybox.trees.shapley import Shapley

_ROWS = np.zeros((1, 2))


def compile_kernels(everything: bool = False) -> None:
    """Without `everything`, only what a run needs for any booster: replaced columns and interventional SHAP values."""
    forest = _chain(2)
    Shapley(forest, _ROWS).fill_values(_ROWS, np.zeros((2, 1, 1)))
    _replace(forest)
    Shapley(forest, _ROWS).fill_interactions(_ROWS, np.zeros((2, 1, 1, 1)))
    _replace(_chain(1))  # symmetric, which only CatBoost needs, so it comes last
    if everything:
        _replace(_chain(WORD))  # too large for a word
        Shapley(forest, None).fill_values(_ROWS, np.zeros((2, 1, 1)))
    if done := _done_file():
        done.touch()


def compile_aside() -> None:
    """Have another process fill the cache, if that is yet to be done. A thread would hold the GIL against the fits.

    Whatever it has not compiled by the time of need, also because it failed, is compiled here as always.
    """
    done = _done_file()
    if done and not done.exists():
        jit.announcer.announce()
        process = start_module(__name__, stdout=DEVNULL, stderr=DEVNULL)
        atexit.register(process.communicate)
        atexit.register(process.kill)  # the next run goes on from the last finished kernel


def _done_file() -> Path | None:
    """Says that the cache holds the kernels of a run. None if there is no cache."""
    versions = f"numba{numba.__version__}-{sys.implementation.cache_tag}"
    return jit.cache_file(patterns.add_credit, f"{versions}.done") if patterns.add_credit.stats.cache_path else None


def _replace(forest: Forest) -> None:
    replacer = Replacer(forest)
    replacer.predict(_ROWS)
    question = replacer.question(np.zeros(1, dtype=np.intp), [_ROWS])
    replacer.fill(_ROWS, None, question, np.zeros((1, 1), dtype=np.intp), None, np.zeros((1, 2, 1)))


def _chain(splits: int) -> Forest:
    """One tree, in which every left child is a leaf."""
    node = np.arange(2 * splits + 1)
    inner, zeros = (node % 2 == 0) & (node < 2 * splits), np.zeros(len(node))
    left, right = np.where(inner, node + 1, -1), np.where(inner, node + 2, -1)
    tree = Nodes(left, right, column=zeros, threshold=node, rule=zeros, cover=zeros + 1, value=node[:, None])
    return lay_out(Ensemble.of([tree], base=np.zeros(1), prepare=np.asarray), owners=np.zeros(1, dtype=np.int64))


if __name__ == "__main__":
    gc.disable()  # Numba makes millions of objects and keeps most
    end_with_parent()
    compile_kernels()
    os._exit(0)  # without taking those apart
