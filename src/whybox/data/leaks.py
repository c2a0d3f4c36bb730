"""Screens for columns that give the target away."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from whybox.core.findings import Finding
from whybox.core.kinds import Task
from whybox.data.dataset import Dataset

SCREENED_ROWS = 50_000
SUMMED_COLUMNS = 1_000
# Amounts often have one honest strong predictor (a diamond's weight explains 93% of its price's rank); classes seldom.
LEAK_SCORES: dict[Task, float] = {"binary": 0.9, "multiclass": 0.95, "regression": 0.97}
_SUM_SCREEN_ROWS = 24


def single_column_scores(X: pd.DataFrame, y: np.ndarray, task: Task) -> pd.Series:
    """How much of the target each column predicts alone: from 0 (no better than its mean) to 1 (all of it).

    Each row is predicted by the mean of the *other* rows with its level, or in its narrow band of values, so a column
    of unique labels scores 0. The score is R² on the target's ranks for regression, and the Brier skill score for
    classes, where `y` holds class positions. Past `SCREENED_ROWS`, evenly spaced rows are used.
    """
    rows = slice(None, None, -(-len(y) // SCREENED_ROWS) or 1)
    X, y = X.iloc[rows], np.asarray(y)[rows]
    # A row's copy would give its target away by any column. In one column, or where nearly all rows have a twin,
    # equal rows are no copies.
    is_first = (
        ~pd.DataFrame({"X": pd.util.hash_pandas_object(X, index=False).to_numpy(), "y": y}).duplicated().to_numpy()
    )
    if X.shape[1] > 1 and is_first.mean() > 0.3:
        X, y = X[is_first], y[is_first]
    if len(pd.unique(y)) < 2:
        return pd.Series(0.0, index=X.columns, name="score")
    regression = task == "regression"
    y = pd.Series(y).rank().to_numpy() if regression else pd.factorize(y)[0]
    error = _squared_error if regression else _brier_error
    baseline = error(np.zeros(len(y), dtype=np.int64), y)
    scores = [1 - min(error(bands, y) for bands in _groupings(values, y, task)) / baseline for _, values in X.items()]
    return pd.Series(scores, index=X.columns, name="score", dtype="float64").clip(lower=0)


def _groupings(values: pd.Series, y: np.ndarray, task: Task) -> Iterator[np.ndarray]:
    if values.dtype.kind not in "iufM":
        yield pd.factorize(values)[0] + 1
        return
    present = values.notna().to_numpy()
    _, codes, counts = np.unique(values.to_numpy()[present], return_inverse=True, return_counts=True)
    below = np.cumsum(counts) - counts

    def grouped(band_of_value: np.ndarray) -> np.ndarray:
        groups = np.zeros(len(values), dtype=np.int64)
        groups[present] = band_of_value[codes] + 1
        return groups

    yield grouped(np.arange(len(counts)))
    yield grouped(below // max(4, len(values) // 200))
    if task == "binary" and len(counts) > 2:  # bands blur the one threshold that may part two classes
        hits = np.cumsum(np.bincount(codes, y[present]))
        left, right = below[1:], present.sum() - below[1:]
        purity = hits[:-1] ** 2 / left + (hits[-1] - hits[:-1]) ** 2 / right
        yield grouped(np.arange(len(counts)) > purity.argmax())


def _squared_error(groups: np.ndarray, y: np.ndarray) -> float:
    others = np.bincount(groups)[groups] - 1
    means = np.where(others > 0, (np.bincount(groups, y)[groups] - y) / np.maximum(others, 1), y.mean())
    return float(((y - means) ** 2).sum())


def _brier_error(groups: np.ndarray, y: np.ndarray) -> float:
    """The sum over rows and classes of (indicator - share among the group's other rows)², from counts alone."""
    classes = int(y.max()) + 1
    cells, counts = np.unique(groups * classes + y, return_counts=True)
    group, prior = cells // classes, np.bincount(y) / len(y)
    others = np.bincount(group, counts)[group] - 1
    squares = np.bincount(group, counts**2.0)[group] - 2 * counts + 1
    among_others = 1 - 2 * (counts - 1) / np.maximum(others, 1) + squares / np.maximum(others, 1) ** 2
    alone = 1 - 2 * prior[cells % classes] + (prior**2).sum()
    return float((counts * np.where(others > 0, among_others, alone)).sum())


def leak_findings(dataset: Dataset) -> list[Finding]:
    task, target = dataset.schema.task, dataset.schema.target
    scores = single_column_scores(dataset.X, dataset.y, task)
    suspects = scores[scores >= LEAK_SCORES[task]]
    advice = "If it is not known at the time of prediction, that is target leakage: `--drop` it."
    findings = [
        Finding(
            "suspected_leak",
            "warning",
            f"{name!r} alone predicts {score:.0%} of the variation in {target!r}. {advice}",
            (str(name),),
            float(score),
            LEAK_SCORES[task],
        )
        for name, score in suspects.items()
    ]
    for first, sign, second in _sums(dataset, summable(dataset).difference(scores.index[scores > 0.999], sort=False)):
        message = f"The target {target!r} is {first!r} {sign} {second!r}. A model only repeats that sum: `--drop` them."
        findings.append(Finding("target_is_a_sum", "warning", message, (first, second)))
    return findings


def summable(dataset: Dataset) -> pd.Index:
    return dataset.X.select_dtypes("number").columns


def _sums(dataset: Dataset, names: pd.Index) -> Iterator[tuple[str, str, str]]:
    """The first pair of columns whose sum or difference is the target, up to rounding, in 95% of the complete rows."""
    y = dataset.y
    if dataset.schema.classes:
        if len(dataset.schema.classes) < 3 or isinstance(dataset.schema.classes[0], str):
            return
        y = np.array(dataset.schema.classes, dtype="float64")[y]
    names = names[:SUMMED_COLUMNS]
    rows = slice(None, None, -(-len(y) // 2_000))
    values, y = dataset.X.iloc[rows][names].to_numpy(dtype="float64"), y[rows]
    tolerance = 0.01 * np.abs(y - np.median(y)).mean()
    # A few rows rule out nearly every pair. They span the target's range, as its commonest value may be zero.
    screened = np.argsort(y, kind="stable")[np.linspace(0, len(y) - 1, _SUM_SCREEN_ROWS).astype(int)]
    for first in range(len(names)):
        rest = (y - values[:, first])[:, None]
        if not (np.abs(rest) > tolerance).mean() > 0.05:  # the target itself, beside a column of zeros
            continue
        for sign, factor in (("plus", 1), ("minus", -1)):
            misses = (np.abs(rest[screened] - factor * values[screened]) > tolerance).sum(axis=0)
            for second in np.flatnonzero(misses <= 3):
                errors = np.abs(rest[:, 0] - factor * values[:, second])
                complete = errors[~np.isnan(errors)]
                if second != first and len(complete) >= max(10, len(y) / 2) and (complete <= tolerance).mean() >= 0.95:
                    yield names[first], sign, names[second]
                    return
